"""The best config for each cell, or along an axis: by the objective, never by test data."""

import json
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from engine.method import InputError, nearest
from engine.store import CellRecord, SearchRecord, Snapshot


class Winner(NamedTuple):
    cell: CellRecord
    settings: dict[str, Any]
    """All that a spec must set for it, by dotted key."""
    source: str
    """Where its values came from."""


def search_winners(snapshot: Snapshot, cells: Sequence[CellRecord]) -> list[Winner]:
    if not any(cell.search for cell in cells):
        axes = ", ".join(snapshot.sweep.cells[0].grid)
        along = f"--over AXIS for the best value along an axis ({axes}), or " if axes else ""
        raise InputError(
            f"nothing was searched in these cells of {snapshot.sweep.name}. Give {along}--run ID "
            "for a run picked in MLflow."
        )
    return [_winner(snapshot, cell) for cell in cells]


def front_winners(snapshot: Snapshot, cells: Sequence[CellRecord]) -> list[Winner]:
    """Every point of each cell's Pareto front, as a variant of its own."""
    if not any(cell.search and cell.search.objectives for cell in cells):
        raise InputError(f"--front needs `search.objectives`, which {snapshot.sweep.name} lacks.")
    winners = []
    for cell in cells:
        own, search = _winner(snapshot, cell), cell.search
        if search is None:
            winners.append(own)
            continue
        for rank, number in enumerate(search.front, 1):
            point = cell.model_copy(update={"variant": f"{cell.variant} #{rank}"})
            settings = cell.settings_with(search.suggestions[number].params)
            winners.append(Winner(point, settings, _point(search, number)))
    return winners


def axis_winners(snapshot: Snapshot, cells: Sequence[CellRecord], axis: str) -> list[Winner]:
    """For each variant and each point of the other axes, the cell with the best mean objective."""
    if axis not in cells[0].grid:
        raise InputError(f"--over {axis}: there is no such axis. {nearest(axis, cells[0].grid)}")
    rivals: dict[str, list[CellRecord]] = defaultdict(list)
    for cell in cells:
        others = [text for name, text in cell.grid_text.items() if name != axis]
        rivals[repr([cell.variant, others])].append(cell)
    winners = []
    for group in rivals.values():
        if len({(cell.method, cell.objective) for cell in group}) > 1:
            raise InputError(f"--over {axis}: its values differ in method. Make them variants.")
        objective = group[0].objective
        if objective is None or objective.on_test_data:
            raise InputError(
                "--over needs a validation metric to choose by. Add `maximize:` or `minimize:` to "
                "the spec and run it again; nothing is retrained."
            )
        seeds = min(len(cell.keys or snapshot.sweep.seeds) for cell in group)
        scores = [_mean(snapshot, cell, objective.metric, seeds) for cell in group]
        score = (max if objective.direction == "maximize" else min)(scores)
        winner = _winner(snapshot, group[scores.index(score)])
        source = (
            f"{axis}={winner.cell.grid_text[axis]} is the best of {len(group)}: mean "
            f"{objective.metric} {score:.4g} over {seeds} seeds"
        )
        winners.append(winner._replace(source="\n".join(filter(None, (source, winner.source)))))
    return winners


def _winner(snapshot: Snapshot, cell: CellRecord) -> Winner:
    search = cell.search
    if search is None and cell.keys is not None:
        return Winner(cell, cell.settings, "")
    if search is None or search.winner is None or cell.objective is None:
        state = (
            "had no suggestion that completed" if search and search.finished else "is unfinished"
        )
        raise InputError(
            f"{cell.label} {state}. Run `{snapshot.sweep.command}`, or leave it out with --where."
        )
    best = search.suggestions[search.winner]
    source = (
        f"Suggestion {search.winner} is the best of {len(search.suggestions)} by {search.sampler}: "
        f"{cell.objective.metric} {best.value:.4g}"
    )
    source += f", as the mean over {' and '.join(search.mean_over)}" if search.mean_over else ""
    source += f", tuned on {search.taken_from}" if search.taken_from else ""
    if search.front:
        points = "".join(f"\n  {_point(search, number)}" for number in search.front)
        source += f"\nThe Pareto front, which `--front` makes into variants:{points}"
    return Winner(cell, cell.settings_with(best.params), source)


def _point(search: SearchRecord, number: int) -> str:
    suggestion = search.suggestions[number]
    scores = ", ".join(f"{name} {score:.4g}" for name, score in suggestion.scores.items())
    params = ", ".join(f"{key}: {json.dumps(value)}" for key, value in suggestion.params.items())
    return f"Suggestion {number}, {{{params}}}: {scores}"


def _mean(snapshot: Snapshot, cell: CellRecord, metric: str, seeds: int) -> float:
    keys = (cell.keys or [])[:seeds]
    results = [snapshot.results[key] for key in keys if key in snapshot.results]
    if len(results) < seeds:
        raise InputError(
            f"{cell.label} has {len(results)} of {seeds} seeds, so it cannot "
            f"be compared fairly. Run `{snapshot.sweep.command}`, or leave it out with --where."
        )
    if cell.objective and (lacking := [r for r in results if metric not in r.metrics]):
        raise InputError(cell.objective.unreported(cell.method, lacking[0].metrics))
    return fmean(result.metrics[metric] for result in results)
