from pathlib import Path

from padfuzz.report import ledger
from padfuzz.store import corpus

LEDGER = Path(__file__).parents[1] / "docs/ledger.md"


def test_the_ledger_is_what_the_corpus_gives():
    shipped = corpus.read([corpus.builtin()])
    assert shipped.errors == []
    page = LEDGER.read_text("utf-8")
    assert page == ledger.page(shipped.entries), "run `make ledger`"
    for record in filter(None, (entry.known for entry in shipped.entries)):
        assert (f"`{record.id}`" in page) != bool(record.fixed_in)
