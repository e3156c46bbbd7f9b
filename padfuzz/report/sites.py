"""The table of a model's sites by backends."""

from typing import NamedTuple

from padfuzz.model.result import Run, Site, Verdict
from padfuzz.report.text import count, one_line, plain

_ROWS = 200  # a CI summary is limited in size


class SiteTable(NamedTuple):
    headings: list[str]
    rows: list[list[str]]
    footnote: str  # on the sites that were left out, or ""


def table(run: Run) -> SiteTable:
    """The sites in the models' order. If they are too many, passing ones are left out first."""
    several_models = len({site.model for site in run.sites}) > 1
    has_notes = any(site.why for site in run.sites)
    headings = ["node", "op", *run.backends]
    if several_models:
        headings.insert(0, "model")
    if has_notes:
        headings.append("note")
    ranked = sorted(range(len(run.sites)), key=lambda at: _passes(run.sites[at]))
    rows = []
    for at in sorted(ranked[:_ROWS]):
        site = run.sites[at]
        verdicts = [site.verdicts.get(label, Verdict.NOT_RUN) for label in run.backends]
        row = [one_line(site.node, 80), site.op, *verdicts]
        if several_models:
            row.insert(0, site.model)
        if has_notes:
            row.append(one_line(site.why))
        rows.append(row)
    return SiteTable(headings, rows, _footnote([run.sites[at] for at in ranked[_ROWS:]]))


def _footnote(left_out: list[Site]) -> str:
    if not left_out:
        return ""
    state = ", all passing" if all(map(_passes, left_out)) else ""
    return f"report.html lists {count(len(left_out), 'more site')}{state}."


def _passes(site: Site) -> bool:
    return site.tested and set(site.verdicts.values()) == {Verdict.PASSING}


def markdown(run: Run) -> list[str]:
    if not run.sites:
        return []
    headings, rows, footnote = table(run)
    head, *body = (f"| {' | '.join(map(plain, row))} |" for row in (headings, *rows))
    lines = ["", head, "|---" * len(headings) + "|", *body]
    if footnote:
        lines += ["", footnote]
    return lines
