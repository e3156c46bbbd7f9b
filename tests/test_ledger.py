from pathlib import Path

from padfuzz.report import ledger
from padfuzz.store import corpus

DOCS = Path(__file__).parents[1] / "docs"


def test_the_ledger_is_what_the_corpus_gives():
    shipped = corpus.read([corpus.builtin()])
    assert shipped.errors == []
    paths = [DOCS / "ledger.md", *DOCS.glob("ledger/*")]
    pages = {path.relative_to(DOCS).as_posix(): path.read_text("utf-8") for path in paths}
    assert pages == ledger.pages(shipped.entries), "run `make ledger`"
    for record in filter(None, (entry.known for entry in shipped.entries)):
        page = pages.get(f"ledger/{record.backend}.md", "")
        assert (f"`{record.id[-6:]}`" in page) != bool(record.fixed_in)
