"""Where a recorded program made a call."""

from dataclasses import dataclass

import pydantic


@pydantic.with_config(pydantic.ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Caller:
    """The last three fields are empty for a call that no torch module made."""

    file: str  # as it is imported, such as kornia/filters/filter.py
    line: int
    function: str
    model: str = ""  # the class of the outermost module that holds the calling one
    module: str = ""  # the path in that model, as `get_submodule` takes it; "" is the model itself
    module_class: str = ""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line} in {self.function}"

    @property
    def maker(self) -> str:
        """Such as "UNet.down.0 (Conv2d)"."""
        if not self.module:
            return self.model
        return f"{self.model}.{self.module} ({self.module_class})"

    def __str__(self) -> str:
        return f"{self.place}, by {self.maker}" if self.maker else self.place
