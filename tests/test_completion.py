"""A search reports a finding first, and what it had no time for is completed later."""

import contextlib
import json
import shutil
from dataclasses import asdict

import padfuzz
from padfuzz import Case
from padfuzz.campaign.investigator import Investigator
from padfuzz.campaign.state import BackendState
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.model.result import Backend, Run
from padfuzz.store import corpus
from padfuzz.store.runfolder import RunFolder
from padfuzz.triage.bucket import Failure
from padfuzz.triage.jobs import Stage
from tests.needs import needs
from tests.planted.search import search
from tests.user import command, write_kernel

WRAP = Case([5], [(1, 2)], "wrap")
WRAP_IS_EDGE = "if mode == 'wrap' and x.size: y = pad(x, pads, 'edge', 0)"
ABORTS = "if mode == 'reflect' and any(map(any, pads)): import os; os.abort()"


def cut_short(folder, label, case):
    """Saves a run that ended as soon as it had published the finding of this case."""
    with Runner(spec.parse(label)) as runner:
        investigator = Investigator(runner, eager=False)
        investigator.triage.file(Failure(runner.trial(case)))
        while not (findings := investigator.step()):
            pass
        backend = Backend(name=runner.spec.name, **asdict(runner.environment))
    run = Run(state="finished", backends={label: backend}, findings=findings)
    RunFolder(run, folder / "run").finish()
    return findings[0]


def saved(folder):
    (finding,) = padfuzz.load_run(folder / "run").findings
    return finding


def assert_complete(finding):
    assert (finding.complete, finding.repro_status) == (True, "verified")
    assert finding.conditions and finding.example


def test_report_completes_a_finding_only_if_the_users_code_is_named(tmp_path):
    label = write_kernel(tmp_path, WRAP_IS_EDGE)
    first = cut_short(tmp_path, label, WRAP)
    assert (first.complete, first.conditions, first.minimal) == (False, None, True)
    assert "not verified yet" in (tmp_path / "run/findings" / first.id / "issue.md").read_text()

    done = command(tmp_path, "report", "run")
    assert done.status == 0 and "it has to be named with -b" in done.err
    assert not saved(tmp_path).complete

    assert command(tmp_path, "report", "run", "-b", label).status == 0
    assert_complete(saved(tmp_path))
    assert (saved(tmp_path).id, saved(tmp_path).status) == (first.id, "new")
    (at_once,) = padfuzz.minimise(WRAP, label, out=tmp_path / "at once").findings
    assert saved(tmp_path).conditions.clauses == at_once.conditions.clauses
    assert "not verified" not in (tmp_path / "run/findings" / first.id / "issue.md").read_text()


def test_accept_completes_a_finding_of_a_built_in_backend(tmp_path):
    needs("onnxruntime")
    pool = {"op": "max-pool", "kernel": [2], "dilations": [2], "auto_pad": "SAME_UPPER"}
    cut_short(tmp_path, "onnxruntime", Case([1, 1, 5], ops=[pool]))
    assert command(tmp_path, "accept", "run").status == 0
    assert_complete(saved(tmp_path))
    (entry,) = corpus.read([tmp_path / "corpus"]).entries
    assert entry.known.trigger and entry.known.passes


def test_check_of_an_id_gives_the_finding_complete(tmp_path):
    label = write_kernel(tmp_path, WRAP_IS_EDGE)
    first = cut_short(tmp_path, label, WRAP)
    assert command(tmp_path, "check", first.id, "-b", label, "--out", "again").status == 1
    (finding,) = padfuzz.load_run(tmp_path / "again").findings
    assert_complete(finding)


def test_another_build_completes_nothing(tmp_path):
    label = write_kernel(tmp_path, WRAP_IS_EDGE)
    cut_short(tmp_path, label, WRAP)
    before = (tmp_path / "run/run.json").read_bytes()
    write_kernel(tmp_path, WRAP_IS_EDGE.replace("edge", "reflect"))
    assert "the run had" in command(tmp_path, "report", "run", "-b", label).err
    assert (tmp_path / "run/run.json").read_bytes() == before


def test_a_run_that_is_being_written_is_shown_as_it_is(tmp_path):
    label = write_kernel(tmp_path, WRAP_IS_EDGE)
    cut_short(tmp_path, label, WRAP)
    with contextlib.closing(RunFolder(Run(), tmp_path / "run", keep=True)):
        done = command(tmp_path, "report", "run", "-b", label)
    assert done.status == 0 and "another padfuzz is writing" in done.err
    assert not saved(tmp_path).complete


def test_an_incomplete_finding_can_be_accepted_and_is_known_from_then_on(tmp_path):
    label = write_kernel(tmp_path, WRAP_IS_EDGE)
    cut_short(tmp_path, label, WRAP)
    assert command(tmp_path, "accept", "run").status == 0
    assert command(tmp_path, "replay", "-b", label).status == 0


def test_a_crash_is_mapped_before_another_failure_is_shrunk(tmp_path):
    with Runner(spec.parse(write_kernel(tmp_path, f"{WRAP_IS_EDGE}\n{ABORTS}"))) as runner:
        investigator = Investigator(runner, eager=False)
        investigator.triage.file(Failure(runner.trial(Case([5], [(1, 2)], "reflect"))))
        while not investigator.step():
            pass
        investigator.triage.file(Failure(runner.trial(WRAP)))
        assert investigator.triage.jobs.stage() is Stage.CRASH


def test_a_counted_run_goes_on_searching_while_it_shrinks(tmp_path, monkeypatch):
    label, attempted = write_kernel(tmp_path, WRAP_IS_EDGE), {}
    take = BackendState.take

    def noting(state, task, done, seen):
        found = take(state, task, done, seen)
        for one in found:
            attempted.setdefault(one.finding.complete, state.run.backends[label].attempted)
        return found

    monkeypatch.setattr(BackendState, "take", noting)
    run = search(label, 2000)
    assert attempted[False] < attempted[True] < 2000
    assert all(finding.complete for finding in run.findings)


def shipped(folder, backend):
    folder.mkdir()
    for entry in corpus.read([corpus.builtin()], neighbours=False).entries:
        if entry.known and entry.known.backend == backend and not entry.known.fixed_in:
            shutil.copy(entry.name, folder)
    return folder


def test_only_the_entries_that_a_failure_may_belong_to_are_run(tmp_path):
    needs("onnxruntime")
    own = shipped(tmp_path / "corpus", "onnxruntime")
    options = {"cases": 300, "seed": 1, "only": {"ops": "pad"}, "corpus": own}
    run = padfuzz.fuzz(["onnxruntime"], out=tmp_path / "run", **options)
    assert run.exit_status == 0
    assert {(f.status, f.case.names) for f in run.findings} == {("known", ("pad",))}

    for finding in run.findings:
        (path,) = (p for p in own.iterdir() if f'"{finding.id}"' in p.read_text())
        entry = json.loads(path.read_text())
        entry["known"]["passes"] = [{"dtype": "float7"}]
        path.write_text(json.dumps(entry))
    damaged = padfuzz.fuzz(["onnxruntime"], out=tmp_path / "damaged", **options)
    assert damaged.exit_status == 2 and "known.passes" in damaged.problems[0].text
