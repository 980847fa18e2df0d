"""One variant at one grid point, and its configs."""

import inspect
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from engine.method import Config, InputError, Method
from engine.method.config import unused_keys
from engine.method.edits import Edit
from engine.spec.derived import resolved
from engine.spec.grid import Point
from engine.spec.habits import INTERPOLATION
from engine.spec.length import StepRules
from engine.spec.resources import Resources
from engine.spec.settings import (
    CLAIMS,
    CODE,
    SELECT,
    WORKERS,
    Settings,
    fields_of,
    knows,
    nest,
    over,
    overlaps,
    problems_of,
    types_of,
    validate,
)
from engine.spec.source import Node
from engine.spec.space import Choices, Interval


@dataclass(frozen=True, eq=False)
class Cell:
    position: Mapping[str, Point]
    """`variant`, then each axis."""
    method: Method
    method_node: Node
    settings: Settings
    """Those that the method knows or that others derive from, in the order in which they apply."""
    space: Mapping[str, Choices | Interval]
    space_nodes: Settings
    search_settings: Settings
    data_root: Path | str
    resources: Resources
    select: str | None
    """The spec's, unless it is among the settings."""
    claims: StepRules
    bundles: Mapping[str, Mapping[str, dict[str, Any]]]
    """For the keys of `space` whose choices are labels, the settings that each stands for."""
    edit: Edit | None
    own: Settings
    """What it says of its code, Python, stages, constants or base config."""
    stages: Mapping[str, Resources]
    """By reference."""

    @property
    def code(self) -> str:
        return self.edit.label if self.edit else ""

    @property
    def references(self) -> list[str]:
        return [*self.stages, self.method.reference]

    @property
    def searched(self) -> list[str]:
        """The settings that its search chooses."""
        bundled = (key for some in self.bundles.values() for one in some.values() for key in one)
        return list(dict.fromkeys([*self.space, *bundled]))

    @property
    def variant(self) -> str:
        return self.position["variant"].text

    @cached_property
    def grid(self) -> dict[str, Any]:
        return {axis: point.value for axis, point in self.position.items() if axis != "variant"}

    @cached_property
    def id(self) -> str:
        return json.dumps([self.variant, self.grid], sort_keys=True, ensure_ascii=False)

    @cached_property
    def label(self) -> str:
        return ", ".join([self.variant, *(f"{a}={self.position[a].text}" for a in self.grid)])

    def values(self, params: Mapping[str, Any], searching: bool = False) -> dict[str, Any]:
        """Nested input for the method's Config, with a search's `params`."""
        fixed = {key: node.plain() for key, node in self.settings.items()}
        extra = {key: node.plain() for key, node in self.search_settings.items() if searching}
        # Keys that are searched but unused are not sampled, and may have no other value.
        unset = {
            key: values.extremes()[0]
            for key, values in self.space.items()
            if (key in self._required or not knows(self._fields, key)) and key not in fixed
        }
        chosen = unbundled(unset | dict(params), self.bundles)
        flat = resolved(over(fixed, chosen, extra), self.given)
        known = {key: value for key, value in flat.items() if knows(self._fields, key)}
        values = nest(self.method.config, known) | ({CODE: self.code} if self.code else {})
        values |= {CLAIMS: self.claims} if any(self.claims) else {}
        workers = self.resources.fewest_workers if self.method.command else 1
        values |= {WORKERS: workers} if workers > 1 else {}
        return values | ({SELECT: self.select} if self.select else {})

    def given(self) -> dict[str, Any]:
        """What each key would be without a search: as the spec sets it, or else its default."""
        defaults = {key: field.default for key, field in self._fields.items()}
        plain = {
            k: v for k, v in defaults.items() if isinstance(v, str | float | int | list | None)
        }
        return over(plain, {key: node.plain() for key, node in self.settings.items()})

    def config(self, params: Mapping[str, Any], searching: bool = False) -> Config:
        return validate(self.method.config, self.values(params, searching), self.data_root)

    def unused(self, params: Mapping[str, Any]) -> set[str]:
        """The searched keys that have no effect, given those sampled so far."""
        if not self._may_leave_unused:
            return set()
        try:
            unused = unused_keys(self.config(params, searching=True))
        except (ValidationError, InputError):
            return set()
        return {key for key in self.space if any(f"{key}.".startswith(f"{u}.") for u in unused)}

    def problems(self) -> Iterator[str]:
        """What the method's Config refuses, the ends of the search ranges included."""
        faults = self._faults({}, False)
        for key, node in over(self.settings, self.search_settings).items():
            kinds = set(types_of(self._fields[key].annotation)) if key in self._fields else set()
            if isinstance(node.value, bool) and kinds and kinds <= {int, float}:
                faults.append((key, "it takes a number."))  # pydantic would read 0 or 1
            elif INTERPOLATION.search(node.typed()):
                faults.append((key, "specs have no ${…}. Repeat a value with `!derive KEY`."))
            elif node.text[:1] + node.text[-1:] == "{}" and self._is_number(node.text[1:-1]):
                faults.append((key, f"it would arrive as text. Write `!derive {node.text[1:-1]}`."))
        if self.space:
            faults += self._faults({}, True)
        for key, message in faults:
            if not any(overlaps(key, searched) for searched in self.searched):
                yield self.problem(key, message)
        for key, values in self.space.items():
            for value in values.extremes():
                for at, message in self._faults({key: value}, True):
                    if (
                        at == key
                        or at.startswith(key + ".")
                        or at in self.bundles.get(key, {}).get(str(value), ())
                    ):
                        sentence = f"the search range of {key} reaches {value}: {message}"
                        yield self.space_nodes[key].problem(sentence)

    def problem(self, key: str | None, message: str) -> str:
        """`message` at the line that sets `key`, or else the nearest line that bears on it."""
        settings = over(self.settings, self.search_settings) if self.space else self.settings
        for name, node in reversed(settings.items()):
            if key and (key == name or key.startswith(name + ".")):
                return node.problem(f"{name}: {node.typed() or 'an empty value'}: {message}")
        section = f"{key or ''}.".split(".")[0] + "."
        nearby = (node for name, node in settings.items() if name.startswith(section))
        return next(nearby, self.method_node).problem(f"{key}: {message}" if key else message)

    def located(self, error: InputError) -> InputError:
        return type(error)(self.problem(error.key, str(error)), error.key)

    @cached_property
    def _may_leave_unused(self) -> bool:
        kinds = (kind for field in self._fields.values() for kind in types_of(field.annotation))
        models = (kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Config))
        return any(
            inspect.getattr_static(model, "unused") is not Config.unused
            for model in (self.method.config, *models)
        )

    @cached_property
    def _required(self) -> set[str]:
        return {key for key, field in self._fields.items() if field.is_required()}

    @property
    def _fields(self) -> Mapping[str, FieldInfo]:
        return fields_of(self.method.config)

    def _is_number(self, key: str) -> bool:
        value = self.space[key].extremes()[0] if key in self.space else self.given().get(key)
        return type(value) in (int, float)

    def _advice(self, key: str) -> str | None:
        """For a placeholder such as {width/2}."""
        if self.method.command and "/" in key and self._is_number(key.partition("/")[0]):
            return f"a placeholder only names a key. Name one whose value is `!derive {key}`."
        return None

    def _faults(self, params: Mapping[str, Any], searching: bool) -> list[tuple[str, str]]:
        try:
            self.config(params, searching)
        except ValidationError as error:
            return [(key, self._advice(key) or cause) for key, cause in problems_of(error)]
        except InputError as error:
            return [(error.key or "", str(error))]
        return []


def unbundled(
    params: Mapping[str, Any], bundles: Mapping[str, Mapping[str, dict[str, Any]]]
) -> dict[str, Any]:
    """A search's choices as settings."""
    return over(*(bundles[k][v] if k in bundles else {k: v} for k, v in params.items()))


def differing_axes(cells: Sequence[Cell]) -> list[str]:
    return [n for n, at in cells[0].position.items() if any(c.position[n] != at for c in cells)]
