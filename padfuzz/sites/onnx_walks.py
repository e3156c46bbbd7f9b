"""Walk an ONNX model at given sizes. What inference cannot give is read from a real run."""

import functools
from typing import NamedTuple

from padfuzz.execute.models import ReferenceRuntime
from padfuzz.model.errors import BadInput
from padfuzz.model.outcome import Ending
from padfuzz.report.text import one_line
from padfuzz.sites import onnx_nodes as nodes
from padfuzz.sites import onnx_whole
from padfuzz.sites.source import Shapes
from padfuzz.store.onnxfile import ModelFile
from padfuzz_backends.dialects.onnx_walk import TensorInfo, Visit, Walk

_KEPT = 12  # walks
_AT_RUN_TIME = "while running"  # ONNX Runtime's words for a node that rejects its input


class Walked(NamedTuple):
    visits: list[Visit]
    sites: list[Visit]
    unrun: str = ""  # why a run that it needed failed
    by_size: bool = False  # other sizes may run


class Walks:
    def __init__(self, model: ModelFile, reference: ReferenceRuntime) -> None:
        self._model, self._reference = model, reference
        self._memo: dict[object, object] = {}
        self._lost: tuple[list[str], list[str]] | None = None  # as `showing` takes them
        self._never = ""  # why it runs at no size
        self.at = functools.lru_cache(maxsize=_KEPT)(self._at)
        self._measure = functools.cache(self._measured)

    @property
    def measures(self) -> bool:
        return bool(self._lost) and not self._never

    def _at(self, shapes: Shapes) -> Walked:
        if self._lost is None:
            walked = self._walk(shapes, {})
            if not any(map(_lacks, walked.sites)):
                return walked
            self._lost = _unknown(walked.visits)
        measured, why = self._measure(shapes)
        return self._walk(shapes, measured)._replace(
            unrun=why, by_size=bool(why and not self._never)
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
        from onnx import helper

        assert self._lost is not None
        shaped, whole = self._lost
        if self._never or not (shaped or whole):
            return {}, self._never
        try:
            feeds = onnx_whole.feeds(self._model, shapes)
            answer = self._reference.run(
                onnx_whole.showing(self._model, shaped, whole), feeds, True
            )
        except (BadInput, LookupError, TypeError, ValueError) as error:
            self._never = f"it cannot be run: {error}"
            return {}, self._never
        if answer.ending is not Ending.OK:
            why = f"ONNX Runtime cannot run it: {one_line(answer.message, 200)}"
            self._never = why * (_AT_RUN_TIME not in answer.message)
            return {}, why
        found = {name: TensorInfo(0, tuple(y.tolist())) for name, y in zip(shaped, answer.outputs)}
        for name, y in zip(whole, answer.outputs[len(shaped) :]):
            found[name] = TensorInfo(helper.np_dtype_to_tensor_dtype(y.dtype), y.shape)
        return found, ""


def _lacks(site: Visit) -> bool:
    tensors = [*site.inputs, *site.outputs[:1] * (not site.inferred)]
    computed = site.inputs[1:2] if site.op == "Pad" else []
    # Pads may follow from the size of a tensor that is not the Pad's own input.
    unknown = any(t and t.value is None and t.maker for t in computed)
    return not site.error and (unknown or any(t and not (t.sized and t.element) for t in tensors))


def _unknown(visits: list[Visit]) -> tuple[list[str], list[str]]:
    """Tensors of which only the shape is needed, and those whose dtype is needed too."""
    shaped, whole = list[str](), list[str]()
    for visit in visits:
        for y in visit.outputs:
            listed = "Sequence" in visit.op or "Optional" in visit.op  # it may have no shape
            if y.name and not (y.sized and y.element) and not listed:
                (shaped if visit.inferred else whole).append(y.name)
    return shaped, whole
