"""spec.md, from the JSON Schema of specs."""

import json
from collections.abc import Iterator
from typing import Any

from docs.reference.generator.markdown import described, document, link
from engine.spec.schema import SpecFile

Schema = dict[str, Any]

_TYPES = {
    "string": "text",
    "integer": "whole number",
    "number": "number",
    "boolean": "boolean",
    "object": "mapping",
}


def page() -> str:
    root = SpecFile.model_json_schema()
    keys = root["properties"]
    # A part that stands at the top is described there, wherever else it may stand.
    homes = {name: key for key in keys for name, infix in _parts(keys[key]) if infix == "."}
    blocks = _keys(root, "", root["$defs"], homes | {"Overlay": ""})
    contents = "Keys: " + ", ".join(map(link, keys)) + "."
    return document("Spec keys", [root["description"], contents, *blocks])


def _keys(part: Schema, prefix: str, parts: Schema, homes: dict[str, str]) -> Iterator[str]:
    for name, schema in part["properties"].items():
        key, inner = prefix + name, list(_parts(schema))
        own = [(parts[one], infix) for one, infix in inner if homes.get(one, key) == key]
        facts = f"*Type: {_types(schema)}.*"
        if name in part.get("required", ()):
            facts += " *Required.*"
        elif schema.get("default") not in (None, {}):
            facts += f" *Default:* `{_yaml(schema['default'])}`."
        if home := next((homes[one] for one, _ in inner if homes.get(one, key) != key), None):
            facts += f" *Keys: as under* {link(home)}."
        texts = [schema.get("description"), *(one.get("description") for one, _ in own)]
        yield f"{'###' if prefix else '##'} {key}"
        yield facts
        yield described(key, "\n\n".join(filter(None, texts)))
        for one, infix in own:
            yield from _keys(one, key + infix, parts, homes)


def _arms(schema: Schema) -> Iterator[Schema]:
    if union := schema.get("anyOf") or schema.get("oneOf"):
        yield from (arm for one in union for arm in _arms(one))
    elif schema.get("type") != "null":
        yield schema


def _parts(schema: Schema, infix: str = ".") -> Iterator[tuple[str, str]]:
    """The models that a value may hold, each with what stands between its key and theirs."""
    for arm in _arms(schema):
        if "$ref" in arm:
            yield arm["$ref"].rpartition("/")[2], infix
        for values in (arm.get("additionalProperties"), *arm.get("patternProperties", {}).values()):
            if isinstance(values, dict):
                yield from _parts(values, f"{infix}NAME.")
        if "items" in arm:
            yield from _parts(arm["items"], infix)


def _types(schema: Schema) -> str:
    names = []
    for arm in _arms(schema):
        if "enum" in arm or "const" in arm:
            names += [f"`{value}`" for value in arm.get("enum") or [arm["const"]]]
        elif arm.get("type") == "array":
            names.append("list")
        else:
            names.append(_TYPES[arm.get("type", "object")])
    *others, last = dict.fromkeys(names)
    return f"{', '.join(others)} or {last}" if others else last


def _yaml(value: Any) -> str:
    return json.dumps(value).replace('"', "")
