"""Sending an execution's log and events to the store, from beside the process that trains.

That process only appends to a file, so a slow store never holds it up, and a crash loses nothing.
"""

import logging
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from pathlib import Path

from engine.store import Result, Store, StoreError
from engine.store.executions import (
    SEGMENT_BYTES,
    Event,
    Execution,
    Stream,
    announce,
    note_busy,
    now,
    put_away,
    withdraw,
    write_segment,
)
from engine.store.secrets import upload_without
from engine.store.trial_files import SMALL_BYTES
from engine.worker.failures import masked
from engine.worker.mlflow_calls import MlflowCalls, folder_in
from engine.worker.output import Output
from engine.worker.task import Context, Outcomes, SentTrial

SEND_SECONDS = 3
BUSY_SECONDS, _BUSY_SHARE = 10, 0.05
"""So often, a pack that has used that share of a core is noted as computing."""

_STREAMS: tuple[Stream, Stream] = ("log", "events")
_SEARCH_ARTIFACT_BYTES = 10 * SMALL_BYTES
"""A search's trials keep no weights, and so no larger artifact."""

log = logging.getLogger(__name__)


def events_file(own: Path) -> Path:
    """Where the trial's process appends each `Event.line`."""
    return own / "events"


class LogSender:
    def __init__(
        self,
        pack: Sequence[SentTrial],
        context: Context,
        rank: int,
        own: Path,
        output: Output | None,
    ) -> None:
        self._execution = Execution.begin({t.key: t.rerun for t in pack}, context.driver, rank)
        self._pack, self._secrets, self._output, self._rank = pack, context.secrets, output, rank
        self._store = _impatient(context.store.uri)
        self._told, self._offset = events_file(own), 0
        self._calls = MlflowCalls(folder_in(own))
        self._texts = {stream: tempfile.SpooledTemporaryFile(2**22) for stream in _STREAMS}  # noqa: SIM115
        self._unsent: dict[str, Path] = {}
        self._artifacts: dict[tuple[str, str], str] = {}
        self._numbers = count()
        self._cpu = time.monotonic(), 0.0
        self._is_announced = self._has_more_than_steps = False

    @property
    def has_called_mlflow(self) -> bool:
        return self._calls.folder.exists()

    def send(self, cpu_seconds: Callable[[], float]) -> None:
        """While the pack trains. What the store refuses goes with the next call."""
        with suppress(StoreError, OSError):
            self._gather(to_the_end=False)
            if not self._is_announced:
                announce(self._store, self._execution)
                self._is_announced = True
            for stream, text in self._texts.items():
                while (sent := self._execution.size(stream)) < text.seek(0, os.SEEK_END):
                    text.seek((index := sent // SEGMENT_BYTES) * SEGMENT_BYTES)
                    write_segment(
                        self._store, self._execution, stream, index, text.read(SEGMENT_BYTES)
                    )
            self._note_if_busy(cpu_seconds)

    def end(self, outcomes: Outcomes) -> None:
        """A short execution that only reported leaves nothing, since its result has all of it."""
        try:
            self._gather(to_the_end=True)
            is_whole = all(isinstance(outcomes.get(trial.key), Result) for trial in self._pack)
            if self._is_announced or self._has_more_than_steps or not is_whole:
                for text in self._texts.values():
                    text.seek(0)
                texts = (self._texts[stream].read() for stream in _STREAMS)
                put_away(self._store, self._execution, self._execution.reruns, *texts)
            if self._is_announced:
                withdraw(self._store, self._execution)
        except (StoreError, OSError) as error:
            log.warning("A trial's log was not stored: %s", error)
        finally:
            for text in self._texts.values():
                text.close()
            with suppress(OSError):
                os.truncate(self._told, 0)
            if self.has_called_mlflow:
                shutil.rmtree(self._calls.folder, ignore_errors=True)

    def _note_if_busy(self, cpu_seconds: Callable[[], float]) -> None:
        then, used = self._cpu
        if (passed := time.monotonic() - then) >= BUSY_SECONDS:
            self._cpu = time.monotonic(), cpu_seconds()
            if abs(self._cpu[1] - used) >= _BUSY_SHARE * passed:
                note_busy(self._store, self._execution)

    def _gather(self, to_the_end: bool) -> None:
        if self._output and (printed := self._output.take(to_the_end)):
            self._add("log", printed)
            self._has_more_than_steps = True
        with suppress(FileNotFoundError), self._told.open("rb", buffering=0) as told:
            told.seek(self._offset)
            lines = b"".join(told.read().rpartition(b"\n")[:2])
            self._offset += len(lines)
            self._add("events", lines)
            self._has_more_than_steps |= b'", "log", ' in lines
        if self._rank == 0 and self.has_called_mlflow:
            self._has_more_than_steps = True
            for event in self._calls.events():
                self._add("events", self._as_packs(event).line())
            self._unsent |= self._calls.artifacts()
            for name, file in list(self._unsent.items()):
                with suppress(FileNotFoundError):
                    self._send_artifact(name, file)
                del self._unsent[name]

    def _as_packs(self, event: Event) -> Event:
        """MLflow's calls do not say which of a pack they mean, so their values must not seem to."""
        prefix = "pack/" * (len(self._pack) > 1)
        values = {
            prefix + name: masked(self._secrets, value) if isinstance(value, str) else value
            for name, value in event.values.items()
        }
        return event._replace(values=values)

    def _send_artifact(self, name: str, file: Path) -> None:
        number, is_small = next(self._numbers), file.stat().st_size <= _SEARCH_ARTIFACT_BYTES
        for key in (trial.key for trial in self._pack if trial.keep_weights or is_small):
            stored = self._execution.name(key, f"file-{number}")
            upload_without(self._secrets, self._store, file, f"trials/{key}/{stored}")
            self._add("events", Event(key, "files", now(), 0, {name: stored}).line())
            if replaced := self._artifacts.get((key, name)):
                self._store.delete(f"trials/{key}/{replaced}")
            self._artifacts[key, name] = stored

    def _add(self, stream: Stream, content: bytes) -> None:
        self._texts[stream].seek(0, os.SEEK_END)
        self._texts[stream].write(content)


@lru_cache(1)
def _impatient(uri: str) -> Store:
    return Store(uri)
