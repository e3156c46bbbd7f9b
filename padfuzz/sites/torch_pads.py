"""Remember which tensors are the outputs of pads, to know the convolution or pool that reads one.

Importing this module imports torch.
"""

# ruff: noqa: SLF001 (torch has no public way to do this)

from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

from padfuzz.model.caller import Caller
from padfuzz.sites.torch_arguments import Read


class Made(NamedTuple):
    """One call, and who made it."""

    read: Read
    caller: Caller


class PaddedTensors:
    """It keeps no tensor alive."""

    def __init__(self) -> None:
        self._pads = WeakIdKeyDictionary()

    def add(self, output: Any, pad: Made) -> None:
        with torch._C.DisableTorchFunction():
            self._pads[output] = pad, _version(output)

    def pad_of(self, tensor: Any) -> Made | None:
        """The pad that gave this tensor, unless the tensor has been changed in place since."""
        if not isinstance(tensor, torch.Tensor):
            return None
        with torch._C.DisableTorchFunction():
            pad: Made | None
            pad, version = self._pads.get(tensor, (None, 0))
            return pad if pad and version == _version(tensor) else None


def _version(tensor: Any) -> int:
    """How often it has been changed in place, which torch does not count in inference mode."""
    return 0 if tensor.is_inference() else int(tensor._version)
