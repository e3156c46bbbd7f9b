"""Write docs/ledger.md and docs/ledger/ from the corpus."""

import shutil
from pathlib import Path

from padfuzz.report import ledger
from padfuzz.store import corpus

docs = Path(__file__).parent
pages = ledger.pages(corpus.read([corpus.builtin()], neighbours=False).entries)
shutil.rmtree(docs / "ledger", ignore_errors=True)
(docs / "ledger").mkdir()
for name, text in pages.items():
    (docs / name).write_text(text, encoding="utf-8")
