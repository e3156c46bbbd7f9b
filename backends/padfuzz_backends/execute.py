"""Run an adapter's script for one job and say what came of it."""

from __future__ import annotations

import contextlib
import functools
import math
import subprocess
import sys
import traceback
from types import CodeType
from typing import Any, Iterator, Mapping, NamedTuple, Sequence, Tuple

import numpy as np

from . import guards, inputs
from .adapter import TOGETHER, Adapter, Job, Unreadable, Unsupported
from .dialects import channels_last
from .poison import Poison
from .source import FILENAME, READ_TENSOR, bits_dtype, error_message, imported, name_of

_SCRIPT_MISTAKES = (NameError, AttributeError, ImportError, SyntaxError)
_INDEX_ERRORS = (IndexError, ValueError, ZeroDivisionError)
_READ_TENSOR = compile(READ_TENSOR, FILENAME, "exec")
_MOST_POISONED = 2**28  # bytes of an output; filling more would cost too much time and memory
_MOST_TOGETHER = 128  # jobs in one call, each of which needs an arena
# An output is sent back unless it has more than this many times the expected bytes, plus a margin.
_MOST_GROWTH = 16
_GROWTH_MARGIN = 2**22
# No header stands for the usual one: one output, of the expected shape and dtype, and no remark.
Reply = Tuple[Any, bytes]


class Order(NamedTuple):
    """A job, with its input and the form of output to expect."""

    job: Job
    data: bytes  # of the input, in row-major order
    shape: tuple[int, ...]  # of the output to expect
    dtype: str
    # For a huge case, the flat indices of the only cells to send back. Its `data` repeats.
    sample: bytes | None = None


class Executor:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.tracing = False  # a refusal prints its traceback
        self.evaluate: Sequence[str] = ()  # a runtime, and which model it runs
        self._declines: tuple[type[BaseException], ...] = (Unsupported, *adapter.declines)
        self._poison = Poison()
        self._arena = guards.Arena()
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
        """Run a group in one call. One refusal fails the whole call, so then try each half."""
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
            at, order = group[place]
            margins = self._arenas[place].margins
            if _bytes(arrays[place]) == order.data and not (margins and margins.overwritten()):
                self._ahead[at] = scope

    def run(
        self, orders: Sequence[Order], pattern: int, margins: Sequence[int] | None
    ) -> Iterator[Reply]:
        """With `margins`, inputs lie between those two guard values, and beside no page."""
        self._poison.use(pattern)
        self._margins = margins
        ahead = self._ahead
        self._ahead = {}
        for at, order in enumerate(orders):
            if at in ahead:
                yield self._result(order, False, ahead[at], False, TOGETHER)
            else:
                yield self._alone(order)

    def _input(self, order: Order, bits: bool, arena: guards.Arena) -> Any:
        job = order.job
        if order.sample is not None:
            arena.margins = None
            return inputs.plain(job, bits, order.data)
        side = job.options.get("guard", "after")

        def place(data: bytes, skew: int) -> Any:
            return arena.place(data, side, self._poison.pattern, self._margins, skew)

        return inputs.placed(job, bits, order.data, place)

    def _alone(self, order: Order) -> Reply:
        job, data, shape, _, sample = order
        adapter = self.adapter
        pattern = self._poison.pattern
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
        reads_model = adapter.contract.rewrites and not self.evaluate
        outputs = () if reads_model else job.outputs
        loading = False
        try:
            scope = {**self._set_up(script.imports, script.setup), **script.args, "x": x}
            scope["out"] = out
            if script.channels_last:
                scope["x"] = channels_last.moved(x)
            loading = True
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
            for name in outputs:
                if name not in scope:
                    return ["error", f"the adapter's script sets no {name!r}"], b""
                if type(scope[name]) is not np.ndarray:  # a device's error may come only now
                    scope[name] = _read(scope[name], x)
                if script.channels_last:
                    scope[name] = _channels_second(scope[name], job)
        except self._declines as why:
            return ["unsupported", error_message(why)], b""
        except BaseException as error:  # a Rust panic is not an Exception
            if self.tracing:
                traceback.print_exception(type(error), error, _library_frames(error))
                _print_captured(error)
            return self._stray(margins) or (_failure(error, loading), b"")
        try:
            if (margins or self._arena.margins) and (stray := self._stray(margins)):
                return stray
            if reads_model:
                return ["chain", *adapter.read_rewritten(job, scope)], b""
            if sample is not None:
                return _sampled(order, script.bits, scope["y"], sample)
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
        outputs = []
        blob = b""
        names = job.outputs
        for name in names:
            array = np.asarray(scope[name])
            dtype = name_of(array.dtype)
            if bits and dtype == bits_dtype(job.dtype):
                dtype = job.dtype
            usual = array.shape == order.shape and dtype == order.dtype
            if usual and len(names) == 1 and not (modified or tag):
                return None, _bytes(array)
            if name == "y":
                # A wildly wrong shape is evidence enough; its bytes could exhaust the harness.
                expected = abs(math.prod(order.shape)) * array.itemsize
                most = _MOST_GROWTH * expected + _GROWTH_MARGIN
                send = dtype == order.dtype and array.nbytes <= most
            else:
                send = dtype != "object"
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


def _channels_second(output: Any, job: Job) -> Any:
    if job.observe == "shape":
        return channels_last.sizes_moved_back(output)
    return channels_last.moved_back(output)


def _bytes(array: Any) -> bytes:
    """Return the bytes in row-major order. `tobytes` alone would copy a view cell by cell."""
    return np.ascontiguousarray(array).tobytes()


def _sampled(order: Order, bits: bool, y: Any, sample: bytes) -> Reply:
    """Return the reply for a huge case, which holds only the sampled cells."""
    dtype = order.dtype if bits and y.dtype == bits_dtype(order.dtype) else name_of(y.dtype)
    data = b""
    if y.shape == order.shape and dtype == order.dtype:
        data = y[np.unravel_index(np.frombuffer(sample, np.int64), y.shape)].tobytes()
    return ["ok", [[y.shape, dtype, len(data)]], False, ""], data


def _print_captured(error: BaseException) -> None:
    """Print what `subprocess.run` has captured of a program that failed."""
    if isinstance(error, (subprocess.CalledProcessError, subprocess.TimeoutExpired)):
        for output in filter(None, (error.stdout, error.stderr)):
            text = output.decode(errors="replace") if isinstance(output, bytes) else output
            print(text, file=sys.stderr)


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
    """Return the header for an exception: the adapter's error, or the library's refusal."""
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
