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
from .source import LAYOUT_SOURCE, bits_dtype, dtype_of

_FILENAME = "<adapter script>"
_SCRIPT_MISTAKES = (NameError, AttributeError, ImportError, SyntaxError)
_ARITHMETIC_SLIPS = (IndexError, ValueError, ZeroDivisionError)
# No header stands for the usual one: one output, of the expected shape and dtype, and no remark.
Reply = Tuple[Any, bytes]


class Order(NamedTuple):
    job: Job
    data: bytes  # of the input, in row-major order
    shape: tuple[int, ...]  # to expect after padding


class Executor:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self._declines: tuple[type[BaseException], ...] = (Unsupported, *adapter.declines)
        self._poison = Poison()
        self._ahead: dict[int, Mapping[str, Any]] = {}  # outputs for the next run, by position
        self._imported = functools.lru_cache(maxsize=None)(self._import)
        self._set_up = functools.lru_cache(maxsize=adapter.kept_setups)(self._setup)

    def prepare(self, orders: Sequence[Order], pattern: int) -> None:
        """Let the adapter run the next orders in one call. If that fails, each is run alone."""
        self._poison.use(pattern)
        with contextlib.suppress(Exception):
            inputs = [_input(job, False, data) for job, data, _ in orders]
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
        job, data, shape = order
        try:
            script = self.adapter.script(job)
            self._imported(script.imports)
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
        if job.route == "shape-inference":  # `y` lists the sizes, which may even be negative
            return ["ok", [[scope["y"].tolist(), job.dtype, 0]], False, ""], b""
        outputs, blob = [], b""
        for name in ("y", "grad") if job.route == "gradient" else ("y",):
            array = _as_array(scope[name])
            dtype = _name(array.dtype)
            if bits and dtype == bits_dtype(job.dtype):
                dtype = job.dtype
            usual = array.shape == order.shape and dtype == job.dtype
            if usual and job.route != "gradient" and not (modified or tag):
                return None, array.tobytes()
            # A wildly wrong shape is evidence enough; its bytes could exhaust the harness.
            most = 16 * abs(math.prod(order.shape)) * array.itemsize + 2**22
            send = dtype == job.dtype and (name == "grad" or array.nbytes <= most)
            data = array.tobytes() if send else b""
            outputs.append([array.shape, dtype, len(data)])
            blob += data
        return ["ok", outputs, modified, tag], blob

    def _import(self, imports: str) -> dict[str, Any]:
        scope: dict[str, Any] = {"np": np}
        exec(compile(imports, _FILENAME, "exec"), scope)
        return {name: value for name, value in scope.items() if name != "__builtins__"}

    def _setup(self, imports: str, setup: str) -> dict[str, Any]:
        scope = dict(self._imported(imports))
        exec(compile(setup, _FILENAME, "exec"), scope)
        return scope


@functools.lru_cache(maxsize=1024)
def _compiled(template: str, names: tuple[str, ...]) -> CodeType:
    return compile(template.format(**{name: name for name in names}), _FILENAME, "exec")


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


def _as_array(result: Any) -> np.ndarray[Any, Any]:
    return np.asarray(result if hasattr(result, "__array__") else None)


def _message(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".strip()[:2000]


def _failure(error: BaseException, loading: bool) -> list[Any]:
    *_, (place, line) = traceback.walk_tb(error.__traceback__)
    ours = place.f_code.co_filename in (_FILENAME, __file__)
    if loading or (ours and isinstance(error, _SCRIPT_MISTAKES)):
        return ["error", traceback.format_exc()]
    # An index that ran off the end is a side effect of some other mistake; a `raise` is a choice.
    slip = isinstance(error, _ARITHMETIC_SLIPS) and not ours
    if slip:
        text = traceback.FrameSummary(place.f_code.co_filename, line, "").line or ""
        slip = "raise " not in text
    return ["refused", _message(error), slip]
