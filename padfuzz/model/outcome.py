"""What a backend did with a case, before anyone judges it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from padfuzz.model.values import Array
from padfuzz_backends.source import dtype_of


class Ending(StrEnum):
    OK = "ok"
    REFUSED = "refused"
    UNSUPPORTED = "unsupported"
    CRASH = "crash"
    HANG = "hang"
    ERROR = "error"  # in padfuzz or an adapter, so never the library's fault


@dataclass
class Environment:
    """What a backend really ran on."""

    version: str = ""
    device: str = ""
    library: str = ""
    tracker: str = "generic"
    python: str = ""
    numpy: str = ""
    platform: str = ""


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    data: bytes  # left out if the dtype is wrong or the size absurd

    def array(self) -> Array | None:
        if not self.data and 0 not in self.shape:
            return None
        try:
            return np.frombuffer(self.data, dtype_of(self.dtype)).reshape(self.shape)
        except (TypeError, ValueError):
            return None  # an empty tensor of a dtype that NumPy does not know


@dataclass(slots=True)
class Outcome:
    ending: Ending
    message: str = ""  # the library's or the system's words: outside text
    y: Tensor | None = None
    grad: Tensor | None = None
    modified: bool = False  # the input changed
    unwritten: bool = False  # the output follows the poison in memory
    slip: bool = False  # refused by an indexing accident, not by a check
    runaway: bool = False  # killed for its memory
    tag: str = ""
