"""Run a site's test on each backend. Equal probes and cases run once."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from padfuzz.execute.budget import Budget
from padfuzz.execute.models import Answer, ReferenceRuntime, Runtime
from padfuzz.gate import judging, results
from padfuzz.gate.judging import Judged
from padfuzz.gate.results import Results
from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.comparison import Observation
from padfuzz.model.errors import BadInput
from padfuzz.model.judge import Kind
from padfuzz.model.outcome import Ending
from padfuzz.model.result import Backend
from padfuzz.report.grids import brief
from padfuzz.report.text import either
from padfuzz.sites.probe import ExpectedTensor, Probe
from padfuzz.sites.source import SiteTest
from padfuzz_backends.contract import Contract

Subject = Probe | Case
Rows = list[tuple[Subject | None, Judged]]
_TALLIES = {Ending.OK: "compared", Ending.REFUSED: "refused", Ending.ERROR: "errors"}


class Panel:
    """With `named`, backends that are each sound must still agree with each other."""

    def __init__(
        self, runtimes: Sequence[Runtime], named: bool, reference: ReferenceRuntime
    ) -> None:
        self.runtimes, self.named, self.reference = runtimes, named, reference
        self.evaluator = ReferenceRuntime(
            "onnx-reference", "onnx's reference evaluator", reference.budget
        )
        self.backends = {
            one.label: Backend(name=one.runner.spec.name, **asdict(one.runner.environment))
            for one in runtimes
        }
        self._judged: dict[Subject, dict[str, Judged]] = {}
        self._voted: dict[
            Probe, list[ExpectedTensor]
        ] = {}  # the outputs that won, where a backend lost

    def limit(self, budget: Budget) -> None:
        for runtime in self.runtimes:
            runtime.runner.budget = budget

    def test(self, test: SiteTest) -> dict[str, Rows]:
        """By backend. The first row is of the site itself, and must have run."""
        takers = [one for one in self.runtimes if test.probes and one.takes_models]
        rows: dict[str, Rows] = {one.label: [] for one in self.runtimes}
        for probe in test.probes:
            for label, judged in self._probe(probe, takers).items():
                rows[label].append((probe, judged))
        # A rewriter's work is shown by a runtime. Where that is wrong itself, the oracle reads it.
        others = [
            one
            for one in self.runtimes
            if one not in takers
            or (one.runner.contract.rewrites and not all(j.ran for _, j in rows[one.label]))
        ]
        try:
            cases = test.cases() if others else ()
        except BadInput as why:
            return rows | {one.label: [(None, Judged(None, str(why), False))] for one in others}
        rows |= {one.label: [] for one in others}
        for case in cases:
            for label, judged in self._case(case, others).items():
                rows[label].append((case, judged))
        return rows

    def trial(self, runtime: Runtime, case: Case) -> Judged:
        """Of a case, in the spelling nearest to the site's that the backend has."""
        known = self._judged.setdefault(case, {})
        if runtime.label not in known:
            trial = runtime.runner.trial(_spelt(case, runtime.runner.contract))
            self.backends[runtime.label].count(trial)
            # A refusal that the rules allow tests nothing.
            ran = bool(trial.kind) or trial.outcome.ending is Ending.OK
            known[runtime.label] = Judged(trial.kind, brief(trial), ran, trial=trial)
            if not trial.kind:
                trial.outcome = trial.outcome.with_outputs({})  # to spare the memory
        return known[runtime.label]

    def again(self, runtime: Runtime, probe: Probe, judged: Judged) -> Results:
        """What a second run of a probe with a wrong output gives."""
        assert judged.kind is not None
        answer = runtime.run(probe.model(runtime.static), probe.feeds())
        if answer.ending is not Ending.OK:
            return judging.unanswered(answer).results
        right = next(probe.readings(), None) or self._voted[probe]
        return results.of_outputs(judged.kind, answer.outputs, right)

    def reference_is_right(self, probe: Probe, only: bool = False) -> bool:
        """Whether the reference gives a sound result. With `only`, there must be no other."""
        answer, readings = self.reference.run(probe.model(), probe.feeds()), [*probe.readings()]
        if answer.ending is not Ending.OK or (only and readings and _is_open(readings)):
            return False
        return not readings or not all(
            judging.difference(answer.outputs, one).kind for one in readings
        )

    def _case(self, case: Case, runtimes: Sequence[Runtime]) -> dict[str, Judged]:
        found = {one.label: self.trial(one, case) for one in runtimes}
        if not self.named:
            return found
        taken = {k: j.trial for k, j in found.items() if j.trial and j.ran and not j.kind}
        first = next(iter(taken), "")
        for label, trial in taken.items():
            if trial.interpretations and taken[first].interpretations not in (
                (),
                trial.interpretations,
            ):
                detail = f"{trial.reading}, and {first} {taken[first].reading}"
                reading = Observation(Kind.DIVERGENT, trial.reading)
                found[label] = Judged(Kind.DIVERGENT, detail, results=(reading,))
        return found

    def _probe(self, probe: Probe, runtimes: Sequence[Runtime]) -> Mapping[str, Judged]:
        if not runtimes:
            return {}
        if probe in self._judged:
            return self._judged[probe]
        models = {static: probe.model(static) for static in {one.static for one in runtimes}}
        feeds, readings = probe.feeds(), list(probe.readings())
        answers = {
            one.label: self._counted(one, one.run(models[one.static], feeds)) for one in runtimes
        }
        given = {label: answer for label, answer in answers.items() if answer.ending is Ending.OK}
        found = {k: judging.unanswered(answer) for k, answer in answers.items() if k not in given}
        if readings:
            opset = dict(probe.opsets)[""]
            for one in (one for one in runtimes if one.label in given):
                outputs, contract = given[one.label].outputs, one.runner.contract
                found[one.label] = judging.against_readings(outputs, readings, contract, opset)
            if self.named and _is_open(readings):
                found |= _dissent({k: given[k] for k in given if not found[k].kind}, readings[0])
        elif given:
            found |= self._by_vote(probe, given)
        for label, answer in given.items():
            if kind := found[label].kind:
                right = readings[0] if readings else self._voted[probe]
                found[label].results = results.of_outputs(kind, answer.outputs, right)
        for one in runtimes:
            if (
                one.runner.contract.rewrites
                and found[one.label].kind
                and not self.reference_is_right(probe)
            ):
                found[one.label] = Judged(None, "no runtime can show what it wrote", False)
        self._judged[probe] = found
        return found

    def _counted(self, runtime: Runtime, answer: Answer) -> Answer:
        backend, name = self.backends[runtime.label], _TALLIES.get(answer.ending, "fatal")
        setattr(backend, name, getattr(backend, name) + 1)
        if name == "errors":
            backend.first_error = backend.first_error or answer.message
        return answer

    def _by_vote(self, probe: Probe, given: Mapping[str, Answer]) -> dict[str, Judged]:
        """With no oracle, the answer that most give is taken for right. A witness breaks a tie."""
        votes = dict(given)
        if len(votes) < 2 or _agreeing(votes, next(iter(votes))) != list(votes):
            # ONNX Runtime is no witness for itself.
            alone = [self.backends[label].name for label in given] == ["onnxruntime"]
            witness = self.evaluator if alone else self.reference
            if (answer := witness.run(probe.model(), probe.feeds())).ending is Ending.OK:
                votes = {witness.title: answer, **votes}
        if len(votes) < 2:
            why = (
                "padfuzz has no oracle for it and nothing to compare it with; name a second backend"
            )
            return {label: Judged(None, why, False) for label in given}
        most = max((_agreeing(votes, label) for label in votes), key=len)
        note = f"padfuzz has no oracle for it, so it compared {either(list(votes), 'and')}"
        found, right = {}, judging.as_reading(votes[most[0]].outputs)
        for label, answer in given.items():
            found[label] = judging.difference(answer.outputs, right)
            if found[label].kind:
                self._voted[probe] = right
                found[label].detail += f", going by {either(most, 'and')}"
            found[label].note = note
        return found


def _is_open(readings: Sequence[Sequence[ExpectedTensor]]) -> bool:
    return len(readings) > 1 or any(value.free is not None for value in readings[0])


def _agreeing(votes: Mapping[str, Answer], label: str) -> list[str]:
    reading = judging.as_reading(votes[label].outputs)
    return [
        k for k, answer in votes.items() if not judging.difference(answer.outputs, reading).kind
    ]


def _dissent(sound: Mapping[str, Answer], usual: Sequence[ExpectedTensor]) -> dict[str, Judged]:
    """Of the backends that gave a sound result, those that differ from the most usual one."""
    ranked = sorted(
        sound, key=lambda label: bool(judging.difference(sound[label].outputs, usual).kind)
    )
    dissent = {}
    for label in ranked[1:]:
        first = [
            # A tie for a maximum is the data's doing, and a real input has few.
            ExpectedTensor(
                y, 2 * value.slack, value.free if at and value.cells.shape == y.shape else None
            )
            for at, (y, value) in enumerate(zip(sound[ranked[0]].outputs, usual))
        ]
        if (other := judging.difference(sound[label].outputs, first)).kind:
            detail = f"{other.detail}, going by {ranked[0]}; the specification allows both"
            dissent[label] = Judged(Kind.DIVERGENT, detail, right=other.right)
    return dissent


def _spelt(case: Case, contract: Contract) -> Case:
    for name, value in case.options:
        offered = contract.options.get(name, (value,))
        if value not in offered and name != "opset":
            similar = "dynamic" if value == "open" and "dynamic" in offered else None
            case = edit.with_option(case, name, similar)
    return case
