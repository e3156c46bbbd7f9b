"""A user's function, `pad(x, pads, mode, value)`, from a file or a module."""

from __future__ import annotations

import hashlib
import inspect
import os
import traceback
from typing import Any

from ..adapter import About, Adapter, BadBackend, Job, Script
from ..contract import Contract
from ..source import UPSTREAM


class Function(Adapter):
    """`imports` binds the kernel to the name `pad`; `pad.backward`, if set, is its gradient."""

    contract = Contract("padfuzz's rules for kernels (docs/judging.md)")
    declines = (NotImplementedError,)
    imports = ""
    backward = "pad.backward"

    def script(self, job: Job) -> Script:
        call = "y = pad(x, {pads}, {mode}, {value})"
        if job.route == "gradient":
            call += f"\ngrad = {self.backward}({UPSTREAM}, x.shape, {{pads}}, {{mode}})"
        args = {"pads": list(job.pads), "mode": job.mode, "value": job.value}
        return Script(self.imports, call, args)


class UserFunction(Function):
    def __init__(self, imports: str, kernel: Any, about: About) -> None:
        self.imports, self._about = imports, about
        if hasattr(kernel, "backward"):
            self.contract = Contract(self.contract.source, routes=("pad", "gradient"))

    def open(self) -> About:
        return self._about


def file_version(path: str) -> str:
    with open(path, "rb") as file:
        return "sha256:" + hashlib.sha256(file.read()).hexdigest()[:8]


def load_user_code(target: str) -> Adapter:
    """`target` names a padding function or an Adapter subclass."""
    place, name = target.rsplit(":", 1)
    if place.lower().endswith(".py"):
        folder, fetch = os.path.dirname(place), f"runpy.run_path({place!a})[{name!a}]"
        imports = f"import runpy, sys\nsys.path.insert(0, {folder!a})\npad = {fetch}"
    else:
        imports = (
            f"import sys\nsys.path.insert(0, {os.getcwd()!a})\nfrom {place} import {name} as pad"
        )
    scope: dict[str, Any] = {}
    try:
        exec(imports, scope)
    except BaseException as error:
        raise BadBackend(_why_not(place, name, error)) from None
    kernel = scope["pad"]
    if isinstance(kernel, type) and issubclass(kernel, Adapter):
        return kernel()
    _check_signature(kernel, name)
    path = place if os.path.isfile(place) else getattr(inspect.getmodule(kernel), "__file__", None)
    about = About(file_version(path) if path else "unknown", library=os.path.basename(place))
    return UserFunction(imports, kernel, about)


def _why_not(place: str, name: str, error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    if isinstance(error, KeyError) and frames[-1].filename == "<string>":
        return f"the file defines no {name!r}"
    lines = [f"line {frame.lineno}: " for frame in frames if frame.filename == place]
    return f"does not import: {''.join(lines[-1:])}{type(error).__name__}: {error}"


def _check_signature(kernel: Any, name: str) -> None:
    """A wrong signature would otherwise look like a kernel that refuses everything."""
    try:
        inspect.signature(kernel).bind("x", "pads", "mode", "value")
    except TypeError:
        raise BadBackend(f"{name!r} cannot be called as {name}(x, pads, mode, value)") from None
    except ValueError:
        pass  # a compiled function need not have a signature
