"""What all ONNX backends share: their base class, their operators and the model's printer."""

import contextlib
import importlib
import itertools
import random

import numpy as np
import pytest

from padfuzz import Case
from padfuzz.sites.probe import Cycle, Input, Probe, ProbeOutput
from padfuzz.suite import cases as suite
from padfuzz.suite import onnx_graph
from padfuzz_backends.adapter import Unsupported
from padfuzz_backends.dialects import onnx_, onnx_source
from padfuzz_backends.dialects.onnx_model import Node, newest_opset
from padfuzz_backends.registry import BUILTIN
from padfuzz_backends.source import dtype_of

onnx = pytest.importorskip("onnx", reason="backend unavailable: onnx")

PARTIAL = ("openvino", "opencv-dnn", "tract", "tvm", "tinygrad", "iree", "torch-mlir", "wonnx")


def adapter_class(name):
    module, attribute = BUILTIN[name].adapter.split(":")
    return getattr(importlib.import_module(f"padfuzz_backends.adapters.{module}"), attribute)


@pytest.mark.parametrize("name", PARTIAL)
def test_a_runtime_with_a_part_of_onnx_names_its_operators(name):
    """Or it would inherit every operator that is added to the dialect."""
    assert adapter_class(name).contract.ops is not onnx_.CONTRACT.ops


def rebuilt(model, may_parse=True):
    """Require that the printed source builds the model's very bytes, and return the source."""
    source = onnx_source.source(model, may_parse)
    variables = {"np": np}
    exec(f"{onnx_source.IMPORTS}\n{source}", variables)
    assert variables["onnx_model"].SerializeToString() == model, source
    return source


def probe_of(node, *constants):
    x = Input("x", Cycle.of([1, 2, 3], "float32", (2, 40)), ("x_0", 40))
    y = ProbeOutput("y", np.dtype("float32"), 2)
    return Probe(10, (("", 21), ("custom", 1)), (node,), constants, (x,), (y,), (), ())


@pytest.mark.parametrize("kind", ["FLOAT", "INT8", "BOOL", "BFLOAT16", "FLOAT8E5M2", "INT4"])
@pytest.mark.parametrize("shape", [(3,), (7, 11)])
def test_the_printed_source_of_a_probe_rebuilds_its_constants(kind, shape):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, kind))
    weights = Cycle.of([1, 0, 3], dtype, shape)
    model = probe_of(Node("Op", "custom", ("x", "w"), ("y",)), ("w", weights)).model()
    assert "parse_model" in rebuilt(model)
    assert "parse_model" not in rebuilt(model, may_parse=False)
    feed = eval(onnx_source.array_source(np.ones(shape, dtype)), {"np": np, "onnx": onnx})
    assert (feed.dtype, feed.tobytes()) == (dtype, np.ones(shape, dtype).tobytes())


@pytest.mark.parametrize(
    "attribute",
    [("a b", 1), ("empty", ()), ("from", b"text"), ("plain", (1.5, 2.5)), ("raw", b"\xff\n\\")],
)
def test_the_printed_source_takes_any_attribute(attribute):
    rebuilt(probe_of(Node("Op", "custom", ("x",), ("y",), (attribute,))).model())


def test_a_models_text_is_not_run(capsys):
    text = b"''' if print('ran') else '''"
    rebuilt(probe_of(Node("Op", "custom", ("x",), ("y",), (("note", text),))).model())
    assert capsys.readouterr().out == ""


def models(cases):
    for case in cases:
        with contextlib.suppress(Unsupported):
            yield onnx_graph.graph(case).model


def test_a_model_has_one_node_to_a_line():
    pad = {"op": "pad", "pads": [[0, 0], [0, 0], [0, 1]]}
    [model] = models([Case([1, 1, 2], ops=[pad, {"op": "max-pool", "kernel": [2]}])])
    assert rebuilt(model).splitlines()[:6] == [
        "onnx_model = onnx.parser.parse_model('''<ir_version: 9, opset_import: [\"\": 19]>",
        "pad (float[1, 1, 2] x) => (float[1, 1, 2] y)",
        "<int64[6] pads1 = {0, 0, 0, 0, 0, 1}, float value1 = {0.0}> {",
        '    t1 = Pad <mode = "constant"> (x, pads1, value1)',
        "    y = MaxPool <kernel_shape = [2], pads = [0, 0]> (t1)",
        "}''')",
    ]


def test_the_parser_builds_any_fill_exactly():
    fills = (-0.0, np.nan, np.inf, -np.inf, 1e-45, 5e-324, 0.1, 3.4028234663852886e38)
    floats = ("float16", "float32", "float64", "bfloat16", "float8_e5m2", "complex64")
    extremes = [("int64", -(2**63)), ("uint64", 2**64 - 1), ("int8", -128), ("bool", True)]
    cases = []
    for dtype, fill in [*itertools.product(floats, fills), *extremes]:
        with np.errstate(over="ignore"):
            value = np.array(fill).astype(dtype_of(dtype)).item()
        for options in ({"opset": "21"}, {"opset": "21", "pads": "node"}, {"opset": "10"}):
            cases.append(Case([2], [(0, 1)], "constant", dtype, value, options=options))
    sources = list(map(rebuilt, models(cases)))
    assert len(sources) > 100
    assert all("parse_model" in source for source in sources)


def test_the_parser_builds_the_suites_models_in_every_spelling():
    spellings = {**onnx_.SPELLINGS, "opset": onnx_.opsets(newest_opset())}
    rng = random.Random(0)
    cases = []
    for one in rng.sample(suite.load(), 600):
        if one.case.shape and set(one.case.names) <= set(onnx_.CONTRACT.ops):
            options = {name: rng.choice(values) for name, values in spellings.items()}
            cases.append(one.case.but(options=tuple(sorted(options.items()))))
    sources = list(map(rebuilt, models(cases)))
    assert len(sources) > 300
    assert [source for source in sources if "parse_model" not in source] == []


def test_a_release_without_a_parser_gets_the_same_model(monkeypatch):
    monkeypatch.delattr(onnx, "parser")
    [model] = models([Case([2], [(0, 1)], value=-0.0, options={"pads": "node"})])
    assert 'op_type: "Pad"' in rebuilt(model)
