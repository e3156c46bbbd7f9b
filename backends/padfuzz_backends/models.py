"""Run any ONNX model on a backend that takes models, whatever its contract says."""

from __future__ import annotations

import traceback
from typing import Any, Mapping

import numpy as np

from . import wire
from .adapter import Adapter
from .source import FILENAME, dtype_of, imported


def answer(adapter: Adapter, request: Mapping[str, Any], blob: bytes) -> tuple[list[Any], bytes]:
    """With no model in the request, the source that would run one."""
    try:
        from .adapters.any_model import source  # which needs onnx, as few other workers do

        imports, call = source(adapter, request["optimiser"])
        if not blob:
            return ["source", imports, call], b""
        model, *arrays = wire.unpack(blob)
        feeds = {
            name: np.frombuffer(data, dtype_of(dtype)).reshape(shape).copy()
            for name, dtype, shape, data in arrays
        }
        scope = {**imported(imports), "model": model, "feeds": feeds}
    except Exception:
        return ["error", traceback.format_exc()], b""
    try:
        exec(compile(call, FILENAME, "exec"), scope)
        outputs = [_plain(output) for output in scope["outputs"]]
    except BaseException as error:  # a Rust panic is not an Exception
        return ["refused", f"{type(error).__name__}: {error}".strip()[:2000]], b""
    finally:
        scope.clear()
    forms = [[y.shape, y.dtype.name, y.nbytes] for y in outputs]
    return ["ok", forms], b"".join(y.tobytes() for y in outputs)


def _plain(output: Any) -> Any:
    """Text, a sequence or a map is not compared, so an empty array takes its place."""
    array = None if isinstance(output, (list, dict)) else np.asarray(output)
    return np.zeros(0) if array is None or array.dtype.kind in "OUS" else array
