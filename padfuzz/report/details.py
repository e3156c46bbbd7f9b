"""The sentences about one finding that every form of report shares."""

from collections import defaultdict

from padfuzz.model import diagnosis as diagnoses
from padfuzz.model.finding import Finding, Status, Variation
from padfuzz.model.result import Backend
from padfuzz.report.text import describe


def impact(finding: Finding) -> str:
    return f"{finding.impact}, not about padding" if finding.without_padding else finding.impact


def diagnosis(finding: Finding) -> str:
    """Its name, unless the summary leaves it out because it misses a variation's result."""
    named = diagnoses.every().get(finding.mistake)
    return "" if named and named.words not in finding.summary else finding.diagnosis or ""


def example(finding: Finding) -> str:
    if finding.example is None:
        return ""
    return f"{describe(finding.example, finding.operators)}: it {finding.example_result}"


def report_link(finding: Finding) -> str:
    if finding.link and finding.link_state:
        return f"{finding.link} ({finding.link_state})"
    return finding.link


def member(finding: Finding) -> str:
    """A finding as the draft of its group lists it."""
    return f"{finding.title}: {report_link(finding)}" if finding.link else finding.title


def releases(finding: Finding) -> str:
    if finding.history or not finding.first_bad:
        return finding.history
    return f"The first bad release is {finding.first_bad}."


def observations(finding: Finding, backend: Backend) -> list[str]:
    """What else was seen of the library, for its maintainers."""
    lines = list(finding.remarks)
    if finding.without_padding and any(map(any, finding.case.pads)):
        lines.append("It fails without any padding too.")
    if finding.flaky:
        lines.append(f"Flaky: it failed {finding.failed} of {finding.runs} runs.")
    if "Wine" in backend.platform:
        lines.append("Seen under Wine, not on Windows hardware, so Wine may be the cause.")
    return lines


def caveats(finding: Finding, backend: Backend) -> list[str]:
    """The observations, and what only padfuzz's user needs to know."""
    lines = [finding.before] if finding.before else []
    lines += [*observations(finding, backend), *finding.notes]
    if finding.was_fixed_in and finding.status is Status.NEW:
        lines.append(f"The corpus has it as fixed in {finding.was_fixed_in}.")
    if not finding.minimal:
        lines.append("This case may not be the smallest that fails.")
    if not finding.complete:
        lines.append("The search ended before all was tried: an example, a trigger and the repro.")
    return lines


def change(variation: Variation) -> list[str]:
    """The lines of a row's first cell."""
    return [*variation.lines, *(f"# without: {line}" for line in variation.without)]


def opinions(finding: Finding) -> dict[str, list[str]]:
    """The other backends, grouped by what they made of the case."""
    labels = defaultdict(list)
    for label, opinion in sorted(finding.agreement.items()):
        if opinion != "unsupported":
            labels[opinion].append(label)
    return dict(sorted(labels.items()))
