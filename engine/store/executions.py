"""What trials print and report while they train.

An execution is one stretch of a pack's training in one process. While it lasts, its log and its
events grow under `live/`. When it ends, each trial gets its share in its own folder. A bucket
cannot append, so a growing text is a row of segments, of which only the last is written again.
"""

import json
import time
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from engine.store.files import Store

SEGMENT_BYTES = 2**18
PREFIX = "stint-"
"""Of the files that executions leave in a trial's folder."""
_BUSY = "busy"
_LINES_AT_ONCE = 1000

Stream = Literal["log", "events"]


class Event(NamedTuple):
    key: str
    """Empty where the trial's process did not say which of its pack was meant."""
    kind: Literal["config", "step", "log", "params", "tags", "files"]
    time: int
    """Milliseconds."""
    step: int
    values: dict[str, Any]

    def line(self) -> bytes:
        return f"{json.dumps(self, default=str)}\n".encode()


@dataclass
class Execution:
    id: str
    reruns: dict[str, int]
    """Its trials' keys, each with the `rerun` that its result would have."""
    driver: str = ""
    parts: dict[str, list[tuple[str, int]]] = field(default_factory=lambda: defaultdict(list))
    """For each stream, the paths and sizes of its segments."""
    heard_at: float = 0
    busy_at: float = 0
    """When its processes were last seen to compute."""

    @classmethod
    def begin(cls, reruns: dict[str, int], driver: str, rank: int) -> "Execution":
        return cls(f"{now()}_{rank}_{uuid.uuid4().hex[:6]}", reruns, driver)

    @property
    def began(self) -> int:
        return int(self.id.split("_")[0])

    @property
    def rank(self) -> int:
        return int(self.id.split("_")[1])

    def size(self, stream: Stream) -> int:
        return sum(size for _, size in self.parts[stream])

    def read(self, store: Store, stream: Stream, start: int = 0) -> bytes:
        """From the offset `start`, as far as it has no gap."""
        content, at = b"", 0
        for path, size in self.parts[stream]:
            if at + size > start:
                part = (store.read(path) or b"")[:size]
                content += part[max(0, start - at) :]
                if len(part) < size:
                    break
            at += size
        return content

    def name(self, key: str, ending: str) -> str:
        """Of one of its files in a trial's folder."""
        return f"{PREFIX}{self.reruns[key]}-{self.id}.{ending}"


def now() -> int:
    return time.time_ns() // 10**6


def events_in(content: bytes) -> Iterator[Event]:
    """A line that a kill has cut short is passed over."""
    lines = content.split(b"\n")[:-1]
    for start in range(0, len(lines), _LINES_AT_ONCE):
        yield from _parsed(lines[start : start + _LINES_AT_ONCE])


def _parsed(lines: list[bytes]) -> list[Event]:
    try:
        return [Event(*fields) for fields in json.loads(b"[%s]" % b",".join(lines))]
    except (ValueError, TypeError):
        return [event for line in lines for event in _parsed([line])] if lines[1:] else []


def announce(store: Store, execution: Execution) -> None:
    store.write(
        f"live/{execution.id}.trials", json.dumps([execution.reruns, execution.driver]).encode()
    )


def note_busy(store: Store, execution: Execution) -> None:
    store.write(path := f"live/{execution.id}.{_BUSY}", b"")
    execution.parts[_BUSY] = [(path, 0)]


def write_segment(
    store: Store, execution: Execution, stream: Stream, index: int, content: bytes
) -> None:
    store.write(path := f"live/{execution.id}.{stream}.{index:06}", content)
    execution.parts[stream][index:] = [(path, len(content))]


def put_away(
    store: Store, execution: Execution, keys: Collection[str], log: bytes, events: bytes
) -> None:
    """Gives each of `keys` the execution's log, and those of the events that concern it."""
    lines = events.splitlines(keepends=True)

    def put(key: str) -> None:
        starts = (f'["{key}"'.encode(), b'[""')
        own = b"".join(line for line in lines if line.startswith(starts))
        for stream, content in (("log", log), ("events", own)):
            if content:
                store.write(f"trials/{key}/{execution.name(key, stream)}", content)

    store.each(put, keys)


def withdraw(store: Store, execution: Execution) -> None:
    for path in (path for parts in execution.parts.values() for path, _ in parts):
        store.delete(path)
    store.delete(f"live/{execution.id}.trials")


def put_away_abandoned(store: Store, executions: Iterable[Execution]) -> None:
    """Those whose worker was killed, with as much as they had sent."""
    for execution in executions:
        path = {key: f"trials/{key}/{execution.name(key, 'events')}" for key in execution.reruns}
        keys = [key for key in execution.reruns if store.size(path[key]) is None]
        put_away(
            store, execution, keys, execution.read(store, "log"), execution.read(store, "events")
        )
        withdraw(store, execution)


def live_executions(store: Store, known: Iterable[Execution] = ()) -> list[Execution]:
    """Oldest first, whether or not they still run. What is `known` is not read again."""
    heads = {execution.id: (execution.reruns, execution.driver) for execution in known}
    entries = sorted(store.entries("live"), key=lambda entry: entry.base_name)
    ids = [entry.base_name.partition(".")[0] for entry in entries if entry.extension == "trials"]
    new = [id for id in ids if id not in heads]
    contents = store.each(store.read, [f"live/{id}.trials" for id in new])
    heads |= {id: json.loads(text) for id, text in zip(new, contents, strict=True) if text}
    executions = {id: Execution(id, *heads[id]) for id in ids if id in heads}
    for entry in entries:
        id, _, rest = entry.base_name.partition(".")
        if (execution := executions.get(id)) and entry.extension != "part":
            if rest == _BUSY:
                execution.busy_at = entry.mtime_ns / 1e9
            else:
                execution.heard_at = max(execution.heard_at, entry.mtime_ns / 1e9)
            if rest != "trials":
                execution.parts[rest.partition(".")[0]].append(
                    (f"live/{entry.base_name}", entry.size)
                )
    return list(executions.values())


def executions_of(store: Store, key: str, live: Iterable[Execution] = ()) -> list[Execution]:
    """A trial's since it was last rerun, oldest first. List `live` before calling this."""
    executions = {execution.id: execution for execution in live if key in execution.reruns}
    away: dict[str, Execution] = {}
    for entry in store.entries(f"trials/{key}"):
        if (name := entry.base_name).startswith(PREFIX) and entry.extension in ("log", "events"):
            rerun, id = name.removeprefix(PREFIX).partition(".")[0].split("-")
            execution = away.setdefault(id, Execution(id, {key: int(rerun)}))
            execution.parts[entry.extension].append((f"trials/{key}/{name}", entry.size))
    executions |= away
    latest = max((execution.reruns[key] for execution in executions.values()), default=0)
    return [executions[id] for id in sorted(executions) if executions[id].reruns[key] == latest]


def events_of(store: Store, key: str, executions: Iterable[Execution]) -> Iterator[Event]:
    events = (
        events_in(execution.read(store, "events"))
        for execution in executions
        if execution.rank == 0
    )
    return (event for some in events for event in some if event.key in (key, ""))


def log_of(store: Store, executions: Iterable[Execution]) -> bytes:
    texts = [
        (execution, execution.read(store, "log"))
        for execution in executions
        if execution.size("log")
    ]
    if len(texts) == 1:
        return texts[0][1]
    return b"".join(
        heading(execution) + text.removesuffix(b"\n") + b"\n" for execution, text in texts
    )


def heading(execution: Execution) -> bytes:
    began = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(execution.began / 1000))
    return f"--- {f'rank {execution.rank}, ' if execution.rank else ''}from {began}\n".encode()
