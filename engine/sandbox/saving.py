"""Whether a script is part of the way through a checkpoint of several files."""

import re
import time

_MOST_KINDS = 100
_SURELY_TRAINING_SECONDS = 1


class Saving:
    """A script saves its files in one order, so each has its followers. Numbers in names vary."""

    def __init__(self) -> None:
        self._saved_at: dict[str, float] = {}
        """In the order of their first times."""
        self._followers: dict[str, set[str]] = {}

    @property
    def is_between_files(self) -> bool:
        at = self._saved_at
        return any(at[one] < at[kind] for kind, some in self._followers.items() for one in some)

    def note(self, path: str) -> None:
        kind, at, now = re.sub(r"\d+", "0", path), self._saved_at, time.monotonic()
        if kind in at:
            self._followers[kind] = {
                one
                for one in self._followers.get(kind, [*at][[*at].index(kind) + 1 :])
                if 0 < at[one] - at[kind] < max(_SURELY_TRAINING_SECONDS, now - at[one])
            }
        if kind in at or len(at) < _MOST_KINDS:
            at[kind] = now
