"""`logs`: what a sweep's trials printed."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from engine.api.lookup import cells_where, find_snapshot, require_seed, trial_names
from engine.cluster.following import states_of
from engine.store import Snapshot, Store
from engine.store.activity import Activity
from engine.store.executions import Execution, executions_of, heading

LOOK_SECONDS = 1
_END_BYTES = 4096


def logs(
    fresh_store: Callable[[], Store],
    name: str,
    where: Sequence[str],
    seed: int | None,
    failed: bool,
    follow: bool,
) -> Iterator[bytes]:
    """With `follow`, it goes on until those trials have ended, or the sweep has no driver."""
    printer, settled, live = _Printer(), set[str](), list[Execution]()
    while True:
        began, store = time.monotonic(), fresh_store()
        activity = Activity(store, live)
        snapshot, live = find_snapshot(store, name), activity.live
        names = _chosen(snapshot, where, seed, failed)
        is_driven = any(driver.sweep == name for driver in activity.drivers.values())
        is_driven = is_driven or (follow and bool(states_of(store, name)))
        keys = [key for key in names if key not in settled]
        found = store.each(partial(executions_of, store, live=live), keys)
        for key, executions in zip(keys, found, strict=True):
            title = names[key] if len(names) > 1 else ""
            for execution in executions:
                text = execution.read(store, "log", printer.offsets.get(execution.id, 0))
                printer.offsets[execution.id] = printer.offsets.get(execution.id, 0) + len(text)
                printer.ends[key] = (printer.ends.get(key, b"") + text)[-_END_BYTES:]
                yield from printer.under(
                    title, heading(execution) if len(executions) > 1 else b"", text
                )
            is_done = key in snapshot.results or key in snapshot.pruned
            if key in activity.claimed or not (is_done or key in snapshot.failures):
                continue
            if not is_done and printer.failures.get(key) != (failure := snapshot.failures[key]):
                printer.failures[key] = failure
                # A command's traceback is the end of its stderr, which its log has already.
                lines = failure.traceback.splitlines()
                is_logged = lines and lines[-1].encode() in printer.ends.get(key, b"")
                cause = "\n".join([*([] if is_logged else lines), f"Failed: {failure.reason}\n"])
                yield from printer.under(title, b"", cause.encode(), on_own_line=True)
            settled.update([key] * is_done)
        is_searching = any(cell.keys is None for cell in snapshot.sweep.cells)
        if not (follow and is_driven and (failed or is_searching or names.keys() - settled)):
            return
        time.sleep(max(LOOK_SECONDS, 5 * (time.monotonic() - began)))


def _chosen(
    snapshot: Snapshot, where: Sequence[str], seed: int | None, failed: bool
) -> dict[str, str]:
    require_seed(snapshot, seed)
    cells, trials = cells_where(snapshot.sweep.cells, where), snapshot.sweep.trials
    return {
        key: name
        for key, name in trial_names(snapshot, cells).items()
        if seed in (None, trials[key].seed) and (key in snapshot.failures or not failed)
    }


class _Printer:
    """As `tail` does for several files, it says whose text follows whenever that changes."""

    def __init__(self) -> None:
        self.offsets: dict[str, int] = {}
        """By execution, so that a pack's log is printed once."""
        self.ends: dict[str, bytes] = {}
        """Of each trial's log."""
        self.failures: dict[str, object] = {}
        self._last, self._ends_line = ("", b""), True

    def under(
        self, title: str, part: bytes, text: bytes, on_own_line: bool = False
    ) -> Iterator[bytes]:
        if not text:
            return
        if not self._ends_line and (on_own_line or (title, part) != self._last):
            yield b"\n"
        if title != self._last[0]:
            yield f"==> {title} <==\n".encode()
        yield (part if (title, part) != self._last else b"") + text
        self._last, self._ends_line = (title, part), text.endswith(b"\n")
