"""Trials in the store, each in the folder `trials/<key>`.

An attempt writes its files under names of their own and then `result.json`, which lists them. So a
result is whole or absent, and an old one stands until the new one replaces it.
"""

import json
import logging
import tempfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from pydantic import ValidationError

from engine.store.executions import PREFIX
from engine.store.files import Store, StoreError
from engine.store.records import Failure, Record, Result, StoredFile
from engine.store.values import dump_table, dump_value, float_column, load_table, load_value

R = TypeVar("R", bound=Record)

PRINTED = "printed"
"""The role of the archive of all that a command printed and logged."""
HELD = "held-"
"""Starts the name of a list of files that a tag needs."""
CHECKPOINT = "checkpoint.pt"
STARTING_STATE = "waypoint-"
"""Starts the names of the states that other trials may go on from, and of their files."""

log = logging.getLogger(__name__)


class Damaged(StoreError):
    """A stored file is cut short, altered or gone."""


def stored_keys(store: Store) -> list[str]:
    return [entry.base_name for entry in store.entries("trials")]


def read_result(store: Store, key: str, pruned: bool = False) -> Result | None:
    """Raises `Damaged` unless every file that the result lists has its full size."""
    result = _read(store, key, "pruned.json" if pruned else "result.json", Result)
    for file in result.files.values() if result else ():
        if store.size(_path(key, file.name)) != file.size:
            raise Damaged(f"{_path(key, file.name)} in {store} is cut short or gone")
    return result


def write_result(
    store: Store,
    result: Result,
    curve: Sequence[Mapping[str, float]],
    outputs: Mapping[str, Any],
    weights: Any,
    spared: Collection[str] = (),
) -> Result:
    """The trial's other files go, but for its logs, its starting states and those `spared`.

    Those that `result` already lists must be in its folder.
    """
    names = dict.fromkeys(name for step in curve for name in step)
    columns = {name: float_column([step.get(name) for step in curve]) for name in names}
    contents = {"curve": ("curve.parquet", dump_table(pa.table(columns)))}
    if weights is not None:
        contents["weights"] = ("weights.pt", dump_value(weights))
    for index, (name, value) in enumerate(outputs.items()):
        is_table = isinstance(value, pa.Table)
        suffix, content = ("parquet", dump_table(value)) if is_table else ("pt", dump_value(value))
        contents[f"output/{name}"] = (f"output-{index}.{suffix}", content)
    files = {
        role: StoredFile(
            name=f"{result.attempt}-{name}", size=len(content), crc32=zlib.crc32(content)
        )
        for role, (name, content) in contents.items()
    }
    result = result.model_copy(update={"files": result.files | files})
    record = "pruned.json" if result.pruned else "result.json"
    try:
        for role, (_, content) in contents.items():
            store.write(_path(result.key, files[role].name), content)
    except StoreError:
        for file in files.values():
            store.delete(_path(result.key, file.name))
        raise
    store.write(_path(result.key, record), result.model_dump_json().encode())
    keep = {
        record,
        *(f.name for f in result.files.values()),
        *(f.name for f in result.kept.values()),
    }
    keep.update(spared)
    present = {entry.base_name for entry in store.entries(f"trials/{result.key}")}
    for name in (name for name in present if name.startswith(HELD) and name.endswith(".json")):
        keep |= {name, *json.loads(store.read(_path(result.key, name)) or b"[]")}
    if result.pruned and "result.json" in present:
        present &= {CHECKPOINT, "failure.json"}
    for name in present - keep:
        if not name.startswith((f"{PREFIX}{result.rerun}-", f"{STARTING_STATE}{result.rerun}-")):
            store.delete(_path(result.key, name))
    return result


def store_printed(store: Store, result: Result, archive: Path) -> Result:
    """For `write_result`. The archive checks itself."""
    file = StoredFile(name=f"{result.attempt}-printed.zip", size=archive.stat().st_size, crc32=0)
    store.upload(archive, _path(result.key, file.name))
    return result.model_copy(update={"files": result.files | {PRINTED: file}})


@contextmanager
def local_copy(store: Store, key: str, name: str, size: int) -> Iterator[Path]:
    if store.folder:
        yield Path(store.locate(_path(key, name)))
        return
    with tempfile.TemporaryDirectory() as folder:
        store.download({_path(key, name): (size, Path(folder, "copy"))})
        yield Path(folder, "copy")


def read_curve(store: Store, result: Result) -> list[dict[str, float]]:
    """Each step's metrics."""
    rows = _load(store, result, "curve").to_pylist() or [{}] * result.steps
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def read_curve_table(store: Store, result: Result) -> pa.Table:
    """A column for each metric, and a row for each step."""
    return _load(store, result, "curve")


def read_weights(store: Store, result: Result) -> Any:
    return _load(store, result, "weights") if "weights" in result.files else None


def output_names(result: Result, suffix: str = "") -> list[str]:
    """With `suffix`, only the outputs stored in such files: tables are `.parquet`."""
    roles = (role for role, file in result.files.items() if file.name.endswith(suffix))
    return [role.removeprefix("output/") for role in roles if role.startswith("output/")]


def read_output(store: Store, result: Result, name: str) -> Any:
    return _load(store, result, f"output/{name}")


def read_failure(store: Store, key: str) -> Failure | None:
    try:
        return _read(store, key, "failure.json", Failure)
    except Damaged:
        return None


def write_failure(store: Store, key: str, failure: Failure) -> None:
    store.write(_path(key, "failure.json"), failure.model_dump_json().encode())
    if failure.kind in ("error", "objective") and not failure.resumable:
        delete_checkpoint(store, key)  # it may hold the cause


def delete_checkpoint(store: Store, key: str) -> None:
    store.delete(_path(key, CHECKPOINT))


def read_checkpoint(store: Store, key: str, name: str = CHECKPOINT) -> dict[str, Any] | None:
    content = store.read(_path(key, name))
    if content is None:
        return None
    if zlib.crc32(content[4:]).to_bytes(4) != content[:4] or len(content) <= 4:
        log.warning("The checkpoint of trial %s is damaged, so the trial starts afresh.", key)
        return None
    return dict(load_value(content[4:]))


def write_checkpoint(store: Store, key: str, content: bytes, name: str = CHECKPOINT) -> None:
    """`content` is from `dump_value`."""
    store.write(_path(key, name), zlib.crc32(content).to_bytes(4) + content)


def _path(key: str, name: str) -> str:
    return f"trials/{key}/{name}"


def _read(store: Store, key: str, name: str, model: type[R]) -> R | None:
    content = store.read(_path(key, name))
    try:
        return None if content is None else model.model_validate_json(content)
    except ValidationError:
        raise Damaged(f"{_path(key, name)} in {store} is cut short or altered") from None


def _load(store: Store, result: Result, role: str) -> Any:
    file = result.files[role]
    path = _path(result.key, file.name)
    content = store.read(path)
    if content is None or zlib.crc32(content) != file.crc32:
        if content is not None:
            store.delete(path)  # so that the next plan, which looks only at sizes, sees the damage
        raise Damaged(f"{path} in {store} is damaged. Run the sweep again to retrain that trial.")
    return load_table(content) if file.name.endswith(".parquet") else load_value(content)
