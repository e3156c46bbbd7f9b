"""An operator that is a whole case by itself."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

from padfuzz.model.ops.base import Form, Op


@dataclass(frozen=True)
class StandaloneOp(Op):
    """It is in no chain, only its values are observed, and its input need not be an image."""

    ranks: ClassVar[range]  # that are drawn
    spellings: ClassVar[tuple[str, ...]] = ()  # options that mean nothing to other operators
    shares: ClassVar[tuple[str, ...]] = ("guard", "optimiser")  # the other options that apply

    def given(self, x: Form) -> dict[str, Any]:
        """A list of plain entries is not the same call as no list."""
        return {f.name: v for f in fields(self) if (v := getattr(self, f.name)) != f.default}
