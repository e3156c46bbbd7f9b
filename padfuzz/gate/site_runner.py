"""Run and judge a site's test on every backend. Equal probes and cases run once."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple

from padfuzz.execute.budget import Budget
from padfuzz.execute.reference import ReferenceRuntime
from padfuzz.execute.runner import Runner
from padfuzz.gate import judging, results, voting
from padfuzz.gate.judging import Judgement, ProbeReading
from padfuzz.gate.results import Results
from padfuzz.gate.voting import Majority, Votes
from padfuzz.model import edit, support
from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.model.result import Backend
from padfuzz.report.grids import brief
from padfuzz.sites.probe import Probe
from padfuzz.sites.source import SiteTest
from padfuzz_backends.contract import Contract

Subject = Probe | Case
_NO_VOTE = "padfuzz has no oracle for it and nothing to compare it with; name a second backend"


class Attempt(NamedTuple):
    """One probe or case of a site's test, on one backend."""

    subject: Subject | None  # None if the backend needs a case, and the site has none
    judgement: Judgement


class SiteRunner:
    """If the user `named` the backends, those that are each sound must still agree."""

    def __init__(self, runners: Sequence[Runner], named: bool, reference: ReferenceRuntime) -> None:
        self.runners = {runner.spec.label: runner for runner in runners}
        self.named = named
        self.reference = reference
        self.evaluator = ReferenceRuntime(
            "onnx-reference", "onnx's reference evaluator", reference.budget
        )
        self.backends = {
            label: Backend(name=runner.spec.name, **asdict(runner.environment))
            for label, runner in self.runners.items()
        }
        self._judged: dict[Subject, dict[str, Judgement]] = {}  # and then by backend
        self._majorities: dict[Probe, ProbeReading] = {}  # kept only where a backend was outvoted

    def limit(self, budget: Budget) -> None:
        for runner in self.runners.values():
            runner.budget = budget

    def test(self, test: SiteTest) -> dict[str, list[Attempt]]:
        """Each backend's attempts. The first is of the site itself, and must have run."""
        attempts: dict[str, list[Attempt]] = {label: [] for label in self.runners}
        for probe in test.probes:
            for label, judgement in self._probe(probe).items():
                attempts[label].append(Attempt(probe, judgement))
        labels = [label for label in attempts if self._needs_cases(label, attempts[label])]
        if labels:
            attempts |= self._cases(test, labels)
        return attempts

    def case(self, label: str, case: Case) -> Judgement:
        """Judge a case on one backend, with the options nearest to the site's that it has."""
        known = self._judged.setdefault(case, {})
        if label not in known:
            runner = self.runners[label]
            trial = runner.trial(_with_offered_options(case, runner.contract))
            self.backends[label].count(trial)
            # A refusal that the rules allow tests nothing.
            ran = trial.kind is not None or trial.outcome.ending is Ending.OK
            known[label] = Judgement(trial.kind, brief(trial), ran, trial=trial)
            if not trial.kind:
                trial.outcome = trial.outcome.with_outputs({})  # to spare the memory
        return known[label]

    def again(self, label: str, probe: Probe, judgement: Judgement) -> Results:
        """The results of a second run of a probe that gave a wrong output."""
        assert judgement.kind is not None
        runner = self.runners[label]
        outcome = runner.run_model(probe.model(runner.needs_static_shapes), probe.feeds())
        if outcome.ending is not Ending.OK:
            return judging.without_outputs(outcome).results
        expected = next(probe.readings(), None) or self._majorities[probe]
        return results.of_outputs(judgement.kind, outcome.arrays(), expected)

    def reference_is_right(self, probe: Probe) -> bool:
        """Whether the reference gives a sound result."""
        outcome = self.reference.run(probe.model(), probe.feeds())
        if outcome.ending is not Ending.OK:
            return False
        readings = list(probe.readings())
        return not readings or any(judging.matches(outcome.arrays(), one) for one in readings)

    def differs_from_reference(self, label: str, probe: Probe) -> bool:
        """Whether the reference gets wrong, or reads otherwise, a probe that a backend passes."""
        if not self.reference_is_right(probe):
            return True
        readings = list(probe.readings())
        if not readings or not _is_open(readings):
            return False
        runner = self.runners[label]
        own = runner.run_model(probe.model(runner.needs_static_shapes), probe.feeds())
        other = self.reference.run(probe.model(), probe.feeds())
        return not judging.matches(own.arrays(), judging.as_reading(other.arrays()))

    def _needs_cases(self, label: str, attempts: Sequence[Attempt]) -> bool:
        if not attempts:
            return True
        # A rewritten probe needs a runtime that is right, but the oracle can read a rewritten case.
        rewrites = self.runners[label].contract.rewrites
        return rewrites and not all(one.judgement.ran for one in attempts)

    def _cases(self, test: SiteTest, labels: Sequence[str]) -> dict[str, list[Attempt]]:
        try:
            cases = test.cases()
        except BadInput as why:
            return {label: [Attempt(None, judging.not_run(str(why)))] for label in labels}
        attempts: dict[str, list[Attempt]] = {label: [] for label in labels}
        for case in cases:
            found = {label: self.case(label, case) for label in labels}
            if self.named:
                sound = {
                    label: one.trial
                    for label, one in found.items()
                    if one.trial and one.ran and not one.kind
                }
                found |= voting.disagreeing_on_case(sound)
            for label, judgement in found.items():
                attempts[label].append(Attempt(case, judgement))
        return attempts

    def _probe(self, probe: Probe) -> Mapping[str, Judgement]:
        """Judge a probe on each backend that takes models."""
        if probe in self._judged:
            return self._judged[probe]
        found = {}
        outputs = {}
        for label, outcome in self._run(probe).items():
            if outcome.ending is Ending.OK:
                outputs[label] = outcome.arrays()
            else:
                found[label] = judging.without_outputs(outcome)
        if outputs:
            found |= self._of_outputs(probe, outputs)
        for label, judgement in found.items():
            rewrites = self.runners[label].contract.rewrites
            if rewrites and judgement.kind and not self.reference_is_right(probe):
                found[label] = judging.not_run("no runtime can show what it wrote")
        self._judged[probe] = found
        return found

    def _run(self, probe: Probe) -> dict[str, Outcome]:
        runners = {label: one for label, one in self.runners.items() if one.takes_models}
        if not runners:
            return {}
        forms = {runner.needs_static_shapes for runner in runners.values()}
        models = {static: probe.model(static) for static in forms}
        feeds = probe.feeds()
        outcomes = {}
        for label, runner in runners.items():
            outcomes[label] = runner.run_model(models[runner.needs_static_shapes], feeds)
            self.backends[label].count_outcome(outcomes[label])
        return outcomes

    def _of_outputs(self, probe: Probe, outputs: Votes) -> dict[str, Judgement]:
        expected: ProbeReading
        if readings := list(probe.readings()):
            expected = readings[0]
            found = self._by_oracle(probe, outputs, readings)
        elif majority := self._majority(probe, outputs):
            expected = majority.reading
            found = {label: majority.judge(given) for label, given in outputs.items()}
            if any(judgement.kind for judgement in found.values()):
                self._majorities[probe] = expected
        else:
            return {label: judging.not_run(_NO_VOTE) for label in outputs}
        for label, judgement in found.items():
            if judgement.kind:
                judgement.results = results.of_outputs(judgement.kind, outputs[label], expected)
        return found

    def _by_oracle(
        self, probe: Probe, outputs: Votes, readings: Sequence[ProbeReading]
    ) -> dict[str, Judgement]:
        found = {}
        for label, given in outputs.items():
            rules = support.rules_at(probe.opset, self.runners[label].contract)
            found[label] = judging.against_readings(given, readings, rules)
        if self.named and _is_open(readings):
            sound = {label: given for label, given in outputs.items() if not found[label].kind}
            found |= voting.disagreeing_on_probe(sound, readings[0])
        return found

    def _majority(self, probe: Probe, votes: Votes) -> Majority | None:
        """None if only one runtime has a result. A reference votes unless the backends agree."""
        if not voting.unanimous(votes):
            only_onnxruntime = [self.backends[label].name for label in votes] == ["onnxruntime"]
            # ONNX Runtime cannot vouch for itself.
            reference = self.evaluator if only_onnxruntime else self.reference
            outcome = reference.run(probe.model(), probe.feeds())
            if outcome.ending is Ending.OK:
                votes = {reference.title: outcome.arrays(), **votes}  # first, so it breaks a tie
        return Majority.of(votes) if len(votes) > 1 else None


def _is_open(readings: Sequence[ProbeReading]) -> bool:
    """Whether more than one result is sound."""
    return len(readings) > 1 or any(expected.free is not None for expected in readings[0])


def _with_offered_options(case: Case, contract: Contract) -> Case:
    """The case without the options that the backend lacks, or with a similar value for them."""
    for name, value in case.options:
        offered = contract.for_chain(case.names).options.get(name, (value,))
        if value not in offered and name != "opset":
            similar = "dynamic" if value == "open" and "dynamic" in offered else None
            case = edit.with_option(case, name, similar)
    return case
