"""What searches have drawn, so that no later plan draws it again, or draws otherwise."""

from contextlib import suppress
from threading import Lock
from typing import Any, NamedTuple

from pydantic import Field, ValidationError

from engine.store.files import Store
from engine.store.records import Record

_adding = Lock()


class Trust(NamedTuple):
    """Evidence on the share of suggestions that one of a search's stops should pass."""

    keep: float
    weight: float


class Trusts(Record):
    by_study: dict[str, list[Trust]] = Field(default={})


class Draws(Record):
    """One study's. It only grows, so going back to earlier results finds the earlier draws."""

    by_number: bool = False
    """Whether it was begun when a suggestion's number was its only seed."""
    params: dict[str, dict[str, Any] | None] = Field(default={})
    """By a digest of the study's own results so far. None, if the space held nothing new."""
    keeps: dict[str, list[float]] = Field(default={})
    """By the same digests, the share that each stop passed in the round that followed."""
    earlier: list[Trust] = Field(default=[])
    """What the store's earlier searches said of its stops when it began."""


def path_of(name: str) -> str:
    return f"draws/{name}.json"


def read_draws(store: Store, name: str) -> Draws | None:
    with suppress(ValidationError):
        return Draws.model_validate_json(store.read(path_of(name)) or b"")
    return None


def write_draws(store: Store, name: str, draws: Draws) -> None:
    store.write(path_of(name), draws.model_dump_json().encode())


def read_trust(store: Store, kind: str) -> dict[str, list[Trust]]:
    with suppress(ValidationError):
        return Trusts.model_validate_json(store.read(path_of(f"{kind}-trust")) or b"").by_study
    return {}


def write_trust(store: Store, kind: str, study: str, trust: list[Trust]) -> None:
    with _adding:  # a plan saves its studies side by side
        every = Trusts(by_study=read_trust(store, kind) | {study: trust})
        store.write(path_of(f"{kind}-trust"), every.model_dump_json().encode())
