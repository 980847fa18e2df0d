"""A spec's axes, and picking cells by `where`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from engine.method import InputError, nearest
from engine.spec.settings import METHOD, Settings, flatten, with_method
from engine.spec.source import Node, parse_yaml


class Point(NamedTuple):
    """One position on an axis."""

    value: Any
    """The value, or a bundle's label."""
    text: str
    settings: Settings


def read_axis(name: str, axis: Node) -> list[Point]:
    if isinstance(axis.value, dict):
        for label, bundle in axis.value.items():
            if bundle.value is not None and not isinstance(bundle.value, dict):
                if label in ("values", "value"):
                    raise bundle.error(f"write the list itself: `{name}: {bundle.typed()}`.")
                if label in ("low", "high", "min", "max"):
                    raise bundle.error("an axis lists values. A range goes under `search.space:`.")
                raise bundle.error(
                    f"a mapping on the grid holds labelled bundles of settings, and {label!r} is "
                    f"not one. For a list of values write `{name}.{label}: [...]`, or "
                    f"`{name}: [...]`."
                )
        points = [Point(label, label, with_method(node)) for label, node in axis.value.items()]
    else:
        key = METHOD if name == "method" else name
        points = [
            Point(node.plain(), node.typed(), flatten(Node({key: node}))) for node in axis.items()
        ]
    if name == "variant":
        raise axis.error("`variant` cannot name an axis. List variants under `variants:`.")
    if not points:
        raise axis.error(f"the axis {name!r} is empty. Give it values, or remove it with null.")
    if twice := axis.repeated():
        raise axis.error(f"the axis {name!r} has {twice.typed()} twice.")
    return points


def matches(where: Mapping[str, Node], position: Mapping[str, Point]) -> bool:
    """Whether the cell at `position` (its axes, and `variant`) is one that `where` names."""
    return all(_at(position, axis, wanted) for axis, wanted in where.items())


def read_conditions(
    conditions: Sequence[str], positions: Sequence[Mapping[str, Point]]
) -> Settings:
    wanted: dict[str, list[Node]] = defaultdict(list)
    for condition in conditions:
        axis, equals, text = (part.strip() for part in condition.partition("="))
        place = f"--where {condition}"
        if not equals:
            raise InputError(f"{place}: write AXIS=VALUE, such as noise.rate=0.4.")
        if axis not in positions[0]:
            raise InputError(f"{place}: there is no axis {axis!r}. {nearest(axis, positions[0])}")
        known = dict.fromkeys(position[axis].text for position in positions)
        node = Node(text, text) if text in known else parse_yaml(text, place)
        if not any(matches({axis: node}, position) for position in positions):
            raise InputError(f"{place}: no cell matches. {axis} takes: {', '.join(known)}.")
        wanted[axis] += [node, *node.items()]
    return {axis: Node(nodes) for axis, nodes in wanted.items()}


def _at(position: Mapping[str, Point], axis: str, wanted: Node) -> bool:
    if axis in position:
        point = position[axis]
        return any(
            node.typed() == point.text or node.plain() == point.value
            for node in (wanted, *wanted.items())
        )
    # An axis whose values are mappings is matched by their keys.
    return any(
        axis.startswith(name + ".")
        and axis in point.settings
        and point.settings[axis].plain() == wanted.plain()
        for name, point in position.items()
    )
