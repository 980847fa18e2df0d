"""Dotted config keys, and how they become a method's Config."""

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from engine.method import Config, DataPath, InputError
from engine.spec.habits import value_advice
from engine.spec.source import Node

Settings = dict[str, Node]

METHOD = "<method>"
"""Stands for a variant's or a bundle's `method:`, among its config keys."""
SELECT = "<select>"
"""Carries the spec's `select` among a trial's values, where its Config has no such field."""
WORKERS = "<workers>"
"""Likewise a command's number of workers, if it has several."""
CODE = "<code>"
"""Likewise the label of a variant's `code:`."""
CLAIMS = "<claims>"
"""Carries the spec's `length` and `starts_at` among a trial's values."""


def flatten(node: Node, prefix: str = "") -> Settings:
    settings: Settings = {}
    for name, child in node.mapping().items():
        key = prefix + name
        for dotted, leaf in (flatten(child, key + ".") or {key: child}).items():
            if dotted in settings:
                first = settings[dotted].place
                raise leaf.error(f"{dotted!r} is given twice (also at {first}). Keep one.")
            settings[dotted] = leaf
    return settings


def with_method(node: Node) -> Settings:
    return {METHOD if key == "method" else key: leaf for key, leaf in flatten(node).items()}


def over(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, and their keys come last, since keys are applied in order."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            merged.pop(key, None)
            merged[key] = value
    return merged


def overlaps(one: str, other: str) -> bool:
    return one == other or one.startswith(other + ".") or other.startswith(one + ".")


def types_of(annotation: Any) -> Iterator[Any]:
    """The alternatives of an annotation, without `Annotated` and None."""
    if get_origin(annotation) is Annotated:
        yield from types_of(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for argument in get_args(annotation):
            yield from types_of(argument)
    elif annotation is not NoneType:
        yield annotation


@lru_cache(maxsize=256)
def fields_of(model: type[BaseModel], prefix: str = "") -> Mapping[str, FieldInfo]:
    """Every dotted key of a Config, its sections included."""
    fields = {}
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        fields[key] = field
        for section in _sections(field):
            if section is not model:
                fields |= fields_of(section, key + ".")
    return fields


def knows(fields: Mapping[str, FieldInfo], key: str) -> bool:
    if key in fields:
        return True
    parents = (field for name, field in fields.items() if key.startswith(name + "."))
    return any(
        (get_origin(kind) or kind) in (dict, Mapping, Any)
        for field in parents
        for kind in types_of(field.annotation)
    )


def nest(model: type[BaseModel], values: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted values as nested input for `model`, each over its section's default."""
    # A default section is made when its class is defined, before the data root is known.
    nested = {
        field.alias or name: _as_input(field.default)
        for name, field in model.model_fields.items()
        if isinstance(field.default, BaseModel) and _names_data(field.default)
    }
    return nest_over(nested, model, values)


def nest_over(
    given: Mapping[str, Any], model: type[BaseModel], values: Mapping[str, Any]
) -> dict[str, Any]:
    """A copy of nested input, with dotted `values` put into it."""
    nested = copy.deepcopy(dict(given)) if given else {}
    aliases = {field.alias for field in model.model_fields.values()}  # a command's have dots
    for key, value in values.items():
        _put(nested, model, [key] if key in aliases else key.split("."), value)
    return nested


def validate(
    model: type[Config], nested: Mapping[str, Any], data_root: Path | str | Callable[[Path], Path]
) -> Config:
    own = {
        key: value for key, value in nested.items() if key not in (SELECT, CLAIMS, WORKERS, CODE)
    }
    return model.model_validate(own, context={"data_root": data_root})


def problems_of(error: ValidationError) -> Iterator[tuple[str, str]]:
    """Each of pydantic's complaints as a dotted key and a sentence."""
    for detail in error.errors():
        path = [str(part) for part in detail["loc"]]
        cause = detail.get("ctx", {}).get("error")
        if isinstance(cause, InputError) and cause.key:
            path = [*path, cause.key] if path[-1:] != [cause.key] else path
        message = detail["msg"].removeprefix("Value error, ").rstrip(".") + "."
        if detail["type"] == "missing":
            message = "it has no default, so set it under `config`."
        yield ".".join(path), value_advice(detail["type"], detail["input"]) or message


def within(prefix: str, error: InputError) -> InputError:
    """A section's error, with its key made whole."""
    key = error.key or ""
    return type(error)(str(error), (key if key.startswith(prefix) else prefix + key).rstrip("."))


@lru_cache(maxsize=4096)
def _sections(field: FieldInfo | None) -> list[type[BaseModel]]:
    kinds = types_of(field.annotation) if field else ()
    return [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]


def _names_data(value: Any) -> bool:
    if isinstance(value, BaseModel):
        return any(_names_data(part) for _, part in value)
    return isinstance(value, DataPath)


def _as_input(default: Any) -> Any:
    """What a default would be validated from."""
    if not isinstance(default, BaseModel):
        return (
            getattr(default, "given", default) if _names_data(default) else copy.deepcopy(default)
        )
    return {
        field.alias or name: _as_input(value)
        for name, field in type(default).model_fields.items()
        if _names_data(value := getattr(default, name)) or name in default.model_fields_set
    }


def _put(into: dict[str, Any], model: type[BaseModel] | None, path: list[str], value: Any) -> None:
    name, rest = path[0], path[1:]
    fields = model.model_fields.items() if model else ()
    field = next((field for own, field in fields if (field.alias or own) == name), None)
    section = next(iter(_sections(field)), None)
    if not rest and not (section and isinstance(value, dict)):
        into[name] = copy.deepcopy(value)
        return
    if not isinstance(into.get(name), dict):
        default = field and _as_input(
            field.get_default(call_default_factory=True, validated_data={})
        )
        into[name] = default if isinstance(default, dict) else {}
    if rest:
        _put(into[name], section, rest, value)
    else:
        for key, part in value.items():
            _put(into[name], section, key.split("."), part)
