"""Run any ONNX model on a backend that takes models, whatever its contract says."""

from __future__ import annotations

import traceback
from typing import Any, Mapping

import numpy as np

from . import wire
from .adapter import Adapter, ModelScript
from .source import FILENAME, dtype_of, error_message, imported


def execute(script: ModelScript, model: bytes, feeds: Mapping[str, Any]) -> dict[str, Any]:
    """Run a model, and return the variables that the script leaves, `outputs` among them."""
    variables = {**_imports(script), "model": model, "feeds": feeds}
    try:
        exec(compile(script.call, FILENAME, "exec"), variables)
    except BaseException:
        variables.clear()  # a lambda among them makes a cycle, which would keep the session alive
        raise
    return variables


def answer(adapter: Adapter, request: Mapping[str, Any], blob: bytes) -> tuple[list[Any], bytes]:
    """Reply as for a case or, if the request holds no model, with the script.

    Every exception is a refusal, even "not implemented", since the user's model needs these nodes.
    """
    try:
        script = adapter.model_script(request["optimiser"])
        if not blob:
            release = imported("import onnx")["onnx"].__version__ if script.call else ""
            return ["source", script.imports, script.call, release], b""
        model, *arrays = wire.unpack(blob)
        feeds = {
            name: np.frombuffer(data, dtype_of(dtype)).reshape(shape).copy()
            for name, dtype, shape, data in arrays
        }
        _imports(script)  # here, so that a failed import is an error and not a refusal
    except Exception:
        return ["error", traceback.format_exc()], b""
    variables = {}
    try:
        variables = execute(script, model, feeds)
        outputs = [_comparable(output) for output in variables["outputs"]]
    except BaseException as error:  # a Rust panic is not an Exception
        return ["refused", error_message(error), False, ""], b""
    finally:
        variables.clear()
    forms = [[y.shape, y.dtype.name, y.nbytes] for y in outputs]
    return ["ok", forms, False, ""], b"".join(y.tobytes() for y in outputs)


def _imports(script: ModelScript) -> dict[str, Any]:
    return {**imported("import onnx"), **imported(script.imports)}


def _comparable(output: Any) -> Any:
    """Text, a sequence or a map is not compared, so an empty array takes its place."""
    if isinstance(output, (list, dict)):
        return np.zeros(0)
    array = np.asarray(output)
    return np.zeros(0) if array.dtype.kind in "OUS" else array
