"""Making each cell of a spec: its method, its settings, its search space and its resources."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic.fields import FieldInfo

from engine.method import Method, nearest
from engine.method.selection import MEAN, Selection
from engine.spec.cell import Cell
from engine.spec.command import unreached
from engine.spec.derived import sources_of
from engine.spec.grid import Point, matches
from engine.spec.habits import RANGE_KEYS
from engine.spec.length import StepRules
from engine.spec.methods import Methods
from engine.spec.overlay import Spec
from engine.spec.resources import Resources, read_resources
from engine.spec.schema import Overlay
from engine.spec.settings import Settings, fields_of, flatten, knows, over
from engine.spec.shape import home_of
from engine.spec.source import SpecError
from engine.spec.space import Choices, Interval, bundles_of, read_range

Position = dict[str, Point]


class Cells:
    def __init__(
        self,
        spec: Spec,
        options: Overlay,
        space: Settings,
        data_root: Path | str,
        axes: Iterable[Settings],
    ) -> None:
        """`axes` has the keys that each sets."""
        self._spec, self._options, self._space, self._data_root = spec, options, space, data_root
        self._overrides = [
            (flatten(node.value["where"]), flatten(node.value["config"])) for node in spec.overrides
        ]
        listed = (one for node in space.values() for one in bundles_of(node, True).values())
        layers = (*spec.variants().values(), *(keys for _, keys in self._overrides), *axes, *listed)
        self._methods = Methods(spec, over(spec.config, space, spec.search_config, *layers))
        self.environment = {
            n: v for n, v in spec.environment().items() if n not in self._methods.env
        }
        self._ignored: dict[str, dict[str, None]] = defaultdict(dict)
        self._unused: Settings = {}
        self._used: set[str] = set()
        self._problems: list[str] = []

    def at(self, position: Position) -> Cell:
        spec, (variant, *points) = self._spec, position.values()
        applying = [(where, keys) for where, keys in self._overrides if matches(where, position)]
        pinned = over(
            *(keys for where, keys in applying if "variant" not in where),
            variant.settings,
            *(keys for where, keys in applying if "variant" in where),
        )
        settings = over(spec.config, *(point.settings for point in points), pinned)
        bundles = self._bundles(settings)
        searched = over(
            *(
                over(*bundles[k].values()) if k in bundles else {k: n}
                for k, n in self._space.items()
            )
        )
        method, node, edit, own, stages = self._methods.take(
            settings, [*searched, *spec.search_config]
        )
        pinned = {key: value for key, value in pinned.items() if key in settings}
        select = spec.whole.get("select")
        rule = str(Selection.of(select.plain())) if select and select.value else None
        if select and rule and "select" in method.config.model_fields and MEAN not in rule:
            settings, rule = over({"select": select}, settings), None
        known, given = fields_of(method.config), settings | searched | spec.search_config
        used = _used(given, known)
        self._note_unused(variant, method, given, used)
        free = {key for key in used if not any(spec.overlap(key, other) for other in pinned)}
        chosen = {
            key: {
                label: {k: v.plain() for k, v in one.items() if k in free}
                for label, one in some.items()
            }
            for key, some in bundles.items()
            if any(free.intersection(one) for one in some.values())
        }
        ranges: dict[str, Choices | Interval] = {}
        for key, values in self._space.items():
            try:
                if key in chosen:
                    ranges[key] = Choices(list(chosen[key]))
                elif key in free and key not in bundles:
                    ranges[key] = read_range(key, values, known.get(key), settings.get(key))
            except SpecError as error:
                self._problems += str(error).splitlines()
        cell = Cell(
            position,
            method,
            node,
            settings={key: value for key, value in settings.items() if key in used},
            space=ranges,
            space_nodes=self._space,
            search_settings={k: v for k, v in spec.search_config.items() if k in used},
            data_root=self._data_root,
            resources=self._resources(position, method),
            select=rule,
            claims=StepRules.known_to(known, self._options.length, self._options.starts_at or {}),
            bundles=chosen,
            edit=edit,
            own=own,
            stages=stages,
        )
        return replace(cell, space={}) if ranges and cell.unused({}) == ranges.keys() else cell

    def problems(self, cells: Sequence[Cell]) -> Iterator[str]:
        yield from self._problems
        every_field = over(*(fields_of(cell.method.config) for cell in cells))
        for key, node in self._unused.items():
            if key not in self._used:
                command = cells[0].method.command
                yield node.problem(
                    unreached(key, command) if command else _unknown(key, every_field)
                )
        yield from self._methods.problems(cells[0].method_node.layer)
        limit = self._spec.resources.get("max_gpu_hours")
        if (
            limit
            and limit.value
            and any(r != c.resources for c in cells for r in c.stages.values())
        ):
            yield limit.problem("max_gpu_hours cannot be kept where stages have `resources`.")

    def notes(self) -> Iterator[str]:
        for label, keys in self._ignored.items():
            yield f"{label} ignores {', '.join(keys)}: its method has no such setting."
        yield from self._methods.commands.notes

    def _bundles(self, settings: Settings) -> dict[str, dict[str, Settings]]:
        """A list of mappings is one of bundles, where nothing could take such a mapping whole."""
        found: dict[str, dict[str, Settings]] = {}
        for key, node in self._space.items():
            if not (bundles := bundles_of(node)) and (listed := bundles_of(node, True)):
                method = self._methods.take(dict(settings), [key]).method
                words = method.command.words if method.command else ()
                is_flag = method.command and "{args}" in words and key in method.command.passed_keys
                is_taken = knows(fields_of(method.config), key) and not is_flag
                bundles = {} if is_taken or key in settings else listed
            found |= {key: bundles} if bundles else {}
        return found

    def _note_unused(self, variant: Point, method: Method, given: Settings, used: set[str]) -> None:
        self._used |= used
        for key in (key for key in given if key not in used):
            self._ignored[variant.text][key], self._unused[key] = None, given[key]
            if method.command and key in variant.settings:
                self._problems.append(given[key].problem(unreached(key, method.command)))

    def _resources(self, position: Position, method: Method) -> Resources:
        own: Settings = {}
        for override in self._spec.overrides:
            if (
                matches(flatten(override.value["where"]), position)
                and "resources" in override.value
            ):
                own |= override.value["resources"].mapping()
        given = self._spec.resources | own
        if own and (limit := given.get("max_gpu_hours")) and limit.value:
            raise limit.error("max_gpu_hours cannot be kept where overrides have `resources`.")
        resources = read_resources(given)
        if not isinstance(resources.gpus, str) and resources.gpus > 1 and not method.command:
            raise given["gpus"].error(
                f"resources.gpus: only a command takes several. For {method.name}, write "
                f"`workers: {resources.gpus:g}`, which gives each worker one."
            )
        return resources


def _used(given: Settings, known: Mapping[str, FieldInfo]) -> set[str]:
    """The keys that the method knows, and those that these are derived from."""
    used, waiting = set(), [key for key in given if knows(known, key)]
    while waiting:
        used.add(key := waiting.pop())
        waiting += (one for one in sources_of(given[key].plain(), given) if one not in used)
    return used


def _unknown(key: str, fields: Collection[str]) -> str:
    first, _, rest = key.partition(".")
    hint = nearest(key, fields)
    if first == "config" and rest:
        hint = f"Here a method's settings stand without `config`: write {rest}."
    elif first in fields and rest in RANGE_KEYS.keys() | {"low", "high", "step", "log"}:
        hint = f"{first} takes one value here. A range goes under `search.space:`."
    elif first == "seed":
        hint = "Seeds are the spec's `seeds:`, and a method reads run.seed."
    elif not hint.startswith("Did"):
        hint = home_of(first) or hint
    return f"unknown key {key!r}. {hint}"
