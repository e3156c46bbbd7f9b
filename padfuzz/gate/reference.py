"""What a whole model should give, and how far rounding may take a sound runtime from that.

The right outputs are those of the user's source, or else of the reference: ONNX Runtime with its
optimiser off. What noise does to them is always read from the reference. Those runs are made only
for a backend that differs, and all backends share them.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from padfuzz.execute.reference import ReferenceRuntime
from padfuzz.execute.source_function import SourceFunction
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.model.values import Array
from padfuzz.report.text import count
from padfuzz.sites import onnx_steps, onnx_whole
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.source import Shapes

_NOISY_RUNS = 16  # at most


class ReferenceRun:
    """The right outputs for one model and input. They are empty unless `outcome` is OK."""

    def __init__(
        self,
        model: OnnxSource,
        shapes: Shapes,
        feeds: Mapping[str, Array],
        runtime: ReferenceRuntime,
        function: SourceFunction | None,
    ) -> None:
        self.model = model
        self.shapes = shapes
        self.feeds = feeds
        self._runtime = runtime
        self._function = function
        self.title = function.title if function else runtime.title
        self.outcome = self._call(function) if function else self.on_reference
        self.outputs = self.outcome.arrays()
        self._noisy: dict[int, Sequence[Array]] = {}

    @functools.cached_property
    def on_reference(self) -> Outcome:
        return self._runtime.run(self._file(), self.feeds, whole=True)

    @functools.cached_property
    def is_smooth(self) -> bool:
        return onnx_steps.is_smooth(self.model.visits(self.shapes))

    @functools.cached_property
    def overflow(self) -> str:
        """The operator that first makes NaN or infinity from finite values, if there is one."""
        if self._function and all(np.isfinite(y.astype(float)).all() for y in self.outputs):
            return ""  # an overflow that the source does not have is the export's own
        names = onnx_steps.floats(self.model.visits(self.shapes))
        watching, names = onnx_whole.watching(self.model.model, names)
        outcome = self._runtime.run(watching, self.feeds, whole=True)
        not_finite = {name for name, total in zip(names, outcome.arrays()) if np.isnan(total)}
        for node in self.model.model.proto.graph.node:
            # An infinite constant is meant, as a fill or a mask is.
            if node.op_type in ("Constant", "ConstantOfShape"):
                continue
            if not_finite.isdisjoint(node.input) and not_finite.intersection(node.output):
                return str(node.op_type)
        return ""

    @functools.cached_property
    def on_small_inputs(self) -> "ReferenceRun | None":
        """A run that does not overflow, if small positive inputs give one."""
        feeds = onnx_whole.small(self.feeds)
        other = ReferenceRun(self.model, self.shapes, feeds, self._runtime, self._function)
        return other if other.outcome.ending is Ending.OK and not other.overflow else None

    @functools.cached_property
    def again(self) -> Sequence[Array]:
        """The outputs of another call of the source, which shows whether they vary."""
        assert self._function is not None
        return self._call(self._function).arrays()

    def holds_labels(self, at: int) -> bool:
        """Whether an output is of labels, flags or counts, as opposed to amounts."""
        right = self.outputs[at]
        if right.dtype.kind not in "iub":
            return False
        name = self.model.model.proto.graph.output[at].name
        # With only two values it is a mask, however it was made.
        levels = onnx_steps.levels(self.model.visits(self.shapes))
        return name not in levels or np.unique(right).size <= 2

    def still(self, at: int) -> Array | None:
        """An output of the reference with no noise. None if it cannot run the model."""
        outputs = self.on_reference.arrays()
        return outputs[at] if outputs else None

    def nudged(self, at: int) -> Array | None:
        """That output after the inputs have moved by a hundredth. None if that cannot be run."""
        return self._nudged[at] if self._nudged else None

    def noisy(self, at: int) -> Iterator[Array]:
        """That output in runs in which the inputs, and each float that a step reads, have moved.

        Moving the inputs alone would not break a tie, such as that of the channels in a border.
        Each noise is added in one run and subtracted in the next, which breaks a tie both ways.
        """
        for number in range(_NOISY_RUNS):
            if number not in self._noisy:
                seed = 1 + number // 2
                sign = -1 if number % 2 else 1
                floats = onnx_steps.floats_before_steps(self.model.visits(self.shapes))
                model = onnx_whole.with_noise(self.model.model, floats, seed, sign)
                feeds = onnx_whole.nudged(self.feeds, seed, sign)
                self._noisy[number] = self._runtime.run(model, feeds, whole=True).arrays()
            if not self._noisy[number]:
                return
            yield self._noisy[number][at]

    @functools.cached_property
    def _nudged(self) -> Sequence[Array]:
        if not onnx_whole.can_be_nudged(self.feeds):
            return ()
        return self._runtime.run(self._file(), onnx_whole.nudged(self.feeds), whole=True).arrays()

    def _call(self, function: SourceFunction) -> Outcome:
        outcome = function.run(self.feeds)
        given = len(outcome.arrays())
        declared = len(self.model.model.proto.graph.output)
        if outcome.ending is Ending.OK and given != declared:
            why = (
                f"it returns {count(given, 'array')}, and the model has {count(declared, 'output')}"
            )
            return Outcome(Ending.REFUSED, why)
        return outcome

    def _file(self) -> bytes:
        return bytes(onnx_whole.runnable(self.model.model).SerializeToString())
