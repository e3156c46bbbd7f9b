"""Write the ledger and the scoreboard under docs/, from the corpus and the suite."""

import shutil
from pathlib import Path

from padfuzz import suite
from padfuzz.report import ledger, scoreboard, scores
from padfuzz.store import corpus, resultsfile

docs = Path(__file__).parent
entries = corpus.read([corpus.builtin()]).entries
recorded = [file.results for file in resultsfile.find(corpus.builtin()).values()]
pages = ledger.pages(entries) | scoreboard.pages(scores.count(suite.load(), recorded, entries))
for folder in ("ledger", "scoreboard"):
    shutil.rmtree(docs / folder, ignore_errors=True)
for name, text in pages.items():
    (docs / name).parent.mkdir(exist_ok=True)
    (docs / name).write_text(text, encoding="utf-8")
