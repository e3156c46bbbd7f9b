"""Walk an ONNX model at given sizes. What inference cannot give is read from a real run."""

import functools
from typing import NamedTuple

from padfuzz.execute.reference import ReferenceRuntime
from padfuzz.model.errors import BadInput
from padfuzz.model.outcome import Ending
from padfuzz.report.text import one_line
from padfuzz.sites import onnx_nodes as nodes
from padfuzz.sites import onnx_whole
from padfuzz.sites.source import Shapes
from padfuzz.store.onnxfile import ModelFile
from padfuzz_backends.dialects.onnx_walk import TensorInfo, Visit, Walk

_KEPT = 12  # walks, each of which holds every tensor's shape
_AT_RUN_TIME = "while running"  # ONNX Runtime's words for a node that rejects its input


class Walked(NamedTuple):
    visits: list[Visit]
    sites: list[Visit]
    run_error: str = ""  # why a run that it needed failed
    other_sizes_may_run: bool = False


class _Unknown(NamedTuple):
    """The names of the tensors that a run must show."""

    shapes: list[str]  # only the shape is needed
    whole: list[str]  # the dtype is needed too


class Walks:
    def __init__(self, model: ModelFile, reference: ReferenceRuntime) -> None:
        self._model = model
        self._reference = reference
        self._memo: dict[object, object] = {}
        self._unknown: _Unknown | None = None  # set once a site needs a run
        self._never_runs = ""  # why it runs at no size
        self.at = functools.lru_cache(maxsize=_KEPT)(self._at)
        self._measure = functools.cache(self._measured)

    @property
    def measures(self) -> bool:
        """Whether each walk needs a run of the model."""
        return self._unknown is not None and not self._never_runs

    def _at(self, shapes: Shapes) -> Walked:
        if self._unknown is None:
            walked = self._walk(shapes, {})
            if not any(map(_lacks, walked.sites)):
                return walked
            self._unknown = _unknown(walked.visits)
        measured, why = self._measure(shapes)
        return self._walk(shapes, measured)._replace(
            run_error=why, other_sizes_may_run=bool(why and not self._never_runs)
        )

    def _walk(self, shapes: Shapes, measured: dict[str, TensorInfo]) -> Walked:
        model = self._model
        try:
            visits = Walk(model.proto, dict(shapes), model.read, measured, self._memo).visits
            return Walked(visits, list(filter(nodes.pads, visits)))
        # Any field of a damaged model may hold any type, and ONNX's checker rejects usable models.
        except Exception as error:
            raise BadInput(f"not a valid ONNX model ({one_line(str(error))})") from None

    def _measured(self, shapes: Shapes) -> tuple[dict[str, TensorInfo], str]:
        """Run the model. Returns the unknown tensors by name, and why the run failed if it did."""
        from onnx import helper

        assert self._unknown is not None
        shaped, whole = self._unknown
        if self._never_runs or not (shaped or whole):
            return {}, self._never_runs
        try:
            feeds = onnx_whole.feeds(self._model, shapes)
            outcome = self._reference.run(
                onnx_whole.showing(self._model, shaped, whole), feeds, True
            )
        except (BadInput, LookupError, TypeError, ValueError) as error:
            self._never_runs = f"it cannot be run: {error}"
            return {}, self._never_runs
        if outcome.ending is not Ending.OK:
            why = f"ONNX Runtime cannot run it: {one_line(outcome.message, 200)}"
            if _AT_RUN_TIME not in outcome.message:
                self._never_runs = why
            return {}, why
        outputs = outcome.arrays()
        found = {name: TensorInfo(0, tuple(y.tolist())) for name, y in zip(shaped, outputs)}
        for name, y in zip(whole, outputs[len(shaped) :]):
            found[name] = TensorInfo(helper.np_dtype_to_tensor_dtype(y.dtype), y.shape)
        return found, ""


def _lacks(site: Visit) -> bool:
    """Whether inference left out something that the site's test needs."""
    tensors = list(site.inputs)
    if not site.inferred:
        tensors += site.outputs[:1]
    computed = site.inputs[1:2] if site.op == "Pad" else []
    # Pads may follow from the size of a tensor that is not the Pad's own input.
    unknown = any(t and t.value is None and t.maker for t in computed)
    return not site.error and (unknown or any(t and not (t.sized and t.element) for t in tensors))


def _unknown(visits: list[Visit]) -> _Unknown:
    unknown = _Unknown([], [])
    for visit in visits:
        for y in visit.outputs:
            listed = "Sequence" in visit.op or "Optional" in visit.op  # it may have no shape
            if y.name and not (y.sized and y.element) and not listed:
                names = unknown.shapes if visit.inferred else unknown.whole
                names.append(y.name)
    return unknown
