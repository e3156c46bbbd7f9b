"""LiteRT's interpreter, with its default delegate and without."""

from __future__ import annotations

import importlib.metadata

from ..adapter import About, Adapter, Job, Script
from ..contract import DTYPES, ML_DTYPES, MODES, Contract, limit
from ..dialects import tflite
from ..source import imported, threads

_OPS = "https://www.tensorflow.org/mlir/tfl_ops"
_POOLS = ("max-pool", "average-pool")
_WINDOWS = ("conv", "conv-transpose", *_POOLS)
_RESOLVERS = {"on": "AUTO", "off": "BUILTIN_WITHOUT_DEFAULT_DELEGATES"}
_CALL = """\
net = Interpreter(model_content={{model}}, num_threads={threads}, \
experimental_op_resolver_type=OpResolverType.{resolver})
net.allocate_tensors(); net.set_tensor(0, {x}); net.invoke()
y = net.get_tensor(net.get_output_details()[0]['index']){back}"""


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
            limit(["pad"], _OPS, mode="constant", rank=tuple(range(6, 33))),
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
    imports = "from ai_edge_litert.interpreter import Interpreter, OpResolverType"

    def open(self) -> About:
        imported(self.imports)
        importlib.import_module("ai_edge_litert.schema_py_generated")
        return About(importlib.metadata.version("ai-edge-litert"), "cpu", "LiteRT")

    def script(self, job: Job) -> Script:
        model = tflite.Model(job)
        call = _CALL.format(
            threads=threads(),
            resolver=_RESOLVERS[job.options["optimiser"]],
            x="x.transpose(0, 2, 3, 1)" if model.last else "x",
            back=".transpose(0, 3, 1, 2)" * model.last,
        )
        return Script(self.imports, call, {"model": model.serialised()}, note=model.text)
