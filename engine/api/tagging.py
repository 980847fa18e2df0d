"""`tag`: freezing a sweep's table under a name."""

import re

from engine.api.housekeeping import writable
from engine.driver.request import owner
from engine.method import InputError
from engine.store import Snapshot, Store
from engine.store.sweeps import read_sweep
from engine.store.tags import Tag, read_tag, write_tag
from engine.tables.numbers import counted


def freeze(snapshot: Snapshot, store: Store, tag: str) -> str:
    """Returns what to tell the user."""
    record = snapshot.sweep.model_copy(update={"flags": []})  # they are no part of the table
    snapshot = snapshot.model_copy(update={"sweep": record})
    name = f"{record.name}@{tag}"
    if not re.fullmatch(r"\w[\w.-]{0,39}", tag) or tag.lower().endswith((".yaml", ".yml")):
        raise InputError(
            f"{tag!r} will not do as a tag. Use up to 40 letters, digits, dots and dashes, such as "
            "`submitted`, and do not end with .yaml."
        )
    if not snapshot.results:
        raise InputError(f"no trial of {record.name} has finished, so there is nothing to freeze.")
    if not store.exists() or read_sweep(store, name):
        cause = "a sweep has that name" if store.exists() else f"{store} is not its store"
        raise InputError(f"cannot make {name}: {cause}.")
    if (known := read_tag(store, name)) is None:
        write_tag(writable(store), name, Tag(owner=owner(), snapshot=snapshot))
    elif known.snapshot.model_dump_json() != snapshot.model_dump_json():
        raise InputError(
            f"{name} holds another table, and a tag never changes. Use a new one, or first run "
            f"`engine store remove` on it."
        )
    keys = [key for cell in record.cells for key in cell.keys or [""]]
    lacking = sum(key not in snapshot.results for key in keys)
    rest = f" It lacks {counted(lacking, 'result')}, and always will." if lacking else ""
    return f"{name} holds {counted(len(keys) - lacking, 'result')}.{rest}"
