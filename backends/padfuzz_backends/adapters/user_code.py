"""Load a user's function from a file or a module."""

from __future__ import annotations

import inspect
import itertools
import os
import sys
import traceback
from dataclasses import replace
from typing import Any, Collection, Mapping, NamedTuple

from ..adapter import About, BadBackend
from ..contract import MODES, BadContract, Contract
from ..source import imported
from . import user_version

# A real module, so that the kernel's functions can be pickled, as a process pool needs.
_FROM_FILE = """\
import sys, types; sys.path.insert(0, {folder!a}); path = {path!a}
module = sys.modules[{module!a}] = types.ModuleType({module!a}); module.__file__ = path
exec(compile(open(path, "rb").read(), path, "exec"), vars(module)); {alias} = module.{name}"""


class UserCode(NamedTuple):
    imports: str  # source that binds it to its alias
    function: Any
    name: str
    about: About

    @property
    def declines(self) -> tuple[type[BaseException], ...]:
        """The exceptions by which it declines a case, inside its `supports` or without one."""
        return (NotImplementedError,)

    def contract(self, widest: Contract) -> Contract:
        """Return `widest`, narrowed by the function's own `supports`."""
        if not hasattr(self.function, "supports"):
            return replace(widest, learns=True)
        try:
            declared = widest.declaring(self.function.supports)
            offered = {
                "ops": widest.ops or ("pad",),
                "modes": tuple(dict.fromkeys((*MODES, *widest.modes))),
            }
            parts = [declared, *(declared.for_chain([op]) for op in declared.by_op)]
            for part, (key, known) in itertools.product(parts, offered.items()):
                if unknown := next((v for v in getattr(part, key) if v not in known), None):
                    raise BadContract(f"{key}: {unknown!r:.40} is not one of {', '.join(known)}")
        except BadContract as why:
            raise BadBackend(f"{self.name}.supports: {why}") from None
        # A padding function takes no chain, and no interior padding.
        return declared if widest.ops else replace(declared, ops=())

    def names(self, key: str, values: Collection[str]) -> bool:
        """Whether its `supports` has one of these values. A malformed one has none."""
        supports = getattr(self.function, "supports", {})
        if not (isinstance(supports, Mapping) and key in supports):
            return False
        try:
            declared = Contract("").declaring({key: supports[key]})
        except BadContract:
            return False
        return any(value in values for value in getattr(declared, key))

    def takes(self, parameter: str) -> bool:
        try:
            return parameter in inspect.signature(self.function).parameters
        except (TypeError, ValueError):
            return False

    def require_call(self, *arguments: str, **keywords: Any) -> None:
        """Raise BadBackend for a wrong signature, which would look like refusing every case."""
        try:
            inspect.signature(self.function).bind(*arguments, **keywords)
        except TypeError:
            call = ", ".join([*arguments, *(f"{name}=..." for name in keywords)])
            raise BadBackend(f"{self.name!r} cannot be called as {self.name}({call})") from None
        except ValueError:
            pass  # a compiled function need not have a signature


def load(target: str, alias: str) -> UserCode:
    place, name = target.rsplit(":", 1)
    if place.lower().endswith(".py"):
        folder, file = os.path.split(place)
        taken = file[:-3] in sys.modules or "." in file[:-3]
        module = "kernel_under_test" if taken else file[:-3]
        imports = _FROM_FILE.format(
            folder=folder, path=place, module=module, alias=alias, name=name
        )
    else:
        imports = f"import sys\nsys.path.insert(0, {os.getcwd()!a})\n"
        imports += f"from {place} import {name} as {alias}"
    before = user_version.loaded()
    try:
        function = imported(imports)[alias]
    except BaseException as error:
        raise BadBackend(_why_not(place, name, error)) from None
    path = (
        place if os.path.isfile(place) else getattr(inspect.getmodule(function), "__file__", None)
    )
    namespace = list(getattr(function, "__globals__", {}).values())
    version = user_version.version(path, before, namespace) if path else "unknown"
    about = About(version, library=os.path.basename(place))
    return UserCode(imports, function, name, about)


def _why_not(place: str, name: str, error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f"line {frame.lineno}: " for frame in frames if frame.filename == place]
    if isinstance(error, AttributeError) and not lines:
        return f"the file defines no {name!r}"
    return f"does not import: {''.join(lines[-1:])}{type(error).__name__}: {error}"
