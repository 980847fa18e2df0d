"""A config's settings as plain values, for a trial's key."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from engine.method import DataPath


def dotted_fields(model: BaseModel, prefix: str = "") -> Iterator[tuple[str, Any]]:
    known = type(model).model_fields
    for name, value in model:
        key = prefix + ((known[name].alias or name) if name in known else name)
        if isinstance(value, BaseModel):
            yield from dotted_fields(value, key + ".")
        else:
            yield key, value


def key_orders(value: Any) -> Iterator[list[str]]:
    if isinstance(value, Mapping):
        yield [str(key) for key in value]
        value = [value[key] for key in sorted(value, key=str)]
    elif isinstance(value, BaseModel):
        value = [part for _, part in value]
    for part in value if isinstance(value, list | tuple) else ():
        yield from key_orders(part)


def as_plain(value: Any, paths: list[Path] | None = None) -> Any:
    """`value` as JSON would hold it. If `paths` is given, data's places go there instead."""
    if isinstance(value, DataPath) and paths is not None:
        paths.append(value)
        return "<data>"
    if isinstance(value, BaseModel):
        value = dict(dotted_fields(value))
    if isinstance(value, Mapping):
        return {str(key): as_plain(value[key], paths) for key in sorted(value, key=str)}
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    if isinstance(value, list | tuple):
        return [as_plain(item, paths) for item in value]
    return to_jsonable_python(value)
