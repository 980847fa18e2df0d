"""Where a running sweep says how it is going."""

import sys
import time
from collections.abc import Callable, Iterable

from engine.plan.summary import Counts
from engine.schedule.cost import duration
from engine.store import Snapshot
from engine.tables.notes import unplaced

LINE_SECONDS = 30


class Watcher:
    """Prints a plain line to standard error now and then, and no warning twice."""

    def __init__(self) -> None:
        self._stream = sys.stderr  # while Ray runs, sys.stderr is the log file
        self._said_at = time.monotonic()
        self._told: set[str] = set()

    def notice(self, text: str) -> None:
        """Lines other than warnings may come again, since what they tell of may recur."""
        lines = text.split("\n")
        if lines := [one for one in lines if self.untold([one]) or not one.startswith("Warning")]:
            self.show("\n".join(lines))

    def untold(self, notes: Iterable[str]) -> list[str]:
        """Those that the user has yet to see. From now on they count as seen."""
        news = [note for note in dict.fromkeys(notes) if not self._told & {note, unplaced(note)}]
        self._told.update(news)
        return news

    def show(self, text: str) -> None:
        print(text, file=self._stream, flush=True)

    def begun(self) -> None:
        """The sweep has passed its checks, and is in the store with its code."""

    def progress(
        self, counts: Counts, running: int, left: float | None, snapshot: Callable[[], Snapshot]
    ) -> None:
        """Called every second or so while trials train. `left` is in seconds, if it is known."""
        if time.monotonic() - self._said_at >= LINE_SECONDS:
            self._said_at = time.monotonic()
            self.notice(f"{self.tally(counts, running)}; {self.time_left(counts, left)}")

    def tally(self, counts: Counts, running: int) -> str:
        return (
            f"{counts.trials - counts.left}/{counts.trials} trials: {counts.trained} trained, "
            f"{counts.reused} reused, {counts.failed} failed, {running} running"
        )

    def time_left(self, counts: Counts, seconds: float | None) -> str:
        if not counts.left:
            return "finishing"
        return "time left unknown" if seconds is None else f"about {duration(max(1, seconds))} left"
