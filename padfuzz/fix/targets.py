"""Nodes of a model that may be replaced, read as padfuzz's operators."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from padfuzz.model import exact
from padfuzz.model.errors import BadInput
from padfuzz.model.ops.base import Chain, Form
from padfuzz.sites import onnx_nodes as nodes
from padfuzz.sites.onnx_chains import MALFORMED, shared
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.survey import SitePlan
from padfuzz.store.onnxfile import holders
from padfuzz_backends.dialects.onnx_read import Fields, operand
from padfuzz_backends.dialects.onnx_walk import Visit

_QUANTISED = ("ConvInteger", "QLinearConv")
_LOOPS = ("Loop", "Scan", "SequenceMap")
_SOME_ZERO_POINT = 3  # stands in for one that depends on the data


@dataclass(frozen=True)
class Target:
    """One node, or a Pad and the window that reads it."""

    visits: tuple[Visit, ...]
    chain: Chain
    x: Form  # the first node's input, in float64 if it is a window's floats
    dtype: str  # of that input in the model
    open_axes: frozenset[int]  # all but those whose size is certain never to change
    zero_point_varies: bool  # the chain has a stand-in for it

    @property
    def nodes(self) -> list[Any]:
        return [visit.node for visit in self.visits]


class Targets:
    """Reads a model's nodes at several sizes, since a replacement has to be right at any size."""

    def __init__(self, survey: SitePlan, source: OnnxSource) -> None:
        base = survey.base
        # A range may be so narrow that a deep tensor has one size in all of it.
        beyond = [tuple(2 * n for n in base), tuple(max(n // 2, 1) for n in base)]
        points = dict.fromkeys([base, *survey.points, *beyond])
        self._walks = [source.visits(survey.sizes.shapes(point)) for point in points]
        self._has_open_sizes = bool(base)
        self.visits = self._walks[0]
        self.sites = list(filter(nodes.pads, self.visits))
        self._calls: dict[int, list[int]] = defaultdict(list)  # a function's node has several
        for visit in self.visits:
            self._calls[id(visit.node)].append(visit.at)
        self._graphs = {id(n): one for one in holders(source.model.proto) for n in one.node}
        misjudged = (site.at for site in self.sites if _is_misjudged(site))
        self._loops = tuple(f"{visit.name}/" for visit in self.visits if visit.op in _LOOPS)
        self._first_misjudged = next(misjudged, len(self.visits))

    def window_after(self, pad: Visit) -> Visit | None:
        """The window that is the only reader of a Pad, if it is next to it in the same graph."""
        y = pad.outputs[0]
        for reader in y.readers:
            same_graph = self._graphs[id(reader.node)] is self._graphs[id(pad.node)]
            is_next = same_graph and reader.node.input[0] == pad.node.output[0]
            if is_next and nodes.plain(reader) in nodes.WINDOWS and not shared(y, reader):
                return reader
        return None

    def read(self, visits: Sequence[Visit]) -> Target:
        """Raises BadInput, with the reason why these nodes cannot be replaced."""
        first = visits[0]
        try:
            fields = list(map(self._fields, visits))
            x = nodes.form(first)
            dtype = x.dtype
            if "float" in dtype and nodes.plain(visits[-1]) in nodes.WINDOWS:
                x = x._replace(dtype="float64")  # in which the oracle's sums are exact
            chain = exact.unchecked(x, fields).chain
        except MALFORMED as why:
            raise BadInput(str(why)) from None
        varies = any(_zero_point(visit) is None for visit in visits)
        if varies and len(visits) > 1:
            raise BadInput("its zero point depends on the data")
        return Target(tuple(visits), chain, x, dtype, self._open_axes(first, len(x.shape)), varies)

    def _everywhere(self, visit: Visit) -> list[Visit]:
        """The same node at each size, and in each call of its function."""
        return [walk[at] for walk in self._walks for at in self._calls[id(visit.node)]]

    def _fields(self, visit: Visit) -> Fields:
        if visit.domain or nodes.plain(visit) not in (*nodes.WINDOWS, *nodes.PADS):
            raise BadInput(f"padfuzz knows no other form of {visit.op}")
        if nodes.plain(visit) not in nodes.CONVS:
            for tensor in filter(None, visit.inputs[1:]):
                if tensor.value is None or (self._has_open_sizes and not tensor.fixed):
                    raise BadInput("its operands are computed from the model's inputs")
        # CenterCropPad's amounts follow the size, so it has to be read at each.
        sized = visit.op == "CenterCropPad"
        calls = [self.visits[at] for at in self._calls[id(visit.node)]]
        fields = _geometry(visit)
        for other in self._everywhere(visit) if sized else calls:
            if _geometry(other) != fields or nodes.form(other).dtype != nodes.form(visit).dtype:
                raise BadInput("it does not pad in the same way at every size and in every call")
        return fields

    def _open_axes(self, visit: Visit, rank: int) -> frozenset[int]:
        inputs = [nodes.source(other) for other in self._everywhere(visit)]
        shapes = [x.shape for x in inputs if x.shape is not None and not x.sized_by_data]
        calls = self._calls[id(visit.node)]
        # A walk sees only a loop's first turn.
        looped = any(self.visits[at].name.startswith(self._loops) for at in calls)
        if looped or len(shapes) < len(inputs) or calls[-1] > self._first_misjudged:
            return frozenset(range(rank))
        axes = enumerate(zip(*shapes))
        return frozenset(at for at, sizes in axes if None in sizes or len(set(sizes)) > 1)


def _geometry(visit: Visit) -> Fields:
    if visit.op not in _QUANTISED:
        return nodes.fields(visit)
    point = _zero_point(visit)
    zero_point = _SOME_ZERO_POINT if point is None else point
    return {**nodes.fields(visit), "op": "conv-integer", "zero_point": zero_point}


def _zero_point(visit: Visit) -> int | None:
    """What a convolution pads with. None if it is not a constant."""
    point = operand(visit, 2) if visit.op in _QUANTISED else None
    if point is None:
        return 0
    return int(point.value.max()) if point.fixed and point.value is not None else None


def _is_misjudged(site: Visit) -> bool:
    """Whether onnx infers another size than the oracle's, as it does for some ceil_mode pools."""
    if nodes.plain(site) not in nodes.WINDOWS:
        return False
    try:
        op, x = nodes.operator(site, nodes.form(site))
        return nodes.stored(site, op.output(x).shape) != site.outputs[0].shape
    except MALFORMED:
        return True
