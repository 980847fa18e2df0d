"""A running sweep in a terminal: a progress bar, counts, and the table filling in."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from engine.driver.watcher import Watcher
from engine.plan.summary import Counts
from engine.store import Snapshot
from engine.tables.report import Report
from engine.tables.text import table_lines

log = logging.getLogger(__name__)


class LiveWatcher(Watcher):
    """It draws only when told of progress, and leaves nothing of that on the screen."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self._live = Live(
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._counts: Counts | None = None
        self._lines: list[str] = []

    def show(self, text: str) -> None:
        self._console.print(Text(text), soft_wrap=True)

    def progress(
        self, counts: Counts, running: int, left: float | None, snapshot: Callable[[], Snapshot]
    ) -> None:
        if counts != self._counts:
            self._counts = counts
            try:
                tables = Report(snapshot()).values.tables
                width = self._console.width
                self._lines = [line for t in tables for line in ("", *table_lines(t, width, True))]
            except Exception:  # a picture of the work must not end the work
                log.exception("The live table could not be drawn.")
        self._live.update(self._view(counts, running, left))
        self._live.start()
        self._live.refresh()

    def close(self) -> None:
        self._live.stop()

    def _view(self, counts: Counts, running: int, left: float | None) -> RenderableType:
        bar = Table.grid(padding=(0, 1))
        bar.add_row(
            ProgressBar(counts.trials, counts.trials - counts.left, width=self._console.width // 3),
            Text(self.time_left(counts, left)),
        )
        room = max(0, self._console.height - 4)
        lines = self._lines if len(self._lines) <= room else [*self._lines[:room], "…"]
        table = (Text.from_ansi(line, no_wrap=True, overflow="ellipsis") for line in lines)
        return Group(bar, Text(self.tally(counts, running), no_wrap=True), *table)


@contextmanager
def watching() -> Iterator[Watcher]:
    """Live if standard error is a terminal that can redraw, and otherwise plain."""
    console = Console(file=sys.stderr)  # the real stream: Ray's time in charge redirects sys.stderr
    if not sys.stderr.isatty() or console.is_dumb_terminal:
        yield Watcher()
        return
    watcher = LiveWatcher(console)
    try:
        yield watcher
    finally:
        watcher.close()
