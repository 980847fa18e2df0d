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
        self._said_at = self._began_at = time.monotonic()
        self._expected: float | None = None
        self._last_news = (0, 0.0)

    def begin(self, seconds: float | None) -> None:
        """Training begins, and is expected to take `seconds`."""
        self._began_at, self._expected = time.monotonic(), seconds

    def notice(self, text: str) -> None:
        print(text, file=self._stream, flush=True)

    def progress(self, counts: Counts, running: int, snapshot: Callable[[], Snapshot]) -> None:
        """Called every second or so while trials train."""
        left = self.time_left(counts)
        if time.monotonic() - self._said_at >= LINE_SECONDS:
            self._said_at = time.monotonic()
            self.notice(f"{self.tally(counts, running)}; {left}")

    def tally(self, counts: Counts, running: int) -> str:
        return (
            f"{counts.trials - counts.left}/{counts.trials} trials: {counts.trained} trained, "
            f"{counts.reused} reused, {counts.failed} failed, {running} running"
        )

    def time_left(self, counts: Counts) -> str:
        """By the plan's estimate at first, and more and more by the pace so far."""
        elapsed, total = time.monotonic() - self._began_at, self._expected
        if counts.trained != self._last_news[0]:
            self._last_news = counts.trained, elapsed
        if counts.trained:
            share = counts.trained / (counts.trained + counts.left)
            paced = self._last_news[1] / share
            total = paced if total is None else share * paced + (1 - share) * total
        if not counts.left:
            return "finishing"
        if total is None or total <= elapsed:
            return "time left unknown"
        return f"about {duration(max(1, total - elapsed))} left"
