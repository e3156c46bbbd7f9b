"""The repros of the corpus, written without running their cases."""

import functools
import re

from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending, Outcome, Stray
from padfuzz.model.support import obligation, rules
from padfuzz.report import repro
from padfuzz.store import corpus

MOST_LINES = 30
OUR_WORDS = re.compile(
    rf"(?i:padfuzz)|\b(cells?|faults?|oracle|poison|sound|reading|refusal)\b|\b({'|'.join(Kind)}):"
)


@functools.cache
def records():
    entries = corpus.read([corpus.builtin()], neighbours=False).entries
    return [entry for entry in entries if entry.known]


def written(runner, trial):
    """The repro, under a title and any remark on the optimiser."""
    source = runner.describe(trial.case)
    assert source.call
    may_refuse = not obligation(trial.case, runner.contract)
    heading = "Title\nRemark" if "optimiser" in runner.contract.options else "Title"
    return repro.script(trial, source, heading, may_refuse, 10, source_of=runner.describe)


def as_recorded(entry, contract):
    """A trial that takes as many lines as the record's would, without the cost of running it."""
    kind = entry.known.kind
    stray = Stray("read", "input", "after") if kind == Kind.OUT_OF_BOUNDS else None
    outcome = Outcome(Ending.CRASH, stray=stray)
    return Trial(entry.case, outcome, Kind(kind), rules=rules(entry.case, contract))


def assert_short_and_in_the_librarys_words(backend):
    name = spec.parse(backend).name.partition("==")[0]
    entries = [entry for entry in records() if entry.known.backend == name]
    assert entries
    with Runner(spec.parse(backend)) as runner:
        texts = {one.name: written(runner, as_recorded(one, runner.contract)) for one in entries}
    lengths = {name: len(text.splitlines()) for name, text in texts.items()}
    assert {name: n for name, n in lengths.items() if n > MOST_LINES} == {}
    assert [found for text in texts.values() if (found := OUR_WORDS.search(text))] == []
