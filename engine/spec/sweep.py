"""A Spec expanded into its cells, every one of them validated."""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

from pydantic import ValidationError

from engine.method import Config, InputError, Method, Metric, Objective, nearest
from engine.method.config import declared_metrics
from engine.method.selection import MEAN, Selection
from engine.spec.cell import Cell
from engine.spec.command import read_command, unreached
from engine.spec.conflicts import grid_conflicts, replaced_settings
from engine.spec.grid import Point, matches, read_axis, read_conditions
from engine.spec.habits import RANGE_KEYS
from engine.spec.kinds import MAX_TRIALS
from engine.spec.layout import check_layout
from engine.spec.length import StepRules
from engine.spec.methods import Methods
from engine.spec.overlay import Spec
from engine.spec.resources import Resources
from engine.spec.schema import Overlay, Search, home_of
from engine.spec.seeds import AdaptiveSeeds
from engine.spec.settings import Settings, fields_of, flatten, knows, over, problems_of
from engine.spec.sharing import Circle, Tuners, circles_of
from engine.spec.source import Node, SpecError
from engine.spec.space import flatten_space, read_range
from engine.spec.tuning import search_problems, tuners_of

Position = dict[str, Point]


@dataclass(frozen=True)
class Sweep:
    spec: Spec
    options: Overlay
    """The spec's plain values, validated and with defaults."""
    cells: list[Cell]
    baseline: str
    seeds: list[int]
    """All that any cell may get."""
    objective: Objective | None
    """The spec's `maximize` or `minimize`."""
    notes: list[str]
    data_root: Path | str
    tuners: dict[Cell, Tuners]
    """The cells whose search trials choose each searched cell's values."""
    circles: dict[Tuners, Circle]

    @property
    def adaptive(self) -> AdaptiveSeeds | None:
        return self.options.seeds if isinstance(self.options.seeds, AdaptiveSeeds) else None

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def environment(self) -> dict[str, str]:
        return self.spec.environment()

    @property
    def makers(self) -> list[str]:
        """The names under which the files that its trials leave on a machine are listed."""
        return sorted({cell.method.name for cell in self.cells})

    def metrics_of(self, hooks: Config | type[Config]) -> dict[str, Metric]:
        """The method's declarations, with the spec's over them."""
        metrics = declared_metrics(hooks)
        for name, given in (self.options.declare or {}).items():
            said = given.model_dump(exclude_none=True)
            metrics[name] = metrics.get(name, Metric())._replace(**said)
        return metrics

    @property
    def search(self) -> Search:
        return self.options.search or Search()

    @property
    def resources(self) -> Resources:
        return self.options.resources or Resources()


def expand(spec: Spec, data_root: Path | str) -> Sweep:
    options = Overlay.model_validate(spec.plain())
    most = options.seeds.max if isinstance(options.seeds, AdaptiveSeeds) else options.seeds
    seeds = list(range(most)) if isinstance(most, int) else most
    problems: list[str] = []
    axes = {}
    for name, node in spec.grid.items():
        with _noting(problems):
            axes[name] = read_axis(name, node)
    axis_keys = {name: over(*(p.settings for p in points)) for name, points in axes.items()}
    variants = _variants(spec)
    notes: list[str] = []
    space = _space(spec, axis_keys, notes)

    search = options.search or Search()
    suggestions = math.ceil(15 * search.budget) if search.budget else search.trials
    per_cell = len(seeds) + (suggestions * search.seeds if options.search else 0)
    size = math.prod(map(len, (variants, *axes.values()))) * per_cell
    if size > MAX_TRIALS:
        raise SpecError([f"{spec.file}: {size:,} trials is over the limit of {MAX_TRIALS:,}."])
    problems += grid_conflicts(spec, axis_keys, space)
    for node, sentence in replaced_settings(spec, axis_keys, space):
        (problems if node.layer > spec.own_layer else notes).append(sentence)
    problems += check_layout(spec.report, {"variant": variants, **axes}, spec.cells_layer)
    if len(set(seeds)) < len(seeds):
        problems.append(spec.whole["seeds"].problem("seeds: a seed is listed twice."))
    if isinstance(options.seeds, AdaptiveSeeds):
        problems += _adaptive_problems(spec, len(variants))
    problems += search_problems(spec, search)

    names = ("variant", *axes)
    everywhere = [
        dict(zip(names, p, strict=True)) for p in itertools.product(variants, *axes.values())
    ]
    excluded = [flatten(node) for node in spec.whole.get("exclude", Node(None)).items()]
    positions = [p for p in everywhere if not any(matches(where, p) for where in excluded)]
    if not positions:
        raise spec.whole["exclude"].error("`exclude` leaves no cell.")
    for node, sentence in _unmatched(spec, everywhere, positions):
        (notes if node.layer < spec.cells_layer else problems).append(sentence)

    with _noting(problems), patch.dict(os.environ, spec.environment()):  # for code run on import
        cells = _cells(spec, options, positions, space, data_root, problems, notes)
        problems += [problem for cell in cells for problem in cell.problems()]
        baseline = _baseline(spec, cells, problems)
        tuners = tuners_of(spec, cells) if space else {}
        circles = circles_of(spec, search.share, tuners)
        problems += _claim_problems(spec, cells)
    if problems:
        raise SpecError(problems)
    objective = None
    if options.maximize or options.minimize:
        direction = "maximize" if options.maximize else "minimize"
        objective = Objective.parse(f"{direction} {options.maximize or options.minimize}")
    notes = list(dict.fromkeys(notes))
    return Sweep(
        spec, options, cells, baseline, seeds, objective, notes, data_root, tuners, circles
    )


def choose_cells(cells: Sequence[Cell], conditions: Sequence[str]) -> list[Cell]:
    """The cells that `--where AXIS=VALUE` names. An axis given twice means either value."""
    wanted = read_conditions(conditions, [cell.position for cell in cells])
    chosen = [cell for cell in cells if matches(wanted, cell.position)]
    if not chosen:
        raise InputError(f"no cell matches --where {' --where '.join(conditions)}.")
    return chosen


@contextmanager
def _noting(problems: list[str]) -> Iterator[None]:
    """Goes on after a mistake, so that all are told at once."""
    try:
        yield
    except SpecError as error:
        problems += str(error).splitlines()


def _variants(spec: Spec) -> list[Point]:
    default = spec.whole["method"].text.rpartition("/")[2] if "method" in spec.whole else "default"
    if "command" in spec.whole:
        default = read_command({"command": spec.whole["command"]}).program
    variants = spec.variants() or {default: {}}
    return [Point(label, label, settings) for label, settings in variants.items()]


def _adaptive_problems(spec: Spec, variants: int) -> Iterator[str]:
    node = spec.whole["seeds"]
    if variants < 2:
        yield node.problem("seeds: a range goes by the differences between variants. Give a count.")
    if spec.report.get("replicates", Node(None)).value:
        yield node.problem(
            "seeds: more seeds do not narrow the spread between report.replicates. Give a count."
        )


def _space(spec: Spec, axis_keys: Mapping[str, Settings], notes: list[str]) -> Settings:
    space = flatten_space(spec.search.get("space", Node(None)))
    if not space and (given := [*spec.search.values(), *spec.search_config.values()]):
        raise given[0].error("the search has no `space`. Give it one, or set `search: null`.")
    for axis, keys in axis_keys.items():
        for key, node in list(space.items()):
            if spec.grid[axis].layer > node.layer and any(spec.overlap(key, own) for own in keys):
                del space[key]
                notes.append(f"The axis {axis!r} takes {key} out of the inherited search.")
    return space


def _unmatched(
    spec: Spec, everywhere: Sequence[Position], positions: Sequence[Position]
) -> Iterator[tuple[Node, str]]:
    conditions = [
        *((node, everywhere) for node in spec.whole.get("exclude", Node(None)).items()),
        *((node.value["where"], positions) for node in spec.overrides),
    ]
    for node, among in conditions:
        where = flatten(node)
        if any(matches(where, position) for position in among):
            continue
        hint = ""
        for axis, wanted in where.items():
            if axis not in among[0]:
                hint = f" There is no axis {axis!r}. {nearest(axis, among[0])}"
            elif not any(matches({axis: wanted}, position) for position in among):
                hint = f" {axis} takes: {', '.join(dict.fromkeys(p[axis].text for p in among))}."
        yield node, node.problem(f"{node.typed()} matches no cell.{hint}")


def _cells(
    spec: Spec,
    options: Overlay,
    positions: Sequence[Position],
    space: Settings,
    data_root: Path | str,
    problems: list[str],
    notes: list[str],
) -> list[Cell]:
    overrides = [(flatten(n.value["where"]), flatten(n.value["config"])) for n in spec.overrides]
    methods = Methods(spec)
    ignored: dict[str, dict[str, None]] = defaultdict(dict)
    given: Settings = {}
    cells = []
    for position in positions:
        variant, *points = position.values()
        applying = [(where, keys) for where, keys in overrides if matches(where, position)]
        pinned = over(
            *(keys for where, keys in applying if "variant" not in where),
            variant.settings,
            *(keys for where, keys in applying if "variant" in where),
        )
        settings = over(spec.config, *(point.settings for point in points), pinned)
        method, node = methods.take(settings, [*space, *spec.search_config])
        pinned = {key: value for key, value in pinned.items() if key in settings}
        select = spec.whole.get("select")
        rule = str(Selection.of(select.plain())) if select and select.value else None
        if select and rule and "select" in method.config.model_fields and MEAN not in rule:
            settings, rule = over({"select": select}, settings), None
        known = fields_of(method.config)
        given |= settings | space | spec.search_config
        for key in (*settings, *space, *spec.search_config):
            if not knows(known, key):
                ignored[variant.text][key] = None
                if method.command and key in variant.settings:
                    problems.append(settings[key].problem(unreached(key, method.command)))
        ranges = {}
        for key, values in space.items():
            if knows(known, key) and not any(spec.overlap(key, own) for own in pinned):
                with _noting(problems):
                    ranges[key] = read_range(key, values, known.get(key), settings.get(key))
        own, extra = (
            {k: v for k, v in s.items() if knows(known, k)} for s in (settings, spec.search_config)
        )
        resources = _resources(spec, position, method)
        claims = StepRules.known_to(known, options.length, options.starts_at or {})
        cell = Cell(
            position, method, node, own, ranges, space, extra, data_root, resources, rule, claims
        )
        if ranges and cell.unused({}) == ranges.keys():
            cell = replace(cell, space={})
        cells.append(cell)

    every_field = over(*(fields_of(method.config) for method in methods.found.values()))
    for key, node in given.items():
        if not knows(every_field, key):
            command = cells[0].method.command
            cause = unreached(key, command) if command else _unknown(key, every_field)
            problems.append(node.problem(cause))
    if not any(cell.method.command for cell in cells):
        for node in [*spec.metrics.values(), *filter(None, [spec.whole.get("resume")])]:
            if node.layer >= cells[0].method_node.layer:
                problems.append(node.problem("`metrics` and `resume` are for a `command`."))
    for label, keys in ignored.items():
        notes.append(f"{label} ignores {', '.join(keys)}: its method has no such setting.")
    files = {method.name: method.file for method in methods.found.values()}
    for method in methods.found.values():
        if files[method.name] != method.file:
            problems.append(
                f"{method.file} and {files[method.name]} are both {method.name}. Rename one."
            )
    return cells


def _claim_problems(spec: Spec, cells: Sequence[Cell]) -> Iterator[str]:
    known = over(*(fields_of(cell.method.config) for cell in cells))
    named = [(key, node, "starts_at") for key, node in spec.starts_at.items() if node.value]
    if (length := spec.length.get("key", Node(None))).value:
        named.append((length.text, length, "length"))
    elif spec.length.get("continues", Node(None)).value:
        yield spec.length["continues"].problem("length needs `key:`, such as `key: epochs`.")
    for key, node, place in named:
        if key not in known and knows(known, key):
            yield node.problem(f"{place}: {key} is inside a mapping. Make it a setting of its own.")
        elif key not in known:
            hint = "Give it a value under `config`." if cells[0].method.command else ""
            yield node.problem(
                f"{place}: there is no setting {key!r}. {hint or nearest(key, known)}"
            )


def _resources(spec: Spec, position: Position, method: Method) -> Resources:
    own: Settings = {}
    for override in spec.overrides:
        if matches(flatten(override.value["where"]), position):
            own |= override.value.get("resources", Node(None)).mapping()
    given = spec.resources | own
    if own and (limit := given.get("max_gpu_hours")) and limit.value:
        raise limit.error("max_gpu_hours cannot be kept where overrides have `resources`.")
    try:
        resources = Resources.model_validate({key: node.plain() for key, node in given.items()})
    except ValidationError as error:
        raise [*given.values()][-1].error(f"resources: {next(problems_of(error))[1]}") from None
    if resources.gpus != "auto" and resources.gpus > 1 and not method.command:
        raise given["gpus"].error(
            f"resources.gpus: only a command takes several. For {method.name}, write "
            f"`workers: {resources.gpus:g}`, which gives each worker one."
        )
    return resources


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


def _baseline(spec: Spec, cells: Sequence[Cell], problems: list[str]) -> str:
    labels = list(dict.fromkeys(cell.variant for cell in cells))
    node = spec.whole.get("baseline")
    if node is None:
        return labels[0]
    if node.text in labels:
        return node.text
    makers = [*spec.ablate.values(), spec.whole.get("variants", node)]
    if all(node.layer >= maker.layer for maker in makers):
        problems.append(
            node.problem(f"baseline: no variant {node.text!r}. {nearest(node.text, labels)}")
        )
    return labels[0]
