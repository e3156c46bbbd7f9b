"""What a backend did with a case or a model, before anyone judges it."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from padfuzz.model.values import Array, name_of
from padfuzz_backends.source import dtype_of


class Ending(StrEnum):
    OK = "ok"
    REFUSED = "refused"
    UNSUPPORTED = "unsupported"
    CRASH = "crash"
    HANG = "hang"
    UNREADABLE = "unreadable"  # a rewritten model whose result is not known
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
    companions: dict[str, str] = field(default_factory=dict)  # what else a bug form asks for
    build: str = ""  # the digest of a wrapper that names its library or its version
    files: dict[str, str] = field(default_factory=dict)  # a wrapper's, by name, in hexadecimal

    @property
    def wrapped(self) -> str:
        """The library, if a wrapper has named it."""
        return self.library if self.build else ""

    @property
    def exact_version(self) -> str:
        """It tells two builds apart, although a wrapper may change and keep its version."""
        if self.build in ("", self.version):
            return self.version
        return f"{self.version} {self.build}"


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    data: bytes  # left out if the dtype is wrong or the size absurd

    @classmethod
    def of(cls, array: Array) -> "Tensor":
        return cls(array.shape, name_of(array.dtype), array.tobytes())

    def array(self) -> Array | None:
        if not self.data and 0 not in self.shape:
            return None
        try:
            return np.frombuffer(self.data, dtype_of(self.dtype)).reshape(self.shape)
        except (TypeError, ValueError):
            return None  # an empty tensor of a dtype that NumPy does not know


class Stray(NamedTuple):
    """An access outside a buffer."""

    access: str  # "read" or "write"
    buffer: str  # "input" or "out"
    end: str  # "before" or "after"


@dataclass(slots=True)
class Outcome:
    """Each output has the name of the variable that holds it in the adapter's script."""

    ending: Ending
    message: str = ""  # the library's or the system's words: outside text
    y: Tensor | None = None
    extras: Mapping[str, Tensor] = field(default_factory=dict)  # such as "grad" or "indices"
    modified: bool = False  # the input changed
    unwritten: bool = False  # the output follows the poison in memory
    accident: bool = False  # refused by an index error, not by a check
    site: str = ""  # the file and line that raised, where that is Python
    runaway: bool = False  # killed for its memory
    early: bool = False  # killed under the short limits, so it might have answered
    asleep: bool = False  # a hang that used little CPU time: it may have waited for another process
    tag: str = ""
    stray: Stray | None = None
    leftover: bool = False  # the output depends on what `out` held before the call
    chain: list[dict[str, Any]] | None = None  # the operators of a rewriter's model
    runtime: str = ""  # that ran a converted model, or a rewritten one that the oracle cannot read

    def output(self, name: str) -> Tensor | None:
        return self.y if name == "y" else self.extras.get(name)

    @property
    def tensors(self) -> list[Tensor]:
        """All its outputs, in order."""
        return [] if self.y is None else [self.y, *self.extras.values()]

    def arrays(self) -> list[Array]:
        """Its outputs that can be read, in order. All of a model's can."""
        return [array for tensor in self.tensors if (array := tensor.array()) is not None]

    def with_outputs(self, outputs: Mapping[str, Tensor]) -> "Outcome":
        """A copy that has these outputs and no others."""
        extras = {name: tensor for name, tensor in outputs.items() if name != "y"}
        return replace(self, y=outputs.get("y"), extras=extras)


@dataclass(frozen=True)
class FilledScript:
    """An adapter's script for one case, with the values written in."""

    imports: str = ""
    setup: str = ""
    load: str = ""
    call: str = ""
    note: str = ""
    bits: bool = False
    expose: str = ""
    channels_last: bool = False  # in `x` and the outputs, although a case has them second
    show: str = ""  # gets `y` from a rewritten model
    out: bool = False  # the call needs the buffer `out`
    users_code: bool = False  # it runs a user's function or adapter, which may do anything
    read: str = ""  # makes `y` readable if it is another library's tensor
    uses: Sequence[str] = ()  # the libraries with backends of their own that it has imported
    model: bytes = b""
    build: str = ""  # makes the model, for the other parts to use
    feeds: Mapping[str, str] = field(default_factory=dict)  # its further inputs, in hexadecimal


@functools.lru_cache(maxsize=1024)
def wording(message: str) -> str:
    """The start of an error without what changes from case to case: numbers, paths and names."""
    kind, _, text = message.strip().partition(":")
    text = re.sub(r"\b([a-z]{2,})\d\b", r"\1", text[:600].lower())  # a chain numbers its operands
    words = re.findall(r"[^\W\d_]{2,}", _PARTICULARS.sub(" ", text))
    return " ".join([kind, *[word for word in words if word not in _CHOICES][:24]])


def reason(message: str) -> str:
    """The sentence of an error that says why, without the layers that libraries wrap it in."""
    lines = re.sub(_TAGS, "", message).splitlines()
    # A compiler marks its error, and goes on with notes.
    marked = [line for line in lines if re.search(r"\berror: |Check failed: ", line)]
    prose = (line for line in (*marked, *lines[::-1]) if re.match(_PROSE, line))
    inner = re.sub(_WRAPPING, "", next(prose, message.strip().partition("\n")[0]))
    return re.split(_FULL_STOP, inner.strip())[0] or message.strip()


_FULL_STOP = r"(?<=[A-Za-z)]{2})\.(?= |[A-Z][a-z](?!\w*\()|$)"  # and not as in torch.Size(
_PROSE = r"(?!--|==|\s*at |\s*- |Set [A-Z_]+=).*[A-Za-z]{2} [a-z]+\b"
_TAGS = r"\[\[\{\{.*?}}]]|\w+: \{\{function_node .*?}} |\[Op:[^]]*]( name:)?"
_STATUS = r"Error\] (: \d+ : [A-Z_]+ : (\S+:\d+ \w+ )?)?"  # as ONNX Runtime writes it
_FAILED_CHECK = r"(was|is) false[.:] |invalid model\. "
_WRAPPING = rf"^(.*(Message: |{_STATUS}|{_FAILED_CHECK}|, Error |\berror: (\(.*?\) )?)|\s*\d+: )"
_PARTICULARS = re.compile(r"\S*[/\\]\S*|\w*\d\w*|tid\(\w+\)|\[[^]]*]( name:)?|'[^']*'|\{\{.*?}}")
_CHOICES = {
    *("bool", "int", "uint", "float", "bfloat", "complex", "double", "half", "fn"),
    *("constant", "edge", "wrap", "reflect", "symmetric", "replicate", "circular"),
}
