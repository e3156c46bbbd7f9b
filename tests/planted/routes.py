"""Stand-in libraries with a planted fault on each route that a plain function cannot reach.

Each is an adapter over the small NumPy library below.
"""

import os
import runpy

import numpy as np

from padfuzz_backends import About, Adapter, Contract, Script

gather = runpy.run_path(os.path.join(os.path.dirname(__file__), "kernels.py"))["gather"]
FAULTS = {}
LEAD = [[0, 0], [0, 0]]


def slide(padded, route, window):
    if any(taps > n for taps, n in zip(window, padded.shape[2:])):
        raise ValueError("the window is larger than the input")
    axes = tuple(range(-len(window), 0))
    views = np.lib.stride_tricks.sliding_window_view(padded, window, axes)
    if route.endswith("pool"):
        return views.max(axes) if route == "pad-maxpool" else views.mean(axes)
    weights = np.arange(1, np.prod(window) + 1, dtype=np.float32).reshape(window)
    return (views * weights).sum(axes)


class Sound(Adapter):
    file = __file__
    contract = Contract(
        "the tests",
        dtypes=("float32", "int64"),
        routes=(
            "pad",
            "module",
            "shape-inference",
            "conv",
            "pad-conv",
            "pad-maxpool",
            "pad-averagepool",
        ),
        options={
            "optimiser": ("on", "off"),
            "axes": ("absent", "positive", "negative"),
            "padding": ("explicit", "same"),
        },
    )

    def open(self):
        return About("1.0")

    def script(self, job):
        imports = (
            f"import runpy\nlibrary = runpy.run_path({self.file!a})[{type(self).__name__!r}]()"
        )
        fields = ("pads", "mode", "value", "route", "window")
        args = {**{name: getattr(job, name) for name in fields}, "options": dict(job.options)}
        call = "y = library.run(x, {pads}, {mode}, {value}, {route}, {window}, {options})"
        return Script(imports, call, args)

    def run(self, x, pads, mode, value, route, window, options):
        padded = gather(x, pads, mode, value)
        if route == "shape-inference":
            return np.array(padded.shape, int)
        return slide(padded, route, window) if window else padded


def fault(kind, diagnosis, shape, pads, **fields):
    def register(adapter):
        minimum = {"shape": shape, "pads": pads, **fields}
        FAULTS[adapter.__name__] = {"kind": kind, "diagnosis": diagnosis, "minimum": minimum}
        return adapter

    return register


@fault("wrong-shape", "axes-swapped", [1, 1, 1, 1], [*LEAD, [0, 0], [0, 1]], route="conv")
class ConvSwapsAxes(Sound):
    def run(self, x, pads, mode, value, route, window, options):
        pads = (*pads[:2], *pads[:1:-1]) if route == "conv" and x.ndim == 4 else pads
        return super().run(x, pads, mode, value, route, window, options)


@fault("wrong-values", "sides-swapped", [1, 1, 1], [*LEAD, [0, 1]], options=(("padding", "same"),))
class SamePadsTheWrongSide(Sound):
    def run(self, x, pads, mode, value, route, window, options):
        if route == "conv" and options["padding"] == "same":
            pads = [pair[::-1] for pair in pads]
        return super().run(x, pads, mode, value, route, window, options)


@fault("wrong-values", "wrong-mode", [1], [[0, 1]], route="module", mode="wrap")
class ModuleForgetsItsMode(Sound):
    def run(self, x, pads, mode, value, route, window, options):
        mode = "constant" if (route, mode) == ("module", "wrap") else mode
        return super().run(x, pads, mode, value, route, window, options)


@fault("wrong-values", None, [1, 1, 1], [*LEAD, [0, 1]], route="pad-maxpool", mode="constant")
class FusedMaxPoolLosesTheZeros(Sound):
    def run(self, x, pads, mode, value, route, window, options):
        if (route, mode, value, options["optimiser"]) == ("pad-maxpool", "constant", 0, "on"):
            value = -np.inf
        return super().run(x, pads, mode, value, route, window, options)


@fault("wrong-values", "fill-ignored", [1, 1, 1], [*LEAD, [0, 1]], route="pad-conv")
class FusedConvDropsTheFill(Sound):
    def run(self, x, pads, mode, value, route, window, options):
        value = 0 if route == "pad-conv" and options["optimiser"] == "on" else value
        return super().run(x, pads, mode, value, route, window, options)


@fault("wrong-values", None, [1, 1, 2], [*LEAD, [0, 0]], route="pad-averagepool", window=(2,))
class PoolIsWrongWithoutThePad(Sound):
    def run(self, x, pads, mode, value, route, window, options):
        y = super().run(x, pads, mode, value, route, window, options)
        return y * np.float32(np.prod(window)) if route == "pad-averagepool" else y


@fault("wrong-values", "wrong-mode", [1], [[0, 1]], route="pad", mode="edge")
class PadIsWrongWithoutTheOperator(Sound):
    def run(self, x, pads, mode, value, route, window, options):
        mode = "constant" if mode == "edge" else mode
        return super().run(x, pads, mode, value, route, window, options)


@fault("wrong-shape", "side-copied", [1], [[0, 1]], route="shape-inference")
class InferenceDoublesTheBeforePad(Sound):
    def run(self, x, pads, mode, value, route, window, options):
        pads = [(b, b) for b, _ in pads] if route == "shape-inference" else pads
        return super().run(x, pads, mode, value, route, window, options)


@fault("refused", None, [1], [[0, 0]], options=(("axes", "negative"),))
class NegativeAxesRefused(Sound):
    def run(self, x, pads, mode, value, route, window, options):
        if options["axes"] == "negative":
            raise RuntimeError("axis out of range")
        return super().run(x, pads, mode, value, route, window, options)
