"""An ONNX model as a source of sites."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from padfuzz.execute.reference import ReferenceRuntime
from padfuzz.model.errors import BadInput
from padfuzz.model.ops.base import Class, Shape
from padfuzz.report.text import either, one_line
from padfuzz.sites import onnx_cases, onnx_fit
from padfuzz.sites import onnx_nodes as nodes
from padfuzz.sites.onnx_chains import MALFORMED, chains
from padfuzz.sites.onnx_cut import Cut
from padfuzz.sites.onnx_nodes import plain
from padfuzz.sites.onnx_text import site_text
from padfuzz.sites.onnx_walks import Walked, Walks
from padfuzz.sites.probe import Probe
from padfuzz.sites.source import Layout, Shapes, SiteTest, Spot
from padfuzz.store.onnxfile import ModelFile
from padfuzz_backends.contract import DTYPES
from padfuzz_backends.dialects.onnx_read import Unreadable
from padfuzz_backends.dialects.onnx_walk import TensorInfo, Visit

_MANY = 2000  # nodes, beyond which a walk counts as costly
_TOKENS = 15  # a stand-in for a row of ids, each of which may become thousands of samples
_IDS = (6, 7)  # ONNX's codes for int32 and int64


class OnnxSource:
    """A ModelSource for an ONNX file. Raises BadInput, naming the file."""

    def __init__(self, path: Path, reference: ReferenceRuntime, max_cells: int) -> None:
        self.path = path
        self.model = ModelFile(path)
        self._max_cells = max_cells
        self.inputs = self.model.inputs
        self.examples = {
            dim.dim_param: _TOKENS
            for tensor in (value.type.tensor_type for value in self.model.proto.graph.input)
            for dim in tensor.shape.dim[1:]
            if tensor.elem_type in _IDS and len(tensor.shape.dim) == 2
        }
        self._walks = Walks(self.model, reference)
        self._probes: dict[Probe, Probe] = {}  # so that equal sites share one in memory

    @property
    def costly(self) -> bool:
        return self._walks.measures or len(self.model.proto.graph.node) > _MANY

    def sized_by_data(self, shapes: Shapes) -> bool:
        """Whether rounding could change the size of an output."""
        outputs = (y for visit in self._walks.at(shapes).visits for y in visit.outputs)
        return any(y.sized_by_data or not y.sized for y in outputs if y.leaves)

    def visits(self, shapes: Shapes) -> list[Visit]:
        return self._walks.at(shapes).visits

    def layout(self, shapes: Shapes) -> Layout:
        walked = self._walks.at(shapes)
        troubles: dict[object, object] = {v.at: v.error for v in walked.visits if v.error}
        if walked.other_sizes_may_run:
            troubles["run"] = f"{walked.run_error}, on {dict(shapes)}"
        spots = []
        for visit in walked.sites:
            spots.append(Spot(visit.name or visit.op, visit.op))
            with contextlib.suppress(*MALFORMED):
                x = nodes.form(visit)
                wanted = nodes.channels(visit)
                if wanted not in (None, *nodes.logical(visit, x.shape)[1:2]):
                    troubles.setdefault("channels", wanted)
                if onnx_fit.too_small(visit):
                    troubles[visit.at] = x.shape
                spots[-1] = _spot(spots[-1], visit, x.shape)
        strided = [_strided(visit) for visit in walked.visits if "strides" in visit.attributes]
        return Layout(spots, troubles, strided)

    def text(self, site: int, shapes: Shapes) -> str:
        return site_text(self._walks.at(shapes).sites[site])

    def test(self, site: int, shapes: Shapes, others: Sequence[Shapes], grown: Shape) -> SiteTest:
        walked = self._walks.at(shapes)
        visit = walked.sites[site]
        try:
            return self._test(visit, walked, [self._walks.at(one) for one in others], grown)
        except (Unreadable, BadInput) as why:
            advice = ""
            if walked.run_error and "not known" in str(why):
                advice = f"; {walked.run_error}. Give the tensor's type and shape in value_info"
            raise BadInput(f"{why}{advice}") from None
        except MALFORMED as error:
            raise BadInput(f"not a valid {visit.op} node ({one_line(str(error))})") from None

    def _test(self, site: Visit, walked: Walked, others: list[Walked], grown: Shape) -> SiteTest:
        x = nodes.form(site)
        notes = []
        _check(site)
        if not nodes.source(site).sized:
            notes.append(f"its input's size is not known, so {list(x.shape)} stands in")
        open_axes = functools.partial(_open_axes, others=others)
        found = chains(site)
        copies: dict[Probe, dict[int, str]] = {}
        for chain in found:
            part, first = onnx_fit.fitted(chain, site, grown, self._max_cells)
            whole = nodes.form(part[0]).shape
            if any(a < b for a, b in zip(first.shape, whole)):
                notes.append(f"scaled down from {list(whole)} to {list(first.shape)}")
            if left := [visit.op for visit in chain if visit not in part]:
                notes.append(f"too large to test with its {either(left, 'and')}")
            # A pad of zeros wins a max-pool only over negative data.
            pools = any(plain(visit) == "MaxPool" for visit in part)
            for negative in (False, True) if pools else (False,):
                cut = Cut(part, first, open_axes, self.model.proto, negative)
                copies.setdefault(self._probes.setdefault(cut.probe, cut.probe), cut.copies)
                notes += cut.notes
        if grown:
            x = x._replace(shape=tuple(n + more for n, more in zip(x.shape, grown)))
        opened = bool(open_axes(nodes.source(site)))
        cases = functools.partial(onnx_cases.cases, site, found, x, opened, self._max_cells)
        return SiteTest(list(copies), cases, notes, copies)


def _check(site: Visit) -> None:
    x = nodes.form(site)
    if x.dtype not in DTYPES:
        raise BadInput(f"dtype: padfuzz tests no {x.dtype.replace('object', 'string')} tensors")
    if nodes.has_geometry(site):
        op, taken = nodes.operator(site, x)
        if op.category(taken) is Class.INVALID or min(op.output(taken).shape, default=0) < 0:
            raise BadInput(f"pads: they have no result on {list(x.shape)}")
        if (wanted := nodes.channels(site)) not in (None, *taken.shape[1:2]):
            raise BadInput(f"its weights take {wanted} channels, and its input is {list(x.shape)}")
    if site.error:
        raise BadInput(f"ONNX's checker rejects it: {one_line(site.error, 200)}")


def _spot(named: Spot, visit: Visit, shape: Shape) -> Spot:
    strides = (1,) * len(shape)
    pads = None
    if plain(visit) in nodes.PADS:
        pads = repr(nodes.fields(visit)["pads"]) if visit.op == "Pad" else None
    elif len(own := visit.attributes.get("strides", ())) == len(shape) - 2:
        # A transposed convolution's strides are on its output, so they leave no remainder.
        strides = nodes.stored(visit, (1, 1, *own)) if plain(visit) != "ConvTranspose" else strides
    x = nodes.source(visit)
    return named._replace(
        shape=shape, strides=strides, pads=pads, sized_by_data=x.sized_by_data or not x.sized
    )


def _strided(visit: Visit) -> Spot:
    spot = Spot(visit.name, visit.op)
    with contextlib.suppress(*MALFORMED):
        if nodes.source(visit).sized:
            return _spot(spot, visit, nodes.form(visit).shape)
    return spot


def _open_axes(tensor: TensorInfo, others: list[Walked]) -> list[int]:
    """Return the axes whose size changes with the sizes of the model's inputs."""
    shapes = [tensor.shape, *(same.shape for same in _in_other_walks(tensor, others))]
    known = [shape for shape in shapes if shape is not None and len(shape) == len(shapes[0] or ())]
    differ = [at for at, sizes in enumerate(zip(*known)) if None in sizes or len(set(sizes)) > 1]
    if not differ and (tensor.sized_by_data or tensor.shape is None):
        return [len(tensor.shape) - 1] if tensor.shape else []
    return differ


def _in_other_walks(tensor: TensorInfo, others: list[Walked]) -> Iterator[TensorInfo]:
    """Yield the same tensor from each other walk. All have the same nodes in the same order."""
    reader = tensor.readers[0]
    for other in others:
        yield other.visits[reader.at].inputs[reader.inputs.index(tensor)] or TensorInfo()
