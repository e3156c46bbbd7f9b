"""LiteRT's interpreter, with its default delegate and without."""

from __future__ import annotations

import importlib.metadata

from ..adapter import About, Adapter, Job, Script
from ..contract import DTYPES, ML_DTYPES, MODES, Contract, limit, ranks_from
from ..dialects import tflite
from ..source import imported, threads

_OPS = "https://www.tensorflow.org/mlir/tfl_ops"
_POOLS = ("max-pool", "average-pool")
_WINDOWS = ("conv", "conv-transpose", *_POOLS)
_RESOLVERS = {"on": "AUTO", "off": "BUILTIN_WITHOUT_DEFAULT_DELEGATES"}
# For a converted model. The reference kernels share the least with the others.
RUNTIMES = {"LiteRT": _RESOLVERS["off"], "LiteRT's reference resolver": "BUILTIN_REF"}
IMPORTS = f"{tflite.IMPORTS}\nfrom ai_edge_litert.interpreter import Interpreter, OpResolverType"
_RUN = """\
net = Interpreter(model_content=model, num_threads={threads}, \
experimental_op_resolver_type=OpResolverType.{resolver})
net.allocate_tensors(); net.set_tensor(net.get_input_details()[0]['index'], x); net.invoke()
y = net.get_tensor(net.get_output_details()[0]['index'])"""


def run(resolver: str) -> str:
    """Source that gets `y` from the bytes `model`."""
    return _RUN.format(threads=threads(), resolver=resolver)


class LiteRt(Adapter):
    contract = Contract(
        _OPS,
        modes=("constant", "symmetric", "reflect"),
        dtypes=tuple(dtype for dtype in DTYPES if dtype not in ("complex128", *ML_DTYPES[1:])),
        gaps={"constant": ("float64", "uint16", "uint32", "uint64", "complex64")},
        min_rank=1,
        layouts=("contiguous",),
        options={"optimiser": tuple(_RESOLVERS)},
        ops=tflite.OPS,
        takes={**dict.fromkeys(_WINDOWS, ("float32",)), "relu": ("float32", "float16")},
        lacks=(
            limit(["pad"], _OPS, interior=True),
            limit(["sum"], _OPS, dtype="float64"),
            # Only the delegate has this kernel, and it takes no empty tensor.
            limit(["relu"], _OPS, dtype="float16", optimiser="off"),
            limit(["relu"], _OPS, dtype="float16", empty=True),
            limit(["pad"], _OPS, mode="constant", rank=ranks_from(6)),
            limit(_WINDOWS, _OPS, spatial=(1, 3)),
            limit(_WINDOWS, _OPS, auto_pad="SAME_LOWER"),
            limit(_WINDOWS, _OPS, auto_pad="NOTSET", padded=True),
            limit(["conv"], _OPS, crop=True),
            limit(["conv"], _OPS, mode=MODES[1:]),
            limit(_WINDOWS[1:], _OPS, dilated=True),
            limit(["conv-transpose"], _OPS, grouped=True),
            limit(["conv-transpose"], _OPS, output_shape=True),
            limit(["conv-transpose"], _OPS, output_padding=True),
            limit(_POOLS, _OPS, ceil_mode=True),
            limit(["max-pool"], _OPS, indices=True),
            limit(["average-pool"], _OPS, count_include_pad=True),
        ),
        readings={"clamps-pad": "https://www.tensorflow.org/api_docs/python/tf/nn#same_padding"},
        winograd=True,
        timeout=10,
    )

    def open(self) -> About:
        imported(IMPORTS)
        return About(importlib.metadata.version("ai-edge-litert"), "cpu", "LiteRT")

    def script(self, job: Job) -> Script:
        model = tflite.TfliteModel(job)
        call = f"{model.source}\n{run(_RESOLVERS[job.options['optimiser']])}"
        return Script(IMPORTS, call, load=tflite.HELPERS, channels_last=model.channels_last)
