"""One cause stays one finding, whichever of its faces the search meets later."""

from dataclasses import replace
from pathlib import Path

from padfuzz import Case
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.triage.triage import Triage

FACES = Path(__file__).with_name("planted") / "faces.py"
LEAD = [(0, 0), (0, 0)]


def investigate(triage, case):
    """The id of the case's cause, and whether it made a new finding."""
    trial = triage.runner.trial(case)
    assert trial.kind
    name, finding = triage.investigate(trial)
    return name, finding is not None


def test_unwritten_bools_are_the_same_fault_as_unwritten_floats():
    with Runner(spec.parse(f"{FACES}:unwritten_bools_read_as_true"), Budget(timeout=60)) as runner:
        triage = Triage(runner)
        name, _ = investigate(triage, Case([2], [(0, 3)], "wrap"))
        bools = Case([40], [(0, 90)], "wrap", "bool", data=[False])
        assert runner.trial(bools).kind == "uninitialised"
        assert investigate(triage, bools) == (name, False)


def test_an_adapter_can_poison_its_device_so_that_unwritten_cells_have_one_face():
    with Runner(spec.parse(f"{FACES}:LeavesDeviceMemoryUnwritten"), Budget(timeout=60)) as runner:
        trials = runner.trials([Case([2], [(0, 1)], value=fill) for fill in (0, 7)])
    assert [trial.kind for trial in trials] == ["uninitialised"] * 2


def test_an_operators_crash_is_expected_behind_any_pad():
    pool = {"route": "pad-maxpool", "window": [2]}
    with Runner(spec.parse(f"{FACES}:PoolAbortsOnFourChannels"), Budget(timeout=60)) as runner:
        triage = Triage(runner)
        investigate(triage, Case([1, 4, 2], [*LEAD, (0, 0)], **pool))
    (cause,) = triage.causes
    assert cause.covers(Case([1, 3, 1], [(0, 0), (0, 1), (0, 1)], **pool))
    assert not cause.covers(Case([1, 2, 1], [(0, 0), (0, 1), (0, 1)], **pool))


def test_stray_memory_in_a_convolution_is_one_finding_even_when_it_comes_and_goes():
    def conv(channels):
        return Case([1, channels, 3], [*LEAD, (-1, 1)], route="conv", window=[1])

    with Runner(spec.parse(f"{FACES}:ConvReadsStrayMemory"), Budget(timeout=60)) as runner:
        triage = Triage(runner)
        name, _ = investigate(triage, conv(2))
        assert investigate(triage, conv(5)) == (name, False)
        # It failed once and passes now, as when the stray memory holds zeros.
        lucky = replace(runner.trial(conv(2)), case=conv(7)._but(data="negative"))
        assert triage.investigate(lucky) == (name, None)
