"""Hold runtimes against each other, where the oracle has no result or allows several."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from padfuzz.gate import judging
from padfuzz.gate.judging import Judgement, ProbeReading
from padfuzz.model.comparison import Observation
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.values import Array
from padfuzz.report.text import either
from padfuzz.sites.probe import ExpectedTensor

Votes = Mapping[str, Sequence[Array]]  # each runtime's outputs, by what a report calls it


class Majority(NamedTuple):
    """The result that most runtimes gave. The earliest one wins a tie."""

    reading: ProbeReading
    supporters: list[str]
    voters: list[str]

    @classmethod
    def of(cls, votes: Votes) -> "Majority":
        supporters = max((_agreeing(votes, label) for label in votes), key=len)
        return cls(judging.as_reading(votes[supporters[0]]), supporters, list(votes))

    def judge(self, outputs: Sequence[Array]) -> Judgement:
        judgement = judging.difference(outputs, self.reading)
        if judgement.kind:
            judgement.detail += f", going by {either(self.supporters, 'and')}"
        judgement.note = (
            f"padfuzz has no oracle for it, so it compared {either(self.voters, 'and')}"
        )
        return judgement


def unanimous(votes: Votes) -> bool:
    """Whether there are several runtimes, and all agree with the first."""
    labels = list(votes)
    return len(labels) > 1 and _agreeing(votes, labels[0]) == labels


def _agreeing(votes: Votes, label: str) -> list[str]:
    reading = judging.as_reading(votes[label])
    return [other for other, outputs in votes.items() if judging.matches(outputs, reading)]


def disagreeing_on_probe(sound: Votes, usual: ProbeReading) -> dict[str, Judgement]:
    """Judge the sound runtimes that differ from the leader: the first to take the usual reading."""
    if not sound:
        return {}
    leader, *others = sorted(sound, key=lambda label: not judging.matches(sound[label], usual))
    reading = []
    for index, (y, expected) in enumerate(zip(sound[leader], usual)):
        # Indices may differ where a maximum is tied. That is our data's doing: real inputs have
        # few ties.
        may_differ = index > 0 and expected.cells.shape == y.shape
        slack = 2 * expected.slack  # each of the two may be off
        reading.append(ExpectedTensor(y, slack, expected.free if may_differ else None))
    found = {}
    for label in others:
        other = judging.difference(sound[label], reading)
        if other.kind:
            detail = f"{other.detail}, going by {leader}; the specification allows both"
            found[label] = Judgement(Kind.DIVERGENT, detail, checks=other.checks)
    return found


def disagreeing_on_case(sound: Mapping[str, Trial]) -> dict[str, Judgement]:
    """Judge the sound backends that take another reading of a case than the first one does."""
    if not sound:
        return {}
    leader, first = next(iter(sound.items()))
    found = {}
    for label, trial in sound.items():
        both_chose = trial.interpretations and first.interpretations
        if both_chose and trial.interpretations != first.interpretations:
            detail = f"{trial.reading}, and {leader} {first.reading}"
            result = Observation(Kind.DIVERGENT, trial.reading)
            found[label] = Judgement(Kind.DIVERGENT, detail, results=(result,))
    return found
