"""Where a running sweep says how it is going."""

import sys
import time
from collections.abc import Callable

from engine.plan.summary import Counts
from engine.schedule.cost import duration
from engine.store import Snapshot

LINE_SECONDS = 30


class Watcher:
    """Prints a plain line to standard error now and then."""

    def __init__(self) -> None:
        self._stream = sys.stderr  # while Ray runs, sys.stderr is the log file
        self._said_at = time.monotonic()

    def notice(self, text: str) -> None:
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
