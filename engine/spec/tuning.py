"""Which cells' trials choose each cell's values: `search.tune_on` and `search.mean_over`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from engine.method import nearest
from engine.spec.cell import Cell
from engine.spec.grid import matches
from engine.spec.overlay import Spec
from engine.spec.search import Search
from engine.spec.settings import flatten
from engine.spec.source import Node


def tuners_of(spec: Spec, cells: Sequence[Cell]) -> dict[Cell, tuple[Cell, ...]]:
    """For each cell with something to search. Cells that have the same tuners share one study."""
    tune_on, mean_over = (spec.search.get(key, Node(None)) for key in ("tune_on", "mean_over"))
    where, averaged, dimensions = flatten(tune_on), mean_over.items(), cells[0].position
    for name, node in (*where.items(), *((node.text, node) for node in averaged)):
        if name not in dimensions:
            raise node.error(f"search: there is no axis {name!r}. {nearest(name, dimensions)}")
    for name, node in where.items():
        if not any(matches({name: node}, cell.position) for cell in cells):
            known = ", ".join(dict.fromkeys(cell.position[name].text for cell in cells))
            raise node.error(
                f"search.tune_on: {node.typed()} matches no cell. {name} takes: {known}."
            )
    apart = dimensions.keys() - {*where, *(node.text for node in averaged)}
    groups = defaultdict(list)
    for cell in cells:
        groups[tuple(point.text for name, point in cell.position.items() if name in apart)].append(
            cell
        )
    found = {}
    for group in groups.values():
        tuners = tuple(cell for cell in group if matches(where, cell.position))
        for cell in (cell for cell in group if cell.space):
            _require_fit(cell, tuners, tune_on if where else mean_over)
            found[cell] = tuners
    return found


def search_problems(spec: Spec, search: Search) -> Iterator[str]:
    if search.is_budgeted:
        name = "budget" if search.budget else "share"
        node = spec.search[name]
        if search.objectives:
            yield node.problem(f"search.{name} goes by one objective. Leave out `objectives`.")
        if search.pruner not in (None, "none"):
            yield node.problem(
                f"search.{name} goes without a pruner, since `budget` itself stops suggestions "
                "early. Set `search.pruner: none`."
            )
        if search.sampler not in ("tpe", "random", "gp"):
            yield node.problem(
                f"search.{name} has a sampler of its own, and also takes tpe, random or gp, but "
                f"not {search.sampler}."
            )
    if search.objectives is None:
        return
    node = spec.search["objectives"]
    if len(search.objectives) < 2:
        yield node.problem("search.objectives takes two or more. For one, write `maximize: NAME`.")
    if search.pruner not in (None, "none"):
        yield node.problem("a pruner judges by one objective. Set `search.pruner: none`.")
    if search.sampler == "cmaes":
        yield node.problem("the sampler cmaes takes one objective. Use tpe or nsgaii.")


def _require_fit(cell: Cell, tuners: Sequence[Cell], node: Node) -> None:
    if not tuners:
        raise node.error(f"search.tune_on: the cell that would tune {cell.label} is excluded.")
    for tuner in tuners:
        if lacking := [key for key in cell.space if cell.space[key] != tuner.space.get(key)]:
            raise node.error(
                f"{cell.label} would take {', '.join(lacking)} from {tuner.label}, which does not "
                "search that. Give it a value in that variant, or search every cell."
            )
