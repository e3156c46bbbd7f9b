"""Stand-in libraries with planted faults that a plain function cannot have.

Each is an adapter over the NumPy runtime beside this file. Released corpus files know them by this
file's name.
"""

import functools
import os
import runpy
import types

import numpy as np

from padfuzz_backends import About, Adapter, Contract, Script, Unsupported


def _beside(name):
    return runpy.run_path(os.path.join(os.path.dirname(__file__), name))


gather = _beside("kernels.py")["gather"]
_operators = functools.cache(lambda: _beside("runtime.py")["OPERATORS"])
_NODES = {"conv": "Conv", "max-pool": "MaxPool", "average-pool": "AveragePool"}
FAULTS = {}
LEAD = ((0, 0), (0, 0))


def window(x, step):
    node = types.SimpleNamespace(**step, fill=None, output_shape=None)
    node.counts_pad, node.indices = step.get("count_include_pad"), False
    if step["op"] == "conv":
        x = gather(x, (*LEAD, *step["sides"]), step["mode"], 0)
        node.pads, node.auto_pad, node.ceil_mode = [(0, 0)] * len(node.kernel), "NOTSET", 0
        node.operands = [eval(step["w"]), eval(step["b"]) if step["bias"] else None]
    return _operators()[_NODES[step["op"]]](node, x)[0]


def names(ops):
    return [step["op"] for step in ops]


class Sound(Adapter):
    file = __file__
    contract = Contract(
        "the tests",
        dtypes=("float32", "int64"),
        ops=("pad", *_NODES),
        longest=2,
        observes=("values", "shape"),
        options={
            "optimiser": ("on", "off"),
            "axes": ("absent", "positive", "negative"),
            "call": ("function", "module"),
        },
    )

    def open(self):
        return About("1.0")

    def script(self, job):
        if any(step.get("interior") or step.get("indices") for step in job.ops):
            raise Unsupported("the stand-in has no such field")
        imports = (
            f"import runpy\nlibrary = runpy.run_path({self.file!a})[{type(self).__name__!r}]()"
        )
        args = {"ops": list(map(dict, job.ops)), "options": {**job.options, "of": job.observe}}
        call = "y = library.run(x, {ops}, {options})"
        return Script(
            imports, call + "\ny = np.array(y.shape, int)" * (job.observe == "shape"), args
        )

    def run(self, x, ops, options):
        for step in ops:
            pad = step["op"] == "pad"
            x = gather(x, step["pads"], step["mode"], step["value"]) if pad else window(x, step)
        return x


def fault(kind, diagnosis, shape, pads, **fields):
    def register(adapter):
        minimum = {"shape": shape, "pads": pads, **fields}
        FAULTS[adapter.__name__] = {"kind": kind, "diagnosis": diagnosis, "minimum": minimum}
        return adapter

    return register


def changed(ops, name, change):
    return [{**step, **change(step)} if step["op"] == name else step for step in ops]


@fault("wrong-shape", "axes-swapped", [1, 1, 1, 1], [*LEAD, [0, 0], [0, 1]], names=("conv",))
class ConvSwapsAxes(Sound):
    def run(self, x, ops, options):
        swapped = changed(ops, "conv", lambda step: {"sides": step["sides"][::-1]})
        return super().run(x, swapped if x.ndim == 4 else ops, options)


@fault("wrong-values", "sides-swapped", [1, 1, 1], [*LEAD, [0, 1]], names=("conv",))
class SamePadsTheWrongSide(Sound):
    def run(self, x, ops, options):
        def flipped(step):
            return (
                {"sides": [pair[::-1] for pair in step["sides"]]}
                if "SAME" in step["auto_pad"]
                else {}
            )

        return super().run(x, changed(ops, "conv", flipped), options)


@fault("wrong-values", "wrong-mode", [1], [[0, 1]], options=(("call", "module"),), mode="wrap")
class ModuleForgetsItsMode(Sound):
    def run(self, x, ops, options):
        def forgotten(step):
            return (
                {"mode": "constant"}
                if (options["call"], step["mode"]) == ("module", "wrap")
                else {}
            )

        return super().run(x, changed(ops, "pad", forgotten), options)


@fault("wrong-values", None, [1, 1, 1], [*LEAD, [0, 1]], names=("pad", "max-pool"), mode="constant")
class FusedMaxPoolLosesTheZeros(Sound):
    def run(self, x, ops, options):
        if names(ops) == ["pad", "max-pool"] and options["optimiser"] == "on":
            ops = changed(ops, "pad", lambda step: {"value": step["value"] or -np.inf})
        return super().run(x, ops, options)


@fault("wrong-values", "fill-ignored", [1, 1, 1], [*LEAD, [0, 1]], names=("pad", "conv"))
class FusedConvDropsTheFill(Sound):
    def run(self, x, ops, options):
        if names(ops) == ["pad", "conv"] and options["optimiser"] == "on":
            ops = changed(ops, "pad", lambda step: {"value": 0})
        return super().run(x, ops, options)


@fault("wrong-values", None, [1, 1, 1], [*LEAD, [0, 1]], names=("average-pool",))
class PoolIsWrongWithoutThePad(Sound):
    def run(self, x, ops, options):
        y = super().run(x, ops, options)
        return y * np.float32(np.prod(ops[-1]["kernel"])) if "average-pool" in names(ops) else y


@fault("wrong-values", "wrong-mode", [1], [[0, 1]], names=("pad",), mode="edge")
class PadIsWrongWithoutTheOperator(Sound):
    def run(self, x, ops, options):
        ops = changed(ops, "pad", lambda step: {"mode": step["mode"].replace("edge", "constant")})
        return super().run(x, ops, options)


@fault("wrong-shape", "side-copied", [1], [[0, 1]], observe="shape")
class InferenceDoublesTheBeforePad(Sound):
    def run(self, x, ops, options):
        if options["of"] == "shape" and names(ops) == ["pad"]:
            ops = changed(ops, "pad", lambda step: {"pads": [(b, b) for b, _ in step["pads"]]})
        return super().run(x, ops, options)


@fault("refused", None, [1], [[0, 1]], options=(("axes", "negative"),))
class NegativeAxesRefused(Sound):
    def run(self, x, ops, options):
        if options["axes"] == "negative" and "pad" in names(ops):
            raise RuntimeError("axis out of range")
        return super().run(x, ops, options)
