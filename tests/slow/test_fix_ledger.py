"""`check --fix` mends a model that holds a high entry of the ledger, on the real runtime."""

import re
from pathlib import Path

import numpy as np
import pytest

import padfuzz
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.model.case import flat_input
from padfuzz.model.judge import Kind
from padfuzz.store import corpus
from padfuzz.store.casefile import MAX_CELLS
from padfuzz.suite import onnx_graph
from tests.needs import needs

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
RUNTIMES = ("onnxruntime", "openvino", "tract")
WITHOUT_A_FIX = {
    "af729d",  # a ConvTranspose with output_shape on an open size, whose pads grow with that size
    "4620aa",  # every float32 MaxPool loses -inf, however it is padded
}


def high_entries():
    for backend in RUNTIMES:
        ledger = (ROOT / f"docs/ledger/{backend}.md").read_text("utf-8")
        for digest in re.findall(r"^\| high.*`(\w{6})` \|$", ledger, re.MULTILINE):
            yield pytest.param(backend, digest, id=f"{backend}-{digest}")


def with_its_value_from_a_pad(case):
    """A check makes up its own data, so a value that the bug needs has to come from the model."""
    if isinstance(case.data, str):
        return case
    (value,) = case.data
    pads = [[0, 0], [0, 0], *([n, n] for n in case.chain[0].reach)]  # which fill a window
    ops = [{"op": "pad", "pads": pads, "value": value}, *case.ops]
    return padfuzz.Case(case.shape, dtype=case.dtype, ops=ops)


def test_each_ledger_has_high_entries():
    assert {one.values[0] for one in high_entries()} == set(RUNTIMES)


@pytest.mark.parametrize(("backend", "digest"), list(high_entries()))
def test_a_high_entry_is_mended(tmp_path, backend, digest):
    needs("onnxruntime", backend)
    (entry,) = corpus.read(list(ROOT.glob(f"corpus/{backend}-*-{digest}.json")), MAX_CELLS).entries
    if entry.known.kind == Kind.OUT_OF_BOUNDS:
        pytest.skip("a check of a model does not see stray reads")
    case = with_its_value_from_a_pad(entry.known.example or entry.case)
    graph = onnx_graph.graph(case)
    (tmp_path / "model.onnx").write_bytes(graph.model)
    # Other open sizes have other pads, so the example's own is only the low end of a range.
    is_open = dict(case.options).get("shapes") == "open"
    sizes = [*case.shape[:2], *((n, n + 7 if is_open else n) for n in case.shape[2:])]
    run = padfuzz.check(
        tmp_path / "model.onnx",
        list(dict.fromkeys([backend, "onnxruntime"])),
        inputs={"x": sizes},
        fix=tmp_path / "fixed.onnx",
        out=tmp_path / "run",
        corpus=None,
    )
    if digest in WITHOUT_A_FIX:
        assert run.exit_status == 1 and any(note.startswith("No fix for") for note in run.notes)
        return
    assert run.exit_status == 0 and not run.findings
    rewrites = [note for note in run.notes if note.startswith("Rewrote")]
    if case.observe == "shape":  # only the inferred shape is wrong, so the model ships as it is
        assert rewrites == []
    else:
        assert any(backend in note for note in rewrites)
    with Runner(spec.parse(backend)) as runner:
        feeds = {"x": flat_input(case).reshape(case.shape), **graph.feeds}
        y, *_ = runner.run_model((tmp_path / "fixed.onnx").read_bytes(), feeds).arrays()
    np.testing.assert_allclose(y, padfuzz.expected(case)[0], rtol=1e-5, atol=1e-4)
