"""Read from the Python stack which line and which torch module are making a call.

Forward hooks would tell the module too, but some modules leave their fast path when they have one,
and no hook sees a method such as `model.encode(x)`. Importing this module imports torch.
"""

import functools
import os
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import FrameType

import torch

from padfuzz.model.caller import Caller

_OWN_FOLDERS = (os.path.dirname(__file__) + os.sep, torch.__path__[0] + os.sep)


def line() -> Caller:
    """The nearest line that is neither torch's nor the recorder's."""
    frames = list(_frames())
    outside = (one for one in frames if not one.f_code.co_filename.startswith(_OWN_FOLDERS))
    frame = next(outside, frames[-1])
    return Caller(_short(frame.f_code.co_filename), frame.f_lineno, frame.f_code.co_name)


def caller() -> Caller:
    """That line, with the nearest module."""
    modules = _running_modules()
    if not modules:
        return line()
    model, path = _path_in_model(modules)
    return replace(
        line(),
        model=type(model).__name__,
        module=".".join(path),
        module_class=type(modules[0]).__name__,
    )


def _frames() -> Iterator[FrameType]:
    """The innermost first. It leaves out its caller, whose list of frames would then be a cycle."""
    frame = sys._getframe(2)  # noqa: SLF001 (documented)
    yield frame
    while frame.f_back:
        frame = frame.f_back
        yield frame


def _running_modules() -> list[torch.nn.Module]:
    """Each module that is inside one of its methods, the innermost first."""
    modules = {}
    for frame in _frames():
        if frame.f_code.co_varnames[:1] == ("self",):
            owner = frame.f_locals.get("self")
            if issubclass(type(owner), torch.nn.Module):  # isinstance would wake a lazy proxy
                modules[id(owner)] = owner
    return list(modules.values())


def _path_in_model(modules: Sequence[torch.nn.Module]) -> tuple[torch.nn.Module, list[str]]:
    """The outermost of the running modules that holds the first one, and the path down from it.

    The path is built from the inside, so a module that two blocks share is named after the block
    that is running.
    """
    model = modules[0]
    path: list[str] = []
    for outer in modules[1:]:
        if steps := _path_to(model, outer):
            model = outer
            path = steps + path
    return model, path


def _path_to(inner: torch.nn.Module, outer: torch.nn.Module) -> list[str]:
    """Empty if `outer` does not hold `inner`. Breadth first, since it is nearly always close."""
    waiting: deque[tuple[torch.nn.Module, list[str]]] = deque([(outer, [])])
    seen = {id(outer)}
    while waiting:
        module, path = waiting.popleft()
        # `named_children` fails on a module whose __init__ has not yet called torch's.
        for name, child in getattr(module, "_modules", {}).items():
            if child is inner:
                return [*path, name]
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                waiting.append((child, [*path, name]))
    return []


@functools.cache
def _short(file: str) -> str:
    """Return a path as it is imported, such as kornia/filters/filter.py, with no home folder."""
    path = Path(file).absolute()
    roots = [Path(root).absolute() for root in sys.path]
    inside = [path.relative_to(root) for root in roots if path.is_relative_to(root)]
    return min(inside, key=lambda one: len(one.parts), default=Path(path.name)).as_posix()
