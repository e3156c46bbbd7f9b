"""Groups of findings that are likely to have one cause. They order a report, and no more."""

from collections.abc import Sequence

from padfuzz.model.finding import Finding
from padfuzz.model.order import order


def regroup(findings: Sequence[Finding]) -> None:
    """Findings of one backend that share a link are one group, which the smallest case leads."""
    groups: list[tuple[set[tuple[str, str]], list[Finding]]] = []
    for finding in findings:
        links, members = {(finding.backend, link) for link in finding.links}, [finding]
        for group in [group for group in groups if group[0] & links]:
            groups = [other for other in groups if other is not group]
            links, members = links | group[0], members + group[1]
        groups.append((links, members))
    for _, members in groups:
        leader = (
            min(members, key=lambda one: (order(one.case), one.id)) if members[1:] else members[0]
        )
        for member in members:
            member.group = leader.id
