"""What is wrong with a model's file at one size, whichever runtime is given it.

The reference stands for "any runtime" only where it gets the model's sites right, so that is
checked before the export or the model is blamed.
"""

import re
from typing import NamedTuple

from padfuzz.gate import judging
from padfuzz.gate.comparing import WholeResult
from padfuzz.gate.reference import ReferenceRun
from padfuzz.gate.rounding import Gap
from padfuzz.gate.site_runner import SiteRunner
from padfuzz.gate.whole import References, WholeRuns
from padfuzz.model.judge import Kind
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.model.result import Blame, WholeVerdict
from padfuzz.report.text import one_line
from padfuzz.sites.sizes import Point

# ONNX Runtime's words for a node that rejects its input.
_NODE_ERROR = re.compile(
    r"while running (?P<op>\w+) node\. Name:'(?P<name>.*?)' Status Message: (?P<why>.*)"
)


class WholeOutcome(NamedTuple):
    """The parts of a WholeRun that say what happened."""

    verdict: WholeVerdict
    detail: str
    blame: Blame | None = None
    difference: float | None = None


def assess(whole: WholeResult, tolerance: float | None, blame: Blame | None) -> WholeOutcome:
    """A comparison, with how large its difference is. `blame` counts only if it failed."""
    detail = whole.text.rstrip(".")
    share = whole.difference
    if share is not None and not whole.agrees:
        detail += f". That is a difference of {share:.2g}"
        if tolerance is not None:
            detail += f", and the tolerance is {tolerance:g}"
        elif whole.verdict is WholeVerdict.AGREES:
            detail += ", which rounding explains"
        elif whole.verdict is WholeVerdict.NOT_RUN:
            detail += " in a length that noise changes as much. --tolerance can set a limit to it"
    if whole.verdict is WholeVerdict.UNDECIDED:
        detail += (
            ". padfuzz cannot tell rounding from a bug here, so say what may pass with --tolerance"
        )
    failed = whole.verdict is WholeVerdict.FAILS
    return WholeOutcome(whole.verdict, detail, blame if failed else None, share)


class ModelFileJudge:
    def __init__(self, references: References, sites: SiteRunner) -> None:
        self._references = references
        self._survey = references.survey
        self._sites = sites
        self.export = WholeRuns.of_reference(references)  # of use only with a source

    def against_source(self, point: Point) -> WholeOutcome:
        """Whether the file gives what its source does, at a size that the source takes."""
        export = self.export.at(point)
        right = self._references.at(point)
        if export.kind is Kind.REFUSED:
            text = f"{self._references.runtime.title} {_brief(right.on_reference)}"
            export = export._replace(text=f"its source takes this size, and {text}")
        found = assess(export, self._references.tolerance, Blame.EXPORT)
        if export.verdict is WholeVerdict.AGREES:
            return found
        if not export.ran and not (export.kind is Kind.REFUSED and self._rejects_size(right)):
            return _export_not_judged(export.text)
        if self.source_varies(point):
            advice = "turn off its random numbers, as a torch module's eval() does"
            return _export_not_judged(f"its source gives other outputs on each call; {advice}")
        if not self._reference_is_right(point):
            return _export_not_judged(f"{export.text}, but it gets a padding site wrong")
        if found.verdict is WholeVerdict.FAILS:
            return found._replace(detail=f"{found.detail}. The export is to blame")
        return found

    def without_right_outputs(self, point: Point) -> WholeOutcome | None:
        """What follows if the source, or else the reference, gave no outputs at this size.

        None if it is only a stand-in that the model does not take.
        """
        references = self._references
        right = references.at(point)
        text = f"on made-up inputs, {right.title} {_brief(right.outcome)}"
        not_run = WholeOutcome(WholeVerdict.NOT_RUN, text)
        if right.outcome.ending is not Ending.REFUSED:
            return not_run
        takes_others = any(one.outcome.ending is Ending.OK for one in references.done.values())
        sizes = self._survey.sizes
        if not sizes.given:
            return None if takes_others else not_run
        if not references.function and not self._reference_rejects(point):
            return not_run
        if not takes_others:
            why = "It runs at no size tried, so the cause may be the sizes or the inputs' values"
            return WholeOutcome(WholeVerdict.UNDECIDED, f"{text}. {why}")
        if not all(axis.bounds for axis in sizes.axes):
            why = "Another input's sizes may have to match, so give those too with --input"
            return WholeOutcome(WholeVerdict.UNDECIDED, f"{text}. {why}")
        why = "The model rejects a size that --input allows"
        return WholeOutcome(WholeVerdict.FAILS, f"{text}. {why}", Blame.MODEL)

    def source_varies(self, point: Point) -> bool:
        right = self._references.at(point)
        if [y.shape for y in right.again] != [y.shape for y in right.outputs]:
            return True
        return not all(gap.is_slight(None) for gap in map(Gap.of, right.again, right.outputs))

    def _reference_rejects(self, point: Point) -> bool:
        """Whether it is the model that stops the reference, and no bug of its own at a site."""
        return self._rejects_size(self._references.at(point)) and self._reference_is_right(point)

    def _rejects_size(self, right: ReferenceRun) -> bool:
        """Whether the reference can load the model, so that its refusal is of the inputs."""
        if _NODE_ERROR.search(right.on_reference.message):
            return True
        others = self._references.done.values()
        return any(one.on_reference.ending is Ending.OK for one in others)

    def _reference_is_right(self, point: Point) -> bool:
        return all(map(self._sites.reference_is_right, self._survey.probes(point)))


def _brief(outcome: Outcome) -> str:
    """Why a run gave no outputs. ONNX Runtime's preamble would crowd out the cause."""
    if node := _NODE_ERROR.search(outcome.message):
        why = one_line(node["why"], 250).rstrip(". ")
        return f"stops at the {node['op']} node {node['name']!r}: {why}"
    return judging.without_outputs(outcome).detail.rstrip(". ")


def _export_not_judged(why: str) -> WholeOutcome:
    return WholeOutcome(WholeVerdict.UNDECIDED, f"{why.rstrip('.')}. So the export was not judged")
