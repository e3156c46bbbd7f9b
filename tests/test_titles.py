"""A title names the conditions that a failure was seen to need, and the table shows the runs."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings

import padfuzz
from padfuzz import Case, strategies
from padfuzz.campaign.writeup import Writer
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.generate import variations
from padfuzz.model.judge import judge
from padfuzz.model.outcome import Ending, FilledScript, Outcome, Tensor
from padfuzz.report import attributes, details, literal, text, words
from padfuzz.report.conditions import Experiments, Tried
from padfuzz.triage.fault import Fault
from padfuzz_backends.contract import Contract, limit
from tests.needs import needs
from tests.user import write_kernel

POOL = """\
import numpy as np, padfuzz
def pool(x, kernel, strides, pads):
    op = dict(op='max-pool', kernel=kernel, strides=strides, pads=pads)
    case = padfuzz.Case(x.shape, dtype=x.dtype.name, data=x.ravel().tolist(), ops=[op])
    return padfuzz.expected(case)[0] + ({})
"""


def only_finding(case, backend, folder):
    (finding,) = padfuzz.check(case, [backend], out=folder / "run").findings
    return finding


@pytest.mark.parametrize(
    ("fault", "needed"),
    [
        ("mode in ('edge', 'wrap')", "mode=edge or wrap"),
        ("x.dtype.name in ('int8', 'uint8')", "int8 or uint8 data"),
        ("mode == 'edge' and x.shape[-1] < 4", "mode=edge and a small input"),
    ],
)
def test_a_condition_is_as_wide_as_the_runs_show(tmp_path, fault, needed):
    kernel = write_kernel(tmp_path, f"if x.ndim and {fault}: raise ValueError('no')")
    finding = only_finding(Case([2], [(0, 1)], "edge", "int8"), kernel, tmp_path)
    assert finding.title == f'pad with {needed} fails with "ValueError: no"'


@pytest.mark.parametrize(
    ("fault", "needed"),
    [
        ("max(strides) > 1", "stride > 1"),
        ("max(strides) > 1 and max(kernel) == 1", "stride > 1 and kernel size 1"),
        ("max(strides) > 1 and len(kernel) == 1", "stride > 1 and a 1-D kernel"),
    ],
)
def test_a_leftover_of_shrinking_is_named_only_if_it_is_needed(tmp_path, fault, needed):
    (tmp_path / "pools.py").write_text(POOL.format(fault))
    case = Case([1, 1, 3], ops=[{"op": "max-pool", "kernel": [1], "strides": [2]}])
    finding = only_finding(case, f"max-pool:{tmp_path / 'pools.py'}:pool", tmp_path)
    assert finding.title.endswith(f" with {needed} gives wrong values")


@pytest.mark.parametrize(
    ("fault", "needed"),
    [
        ("x.shape[2] != x.shape[3]", "a non-square input"),
        ("x.shape[3] == 1", "a 2-D kernel and a small input"),
    ],
)
def test_a_non_square_input_is_named_only_if_a_large_one_fails_too(tmp_path, fault, needed):
    (tmp_path / "pools.py").write_text(POOL.format(f"x.ndim == 4 and {fault}"))
    case = Case([1, 1, 2, 1], ops=[{"op": "max-pool", "kernel": [1, 1]}])
    with Runner(spec.parse(f"max-pool:{tmp_path / 'pools.py'}:pool")) as runner:
        trial = runner.trial(case)
        title = Writer(runner).finding(Fault("a", trial.kind, trial), []).title
    assert title.endswith(f" with {needed} gives wrong values")


def test_after_a_pad_a_title_says_whose_pads_it_means():
    def words_for_pads(*ops):
        found = attributes.attributes(Case([1, 1, 3], ops=ops), Contract("a source"))
        return [one.words for subject, one in found.items() if subject.name == "pads"]

    pad = {"op": "pad", "pads": [(0, 0), (0, 0), (1, 1)]}
    pool = {"op": "max-pool", "kernel": [2], "pads": [(0, 1)]}
    assert words_for_pads(pool) == ["pads"]
    assert words_for_pads(pad, pool) == ["nonzero pads", "the window's own pads"]


def test_a_dilation_that_only_lengthens_the_window_is_not_named():
    needs("onnx-reference")
    op = {"op": "average-pool", "kernel": [2], "strides": [3], "dilations": [2], "ceil_mode": True}
    with Runner(spec.parse("onnx-reference")) as runner:
        trial = runner.trial(Case([1, 1, 1], ops=[op]))
        title = Writer(runner).finding(Fault("a", trial.kind, trial), []).title
    assert "ceil_mode" in title and "dilations" not in title


@pytest.mark.slow
def test_auto_pad_is_named_if_explicit_pads_fail_in_another_way():
    needs("tract")
    case = Case([1, 1, 1, 1], ops=[{"op": "max-pool", "kernel": [1, 2], "auto_pad": "VALID"}])
    with Runner(spec.parse("tract")) as runner:
        trial = runner.trial(case)
        title = Writer(runner).finding(Fault("a", trial.kind, trial), []).title
    assert "auto_pad=VALID" in title and "crashes" in title


def test_a_value_that_fails_in_another_way_is_not_listed(tmp_path):
    fault = "if mode == 'edge': y = y + 1\nif mode == 'wrap': y = y[None]"
    finding = only_finding(Case([2], [(0, 1)], "edge"), write_kernel(tmp_path, fault), tmp_path)
    assert finding.title == "pad with mode=edge gives wrong values"


def test_a_diagnosis_that_misses_a_variation_is_not_stated():
    needs("onnxruntime")
    op = {"op": "max-pool", "kernel": [2], "strides": [2], "auto_pad": "VALID"}
    mistake = "max-pool/valid-as-same_upper"  # it gives this case's shape, as do others
    with Runner(spec.parse("onnxruntime")) as runner:
        trial = runner.trial(Case([1, 1, 1], ops=[op]))
        fault = Fault("a", trial.kind, trial, mistake)
        finding = Writer(runner).finding(fault, [], probe=False)
    assert fault.predicts(trial)
    assert "SAME" not in finding.summary and "VALID" not in finding.title
    assert not details.diagnosis(finding)


def test_a_title_says_that_a_later_opset_passes(tmp_path):
    needs("onnx-reference")
    op = {"op": "max-pool", "kernel": [1], "strides": [2], "ceil_mode": True}
    finding = only_finding(Case([1, 1, 2], ops=[op], observe="shape"), "onnx-reference", tmp_path)
    assert "an opset below 22" in finding.title
    assert finding.outcome == "infers shape [1, 1, 2], but gives [1, 1, 1] when it runs the model"


def test_a_title_names_the_optimiser_if_a_lower_level_fails_too(tmp_path):
    needs("onnxruntime")
    ops = [{"op": "dequantise"}, {"op": "average-pool", "kernel": [1]}, {"op": "quantise"}]
    case = Case([1, 1, 1], dtype="uint8", ops=ops, options={"defaults": "written"})
    assert "and optimisations on fails" in only_finding(case, "onnxruntime", tmp_path).title


def test_a_crash_that_an_earlier_variation_caused_is_not_shown(tmp_path):
    fault = (
        "import os\n"
        "if mode == 'edge': os.environ['DAMAGED'] = '1'; y = y + 1\n"
        "if mode == 'constant' and 'DAMAGED' in os.environ: os.abort()"
    )
    with Runner(spec.parse(write_kernel(tmp_path, fault))) as runner:
        trial = runner.trial(Case([2], [(0, 1)], "edge"))
        finding = Writer(runner).finding(Fault("a", trial.kind, trial), [])
    outcomes = [row.outcome for row in finding.variations if "constant" in str(row.lines)]
    assert outcomes == ["correct"]


def test_a_workaround_has_to_pass_on_data_of_both_signs(tmp_path):
    fault = "if not x.flags.c_contiguous: raise ValueError('no')\nif (x < 0).any(): y = y * 0"
    case = Case([2], [(0, 1)], "wrap", layout="strided")
    run = padfuzz.check(case, [write_kernel(tmp_path, fault)], out=tmp_path / "run")
    assert [f.workaround for f in run.findings if f.kind == "refused"] == [None]


def test_a_row_pasted_into_the_repro_gives_its_outcome(tmp_path):
    needs("onnx-reference")
    op = {"op": "max-pool", "kernel": [1], "auto_pad": "SAME_UPPER"}
    finding = only_finding(Case([1, 1, 1], ops=[op]), "onnx-reference", tmp_path)
    assert "auto_pad=SAME_UPPER or SAME_LOWER" in finding.title
    rows = [row for row in finding.variations if len(row.lines) == 1]
    assert {row.fails for row in rows} == {True, False}
    (node,) = (line.strip() for line in finding.repro.splitlines() if "= MaxPool <" in line)
    for row in (rows[0], rows[-1]):
        script = finding.repro.replace(node, row.lines[0])
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        assert ("IndexError" in done.stderr, done.returncode) == (row.fails, int(row.fails))


def test_a_mode_has_the_name_that_the_library_gives_it(tmp_path):
    needs("torch-cpu")
    finding = only_finding(Case([1, 1], [(0, 0), (1, -1)], "wrap"), "torch-cpu", tmp_path)
    draft = (tmp_path / "run/findings" / finding.id / "issue.md").read_text("utf-8")
    assert finding.title.startswith("F.pad with mode=circular")
    assert "wrap" not in draft.replace(finding.id, "") and "cell" not in draft


def test_a_dtype_is_never_taken_for_the_name_of_a_mode():
    source = FilledScript(call='y = pad(x, np.dtype("float32").type(1), mode="edge")')
    assert literal.own_name(source, FilledScript(call="y = x")) == "edge"


def test_a_call_that_the_library_may_refuse_is_not_called_valid():
    case = Case([1], [(0, 1)], "edge")
    strict = Contract("its docs")
    lenient = Contract("its docs", may_refuse=[limit(["pad"], "its docs", mode="edge")])
    trial = judge(case, Outcome(Ending.OK, y=Tensor.of(np.zeros(2, "float32"))), strict)
    assert words.why(trial, strict).startswith("The call is valid")
    assert words.why(trial, lenient).startswith("An error would be acceptable")


def test_a_line_that_is_taken_out_is_shown():
    assert literal.changes("a\nb\nd", "a\nd\ne") == (["e"], ["b"])


def test_a_new_line_is_given_its_place():
    assert literal.changes("a\nd", "a\nb\nd").lines == ["b", "# goes just before: d"]
    assert literal.changes("a\nd", "b\nc\nd").lines == ["b", "c", "# in place of: a"]
    fewer = literal.changes("a\nb\nd", "c\nd")
    assert fewer.lines == ["c", "# in place of the 2 lines from: a"]


@settings(max_examples=60)
@given(strategies.cases())
def test_any_case_has_variations_of_its_own_operators(case):
    contract = Contract("", ops=case.names)
    for other in variations.of(case, contract):
        assert other.names == case.names and not other.validation_error()
        assert attributes.attributes(other, contract)


@pytest.mark.parametrize(
    ("fault", "window", "needed"),
    [
        ("strides[-1] > kernel[-1]", {"strides": [2]}, "a stride larger than the window"),
        (
            "x.shape[-1] + sum(pads[-1]) == kernel[-1]",
            {"kernel": [3]},
            "an output axis of length 1",
        ),
    ],
)
def test_a_relation_between_numbers_is_named_if_it_is_needed(tmp_path, fault, window, needed):
    (tmp_path / "pools.py").write_text(POOL.format(fault))
    case = Case([1, 1, 3], ops=[{"op": "max-pool", "kernel": [1], **window}])
    with Runner(spec.parse(f"max-pool:{tmp_path / 'pools.py'}:pool")) as runner:
        trial = runner.trial(case)
        title = Writer(runner).finding(Fault("a", trial.kind, trial), []).title
    assert title.endswith(f" {needed} gives wrong values")
    assert "stride > 1" not in title and "kernel size 1" not in title


@pytest.mark.parametrize(
    ("fault", "fill", "needed"),
    [
        ("value < 0", -1, "a constant value that is negative"),
        ("abs(value) >= 2**31", 2**32 + 1, "a constant value that is outside the range of int32"),
        ("value == -1", -1, "a constant value of -1"),
    ],
)
def test_a_fill_is_named_by_what_the_failing_ones_share(tmp_path, fault, fill, needed):
    kernel = write_kernel(tmp_path, f"if mode == 'constant' and {fault}: raise ValueError('no')")
    with Runner(spec.parse(kernel)) as runner:
        trial = runner.trial(Case([2], [(0, 1)], "constant", "int64", value=fill))
        title = Writer(runner).finding(Fault("a", trial.kind, trial), []).title
    assert f"{needed} " in title


def test_the_repro_of_a_shape_that_is_unlike_the_outputs_runs_the_model(tmp_path):
    needs("onnx-reference")
    op = {"op": "max-pool", "kernel": [1], "strides": [2], "ceil_mode": True}
    finding = only_finding(Case([1, 1, 2], ops=[op], observe="shape"), "onnx-reference", tmp_path)
    assert "a last window that starts past the input" in finding.title
    assert "evaluator.run(" in finding.repro
    assert finding.repro_output.endswith("(1, 1, 2), and the output has shape (1, 1, 1)")


def test_a_title_is_escaped_only_where_markdown_would_act():
    title = "aten._pad fails with 'a >= 0 && b <= c'"
    assert text.plain(title) == title
    assert text.plain("<b> &amp; _a_") == r"\<b> \&amp; _a\_"


def test_a_failure_of_another_bug_does_not_take_a_condition_from_a_title(tmp_path):
    (tmp_path / "pools.py").write_text(POOL.format("x.shape[1] > 1 or x.shape[2] > 8"))
    shapes = ([1, 2, 1], [1, 1, 1], [1, 1, 13])
    with Runner(spec.parse(f"max-pool:{tmp_path / 'pools.py'}:pool")) as runner:
        own, passing, long_axis = runner.trials(
            [Case(shape, ops=[{"op": "max-pool", "kernel": [1]}]) for shape in shapes]
        )
        for is_anothers, named in ((True, ["several channels"]), (False, [])):
            tried = [Tried(own.case, passing), Tried(own.case, long_axis, is_anothers)]
            conditions = Experiments(own, tried, runner.contract).conditions(runner.describe)
            assert [one.words for one in conditions] == named


def test_a_pad_on_an_early_axis_is_named_if_a_later_one_passes(tmp_path):
    kernel = write_kernel(tmp_path, "if any(map(any, pads[:-2])): raise ValueError('no')")
    finding = only_finding(Case([2, 2, 2], [(0, 1), (0, 0), (0, 0)], "edge"), kernel, tmp_path)
    assert finding.title.startswith("pad with a pad on an axis before the last two fails")


def test_torch_is_not_said_to_give_onnxs_indices(tmp_path):
    needs("onnx-reference", "onnxruntime", "torch-cpu")
    case = Case([1, 2, 1], ops=[{"op": "max-pool", "kernel": [1], "indices": True}])
    finding = only_finding(case, "onnx-reference", tmp_path)
    assert [name.split()[0] for name in finding.confirmed_by] == ["onnxruntime"]


def test_the_page_of_a_window_is_that_of_its_number_of_axes():
    case = Case([1, 1, 2], ops=[{"op": "max-pool", "kernel": [1]}])
    contract = Contract("", ops=case.names, pages={"max-pool": "docs/MaxPool2d.html"})
    trial = judge(case, Outcome(Ending.OK, y=Tensor.of(np.zeros((1, 1, 2), "float32"))), contract)
    assert words.why(trial, contract).endswith("docs/MaxPool1d.html")
