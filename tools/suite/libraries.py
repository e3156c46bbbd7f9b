"""The contracts within which traits are paired: one for each way that libraries spell a call.

A backend ignores the options that it lacks, so one case may count for several of these.
"""

from dataclasses import replace

from padfuzz.model import support
from padfuzz.model.case import Case
from padfuzz.model.ops import OPS
from padfuzz.suite import onnx_graph
from padfuzz_backends.adapter import GUARD, Unsupported
from padfuzz_backends.adapters import (
    dask_array,
    onnxruntime_,
    scipy_,
    tensorflow_,
    torch_,
    torch_export,
    torchvision_,
)
from padfuzz_backends.contract import ALL_MODES, LAYOUTS, OPTIONS, Contract
from padfuzz_backends.dialects import jax_, keras_, onnx_
from padfuzz_backends.dialects.onnx_model import OPSETS

EVERYTHING = Contract(
    "every case that padfuzz can express",
    modes=ALL_MODES,
    layouts=LAYOUTS,
    options=GUARD,
    ops=tuple(OPS),
    observes=("values", "gradient", "shape", "weight-gradient"),
    fields=tuple(field for op in OPS.values() for field in op.optional),
    crops=jax_.CONTRACT.crops,
)
ONNX = replace(
    onnxruntime_.OrtCpu.contract,
    options={
        "opset": tuple(map(str, OPSETS)),
        **onnx_.SPELLINGS,
        "optimiser": OPTIONS["optimiser"],
    },
)
CONTRACTS = {
    "everything": EVERYTHING,
    "onnx": ONNX,
    "torch": torch_.TorchCpu.contract,
    "torch export": torch_export.Exporter.contract,
    "jax": jax_.CONTRACT,
    "tensorflow": tensorflow_.TensorFlow.contract,
    "keras": keras_.CONTRACT,
    "dask": dask_array.DaskArray.contract,
    "scipy": scipy_.Ndimage.contract,
    "torchvision": torchvision_.Transforms.contract,
}


def runs(contract: Contract, case: Case) -> bool:
    if support.outside(case, contract):
        return False
    if contract is ONNX:  # its contract does not say what each opset has
        try:
            onnx_graph.graph(case)
        except Unsupported:
            return False
    return True
