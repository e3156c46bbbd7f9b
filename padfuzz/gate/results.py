"""What a failing probe or model gave, in the form that a `.site` record stores and compares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from padfuzz.model.comparison import Difference, Observation, compare, repeatable
from padfuzz.model.judge import Kind
from padfuzz.model.outcome import Ending, Outcome, wording
from padfuzz.model.outputs import Output
from padfuzz.model.signature import death
from padfuzz.model.values import Array
from padfuzz.sites.probe import ExpectedTensor
from padfuzz.store.siterecords import SiteRecord

FINITE = "finite"
NOT_FINITE = "NaN or infinity"
Results = tuple[Observation, ...]  # one for each output, or a single one if there is no output


def of_error(kind: Kind, cause: str) -> Results:
    """The result of a run with no outputs. `cause` is the last line of a refusal, or a death."""
    if kind is Kind.REFUSED:
        return (Observation(kind, wording(f":{cause}").strip()),)
    symptom = death(Outcome(Ending(kind), cause))
    return (Observation(kind, symptom.words or symptom.kind),)


def of_outputs(kind: Kind, outputs: Sequence[Array], right: Sequence[ExpectedTensor]) -> Results:
    results = tuple(_of_output(kind, y, value) for y, value in zip(outputs, right))
    return results or (Observation(kind),)


def _of_output(kind: Kind, y: Array, right: ExpectedTensor) -> Observation:
    output = Output.of(y, right.slack)
    if y.shape == right.cells.shape:
        wrong = right.wrong(y)
        return Observation(kind, finiteness(y[wrong]), output, wrong=int(wrong.sum()))
    words = finiteness(y) if finiteness(right.cells) == FINITE else ""
    return Observation(kind, words, output)


def finiteness(cells: Array) -> str:
    return FINITE if np.isfinite(cells.astype(complex)).all() else NOT_FINITE


def not_finite(results: Results) -> bool:
    """Whether a wrong element is NaN or infinite."""
    return any(one.words == NOT_FINITE for one in results)


def in_common(first: Results, second: Results) -> Results:
    """What two runs share. Stray memory differs each time, so no record is held to its values."""
    if len(first) != len(second):
        return first
    return tuple(repeatable(pair) for pair in zip(first, second))


def difference(before: Results, now: Results) -> Difference:
    if len(before) != len(now):
        return Difference.KIND
    return max(map(compare, before, now))


@dataclass(frozen=True)
class Fingerprint:
    """One failure, as a `.site` record knows it."""

    nodes: str  # a digest that is the same at every size
    exact: str  # a digest of exactly what ran
    results: Results
    whole: bool = False  # it is of a whole model

    @property
    def key(self) -> str:
        return f"{self.nodes}/{self.exact}"

    def change_from(self, record: SiteRecord) -> str:
        """What the record has in place of this failure. Empty if it excuses it."""
        if self.nodes not in record.shown:
            return "it only on other nodes"
        if self.key in record.results:
            same = difference(_parsed(record.results[self.key]), self.results) is Difference.SAME
            return "" if same else "another result"
        others = [
            _parsed(lines)
            for key, lines in record.results.items()
            if key.startswith(f"{self.nodes}/")
        ]
        if not others:
            return self._change_without_results(record)
        # Two models with the same operators may have nothing else in common.
        if self.whole and record.kind in (Kind.WRONG_VALUES, Kind.WRONG_SHAPE):
            return "it only for another model, or at another size"
        if any(difference(other, self.results) <= Difference.OUTPUT for other in others):
            return ""
        return "another symptom on these nodes"

    def _change_without_results(self, record: SiteRecord) -> str:
        """A record without results still knows whether a whole model's error was finite."""
        if not (self.whole and record.kind is Kind.WRONG_VALUES and not_finite(self.results)):
            return ""
        return "" if record.excuses_not_finite else "only a finite error"


def _parsed(lines: Sequence[str]) -> Results:
    return tuple(map(Observation.parse, lines))
