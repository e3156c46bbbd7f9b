"""The interface between a worker and one library."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Mapping, NamedTuple, Sequence

from .contract import Contract

# An operator's name as "op", its fields, its input's "shape" and "dtype", its output's shape as
# "out", and whatever else the operator works out for adapters.
Step = Mapping[str, Any]
TOGETHER = "ran several to a program"  # the tag of an output that came from `Adapter.together`
# A rewriter's tags.
CHANGED = "with the graph changed"
UNCHANGED = "with the graph as it was"
WRAPPER_FOLDER = "wrapper"  # beside a repro; it has copies of `About.files`
GUARD = {"guard": ("after", "before")}  # the option of a library that takes memory without a copy


class Unavailable(Exception):
    """The backend cannot run on this machine. The message says why."""


class Unsupported(Exception):
    """The library does not claim to handle this job."""


class Unreadable(Exception):
    """A model cannot be put in padfuzz's operators. The message says why."""


class BadBackend(Exception):
    """The user's own kernel or shader does not load. The message says why."""

    def __init__(self, why: str, listing: str = "") -> None:
        super().__init__(why)
        self.listing = listing  # a compiler's own lines


class Job(NamedTuple):
    """A case as an adapter sees it. Scripts get the data as the NumPy array `x`."""

    shape: tuple[int, ...]
    dtype: str
    pads: tuple[tuple[int, int], ...]
    mode: str
    value: Any
    layout: str
    options: Mapping[str, str]  # every option of the contract, defaults filled in
    ops: tuple[Step, ...] = ()  # the whole chain; `pads` to `value` describe its first padding
    observe: str = "values"

    @classmethod
    def plain(cls, shape: tuple[int, ...], dtype: str, pads: Any, /, **options: str) -> Job:
        """Return a single pad of zeros, with which an adapter can try its library."""
        out = tuple(n + before + after for n, (before, after) in zip(shape, pads))
        fields = {"pads": pads, "mode": "constant", "value": 0, "interior": ()}
        step = {"op": "pad", "shape": shape, "dtype": dtype, "out": out, **fields}
        return cls(shape, dtype, pads, "constant", 0, "contiguous", options, (step,))

    @property
    def parameters(self) -> tuple[str, ...]:
        """The arrays of its convolution whose gradients it asks for: "w", and "b" if it has one."""
        if self.observe != "weight-gradient":
            return ()
        return ("w", "b") if any(step.get("bias") for step in self.ops) else ("w",)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The variables that its script sets."""
        if self.observe == "gradient":
            return "y", "grad"
        if self.observe == "weight-gradient":  # `grad_w` has the axes of the step's "w"
            return ("y", *[f"grad_{name}" for name in self.parameters])
        return ("y", "indices") if self.ops[-1].get("indices") else ("y",)


@dataclass(frozen=True)
class About:
    version: str
    device: str = "cpu"
    library: str = ""  # as its users name it
    tracker: str = "generic"  # whose bug template a report follows
    companions: Mapping[str, str] = field(default_factory=dict)  # what else a bug form asks for
    build: str = ""  # the digest of a wrapper that names its library or its version
    files: Mapping[str, str] = field(default_factory=dict)  # a wrapper's, by name, in hexadecimal


@dataclass
class Script:
    """Python source that runs one job. The worker runs it and repro.py prints it, so the two
    cannot drift apart.

    `load` and `call` are format strings over `args`, and `np` is always imported. `call` leaves
    a NumPy array in each of `Job.outputs`. Shape inference leaves the sizes that it knows in `y`.
    """

    imports: str
    call: str  # an exception here is the library's refusal
    args: Mapping[str, Any] = field(default_factory=dict)
    load: str = ""  # brings `x` into the library; an exception here is the adapter's error
    setup: str = ""  # plain source, run once per distinct text; an exception is a refusal
    # What a reader cannot see in the source, such as a graph. Only a report asks for its `str`.
    note: object = ""
    model: bytes = b""  # saved as model.onnx beside a finding
    bits: bool = False  # `x` and `y` hold the dtype's bits as unsigned integers
    expose: str = ""  # source that makes unwritten memory show in a repro
    channels_last: bool = False  # in `x` and the outputs, although a job has them second


class ModelScript(NamedTuple):
    """Python source that runs any ONNX model. `np` and `onnx` are always imported."""

    imports: str = ""
    call: str = ""  # reads the bytes `model` and the dict `feeds`, and sets the list `outputs`
    onnx: str = ""  # the release that the worker has


class Adapter:
    """Subclass this, set `contract`, and write `open` and `script`."""

    contract: Contract
    # Exception types by which the library says "not implemented" rather than "refused".
    declines: tuple[type[BaseException], ...] = ()
    returns_anything = False  # `y` may be any library's tensor, or none at all
    kept_setups = 1024  # how many distinct results of `Script.setup` stay alive
    loading: Mapping[str, str] = {}  # the options of LOADING for which `open` is to load it
    late_imports: tuple[str, ...] = ()  # slow modules that the library loads on first use

    def open(self) -> About:
        """Import the library and prove the device. May narrow `self.contract` to the release."""
        raise NotImplementedError

    def script(self, job: Job) -> Script:
        """Return the source for a job that is inside the contract, or raise Unsupported."""
        raise NotImplementedError

    def model_script(self, optimiser: str) -> ModelScript:
        """Return the source that runs any ONNX model. It is empty if the backend takes none."""
        return ModelScript()

    def poison_device(self, size: int, pattern: int) -> None:
        """Fill the device memory that the next output of `size` bytes is likely to get."""

    def together(self, jobs: Sequence[Job], inputs: Sequence[Any]) -> dict[int, Mapping[str, Any]]:
        """Run some of the jobs in one call, and give the outputs of each by its position.

        The others are run alone, and so is any whose output is wrong.
        """
        return {}

    def check(self, job: Job) -> None:
        """Raise unless the job may be offered together with others."""
        self.script(job)

    def kind(self, job: Job) -> object:
        """Return a key. Only jobs with equal keys are offered together."""
        return None

    def read_rewritten(
        self, job: Job, scope: Mapping[str, Any]
    ) -> tuple[list[dict[str, Any]], str]:
        """Return the operators of the model that a rewriter's script left in `scope`, and a tag."""
        raise NotImplementedError

    def evaluation(self, job: Job, runtime: str, model: str) -> str:
        """Return source that sets `y` by running the "original" or the "rewritten" model.

        Only rewriters and converters have this.
        """
        return ""

    def observe(self, job: Job) -> str:
        """Name something worth counting about a job that ran, such as "fused"."""
        return ""
