"""What all ONNX backends share: their base class, their operators and the model's printer."""

import importlib

import numpy as np
import pytest

from padfuzz.sites.probe import Cycle, Input, Probe, ProbeOutput
from padfuzz_backends.dialects import onnx_, onnx_source
from padfuzz_backends.dialects.onnx_model import Node
from padfuzz_backends.registry import BUILTIN

onnx = pytest.importorskip("onnx", reason="backend unavailable: onnx")

PARTIAL = ("openvino", "opencv-dnn", "tract", "tvm", "tinygrad", "iree", "torch-mlir", "wonnx")


def adapter_class(name):
    module, attribute = BUILTIN[name].adapter.split(":")
    return getattr(importlib.import_module(f"padfuzz_backends.adapters.{module}"), attribute)


@pytest.mark.parametrize("name", PARTIAL)
def test_a_runtime_with_a_part_of_onnx_names_its_operators(name):
    """Or it would inherit every operator that is added to the dialect."""
    assert adapter_class(name).contract.ops is not onnx_.CONTRACT.ops


def rebuilt(probe):
    variables = {"np": np}
    exec(f"{onnx_source.IMPORTS}\n{onnx_source.source(probe.model())}", variables)
    return variables["onnx_model"]


def probe_of(node, *constants):
    x = Input("x", Cycle.of([1, 2, 3], "float32", (2, 40)), ("x_0", 40))
    y = ProbeOutput("y", np.dtype("float32"), 2)
    return Probe(10, (("", 21), ("custom", 1)), (node,), constants, (x,), (y,), (), ())


@pytest.mark.parametrize("kind", ["FLOAT", "INT8", "BOOL", "BFLOAT16", "FLOAT8E5M2", "INT4"])
def test_the_printed_source_of_a_probe_rebuilds_its_constants(kind):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, kind))
    weights = Cycle.of([1, 0, 3], dtype, (7, 11))
    probe = probe_of(Node("Op", "custom", ("x", "w"), ("y",)), ("w", weights))
    original = onnx.load_from_string(probe.model()).graph
    graph = rebuilt(probe).graph
    assert graph.initializer == original.initializer
    assert graph.input == original.input


def test_the_printed_source_takes_any_name_of_an_attribute():
    attributes = (("a b", 1), ("empty", ()), ("from", b"text"), ("plain", (1.5, 2.5)))
    (node,) = rebuilt(probe_of(Node("Op", "custom", ("x",), ("y",), attributes))).graph.node
    values = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
    assert values == {"a b": 1, "from": b"text", "plain": [1.5, 2.5]}
