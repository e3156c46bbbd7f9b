"""A failure is known again where it should be, and a trigger says where it shows."""

import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

import padfuzz
from padfuzz import Case, Finding
from padfuzz.campaign.investigator import Investigator
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.generate import near
from padfuzz.model.claim import Claim, Standing
from padfuzz.model.judge import FATAL, Kind
from padfuzz.model.outcome import Stray
from padfuzz.model.signature import symptom
from padfuzz.store import corpus
from padfuzz.triage.bucket import Failure
from padfuzz_backends.contract import Contract
from tests.needs import needs
from tests.planted import measures
from tests.planted.search import backend
from tests.user import windowed, write_kernel

FACES = Path(__file__).with_name("planted") / "faces.py"
LEAD = [(0, 0), (0, 0)]


def opened(name):
    return Runner(spec.parse(f"{FACES}:{name}"), Budget(timeout=60))


def investigate(investigator, case):
    trial = investigator.runner.trial(case)
    assert trial.kind
    return traced(investigator, trial).id


def traced(investigator, trial):
    failure = investigator.triage.file(Failure(trial, given=True))
    investigator.finish()
    return failure.fault


def test_unwritten_bools_have_the_symptom_of_unwritten_floats():
    with opened("unwritten_bools_read_as_true") as runner:
        cases = [Case([2], [(0, 3)], "wrap"), Case([40], [(0, 90)], "wrap", "bool", data=[False])]
        floats, bools = runner.trials(cases)
    assert bools.kind == "uninitialised" and symptom(bools) == symptom(floats)


def test_a_known_fault_is_not_new_for_coming_after_another_call(tmp_path):
    kernel = write_kernel(tmp_path, "if mode == 'edge': raise ValueError('no edge')")
    case = Case([2], [(0, 1)], "edge")
    with Runner(spec.parse(kernel)) as runner:
        investigator = Investigator(runner)
        name = investigate(investigator, case)
        assert investigate(investigator, case.but(after=(Case([3], [(1, 1)]),))) == name


def test_a_fault_that_needs_a_full_vector_has_one_id_with_avx2_and_avx512(tmp_path):
    def name(lanes):
        kernel = write_kernel(tmp_path, f"if x.ndim and x.shape[-1] >= {lanes}: y = y + 1")
        with Runner(spec.parse(kernel)) as runner:
            return investigate(Investigator(runner), Case([300], [(1, 1)]))

    assert name(8) == name(16) != name(256)


def test_a_wild_read_is_one_fault_wherever_it_lands():
    with opened("unwritten_bools_read_as_true") as runner:
        trial = runner.trial(Case([2], [(0, 3)], "wrap"))
    for access, same in (("read", True), ("write", False)):
        outcome = replace(trial.outcome, stray=Stray(access, "input", "before"))
        beside = replace(trial, kind=Kind.OUT_OF_BOUNDS, outcome=outcome)
        assert (symptom(beside) == symptom(trial)) == same


def test_an_adapter_can_poison_its_device_so_that_unwritten_cells_have_one_symptom():
    with opened("LeavesDeviceMemoryUnwritten") as runner:
        trials = runner.trials([Case([2], [(0, 1)], value=fill) for fill in (0, 7)])
    assert [trial.kind for trial in trials] == ["uninitialised"] * 2


def test_an_operators_crash_is_expected_behind_any_pad():
    with opened("PoolAbortsOnFourChannels") as runner:
        investigator = Investigator(runner)
        investigate(investigator, windowed("pad-maxpool", [2], [1, 4, 2], [*LEAD, (0, 0)]))
    (fault,) = investigator.triage.faults
    assert fault.ends_a_worker(windowed("pad-maxpool", [2], [1, 3, 1], [(0, 0), (0, 1), (0, 1)]))
    assert not fault.ends_a_worker(
        windowed("pad-maxpool", [2], [1, 2, 1], [(0, 0), (0, 1), (0, 1)])
    )


def test_stray_memory_in_a_convolution_is_known_again():
    def conv(channels):
        return windowed("conv", [1], [1, channels, 3], [*LEAD, (-1, 1)])

    with opened("ConvReadsStrayMemory") as runner:
        investigator = Investigator(runner)
        assert investigate(investigator, conv(2)) == investigate(investigator, conv(5))


def test_a_failure_that_does_not_come_again_is_not_merged_on_a_guess():
    with opened("ConvReadsStrayMemory") as runner:
        investigator, case = (
            Investigator(runner),
            windowed("conv", [1], [1, 2, 3], [*LEAD, (-1, 1)]),
        )
        name = investigate(investigator, case)
        elsewhere = windowed("conv", [1], [1, 2, 3], [*LEAD, (1, 1)])
        other = traced(investigator, replace(runner.trial(case), case=elsewhere, earlier=None))
    assert other.id != name and other.flaky


def test_an_invalid_call_that_is_accepted_does_not_widen_a_fault_to_every_call(tmp_path):
    kernel = tmp_path / "kernel.py"
    kernel.write_text(
        "import numpy as np, padfuzz\n"
        "def pad(x, pads, mode, value):\n"
        "    try: y = padfuzz.pad(x, pads, mode, value)\n"
        "    except ValueError: return np.zeros([0] * x.ndim, x.dtype)\n"
        "    return y[:0] if mode == 'reflect' and x.shape == (1,) else y\n"
    )
    with Runner(spec.parse(f"{kernel}:pad")) as runner:
        investigator, invalid = Investigator(runner), Case([3], [(-4, 0)])
        investigate(investigator, Case([1], [(0, 1)], "reflect"))
        investigate(investigator, invalid)
        assert any(fault.explains(runner.trial(invalid)) for fault in investigator.triage.faults)
    assert not investigator.triage.faults[0].covers(Case([3], [(1, 1)]))


@pytest.mark.parametrize("stored", ["22", 22])
def test_a_stored_trigger_knows_its_opset(tmp_path, stored):
    trigger = {"clauses": [{"ops": ["pad"], "conditions": [["option_opset", "in", [stored]]]}]}
    record = {"id": "a", "backend": "b", "version": "1", "kind": "refused", "diagnosis": None}
    case = {"format": 1, "shape": [1], "dtype": "float32", "mode": "edge", "pads": [[0, 1]]}
    (tmp_path / "a.json").write_text(json.dumps({**case, "known": {**record, "trigger": trigger}}))
    (entry,) = corpus.read([tmp_path]).entries
    cases = [Case([1], [(0, 1)], options={"opset": opset}) for opset in ("22", "19")]
    assert list(map(entry.known.trigger.holds, cases)) == [True, False]


def stated_triggers(name):
    """The shipped findings of a backend whose triggers a report states, and that end no worker."""
    for entry in corpus.read([corpus.builtin()]).entries:
        record = entry.known
        if record and record.backend == name and record.kind not in FATAL:
            claim = Claim.of(record, entry.case)
            if claim and claim.standing is Standing.BORNE_OUT:
                finding = Finding(record.id, name, record.kind, None, "known", entry.case)
                finding.conditions = record.trigger
                finding.mistake = record.mistake
                yield finding


def fresh_cases_inside(finding, contract, count=20):
    """By a random walk with another seed than the mapping's, and from no case that it kept."""
    rng = random.Random(1)
    cases = [finding.case]
    for _ in range(10 * count):
        case = near.wandered(rng.choice(cases), rng)
        usable = case not in cases and near.usable(case, contract, finding.case)
        if usable and finding.predicts(case):
            cases.append(case)
        if len(cases) > count:
            break
    return cases[1:]


@pytest.mark.parametrize("name", ["onnxruntime", "onnx-reference"])
def test_the_shipped_triggers_hold_on_fresh_cases(name):
    needs(name)
    precisions = {}
    with Runner(spec.parse(name), Budget(timeout=60)) as runner:
        for finding in stated_triggers(name):
            if not runner.trial(finding.case).kind:  # it is fixed in this release
                continue
            trials = runner.trials(fresh_cases_inside(finding, runner.contract))
            # An open case may be refused, which does not show what the output would have been.
            judged = [trial for trial in trials if trial.kind or trial.compared]
            if judged:
                precisions[finding.id] = len([t for t in judged if t.kind]) / len(judged)
    assert precisions
    assert not {name for name, precision in precisions.items() if precision < 0.9}, precisions


def test_a_periodic_trigger_is_found_stated_and_kept(tmp_path):
    kernel = write_kernel(tmp_path, "if x.ndim and x.shape[-1] % 8 == 7: y.reshape(-1)[-1:] = 0")
    padfuzz.minimise(Case([2, 23], [(0, 1), (1, 1)], "edge"), kernel, out=tmp_path / "run")
    (finding,) = padfuzz.load_run(tmp_path / "run").findings
    assert finding.trigger == "the last axis is 7 more than a multiple of 8"
    predicted = [n for n in range(1, 33) if finding.predicts(Case([n], [(1, 1)], "wrap"))]
    assert predicted == [7, 15, 23, 31]
    assert finding.conditions.inside[0] == finding.conditions.inside[1] > 30


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("corners_left_zero", Case([3, 3], [(1, 1), (1, 1)], "edge")),
        ("refuses_zero_batch", Case([0, 3], [(0, 0), (1, 1)], "reflect")),
        ("reflect_repeats_the_edge", Case([4], [(1, 2)], "reflect")),
    ],
)
def test_a_trigger_holds_on_cases_from_another_generator(tmp_path, name, case):
    finding = padfuzz.minimise(case, backend(name), out=tmp_path).findings[0]
    precision, recall = measures.trigger_scores(backend(name), finding)
    assert precision >= 0.9 and recall >= 0.95


def test_a_crash_is_tried_without_its_padding_only_where_shrinking_cannot_go():
    contract = Contract("its docs", ops=("pad", "max-pool"))
    plain = {"op": "max-pool", "kernel": [3], "strides": [2]}
    same = {**plain, "dilations": [2], "auto_pad": "SAME_UPPER"}
    assert Case([1, 1, 1], ops=[plain]) in near.opened(Case([1, 1, 1], ops=[same]), contract)
    assert near.opened(Case([1, 1, 9], ops=[same]), contract) == []
    assert near.opened(Case([2], [(0, 1)]), contract) == []
