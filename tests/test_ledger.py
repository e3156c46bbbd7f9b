from pathlib import Path

import pytest

from padfuzz import suite
from padfuzz.report import ledger, scoreboard, scores
from padfuzz.store import corpus, resultsfile

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(scope="module")
def shipped():
    return corpus.read([corpus.builtin()])


def test_the_ledger_is_what_the_corpus_gives(shipped):
    assert shipped.errors == []
    paths = [DOCS / "ledger.md", *DOCS.glob("ledger/*")]
    pages = {path.relative_to(DOCS).as_posix(): path.read_text("utf-8") for path in paths}
    assert pages == ledger.pages(shipped.entries), "run `make ledger`"
    for record in filter(None, (entry.known for entry in shipped.entries)):
        page = pages.get(f"ledger/{record.backend}.md", "")
        assert (f"`{record.id[-6:]}`" in page) != bool(record.fixed_in)


def test_the_scoreboard_is_what_the_recorded_results_give(shipped):
    recorded = [file.results for file in resultsfile.find(corpus.builtin()).values()]
    expected = scoreboard.pages(scores.count(suite.load(), recorded, shipped.entries))
    paths = [DOCS / "scoreboard.md", DOCS / "scoreboard.html", *DOCS.glob("scoreboard/*")]
    pages = {path.relative_to(DOCS).as_posix(): path.read_text("utf-8") for path in paths}
    # By name, since pytest would take minutes to compare pages of this size line by line.
    stale = [name for name in pages | expected if pages.get(name) != expected.get(name)]
    assert stale == [], "run `make ledger`"
