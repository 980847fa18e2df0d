"""What users have decided about finished trials, which binds every sweep on the store."""

import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import TypeVar

from pydantic import ValidationError

from engine.store.files import Store
from engine.store.records import Record

R = TypeVar("R", bound=Record)


class Rerun(Record):
    """An unfinished `--rerun`. Results of its `keys` from before `stamp` count nowhere."""

    stamp: int
    keys: list[str]


class Vouch(Record):
    """`--same-results`, for one trial."""

    base: str
    key: str
    files: dict[str, str]
    """The fingerprints that are as good as those it read."""


class Vouches(Record):
    owner: str
    trials: list[Vouch]


def rerun_stamps(store: Store) -> dict[str, int]:
    reruns = sorted(_all(store, "reruns", Rerun), key=lambda rerun: rerun.stamp)
    return {key: rerun.stamp for rerun in reruns for key in rerun.keys}


def write_rerun(store: Store, stamp: int, keys: Collection[str]) -> None:
    if keys:
        content = Rerun(stamp=stamp, keys=sorted(keys)).model_dump_json()
        store.write(f"reruns/{stamp}.json", content.encode())
    else:
        store.delete(f"reruns/{stamp}.json")


def settle_reruns(store: Store, stamps: dict[str, int]) -> None:
    """Strikes out the keys whose results now have these `stamps`."""
    for rerun in _all(store, "reruns", Rerun):
        left = [key for key in rerun.keys if stamps.get(key, 0) < rerun.stamp]
        if left != rerun.keys:
            write_rerun(store, rerun.stamp, left)


def read_vouches(store: Store) -> list[Vouches]:
    return list(_all(store, "vouched", Vouches))


def write_vouches(store: Store, vouches: Vouches) -> None:
    store.write(f"vouched/{time.time_ns()}.json", vouches.model_dump_json().encode())


def _all(store: Store, folder: str, kind: type[R]) -> Iterator[R]:
    names = [entry.base_name for entry in store.entries(folder) if entry.extension == "json"]
    for content in store.each(store.read, [f"{folder}/{name}" for name in sorted(names)]):
        with suppress(ValidationError):
            yield kind.model_validate_json(content or b"")
