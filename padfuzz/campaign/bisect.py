"""Bisect: run one case on the releases in a range, to find where its fault came or went."""

import contextlib
import time
from collections.abc import Generator
from dataclasses import dataclass, replace

from padfuzz.campaign.investigator import Investigator
from padfuzz.campaign.messages import Event, Found, Notice
from padfuzz.campaign.session import Listener, set_environment
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget, Stop
from padfuzz.execute.runner import Runner
from padfuzz.model.comparison import Difference, Observation, compare, observe, repeatable
from padfuzz.model.errors import BackendUnavailable, BadInput
from padfuzz.model.finding import Entry, Status
from padfuzz.model.result import Backend, Problem, Run
from padfuzz.releases import index
from padfuzz.releases.bisect import Conclusion, ReleaseVerdict, bisect
from padfuzz.report.grids import brief
from padfuzz.triage.bucket import Failure

_SAME_OR_REWORDED = (Difference.SAME, Difference.WORDS)  # releases reword their errors
_FAST_RUNS = 3  # on each release of a fast backend, in case the fault is flaky


@dataclass
class BisectJob:
    run: Run
    entry: Entry
    backend: str
    listener: Listener
    fault: Observation | None = None  # as the first bad release that was tried shows it
    first_bad: str = ""

    def events(self, first: str, last: str, budget: Budget) -> Generator[Event, None, None]:
        start = time.monotonic()
        run = self.run
        if spec.parse(self.backend).label != spec.parse(f"{self.backend}=={first}").name:
            raise BadInput(f"bisect takes a library's backend name alone, not {self.backend!r}")
        self._budget = budget
        self._tally = Backend(name=self.backend)
        answer = bisect(index.between(self.backend, first, last), self._judge)
        run.releases = {release: str(verdict) for release, verdict in answer.verdicts.items()}
        run.notes.append(str(answer))
        run.backends[self.backend] = self._tally
        if answer.conclusion is Conclusion.UNDECIDED:
            run.problems.append(Problem(3, f"cannot bisect. {answer}"))
        bad = [name for name, verdict in run.releases.items() if verdict == ReleaseVerdict.BAD]
        if bad:
            if answer.conclusion is Conclusion.FIRST_BAD:
                self.first_bad = answer.release or ""
            yield from self._report(bad[-1], str(answer))
        run.seconds = round(time.monotonic() - start, 1)

    def _judge(self, release: str) -> ReleaseVerdict:
        try:
            with self._open(release) as runner:
                runs = _FAST_RUNS if runner.contract.pace == "fast" else 1
                trials = runner.trials([self.entry.case] * runs)
                set_environment(self._tally, runner.environment)
        except BackendUnavailable as why:
            return self._say(release, ReleaseVerdict.SKIPPED, str(why))
        trial = next((trial for trial in trials if trial.kind), trials[0])
        self._tally.count(trial)
        if trial.passed:
            return self._say(release, ReleaseVerdict.GOOD, brief(trial))
        if trial.kind and self.fault is None:
            self.fault = repeatable(list(map(observe, trials)))
        if trial.kind and self.fault and compare(self.fault, observe(trial)) in _SAME_OR_REWORDED:
            return self._say(release, ReleaseVerdict.BAD, f"{trial.kind}: {brief(trial)}")
        other = "another fault, " if trial.kind else ""
        return self._say(release, ReleaseVerdict.SKIPPED, other + brief(trial))

    def _say(self, release: str, verdict: ReleaseVerdict, why: str) -> ReleaseVerdict:
        self.run.releases[release] = str(verdict)
        self._tell(f"{self.backend} {release}: {verdict} ({why})")
        return verdict

    def _tell(self, text: str) -> None:
        self.listener(self.run, Notice(text))
        if self._budget.stop.is_set():
            raise KeyboardInterrupt

    def _open(self, release: str) -> Runner:
        return Runner(
            spec.parse(f"{self.backend}=={release}"), replace(self._budget, stop=Stop()), self._tell
        )

    def _report(self, release: str, answer: str) -> Generator[Event, None, None]:
        with contextlib.suppress(BackendUnavailable), self._open(release) as runner:
            set_environment(self._tally, runner.environment)
            trial = runner.trial(self.entry.case)
            investigator = Investigator(runner, shrink=False, explore=False)
            if (record := self.entry.known) and record.backend == self.backend:
                # It is the news here, even on a release that has another output for it.
                result = str(repeatable([observe(trial)])) if trial.kind else ""
                record = replace(record, output=result, fixed_in="", fits=(), outputs=())
                investigator.review(replace(self.entry, known=record, accepted=False))
            elif trial.kind:
                investigator.triage.file(Failure(trial))
            if findings := investigator.finish():
                finding = findings[-1]
                tried = (f"{name} {verdict}" for name, verdict in self.run.releases.items())
                finding.backend = self.backend
                finding.history = f"{answer} Tried: {', '.join(tried)}."
                finding.status = Status.NEW
                finding.first_bad = self.first_bad or finding.first_bad
                self.run.findings.append(finding)
                yield Found(finding)
