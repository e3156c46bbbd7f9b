"""Progress while a job runs: a live table on a terminal, and plain lines anywhere else."""

import time

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from padfuzz.campaign.messages import Event, Found, Notice, Progress
from padfuzz.model.finding import Finding, Status
from padfuzz.model.result import Run
from padfuzz.report.terminal import backends_table, is_wide, text
from padfuzz.report.text import one_line

# Seconds between redraws on a terminal.
_TABLE_REDRAW = 0.25
_BAR_REDRAW = 0.1
# Seconds before the first line in a log, so that a short job prints none.
_FIRST_COUNTS = 5.0
_FIRST_SHARE = 1.0
# Seconds between later lines.
_LEAST_COUNTS_GAP = 10
_LEAST_SHARE_GAP = 5
_MOST_GAP = 600


def _next_line(elapsed: float, least_gap: float) -> float:
    """The gap grows with the time that has passed, so that a night's log stays short."""
    return elapsed + min(max(least_gap, elapsed / 4), _MOST_GAP)


def _named(finding: Finding) -> str:
    return (
        f"{finding.backend}: {finding.title}" if finding.status is Status.NEW else finding.summary
    )


class Watcher:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._live = Live(console=console, auto_refresh=False, transient=True)
        self._start = time.monotonic()
        self._due = 0.0 if console.is_terminal else _FIRST_COUNTS
        self._share_due = 0.0 if console.is_terminal else _FIRST_SHARE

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
            self._due = elapsed + _TABLE_REDRAW
            grid = backends_table(run, is_wide(self._console))
            grid.caption = f"{elapsed:.0f} s; Ctrl-C stops and reports"
            self._live.start()
            self._live.update(grid, refresh=True)
        elif elapsed >= self._due:
            self._due = _next_line(elapsed, _LEAST_COUNTS_GAP)
            counts = (f"{label} {b.compared:,}" for label, b in run.backends.items())
            self._line(elapsed, f"compared: {', '.join(counts)}")

    def _show_share(self, elapsed: float, event: Progress) -> None:
        if elapsed < self._share_due:
            return
        share = f"{event.done:,} of {event.total:,}"
        if not self._console.is_terminal:
            self._share_due = _next_line(elapsed, _LEAST_SHARE_GAP)
            self._line(elapsed, f"{event.doing}: {share}")
            return
        self._share_due = elapsed + _BAR_REDRAW
        row = Table.grid(padding=(0, 1))
        row.add_row(text(event.doing), ProgressBar(event.total, event.done, width=30), text(share))
        self._live.start()
        self._live.update(row, refresh=True)

    def _line(self, elapsed: float, message: str) -> None:
        self._console.print(text(f"{elapsed:5.0f} s  {one_line(message)}"), soft_wrap=True)
