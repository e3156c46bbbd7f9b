"""libtorch: the C++ torch::nn API, built against the installed wheel's headers.

A script compiles one short C++ function with `load_inline`. That takes most of a minute, so a
worker builds every such function into one cached driver, and hands that to the scripts.
"""

from __future__ import annotations

import hashlib
import importlib.util
import os
import re
import sys
import sysconfig
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..adapter import About, Job, Script, Step, Unavailable, Unsupported
from ..contract import ML_DTYPES
from ..dialects import torch_
from ..dialects.torch_ import MODE_NAMES, MODULE_NAMES, TorchProgram
from .torch_ import EXPOSE, ON_CPU, transfers
from .torch_derived import TorchDerived

_HEADERS = "https://github.com/pytorch/pytorch/tree/main/torch/csrc/api/include/torch/nn"
_PRELUDE = "using namespace torch::nn; using V = std::vector<int64_t>; using T = torch::Tensor;"
_WINDOW = "V kernel, V stride, V pad, V dilation"
_MODULE = """\
{0} conv({0}Options(t.size(1), {1}, kernel).stride(stride).dilation(dilation)
      .groups(groups).bias(b.has_value()).{2});
  conv->to(w.scalar_type()); conv->weight.set_data(w); if (b) conv->bias.set_data(*b);
  return conv->forward(t).detach();"""
_API = re.compile(r"(?<=return )functional::\w+|[A-Z]\w+\dd(?=Options)")
_CONV_MODES = {"constant": "Zeros", "edge": "Replicate", "wrap": "Circular", "reflect": "Reflect"}


def _functions() -> dict[str, str]:
    """The C++ source of each function, by name."""
    functions = {}

    def add(name: str, parameters: str, body: str) -> None:
        functions[name] = f"T {name}(T t, {parameters}) {{\n  {body} }}"

    def windowed(name: str, options: str, more: str, parameters: str = "") -> None:
        call = f"functional::{options}.stride(stride).padding(pad){more}"
        add(name, _WINDOW + parameters, f"return functional::{name}(t, {call});")

    for mode in MODE_NAMES.values():
        options = f"functional::PadFuncOptions(pad).mode(torch::k{mode.title()}).value(value)"
        add(f"pad_{mode}", "V pad, double value", f"return functional::pad(t, {options});")
    conv = f"{_WINDOW}, T w, c10::optional<T> b, int64_t groups, V extra"
    for axes in (1, 2, 3):
        for kind in ("Zero", "Constant", "Reflection", "Replication"):
            module = f"{kind}Pad{axes}d"
            fill = ", value" if kind == "Constant" else ""
            body = f"return {module}({module}Options(pad{fill}))(t);"
            add(module.lower(), "V pad, double value", body)
        explicit = f"torch::ExpandingArray<{axes}>(pad)"
        for mode in _CONV_MODES.values():
            for suffix, padding in (("", explicit), ("_same", "torch::kSame")):
                chosen = f"padding({padding}).padding_mode(torch::k{mode})"
                body = _MODULE.format(f"Conv{axes}d", "w.size(0)", chosen)
                add(f"conv{axes}d_{mode.lower()}{suffix}", conv, body)
        chosen = f"padding({explicit}).output_padding(extra)"
        body = _MODULE.format(f"ConvTranspose{axes}d", "w.size(1) * groups", chosen)
        add(f"conv_transpose{axes}d", conv, body)
        windowed(
            f"max_pool{axes}d",
            f"MaxPool{axes}dFuncOptions(kernel)",
            ".dilation(dilation).ceil_mode(ceil)",
            ", bool ceil",
        )
        windowed(
            f"avg_pool{axes}d",
            f"AvgPool{axes}dFuncOptions(kernel)",
            ".ceil_mode(ceil).count_include_pad(counts)",
            ", bool ceil, bool counts",
        )
    windowed("unfold", "UnfoldFuncOptions(kernel)", ".dilation(dilation)")
    windowed("fold", "FoldFuncOptions(size, kernel)", ".dilation(dilation)", ", V size")
    return functions


FUNCTIONS = _functions()


class Libtorch(TorchDerived):
    contract = replace(
        ON_CPU,
        source=f"{_HEADERS} and {ON_CPU.source}",
        observes=("values",),
        options={name: ON_CPU.options[name] for name in ("span", "call")},
        pace="fast",
        timeout=10,
    )

    def open(self) -> About:
        about = super().open()
        from torch.utils import cpp_extension

        driver = _load_driver(about.version, cpp_extension.load_inline)

        def prebuilt(*args: Any, build_directory: str, **kwargs: Any) -> Any:
            os.rmdir(build_directory)
            return driver

        cpp_extension.load_inline = prebuilt
        return replace(about, library="libtorch")

    def derived_script(self, job: Job) -> Script:
        if len(job.outputs) > 1:
            raise Unsupported("the driver returns one tensor")
        program = TorchProgram(job, writers=_WRITERS)
        names = list(dict.fromkeys(re.findall(r"cpp\.(\w+)", program.body)))
        source = "\n".join([_PRELUDE, *(FUNCTIONS[name] for name in names)])
        load, array = transfers(job.dtype, False)
        called = [f"torch::nn::{_API.findall(FUNCTIONS[name])[0]}()" for name in names]
        return Script(
            "import tempfile, torch\nfrom torch.utils.cpp_extension import load_inline",
            "\n".join([*program.before, f"y = {program.body}{array}"]),
            program.args,
            load,
            # In torch's own folder, a killed build leaves a lock that later ones wait on for ever.
            setup=f'cpp = load_inline("repro", """{source}""",\n'
            f"  functions={names}, build_directory=tempfile.mkdtemp())",
            note=f"The C++ code calls {' and '.join(called)}." if called else "",
            bits=job.dtype in ML_DTYPES,
            expose=EXPOSE,
        )


def _pad(program: TorchProgram, step: Step) -> str:
    pad = torch_.pad_tuple(program.job, step)
    mode = step["mode"]
    fill = torch_.fill_value(step) if mode == "constant" else 0
    if fill == fill and float(fill) != fill:
        raise Unsupported("the C++ API takes the fill as a double")
    name = f"pad_{MODE_NAMES[mode]}"
    if program.modules:
        axes = len(pad) // 2
        zero = mode == "constant" and repr(float(fill)) == "0.0"
        name = f"{'Zero' if zero else MODULE_NAMES[mode]}Pad{axes}d".lower()
        if name not in FUNCTIONS or len(step["shape"]) - axes not in (1, 2):
            raise Unsupported("torch::nn has no padding module for this mode and rank")
    return f"cpp.{name}({program.body}, {pad}, {program.arg('value', float(fill))})"


def _call(program: TorchProgram, step: Step, name: str, *more: object) -> str:
    pads = tuple(before for before, _ in step["pads"])
    arguments = (program.body, step["kernel"], step["strides"], pads, step["dilations"], *more)
    return f"cpp.{name.format(len(pads))}({', '.join(map(str, arguments))})"


def _conv(program: TorchProgram, step: Step) -> str:
    name = "conv_transpose{}d"
    if "mode" in step:
        name = "conv{}d_" + _CONV_MODES[step["mode"]].lower()
        if step["auto_pad"] == "SAME_UPPER":
            name += "_same"
    w = program.weights(step, "w")
    b = program.weights(step, "b") if step["bias"] else None
    return _call(program, step, name, w, b, step["groups"], step.get("output_padding", ()))


_WRITERS: dict[str, torch_.Writer] = {
    **torch_.WRITERS,
    "pad": _pad,
    "conv": _conv,
    "conv-transpose": _conv,
    "max-pool": lambda program, step: _call(program, step, "max_pool{}d", step["ceil_mode"]),
    "average-pool": lambda program, step: _call(
        program, step, "avg_pool{}d", step["ceil_mode"], step["count_include_pad"]
    ),
    "unfold": lambda program, step: _call(program, step, "unfold"),
    "fold": lambda program, step: _call(program, step, "fold", step["output_shape"]),
}


def _cache_folder() -> Path:
    if sys.platform == "win32":
        root = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    elif sys.platform == "darwin":
        root = "~/Library/Caches"
    else:
        root = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(root).expanduser() / "padfuzz" / "libtorch"


def _load_driver(version: str, load_inline: Any) -> Any:
    source = "\n".join([_PRELUDE, *FUNCTIONS.values()])
    suffix = sysconfig.get_config_var("EXT_SUFFIX")  # names the Python and the platform
    name = "driver_" + hashlib.sha256(f"{version}\n{source}".encode()).hexdigest()[:16]
    path = _cache_folder() / (name + suffix)
    if path.exists():
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        driver = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(driver)
        return driver
    path.parent.mkdir(parents=True, exist_ok=True)
    # pip puts ninja beside the interpreter, which is not on PATH unless its venv is active.
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])
    # A folder of its own and a rename: a killed or concurrent build leaves no half-made driver.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        try:
            driver = load_inline(name, source, functions=list(FUNCTIONS), build_directory=folder)
        except Exception as error:
            raise Unavailable(f"its C++ driver does not build: {str(error)[-1000:]}") from None
        os.replace(driver.__file__, path)
    return driver
