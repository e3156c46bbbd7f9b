"""Bisect: run one case on the releases in a range, to find where its fault came or went."""

import contextlib
import time
from collections.abc import Generator
from dataclasses import asdict, dataclass, replace

from padfuzz.campaign.investigator import Investigator
from padfuzz.campaign.messages import Event, Found, Notice
from padfuzz.campaign.session import Listener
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

_SAME_FAULT = (Difference.SAME, Difference.WORDS)  # releases reword their errors


@dataclass
class BisectJob:
    run: Run
    entry: Entry
    backend: str
    listener: Listener
    fault: Observation | None = None  # as the first bad release that was tried shows it
    first_bad: str = ""

    def events(self, first: str, last: str, budget: Budget) -> Generator[Event, None, None]:
        start, run = time.monotonic(), self.run
        if spec.parse(self.backend).label != spec.parse(f"{self.backend}=={first}").name:
            raise BadInput(f"bisect takes a library's backend name alone, not {self.backend!r}")
        self._budget, self._tally = budget, Backend(name=self.backend)
        answer = bisect(index.between(self.backend, first, last), self._judge)
        run.releases = {release: str(verdict) for release, verdict in answer.verdicts.items()}
        run.notes.append(str(answer))
        run.backends[self.backend] = self._tally
        if answer.conclusion is Conclusion.UNDECIDED:
            run.problems.append(Problem(3, f"cannot bisect. {answer}"))
        if bad := [
            release for release, verdict in run.releases.items() if verdict == ReleaseVerdict.BAD
        ]:
            came = answer.release if answer.conclusion is Conclusion.FIRST_BAD else None
            self.first_bad = came or ""
            yield from self._report(bad[-1], str(answer))
        run.seconds = round(time.monotonic() - start, 1)

    def _judge(self, release: str) -> ReleaseVerdict:
        try:
            with self._open(release) as runner:
                trials = runner.trials(
                    [self.entry.case] * (3 if runner.contract.pace == "fast" else 1)
                )
                vars(self._tally).update(asdict(runner.environment))
        except BackendUnavailable as why:
            return self._say(release, ReleaseVerdict.SKIPPED, str(why))
        trial = next((trial for trial in trials if trial.kind), trials[0])
        self._tally.count(trial)
        if trial.passed:
            return self._say(release, ReleaseVerdict.GOOD, brief(trial))
        if trial.kind and self.fault is None:
            self.fault = repeatable(list(map(observe, trials)))
        if trial.kind and self.fault and compare(self.fault, observe(trial)) in _SAME_FAULT:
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
            vars(self._tally).update(asdict(runner.environment))
            trial = runner.trial(self.entry.case)
            investigator = Investigator(runner, shrink=False, explore=False)
            if (record := self.entry.known) and record.backend == self.backend:
                # It is the news here, even on a release that has another output for it.
                result = str(repeatable([observe(trial)])) if trial.kind else ""
                record = replace(record, output=result, fixed_in="", fits=(), outputs=())
                investigator.review(replace(self.entry, known=record, accepted=False))
            elif trial.kind:
                investigator.triage.file(Failure(trial))
            for finding in investigator.finish()[-1:]:
                tried = ", ".join(
                    f"{name} {verdict}" for name, verdict in self.run.releases.items()
                )
                finding.backend, finding.history = self.backend, f"{answer} Tried: {tried}."
                finding.status, finding.first_bad = Status.NEW, self.first_bad or finding.first_bad
                self.run.findings.append(finding)
                yield Found(finding)
