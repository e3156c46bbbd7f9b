"""Run an adapter's script for one job and say what came of it."""

from __future__ import annotations

import contextlib
import functools
import math
import traceback
from types import CodeType
from typing import Any, Iterator, Mapping, NamedTuple, Sequence, Tuple

import numpy as np

from . import guards, inputs
from .adapter import TOGETHER, Adapter, Job, Unreadable, Unsupported
from .poison import Poison
from .source import FILENAME, READ_TENSOR, bits_dtype, error_message, imported, name_of

_SCRIPT_MISTAKES = (NameError, AttributeError, ImportError, SyntaxError)
_INDEX_ERRORS = (IndexError, ValueError, ZeroDivisionError)
_READ_TENSOR = compile(READ_TENSOR, FILENAME, "exec")
_MOST_POISONED = 2**28  # bytes
_MOST_TOGETHER = 128
# No header stands for the usual one: one output, of the expected shape and dtype, and no remark.
Reply = Tuple[Any, bytes]


class Order(NamedTuple):
    job: Job
    data: bytes  # of the input, in row-major order
    shape: tuple[int, ...]  # of the output to expect
    dtype: str
    probes: bytes | None = None  # the only cells to send back; then `data` repeats


class Executor:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.tracing = False  # a refusal prints its traceback
        self.evaluate: Sequence[str] = ()  # a runtime, and which model it runs
        self._declines: tuple[type[BaseException], ...] = (Unsupported, *adapter.declines)
        self._poison, self._arena = Poison(), guards.Arena()
        self._arenas = [guards.Arena() for _ in range(_MOST_TOGETHER)]
        self._margins: Sequence[int] | None = None
        self._ahead: dict[int, Mapping[str, Any]] = {}  # outputs for the next run, by position
        self._set_up = functools.lru_cache(maxsize=adapter.kept_setups)(self._setup)

    def prepare(self, orders: Sequence[Order], pattern: int) -> None:
        """Let the adapter run the first of the next orders in few calls."""
        self._poison.use(pattern)
        self._margins = None
        groups: dict[object, list[tuple[int, Order]]] = {}
        for at, order in enumerate(orders):
            with contextlib.suppress(Exception):
                self.adapter.check(order.job)  # alone, it will say what is wrong
                groups.setdefault(self.adapter.kind(order.job), []).append((at, order))
        for group in groups.values():
            for start in range(0, len(group) - 1, _MOST_TOGETHER):
                self._together(group[start : start + _MOST_TOGETHER])

    def _together(self, group: Sequence[tuple[int, Order]]) -> None:
        """One refusal spoils the call, so then each half gets another, if it is worth one."""
        try:
            arrays = [
                self._input(order, False, own) for (_, order), own in zip(group, self._arenas)
            ]
            outputs = self.adapter.together([order.job for _, order in group], arrays)
        except Exception:
            arrays = []  # or each arena would have to be made anew
            for half in (group[: len(group) // 2], group[len(group) // 2 :]):
                if len(half) > 2:
                    self._together(half)
            return
        for place, scope in outputs.items():
            (at, order), margins = group[place], self._arenas[place].margins
            if _bytes(arrays[place]) == order.data and not (margins and margins.overwritten()):
                self._ahead[at] = scope

    def run(
        self, orders: Sequence[Order], pattern: int, margins: Sequence[int] | None
    ) -> Iterator[Reply]:
        """With `margins`, inputs lie between those two guard values, and beside no page."""
        self._poison.use(pattern)
        self._margins = margins
        ahead, self._ahead = self._ahead, {}
        for at, order in enumerate(orders):
            if at in ahead:
                yield self._result(order, False, ahead[at], False, TOGETHER)
            else:
                yield self._alone(order)

    def _input(self, order: Order, bits: bool, arena: guards.Arena) -> Any:
        job, pattern = order.job, self._poison.pattern
        if order.probes is not None:
            arena.margins = None
            return inputs.plain(job, bits, order.data)
        side, place, margins = job.options.get("guard", "after"), arena.place, self._margins
        return inputs.placed(
            job, bits, order.data, lambda data, skew: place(data, side, pattern, margins, skew)
        )

    def _alone(self, order: Order) -> Reply:
        job, data, shape, _, probes = order
        adapter, pattern = self.adapter, self._poison.pattern
        out = margins = None
        try:
            script = adapter.script(job)
            imported(script.imports)
            x = self._input(order, script.bits, self._arena)
            if adapter.contract.fills_out:
                # As a float, the usual poison is too small to show in a sum.
                out, margins = guards.output(shape, x.dtype, pattern ^ 0xFF)
        except Unsupported as why:
            return ["unsupported", str(why)], b""
        except Exception:
            return ["error", traceback.format_exc()], b""
        variables = {name: name for name in script.args}  # the values are in the scope
        loading, reads_model = False, adapter.contract.rewrites and not self.evaluate
        try:
            scope = {**self._set_up(script.imports, script.setup), **script.args, "x": x}
            scope["out"], loading = out, True
            if script.load:
                exec(_compiled(script.load.format_map(variables)), scope)
            size = abs(math.prod(shape)) * x.itemsize
            if size < _MOST_POISONED:
                adapter.poison_device(size, pattern)
                self._poison.scribble(size)
            loading = False
            if "original" not in self.evaluate:
                exec(_compiled(script.call.format_map(variables)), scope)
            if self.evaluate:
                exec(compile(adapter.evaluation(job, *self.evaluate), FILENAME, "exec"), scope)
            for name in () if reads_model else job.outputs:
                if name not in scope:
                    return ["error", f"the adapter's script sets no {name!r}"], b""
                if type(scope[name]) is not np.ndarray:  # a device's error may come only now
                    scope[name] = _read(scope[name], x)
        except self._declines as why:
            return ["unsupported", error_message(why)], b""
        except BaseException as error:  # a Rust panic is not an Exception
            if self.tracing:
                traceback.print_exception(type(error), error, _library_frames(error))
            return self._stray(margins) or (_failure(error, loading), b"")
        try:
            if (margins or self._arena.margins) and (stray := self._stray(margins)):
                return stray
            if reads_model:
                return ["chain", *adapter.meaning(job, scope)], b""
            if probes is not None:
                return _sampled(order, script.bits, scope["y"], probes)
            return self._result(order, script.bits, scope, _bytes(x) != data, adapter.observe(job))
        except Unreadable as why:
            return ["unreadable", f"the rewritten model cannot be read ({why})"], b""
        except Exception:
            return ["error", traceback.format_exc()], b""
        finally:
            scope.clear()  # a lambda in it makes a cycle, which would keep the input's memory

    def _stray(self, out: guards.Margins | None) -> Reply | None:
        for buffer, margins in (("out", out), ("input", self._arena.margins)):
            if margins and (end := margins.overwritten()):
                return ["stray", "write", buffer, end], b""
        return None

    def _result(
        self, order: Order, bits: bool, scope: Mapping[str, Any], modified: bool, tag: str
    ) -> Reply:
        job = order.job
        if job.observe == "shape":  # `y` lists the sizes, which may even be negative
            if len(scope["y"]) < len(order.shape):
                return ["unsupported", "inference leaves a size open"], b""
            tag = TOGETHER if tag == TOGETHER else ""  # the other tags are about running it
            return ["ok", [[scope["y"].tolist(), order.dtype, 0]], False, tag], b""
        outputs, blob, names = [], b"", job.outputs
        for name in names:
            array = np.asarray(scope[name])
            dtype = name_of(array.dtype)
            if bits and dtype == bits_dtype(job.dtype):
                dtype = job.dtype
            usual = array.shape == order.shape and dtype == order.dtype
            if usual and len(names) == 1 and not (modified or tag):
                return None, _bytes(array)
            # A wildly wrong shape is evidence enough; its bytes could exhaust the harness.
            most = 16 * abs(math.prod(order.shape)) * array.itemsize + 2**22
            send = (
                dtype == order.dtype and array.nbytes <= most if name == "y" else dtype != "object"
            )
            data = _bytes(array) if send else b""
            outputs.append([array.shape, dtype, len(data)])
            blob += data
        return ["ok", outputs, modified, tag], blob

    def _setup(self, imports: str, setup: str) -> dict[str, Any]:
        scope = dict(imported(imports))
        exec(compile(setup, FILENAME, "exec"), scope)
        return scope


@functools.lru_cache(maxsize=8192)  # chains and their spellings make thousands of scripts
def _compiled(source: str) -> CodeType:
    return compile(source, FILENAME, "exec")


def _bytes(array: Any) -> bytes:
    """In row-major order. On its own, `tobytes` copies a view cell by cell."""
    return np.ascontiguousarray(array).tobytes()


def _sampled(order: Order, bits: bool, y: Any, probes: bytes) -> Reply:
    dtype = order.dtype if bits and y.dtype == bits_dtype(order.dtype) else name_of(y.dtype)
    usual = y.shape == order.shape and dtype == order.dtype
    data = y[np.unravel_index(np.frombuffer(probes, np.int64), y.shape)].tobytes() if usual else b""
    return ["ok", [[y.shape, dtype, len(data)]], False, ""], data


def _library_frames(error: BaseException) -> Any:
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename in (FILENAME, __file__):
        trace = trace.tb_next
    return trace


def _read(result: Any, x: Any) -> np.ndarray[Any, Any]:
    scope = {"x": x, "y": result}
    exec(_READ_TENSOR, scope)
    return np.asarray(scope["y"] if hasattr(result, "__array__") else None)


def _failure(error: BaseException, loading: bool) -> list[Any]:
    *_, (place, line) = traceback.walk_tb(error.__traceback__)
    ours = place.f_code.co_filename in (FILENAME, __file__)
    if loading or (ours and isinstance(error, _SCRIPT_MISTAKES)):
        return ["error", traceback.format_exc()]
    # An index that ran off the end is a side effect of some other mistake; a `raise` is a choice.
    file = place.f_code.co_filename
    chosen = "raise " in (traceback.FrameSummary(file, line, "").line or "")
    accident = isinstance(error, _INDEX_ERRORS) and not (ours or chosen)
    # Compiled code raises RuntimeError, and the line that called it is not the place of its check.
    placeless = ours or (type(error) is RuntimeError and not chosen)
    return ["refused", error_message(error), accident, "" if placeless else f"{file}:{line}"]
