"""YAML 1.2 as a tree in which every value knows where and how it was typed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarNode, YAMLError
from ruamel.yaml.error import MarkedYAMLError

from engine.method import InputError
from engine.method.shipped import locate
from engine.spec.derived import MARK

MAX_BYTES = 1_000_000
MAX_DEPTH = 40
MAX_VALUES = 200_000

_TAG = "tag:yaml.org,2002:"


class SpecError(InputError):
    """Everything found wrong with a spec, one problem a line."""

    def __init__(self, problems: Iterable[str]) -> None:
        super().__init__("\n".join(dict.fromkeys(problems)))


@dataclass(frozen=True)
class Node:
    """A scalar, a list of Nodes, or a dict of text to Nodes."""

    value: Any
    text: str = ""
    """A scalar as it was typed."""
    place: str = ""
    """`file:line`, or the command-line option."""
    file: Path | None = None
    layer: int = 0
    """Rises with each overlay: extended files, the spec, its profile, `--set`."""

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value

    def typed(self) -> str:
        if isinstance(self.value, dict):
            return "{" + ", ".join(f"{k}: {node.typed()}" for k, node in self.value.items()) + "}"
        if isinstance(self.value, list):
            return "[" + ", ".join(node.typed() for node in self.value) + "]"
        return self.text

    def mapping(self) -> dict[str, "Node"]:
        return self.value if isinstance(self.value, dict) else {}

    def items(self) -> list["Node"]:
        """A list's entries. A single value counts as a list of one, and null as none."""
        if self.value is None:
            return []
        return self.value if isinstance(self.value, list) else [self]

    def repeated(self) -> "Node | None":
        """The first entry of a list that equals an earlier one."""
        seen = set()
        for node in self.items():
            if (value := node._hashable()) in seen:
                return node
            seen.add(value)
        return None

    def _hashable(self) -> Any:
        if isinstance(self.value, dict):
            return frozenset((key, node._hashable()) for key, node in self.value.items())
        if isinstance(self.value, list):
            return tuple(node._hashable() for node in self.value)
        return self.value

    def at_layer(self, layer: int) -> "Node":
        value = self.value
        if isinstance(value, dict):
            value = {key: node.at_layer(layer) for key, node in value.items()}
        elif isinstance(value, list):
            value = [node.at_layer(layer) for node in value]
        return replace(self, value=value, layer=layer)

    def problem(self, message: str) -> str:
        return f"{self.place}: {message}" if self.place else message

    def error(self, message: str) -> SpecError:
        return SpecError([self.problem(message)])


def read_yaml(file: Path) -> Node:
    try:
        with locate(file).open("rb") as stream:
            source = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise SpecError([f"cannot read the spec {file}: {error.strerror}."]) from None
    if len(source) > MAX_BYTES:
        raise SpecError([f"{file}: a spec holds at most {MAX_BYTES:,} bytes."])
    return parse_yaml(source, str(file), file.absolute())


def parse_yaml(source: str | bytes, name: str, file: Path | None = None) -> Node:
    """`file` is None for a value from the command line, which has no line numbers."""
    reader = _Reader(name, file)
    try:
        root = reader.yaml.compose(source)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        opened = error.context_mark and error.context_mark.line != mark.line
        start = f" ({error.context}, from line {error.context_mark.line + 1})" if opened else ""
        hint = _yaml_hint(str(error.problem), source)
        problem = f"not valid YAML: {error.problem}{start}.{hint}"
        raise SpecError([f"{reader.place(mark)}: {problem}"]) from None
    except YAMLError as error:
        cause = str(error).splitlines()[0]
        raise SpecError([f"{name}: not readable as text ({cause}). Save it as UTF-8."]) from None
    except RecursionError:
        raise SpecError([f"{name}: values nest deeper than {MAX_DEPTH} levels."]) from None
    return Node(None, place=name, file=file) if root is None else reader.node(root, 0)


def _yaml_hint(problem: str, source: str | bytes) -> str:
    if isinstance(source, bytes) and "\xa0".encode() in source:
        return " The file holds no-break spaces, as pasted text may. Type plain ones instead."
    if r"'\t'" in problem:
        return " Indent with spaces, not tabs."
    if "cannot start any token" in problem or "mapping values are not allowed" in problem:
        return " Check the indentation, and put quotes around text with special characters."
    return ""


class _Reader:
    def __init__(self, name: str, file: Path | None) -> None:
        self.yaml = YAML(typ="safe", pure=True)
        self._name = name
        self._file = file
        self._values = 0

    def place(self, mark: Any) -> str:
        return f"{self._name}:{mark.line + 1}" if self._file else self._name

    def node(self, source: Any, depth: int) -> Node:
        here = Node(None, place=self.place(source.start_mark), file=self._file)
        self._values += 1
        if depth > MAX_DEPTH:
            raise here.error(f"values nest deeper than {MAX_DEPTH} levels.")
        if self._values > MAX_VALUES:
            raise here.error(f"with its aliases expanded, this holds over {MAX_VALUES:,} values.")
        kind = str(source.tag).removeprefix(_TAG)
        if kind in ("str", "timestamp", "value", "merge") and isinstance(source, ScalarNode):
            return replace(here, value=source.value, text=source.value)
        if kind == MARK.strip() and isinstance(source, ScalarNode):
            return replace(here, value=MARK + source.value, text=MARK + source.value)
        if kind in ("int", "float", "bool", "null") and isinstance(source, ScalarNode):
            try:
                value = self.yaml.constructor.construct_object(source)
            except (ValueError, KeyError):
                raise here.error(f"{source.value!r} is not a valid {kind}.") from None
            return replace(here, value=value, text=source.value)
        if kind not in ("map", "seq") or isinstance(source, ScalarNode):
            raise here.error(f"a spec holds plain values, not the tag {source.tag}.")
        if isinstance(source, MappingNode):
            return replace(here, value=self._mapping(source, depth + 1))
        return replace(here, value=[self.node(item, depth + 1) for item in source.value])

    def _mapping(self, source: MappingNode, depth: int) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key, value in source.value:
            node = replace(self.node(value, depth), place=self.place(key.start_mark))
            if not isinstance(key, ScalarNode):
                raise node.error("a key must be text. Put quotes around it.")
            if key.tag == _TAG + "merge":
                for part in node.items():
                    if not isinstance(part.value, dict):
                        raise node.error("`<<` merges a mapping, or a list of mappings.")
                    merged |= {k: v for k, v in part.value.items() if k not in merged}
            elif key.value in own:
                first = own[key.value].place
                raise node.error(f"{key.value!r} is given twice (also at {first}). Keep one.")
            else:
                own[key.value] = node
        return merged | own
