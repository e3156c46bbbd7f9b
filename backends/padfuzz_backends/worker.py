"""The worker's loop: open one backend, then answer requests until padfuzz goes away."""

from __future__ import annotations

import contextlib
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

from . import registry, wire
from .adapter import Adapter, BadBackend, Job, Unavailable
from .execute import Executor
from .source import dtype_of, literal


def serve(greeting: dict[str, Any], requests: IO[bytes], replies: IO[bytes]) -> None:
    faulthandler.enable()
    warnings.simplefilter("ignore")
    _quiet_crashes()
    gc.disable()  # importing a large library spends a fifth of its time collecting
    try:
        adapter = registry.load(greeting["target"])
        about = adapter.open()
    except BadBackend as why:
        return wire.write(replies, ["bad", str(why)])
    except Unavailable as why:
        return wire.write(replies, ["unavailable", str(why)])
    except Exception as why:
        return wire.write(replies, ["unavailable", f"{type(why).__name__}: {why}"])
    gc.freeze()
    gc.enable()
    gc.set_threshold(20_000)
    executor = Executor(adapter)
    wire.write(replies, ["ready", {**asdict(about), **_host()}, adapter.contract.to_wire()])
    defaults = {name: values[0] for name, values in adapter.contract.options.items()}
    while True:
        try:
            request, blob = wire.read(requests)
        except EOFError:
            os._exit(0)  # some libraries hang or crash in their exit handlers
        if request["op"] == "describe":
            wire.write(replies, *_describe(adapter, _job(request["job"], defaults)))
            continue
        if request["op"] == "widen":
            with contextlib.suppress(ImportError):
                dtype_of("bfloat16")
            wire.write(replies, ["done"])
            continue
        executor.poison.use(request["poison"])
        at = 0
        for fields, in_bytes, out_bytes in request["jobs"]:
            reply = executor.run(_job(fields, defaults), blob[at : at + in_bytes], out_bytes)
            # One reply per job, at once: after a crash, the first job without one is the culprit.
            wire.write(replies, *reply)
            at += in_bytes


def _job(fields: list[Any], defaults: dict[str, str]) -> Job:
    shape, dtype, pads, mode, value, layout, route, window, options = fields
    if isinstance(value, list):
        value = complex(*value)
    chosen = {**defaults, **{k: v for k, v in options if k in defaults}} if options else defaults
    pairs = tuple(map(tuple, pads))
    return Job(tuple(shape), dtype, pairs, mode, value, layout, route, tuple(window), chosen)


def _describe(adapter: Adapter, job: Job) -> tuple[list[Any], bytes]:
    try:
        script = adapter.script(job)
        values = {name: literal(value) for name, value in script.args.items()}
        parts = {
            "load": script.load.format(**values),
            "call": script.call.format(**values),
            **{key: getattr(script, key) for key in ("imports", "setup", "note", "bits", "expose")},
        }
    except Exception:
        return ["error", traceback.format_exc()], b""
    return ["script", parts], script.model


def _host() -> dict[str, str]:
    system = platform.platform()
    if sys.platform == "win32":
        import ctypes

        if hasattr(ctypes.windll.ntdll, "wine_get_version"):
            system += " under Wine"
    return {"python": platform.python_version(), "numpy": np.__version__, "platform": system}


def _quiet_crashes() -> None:
    """A crash must end the process at once, with no dialog to answer and no core file."""
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.kernel32.SetErrorMode(0x8003)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
