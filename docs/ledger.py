"""Write docs/ledger.md from the corpus."""

from pathlib import Path

from padfuzz.report import ledger
from padfuzz.store import corpus

text = ledger.page(corpus.read([corpus.builtin()]).entries)
Path(__file__).with_suffix(".md").write_text(text, encoding="utf-8")
