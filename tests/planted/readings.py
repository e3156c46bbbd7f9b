"""Max-pools over one axis, each of which answers the open questions in its own way."""

import numpy as np

from padfuzz_backends import About, Adapter, Contract, Script


def pool(x, step, keeps, crops):
    (kernel,), (stride,), ((before, after),) = step["kernel"], step["strides"], step["sides"]
    count, start = step["out"][2], 0
    if keeps and step["ceil_mode"]:
        count = -((kernel - x.shape[2] - before - after) // stride) + 1
    if crops and step["auto_pad"] != "NOTSET":
        start = max(x.shape[2] - (count - 1) * stride - kernel, 0) // 2
    padded = np.pad(x, [(0, 0), (0, 0), (before, kernel + count * stride)], constant_values=-99)
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel, 2)
    return windows[:, :, start::stride][:, :, :count].max(-1)


class Drops(Adapter):
    contract = Contract(
        "a test",
        dtypes=("float32",),
        ranks=(3,),
        ops=("max-pool",),
        observes=("values", "shape"),
        options={"optimiser": ("on", "off")},
    )

    def open(self):
        return About("1")

    def ways(self, job):
        return False, False

    def script(self, job):
        imports = f"import runpy; pool = runpy.run_path({__file__!a})['pool']"
        call = "y = pool(x, {step}, *{ways})" + "\ny = np.array(y.shape)" * (job.observe == "shape")
        return Script(imports, call, {"step": dict(job.ops[0]), "ways": self.ways(job)})


class Keeps(Drops):
    def ways(self, job):
        return True, False


class CropsWhenOptimised(Drops):
    def ways(self, job):
        return False, job.options["optimiser"] == "on"


class InfersMore(Drops):
    def ways(self, job):
        return job.observe == "shape", False
