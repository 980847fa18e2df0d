"""Frozen tables. `tags/SWEEP@TAG.json` holds one whole, with its results.

Beside each of those results lies a list of its files, which then outlive a `--rerun`.
"""

import json
from urllib.parse import unquote

from pydantic import ValidationError

from engine.store.code import name_of
from engine.store.files import Store
from engine.store.records import Record, Snapshot
from engine.store.sweeps import safe_name
from engine.store.trials import HELD, Damaged


class Tag(Record):
    owner: str
    snapshot: Snapshot


def tag_names(store: Store) -> list[str]:
    """Each as `SWEEP@TAG`."""
    files = (entry.base_name for entry in store.entries("tags") if entry.extension == "json")
    return sorted(unquote(name.removesuffix(".json")) for name in files)


def read_tag(store: Store, name: str) -> Tag | None:
    content = store.read(_path(name)) if "@" in name else None
    try:
        return None if content is None else Tag.model_validate_json(content)
    except ValidationError:
        raise Damaged(f"{_path(name)} in {store} is damaged. Delete that file.") from None


def write_tag(store: Store, name: str, tag: Tag) -> None:
    def hold(key: str) -> None:
        result = (tag.snapshot.results.get(key)) or tag.snapshot.pruned[key]
        names = [f.name for f in result.files.values()] + [f.name for f in result.kept.values()]
        store.write(_hold(name, key), json.dumps(names).encode())

    store.each(hold, [*tag.snapshot.results, *tag.snapshot.pruned])
    store.write(_path(name), tag.model_dump_json().encode())


def files_of_tag(name: str, keys: frozenset[str]) -> list[str]:
    return [_path(name), *(_hold(name, key) for key in keys)]


def _path(name: str) -> str:
    return f"tags/{safe_name(name)}.json"


def _hold(name: str, key: str) -> str:
    return f"trials/{key}/{HELD}{name_of(name.encode())}.json"
