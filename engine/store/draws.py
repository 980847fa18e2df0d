"""What searches have drawn, so that no later plan draws it again, or draws otherwise."""

from contextlib import suppress
from typing import Any

from pydantic import Field, ValidationError

from engine.store.files import Store
from engine.store.records import Record


class Draws(Record):
    """One study's. It only grows, so going back to earlier results finds the earlier draws."""

    by_number: bool = False
    """Whether it was begun when a suggestion's number was its only seed."""
    params: dict[str, dict[str, Any] | None] = Field(default={})
    """By a digest of the study's own results so far. None, if the space held nothing new."""


def path_of(name: str) -> str:
    return f"draws/{name}.json"


def read_draws(store: Store, name: str) -> Draws | None:
    with suppress(ValidationError):
        return Draws.model_validate_json(store.read(path_of(name)) or b"")
    return None


def write_draws(store: Store, name: str, draws: Draws) -> None:
    store.write(path_of(name), draws.model_dump_json().encode())
