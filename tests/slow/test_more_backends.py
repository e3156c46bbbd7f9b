"""The runtimes, rewriters and array libraries that run only when named, on the real packages."""

import subprocess
import sys
from dataclasses import replace

import pytest

import padfuzz
from padfuzz import Case
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.model.support import outside
from padfuzz.store import corpus
from padfuzz_backends.contract import MODES
from tests.user import plain_case

KEEP = (0, 0)
LIGHT = ["scipy", "dask-array"]
HEAVY = [
    *("openvino", "opencv-dnn", "tract", "tvm", "tinygrad", "litert", "mlx", "opencv"),
    *("onnxoptimizer", "onnxsim", "onnxslim", "onnxscript"),
    "torchvision==0.28.0",  # its wheel does not load beside the CPU build of torch
]
BACKENDS = [*LIGHT, *(pytest.param(name, marks=pytest.mark.slow) for name in HEAVY)]
SAME = {"kernel": [2, 3], "strides": [1, 2], "auto_pad": "SAME_UPPER"}


def everyday(contract):
    """Unequal sizes and pads, so that an adapter that mixes up axes or sides is caught."""
    sides = [(1, 2), (3, 0)]
    for mode in (mode for mode in contract.modes if mode in MODES):
        yield Case((2, 3, 4), (KEEP, *sides), mode, value=7)
        yield Case((3, 4), sides, mode, value=7)
    for op in (op for op in contract.ops if op != "pad"):
        yield plain_case(op)
        if op == "cast":  # for a library that has no float64
            yield Case([1, 2, 4, 5], dtype="int32", ops=[{"op": op, "to": "float32"}])
        if op in ("conv", "conv-transpose", "max-pool", "average-pool"):
            yield Case([1, 2, 4, 5], data="mixed", ops=[{"op": op, **SAME}])
        if op == "average-pool":
            fields = {**plain_case(op).ops[0], "count_include_pad": True}
            yield Case([1, 2, 4, 5], data="mixed", ops=[fields])


@pytest.mark.parametrize("label", BACKENDS)
def test_each_mode_and_operator_is_right_or_shows_a_recorded_fault(label):
    with Runner(spec.parse(label)) as runner:
        contract, name = runner.contract, runner.spec.name
        trials = runner.trials([case for case in everyday(contract) if not outside(case, contract)])
    shipped = [entry.known for entry in corpus.read([corpus.builtin()]).entries]
    known = [r.trigger for r in shipped if r and r.backend == name and r.trigger]
    assert {trial.case.names[0] for trial in trials} == set(contract.ops or ["pad"])
    for trial in trials:
        right = trial.kind is None and trial.compared
        assert right or (trial.kind and any(t.holds(trial.case) for t in known)), trial


@pytest.mark.parametrize("label", BACKENDS)
def test_its_recorded_faults_are_still_as_recorded(label, tmp_path):
    name = spec.parse(label).name
    entries = corpus.read([corpus.builtin()]).entries
    paths = [e.name for e in entries if e.known and e.known.backend == name]
    run = padfuzz.replay(paths or [corpus.builtin()], [label], out=tmp_path / "run")
    assert [f.id for f in run.findings if f.status != "known"] == []
    assert run.exit_status == 0


@pytest.mark.slow
def test_openvino_never_loads_its_telemetry():
    with Runner(spec.parse("openvino")) as runner:
        imports = runner.describe(Case([1], [(0, 1)])).imports
    check = "assert not [m for m in sys.modules if m.startswith('openvino_telemetry.')]"
    subprocess.run([sys.executable, "-c", f"{imports}\n{check}"], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["torch-mlir", "tvm", "openvino"])
def test_a_compiler_runs_several_cases_as_one_program(name):
    cases = [Case([1, 2, n], [KEEP, KEEP, (1, n)], value=n) for n in (1, 2, 3)]
    with Runner(spec.parse(name)) as runner:
        cheap = [replace(c, options=runner.contract.cheap) for c in [*cases, plain_case("conv")]]
        trials = runner.some(cheap, bulk=True, packed=4)
    assert [(t.kind, t.outcome.tag) for t in trials] == [(None, "ran several to a program")] * 4


@pytest.mark.slow
def test_tvm_runs_the_call_that_users_make_alone_and_optimised():
    cases = [Case([n], [(1, n)]) for n in (1, 2, 3)]
    with Runner(spec.parse("tvm")) as runner:
        trials = runner.some(cases, bulk=True, packed=3)
        assert "opt-level" not in runner.describe(cases[0]).call
    assert [(t.kind, t.outcome.tag) for t in trials] == [(None, "")] * 3


@pytest.mark.slow
def test_a_refusal_does_not_spoil_torch_mlirs_program():
    cases = [Case([2], [(1, 2)]), Case([1], [(0, 1)], "edge"), Case([3], [(0, 1)], value=7)]
    with Runner(spec.parse("torch-mlir")) as runner:
        trials = runner.some(cases, bulk=True, packed=3)
    assert [(t.kind, bool(t.outcome.tag)) for t in trials] == [
        (None, True),
        ("refused", False),
        (None, True),
    ]


@pytest.mark.slow
def test_a_size_that_is_stray_memory_is_not_recorded_as_an_output(tmp_path):
    case = Case([0, 1, 1, 106], ops=[{"op": "max-pool", "kernel": [1, 2]}])
    (finding,) = padfuzz.check(case, ["litert"], out=tmp_path / "run").findings
    # A size that overflows is refused, and those words are the same each time.
    assert "shape=" not in finding.output and "digest=" not in finding.output


@pytest.mark.slow
def test_tracts_cast_to_int64_is_read():
    ops = [{"op": "pad", "pads": [(1, 0)], "value": 7}, {"op": "cast", "to": "int64"}]
    with Runner(spec.parse("tract")) as runner:
        trial = runner.trial(Case([2], ops=ops))
    assert (trial.kind, trial.outcome.y.array().tolist()) == (None, [7, 1, 2])


@pytest.mark.parametrize("span", ["most", "least"])
@pytest.mark.parametrize("api", ["filter", "interpolation"])
def test_only_scipys_n_dimensional_filter_reads_before_a_short_axis(api, span):
    options = {"api": api, "span": span}
    with Runner(spec.parse("scipy")) as runner:
        modes = runner.contract.modes
        usual = [Case([2, 3], [(7, 5), (1, 4)], mode, value=7, options=options) for mode in modes]
        *right, far = runner.trials([*usual, Case([2], [(8, 0)], "symmetric", options=options)])
    assert all(trial.passed for trial in right)
    assert far.kind == ("out-of-bounds" if (api, span) == ("filter", "most") else None)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["openvino", "tract"])
def test_an_inferred_shape_is_read(name):
    pad = Case([2, 3], [(1, 0), (2, 4)], observe="shape")
    pool = Case([1, 2, 4, 5], ops=[{"op": "max-pool", **SAME}], observe="shape")
    with Runner(spec.parse(name)) as runner:
        trials = runner.some([pad, pool], bulk=True, packed=2 * runner.contract.together)
    assert [(t.kind, t.outcome.y.shape) for t in trials] == [(None, (3, 9)), (None, (1, 2, 4, 3))]
