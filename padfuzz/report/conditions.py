"""The conditions that a title names, each tested by the variations of the case that were run.

A variation lacks some of the attributes of the case from which it was made. If it fails in the same
way, the failure does not need those. If it does not, the failure needs at least one of them. So an
attribute is named if a variation lacks it and does not fail, and none lacks it and does. Where a
failing variation has another value for it, such as another mode, both values are named.

A failure that differs in many ways at once may be a second bug's. It rules out only what a small
case has by chance, such as asymmetric pads. One that a bug of another group accounts for rules out
only what most calls have, such as stride 1.

A relation, such as an odd total pad, is named if every failure has it, and most of the passes that
have all those attributes lack it.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from padfuzz.model.case import Case
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending, FilledScript, wording
from padfuzz.model.signature import CELLS, symptom
from padfuzz.report import literal
from padfuzz.report.attributes import PAD_OF_A_KERNEL, Attribute, Subject, attributes
from padfuzz.report.relations import Relation, relations
from padfuzz.report.text import either
from padfuzz_backends.contract import Contract

SourceOf = Callable[[Case], FilledScript]
_UNEXPECTED = (*CELLS, Kind.WRONG_SHAPE, Kind.WRONG_GRADIENT, Kind.DIVERGENT)
NEGATIVE_PADDING = "negative padding"
_LONGEST_LIST = 32  # characters
_FEWEST_PASSES = 2  # that lack a relation, since one may pass by chance


class Tried(NamedTuple):
    """A variation that was run."""

    origin: Case | None  # the failing case from which it was made; None if it differs in many ways
    trial: Trial
    is_anothers: bool = False  # a bug of another group accounts for its failure


class _Change(NamedTuple):
    subjects: list[Subject]  # that the failure may need, and the variation changes
    tried: Tried


class NeededRelation(NamedTuple):
    relation: Relation
    without: Trial  # which lacks it, and passes


@dataclass
class Condition:
    words: str
    without: Trial  # which lacks it, and does not fail in the same way
    wider: list[Trial]  # which have another value for it, and do


def fails_alike(trial: Trial, own: Trial) -> bool:
    """One mistake gives wrong values at some sizes and a wrong shape at others."""
    return (trial.kind in _UNEXPECTED and own.kind in _UNEXPECTED) or _has_symptom(trial, own)


def _has_symptom(trial: Trial, own: Trial) -> bool:
    """A library may raise one error in several places, and also where it is allowed to refuse."""
    if trial.outcome.ending is own.outcome.ending is Ending.REFUSED:
        return wording(trial.outcome.message) == wording(own.outcome.message)
    return symptom(trial)._replace(place="") == symptom(own)._replace(place="")


class Experiments:
    """What the variations of one failure have shown."""

    def __init__(self, own: Trial, tried: Sequence[Tried], contract: Contract) -> None:
        self._own = own
        self._attributes_of = functools.cache(functools.partial(attributes, contract=contract))
        self._attributes = self._attributes_of(own.case)
        failing = [one for one in tried if fails_alike(one.trial, own)]
        self._others = [one for one in tried if not fails_alike(one.trial, own)]
        self._open = dict(self._attributes)  # the attributes that the failure may need
        self._wider: dict[Subject, dict[str, Tried]] = {subject: {} for subject in self._open}
        for one in failing:
            self._note_failure(one)
        self.failures = [one.trial for one in failing]
        self.relations: list[Relation] = [  # that the failure may need
            relation
            for relation in relations(own.case)
            if all(relation in relations(trial.case) for trial in self.failures)
        ]

    def _note_failure(self, failure: Tried) -> None:
        has = self._attributes_of(failure.trial.case)
        changed = [
            subject
            for subject, ours in self._attributes.items()
            if not ours.is_same(has.get(subject))
        ]
        for subject in _mode_alone(changed):
            ours = self._attributes[subject]
            theirs = has.get(subject)
            if theirs and not (theirs.plain or ours.plain):
                self._wider[subject].setdefault(theirs.value, failure)
            elif _rules_out(failure, ours):
                self._open.pop(subject, None)

    def at_stake(self, origin: Case, variation: Case) -> list[Subject]:
        """The attributes that the failure may need, and that the variation changes."""
        before = self._attributes_of(origin)
        after = self._attributes_of(variation)
        changed = []
        for subject, ours in self._open.items():
            now = after.get(subject)
            is_known_to_fail = now and (ours.is_same(now) or now.value in self._wider[subject])
            if now != before.get(subject) and not is_known_to_fail:
                changed.append(subject)
        return _mode_alone(changed)

    def conditions(self, source_of: SourceOf) -> list[Condition]:
        """A variation that changes several attributes is put down to the first of them."""
        changes = [
            _Change(self.at_stake(one.origin, one.trial.case), one)
            for one in self._others
            if one.origin
        ]
        changes.sort(key=lambda change: (len(change.subjects), not is_right(change.tried.trial)))
        needed: dict[Subject, Trial] = {}
        for subjects, one in changes:
            if not is_right(one.trial):
                subjects = [subject for subject in subjects if self._stands_for(subject, one)]
            if subjects and needed.keys().isdisjoint(subjects):
                needed[subjects[0]] = one.trial
        named = {
            one: self._condition(one, needed, source_of) for one in self._open if one in needed
        }
        if found := self.needed_relation():
            relation, without = found
            named[relation.subject] = Condition(relation.words, without, [])
        return list(named.values())

    def needed_relation(self) -> NeededRelation | None:
        """The one that accounts for most passes that no attribute does."""
        passes = [
            one.trial
            for one in self._others
            if is_right(one.trial) and not self.at_stake(self._own.case, one.trial.case)
        ]
        lacking = {
            relation: [trial for trial in passes if relation not in relations(trial.case)]
            for relation in self.relations
        }
        best = max(lacking, key=lambda relation: len(lacking[relation]), default=None)
        if best is None or not self.failures:
            return None
        if len(lacking[best]) < _FEWEST_PASSES or len(lacking[best]) <= len(passes) / 2:
            return None
        return NeededRelation(best, lacking[best][0])

    def _stands_for(self, subject: Subject, variation: Tried) -> bool:
        """Whether a variation that gives no right result still shows the attribute to be needed.

        Any rare value may give an error, and one bug may fail in other ways at other numbers.
        """
        attribute = self._open[subject]
        if variation.trial.passed:  # by a refusal that is allowed
            return not attribute.plain
        if variation.is_anothers and not (attribute.plain or attribute.by_chance):
            return True
        return attribute.is_spelling

    def _passes_with(self, subject: Subject, value: str) -> bool:
        passing = (self._attributes_of(one.trial.case).get(subject) for one in self._others)
        return any(attribute and attribute.value == value for attribute in passing)

    def _condition(
        self, subject: Subject, needed: Mapping[Subject, Trial], source_of: SourceOf
    ) -> Condition:
        attribute = self._open[subject]
        without = needed[subject]
        # The whole title must be true of each value that it lists.
        wider = {
            value: one.trial
            for value, one in self._wider[subject].items()
            if _has_symptom(one.trial, self._own)
            and needed.keys() <= self._attributes_of(one.trial.case).keys()
            and (one.origin or not self._passes_with(subject, value))
        }
        source = source_of(self._own.case)
        words = attribute.words
        names = [attribute.value, *wider]
        if source.model:
            words = attribute.onnx_words or words
        elif attribute.in_source:
            sources = [source, *(source_of(trial.case) for trial in wider.values())]
            every = [*sources, source_of(without.case)]
            names = [
                literal.own_name(one, *(other for other in every if other is not one)) or name
                for one, name in zip(sources, names)
            ]
        elif words == PAD_OF_A_KERNEL and literal.has_own_negative(source, source_of(without.case)):
            words = NEGATIVE_PADDING  # JAX's transposed convolution takes the inner one's pads
        return Condition(words.replace("{}", _listed(names)), without, list(wider.values()))


def _rules_out(failure: Tried, attribute: Attribute) -> bool:
    """Whether a failure that lacks the attribute shows that this bug does not need it."""
    if failure.is_anothers:
        return attribute.plain
    return bool(failure.origin) or attribute.plain or attribute.by_chance


def _mode_alone(changed: list[Subject]) -> list[Subject]:
    """Another mode runs other code, so it tests nothing that went with the old one."""
    return [subject for subject in changed if subject.name == "mode"] or changed


def is_right(trial: Trial) -> bool:
    return trial.passed and trial.compared


def _listed(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    if all(name.isdigit() for name in names):
        names.sort(key=int)
        if len(names) > 2 and int(names[-1]) - int(names[0]) == len(names) - 1:
            return f"{names[0]} to {names[-1]}"
    if len(names) <= 2:
        return either(names)
    # Commas would run into those between the conditions.
    shown = list(names)
    while len(shown) > 1 and len("/".join(shown)) > _LONGEST_LIST:
        shown.pop()
    return "/".join(shown if shown == names else [*shown, "..."])
