"""Findings in order of how much they matter, and in groups that are likely to have one cause.

Neither changes a run's status.
"""

from collections.abc import Iterable, Sequence

from padfuzz.model import features
from padfuzz.model.finding import Finding, Impact, Status
from padfuzz.model.judge import WRONG_RESULTS
from padfuzz.model.order import order

URGENCY = (Status.NEW, Status.CHANGED, Status.FIXED, Status.KNOWN)


def weight(finding: Finding) -> tuple[object, ...]:
    """A sort key, worst first: padding bugs, then by impact, silent bugs and plain calls."""
    case = finding.example or finding.case
    rarities = len(case.options) + len(features.marked(case, "notable")) + len(case.after)
    rarities += len(case.chain) - 1
    return (
        finding.without_padding,
        list(Impact).index(finding.impact),
        finding.kind not in WRONG_RESULTS,
        case.observe == "shape",
        rarities + (case.layout != "contiguous"),
    )


def regroup(findings: Sequence[Finding]) -> None:
    """Group findings that share a link and would be filed in one place, under their worst."""
    held: list[tuple[set[tuple[str, ...]], list[Finding]]] = []
    for finding in findings:
        live = finding.links if finding.status is not Status.FIXED else ()
        links: set[tuple[str, ...]] = {(finding.backend, finding.source, link) for link in live}
        members = [finding]
        for group in [group for group in held if group[0] & links]:
            held = [other for other in held if other is not group]
            links = links | group[0]
            members = members + group[1]
        held.append((links, members))
    for _, members in held:
        leader = min(members, key=_leads) if len(members) > 1 else members[0]
        for member in members:
            member.group = leader.id


def _leads(finding: Finding) -> tuple[object, ...]:
    return finding.status is Status.KNOWN, weight(finding), order(finding.case), finding.id


def groups(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Each with its leader first. News comes first, and then the worst."""
    members: dict[tuple[str, str], list[Finding]] = {}
    for finding in sorted(findings, key=lambda one: (one.group != one.id, _leads(one))):
        members.setdefault((finding.backend, finding.group), []).append(finding)

    def rank(group: list[Finding]) -> tuple[object, ...]:
        status = group[0].status
        news = status in (Status.NEW, Status.CHANGED)
        return not news, status is Status.KNOWN, weight(group[0]), -len(group), group[0].id

    return sorted(members.values(), key=rank)
