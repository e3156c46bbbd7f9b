"""jax.numpy.pad, lax.pad, their gradients, and the padding of lax's convolution."""

from __future__ import annotations

import importlib.util
from dataclasses import replace
from typing import Any

from ..adapter import About, Adapter, Job, Script, Unavailable, Unsupported
from ..contract import Binding, Contract
from ..source import UPSTREAM, weights

_DOCS = "https://docs.jax.dev/en/latest/_autosummary/jax."
# Compiling is nearly all of a case's cost, and these cut it to a third.
_QUICK = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}


class Cpu(Adapter):
    platform = "cpu"
    contract = Contract(
        _DOCS + "numpy.pad.html",
        layouts=("contiguous",),  # a JAX array has no strides
        routes=("pad", "gradient", "conv"),
        options={
            "api": ("numpy", "lax"),
            "padding": ("explicit", "same"),
            "format": ("nchw", "nhwc"),
        },
        binding=(Binding("crop", ("constant",), _DOCS + "lax.pad.html"),),
        pace="medium",
        timeout=30,
    )

    def open(self) -> About:
        # Without x64, JAX silently narrows 64-bit input.
        self.imports = (
            "import jax\njax.config.update('jax_enable_x64', True)\n"
            f"jax.config.update('jax_platforms', {self.platform!r})"
        )
        exec(self.imports, {})
        import jax

        device = jax.devices()[0]
        if self.platform == "cpu" and _compiles_quickly(jax):
            options = {**self.contract.options, "optimiser": ("on", "off")}
            self.contract = replace(self.contract, options=options, cheap={"optimiser": "off"})
        name = "cpu" if self.platform == "cpu" else f"cuda ({device.device_kind})"
        return About(jax.__version__, name, "jax", "jax")

    def script(self, job: Job) -> Script:
        args: dict[str, Any] = {"pads": job.pads or 0, "mode": job.mode, "value": job.value}
        crops = any(min(pair) < 0 for pair in job.pads)
        if job.route == "conv":
            body = self._conv(job)
        elif job.mode != "constant":
            body = "jax.numpy.pad(x, {pads}, mode={mode})"
        elif crops or job.options["api"] == "lax":
            args["pads"] = [(*pair, 0) for pair in job.pads]
            body = "jax.lax.pad(x, np.array({value}, x.dtype), {pads})"
        else:
            body = "jax.numpy.pad(x, {pads}, constant_values=np.array({value}, x.dtype))"
        call, jit = f"f = lambda x: {body}\n", "{}"
        if "optimiser" in job.options and job.options["optimiser"] == "off":
            jit, args["quick"] = "jax.jit({}, compiler_options={{quick}})", _QUICK
        call += f"y = np.asarray({jit.format('f')}(jax.numpy.asarray(x)))"
        if job.route == "gradient":
            backward = jit.format("(lambda x, g: jax.vjp(f, x)[1](g)[0])")
            call += f"\ngrad = np.asarray({backward}(jax.numpy.asarray(x), {UPSTREAM}))"
        return Script(self.imports, call, args)

    def _conv(self, job: Job) -> str:
        if job.mode != "constant":
            raise Unsupported("lax's convolution pads with zeros only")
        axes = "DHW"[-len(job.window) :]
        padding = "SAME" if job.options["padding"] == "same" else job.pads[2:]
        last = job.options["format"] == "nhwc"
        numbers = (f"N{axes}C" if last else f"NC{axes}", f"OI{axes}") * 2
        body = (
            f"jax.lax.conv_general_dilated({'jax.numpy.moveaxis(x, 1, -1)' if last else 'x'}, "
            f"{weights(job.shape[1], job.window)}, {(1,) * len(axes)}, {padding!r}, "
            f"dimension_numbers={numbers[:3]})"
        )
        if self.platform != "cpu":
            body += ".round()"  # cuDNN may convolve inexactly; the true sums are integers
        return f"jax.numpy.moveaxis({body}, -1, 1)" if last else body


def _compiles_quickly(jax: Any) -> bool:
    """XLA's flags come and go between releases."""
    try:
        jax.jit(lambda x: x + 1, compiler_options=_QUICK)(1)
    except Exception:
        return False
    return True


class Cuda(Cpu):
    platform = "cuda"

    def open(self) -> About:
        if importlib.util.find_spec("jax_plugins") is None:  # spares the slow import
            raise Unavailable("no JAX plug-in for CUDA is installed")
        return super().open()
