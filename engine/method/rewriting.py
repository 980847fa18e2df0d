"""Putting a cell's values into a file of the project: a script's constants, or a base config."""

import ast
import copy
import io
import json
import math
import tokenize
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode, YAMLError

from engine.method.errors import InputError
from engine.method.template import yaml_value

_TAG = "tag:yaml.org,2002:"


def constants_in(source: bytes) -> dict[str, list[ast.expr]]:
    """The values that each name is given at the top level, but for those made from its last."""
    try:
        body = ast.parse(source).body
    except (SyntaxError, ValueError) as error:
        raise InputError(f"it cannot be read as Python: {error}.") from None
    mains = (s for s in body if isinstance(s, ast.If) and "__main__" in ast.unparse(s.test))
    found = defaultdict(list)
    for statement in (*body, *(inner for main in mains for inner in main.body)):
        for name, value in _assigned(statement):
            if not _uses(value, name):
                found[name].append(value)
    first = {id(value) for values in found.values() for value in values}
    for name, value in _elsewhere(body):
        if name in found and id(value) not in first and not _uses(value, name):
            found[name].append(value)
    return dict(found)


def _elsewhere(
    body: list[ast.stmt], names: set[str] | None = None
) -> Iterator[tuple[str, ast.expr]]:
    """All assignments to the module's names. In a function, `names` are those that are global."""
    for statement in body:
        yield from (one for one in _assigned(statement) if names is None or one[0] in names)
        inner, own = [n for n in ast.iter_child_nodes(statement) if isinstance(n, ast.stmt)], names
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            own = {
                name for n in ast.walk(statement) if isinstance(n, ast.Global) for name in n.names
            }
        yield from _elsewhere(inner, own)


def _uses(value: ast.expr, name: str) -> bool:
    return any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(value))


def is_computed(value: ast.expr) -> bool:
    return any(isinstance(n, ast.Call | ast.Attribute | ast.Subscript) for n in ast.walk(value))


def fetches(value: ast.expr, key: str) -> bool:
    """As `args.lr` and `config["lr"]` do."""
    return any(key in (getattr(n, "attr", 0), getattr(n, "value", 0)) for n in ast.walk(value))


def with_constants(source: bytes, values: Mapping[str, Any]) -> bytes:
    """Every line keeps its number."""
    encoding = tokenize.detect_encoding(io.BytesIO(source).readline)[0]
    lines, constants = source.decode(encoding).encode().splitlines(True), constants_in(source)
    nodes = sorted(
        ((constants[k][0], v) for k, v in values.items()), key=lambda one: _start(one[0])
    )
    for node, value in reversed(nodes):
        first, last = node.lineno - 1, (node.end_lineno or 0) - 1
        is_tuple = isinstance(node, ast.Tuple) and isinstance(value, list)
        text = _literal(tuple(value) if is_tuple else value)
        text = f"({text}{chr(10) * (last - first)})" if last > first else text
        whole = lines[first][: node.col_offset] + text.encode() + lines[last][node.end_col_offset :]
        lines[first : last + 1] = whole.splitlines(True)
    return b"".join(lines).decode().encode(encoding)


def _assigned(statement: ast.stmt) -> Iterator[tuple[str, ast.expr]]:
    target: ast.expr
    if isinstance(statement, ast.AnnAssign) and statement.value:
        target, value = statement.target, statement.value
    elif isinstance(statement, ast.Assign) and not statement.targets[1:]:
        target, value = statement.targets[0], statement.value
    else:
        return
    pairs = [(target, value)]
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        pairs = list(zip(target.elts, value.elts, strict=False))
    yield from ((name.id, own) for name, own in pairs if isinstance(name, ast.Name))


def _start(node: ast.expr) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _literal(value: Any) -> str:
    is_special = isinstance(value, float) and not math.isfinite(value)
    return f"float('{value}')" if is_special else ascii(value)


def keys_in(base: bytes) -> list[str]:
    """Of a YAML or JSON file, dotted, and with its sections."""

    def under(node: Any, prefix: str, depth: int) -> Iterator[str]:
        listed = (
            {str(n): one for n, one in enumerate(node.value)}
            if isinstance(node, SequenceNode)
            else {}
        )
        for key, value in (listed or _entries(node)).items() if depth < 20 else ():
            yield prefix + key
            yield from under(value, f"{prefix}{key}.", depth + 1)

    return list(under(_composed(base), "", 0))


def merged(base: bytes, name: str, values: Mapping[str, Any]) -> bytes:
    """Other values stay as they were typed, so the script's own parser reads them as before."""
    if name.lower().endswith(".json"):
        try:
            content = json.loads(base)
        except ValueError as error:
            raise InputError(f"it is not valid JSON: {error}.") from None
        for key, value in values.items():
            _put(content, key, value)
        return json.dumps(content, indent=2).encode()
    root = _composed(base)
    for key, value in values.items():
        root = _with(root, key, YAML(typ="safe", pure=True).compose(yaml_value(value)))
    YAML(typ="safe", pure=True).serialize(root, text := io.BytesIO())
    return text.getvalue()


def _put(content: Any, key: str, value: Any) -> None:
    first, _, rest = key.partition(".")
    if isinstance(content, list):
        place: Any = _index(first, len(content))
    elif isinstance(content, dict):
        place, rest = (key, "") if key in content else (first, rest)
        content[place] = {} if content.get(place) is None else content[place]
    else:
        raise InputError(f"it has a plain value where {key} would go.")
    if rest:
        _put(content[place], rest, value)
    else:
        content[place] = value


def _index(text: str, length: int) -> int:
    if not text.isdecimal() or int(text) >= length:
        raise InputError(f"it has a list of {length} there, so {text} names no entry.")
    return int(text)


def _composed(base: bytes) -> Any:
    try:
        root = YAML(typ="safe", pure=True).compose(base) or MappingNode(_TAG + "map", [])
    except YAMLError as error:
        raise InputError(f"it is not valid YAML or JSON: {' '.join(str(error).split())}.") from None
    if not isinstance(root, MappingNode):
        raise InputError("it holds no mapping of `key: value`.")
    return root


def _entries(node: Any) -> dict[str, Any]:
    """With those that `<<` brings in."""
    found: dict[str, Any] = {}
    for key, value in node.value if isinstance(node, MappingNode) else ():
        if key.tag == _TAG + "merge":
            for part in [value] if isinstance(value, MappingNode) else value.value:
                found = _entries(part) | found
        elif isinstance(key, ScalarNode):
            found[key.value] = value
    return found


def _with(node: Any, key: str, value: Any) -> Any:
    """A copy, since an alias may lead to the same mapping."""
    entries, (first, _, rest) = _entries(node), key.partition(".")
    if isinstance(node, SequenceNode):
        items, at = list(node.value), _index(first, len(node.value))
        items[at] = _with(items[at], rest, value) if rest else value
        return SequenceNode(node.tag, list(map(_apart, items)), flow_style=node.flow_style)
    if isinstance(node, ScalarNode) and node.tag != _TAG + "null":
        raise InputError(f"it has a plain value where {key} would go.")
    if rest and key not in entries:
        key, value = first, _with(entries.get(first), rest, value)
    node = copy.copy(node) if isinstance(node, MappingNode) else MappingNode(_TAG + "map", [])
    node.value = [(_apart(k), value if k.value == key else _apart(v)) for k, v in node.value]
    node.anchor = None
    if all(own.value != key for own, _ in node.value):
        node.value.append((ScalarNode(_TAG + "str", key), value))
    return node


def _apart(node: Any) -> Any:
    """A scalar that two mappings hold would be written as an alias."""
    is_scalar = isinstance(node, ScalarNode)
    return ScalarNode(node.tag, node.value, style=node.style) if is_scalar else node
