"""The history of `engine compare`: one file for each answer, beside its sweep."""

from engine.store.code import name_of
from engine.store.files import Store
from engine.store.records import Comparison
from engine.store.sweeps import folder_of


def read_history(store: Store, sweep: str) -> list[Comparison]:
    """The oldest first."""
    folder = f"{folder_of(sweep)}/comparisons"
    names = [f"{folder}/{e.base_name}" for e in store.entries(folder) if e.extension == "json"]
    found = map(Comparison.model_validate_json, filter(None, store.each(store.read, names)))
    return sorted(found, key=lambda one: one.at)


def write_comparison(store: Store, sweep: str, one: Comparison) -> None:
    name = name_of(repr((one.baseline_key, one.key, one.margin, one.is_total)).encode())
    store.write(f"{folder_of(sweep)}/comparisons/{name}.json", one.model_dump_json().encode())
