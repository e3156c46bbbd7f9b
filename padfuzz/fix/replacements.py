"""The chains that can stand for a target at every size, by the oracle."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from padfuzz.fix.targets import Target
from padfuzz.model import rewrites
from padfuzz.model.ops import Pad
from padfuzz.model.ops.base import Chain, Form, Op, Pads, Reading, Shape
from padfuzz.model.ops.conv import Weighted
from padfuzz.model.ops.conv_transpose import ConvTranspose
from padfuzz.model.ops.window import Window
from padfuzz.model.rewrites import Subsample
from padfuzz.model.values import Array

_MOST_RULES = 3  # that are applied one after another
_SMALL = 16  # each size up to this is tried, since formulas tend to break down at small ones
_LARGEST_VALUE = 100  # which every dtype of numbers holds


class Computed(NamedTuple):
    """An operator whose amounts follow the size of the target's input."""

    op: Pad | Subsample  # for all but its amounts
    # For each axis, the amounts for each remainder of its size by the number of these pairs.
    tables: tuple[Pads, ...]


Replacement = tuple[Op | Computed, ...]


class _Sample(NamedTuple):
    x: Array
    form: Form
    right: Reading


def replacements(target: Target) -> Iterator[Replacement]:
    """The simplest come first. For one node, the first is the node itself, written plainly."""
    chain = tuple(map(_with_few_channels, target.chain))
    samples = _samples(chain, target)
    if not samples:
        return
    start: Sequence[Chain | None] = [chain] * len(samples)
    if len(chain) > 1:
        start = [rewrites.folded(chain, 0, sample.form) for sample in samples]
    # Each entry has a chain for each sample, and the number of rules that led to it.
    waiting = deque([(start, 0)])
    seen = set()
    while waiting:
        proposed, depth = waiting.popleft()
        if any(one is None for one in proposed):
            continue
        chains = _without_idle_operators([one or () for one in proposed])
        if chains in seen:
            continue
        seen.add(chains)
        if not all(map(_is_equivalent, chains, samples)):
            continue
        replacement = _for_all_sizes(chains, samples, _periods(chain, len(target.x.shape)))
        if replacement is not None:
            yield replacement
        if depth < _MOST_RULES:
            waiting.extend((after, depth + 1) for after in _one_rule_on(chains, samples))


def _is_equivalent(chain: Chain, sample: _Sample) -> bool:
    return rewrites.same_result(sample.right, rewrites.result(chain, sample.x))


def _one_rule_on(
    chains: Sequence[Chain], samples: Sequence[_Sample]
) -> Iterator[list[Chain | None]]:
    for rule in rewrites.RULES.values():
        for at in range(len(chains[0])):
            pairs = zip(chains, samples)
            yield [rewrites.applied(rule, chain, at, sample.form) for chain, sample in pairs]


def _without_idle_operators(chains: Sequence[Chain]) -> tuple[Chain, ...]:
    needed = [at for at, ops in enumerate(zip(*chains)) if not all(map(rewrites.does_nothing, ops))]
    return tuple(tuple(chain[at] for at in needed) for chain in chains)


def _for_all_sizes(
    chains: Sequence[Chain], samples: Sequence[_Sample], periods: Shape
) -> Replacement | None:
    """One chain for all the samples. None if they need different attributes."""
    steps: list[Op | Computed] = []
    for ops in zip(*chains):
        first = ops[0]
        if len(set(ops)) == 1:
            steps.append(first)
            continue
        if not isinstance(first, Pad | Subsample):
            return None
        field = "pads" if isinstance(first, Pad) else "trim"
        tables = _tables([getattr(op, field) for op in ops], samples, periods)
        if tables is None:
            return None
        steps.append(Computed(first, tables))
    return tuple(steps)


def _tables(
    amounts: Sequence[Pads], samples: Sequence[_Sample], periods: Shape
) -> tuple[Pads, ...] | None:
    tables = []
    for axis, period in enumerate(periods):
        found = {(one.x.shape[axis] % period, own[axis]) for own, one in zip(amounts, samples)}
        pairs = {pair for _, pair in found}
        if len(pairs) == 1:
            tables.append(tuple(pairs))
        elif sorted(remainder for remainder, _ in found) == list(range(period)):
            tables.append(tuple(pair for _, pair in sorted(found)))
        else:
            return None
    return tuple(tables)


def _with_few_channels(op: Op) -> Op:
    """No rule looks at a convolution's channels, and the oracle is quicker without them."""
    return op.but(groups=1, filters=1) if isinstance(op, Weighted) else op


def _periods(chain: Chain, rank: int) -> Shape:
    """For each axis, by how much it must grow for the windows to lie on it in the same way."""
    last = chain[-1]
    return (1, 1, *last.strides) if isinstance(last, Window) and last.pads_input else (1,) * rank


def _samples(chain: Chain, target: Target) -> list[_Sample]:
    """Inputs on which the chain has a result, each with that result."""
    rng = np.random.default_rng(0)
    samples = []
    for shape in _shapes(chain, target):
        cells = rng.integers(1, _LARGEST_VALUE, shape)
        if target.x.dtype == "bool":
            cells %= 2
        # A fill of 0 wins a max-pool only over negative data.
        x = (cells if "uint" in target.x.dtype else -cells).astype(target.x.dtype)
        right = rewrites.result(chain, x)
        if right and right.y.size and (right.free is None or not right.free.all()):
            samples.append(_Sample(x, Form(shape, target.x.dtype), right))
    return samples


def _shapes(chain: Chain, target: Target) -> list[Shape]:
    """A small input, and for each open axis, the same with other sizes on that axis."""
    last = chain[-1]
    real = target.x.shape
    if isinstance(last, Window) and not last.takes_image:  # its operands fix its input's size
        return [(1, *real[1:])]
    periods = _periods(chain, len(real))
    usual = []
    others = []
    for axis, (n, period) in enumerate(zip(real, periods)):
        roomy = sum(_room(op, axis) for op in chain) + 1
        if isinstance(last, Window) and axis < 2:
            usual.append(roomy + 1)
        elif isinstance(last, Pad) or axis in target.open_axes:
            usual.append(roomy)
            sizes = {*range(1, min(roomy, _SMALL + 1)), *range(roomy, roomy + 2 * period + 1)}
            others += [(axis, size) for size in sorted(sizes)]
        elif isinstance(last, ConvTranspose) and last.output_shape:
            usual.append(n)
        else:
            usual.append(min(n, roomy + (n - roomy) % period))
    varied = [(*usual[:axis], size, *usual[axis + 1 :]) for axis, size in others]
    return list(dict.fromkeys([tuple(usual), *varied]))


def _room(op: Op, axis: int) -> int:
    """A size beyond which an axis is not unusually short for the operator."""
    if isinstance(op, Pad):
        return sum(map(abs, op.pads[axis]))
    if not isinstance(op, Window) or axis < 2:
        return 0
    return op.reach[axis - 2] + op.strides[axis - 2] + sum(op.pads[axis - 2])
