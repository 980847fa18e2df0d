"""A trial's own calls to MLflow.

They go to MLflow's file store in a folder of the slot, from any of the trial's processes, and are
read from there as plain text. So a worker needs no route to the sweep's MLflow.
"""

import os
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from engine.store.executions import Event, now

URI = "MLFLOW_TRACKING_URI"

_USERS_TAGS = ("mlflow.note.content", "mlflow.loggedImages")


def folder_in(own: Path) -> Path:
    return own / "mlruns"


def redirect(own: Path, given: Collection[str]) -> None:
    """Unless the spec has `given` the trial an MLflow of its own."""
    if URI not in given:
        os.environ |= {URI: folder_in(own).as_uri(), "MLFLOW_ALLOW_FILE_STORE": "true"}
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        for name in ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID"):  # they are of another database
            os.environ.pop(name, None)


def flush() -> None:
    """A trial's process ends without running its exit handlers."""
    if (mlflow := sys.modules.get("mlflow")) and os.environ.get(URI, "").startswith("file:"):
        for name in ("flush_async_logging", "flush_artifact_async_logging"):
            with suppress(Exception):  # it raises where no run was started
                getattr(mlflow, name)()


class MlflowCalls:
    """All the runs in a file store count as one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._offsets: dict[Path, int] = {}
        self._states: dict[Path, tuple[int, int]] = {}

    def events(self) -> list[Event]:
        """The metrics, params and tags since the last call, in the order of their times."""
        events = []
        for name, file in self._changed("*/*/metrics"):
            with file.open("rb") as stream:
                stream.seek(self._offsets.get(file, 0))
                whole, newline, _ = stream.read().rpartition(b"\n")
            self._offsets[file] = self._offsets.get(file, 0) + len(whole + newline)
            for time, value, step, *_ in map(bytes.split, whole.splitlines()):
                events.append(Event("", "log", int(time), int(step), {name: float(value)}))
        for kind in ("params", "tags"):
            values = {
                name: text
                for name, file in self._changed(f"*/*/{kind}")
                if kind == "params" or name in _USERS_TAGS or not name.startswith("mlflow.")
                if (text := file.read_text(errors="replace"))  # it is empty while being written
            }
            events += [Event("", kind, now(), 0, values)] if values else []
        return sorted(events, key=lambda event: event.time)

    def artifacts(self) -> dict[str, Path]:
        """Those that are new or have changed since the last call, logged models' included."""
        found = dict(self._changed("*/*/artifacts"))
        for model in self.folder.glob("*/models/*"):
            place = f"{model.relative_to(self.folder)}/artifacts"
            found |= {f"models/{model.name}/{name}": file for name, file in self._changed(place)}
        return found

    def _changed(self, pattern: str) -> Iterator[tuple[str, Path]]:
        for place in self.folder.glob(pattern):
            for file in filter(Path.is_file, place.rglob("*")):
                stat = file.stat()
                if self._states.get(file) != (state := (stat.st_size, stat.st_mtime_ns)):
                    self._states[file] = state
                    yield str(file.relative_to(place)), file
