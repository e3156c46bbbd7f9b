"""Find, for each failing site, a replacement that every backend runs right."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from padfuzz.fix import surgery
from padfuzz.fix.replacements import Replacement, replacements
from padfuzz.fix.targets import Target, Targets
from padfuzz.gate import judging
from padfuzz.gate.site_runner import SiteRunner
from padfuzz.model.errors import BadInput
from padfuzz.model.outcome import Ending
from padfuzz.report.text import count
from padfuzz.sites import onnx_nodes as nodes
from padfuzz.sites.probe import Probe
from padfuzz.sites.survey import SitePlan
from padfuzz_backends.adapter import Unsupported
from padfuzz_backends.dialects.onnx_walk import Visit

_MOST_TRIED = 24  # replacements of one target


class Change(NamedTuple):
    target: Target
    replacement: Replacement
    failing: list[str]  # the backends on which the site failed


class Mender:
    """`mend` each of `order`. Its results collect in `changes` and `unmended`."""

    def __init__(self, survey: SitePlan, targets: Targets, runner: SiteRunner) -> None:
        self._targets = targets
        self._runner = runner
        self._tests = {
            site: [sized.test for sized in planned.tests]
            for site, planned in zip(targets.sites, survey.planned)
        }
        self._passed: dict[tuple[str, Probe, bytes], bool] = {}  # by backend, probe and rewrite
        # A Pad's probes hold the next window, so the Pad can be judged only once that is mended.
        self.order = sorted(targets.sites, key=lambda site: nodes.plain(site) in nodes.PADS)
        self.changes: list[Change] = []
        self.unmended: dict[str, str] = {}  # why, by the node's name

    def mend(self, site: Visit) -> None:
        """Raises OutOfTime."""
        failing = [label for label in self._runner.runners if self._fails(site, label)]
        if not failing:
            return
        why = "the form that suits another call of its function fails in this one"
        tried = 0
        for visits in self._groups(site):
            try:
                target = self._targets.read(visits)
            except BadInput as error:
                why = str(error)
                continue
            why = "padfuzz knows no other form that is equal to it at every size"
            for replacement in itertools.islice(replacements(target), _MOST_TRIED):
                change = Change(target, replacement, failing)
                with contextlib.suppress(Unsupported):
                    if self._passes_everywhere(site, change):
                        self.changes.append(change)
                        return
                    tried += 1
        if tried > 1:  # the first is the node itself
            why = f"none of {count(tried, 'equivalent form')} passes on every backend"
        self.unmended[site.name] = why

    def _groups(self, site: Visit) -> Iterator[Sequence[Visit]]:
        """The nodes to replace. A Pad may be folded into its window, or either may change alone."""
        window = self._targets.window_after(site) if site.op == "Pad" else None
        changed = {id(node) for change in self.changes for node in change.target.nodes}
        for visits in ([site, window], [window], [site]) if window else ([site],):
            if not any(id(visit.node) in changed for visit in visits):
                yield visits

    def _fails(self, site: Visit, label: str) -> bool:
        """Whether a site fails with the changes that have been made so far."""
        for test in self._tests[site]:
            if not any(self._placed(self.changes, copies) for copies in test.copies.values()):
                if any(attempt.judgement.kind for attempt in self._runner.test(test)[label]):
                    return True
            elif not self._passes(test.copies, self.changes, label):
                return True
        return False

    def _passes_everywhere(self, site: Visit, change: Change) -> bool:
        changes = [*self.changes, change]
        labels = dict.fromkeys([*change.failing, *self._runner.runners])  # the likeliest first
        tests = self._tests[site]
        return all(self._passes(test.copies, changes, label) for label in labels for test in tests)

    def _passes(
        self, probes: Mapping[Probe, Mapping[int, str]], changes: Sequence[Change], label: str
    ) -> bool:
        """Whether the changed probes give the oracle's usual result for the unchanged ones."""
        runner = self._runner.runners[label]
        for probe, copies in probes.items():
            model = self._changed(probe.model(runner.needs_static_shapes), changes, copies)
            key = (label, probe, model)
            if key not in self._passed:
                outcome = runner.run_model(model, probe.feeds())
                right = next(probe.readings(), None) if outcome.ending is Ending.OK else None
                self._passed[key] = right is not None and judging.matches(outcome.arrays(), right)
            if not self._passed[key]:
                return False
        return True

    def _changed(self, probe: bytes, changes: Sequence[Change], copies: Mapping[int, str]) -> bytes:
        import onnx

        model = onnx.load_model_from_string(probe)
        for change, outputs in self._placed(changes, copies):
            makers = {node.output[0]: node for node in model.graph.node}
            old = [makers[name] for name in outputs]
            surgery.replace(model, old, change.target, change.replacement)
        return bytes(model.SerializeToString())

    def _placed(
        self, changes: Sequence[Change], copies: Mapping[int, str]
    ) -> list[tuple[Change, list[str]]]:
        """The changes whose nodes are all in a probe, each with those nodes' outputs there."""
        outputs = {id(self._targets.visits[at].node): name for at, name in copies.items()}
        return [
            (change, [outputs[id(node)] for node in change.target.nodes])
            for change in changes
            if all(id(node) in outputs for node in change.target.nodes)
        ]
