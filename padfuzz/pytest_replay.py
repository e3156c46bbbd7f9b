"""The pytest plugin's tests: one for each case and backend, judged as `padfuzz replay` does."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from padfuzz import launch
from padfuzz.campaign.replay import Replayer
from padfuzz.campaign.session import Plan, choose, why_not
from padfuzz.execute.runner import Runner
from padfuzz.execute.spec import Spec
from padfuzz.model.errors import BackendUnavailable, PadfuzzError
from padfuzz.model.finding import Entry, Finding
from padfuzz.model.result import Result, Run, Verdict
from padfuzz.pytest_items import Item, Plugin, ids
from padfuzz.report.text import describe, one_line, printable
from padfuzz.store import corpus, settings


class Replay(Plugin):
    prefix = "padfuzz"

    def __init__(self, config: pytest.Config) -> None:
        option = config.getoption
        try:
            given = settings.load(config.rootpath)
            chosen = option("padfuzz_corpus") or option("padfuzz_builtin")
            paths = option("padfuzz_corpus") if chosen else given.replay_paths()
            builtin = option("padfuzz_builtin") if chosen else given.builtin
            self.corpus = corpus.gather(paths, builtin, given.max_cells)
            self.budget = launch.budget(given.timeout, given.max_memory)
            self.plan = Plan(
                *choose(option("padfuzz_backend") or given.backends), self.corpus.entries
            )
        except PadfuzzError as error:
            raise pytest.UsageError(f"padfuzz: {one_line(str(error))}") from None
        self.run = Run(  # it only says which findings fail
            strict=option("padfuzz_strict") or given.strict,
            padding_only=option("padfuzz_padding_only") or given.padding_only,
        )
        self._opened: dict[str, Replayer | PadfuzzError] = {}
        super().__init__(config)

    def items(self, parent: pytest.Collector) -> Iterator[pytest.Item]:
        for number, error in enumerate(self.corpus.errors, 1):
            yield BadFile.from_parent(parent, name=f"bad-file-{number}", error=error)
        specs = self.plan.specs
        entries = self.plan.entries
        names = ids(_short([Path(entry.name) for entry in entries]))
        for spec, label in zip(specs, ids([spec.label for spec in specs])):
            for entry, name in zip(entries, names):
                yield EntryItem.from_parent(
                    parent, name=f"{name}[{label}]", replay=self, spec=spec, entry=entry
                )

    def pytest_unconfigure(self) -> None:
        self._close_workers()

    def replayed(self, spec: Spec, entry: Entry) -> tuple[Result, Finding | None]:
        """Only this entry is run, so that each xdist worker runs only its share."""
        replayer = self._replayer(spec)
        result = replayer.replay(entry)
        backend = replayer.backend
        if self.plan.named:  # skipping every test must not pass for testing
            for other in self.plan.entries:
                if _tested_any(replayer):
                    break
                replayer.replay(other)
        if backend.errors or (self.plan.named and not _tested_any(replayer)):
            why = backend.first_error or "it supports none of the cases"
            pytest.fail(printable(f"{spec.label} was not tested: {why}"), pytrace=False)
        return result, replayer.findings.get(result.finding)

    def _replayer(self, spec: Spec) -> Replayer:
        self._close_workers(but=spec.label)
        if spec.label not in self._opened:
            try:
                self._opened[spec.label] = Replayer(Runner(spec, self.budget), self.plan)
            except PadfuzzError as error:
                self._opened[spec.label] = error
        opened = self._opened[spec.label]
        if isinstance(opened, BackendUnavailable) and not self.plan.named:
            pytest.skip(one_line(why_not(spec, str(opened))))
        if isinstance(opened, PadfuzzError):
            why = one_line(f"{spec.label} cannot run: {why_not(spec, str(opened))}")
            pytest.fail(why, pytrace=False)
        return opened

    def _close_workers(self, but: str = "") -> None:
        """Tests come backend by backend, so one worker at a time will do."""
        for label, opened in self._opened.items():
            if label != but and isinstance(opened, Replayer):
                opened.runner.close()


def _tested_any(replayer: Replayer) -> bool:
    return bool(replayer.backend.judged or replayer.findings)


def _short(paths: Sequence[Path]) -> list[str]:
    """A file's stem, with as many of its folders as tell it from the others."""
    whole = [path.absolute().with_suffix("").parts for path in paths]
    tails = Counter(parts[at:] for parts in whole for at in range(len(parts)))
    names = []
    for parts in whole:
        unique = [parts[at:] for at in range(len(parts)) if tails[parts[at:]] == 1]
        shortest = unique[-1] if unique else parts[-1:]
        names.append("/".join(shortest))
    return names


class BadFile(Item):
    def __init__(self, *, error: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.error = error

    def runtest(self) -> None:
        pytest.fail(one_line(self.error), pytrace=False)


class EntryItem(Item):
    def __init__(self, *, replay: Replay, spec: Spec, entry: Entry, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.replay = replay
        self.spec = spec
        self.entry = entry

    def runtest(self) -> None:
        result, finding = self.replay.replayed(self.spec, self.entry)
        if result.verdict is Verdict.NOT_RUN:
            pytest.skip(one_line(result.detail))
        if finding and self.replay.run.fails(finding):
            pytest.fail(_explain(result, finding), pytrace=False)
        if finding and result.verdict is not Verdict.FIXED:
            pytest.xfail(one_line(f"{result.verdict}: {finding.summary}"))


def _explain(result: Result, finding: Finding) -> str:
    lines = [f"{result.verdict}: {finding.summary}"]
    if result.verdict is Verdict.FIXED:
        lines.append("To record the fix, run `padfuzz replay --out run` and `padfuzz accept run`.")
    else:
        lines += [f"{result.name}: {result.detail}", f"case: {describe(finding.case)}"]
    return printable("\n".join([*lines, finding.repro]))
