"""The conformance suite under pytest: one test for each backend."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from padfuzz import api
from padfuzz.campaign.session import choose
from padfuzz.model.errors import BackendUnavailable, PadfuzzError
from padfuzz.model.result import Run
from padfuzz.pytest_items import Item, Plugin, ids
from padfuzz.report import facts
from padfuzz.report.text import one_line, printable
from padfuzz.store import settings

_LISTED = 10  # cases


class Conform(Plugin):
    prefix = "padfuzz-conform"

    def __init__(self, config: pytest.Config) -> None:
        option = config.getoption
        try:
            self._given = settings.load(config.rootpath)
            self._specs, self.named = choose(option("padfuzz_backend") or self._given.backends)
        except PadfuzzError as error:
            raise pytest.UsageError(f"padfuzz: {one_line(str(error))}") from None
        corpus, *more = option("padfuzz_corpus") or [
            self._given.corpus or config.rootpath / "corpus"
        ]
        if more:
            raise pytest.UsageError("padfuzz: the suite's results are in one --padfuzz-corpus")
        self._corpus = Path(corpus)
        self._cases = option("padfuzz_cases")
        self._strict = option("padfuzz_strict") or self._given.strict
        super().__init__(config)

    def items(self, parent: pytest.Collector) -> Iterator[pytest.Item]:
        labels = [spec.label for spec in self._specs]
        for label, name in zip(labels, ids(labels)):
            yield SuiteItem.from_parent(parent, name=f"suite[{name}]", plugin=self, label=label)

    def run(self, label: str) -> Run:
        given = self._given
        return api.conform(
            [label],
            cases=self._cases,
            corpus=self._corpus,
            baseline=given.baseline,
            strict=self._strict,
            jobs=given.jobs,
            timeout=given.timeout,
            max_memory=given.max_memory,
            max_cells=given.max_cells,
        )


class SuiteItem(Item):
    def __init__(self, *, plugin: Conform, label: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._plugin = plugin
        self._label = label

    def runtest(self) -> None:
        try:
            run = self._plugin.run(self._label)
        except PadfuzzError as error:
            if isinstance(error, BackendUnavailable) and not self._plugin.named:
                pytest.skip(one_line(str(error)))
            raise pytest.fail.Exception(one_line(str(error)), pytrace=False) from None
        if run.state == "interrupted":
            raise KeyboardInterrupt
        if run.exit_status:
            pytest.fail(_explain(run), pytrace=False)


def _explain(run: Run) -> str:
    failing = [result for result in run.results if result.fails]
    lines = [facts.headline(run), *(problem.text for problem in run.problems)]
    lines += [f"{one.status}: {one.title} ({one.id})" for one in run.findings if run.fails(one)]
    lines += [f"{one.verdict}: {one.name}: {one.detail}" for one in failing[:_LISTED]]
    lines += facts.warnings(run)
    lines.append(f"The report is in {run.folder}. `padfuzz accept {run.folder}` records it.")
    return printable("\n".join(lines))
