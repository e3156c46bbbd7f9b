"""The pytest plugin's tests: one for each case and backend, judged as `padfuzz replay` does."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from padfuzz.api import _budget
from padfuzz.campaign.replay import Replayer
from padfuzz.campaign.session import Plan, choose, why_not
from padfuzz.execute.runner import Runner
from padfuzz.execute.spec import Spec
from padfuzz.model.errors import BackendUnavailable, PadfuzzError
from padfuzz.model.finding import Finding
from padfuzz.model.result import Result, Verdict
from padfuzz.report.text import describe, one_line, printable
from padfuzz.store import corpus, settings


class Replay:
    def __init__(self, config: pytest.Config) -> None:
        option = config.getoption
        try:
            given = settings.load(config.rootpath)
            chosen = option("padfuzz_corpus") or option("padfuzz_builtin")
            paths = option("padfuzz_corpus") if chosen else given.replay_paths()
            builtin = option("padfuzz_builtin") if chosen else given.builtin
            self.corpus = corpus.gather(paths, builtin, given.max_cells)
            self.budget = _budget(given.timeout, given.max_memory)
            self.plan = Plan(
                *choose(option("padfuzz_backend") or given.backends), self.corpus.entries
            )
        except PadfuzzError as error:
            raise pytest.UsageError(f"padfuzz: {one_line(str(error))}") from None
        self.strict = option("padfuzz_strict") or given.strict
        self._done: dict[str, Replayer | PadfuzzError] = {}

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        # Before the other plugins' hooks, so that -k and -m apply to these tests too.
        parent = Corpus.from_parent(session, name="padfuzz", nodeid="padfuzz", replay=self)
        items.extend(session.genitems(parent))
        return (yield)

    def replayed(self, spec: Spec) -> Replayer:
        """A backend's first test runs the whole corpus, since faults are told apart together."""
        if spec.label not in self._done:
            try:
                with Runner(spec, self.budget) as runner:
                    self._done[spec.label] = replayer = Replayer(runner, self.plan)
                    replayer.run()
            except PadfuzzError as error:
                self._done[spec.label] = error
        done = self._done[spec.label]
        if isinstance(done, BackendUnavailable) and not self.plan.named:
            pytest.skip(one_line(why_not(spec, str(done))))
        if isinstance(done, PadfuzzError):
            pytest.fail(
                one_line(f"{spec.label} cannot run: {why_not(spec, str(done))}"), pytrace=False
            )
        if done.backend.errors or (self.plan.named and not (done.backend.judged or done.findings)):
            why = done.backend.first_error or "it supports none of the cases"
            pytest.fail(printable(f"{spec.label} was not tested: {why}"), pytrace=False)
        return done


class Corpus(pytest.Collector):
    def __init__(self, *, replay: Replay, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.replay = replay

    def collect(self) -> Iterator[pytest.Item]:
        for number, error in enumerate(self.replay.corpus.errors, 1):
            yield BadFile.from_parent(self, name=f"bad-file-{number}", error=error)
        for spec in self.replay.plan.specs:
            for index, entry in enumerate(self.replay.plan.entries):
                name = f"{Path(entry.name).stem}[{spec.label}]"
                yield Test.from_parent(self, name=name, replay=self.replay, spec=spec, index=index)


class _Item(pytest.Item):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_marker("padfuzz")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class BadFile(_Item):
    def __init__(self, *, error: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.error = error

    def runtest(self) -> None:
        pytest.fail(one_line(self.error), pytrace=False)


class Test(_Item):
    def __init__(self, *, replay: Replay, spec: Spec, index: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.replay, self.spec, self.index = replay, spec, index

    def runtest(self) -> None:
        replayer = self.replay.replayed(self.spec)
        result = replayer.result(self.replay.plan.entries[self.index])
        finding = replayer.findings.get(result.finding)
        if result.verdict is Verdict.NOT_RUN:
            pytest.skip(one_line(result.detail))
        if result.verdict in (Verdict.KNOWN, Verdict.FLAKY):
            pytest.xfail(
                one_line(f"{result.verdict}: {finding.summary if finding else result.detail}")
            )
        if finding and (result.verdict is not Verdict.FIXED or self.replay.strict):
            pytest.fail(_explain(result, finding), pytrace=False)


def _explain(result: Result, finding: Finding) -> str:
    lines = [f"{result.verdict}: {finding.summary}"]
    if result.verdict is Verdict.FIXED:
        lines.append("To record the fix, run `padfuzz replay --out run` and `padfuzz accept run`.")
    else:
        lines += [f"{result.name}: {result.detail}", f"case: {describe(finding.case)}"]
    return printable("\n".join([*lines, finding.repro]))
