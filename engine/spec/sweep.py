"""A Spec expanded into its cells, every one of them validated."""

import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from engine.method import Config, InputError, Metric, Objective, nearest
from engine.method.command import Command
from engine.method.config import declared_metrics
from engine.spec.cell import Cell
from engine.spec.cells import Cells, Position
from engine.spec.command import read_command
from engine.spec.conflicts import grid_conflicts, replaced_settings
from engine.spec.grid import Point, matches, read_axis, read_conditions
from engine.spec.kinds import MAX_TRIALS
from engine.spec.layout import check_layout
from engine.spec.overlay import Spec
from engine.spec.resources import Resources
from engine.spec.schema import Overlay
from engine.spec.search import Search
from engine.spec.seeds import AdaptiveSeeds
from engine.spec.settings import Settings, fields_of, flatten, knows, over
from engine.spec.sharing import Circle, Tuners, circles_of
from engine.spec.source import Node, SpecError
from engine.spec.space import bundles_of, flatten_space
from engine.spec.tuning import search_problems, tuners_of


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
    environment: dict[str, str]
    """The variables of `env` that have no placeholder."""

    @property
    def adaptive(self) -> AdaptiveSeeds | None:
        return self.options.seeds if isinstance(self.options.seeds, AdaptiveSeeds) else None

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def makers(self) -> list[str]:
        """The names under which the files that its trials leave on a machine are listed."""
        stages = (Command.of(reference) for cell in self.cells for reference in cell.stages)
        return sorted({c.method.name for c in self.cells} | {one.text for one in stages if one})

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
    bundled = over(*(one for node in space.values() for one in bundles_of(node).values()))
    size = math.prod(map(len, (variants, *axes.values()))) * per_cell
    if size > MAX_TRIALS:
        raise SpecError([f"{spec.file}: {size:,} trials is over the limit of {MAX_TRIALS:,}."])
    problems += grid_conflicts(spec, axis_keys, space | bundled)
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

    from unittest.mock import patch  # and so asyncio, which reading a store does not need

    maker = Cells(spec, options, space, data_root, axis_keys.values())
    with _noting(problems), patch.dict(os.environ, maker.environment):  # for code run on import
        cells = [maker.at(position) for position in positions]
        problems += maker.problems(cells)
        notes += maker.notes()
        problems += [problem for cell in cells for problem in cell.problems()]
        baseline = _baseline(spec, cells, problems)
        tuners = tuners_of(spec, cells) if space else {}
        circles = circles_of(spec, search.shares, tuners)
        problems += _claim_problems(spec, cells)
    if problems:
        raise SpecError(problems)
    objective = None
    if options.maximize or options.minimize:
        direction = "maximize" if options.maximize else "minimize"
        objective = Objective.parse(f"{direction} {options.maximize or options.minimize}")
    notes = list(dict.fromkeys(notes))
    return Sweep(
        spec,
        options,
        cells,
        baseline,
        seeds,
        objective,
        notes,
        data_root,
        tuners,
        circles,
        maker.environment,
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
