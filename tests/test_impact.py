"""What a finding says of how much it matters, and the draft that a maintainer gets."""

import json
import re
import runpy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import padfuzz
from padfuzz import Case, strategies
from padfuzz.campaign.bisect import BisectJob
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.generate import everyday
from padfuzz.model import diagnosis, edit, rewrites
from padfuzz.model.finding import Finding, Status
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending, Outcome, Stray, Tensor, reason
from padfuzz.model.signature import overwrote_memory
from padfuzz.releases import index
from padfuzz.report import working
from padfuzz.report.spellings import advice
from padfuzz.report.text import changes
from padfuzz.store import casefile, corpus
from padfuzz_backends.contract import Contract
from tests.needs import needs
from tests.user import command, plain_case, write_kernel

WRONG_LAST_CELL = "y.reshape(-1)[-1:] = 3"
FOUR_FAULTS = f"""\
if mode == 'edge' and pads and pads[-1][1] > 0: {WRONG_LAST_CELL}
if mode == 'constant' and repr(value) == '-0.0': y = y + 0
if mode == 'wrap' and not x.flags.c_contiguous: raise ValueError('needs contiguous input')
if mode == 'reflect' and not x.size: raise ValueError('is empty')"""
CASES = [
    Case([0, 2], [(0, 0), (1, 1)], "reflect"),
    Case([2], [(0, 1)], "wrap", layout="strided"),
    Case([1], [(0, 1)], value=-0.0),
    Case([1], [(0, 1)], "edge"),
]
DILATED_SAME = {"op": "max-pool", "kernel": [2], "dilations": [2], "auto_pad": "SAME_UPPER"}


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    folder = tmp_path_factory.mktemp("four")
    kernel = write_kernel(folder, FOUR_FAULTS)
    return kernel, padfuzz.check(CASES, [kernel], out=folder / "run")


def by_mode(run):
    return {finding.case.mode: finding for finding in run.findings}


def test_impact_follows_from_the_kind_and_an_everyday_example(four):
    stored = json.loads((four[1].folder / "run.json").read_text())["findings"]
    assert {f["case"]["mode"]: (f["impact"], f["example"] is not None) for f in stored} == {
        "edge": ("high", True),
        "constant": ("medium", False),  # no model pads with -0.0
        "wrap": ("medium", True),
        "reflect": ("low", False),
    }


def test_an_example_is_everyday_and_fails_in_the_same_way(four, tmp_path):
    kernel, run = four
    finding = by_mode(run)["edge"]
    example = padfuzz.load_case(run.folder / "findings" / finding.id / "example.json")
    assert example == finding.example and example.shape == (1, 16, 32, 32)
    assert [f.kind for f in padfuzz.check(example, [kernel], out=tmp_path).findings] == [
        finding.kind
    ]


def test_only_a_workaround_that_passed_is_stated(four):
    found = {mode: finding.workaround for mode, finding in by_mode(four[1]).items()}
    assert found == dict.fromkeys(found) | {"wrap": "Run it with a contiguous input."}


def test_every_report_opens_with_the_worst(four):
    run = four[1]
    titles = [by_mode(run)[mode].title for mode in ("edge", "constant", "wrap", "reflect")]
    assert titles[0] == "pad with mode=edge and a pad at the end gives wrong values"
    marks = ["mode=edge", "-0.0", "mode=wrap", "mode=reflect"]
    texts = [(run.folder / name).read_text("utf-8") for name in ("summary.md", "report.html")]
    for text in (*texts, command(run.folder, "report", ".").out):
        places = [text.index(mark) for mark in marks]
        assert places == sorted(places) and text.lower().index("impact") < places[0]


def test_known_faults_take_one_line_and_an_id_keeps_its_entry(four, tmp_path):
    kernel, run = four
    link, finding = "https://example.org/1", by_mode(run)["edge"]
    corpus.accept(run, [], tmp_path / "corpus", link)
    path = tmp_path / "corpus" / f"{finding.id}.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "note": "The last cell is 3."}))
    replayed = command(tmp_path, "replay", "-b", kernel, "--out", "replay")
    assert replayed.status == 0 and "4 known faults" in replayed.out
    assert finding.id not in replayed.out
    assert by_mode(padfuzz.load_run(tmp_path / "replay"))["edge"].example == finding.example

    assert command(tmp_path, "check", finding.id[-6:], "-b", kernel, "--out", "again").status == 0
    (again,) = padfuzz.load_run(tmp_path / "again").findings
    assert (again.id, again.status, again.link) == (finding.id, "known", link)
    assert (again.trigger, again.repro_status) == (finding.trigger, "verified")
    draft = (tmp_path / "again/findings" / finding.id / "issue.md").read_text("utf-8")
    assert draft.startswith(f"# {finding.title}\n") and link in draft
    assert "The last cell is 3." in again.notes and "The last cell" not in draft


def test_an_id_runs_on_its_own_backend_though_that_is_no_default(tmp_path):
    command(tmp_path, "check", "dask-array-wrap-refused-5e46d6", "--out", "run")
    run = padfuzz.load_run(tmp_path / "run")
    assert list(run.backends) == ["dask-array"]
    assert [(f.id[-6:], f.status) for f in run.findings] == [("5e46d6", "known")]


def test_the_id_of_a_finding_that_no_corpus_has_stays_new(four):
    kernel, run = four
    name, folder = by_mode(run)["wrap"].id, run.folder.parent
    assert command(folder, "check", name, "-b", kernel, "--out", "again").status == 1
    assert [(f.id, f.status) for f in padfuzz.load_run(folder / "again").findings] == [
        (name, "new")
    ]


def write_pool(folder):
    """A pool with two faults. Returns its backend, and a case of each."""
    (folder / "pools.py").write_text(
        "import numpy as np, padfuzz\n"
        "def pool(x, kernel, strides, pads):\n"
        "    op = dict(op='max-pool', kernel=kernel, strides=strides, pads=pads)\n"
        "    case = padfuzz.Case(x.shape, dtype=x.dtype.name, data=x.ravel().tolist(), ops=[op])\n"
        "    if pads[-1][0] and strides[-1] == 1: raise ValueError('no pad before')\n"
        "    return padfuzz.expected(case)[0] + (strides[-1] > 1)\n"
    )
    pool = {"op": "max-pool", "kernel": [2], "pads": [[1, 0]]}
    cases = [Case([1, 1, 3], ops=[{**pool, "strides": [stride]}]) for stride in (2, 1)]
    return f"max-pool:{folder / 'pools.py'}:pool", cases


def test_a_failure_that_needs_no_padding_is_marked_and_ranks_last(tmp_path):
    backend, cases = write_pool(tmp_path)
    run = padfuzz.check(cases, [backend], out=tmp_path / "run")
    marked = {f.kind: (f.impact, f.without_padding) for f in run.findings}
    assert marked == {"wrong-values": ("high", True), "refused": ("medium", False)}
    summary = (run.folder / "summary.md").read_text("utf-8")
    assert summary.index("| medium |") < summary.index("| high, not about padding |")


def test_padding_only_reports_such_a_failure_and_fails_on_the_others_alone(tmp_path):
    backend, cases = write_pool(tmp_path)
    both = padfuzz.check(cases, [backend], padding_only=True, out=tmp_path / "both")
    assert [f.kind for f in both.findings if both.fails(f)] == ["refused"]
    assert both.exit_status == 1

    (tmp_path / "case.json").write_text(casefile.dumps(cases[0]))
    assert command(tmp_path, "check", "case.json", "-b", backend).status == 1
    (tmp_path / "pyproject.toml").write_text("[tool.padfuzz]\npadding-only = true\n")
    shown = command(tmp_path, "check", "case.json", "-b", backend, "--out", "run")
    assert shown.status == 0 and "1 new finding not about padding did not fail" in shown.out
    run = padfuzz.load_run(tmp_path / "run")
    assert (run.exit_status, run.backends[backend].discrepancies.findings) == (0, 1)
    assert "<failure" not in (tmp_path / "run/junit.xml").read_text()
    assert run.fails(replace(run.findings[0], status=Status.CHANGED))


@pytest.mark.parametrize(
    ("attributes", "impact"),
    [
        ({"op": "max-pool", "auto_pad": "SAME_UPPER"}, "high"),
        ({"op": "max-pool", "ceil_mode": True}, "high"),
        ({"op": "max-pool", "auto_pad": "VALID", "ceil_mode": True}, "medium"),
        ({"op": "max-pool", "pads": [[0, 2]]}, "high"),
        ({"op": "max-pool", "pads": [[0, 3]]}, "medium"),
        ({"op": "conv", "kernel": [1], "strides": [2]}, "high"),
        ({"op": "conv", "kernel": [1], "strides": [3]}, "medium"),
        ({"op": "conv-transpose", "output_padding": [1]}, "high"),
        ({"op": "conv-transpose", "output_padding": [1], "output_shape": [64]}, "medium"),
    ],
)
def test_deprecated_and_rare_attributes_are_not_high(attributes, impact):
    case = Case([1, 16, 32], ops=[{"kernel": [3], "strides": [2], **attributes}])
    finding = Finding("a", "b", Kind.WRONG_SHAPE, None, Status.NEW, case, example=case)
    assert finding.impact == impact
    assert replace(finding, link_state="declined").impact == "medium"
    assert replace(finding, kind=Kind.WRONG_DTYPE).impact == "medium"


@pytest.mark.parametrize(
    ("outcome", "impact"),
    [
        (Outcome(Ending.OK, stray=Stray("write", "out", "after")), "high"),
        (Outcome(Ending.CRASH, "killed by SIGABRT\nfree(): invalid next size (fast)"), "high"),
        (
            Outcome(Ending.CRASH, "killed by SIGSEGV", stray=Stray("read", "input", "after")),
            "medium",
        ),
        (Outcome(Ending.CRASH, "killed by SIGABRT\nCheck failed: size > 0"), "medium"),
    ],
)
def test_a_write_out_of_bounds_is_high_without_an_example(outcome, impact):
    finding = Finding("a", "b", Kind.CRASH, None, Status.NEW, CASES[0])
    finding.overwrites_memory = overwrote_memory(outcome)
    assert finding.impact == impact


@pytest.fixture(scope="module")
def pools(tmp_path_factory):
    needs("onnxruntime")
    cases = [Case([1, 1, 2], ops=[{**DILATED_SAME, "op": op}]) for op in ("max-pool", "lp-pool")]
    cases.append(Case([1], [(0, 1)], options={"axes": "int32", "pads": "constant"}))
    run = padfuzz.check(cases, ["onnxruntime"], out=tmp_path_factory.mktemp("pools"))
    return {f.case.names[0]: (f, run.folder / "findings" / f.id) for f in run.findings}


def test_a_draft_for_a_group_can_be_filed_as_it_is(pools):
    (finding, folder), (sibling, beside) = pools["max-pool"], pools["lp-pool"]
    assert (finding.impact, sibling.group) == ("high", finding.id)
    assert finding.workaround == "Give the pads explicitly."
    draft = (folder / "issue.md").read_text("utf-8")
    assert draft.startswith(
        "# MaxPool with auto_pad=SAME_UPPER or SAME_LOWER and dilations > 1 gives"
    )
    for part in (
        "[1, 16, 30, 30] instead of [1, 16, 32, 32]",
        "pads = [1, 1]> (x)` | correct (a workaround)",
        "ceil(2 / 1) = 2",
        "= MaxPool <",
        "LpPool with auto_pad",
    ):
        assert part in draft
    assert re.search(r"onnx [\d.]+ gives the expected result", draft) and "\\x" not in draft
    assert f"../{finding.id}/issue.md" in (beside / "issue.md").read_text("utf-8")


def test_the_test_data_and_the_test_function_hold_the_right_result(pools):
    import onnx
    from onnx.reference import ReferenceEvaluator

    folder = pools["max-pool"][1]
    x, y = (
        onnx.numpy_helper.to_array(onnx.load_tensor(folder / "test_data_set_0" / name))
        for name in ("input_0.pb", "output_0.pb")
    )
    (theirs,) = ReferenceEvaluator(str(folder / "model.onnx")).run(None, {"x": x})
    assert y.tolist() == theirs.tolist() == [[[2, 1]]]
    names = runpy.run_path(str(folder / "regression.py"))
    (test,) = (value for name, value in names.items() if name.startswith("test_"))
    with pytest.raises(AssertionError, match=r"y has shape \(1, 1, 1\), expected \(1, 1, 2\)"):
        test()


def test_an_inherited_fault_is_drafted_for_its_source(pools):
    finding, folder = pools["pad"]
    draft = (folder / "issue.md").read_text("utf-8")
    assert (finding.source, pools["max-pool"][0].source) == ("onnx", "")
    assert "### Reproduction instructions" in draft and "infer_shapes" in draft
    assert "InferenceSession" not in draft


def test_a_repro_builds_the_very_model_that_was_run():
    needs("onnx-reference")
    import onnx

    with Runner(spec.parse("onnx-reference")) as runner:
        cases = [plain_case(op) for op in runner.contract.ops if op != "pad"]
        for dtype, value in (("float32", -0.0), ("float16", np.nan), ("bfloat16", 7), ("bool", 1)):
            for pads in ("constant", "node", "ints"):
                cases.append(Case([2], [(0, 1)], "constant", dtype, value, options={"pads": pads}))
        cases.append(Case([1], [(0, 1)], value=-np.inf, options={"opset": "10"}))
        sources = list(map(runner.describe, cases))
    for source in sources:
        scope = {"np": np}
        exec(f"{source.imports}\n{source.build}", scope)
        assert scope["onnx_model"] == onnx.load_from_string(source.model), source.build
        assert "\\x" not in source.build + source.setup + source.call


@pytest.mark.parametrize("op", ["pad", "conv", "conv-transpose", "max-pool", "average-pool"])
@settings(max_examples=40)
@given(data=st.data())
def test_the_worked_formula_ends_at_the_oracles_size(op, data):
    case = data.draw(strategies.cases(ops=[op], classes=["ordinary"]))
    assume(len(case.chain) == 1 and case.shape)
    lines = working.lines(Trial(case, Outcome(Ending.REFUSED), Kind.REFUSED), case.names)
    axis = int(re.search(r"axis (\d+)", lines[0])[1])
    sizes = [line for line in lines if line.startswith("  output =") or "without it" in line]
    assert int(sizes[-1].split()[-1]) == case.padded_shape[axis]


@pytest.mark.parametrize(
    ("op", "line"),
    [
        ({"op": "pad", "pads": [[0, 0], [0, 0], [1, 0]], "mode": "wrap"}, "x[0, 0, 2] = 3"),
        ({"op": "max-pool", "kernel": [3], "pads": [[1, 1]]}, "max(1, 2) = 2"),
        ({"op": "average-pool", "kernel": [3], "pads": [[1, 1]]}, "0.5 * 1 + 0.5 * 2 = 1.5"),
        ({"op": "conv", "kernel": [3], "pads": [[1, 1]], "bias": True}, "2 * 1 + 3 * 2 + 5 = 13"),
    ],
)
def test_the_first_wrong_cell_is_worked_out(op, line):
    case = Case([1, 1, 3], ops=[op])
    y = padfuzz.expected(case)[0] + 1
    trial = Trial(case, Outcome(Ending.OK, y=Tensor(y.shape, "float32", y.tobytes())))
    trial.kind = Kind.WRONG_VALUES
    assert working.lines(trial, case.names)[-1] == f"y[0, 0, 0] = {line}"


def test_a_worked_cell_keeps_every_digit():
    case = Case([1], [(0, 1)], "edge", "int32", data=[2**24 + 1])
    y = Tensor((2,), "int32", np.int32([2**24, 2**24]).tobytes())
    trial = Trial(case, Outcome(Ending.OK, y=y), Kind.WRONG_VALUES)
    assert working.lines(trial, case.names)[-1] == "y[0] = x[0] = 16777217"


@settings(max_examples=100)
@given(strategies.cases())
def test_any_case_can_be_grown_and_rewritten(case):
    contract = Contract("", ops=case.names)
    for other in (*everyday.larger(case), *everyday.stretched(case)):
        assert other.names == case.names and not other.validation_error()
        for touch in everyday.TOUCHES:
            assert all(one.names == case.names for one in everyday.affordable(touch(other)))
    for way in rewrites.equivalents(case, contract):
        assert padfuzz.expected(way.case)[0].shape == padfuzz.expected(case)[0].shape
    assert all("pad" not in other.names for other in rewrites.unpadded(case))


def test_a_mistake_that_leaves_the_wrong_cells_open_does_not_predict_them():
    def fit(size, cells):
        pool = {"op": "average-pool", "kernel": [2], "dilations": [2], "pads": [[1, 1]]}
        case = Case([1, 1, size], ops=[{**pool, "count_include_pad": True}])
        y = Tensor((1, 1, size), "float32", np.float32(cells).tobytes())
        trial = Trial(case, Outcome(Ending.OK, "", y), Kind.WRONG_VALUES)
        return diagnosis.by_id("average-pool/count_include_pad-ignored").fit(trial)

    assert fit(2, [2, 1]) is diagnosis.Fit.EXACT
    # Its window holds only padding, so no divisor could make 1 of it.
    assert fit(1, [1]) is diagnosis.Fit.ALLOWS


def test_a_workaround_that_drops_ceil_mode_says_so():
    case = Case([1, 1, 4], ops=[{"op": "max-pool", "kernel": [3], "ceil_mode": True}])
    way = next(rewrites.equivalents(case, Contract("", ops=case.names)))
    assert advice(way, case).startswith("Leave ceil_mode out")


def test_another_dtype_holds_at_both_ends_of_a_quantised_chain():
    ops = [{"op": "dequantise"}, {"op": "average-pool", "kernel": [1]}, {"op": "quantise"}]
    other = edit.with_dtype(Case([1, 1, 1], dtype="uint8", ops=ops), "int8")
    assert padfuzz.expected(other)[0].dtype == "int8"


def test_a_changed_case_shows_what_differs():
    case = plain_case("max-pool")
    other = Case(case.shape, data="mixed", ops=[{**case.ops[0], "kernel": [3, 3]}])
    assert changes(case, other) == "kernel 3,3 (not 2,3)"


@pytest.mark.parametrize(
    "message",
    [
        "Fail: [ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while running Pad "
        "node. Name:'' Status Message: Batch size is zero",
        "RuntimeError: from a.cpp:1:\nBatch size is zero.\n\nSummary:\n-- Failed for: Pad",
        "TractError: running pass\n\nCaused by:\n    0: at node 1\n    1: Batch size is zero",
        "InvalidArgumentError: {{function_node __wrapped__Pad}} Batch size is zero [Op:Pad] name:",
        "InvalidArgumentError: {{function_node f}} Batch size is zero.\n [[{{node p}}]] [Op:f]",
        "InternalError: Check failed: (n > 0) is false: Batch size is zero\n# from tvm import ir",
        "InvalidGraph: [ONNXRuntimeError] : 10 : INVALID_GRAPH : This is an invalid model. "
        "Batch size is zero",
    ],
)
def test_a_title_quotes_the_reason_of_an_error(message):
    assert reason(message) == "Batch size is zero"


def test_bisect_records_the_first_bad_release_in_the_entry_and_its_draft(tmp_path, monkeypatch):
    kernels = {}
    for release, mistake in {"1.0": "pass", "1.1": WRONG_LAST_CELL, "1.2": WRONG_LAST_CELL}.items():
        (tmp_path / release).mkdir()
        kernels[release] = write_kernel(tmp_path / release, mistake)
    run = padfuzz.check(CASES[-1], [kernels["1.2"]], out=tmp_path / "run")
    run.backends[kernels["1.2"]].name = "numpy"
    ((name, _),) = corpus.accept(run, [], tmp_path / "corpus")
    monkeypatch.setattr(index, "between", lambda *_: list(kernels))
    monkeypatch.setattr(BisectJob, "_open", lambda _, release: Runner(spec.parse(kernels[release])))
    span = ("--from", "1.0", "--to", "1.2")
    assert command(tmp_path, "bisect", name, "-b", "numpy", *span, "--out", "out").status == 1
    (entry,) = corpus.read([tmp_path / "corpus"]).entries
    assert entry.known.first_bad == "1.1"
    draft = (tmp_path / "out/findings" / name / "issue.md").read_text("utf-8")
    assert "The first bad release is 1.1" in draft
