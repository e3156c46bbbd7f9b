"""libtorch: the C++ torch::nn API, built against the installed wheel's headers.

A script compiles one short C++ function with `load_inline`. That takes most of a minute, so a
worker builds every such function into one cached driver, and hands that to the scripts.
"""

from __future__ import annotations

import hashlib
import importlib.util
import os
import sys
import sysconfig
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..adapter import About, Job, Script, Unavailable, Unsupported
from ..source import weights
from .torch_derived import Derived, views
from .torch_spelling import CONTRACT, MODE_NAMES, MODULE_NAMES, conv_padding, fill_value, pad_tuple

_HEADERS = "https://github.com/pytorch/pytorch/tree/main/torch/csrc/api/include/torch/nn"
_PAD = "std::vector<int64_t> pad"
_CONV = """\
Conv{0}d conv(Conv{0}dOptions(w.size(1), w.size(0), w.sizes().slice(2))
      .padding({1}).padding_mode(torch::k{2}).bias(false));
  conv->weight.set_data(w); return conv(t).detach();"""


def _functions() -> dict[str, str]:
    """The C++ source of each function, by name."""
    functions = {}

    def add(name: str, parameters: str, body: str) -> None:
        head = f"torch::Tensor {name}(torch::Tensor t, {parameters})"
        functions[name] = f"using namespace torch::nn;\n{head} {{\n  {body} }}"

    for mode in MODE_NAMES.values():
        options = f"functional::PadFuncOptions(pad).mode(torch::k{mode.title()}).value(value)"
        add(f"pad_{mode}", f"{_PAD}, double value", f"return functional::pad(t, {options});")
    for axes in (1, 2, 3):
        for kind in ("Zero", "Constant", "Reflection", "Replication"):
            module, fill = f"{kind}Pad{axes}d", ", value" if kind == "Constant" else ""
            body = f"return {module}({module}Options(pad{fill}))(t);"
            add(module.lower(), f"{_PAD}, double value", body)
        for mode in ("zeros", "reflect", "replicate", "circular"):
            name, explicit = f"conv{axes}d_{mode}", f"torch::ExpandingArray<{axes}>(pad)"
            add(name, f"torch::Tensor w, {_PAD}", _CONV.format(axes, explicit, mode.title()))
            add(f"{name}_same", "torch::Tensor w", _CONV.format(axes, "torch::kSame", mode.title()))
    return functions


FUNCTIONS = _functions()


class Libtorch(Derived):
    contract = replace(
        CONTRACT,
        source=f"{_HEADERS} and {CONTRACT.source}",
        routes=("pad", "module", "conv"),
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

    def spell(self, job: Job) -> Script:
        name, operands, args = _conv(job) if job.route == "conv" else _pad(job)
        into, back = views(job)
        return Script(
            "import tempfile, torch\nfrom torch.utils.cpp_extension import load_inline",
            f"y = cpp.{name}(t, {operands}){back}.numpy()",
            args,
            load=f"t = torch.from_numpy(x){into}",
            # In torch's own folder, a killed build leaves a lock that later ones wait on for ever.
            setup=f'cpp = load_inline("{name}", """{FUNCTIONS[name]}""",\n'
            f'  functions=["{name}"], build_directory=tempfile.mkdtemp())',
            bits=bool(into),
            expose="torch.use_deterministic_algorithms(True)  # fills new tensors with NaN",
        )


def _pad(job: Job) -> tuple[str, str, dict[str, Any]]:
    pad, fill = pad_tuple(job), fill_value(job) if job.mode == "constant" else 0
    if fill == fill and float(fill) != fill:
        raise Unsupported("the C++ API takes the fill as a double")
    name = f"pad_{MODE_NAMES[job.mode]}"
    if job.route == "module":
        axes = len(pad) // 2
        zero = job.mode == "constant" and repr(float(fill)) == "0.0"
        name = f"{'Zero' if zero else MODULE_NAMES[job.mode]}Pad{axes}d".lower()
        if name not in FUNCTIONS or len(job.shape) - axes not in (1, 2):
            raise Unsupported("torch::nn has no padding module for this mode and rank")
    return name, "{pad}, {value}", {"pad": pad, "value": float(fill)}


def _conv(job: Job) -> tuple[str, str, dict[str, Any]]:
    mode = "zeros" if job.mode == "constant" else MODE_NAMES[job.mode]
    name, padding = f"conv{len(job.window)}d_{mode}", conv_padding(job)
    w = f"torch.from_numpy({weights(job.shape[1], job.window)})"
    return (name + "_same", w, {}) if padding == "same" else (name, w + ", {pad}", {"pad": padding})


def _cache_folder() -> Path:
    if sys.platform == "win32":
        root = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    elif sys.platform == "darwin":
        root = "~/Library/Caches"
    else:
        root = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(root).expanduser() / "padfuzz" / "libtorch"


def _load_driver(version: str, load_inline: Any) -> Any:
    source = "\n".join(FUNCTIONS.values())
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
