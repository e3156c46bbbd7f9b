"""The default backends, shaders and plug-ins, each against the real library."""

import itertools
import json
import os
import re
from pathlib import Path

import pytest

import padfuzz
from padfuzz import Case
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.generate.stream import Stream
from padfuzz.model.case import from_json
from padfuzz.model.features import openings
from padfuzz.model.observed import OBSERVED
from padfuzz.model.rewrites import equivalents
from padfuzz.store import corpus
from padfuzz_backends.registry import BUILTIN
from tests.needs import needs
from tests.planted.search import search
from tests.user import plain_case

DOCS = Path(__file__).parents[1] / "docs"
SHADER = DOCS / "examples/reflect_underflow.wgsl"
CPU = ["kernel", "wgpu", "numpy", "torch-cpu", "onnxruntime", "onnx-reference", "jax"]
IMAGE = {"shape": [1, 2, 4, 5], "pads": [(0, 0), (0, 0), (1, 1), (2, 2)]}


@pytest.mark.parametrize("name", CPU)
def test_every_mode_operator_and_spelling_of_the_contract_really_runs(name):
    needs(name)
    with Runner(spec.parse(name), Budget(timeout=120)) as runner:
        contract = runner.contract
        cases = [Case(**IMAGE, mode=mode) for mode in contract.modes]
        cases += [Case(**IMAGE, dtype=dtype, value=1) for dtype in contract.dtypes]
        cases += [Case(**IMAGE, layout=layout) for layout in contract.layouts]
        for seen in contract.observes:
            of_weights = OBSERVED[seen].of_weights
            cases.append(
                plain_case("conv", observe=seen) if of_weights else Case(**IMAGE, observe=seen)
            )
        cases += [
            Case(**IMAGE, options={k: v}) for k, listed in contract.options.items() for v in listed
        ]
        cases = [
            case for case in cases if dict(case.options).get("axes") != "int32"
        ]  # a known fault
        cases += [plain_case(op) for op in contract.ops if op != "pad"]
        trials = runner.trials(cases)
    assert [(t.case, t.kind) for t in trials if t.kind] == []
    # An opset may predate a dtype, and nothing else may go unrun.
    unrun = [t for t in trials if not t.compared]
    assert [t.case for t in unrun if "at opset" not in t.outcome.message] == []


@pytest.mark.parametrize(("name", "cases"), [("kernel", 8000), ("wgpu", 1500), ("numpy", 4000)])
def test_a_sound_backend_raises_no_alarm(name, cases):
    needs(name)
    run = search(name, cases, timeout=60)
    assert (run.findings, run.backends[name].errors) == ([], 0)
    assert run.backends[name].compared > cases / 2


@pytest.mark.parametrize(
    ("name", "cases", "faults"),
    [
        pytest.param(
            "torch-cpu",
            3000,
            {("wrap", "uninitialised"), ("constant", "precision-lost")},
            marks=pytest.mark.slow,
        ),
        ("onnxruntime", 1000, {("wrap", "refused")}),
        ("onnx-reference", 1000, {("reflect", "refused")}),
    ],
)
def test_a_blind_search_finds_the_live_faults(name, cases, faults):
    needs(name)

    def all_found(findings):
        return {(f.case.mode, f.diagnosis or f.kind) for f in findings} >= faults

    run = search(name, cases, timeout=60, ops=("pad",))
    assert all_found(run.findings)
    assert [f.id for f in run.findings if f.repro_status != "verified"] == []
    assert run.backends[name].errors == 0


def is_right_in_another_form(case, runner):
    trials = (runner.trial(form.case) for form in equivalents(case, runner.contract))
    return any(trial.passed and trial.outcome.ending == "ok" for trial in trials)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("torch-cpu", 800),
        ("jax", 100),
        *(pytest.param(name, 3000, marks=pytest.mark.slow) for name in ("torch-cpu", "jax")),
    ],
)
def test_the_oracle_agrees_with_the_library_on_operators(name, count):
    needs(name)
    shipped = corpus.read([corpus.builtin()]).entries
    known = [
        e.known.trigger for e in shipped if e.known and e.known.backend == name and e.known.trigger
    ]
    with Runner(spec.parse(name), Budget(timeout=120)) as runner:
        drawn = (case for case in Stream(runner.contract, "0") if case.names != ("pad",))
        unknown = (case for case in drawn if not any(t.holds(case) for t in known))
        cases = list(itertools.islice(unknown, count))
        trials = []
        while len(trials) < len(cases):
            trials += runner.some(cases[len(trials) :], bulk=True)
        failed = [trial.case for trial in trials if trial.kind]
        if name != "jax":
            assert failed == []
        assert [case for case in failed if "crop" not in openings(case)] == []
        # XLA's bugs with crops reach beyond their triggers. There, JAX must side with the oracle.
        assert [case for case in failed if not is_right_in_another_form(case, runner)] == []
    binding = [trial.outcome.ending for trial in trials if trial.case.category == "ordinary"]
    assert binding.count("ok") > 0.9 * len(binding) > 0.6 * count


def test_fusion_is_counted_only_where_it_happens():
    needs("onnxruntime")
    conv = {**IMAGE, "mode": "constant", "route": "pad-conv", "window": [3, 3]}
    on_the_batch = {**conv, "pads": [(1, 0), *conv["pads"][1:]]}
    cases = list(map(from_json, [conv, on_the_batch, {**conv, "options": {"optimiser": "off"}}]))
    with Runner(spec.parse("onnxruntime"), Budget(timeout=60)) as runner:
        assert [t.outcome.tag for t in runner.trials(cases)] == ["fused", "not fused", ""]


def test_backends_lists_each_with_a_version_or_a_reason(cli):
    names = [name for name, entry in BUILTIN.items() if entry.default]
    rows = json.loads(cli("backends", "--json", "-b", ",".join(names)).stdout)
    assert list(rows) == names
    for name, row in rows.items():
        assert row["version"] and row["device"] if row["available"] else row["reason"]
        if re.search("cuda|mps|directml", name):
            assert row["device"] != "cpu"


@pytest.mark.slow
def test_the_example_shader_is_caught_and_its_documented_fix_is_clean(tmp_path):
    needs("wgpu")
    (finding,) = search(str(SHADER), 800, timeout=60).findings
    assert (finding.case.mode, finding.case.shape, finding.case.pads) == (
        "reflect",
        (1,),
        ((0, 1),),
    )
    assert finding.repro_status == "verified"
    fix = re.findall(r"let i = .*", (DOCS / "shaders.md").read_text())[-1]
    (tmp_path / "fixed.wgsl").write_text(re.sub(r"let i = .*", fix, SHADER.read_text()))
    run = search(str(tmp_path / "fixed.wgsl"), 800, timeout=60)
    assert run.findings == []
    assert next(iter(run.backends.values())).compared > 300


def test_a_cell_that_a_shader_skips_is_uninitialised(tmp_path):
    needs("wgpu")
    shader = tmp_path / "skips.wgsl"
    shader.write_text(SHADER.read_text().replace("y[cell] = params.fill[0];", ""))
    run = padfuzz.check(Case([2], [(0, 1)]), [str(shader)], out=tmp_path / "run")
    assert [finding.kind for finding in run.findings] == ["uninitialised"]


def test_a_shader_that_does_not_compile_gets_the_compilers_message(cli, tmp_path):
    needs("wgpu")
    (tmp_path / "bad.wgsl").write_text(SHADER.read_text().replace("x[index]", "x[no_such_name]"))
    done = cli("fuzz", "-b", "bad.wgsl", "--cases", 10)
    assert done.returncode == 2
    assert "no_such_name" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_documented_plug_in_runs_through_its_entry_point(cli, tmp_path):
    page = (DOCS / "extending.md").read_text()
    source = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    assert len(source.splitlines()) < 40
    site = tmp_path / "site"
    info = site / "padfuzz_scipy-1.dist-info"
    info.mkdir(parents=True)
    (site / "padfuzz_scipy.py").write_text(source)
    (info / "METADATA").write_text("Name: padfuzz-scipy\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[padfuzz.backends]\nndimage = padfuzz_scipy:Ndimage\n")
    env = {**os.environ, "PYTHONPATH": str(site)}
    done = cli("fuzz", "-b", "ndimage", "--cases", 800, "--seed", 1, "--out", "run", env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    assert padfuzz.load_run(tmp_path / "run").backends["ndimage"].compared > 400


def test_a_binding_crop_does_not_oblige_torch_to_grow_an_empty_axis():
    needs("torch-cpu")
    with Runner(spec.parse("torch-cpu")) as runner:
        trial = runner.trial(Case([0, 0, 2], [(0, 0), (0, 1), (0, -1)], "wrap"))
    assert (trial.outcome.ending, trial.kind) == ("refused", None)


def test_jax_is_not_sent_an_unfold_so_slow_that_it_would_pass_for_a_hang():
    needs("jax")
    ops = [{"op": "unfold", "kernel": [3, 3, 3]}]
    with Runner(spec.parse("jax")) as runner:
        trials = runner.trials([Case([1, channels, 3, 3, 3], ops=ops) for channels in (2, 56)])
    assert [(trial.kind, trial.outcome.ending) for trial in trials] == [
        (None, "ok"),
        (None, "unsupported"),
    ]
