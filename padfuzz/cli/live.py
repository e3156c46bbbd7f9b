"""Progress while a job runs: a live table on a terminal, and plain lines anywhere else."""

import time

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from padfuzz.campaign.messages import Event, Found, Notice, Progress
from padfuzz.model.finding import Finding, Status
from padfuzz.model.result import Run
from padfuzz.report.terminal import backends_table, text
from padfuzz.report.text import one_line


def _named(finding: Finding) -> str:
    return (
        f"{finding.backend}: {finding.title}" if finding.status is Status.NEW else finding.summary
    )


class Watcher:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._live = Live(console=console, auto_refresh=False, transient=True)
        self._start = time.monotonic()
        self._due = 0.0 if console.is_terminal else 5.0
        self._share_due = 0.0 if console.is_terminal else 1.0

    def close(self) -> None:
        self._live.stop()

    def __call__(self, run: Run, event: Event) -> None:
        elapsed = time.monotonic() - self._start
        if isinstance(event, Notice):
            self._line(elapsed, event.text)
        elif isinstance(event, Progress) and event.total:
            self._show_share(elapsed, event)
        elif run.command != "fuzz":
            return
        elif isinstance(event, Found):
            if event.news and event.finding.status is not Status.KNOWN:
                self._line(elapsed, f"{event.finding.status}: {_named(event.finding)}")
        elif elapsed >= self._due and self._console.is_terminal:
            self._due = elapsed + 0.25
            grid = backends_table(run, self._console.width >= 100)
            grid.caption = f"{elapsed:.0f} s; Ctrl-C stops and reports"
            self._live.start()
            self._live.update(grid, refresh=True)
        elif elapsed >= self._due:
            self._due = elapsed + min(max(10, elapsed / 4), 600)  # a night's log stays short
            counts = (f"{label} {b.compared:,}" for label, b in run.backends.items())
            self._line(elapsed, f"compared: {', '.join(counts)}")

    def _show_share(self, elapsed: float, event: Progress) -> None:
        if elapsed < self._share_due:
            return
        share = f"{event.done:,} of {event.total:,}"
        if not self._console.is_terminal:
            self._share_due = elapsed + min(max(5, elapsed / 4), 600)
            return self._line(elapsed, f"{event.doing}: {share}")
        self._share_due = elapsed + 0.1
        row = Table.grid(padding=(0, 1))
        row.add_row(text(event.doing), ProgressBar(event.total, event.done, width=30), text(share))
        self._live.start()
        self._live.update(row, refresh=True)

    def _line(self, elapsed: float, message: str) -> None:
        self._console.print(text(f"{elapsed:5.0f} s  {one_line(message)}"), soft_wrap=True)
