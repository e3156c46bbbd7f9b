"""The worker's loop: open one backend, then answer requests until padfuzz goes away."""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import gc
import os
import platform
import sys
import traceback
import warnings
from dataclasses import asdict
from typing import IO, Any

import numpy as np

from . import models, registry, spares, wire
from .adapter import About, Adapter, BadBackend, Job, Script, Unavailable, Unsupported
from .adapters import user_version
from .contract import BadContract, Contract
from .dialects import onnx_source
from .execute import Executor, Order
from .source import READ_TENSOR, dtype_of, imported, literal

_COLLECT_AFTER = 20_000  # allocations; Python's default would collect many times in one batch
_NO_ERROR_DIALOGS = 0x8003  # SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SEM_NOOPENFILEERRORBOX


def serve(greeting: dict[str, Any], requests: IO[bytes], replies: IO[bytes]) -> None:
    faulthandler.enable(all_threads=False)
    warnings.simplefilter("ignore")
    _quiet_crashes()
    sys.breakpointhook = lambda *args, **kwargs: None  # nobody is there to answer
    gc.disable()  # importing a large library spends a fifth of its time collecting
    try:
        adapter = registry.load(greeting["target"], greeting["form"])
        adapter.loading = greeting["loading"]
        about = adapter.open()
        _require_parts(adapter, about)
        defaults = {name: values[0] for name, values in adapter.contract.options.items()}
    except BadBackend as why:
        return wire.write(replies, ["bad", str(why), why.listing])
    except BadContract as why:
        return wire.write(replies, ["bad", f"its contract: {why}", ""])
    except Unavailable as why:
        return wire.write(replies, ["unavailable", str(why)])
    except Exception as why:
        return wire.write(replies, ["unavailable", f"{type(why).__name__}: {why}"])
    if greeting["target"] in registry.BUILTIN:
        # Otherwise each copy of this process would do a script's imports again.
        with contextlib.suppress(Exception):
            imported(adapter.script(Job.plain((2,), "float32", ((1, 1),), **defaults)).imports)
    gc.freeze()
    gc.enable()
    gc.set_threshold(_COLLECT_AFTER)
    executor = Executor(adapter)
    environment = {**asdict(about), **_host()}
    if greeting["target"] in registry.BUILTIN:
        environment["tracker"] = registry.BUILTIN[greeting["target"]].tracker
    forks = about.device.partition(" ")[0] == "cpu" and spares.possible()
    wire.write(replies, ["ready", environment, adapter.contract.to_wire(), forks])
    if forks:
        spares.serve(requests, replies, adapter.late_imports)
    orders: list[Order] = []
    while True:
        try:
            request, blob = wire.read(requests)
        except EOFError:
            os._exit(0)  # some libraries hang or crash in their exit handlers
        operation = request["op"]
        if operation == "model":
            wire.write(replies, *models.answer(adapter, request, blob))
            continue
        if blob:  # else they are those that were prepared
            orders = [_order(adapter.contract, defaults, *sent) for sent in wire.unpack(blob)]
        if operation == "run":
            # One reply per job, at once: after a crash, the first job without one is the culprit.
            executor.tracing = request.get("trace")
            executor.evaluate = request.get("evaluate", ())
            for header, data in executor.run(orders, request["poison"], request["margins"]):
                if executor.tracing:
                    _flush_prints()
                wire.write(replies, header, data)
        elif operation == "describe":
            wire.write(replies, *_describe(adapter, orders[0].job, request["runtime"]))
        elif operation == "files":
            wire.write(replies, ["files", list(map(str, user_version.own_files()))])
        elif operation == "prepare":
            executor.prepare(orders[: request["packed"]], request["poison"])
            wire.write(replies, ["done"])
        else:  # "widen": import ml_dtypes now, so that no case is timed while it loads
            with contextlib.suppress(Unsupported):
                dtype_of("bfloat16")
            wire.write(replies, ["done"])


def _require_parts(adapter: Adapter, about: object) -> None:
    if not isinstance(getattr(adapter, "contract", None), Contract):
        raise BadBackend("an adapter needs a Contract as its attribute `contract`")
    if not isinstance(about, About):
        raise BadBackend(f"open() must return an About, not {type(about).__name__}")


def _flush_prints() -> None:
    """Flush C's streams, and then write a mark that tells padfuzz that the output is complete."""
    if sys.platform != "win32":
        ctypes.CDLL(None).fflush(None)
    os.write(2, wire.PRINTED)


def _order(
    contract: Contract,
    defaults: dict[str, str],
    call: tuple[Any, ...],
    options: Any,
    chain: Any,
    *rest: Any,
) -> Order:
    if contract.by_op:
        own = contract.for_chain([step["op"] for step in chain[0]]).options
        defaults = {**defaults, **{name: values[0] for name, values in own.items() if values}}
    chosen = {**defaults, **{k: v for k, v in options if k in defaults}} if options else defaults
    return Order(Job._make((*call, chosen, *chain)), *rest)


def _describe(adapter: Adapter, job: Job, runtime: str) -> tuple[list[Any], bytes]:
    try:
        script = adapter.script(job)
        values = {name: literal(value) for name, value in script.args.items()}
        parts = {
            "load": script.load.format(**values),
            "call": script.call.format(**values),
            "imports": script.imports,
            "setup": script.setup,
            "bits": script.bits,
            "expose": script.expose,
            "channels_last": script.channels_last,
            "note": str(script.note),
            "show": adapter.evaluation(job, runtime, "rewritten"),
            "out": adapter.contract.fills_out,
            "users_code": adapter.returns_anything or not _is_built_in(adapter),
            "read": READ_TENSOR if "torch" in sys.modules and adapter.returns_anything else "",
            "uses": [name for name in registry.WRAPPED if sys.modules.get(name)],
        }
        if script.model:
            parts.update(_with_editable_model(parts, script))
    except Exception:
        return ["error", traceback.format_exc()], b""
    return ["script", parts], script.model


def _is_built_in(adapter: Adapter) -> bool:
    return type(adapter).__module__.startswith(f"{__package__}.")


def _with_editable_model(parts: dict[str, Any], script: Script) -> dict[str, Any]:
    """Return the parts that change when source that builds the model replaces its bytes."""
    held = literal(script.model)
    texts = {}
    for name in ("setup", "load", "call", "show"):
        text = parts[name].replace(f"onnx.load_from_string({held})", onnx_source.NAME)
        texts[name] = text.replace(held, onnx_source.BYTES)
    arrays = {k: v for k, v in script.args.items() if isinstance(v, np.ndarray)}
    return {
        **texts,
        "imports": f"{onnx_source.IMPORTS}\n{script.imports}",
        "build": onnx_source.source(script.model),
        "feeds": {name: array.tobytes().hex() for name, array in arrays.items()},
    }


def _host() -> dict[str, str]:
    system = platform.platform()
    if sys.platform == "win32":
        if hasattr(ctypes.windll.ntdll, "wine_get_version"):
            system += " under Wine"
    return {"python": platform.python_version(), "numpy": np.__version__, "platform": system}


def _quiet_crashes() -> None:
    """A crash must end the process at once, with no dialog to answer and no core file."""
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(_NO_ERROR_DIALOGS)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
