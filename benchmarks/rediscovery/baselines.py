"""The cases that other ways of testing would run, read from the packages that ship them."""

import importlib
import importlib.util
import sys
import tempfile
import types
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hypothesis
import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from padfuzz.execute.budget import Budget
from padfuzz.execute.reference import unoptimised_onnxruntime
from padfuzz.model import oracle, spelling
from padfuzz.model.case import Case
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.survey import SitePlan
from padfuzz.store.casefile import MAX_CELLS
from padfuzz_backends.contract import DTYPES

PLAIN_EXAMPLES = 2000


def collect(seed: int) -> dict[str, list[Case]]:
    sources = {"OpInfo": opinfo(), "ONNX tests": node_tests(), "Plain loop": plain_loop(seed)}
    return {name: list(dict.fromkeys(cases)) for name, cases in sources.items()}


def opinfo() -> Iterator[Case]:
    """The samples of F.pad in each CPU dtype, and backward too in the one that gradcheck uses."""
    if importlib.util.find_spec("expecttest") is None:
        # torch's test helpers import it for a base class, which the samples do not use.
        stand_in: Any = types.ModuleType("expecttest")
        stand_in.TestCase = unittest.TestCase
        sys.modules["expecttest"] = stand_in
    from torch.testing._internal.common_methods_invocations import op_db

    for op in (op for op in op_db if op.name == "nn.functional.pad"):
        dtypes = {str(dtype).removeprefix("torch."): dtype for dtype in op.supported_dtypes("cpu")}
        for dtype in (dtype for dtype in DTYPES if dtype in dtypes):
            for sample in op.sample_inputs("cpu", dtypes[dtype]):
                case = _torch_case(tuple(sample.input.shape), dtype, *sample.args, **sample.kwargs)
                yield case
                if dtype == "float64":
                    yield case.but(observe="gradient")


def _torch_case(
    shape: tuple[int, ...], dtype: str, pad: list[int], mode: str = "constant", value: float = 0
) -> Case:
    pads = [(0, 0)] * (len(shape) - len(pad) // 2) + list(zip(pad[::2], pad[1::2]))[::-1]
    return Case(shape, pads, spelling.mode(mode), dtype, bool(value) if dtype == "bool" else value)


def node_tests() -> Iterator[Case]:
    """The backend tests of Pad. With their inputs made constant, padfuzz reads them as models."""
    from onnx import numpy_helper
    from onnx.backend.test.case import node

    # Importing it registers its tests; collect_testcases would build every operator's.
    importlib.import_module("onnx.backend.test.case.node.pad")
    with tempfile.TemporaryDirectory() as folder:
        for test in node._NodeTestCases:  # noqa: SLF001 (collect_testcases builds them all)
            graph = test.model.graph
            (inputs, _) = test.data_sets[0]
            for slot, array in zip(graph.input, inputs):
                graph.initializer.append(numpy_helper.from_array(np.asarray(array), slot.name))
            path = Path(folder, f"{test.name}.onnx")
            path.write_bytes(test.model.SerializeToString())
            source = OnnxSource(path, unoptimised_onnxruntime(Budget()), MAX_CELLS)
            for sized in (one for site in SitePlan(source, {}).planned for one in site.tests):
                yield from (case.but(options=()) for case in sized.test.cases())


def plain_loop(seed: int) -> Iterator[Case]:
    """The shapes, pads and modes of a Hypothesis test that keeps to what torch accepts."""
    cases = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=PLAIN_EXAMPLES,
        deadline=None,
        database=None,
        derandomize=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.data())
    def draw(data: st.DataObject) -> None:
        shape = data.draw(hnp.array_shapes(min_dims=3, max_dims=5, max_side=5))
        mode: Any = data.draw(st.sampled_from(["constant", "reflect", "edge", "wrap"]))
        sides = [st.integers(0, n - 1) for n in shape[2:]]
        pads = [(0, 0), (0, 0), *(data.draw(st.tuples(side, side)) for side in sides)]
        case = Case(shape, pads, mode)
        # So to judge by the oracle is to compare with numpy.pad.
        assert np.array_equal(np.pad(case.input(), pads, mode), oracle.expected(case)[0])
        cases.append(case)

    draw()
    return iter(cases)
