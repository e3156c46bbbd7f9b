"""The case that a finding ends with, the known fault that it is, and its everyday example."""

import pytest

import padfuzz
from padfuzz import Case
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.generate import everyday
from padfuzz.triage.fault import Fault, Region, outline
from padfuzz.triage.steps import BackendInfo
from padfuzz.triage.trace import Trace
from tests.needs import needs
from tests.user import write_kernel

NOTHING = Case([1], [(0, 0)], "edge")
ONE_CELL = Case([1], [(0, 1)], "edge")


def traced(backend, case, known=None, passes=()):
    """The case that a failure shrinks to, or "known" if it ends at the fault of `known`."""
    with Runner(spec.parse(backend)) as runner:
        faults = []
        if known:
            trial = runner.trial(known)
            region = Region(outline(known), list(passes))
            faults.append(Fault("known", trial.kind, trial, region=region))
        info = BackendInfo(runner.contract, "medium", runner.forks)
        steps = Trace(info, faults, lambda trial: None, shrink=True).fault(runner.trial(case))
        with pytest.raises(StopIteration) as end:
            request = next(steps)
            while True:
                request = steps.send(runner.trials(request.cases))
    found = end.value.value
    return found.id if isinstance(found, Fault) else found.trial.case


def refusing(folder, condition):
    return write_kernel(folder, f"if mode == 'edge' and ({condition}): raise ValueError('no')")


@pytest.mark.parametrize(
    ("mistake", "smallest"),
    [
        ("raise ValueError('no')", ONE_CELL),
        ("assert x.shape != y.shape", NOTHING),
        ("y.reshape(-1)[:1] = 77", NOTHING),  # a padded case could be wrong for another reason
    ],
)
def test_a_finding_pads_something_if_its_fault_can_be_told_there(tmp_path, mistake, smallest):
    kernel = write_kernel(tmp_path, f"if mode == 'edge': {mistake}")
    assert traced(kernel, Case([3, 2], [(0, 0), (0, 0)], "edge")) == smallest


@pytest.mark.parametrize("recorded", [NOTHING, ONE_CELL])
def test_a_refusal_is_known_whether_or_not_its_entry_pads(tmp_path, recorded):
    assert traced(refusing(tmp_path, "True"), Case([3], [(0, 0)], "edge"), recorded) == "known"


def test_a_pad_of_nothing_that_once_passed_is_a_new_fault(tmp_path):
    assert traced(refusing(tmp_path, "True"), NOTHING, ONE_CELL, passes=[NOTHING]) == NOTHING


def test_a_refusal_at_rank_2_is_known_at_rank_3():
    """The shrinker prefers an empty batch, so it never goes from this rank 3 to rank 2."""
    needs("torch-cpu")
    lower = Case([0, 1], [(0, 0)] * 2, "reflect")
    higher = Case([0, 1, 1], [(0, 0)] * 3, "reflect", options={"span": "most"})
    assert traced("torch-cpu", higher, lower) == "known"


@pytest.mark.parametrize(
    ("at_rank_3", "known"), [("x.ndim == 3 and x.size >= 3", True), ("x.shape == (2, 2, 2)", False)]
)
def test_one_message_at_two_ranks_is_one_fault_only_if_a_run_joins_them(tmp_path, at_rank_3, known):
    kernel = refusing(tmp_path, f"x.shape == (3, 1) or {at_rank_3}")
    lower = Case([3, 1], [(0, 0)] * 2, "edge")
    higher = Case([2, 2, 2], [(0, 0)] * 3, "edge")
    assert (traced(kernel, higher, lower) == "known") == known


def test_a_window_that_spans_its_axis_grows_with_it():
    pool = {"op": "max-pool", "kernel": [3, 1], "dilations": [2, 1], "auto_pad": "SAME_UPPER"}
    (grown,) = everyday.stretched(Case([1, 16, 2, 1], ops=[pool]))
    assert (grown.shape, grown.chain[0].kernel) == ((1, 16, 8, 8), (9, 1))


def test_a_pad_that_spans_its_axis_grows_with_it():
    (grown,) = everyday.stretched(Case([4], [(1, 3)], "reflect"))
    assert (grown.shape, grown.pads) == ((8,), ((1, 7),))


@pytest.mark.slow
def test_a_backend_that_is_unlike_itself_gets_an_open_example(tmp_path):
    needs("onnxruntime")
    pool = {"kernel": [2], "strides": [2], "ceil_mode": True, "count_include_pad": True}
    ops = [{"op": "dequantise"}, {"op": "average-pool", **pool}, {"op": "quantise"}]
    case = Case([1, 1, 1], dtype="uint8", ops=ops)
    (finding,) = padfuzz.check(case, ["onnxruntime"], out=tmp_path).findings
    assert (finding.example.shape, finding.example.chain[1].kernel) == ((1, 16, 32, 32), (3, 3))


def test_a_pad_that_only_supplies_a_value_is_dropped():
    needs("onnxruntime")
    pad = {"op": "pad", "pads": [[0, 0], [0, 0], [0, 1]], "value": float("-inf")}
    pool = {"op": "max-pool", "kernel": [1]}
    smallest = traced("onnxruntime", Case([1, 1, 1], ops=[pad, pool]))
    assert smallest == Case([1, 1, 1], data=[float("-inf")], ops=[pool])
