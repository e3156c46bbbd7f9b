"""Whether one output of a whole model differs by rounding, by a bug, or by what may be either.

No oracle knows a whole model, so the evidence is what 1% of noise does to the reference's output.
A difference is a bug if it is large and noise comes nowhere near it. It is rounding if it is small
and noise does as much. Anything else is undecided, unless the user has given a tolerance.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from padfuzz.gate.reference import ReferenceRun
from padfuzz.model.result import WholeVerdict
from padfuzz.model.values import Array
from padfuzz.sites import semantics

_MARGIN = 4  # an error over this many times what 1% of noise does is not from rounding
_NEAR = 0.1  # the share of an output's range beyond which nothing passes as rounding
# Shares of an output's largest value that rounding does not come near.
_FAR = 0.05  # in plain float32
_FAR_WITH_STEPS = 0.5  # in a model that quantises or chooses
_FEW_CELLS = 256  # a smaller output counts as this size, so that a few cells more are not far
_FLOAT_RUNS = 4  # with noise, to see how far it moves floats and sizes
# For each label that noise was seen to flip, this many more may lie as near to flipping.
_BY_CHANCE = 0.05


class Gap(NamedTuple):
    """How far an output is from a right one of as many elements."""

    error: float  # the largest; infinite where only one side is finite
    slack: float  # the error that the dtype's own precision allows
    most: float  # the largest of the right values
    span: float  # their range, or `most` if they are all equal
    differing: int  # elements

    @classmethod
    def of(cls, y: Array, right: Array) -> "Gap":
        actual = y.astype(float).reshape(right.shape)
        cells = right.astype(float)
        differs = ~((actual == cells) | (np.isnan(actual) & np.isnan(cells)))
        with np.errstate(invalid="ignore"):
            errors = np.where(np.isnan(actual - cells), np.inf, abs(actual - cells))
        most = semantics.largest(cells)
        finite = cells[np.isfinite(cells)]
        span = (float(np.ptp(finite)) if finite.size else 0) or most
        slack = max(_slack(dtype, most, span) for dtype in (y.dtype, right.dtype))
        return cls(
            float(errors.max(initial=0, where=differs)), slack, most, span, int(differs.sum())
        )

    def is_slight(self, tolerance: float | None) -> bool:
        """Whether the two agree as far as their dtype can show, and the user's tolerance allows."""
        within = tolerance is None or _share(self.error, self.span) <= tolerance
        return self.error <= self.slack and within


def _slack(dtype: np.dtype[np.generic], most: float, span: float) -> float:
    if "float" not in dtype.name:
        return 0
    one_step = semantics.rounding(dtype, summed=False) * most
    # Values near 1,000 that span only 1 would otherwise pass whatever they were.
    return min(semantics.rounding(dtype, summed=True) * most, max(_NEAR * span, one_step))


def difference(y: Array, right: ReferenceRun, at: int) -> float:
    """What `--tolerance` bounds: a share of the output's range, or else of its elements."""
    wanted = right.outputs[at]
    if y.size != wanted.size:
        return abs(y.size - wanted.size) / max(wanted.size, 1)
    gap = Gap.of(y, wanted)
    if right.holds_labels(at):
        return _share(gap.differing, wanted.size)
    return _share(gap.error, gap.span)


def verdict(y: Array, right: ReferenceRun, at: int, tolerance: float | None) -> WholeVerdict:
    """Judge output `at`. It has another size than the right one only if the data decides that."""
    wanted = right.outputs[at]
    same_size = y.size == wanted.size
    if same_size and Gap.of(y, wanted).is_slight(tolerance):
        return WholeVerdict.AGREES
    share = difference(y, right, at)
    if tolerance is not None and share <= tolerance:
        return WholeVerdict.AGREES
    if same_size and right.holds_labels(at):
        # A tie may go either way in any number of elements, so no tolerance could allow for ties.
        found = _of_labels(y.reshape(wanted.shape), right, at)
        unsettled = found is WholeVerdict.UNDECIDED and tolerance is not None
        return WholeVerdict.FAILS if unsettled else found
    if tolerance is not None:
        return WholeVerdict.FAILS
    if not same_size:
        return _of_sizes(y, right, at)
    if wanted.dtype.kind in "iu":
        return _of_levels(Gap.of(y, wanted), right, at)
    if _is_far(y, right, at):
        return WholeVerdict.FAILS
    # Plain float32 rounds to far less than the slack, so only steps can explain more.
    if share <= _NEAR and not right.is_smooth and _noise_does_as_much(y, right, at):
        return WholeVerdict.AGREES
    return WholeVerdict.UNDECIDED


def _of_sizes(y: Array, right: ReferenceRun, at: int) -> WholeVerdict:
    """Outputs of two lengths cannot be compared, so at best this says nothing against a backend."""
    if _is_far(y, right, at) and not right.overflow:
        return WholeVerdict.FAILS
    error = abs(y.size - right.outputs[at].size)
    margin = _MARGIN if difference(y, right, at) <= _NEAR else 1
    still = right.still(at)
    for moved in itertools.islice(right.noisy(at), _FLOAT_RUNS):
        if still is not None and error <= margin * abs(moved.size - still.size):
            return WholeVerdict.NOT_RUN
    return WholeVerdict.UNDECIDED


def _is_far(y: Array, right: ReferenceRun, at: int) -> bool:
    wanted = right.outputs[at]
    distance = _distance(y, wanted)
    if distance <= (_FAR if right.is_smooth else _FAR_WITH_STEPS):
        return False
    still = right.still(at)
    nudged = right.nudged(at)
    if still is None or nudged is None:
        return right.is_smooth or distance == math.inf
    return distance > _MARGIN * _distance(nudged, still)


def _noise_does_as_much(y: Array, right: ReferenceRun, at: int) -> bool:
    error = Gap.of(y, right.outputs[at]).error
    still = right.still(at)
    for moved in itertools.islice(right.noisy(at), _FLOAT_RUNS):
        if still is None or moved.size != still.size:
            continue
        if error <= _MARGIN * Gap.of(moved, still).error:
            return True
    return False


def _of_levels(gap: Gap, right: ReferenceRun, at: int) -> WholeVerdict:
    if gap.error <= 1:  # halfway, either level is right
        return WholeVerdict.AGREES
    still = right.still(at)
    found = WholeVerdict.UNDECIDED
    for moved in right.noisy(at):
        if still is None or moved.shape != still.shape:
            return WholeVerdict.UNDECIDED
        if gap.error <= _MARGIN * Gap.of(moved, still).error + 1:
            near = gap.error <= _NEAR * gap.span
            return WholeVerdict.AGREES if near else WholeVerdict.UNDECIDED
        found = WholeVerdict.FAILS
    return found


def _of_labels(y: Array, right: ReferenceRun, at: int) -> WholeVerdict:
    """Each run with noise can only explain more, so a sound backend seldom needs them all."""
    still = right.still(at)
    differs = y != right.outputs[at]
    flipped = np.zeros(y.shape, bool)
    found = WholeVerdict.UNDECIDED
    for moved in right.noisy(at):
        if still is None or not moved.size == still.size == y.size:
            return WholeVerdict.UNDECIDED
        flipped |= (moved != still).reshape(y.shape)
        if (differs & ~flipped).sum() <= _BY_CHANCE * flipped.sum():
            return WholeVerdict.AGREES
        found = WholeVerdict.FAILS
    return found


def _distance(y: Array, right: Array) -> float:
    """The error as a share of the right size, or else of the largest right value."""
    if y.size != right.size:
        return abs(y.size - right.size) / max(min(y.size, right.size), _FEW_CELLS)
    gap = Gap.of(y, right)
    return _share(gap.error, gap.most)


def _share(part: float, whole: float) -> float:
    if not part:
        return 0
    return part / whole if whole else math.inf
