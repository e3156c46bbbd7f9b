"""The sentences about one finding that every form of report shares."""

from collections import defaultdict

from padfuzz.model.finding import Finding, Status
from padfuzz.model.result import Backend
from padfuzz.report.text import describe


def impact(finding: Finding) -> str:
    return f"{finding.impact}, not about padding" if finding.without_padding else finding.impact


def example(finding: Finding) -> str:
    if finding.example is None:
        return ""
    return f"{describe(finding.example, finding.operators)}: it {finding.example_result}"


def report_link(finding: Finding) -> str:
    if finding.link and finding.link_state:
        return f"{finding.link} ({finding.link_state})"
    return finding.link


def releases(finding: Finding) -> str:
    if finding.history or not finding.first_bad:
        return finding.history
    return f"The first bad release is {finding.first_bad}."


def tested(finding: Finding) -> str:
    """How its trigger did on cases that were drawn after it was made."""
    if finding.conditions is None:
        return ""
    failed, inside = finding.conditions.inside
    missed, outside = finding.conditions.outside
    if not inside and not outside:
        return "It was not checked on fresh cases."
    counts = []
    if inside:
        counts.append(f"{failed} of {inside} inside it")
    if outside:
        counts.append(f"{missed} of {outside} outside it")
    return f"Of fresh cases near this one, {' and '.join(counts)} failed in this way."


def caveats(finding: Finding, backend: Backend) -> list[str]:
    lines = [finding.before] if finding.before else []
    lines += finding.remarks
    if finding.was_fixed_in and finding.status is Status.NEW:
        lines.append(f"The corpus has it as fixed in {finding.was_fixed_in}.")
    if finding.without_padding:
        lines.append("It is not about padding: none is needed.")
    if finding.flaky:
        lines.append(f"Flaky: it failed {finding.failed} of {finding.runs} runs.")
    if not finding.minimal:
        lines.append("This case may not be the smallest that fails.")
    if not finding.complete:
        lines.append("The search ended before all was tried: an example, a trigger and the repro.")
    if "Wine" in backend.platform:
        lines.append("Seen under Wine, not on Windows hardware, so Wine may be the cause.")
    return lines


def opinions(finding: Finding) -> dict[str, list[str]]:
    """The other backends, grouped by what they made of the case."""
    labels = defaultdict(list)
    for label, opinion in sorted(finding.agreement.items()):
        if opinion != "unsupported":
            labels[opinion].append(label)
    return dict(sorted(labels.items()))
