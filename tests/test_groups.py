"""Which findings form a group, and the tool that brings a corpus up to date."""

import json
import runpy
from pathlib import Path

import pytest

import padfuzz
from padfuzz import Case
from padfuzz.campaign.investigator import Investigator
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.model.group import groups, regroup
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.store import corpus
from padfuzz.triage.bucket import Failure
from padfuzz.triage.fault import Fault
from padfuzz.triage.naming import links
from tests.user import write_kernel

REBUILD = Path(__file__).parents[1] / "tools" / "rebuild_corpus.py"
# A reflection that starts one element too far in, and an unrelated limit.
ONE_TOO_FAR = """\
if x.size == 4: raise ValueError('four elements are unsupported')
if x.ndim == 1 and mode == 'reflect' and pads[0][1] > 0: y[-1] = x[::-1][pads[0][1] + 1]"""


def test_one_step_joins_the_symptoms_of_one_cause_and_no_other_fault(tmp_path):
    cases = {
        "raises": Case([2], [(0, 1)], "reflect"),
        "wrong": Case([3], [(0, 1)], "reflect"),
        "limit": Case([4], [(0, 1)], "reflect"),  # one step away too, but it needs no pad
    }
    with Runner(spec.parse(write_kernel(tmp_path, ONE_TOO_FAR))) as runner:
        investigator = Investigator(runner, shrink=False, explore=False, eager=False)
        for trial in runner.trials(list(cases.values())):
            investigator.triage.file(Failure(trial, given=True))
        findings = list({finding.id: finding for finding in investigator.finish()}.values())
    regroup(findings)
    names = {case: name for name, case in cases.items()}
    found = sorted(sorted(names[one.case] for one in group) for group in groups(findings))
    assert found == [["limit"], ["raises", "wrong"]]


@pytest.mark.parametrize(
    ("message", "joins"),
    [
        ("RuntimeError: forward failed", False),
        ("RuntimeError: mylib_conv2d_forward failed with status -3", False),
        ("ValueError: Invalid argument", False),
        ("RuntimeError: forward failed: workspace too small", True),
        ("IndexError: tuple index out of range", True),
    ],
)
def test_an_error_joins_findings_only_if_it_says_why(message, joins):
    def links_of(**attributes):
        case = Case([1, 2, 3], ops=[{"op": "conv", "kernel": [2], **attributes}])
        trial = Trial(case, Outcome(Ending.REFUSED, message, site="wrapper.py:9"), Kind.REFUSED)
        return set(links(Fault("a", Kind.REFUSED, trial)))

    assert bool(links_of(groups=2) & links_of(dilations=[2])) == joins


def test_a_rebuilt_entry_is_smaller_and_keeps_what_a_person_added(tmp_path, capsys):
    last_cell = "if mode == '{}' and pads and pads[-1][1] > 0: y.reshape(-1)[-1:] = 99"
    kernel = write_kernel(tmp_path, "\n".join(map(last_cell.format, ("edge", "wrap"))))
    cases = [Case([3, 4], [(1, 1), (1, 2)], mode) for mode in ("edge", "wrap")]
    folder, link = tmp_path / "corpus", "https://example.org/1"
    corpus.accept(padfuzz.check(cases, [kernel], out=tmp_path / "run"), [], folder, link)
    edge, wrap = sorted(folder.iterdir())
    stored = json.loads(edge.read_text())
    stored["known"] |= {"links": ["000000", "last-cell"], "title": "stale", "example": None}
    edge.write_text(json.dumps({**stored, "note": "The last cell is 99."}))
    untouched = wrap.read_text()

    write_kernel(tmp_path, last_cell.format("edge"))
    assert runpy.run_path(str(REBUILD))["main"]([kernel, "--corpus", str(folder)]) == 0
    printed = capsys.readouterr().out
    assert (
        "rewritten; shrunk to" in printed and "left alone, since it now gives `passed`" in printed
    )
    assert "repro" not in printed and wrap.read_text() == untouched
    (entry,) = corpus.read([edge]).entries
    record = entry.known
    assert entry.case == Case([1], [(0, 1)], "edge")
    assert (record.id, record.link, entry.note) == (edge.stem, link, "The last cell is 99.")
    assert "last-cell" in record.links and "000000" not in record.links
    assert record.example and "edge" in record.title
    replayed = padfuzz.replay(edge, [kernel], out=tmp_path / "replayed")
    assert [(one.id, one.status) for one in replayed.findings] == [(record.id, "known")]
