"""`methods` and `schema`: what can be written in a spec."""

import inspect
import json
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from engine.method import InputError, Method, find_method
from engine.method.find import installed_methods
from engine.spec.schema import SpecFile
from engine.spec.settings import fields_of, types_of


def list_methods() -> str:
    lines = []
    for name in sorted(installed_methods()):
        try:
            lines.append(f"{name:16} {_summary(find_method(name))}")
        except InputError as error:
            lines.append(f"{name:16} {error}")
    return "\n".join([*lines, "", "`engine methods NAME` gives a method's keys."])


def describe_method(reference: str) -> str:
    method = find_method(reference)
    lines = [f"{method.name}: {_summary(method)}".removesuffix(": ")]
    lines += [f"Objective: {method.config.objective}"] if method.config.objective else []
    lines.append("")
    for key, default, field in keys_of(method.config):
        choices = " | ".join(choices_of(field))
        lines.append(f"{key}: {default}" + (f"  ({choices})" if choices else ""))
        lines += [f"    {' '.join(field.description.split())}"] if field.description else []
    return "\n".join(lines)


def spec_schema() -> str:
    """A JSON Schema of spec files. `config` is left open, since its keys depend on the method."""
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(schema | SpecFile.model_json_schema(), indent=1, ensure_ascii=False)


def _summary(method: Method) -> str:
    return " ".join((inspect.getdoc(method.train) or "").partition("\n\n")[0].split())


def choices_of(field: FieldInfo) -> list[str]:
    kinds = (kind for kind in types_of(field.annotation) if get_origin(kind) is Literal)
    return [str(choice) for kind in kinds for choice in get_args(kind)]


def keys_of(model: type[BaseModel]) -> Iterator[tuple[str, str, FieldInfo]]:
    """Each setting's dotted key, its default as JSON, and its field."""
    fields = fields_of(model)
    defaults: dict[str, Any] = {}
    for key, field in fields.items():
        section, _, name = key.rpartition(".")
        if isinstance(parent := defaults.get(section), BaseModel):
            defaults[key] = parent.model_dump(by_alias=True).get(name)
        elif not field.is_required():
            defaults[key] = field.get_default(call_default_factory=True, validated_data={})
        if not any(other.startswith(f"{key}.") for other in fields):
            plain = to_jsonable_python(defaults.get(key), fallback=str)
            yield key, json.dumps(plain) if key in defaults else "(required)", field
