"""The status of `check MODEL`, on real runtimes and on runtimes with a planted fault."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import padfuzz
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from tests.needs import needs
from tests.onnx_models import BORDER, RIGHT, RIGHT_ON_ONNXRUNTIME, SAME, Y, save
from tests.user import command

_RUNTIME = """\
import numpy as np, onnx, onnxruntime as ort


def run(model, inputs):
    graph, options = onnx.load_from_string(model).graph, ort.SessionOptions()
    ops, x = [node.op_type for node in graph.node], next(iter(inputs.values()))
    sizes = [dim.dim_value for dim in graph.input[0].type.tensor_type.shape.dim]
    options.intra_op_num_threads = 1
    y, *rest = ort.InferenceSession(model, options).run(None, inputs)
{mistake}
    return [y, *rest]
"""
POOL = f"(float[1, 2, h, w] x) => {Y} {{ y = MaxPool <{SAME}, strides = [2, 2]> (x) }}"
# No case has some sizes open and others fixed, so only the model's own nodes show this.
ODD_WIDTHS = "if any(sizes) and not all(sizes) and x.shape[3] % 2: y = y[..., 1:]"


@pytest.fixture(autouse=True)
def onnxruntime():
    needs("onnxruntime")


def runtime(folder, mistake):
    path = folder / "runtime.py"
    path.write_text(_RUNTIME.format(mistake=textwrap.indent(mistake, "    ")), encoding="utf-8")
    return f"onnx:{path}:run"


def check(folder, *args):
    done = command(folder, "check", *args, "--out", "run")
    return done, padfuzz.load_run(folder / "run")


def test_right_models_are_green_with_every_site_tested(tmp_path):
    models = {**RIGHT, **RIGHT_ON_ONNXRUNTIME}
    paths = [save(tmp_path, graph, opset, name) for name, (graph, opset, _) in models.items()]
    run = padfuzz.check(paths, ["onnxruntime"], out=tmp_path / "run", corpus=None)
    assert run.exit_status == 0 and all(site.tested for site in run.sites)
    assert [site.op for site in run.sites] == [op for *_, ops in models.values() for op in ops]
    assert {site.op for site in run.sites if site.why} == {"GridSample", "DeformConv"}
    assert sum(" run whole" in note and "agrees" in note for note in run.notes) >= len(models) - 1
    summary = (tmp_path / "run/summary.md").read_text("utf-8")
    assert "| y | CenterCropPad | passing |" in summary and "no oracle" in summary


def test_a_fault_names_its_sizes_and_is_known_only_on_the_nodes_that_were_accepted(tmp_path):
    backend, path = runtime(tmp_path, ODD_WIDTHS), save(tmp_path, POOL)
    done, run = check(tmp_path, path, "-b", backend, "--input", "x=1,2,8,8:20")
    (finding,) = run.findings
    assert done.status == 1 and (finding.kind, finding.repro_status) == ("wrong-shape", "verified")
    (node,) = finding.affects
    assert (node.failing, node.passing) == (["x=1,2,8,9"], ["x=1,2,8,8", "x=1,2,8,20"])
    assert node.pattern.endswith("it fails where w is odd (tried 8 to 15).")
    assert "[1, 2, 4, 4], and ONNX Runtime" in node.whole
    assert node.whole.endswith("a difference reaches the outputs.")

    assert "added as" in command(tmp_path, "accept", "run").out
    assert "already in" in command(tmp_path, "accept", "run").out
    done, run = check(tmp_path, path, "-b", backend)
    assert (done.status, run.sites[0].verdicts) == (0, {backend: "known"})
    other = save(tmp_path, POOL.replace("[2, 2]", "[1, 2]"), name="other")
    done, run = check(tmp_path, path, other, "-b", backend)
    assert (done.status, run.sites[1].verdicts) == (1, {backend: "changed"})

    runtime(tmp_path, "pass")
    assert subprocess.call([sys.executable, "-c", finding.repro], cwd=tmp_path) == 0


def test_a_site_that_a_named_runtime_declines_is_a_finding(tmp_path):
    backend = runtime(tmp_path, "if 'MaxPool' in ops: raise NotImplementedError('no pools')")
    done, run = check(tmp_path, save(tmp_path, POOL), "-b", f"onnxruntime,{backend}")
    assert done.status == 1 and run.sites[0].verdicts == {"onnxruntime": "passing", backend: "new"}
    assert "no pools" in run.findings[0].summary and run.findings[0].repro_status == "verified"


@pytest.mark.parametrize(
    ("mistake", "kind"),
    [
        ("import os; os.abort()", "crash"),
        ("y = y.astype(float)", "wrong-dtype"),
        ("y[0, 1, 2, 3] += 1", "wrong-values"),
    ],
)
def test_the_repro_of_a_probe_is_verified(tmp_path, mistake, kind):
    backend = runtime(tmp_path, f"if any(sizes) and not all(sizes): {mistake}")
    _, run = check(tmp_path, save(tmp_path, POOL), "-b", backend, "--input", "x=1,2,8,8:9")
    (finding,) = run.findings
    assert (finding.kind, finding.repro_status) == (kind, "verified")
    assert finding.id in run.sites[0].shown


def test_the_documented_onnx_adapter_takes_cases_and_models(tmp_path):
    page = (Path(__file__).parents[1] / "docs/extending.md").read_text("utf-8")
    file = tmp_path / "padfuzz_evaluator.py"
    file.write_text(re.search(rf"```python\n(# {file.name}.*?)```", page, re.DOTALL)[1], "utf-8")
    backend = f"{file}:Evaluator"
    with Runner(spec.parse(backend)) as runner:
        trial = runner.trial(padfuzz.Case([3], [[1, 2]]))
    assert (trial.outcome.ending, trial.kind) == ("ok", None)
    model = save(tmp_path, f"(float[1, 2, 5, 5] x) => {Y} <{BORDER}> {{ y = Pad (x, p) }}")
    done, run = check(tmp_path, model, "-b", backend)
    assert done.status == 0
    assert any(" run whole" in note and "agrees" in note for note in run.notes)


def test_runtimes_that_are_each_sound_must_agree(tmp_path):
    graph = """(float[4] x) => (float[?] y) <int64[2] p = {-1, 2}>
    { y = Pad <mode = "wrap"> (x, p) }"""
    path, backend = save(tmp_path, graph), runtime(tmp_path, "y = np.pad(x, (0, 2), 'wrap')[1:]")
    assert check(tmp_path, path, "-b", backend)[0].status == 0
    done, run = check(tmp_path, path, "-b", f"onnxruntime,{backend}")
    assert done.status == 1 and [finding.kind for finding in run.findings] == ["divergent"]
    assert "allows both" in run.findings[0].summary


def test_runtimes_are_compared_with_each_other_where_there_is_no_oracle(tmp_path):
    backend = runtime(tmp_path, "y[0, 0, 0, 0] = 0")
    done, run = check(
        tmp_path, save(tmp_path, *RIGHT["sampled"][:2]), "-b", f"{backend},onnxruntime"
    )
    assert done.status == 1 and run.sites[0].verdicts == {backend: "new", "onnxruntime": "passing"}
    assert "no oracle" in run.sites[0].why


def test_the_whole_model_is_run_for_what_no_site_shows_and_for_what_it_hides(tmp_path):
    graph = f"""(float[1, 2, 6, 6] x) => {Y} <{BORDER}, float k = {{2}}>
    {{ a = Pad (x, p)   y = Mul (a, k) }}"""
    wrong = save(tmp_path, graph, name="wrong")
    backend = runtime(
        tmp_path, "if 'Mul' in ops: y[..., 0] = 5\nif 'GridSample' in ops[-1:]: y += 1"
    )
    graph = f"""(float[1, 2, 5, 6] x, float[1, 4, 4, 2] grid) => {Y}
    {{ a = GridSample (x, grid)   y = Sub (a, a) }}"""
    done, run = check(tmp_path, wrong, save(tmp_path, graph, name="masked"), "-b", backend)
    whole, masked = run.findings
    assert (
        done.status == 1 and "by up to 5 " in whole.summary and "No padding site" in whole.summary
    )
    assert masked.affects[0].whole.endswith("does not reach the outputs.")
    assert (whole.impact, masked.impact) == ("high", "medium")


def test_a_site_that_a_named_backend_did_not_run_is_not_green(tmp_path):
    graph = """(float[1, 1, 4] x, int64[6] q) => (float[?, ?, ?] z)
    <int64[6] p = {0, 0, 1, 0, 0, 1}>
    { y = Pad (x, p)   m = MaxPool <kernel_shape = [2], pads = [1, 0]> (y)   z = Pad (m, q) }"""
    done, run = check(tmp_path, save(tmp_path, graph), "-b", "numpy")
    sites = [(site.node, site.op, site.tested) for site in run.sites]
    assert sites == [("y", "Pad", True), ("m", "MaxPool", False), ("z", "Pad", False)]
    assert done.status == 2 and "z: pads: it depends on the input 'q'" in done.err
    assert "1 of 3 sites tested" in done.out and "m: not run on numpy" in done.err
    assert "Padding sites" in (tmp_path / "run/report.html").read_text()
    assert check(tmp_path, save(tmp_path, POOL), "-b", "numpy,onnxruntime")[0].status == 3


def test_a_bad_model_does_not_stop_the_others_and_a_name_stays_text(tmp_path):
    graph = f"""(float[1, 1, 4, 4] x) => {Y} <{BORDER}> {{ ["<b>|[red]"] a = Pad (x, p)
    y = MaxPool <kernel_shape = [2, 2], auto_pad = "SAME"> (a) }}"""
    (tmp_path / "cut.onnx").write_bytes(save(tmp_path, graph).read_bytes()[:60])
    done, run = check(tmp_path, "cut.onnx", "model.onnx", "-b", "onnxruntime")
    assert done.status == 2 and [site.tested for site in run.sites] == [True, False]
    assert "cut.onnx: it is cut short" in done.err and "'SAME' is not one of" in done.err
    assert "<b>|[red]" in done.out and "<b>|" not in (tmp_path / "run/report.html").read_text(
        "utf-8"
    )
    assert r"| \<b>\|[red] | Pad |" in (tmp_path / "run/summary.md").read_text("utf-8")


PADDED = f"(float[1, 3, 6, 6] x) => (float[?, ?, ?, ?] pool) <{BORDER}>"


def test_a_fault_that_a_case_shows_is_shrunk_and_named_and_then_known(tmp_path):
    pool = 'MaxPool <kernel_shape = [3, 3], dilations = [2, 2], auto_pad = "SAME_UPPER"> (y)'
    path = save(tmp_path, f"{PADDED} {{ y = Pad (x, p)   pool = {pool} }}")
    done, run = check(tmp_path, path, "-b", "onnxruntime")
    assert done.status == 1 and all(site.tested for site in run.sites)
    (finding,) = run.findings
    assert finding.diagnosis == "same-forgets-dilation" and "'pool'" in finding.summary
    assert "proves nothing, since both get this site wrong" in finding.affects[0].whole
    assert finding.impact == "high" and finding.ledger.backend == "onnxruntime"
    assert f"padfuzz check {finding.ledger.id} " in (tmp_path / "run/summary.md").read_text("utf-8")
    command(tmp_path, "accept", "run")
    assert check(tmp_path, path, "-b", "onnxruntime")[0].status == 0
    # A runtime that is right must not be blamed for differing from ONNX Runtime.
    done, run = check(tmp_path, path, "-b", "onnx-reference", "--corpus", "none")
    assert not any("whole model" in finding.summary for finding in run.findings)


@pytest.mark.slow
def test_an_old_runtime_folds_a_pad_of_zeros_into_a_max_pool(tmp_path):
    pool = "MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (y)"
    path = save(tmp_path, f"{PADDED} {{ y = Pad (x, p)   pool = {pool} }}")
    assert check(tmp_path, path, "-b", "onnxruntime==1.23.2")[0].status == 1
