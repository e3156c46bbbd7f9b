import re
from pathlib import Path

from padfuzz.store import corpus

LEDGER = Path(__file__).parents[1] / "docs/ledger.md"


def test_the_ledger_lists_exactly_the_live_faults_of_the_corpus():
    shipped = corpus.read([corpus.builtin()])
    assert shipped.errors == []
    live = {entry.known.id for entry in shipped.entries if entry.known and not entry.known.fixed_in}
    listed = set(re.findall(r"`([a-z0-9.]+(?:-[a-z0-9.]+){3,})`", LEDGER.read_text("utf-8")))
    assert listed == live
