"""jax.numpy.pad, lax.pad, their gradients, and the padding of lax's convolution."""

from __future__ import annotations

import contextlib
import importlib.util
from dataclasses import replace
from typing import Any, Mapping, Sequence

import numpy as np

from ..adapter import About, Adapter, Job, Script, Unavailable, Unsupported
from ..contract import Binding, Contract
from ..source import UPSTREAM, weights

_DOCS = "https://docs.jax.dev/en/latest/_autosummary/jax."
# Compiling is nearly all of a case's cost, and these cut it to a third.
_QUICK = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}
_BATCH = 64  # most of what is left is paid once for each program, however many pads it holds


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
            cheap = {"optimiser": "off"}
            self.contract = replace(
                self.contract, options=options, cheap=cheap, batch=_BATCH, together=True
            )
        name = "cpu" if self.platform == "cpu" else f"cuda ({device.device_kind})"
        return About(jax.__version__, name, "jax", "jax")

    def script(self, job: Job) -> Script:
        body, args = self._function(job)
        call, jit = f"f = lambda x: {body}\n", "{}"
        if job.options.get("optimiser") == "off":
            jit, args["quick"] = "jax.jit({}, compiler_options={{quick}})", _QUICK
        call += f"y = np.asarray({jit.format('f')}(jax.numpy.asarray(x)))"
        if job.route == "gradient":
            backward = jit.format("(lambda x, g: jax.vjp(f, x)[1](g)[0])")
            call += f"\ngrad = np.asarray({backward}(jax.numpy.asarray(x), {UPSTREAM}))"
        return Script(self.imports, call, args)

    def together(self, jobs: Sequence[Job], inputs: Sequence[Any]) -> dict[int, Mapping[str, Any]]:
        import jax

        def program(operands: dict[int, list[Any]]) -> dict[int, dict[str, Any]]:
            outputs = {}
            for at, (x, *upstream) in operands.items():
                with contextlib.suppress(Exception):  # alone, it will give its refusal again
                    body, args = self._function(jobs[at])
                    source = f"lambda x: {body}".format(**{name: name for name in args})
                    f = eval(source, {"jax": jax, "np": np, **args})
                    y, backward = jax.vjp(f, x) if upstream else (f(x), None)
                    outputs[at] = {"y": y, "grad": backward and backward(*upstream)[0]}
            return outputs

        # All data is passed in, since XLA would fold constants and compile no kernel for them.
        operands = {
            at: [x, *_upstream(job, x)]
            for at, (job, x) in enumerate(zip(jobs, inputs))
            if job.options["optimiser"] == "off"
        }
        return dict(jax.device_get(jax.jit(program, compiler_options=_QUICK)(operands)))

    def _function(self, job: Job) -> tuple[str, dict[str, Any]]:
        """An expression in `x`, as a template over the arguments that come with it."""
        args: dict[str, Any] = {"pads": job.pads or 0, "mode": job.mode, "value": job.value}
        if job.route == "conv":
            return self._conv(job), args
        if job.mode != "constant":
            return "jax.numpy.pad(x, {pads}, mode={mode})", args
        if job.options["api"] == "lax" or any(min(pair) < 0 for pair in job.pads):
            args["pads"] = [(*pair, 0) for pair in job.pads]
            return "jax.lax.pad(x, np.array({value}, x.dtype), {pads})", args
        return "jax.numpy.pad(x, {pads}, constant_values=np.array({value}, x.dtype))", args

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


def _upstream(job: Job, x: Any) -> list[Any]:
    if job.route != "gradient":
        return []
    shape = [max(n + before + after, 0) for n, (before, after) in zip(job.shape, job.pads)]
    return [eval(UPSTREAM, {"np": np, "x": x, "y": np.zeros(shape, bool)})]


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
        about = super().open()
        import jax

        # cuDNN loads on first use, and its memory would get the worker recycled each time.
        x = np.ones((2, 2, 3, 3), np.float32)
        jax.lax.conv(x, x, (1, 1), "SAME").block_until_ready()
        return about
