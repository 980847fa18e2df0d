"""A trial's files under readable names: what it wrote, what it logged, and its weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from engine.store.executions import events_of, executions_of
from engine.store.files import Store
from engine.store.records import Result

SMALL_BYTES = 10**6


class TrialFile(NamedTuple):
    path: str
    """In the store."""
    size: int


def files_of(store: Store, result: Result) -> dict[str, TrialFile]:
    """What it wrote, and under `mlflow/` the artifacts that it logged."""
    events = events_of(store, result.key, executions_of(store, result.key))
    stored = {k: v for event in events if event.kind == "files" for k, v in event.values.items()}
    logged = logged_files(store, result.key, stored)
    return dict(
        sorted(({f"mlflow/{k}": v for k, v in logged.items()} | kept_files(result)).items())
    )


def with_weights(result: Result, files: Mapping[str, TrialFile]) -> dict[str, TrialFile]:
    if (weights := result.files.get("weights")) is None:
        return dict(files)
    name = "weights.pt"
    while name in files:
        name = f"reported-{name}"
    return {**files, name: TrialFile(f"trials/{result.key}/{weights.name}", weights.size)}


def kept_files(result: Result) -> dict[str, TrialFile]:
    """By path from `run.dir`. What lay above that is under `_parent`."""
    return {
        _inside(name): TrialFile(f"trials/{result.key}/{file.name}", file.size)
        for name, file in result.kept.items()
    }


def logged_files(store: Store, key: str, stored: Mapping[str, str]) -> dict[str, TrialFile]:
    """Of the artifacts that its events name, those that have not been freed."""
    sizes = dict(store.files_under(f"trials/{key}")) if stored else {}
    return {
        _inside(name): TrialFile(f"trials/{key}/{file}", sizes[file])
        for name, file in stored.items()
        if file in sizes
    }


def copy_out(store: Store, files: Mapping[str, TrialFile], folder: Path) -> None:
    store.download({file.path: (file.size, folder / name) for name, file in files.items()})


def _inside(name: str) -> str:
    return "/".join("_parent" if part == ".." else part for part in name.split("/") if part)
