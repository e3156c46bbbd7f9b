"""report.html: one page that needs no network and runs no script."""

import re

import jinja2

from padfuzz.model.finding import Cell
from padfuzz.model.result import Run
from padfuzz.report import details, facts, models, tables
from padfuzz.report.text import describe, printable

_FIRST_HUE = 200  # blue
_GOLDEN_ANGLE = 137.5
# What the words in the divergence table mean, on an axis that holds 1 2 3 4.
_GLOSSARY = {
    "repeats": "an oversize pad goes round again: wrap by (0, 6) gives 1 2 3 4 1 2 3 4 1 2",
    "pads first": "wrap by (-1, 2) gives 2 3 4 1 2",
    "crops first": "wrap by (-1, 2) gives 2 3 4 2 3",
    "refuses some": "it depends on the sizes, so do not rely on it",
}


def page(run: Run) -> str:
    template = environment().get_template("report.html.jinja")
    grouped = models.rows(run.findings)
    text = template.render(
        run=run,
        groups=grouped,
        findings=[finding for group in grouped for finding in group],
        details=details,
        facts=facts,
        models=models,
        tables=tables,
        glossary=_GLOSSARY,
    )
    return printable(text)


def environment() -> jinja2.Environment:
    """The Jinja environment for this package's templates. It escapes every value."""
    made = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters.update(describe=describe, colour=_colour, number="{:,}".format)
    made.tests["url"] = lambda text: bool(re.fullmatch(r"https?://\S+", text))
    return made


def _colour(cell: Cell) -> str:
    """Each input cell has a hue that its copies keep. The golden angle keeps neighbours apart."""
    if cell.origin is None:
        return "#fff"
    if cell.origin < 0:  # the fill
        return "#dcdfe4"
    hue = (_FIRST_HUE + cell.origin * _GOLDEN_ANGLE) % 360
    return f"hsl({hue:.0f} 70% 84%)"
