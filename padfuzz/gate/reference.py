"""What a whole model should give, and how far rounding may take a sound runtime from that.

The reference is ONNX Runtime with its optimiser off. Its first run gives the right outputs. The
others are made only for a backend that differs, and all backends share them.
"""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from padfuzz.execute.models import Witness
from padfuzz.gate import judging
from padfuzz.model.errors import BadInput
from padfuzz.model.outcome import Ending
from padfuzz.model.values import Array
from padfuzz.sites import onnx_steps, onnx_whole
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.source import Shapes

MARGIN = 4  # times what a change by a hundredth does, beyond which rounding is not to blame
_SEEDS = 4  # of noise. Each is added once and subtracted once, which breaks a tie both ways.
_BY_CHANCE = 0.1  # the share of flips by rounding that no run with noise may happen to show


class ReferenceRun:
    """Of one model on one set of inputs. Raises BadInput if the reference cannot run it."""

    def __init__(
        self, source: OnnxSource, shapes: Shapes, witness: Witness, feeds: Mapping[str, Array]
    ) -> None:
        self._source, self._shapes, self._witness, self.feeds = source, shapes, witness, feeds
        answer = witness.run(self._model(), feeds, whole=True)
        if answer.ending is not Ending.OK:
            why = judging.unanswered(answer).detail
            raise BadInput(f"on made-up inputs, {witness.title} {why}")
        self.outputs = answer.outputs

    @functools.cached_property
    def overflow(self) -> str:
        """The operator that first makes NaN or infinity from finite values, if there is one."""
        names = onnx_steps.floats(self._source.visits(self._shapes))
        model, names = onnx_whole.watching(self._source.model, names)
        answer = self._witness.run(model, self.feeds, whole=True)
        not_finite = {name for name, total in zip(names, answer.outputs) if np.isnan(total)}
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
            other = ReferenceRun(self._source, self._shapes, self._witness, feeds)
        except BadInput:
            return None
        return None if other.overflow else other

    @functools.cached_property
    def nudged(self) -> Sequence[Array] | None:
        """The outputs after the inputs have moved by a hundredth. None if that cannot be run."""
        answer = self._witness.run(self._model(), onnx_whole.nudged(self.feeds), whole=True)
        return answer.outputs if answer.ending is Ending.OK else None

    def integers_are_wrong(self, at: int, y: Array) -> bool:
        """Whether `y`, an output of integers or booleans, differs by more than rounding can do."""
        right = self.outputs[at]
        differs = y.reshape(right.shape) != right
        if not differs.any():
            return False
        noisy = [outputs[at] for outputs in self._with_noise]
        if not noisy or any(other.shape != right.shape for other in noisy):
            return False
        name = self._source.model.proto.graph.output[at].name
        levels = onnx_steps.levels(self._source.visits(self._shapes))
        # With only two values it is a mask, however it was made.
        if name in levels and np.unique(right).size > 2:
            moved = max(_largest_difference(other, right) for other in noisy)
            # A value halfway between two levels may take either.
            return _largest_difference(y, right) > MARGIN * moved + 1
        steady = np.all([other == right for other in noisy], axis=0)
        return bool((differs & steady).sum() > _BY_CHANCE * differs.sum())

    @functools.cached_property
    def _with_noise(self) -> list[Sequence[Array]]:
        """The outputs of runs in which the inputs, and each float that a step reads, have moved.

        Moving the inputs alone would not break a tie, such as that of the channels in a border.
        """
        floats = onnx_steps.floats_before_steps(self._source.visits(self._shapes))
        runs: list[Sequence[Array]] = []
        for seed in range(1, _SEEDS + 1):
            for sign in (1, -1):
                model = onnx_whole.with_noise(self._source.model, floats, seed, sign)
                feeds = onnx_whole.nudged(self.feeds, seed, sign)
                answer = self._witness.run(model, feeds, whole=True)
                if answer.ending is not Ending.OK:
                    return []
                runs.append(answer.outputs)
        return runs

    def _model(self) -> bytes:
        return bytes(onnx_whole.runnable(self._source.model).SerializeToString())


def _largest_difference(y: Array, right: Array) -> float:
    return float(abs(y.reshape(right.shape).astype(float) - right).max(initial=0))
