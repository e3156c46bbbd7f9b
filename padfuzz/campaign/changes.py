"""What several runs of one case of the suite say, beside its recorded result. It runs nothing."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from padfuzz.model.comparison import (
    FAILED,
    PASSED,
    Difference,
    Observation,
    compare,
    repeatable,
)
from padfuzz.model.judge import FATAL, Trial
from padfuzz.model.result import Verdict

Chain = tuple[str, ...]
DEATHS: Chain = ()  # stands for every chain, since any call may be the victim of damaged memory


@dataclass(eq=False, slots=True)
class CaseRuns:
    id: int
    chain: Chain
    before: Observation | None  # its recorded result, or the baseline's
    runs: list[Observation] = field(default_factory=list)
    trial: Trial | None = None  # of a run that was news
    excused: bool = False  # it is no regression from the baseline
    flaky_fails: bool = False  # it is recorded as flaky, and has failed all of its thorough runs

    @property
    def differing(self) -> list[Observation]:
        """The runs that are news."""
        if self.excused:
            return []
        if self.before is None:
            return [run for run in self.runs if run.failed]
        return [run for run in self.runs if compare(self.before, run) is not Difference.SAME]

    @property
    def steady(self) -> bool:
        return len(self.differing) == len(self.runs)

    @property
    def never_passes(self) -> bool:
        """Whether it is recorded as flaky, and yet has failed on every run."""
        return bool(self.before and self.before.flaky) and all(run.failed for run in self.runs)

    def among(self, chains: Collection[Chain]) -> bool:
        died = any(one.kind in FATAL for one in (*self.runs, self.before) if one)
        return self.chain in chains or (died and DEATHS in chains)

    def verdict(self, varying: Collection[Chain]) -> Verdict:
        """`varying` are the chains on which the recorded build gave results that vary.

        One recording cannot see each case of a flaky fault fail. So on those chains, a result
        that still comes as recorded on some runs has not changed.
        """
        news = self.differing
        if self.flaky_fails:
            return Verdict.CHANGED
        if not news:
            return Verdict.KNOWN if any(run.failed for run in self.runs) else Verdict.PASSING
        if self.before is None:
            return Verdict.NEW
        if all(run.kind == PASSED for run in news):
            return Verdict.FIXED if self.steady else Verdict.FLAKY
        if self.among(varying) and (not self.steady or self._only_values_vary()):
            return Verdict.FLAKY
        return Verdict.CHANGED if len(news) > 1 else Verdict.FLAKY

    def result(self) -> Observation:
        """What `accept` records."""
        if self.before is None or self.excused or self.flaky_fails:
            return repeatable(self.runs)
        if not self.differing:
            return self.before
        if self.steady:
            return repeatable(self.runs)
        return repeatable([self.before, *self.runs])

    def _only_values_vary(self) -> bool:
        """Whether today's outputs are stray memory, and the recorded one could be another such."""
        assert self.before is not None
        today = repeatable(self.runs)
        if not (self.before.failed and today.varies):
            return False
        recorded = repeatable([replace(self.before, stray=True)])
        return all(compare(recorded, run) is Difference.SAME for run in self.runs)


def chains_of(result: Observation, chain: Chain) -> set[Chain]:
    """The chains whose results may vary, given a varying `result` on `chain`."""
    return {chain, DEATHS} if result.kind in (*FATAL, FAILED) else {chain}
