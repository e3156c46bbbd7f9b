"""The table of a model's sites by backends."""

from padfuzz.model.result import Run, Site, Verdict
from padfuzz.report.text import count, one_line, plain

_ROWS = 200  # a CI summary is limited in size, and a terminal in patience


def rows(run: Run) -> tuple[list[str], list[list[str]], str]:
    """The headings, the rows, and a line on the sites that are left out. What fails is kept."""
    several, noted = len({site.model for site in run.sites}) > 1, any(s.why for s in run.sites)
    ranked = sorted(range(len(run.sites)), key=lambda at: _is_calm(run.sites[at]))
    cells = [
        [
            *[site.model] * several,
            one_line(site.node, 80),
            site.op,
            *(site.verdicts.get(label, Verdict.NOT_RUN) for label in run.backends),
            *[one_line(site.why)] * noted,
        ]
        for site in (run.sites[at] for at in sorted(ranked[:_ROWS]))
    ]
    rest = [run.sites[at] for at in ranked[_ROWS:]]
    state = ", all passing" * all(map(_is_calm, rest))
    more = f"report.html lists {count(len(rest), 'more site')}{state}." * bool(rest)
    return [*["model"] * several, "node", "op", *run.backends, *["note"] * noted], cells, more


def _is_calm(site: Site) -> bool:
    return site.tested and set(site.verdicts.values()) == {Verdict.PASSING}


def markdown(run: Run) -> list[str]:
    if not run.sites:
        return []
    headings, cells, more = rows(run)
    head, *body = (f"| {' | '.join(map(plain, row))} |" for row in (headings, *cells))
    return ["", head, "|---" * len(headings) + "|", *body, *["", more] * bool(more)]
