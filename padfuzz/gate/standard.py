"""What the user holds a whole model to."""

import math
from dataclasses import dataclass

from padfuzz.execute import source_function
from padfuzz.model.errors import BadInput


@dataclass(frozen=True)
class Standard:
    """Raises BadInput."""

    source: str | None = None  # FILE.py:F, the model as its author wrote it
    tolerance: float | None = None  # the largest difference that passes, as a share of a range

    def __post_init__(self) -> None:
        if not isinstance(self.source, str | None):
            raise BadInput('--source: it runs in a worker, so name it, as in "model.py:forward"')
        if self.source is not None:
            source_function.parse(self.source)
        tolerance = self.tolerance
        if tolerance is None:
            return
        if not isinstance(tolerance, int | float) or not 0 <= tolerance < math.inf:
            raise BadInput(f"--tolerance: give a share such as 0.02, not {tolerance!r:.40}")
