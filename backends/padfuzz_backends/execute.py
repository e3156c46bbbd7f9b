"""Run an adapter's script for one job and say what came of it."""

from __future__ import annotations

import contextlib
import functools
import math
import traceback
from types import CodeType
from typing import Any, Iterator, Mapping, NamedTuple, Sequence, Tuple

import numpy as np

from .adapter import TOGETHER, Adapter, Job, Unsupported
from .poison import Poison
from .source import FILENAME, LAYOUT_SOURCE, READ_TENSOR, bits_dtype, dtype_of, imported

_SCRIPT_MISTAKES = (NameError, AttributeError, ImportError, SyntaxError)
_INDEX_ERRORS = (IndexError, ValueError, ZeroDivisionError)
_READ_TENSOR = compile(READ_TENSOR, FILENAME, "exec")
# No header stands for the usual one: one output, of the expected shape and dtype, and no remark.
Reply = Tuple[Any, bytes]


class Order(NamedTuple):
    job: Job
    data: bytes  # of the input, in row-major order
    shape: tuple[int, ...]  # of the output to expect
    dtype: str


class Executor:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self._declines: tuple[type[BaseException], ...] = (Unsupported, *adapter.declines)
        self._poison = Poison()
        self._ahead: dict[int, Mapping[str, Any]] = {}  # outputs for the next run, by position
        self._set_up = functools.lru_cache(maxsize=adapter.kept_setups)(self._setup)

    def prepare(self, orders: Sequence[Order], pattern: int) -> None:
        """Let the adapter run the next orders in one call. If that fails, each is run alone."""
        self._poison.use(pattern)
        with contextlib.suppress(Exception):
            inputs = [_input(job, False, data) for job, data, *_ in orders]
            outputs = self.adapter.together([order.job for order in orders], inputs)
            self._ahead = {
                at: outputs[at] for at in outputs if inputs[at].tobytes() == orders[at].data
            }

    def run(self, orders: Sequence[Order], pattern: int) -> Iterator[Reply]:
        self._poison.use(pattern)
        ahead, self._ahead = self._ahead, {}
        for at, order in enumerate(orders):
            if at in ahead:
                yield self._result(order, False, ahead[at], False, TOGETHER)
            else:
                yield self._alone(order)

    def _alone(self, order: Order) -> Reply:
        job, data, shape, _ = order
        try:
            script = self.adapter.script(job)
            imported(script.imports)
            x = _input(job, script.bits, data)
        except Unsupported as why:
            return ["unsupported", str(why)], b""
        except Exception:
            return ["error", traceback.format_exc()], b""
        names = tuple(script.args)
        loading = False
        try:
            scope = {**self._set_up(script.imports, script.setup), **script.args, "x": x}
            loading = True
            if script.load:
                exec(_compiled(script.load, names), scope)
            size = abs(math.prod(shape)) * x.itemsize
            self.adapter.poison_device(size, self._poison.pattern)
            self._poison.scribble(size)
            loading = False
            exec(_compiled(script.call, names), scope)
            for name in job.outputs:
                if name not in scope:
                    return ["error", f"the adapter's script sets no {name!r}"], b""
                if type(scope[name]) is not np.ndarray:  # a device's error may come only now
                    scope[name] = _read(scope[name], x)
        except self._declines as why:
            return ["unsupported", _message(why)], b""
        except BaseException as error:  # a Rust panic is not an Exception
            return _failure(error, loading), b""
        try:
            tag = self.adapter.observe(job)
            return self._result(order, script.bits, scope, x.tobytes() != data, tag)
        except Exception:
            return ["error", traceback.format_exc()], b""

    def _result(
        self, order: Order, bits: bool, scope: Mapping[str, Any], modified: bool, tag: str
    ) -> Reply:
        job = order.job
        if job.observe == "shape":  # `y` lists the sizes, which may even be negative
            if len(scope["y"]) < len(order.shape):
                return ["unsupported", "inference leaves a size open"], b""
            return ["ok", [[scope["y"].tolist(), order.dtype, 0]], False, ""], b""
        outputs, blob, names = [], b"", job.outputs
        for name in names:
            array = np.asarray(scope[name])
            dtype = _name(array.dtype)
            if bits and dtype == bits_dtype(job.dtype):
                dtype = job.dtype
            usual = array.shape == order.shape and dtype == order.dtype
            if usual and len(names) == 1 and not (modified or tag):
                return None, array.tobytes()
            # A wildly wrong shape is evidence enough; its bytes could exhaust the harness.
            most = 16 * abs(math.prod(order.shape)) * array.itemsize + 2**22
            send = (
                dtype == order.dtype and array.nbytes <= most if name == "y" else dtype != "object"
            )
            data = array.tobytes() if send else b""
            outputs.append([array.shape, dtype, len(data)])
            blob += data
        return ["ok", outputs, modified, tag], blob

    def _setup(self, imports: str, setup: str) -> dict[str, Any]:
        scope = dict(imported(imports))
        exec(compile(setup, FILENAME, "exec"), scope)
        return scope


@functools.lru_cache(maxsize=1024)
def _compiled(template: str, names: tuple[str, ...]) -> CodeType:
    return compile(template.format(**{name: name for name in names}), FILENAME, "exec")


@functools.lru_cache(maxsize=None)
def _name(dtype: np.dtype[Any]) -> str:
    return str(dtype)


def _input(job: Job, bits: bool, data: bytes) -> np.ndarray[Any, Any]:
    try:
        dtype = dtype_of(bits_dtype(job.dtype) if bits else job.dtype)
    except ImportError:
        raise Unsupported(f"{job.dtype} needs the ml_dtypes package") from None
    x = np.ndarray(job.shape, dtype, data).copy() if data else np.zeros(job.shape, dtype)
    if job.layout == "contiguous":
        return x
    scope: dict[str, Any] = {"np": np, "x": x}
    exec(_compiled(LAYOUT_SOURCE[job.layout], ()), scope)
    arranged: np.ndarray[Any, Any] = scope["x"]
    return arranged


def _read(result: Any, x: Any) -> np.ndarray[Any, Any]:
    scope = {"x": x, "y": result}
    exec(_READ_TENSOR, scope)
    return np.asarray(scope["y"] if hasattr(result, "__array__") else None)


def _message(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".strip()[:2000]


def _failure(error: BaseException, loading: bool) -> list[Any]:
    *_, (place, line) = traceback.walk_tb(error.__traceback__)
    ours = place.f_code.co_filename in (FILENAME, __file__)
    if loading or (ours and isinstance(error, _SCRIPT_MISTAKES)):
        return ["error", traceback.format_exc()]
    # An index that ran off the end is a side effect of some other mistake; a `raise` is a choice.
    file = place.f_code.co_filename
    accident = isinstance(error, _INDEX_ERRORS) and not ours
    accident = accident and "raise " not in (traceback.FrameSummary(file, line, "").line or "")
    return ["refused", _message(error), accident, "" if ours else f"{file}:{line}"]
