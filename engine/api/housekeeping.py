"""`store`: showing what a store holds, and removing from it."""

from collections.abc import Callable

from rich.filesize import decimal

from engine.driver.request import owner
from engine.method import InputError, nearest
from engine.store import Store
from engine.store.housekeeping import Inventory, Removal
from engine.store.trial_files import SMALL_BYTES
from engine.tables.numbers import counted
from engine.tables.table import Row, Table, Text
from engine.tables.text import table_lines


def describe_store(store: Store) -> str:
    inventory = Inventory(store)
    rows = []
    for name, holding in inventory.sweeps.items():
        stored = holding.ever & inventory.sizes.keys()
        sizes = (inventory.size_of(stored), inventory.only_of(name).size)
        texts = [f"{len(stored):,}", *map(decimal, sizes)]
        rows.append(Row((name, holding.owner), [*map(Text, texts)]))
    heads: list[tuple[str, ...]] = [("trials",), ("size",), ("its alone",)]
    title = f"{store}: {_amount(len(inventory.sizes), inventory.sizes.total())}"
    lines = (
        list(table_lines(Table(title, ("sweep", "owner"), heads, rows), 1000)) if rows else [title]
    )
    unused, outdated = inventory.unreferenced(), inventory.unreferenced(owner())
    lines.append(f"\nIn no sweep: {_amount(len(unused.trials), unused.size)}")
    earlier = _amount(len(outdated.trials) - len(unused.trials), outdated.size - unused.size)
    lines.append(f"Only in earlier revisions of your sweeps: {earlier}")
    if store.folder and not store.is_copy:
        rest = (size for path, size in store.files_under("") if not path.startswith("trials/"))
        lines.append(f"Records, code, MLflow and logs: {decimal(sum(rest))}")
    return "\n".join(lines)


def remove_sweep(store: Store, name: str, confirm: Callable[[str], bool]) -> str:
    inventory = Inventory(writable(store))
    if name not in inventory.sweeps:
        raise InputError(
            f"there is no sweep {name!r} in {store}. {nearest(name, inventory.sweeps)}"
        )
    holding, removal = inventory.sweeps[name], inventory.only_of(name)
    if holding.owner not in (owner(), ""):
        raise InputError(f"{name} belongs to {holding.owner}. Set ENGINE_OWNER if that is you.")
    shared = len(holding.ever & inventory.sizes.keys()) - len(removal.trials)
    staying = f" Other sweeps use {counted(shared, 'more trial')}, which stay." if shared else ""
    return _remove(inventory, removal, f"the sweep {name}, with ", staying, confirm)


def clean(store: Store, outdated: bool, confirm: Callable[[str], bool]) -> str:
    inventory = Inventory(writable(store))
    removal = inventory.unreferenced(owner() if outdated else None)
    if not removal.trials:
        return "There is nothing to remove."
    return _remove(inventory, removal, "", "", confirm)


def free_weights(store: Store, confirm: Callable[[str], bool]) -> str:
    inventory = Inventory(writable(store))
    if not (trials := inventory.heavy(owner())):
        return "There are no weights or large files of yours to remove."
    size = sum(size for trial in trials for size in trial.files.values())
    what = f"the weights and the files over {decimal(SMALL_BYTES)} of {_amount(len(trials), size)}"
    if not confirm(f"This removes {what}. Every table, curve and log stays."):
        return "Nothing was removed."
    inventory.free(trials)
    return f"Removed {what}."


def writable(store: Store) -> Store:
    if store.is_copy:
        raise InputError(f"the store is a folder of the cluster, {store}. Run this on its head.")
    return store


def _remove(
    inventory: Inventory, removal: Removal, lead: str, rest: str, confirm: Callable[[str], bool]
) -> str:
    what = lead + _amount(len(removal.trials), removal.size)
    if not confirm(f"This removes {what}.{rest} MLflow keeps its runs."):
        return "Nothing was removed."
    inventory.remove(removal)
    return f"Removed {what}."


def _amount(trials: int, size: int) -> str:
    return f"{counted(trials, 'trial')} ({decimal(size)})"
