"""What a whole model should give, and how far rounding may take a sound runtime from that.

The reference is ONNX Runtime with its optimiser off. Its first run gives the right outputs. The
others are made only for a backend that differs, and all backends share them.
"""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from padfuzz.execute.reference import ReferenceRuntime
from padfuzz.gate import judging
from padfuzz.model.errors import BadInput
from padfuzz.model.outcome import Ending
from padfuzz.model.values import Array
from padfuzz.sites import onnx_steps, onnx_whole
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.source import Shapes

MARGIN = 4  # an error over this many times what 1% of noise does is not from rounding
_NOISY_RUNS = 16  # at most, to see which integers noise can change
# For each label that noise was seen to flip, this many more may lie as near to flipping.
_BY_CHANCE = 0.05


class ReferenceRun:
    """The reference's outputs for one model and input. Raises BadInput if it cannot run them."""

    def __init__(
        self,
        source: OnnxSource,
        shapes: Shapes,
        runtime: ReferenceRuntime,
        feeds: Mapping[str, Array],
    ) -> None:
        self._source = source
        self._shapes = shapes
        self._runtime = runtime
        self.feeds = feeds
        outcome = runtime.run(self._model(), feeds, whole=True)
        if outcome.ending is not Ending.OK:
            why = judging.without_outputs(outcome).detail
            raise BadInput(f"on made-up inputs, {runtime.title} {why}")
        self.outputs = outcome.arrays()
        self._noisy: dict[int, Sequence[Array] | None] = {}

    @functools.cached_property
    def overflow(self) -> str:
        """The operator that first makes NaN or infinity from finite values, if there is one."""
        names = onnx_steps.floats(self._source.visits(self._shapes))
        model, names = onnx_whole.watching(self._source.model, names)
        outcome = self._runtime.run(model, self.feeds, whole=True)
        not_finite = {name for name, total in zip(names, outcome.arrays()) if np.isnan(total)}
        for node in self._source.model.proto.graph.node:
            # An infinite constant is meant, as a fill or a mask is.
            if node.op_type in ("Constant", "ConstantOfShape"):
                continue
            if not_finite.isdisjoint(node.input) and not_finite.intersection(node.output):
                return str(node.op_type)
        return ""

    @functools.cached_property
    def on_small_inputs(self) -> "ReferenceRun | None":
        """A run that does not overflow, if small positive inputs give one."""
        try:
            feeds = onnx_whole.small(self.feeds)
            other = ReferenceRun(self._source, self._shapes, self._runtime, feeds)
        except BadInput:
            return None
        return None if other.overflow else other

    @functools.cached_property
    def nudged(self) -> Sequence[Array] | None:
        """The outputs after the inputs have moved by a hundredth. None if that cannot be run."""
        outcome = self._runtime.run(self._model(), onnx_whole.nudged(self.feeds), whole=True)
        return outcome.arrays() if outcome.ending is Ending.OK else None

    def integers_are_wrong(self, at: int, y: Array) -> bool:
        """Whether `y`, an output of integers or booleans, differs by more than rounding can do."""
        right = self.outputs[at]
        y = y.reshape(right.shape)
        if np.array_equal(y, right):
            return False
        name = self._source.model.proto.graph.output[at].name
        levels = onnx_steps.levels(self._source.visits(self._shapes))
        # With only two values it is a mask, however it was made.
        are_levels = name in levels and np.unique(right).size > 2
        beyond_noise = _levels_are_beyond if are_levels else _labels_are_beyond
        noisy = []
        # Each run can only explain more, so a sound backend seldom needs them all.
        for number in range(_NOISY_RUNS):
            outputs = self._with_noise(number)
            if outputs is None or outputs[at].shape != right.shape:
                return False
            noisy.append(outputs[at])
            if not beyond_noise(y, right, noisy):
                return False
        return True

    def _with_noise(self, number: int) -> Sequence[Array] | None:
        """The outputs of a run in which the inputs, and each float that a step reads, have moved.

        Moving the inputs alone would not break a tie, such as that of the channels in a border.
        Each noise is added in one run and subtracted in the next, which breaks a tie both ways.
        """
        if number not in self._noisy:
            seed = 1 + number // 2
            sign = -1 if number % 2 else 1
            floats = onnx_steps.floats_before_steps(self._source.visits(self._shapes))
            model = onnx_whole.with_noise(self._source.model, floats, seed, sign)
            feeds = onnx_whole.nudged(self.feeds, seed, sign)
            outcome = self._runtime.run(model, feeds, whole=True)
            self._noisy[number] = outcome.arrays() if outcome.ending is Ending.OK else None
        return self._noisy[number]

    def _model(self) -> bytes:
        return bytes(onnx_whole.runnable(self._source.model).SerializeToString())


def _levels_are_beyond(y: Array, right: Array, noisy: Sequence[Array]) -> bool:
    moved = max(_largest_difference(other, right) for other in noisy)
    return _largest_difference(y, right) > MARGIN * moved + 1  # halfway, either level is right


def _labels_are_beyond(y: Array, right: Array, noisy: Sequence[Array]) -> bool:
    moved = np.any([other != right for other in noisy], axis=0)
    unexplained = (y != right) & ~moved
    return bool(unexplained.sum() > _BY_CHANCE * moved.sum())


def _largest_difference(y: Array, right: Array) -> float:
    return float(abs(y.astype(float) - right).max(initial=0))
