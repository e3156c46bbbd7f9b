"""JAX, on the CPU and on CUDA. A case runs under `jax.jit` unless its option `jit` is off."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
from dataclasses import replace
from typing import Any, Mapping, NamedTuple, Sequence

import numpy as np

from ..adapter import About, Adapter, Job, Script, Unavailable, Unsupported
from ..dialects import jax_
from ..source import UPSTREAM

# Without x64, JAX silently narrows 64-bit input.
_IMPORTS = """\
import jax
jax.config.update('jax_enable_x64', True)
jax.config.update('jax_platforms', {!r})"""
_NO_TF32 = "\njax.config.update('jax_default_matmul_precision', 'highest')  # no TF32"
# These leave XLA's rewrites of the graph on, and switch off the optimiser of its machine code.
_UNOPTIMISED = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}
_BATCH = 64  # part of the cost of compiling is paid once for each program


class _Operands(NamedTuple):
    """The arrays of one job in a program."""

    x: Any
    parameters: list[Any]
    upstream: Any  # None if the job has no backward pass


class JaxCpu(Adapter):
    platform = "cpu"
    imports = _IMPORTS.format(platform)
    contract = replace(jax_.CONTRACT, takes={})

    def open(self) -> About:
        exec(self.imports, {})
        import jax
        import jaxlib.version

        device = jax.devices()[0]
        if self.platform == "cpu":
            options = dict(self.contract.options)
            if _can_skip_optimiser(jax):
                options["optimiser"] = ("on", "off")
            self.contract = replace(self.contract, options=options, batch=_BATCH, together=True)
        name = "cpu" if self.platform == "cpu" else f"cuda ({device.device_kind})"
        return About(
            jax.__version__, name, "jax", companions={"jaxlib": jaxlib.version.__version__}
        )

    def script(self, job: Job) -> Script:
        program = jax_.JaxProgram(job)
        args = dict(program.args)
        if _is_unoptimised(job):
            args["flags"] = _UNOPTIMISED
        if program.parameters:
            return Script(self.imports, _weight_gradient(job, program), args)
        call = f"f = lambda x: {program.body}\n"
        call += f"y = np.asarray({_callee('f', job)}(jax.numpy.asarray(x)))"
        if job.observe == "gradient":
            backward = _callee("lambda x, g: jax.vjp(f, x)[1](g)[0]", job)
            call += f"\ngrad = np.asarray({backward}(jax.numpy.asarray(x), {UPSTREAM}))"
        return Script(self.imports, call, args)

    def check(self, job: Job) -> None:
        if job.options["jit"] == "off":
            raise Unsupported("an eager call is no part of a program")
        super().check(job)

    def kind(self, job: Job) -> object:
        return _is_unoptimised(job)

    def together(self, jobs: Sequence[Job], inputs: Sequence[Any]) -> dict[int, Mapping[str, Any]]:
        import jax

        def program(operands: dict[int, _Operands]) -> dict[int, dict[str, Any]]:
            outputs = {}
            for at, own in operands.items():
                with contextlib.suppress(Exception):  # alone, it will give its refusal again
                    outputs[at] = dict(zip(jobs[at].outputs, _traced(jobs[at], own)))
            return outputs

        # All data is passed in, since XLA would fold constants and compile no kernel for them.
        operands = {at: _operands(job, x) for at, (job, x) in enumerate(zip(jobs, inputs))}
        if _is_unoptimised(jobs[0]):
            compiled = jax.jit(program, compiler_options=_UNOPTIMISED)
        else:
            compiled = jax.jit(program)
        return dict(jax.device_get(compiled(operands)))


def _is_unoptimised(job: Job) -> bool:
    """An eager call takes no flags, so it ignores `optimiser`."""
    return job.options["jit"] == "on" and job.options.get("optimiser") == "off"


def _callee(function: str, job: Job) -> str:
    """Return the source of a function, compiled as the job asks."""
    if job.options["jit"] == "off":
        return function if function.isidentifier() else f"({function})"
    if _is_unoptimised(job):
        return f"jax.jit({function}, compiler_options={{flags}})"
    return f"jax.jit({function})"


def _weight_gradient(job: Job, program: jax_.JaxProgram) -> str:
    names = ", ".join(program.parameters)
    vjp = f"jax.vjp(lambda {names}: f(x, {names}), {names})[1](g)"
    backward = _callee(f"lambda x, {names}, g: {vjp}", job)
    lines = [
        *(f"{name} = jax.numpy.asarray({value})" for name, value in program.parameters.items()),
        f"f = lambda x, {names}: {program.body}",
        f"y = np.asarray({_callee('f', job)}(jax.numpy.asarray(x), {names}))",
        f"gradients = {backward}(jax.numpy.asarray(x), {names}, {UPSTREAM})",
        f"[{', '.join(job.outputs[1:])}] = map(np.asarray, gradients)",
    ]
    return "\n".join(lines)


def _traced(job: Job, operands: _Operands) -> list[Any]:
    """Return the job's outputs, as a part of the program that is being traced."""
    import jax

    f = _function(job)
    if operands.upstream is None:
        return [f(operands.x)]
    if operands.parameters:
        y, backward = jax.vjp(functools.partial(f, operands.x), *operands.parameters)
    else:
        y, backward = jax.vjp(f, operands.x)
    return [y, *backward(operands.upstream)]


def _function(job: Job) -> Any:
    """Return the function `f` of the job's script."""
    import jax

    program = jax_.JaxProgram(job)
    body = program.body.format(**{name: name for name in program.args})
    names = ", ".join(["x", *program.parameters])
    return eval(f"lambda {names}: {body}", {"jax": jax, "np": np, **program.args})


def _operands(job: Job, x: Any) -> _Operands:
    if job.outputs == ("y",):
        return _Operands(x, [], None)
    sources = jax_.JaxProgram(job).parameters.values()
    parameters = [eval(source, {"np": np}) for source in sources]
    last = job.ops[-1]
    y = np.zeros([max(n, 0) for n in last["out"]], last.get("out_dtype", last["dtype"]))
    return _Operands(x, parameters, eval(UPSTREAM, {"np": np, "y": y}))


def _can_skip_optimiser(jax: Any) -> bool:
    """Whether XLA takes the flags in `_UNOPTIMISED`, which come and go between releases."""
    try:
        jax.jit(lambda x: x + 1, compiler_options=_UNOPTIMISED)(1)
    except Exception:
        return False
    return True


class JaxCuda(JaxCpu):
    platform = "cuda"
    imports = _IMPORTS.format(platform) + _NO_TF32
    contract = replace(JaxCpu.contract, winograd=True)

    def open(self) -> About:
        if importlib.util.find_spec("jax_plugins") is None:  # spares the slow import
            raise Unavailable("no JAX plug-in for CUDA is installed")
        about = super().open()
        import jax

        # cuDNN loads on first use, and its memory would get the worker recycled each time.
        x = np.ones((2, 2, 3, 3), np.float32)
        jax.lax.conv(x, x, (1, 1), "SAME").block_until_ready()
        return about
