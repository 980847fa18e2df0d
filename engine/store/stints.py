"""What trials print and report while they train.

A stint is one stretch of a pack's training in one process. While it lasts, its log and its events
grow under `live/`. When it ends, each trial gets its share in its own folder. A bucket cannot
append, so a growing text is a row of segments, of which only the last is written again.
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
"""Of the files that stints leave in a trial's folder."""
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
class Stint:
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
    def begin(cls, reruns: dict[str, int], driver: str, rank: int) -> "Stint":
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


def announce(store: Store, stint: Stint) -> None:
    store.write(f"live/{stint.id}.trials", json.dumps([stint.reruns, stint.driver]).encode())


def note_busy(store: Store, stint: Stint) -> None:
    store.write(path := f"live/{stint.id}.{_BUSY}", b"")
    stint.parts[_BUSY] = [(path, 0)]


def write_segment(store: Store, stint: Stint, stream: Stream, index: int, content: bytes) -> None:
    store.write(path := f"live/{stint.id}.{stream}.{index:06}", content)
    stint.parts[stream][index:] = [(path, len(content))]


def put_away(store: Store, stint: Stint, keys: Collection[str], log: bytes, events: bytes) -> None:
    """Gives each of `keys` the stint's log, and those of the events that concern it."""
    lines = events.splitlines(keepends=True)

    def put(key: str) -> None:
        starts = (f'["{key}"'.encode(), b'[""')
        own = b"".join(line for line in lines if line.startswith(starts))
        for stream, content in (("log", log), ("events", own)):
            if content:
                store.write(f"trials/{key}/{stint.name(key, stream)}", content)

    store.each(put, keys)


def withdraw(store: Store, stint: Stint) -> None:
    for path in (path for parts in stint.parts.values() for path, _ in parts):
        store.delete(path)
    store.delete(f"live/{stint.id}.trials")


def put_away_abandoned(store: Store, stints: Iterable[Stint]) -> None:
    """Those whose worker was killed, with as much as they had sent."""
    for stint in stints:
        path = {key: f"trials/{key}/{stint.name(key, 'events')}" for key in stint.reruns}
        keys = [key for key in stint.reruns if store.size(path[key]) is None]
        put_away(store, stint, keys, stint.read(store, "log"), stint.read(store, "events"))
        withdraw(store, stint)


def live_stints(store: Store, known: Iterable[Stint] = ()) -> list[Stint]:
    """Oldest first, whether or not they still run. What is `known` is not read again."""
    heads = {stint.id: (stint.reruns, stint.driver) for stint in known}
    entries = sorted(store.entries("live"), key=lambda entry: entry.base_name)
    ids = [entry.base_name.partition(".")[0] for entry in entries if entry.extension == "trials"]
    new = [id for id in ids if id not in heads]
    contents = store.each(store.read, [f"live/{id}.trials" for id in new])
    heads |= {id: json.loads(text) for id, text in zip(new, contents, strict=True) if text}
    stints = {id: Stint(id, *heads[id]) for id in ids if id in heads}
    for entry in entries:
        id, _, rest = entry.base_name.partition(".")
        if (stint := stints.get(id)) and entry.extension != "part":
            if rest == _BUSY:
                stint.busy_at = entry.mtime_ns / 1e9
            else:
                stint.heard_at = max(stint.heard_at, entry.mtime_ns / 1e9)
            if rest != "trials":
                stint.parts[rest.partition(".")[0]].append((f"live/{entry.base_name}", entry.size))
    return list(stints.values())


def stints_of(store: Store, key: str, live: Iterable[Stint] = ()) -> list[Stint]:
    """A trial's since it was last rerun, oldest first. List `live` before calling this."""
    stints = {stint.id: stint for stint in live if key in stint.reruns}
    away: dict[str, Stint] = {}
    for entry in store.entries(f"trials/{key}"):
        if (name := entry.base_name).startswith(PREFIX) and entry.extension in ("log", "events"):
            rerun, id = name.removeprefix(PREFIX).partition(".")[0].split("-")
            stint = away.setdefault(id, Stint(id, {key: int(rerun)}))
            stint.parts[entry.extension].append((f"trials/{key}/{name}", entry.size))
    stints |= away
    latest = max((stint.reruns[key] for stint in stints.values()), default=0)
    return [stints[id] for id in sorted(stints) if stints[id].reruns[key] == latest]


def events_of(store: Store, key: str, stints: Iterable[Stint]) -> Iterator[Event]:
    events = (events_in(stint.read(store, "events")) for stint in stints if stint.rank == 0)
    return (event for some in events for event in some if event.key in (key, ""))


def log_of(store: Store, stints: Iterable[Stint]) -> bytes:
    texts = [(stint, stint.read(store, "log")) for stint in stints if stint.size("log")]
    if len(texts) == 1:
        return texts[0][1]
    return b"".join(heading(stint) + text.removesuffix(b"\n") + b"\n" for stint, text in texts)


def heading(stint: Stint) -> bytes:
    began = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(stint.began / 1000))
    return f"--- {f'rank {stint.rank}, ' if stint.rank else ''}from {began}\n".encode()
