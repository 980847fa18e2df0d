"""What the user's machine and a sweep's job on the head say to each other.

The job is sent one `Order`. It answers with events, of which the last has its `Outcome`.
"""

from dataclasses import dataclass, fields
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from engine.cluster import ClusterError
from engine.driver.request import Request
from engine.driver.sweep import Outcome
from engine.method import InputError
from engine.store import Store, StoreError


@dataclass(frozen=True)
class Order:
    versions: dict[str, str]
    sources: list[str]
    """These two are read first, and so no release may change them."""
    folder: str
    """The user's working directory."""
    shared_inode: int | None
    """Of `folder`, where the store is relative to it and so the head must see it too."""
    default_data_root: str
    """The user's own, for a head that has no `ENGINE_DATA`."""
    request: Request
    environment: dict[str, str]

    def dump(self) -> bytes:
        return TypeAdapter(Order).dump_json(self)


def outcome_values(outcome: Outcome) -> dict[str, Any]:
    return {
        name: adapter.dump_python(getattr(outcome, name)) for name, adapter in _adapters().items()
    }


def outcome_of(event: dict[str, Any], store: Store) -> Outcome:
    """Raises what an error's event tells."""
    if event["kind"] == "error":
        errors = {"input": InputError, "store": StoreError}
        raise errors.get(event["cause"], ClusterError)(event["text"])
    values = {name: adapter.validate_python(event[name]) for name, adapter in _adapters().items()}
    return Outcome(store=store, **values)


def _adapters() -> dict[str, TypeAdapter[Any]]:
    types = get_type_hints(Outcome)
    return {f.name: TypeAdapter(types[f.name]) for f in fields(Outcome) if f.name != "store"}
