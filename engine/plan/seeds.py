"""Adaptive seeds: how many each cell should have, by the same tests that its table makes."""

import math
from collections import defaultdict

import numpy as np

from engine.method import Metric
from engine.method.config import primary_metrics
from engine.plan.cell import CellPlan
from engine.plan.ledger import Ledger
from engine.spec import Sweep
from engine.spec.layout import Layout
from engine.spec.seeds import AdaptiveSeeds
from engine.statistics.comparisons import Family, Rules
from engine.statistics.looks import next_counts
from engine.store.metrics import is_seedless


def seed_counts(
    sweep: Sweep, ledger: Ledger, cells: list[CellPlan], seeds: AdaptiveSeeds
) -> list[int]:
    """Once all that was asked for has ended. Stored results of later seeds are not seen."""
    layout = sweep.options.report or Layout()
    groups = defaultdict(list)
    for index, planned in enumerate(cells):
        groups[tuple(planned.cell.position[axis].text for axis in planned.cell.grid)].append(index)
    pairs = [
        (index, baseline)
        for group in groups.values()
        for baseline in group
        if cells[baseline].cell.variant == sweep.baseline
        for index in group
        if index != baseline
    ]
    found = [_metrics(sweep, ledger, planned) for planned in cells]
    results = ([ledger.results[k] for k in p.keys or () if k in ledger.results] for p in cells)
    seedless = [index for index, own in enumerate(results) if is_seedless(own)]
    tests = []
    for metric in _deciding(cells, layout, found) if pairs else ():
        values = np.full((len(cells), seeds.max, 1), math.nan)
        for index, by_seed in enumerate(found):
            values[index, : len(by_seed), 0] = [one.get(metric, math.nan) for one in by_seed]
        values[np.isinf(values)] = math.nan
        rules = Rules(layout.test != "paired", len(seeds.looks), layout.of("margin", metric))
        tests.append(Family(values, list(groups.values()), rules, seedless).against(pairs))
    counts = [planned.seeds for planned in cells]
    # With --where, a cell that this command does not train may lack what it was asked for.
    held = [
        index
        for index, planned in enumerate(cells)
        if not all(key in ledger.results or ledger.is_lost(key) for key in planned.keys or ())
    ]
    return next_counts(counts, pairs, tests, seeds.looks, seeds.within, held)


def _metrics(sweep: Sweep, ledger: Ledger, planned: CellPlan) -> list[dict[str, float]]:
    """For each seed, as the table shows them."""
    declared, objective = sweep.metrics_of(planned.recipe.hooks), planned.recipe.objective
    return [
        result.metrics
        | {
            name: value
            for name, value in (result.last or {}).items()
            if declared.get(name, Metric()).last and not (objective and name == objective.metric)
        }
        if (result := ledger.results.get(key))
        else {}
        for key in planned.keys or ()
    ]


def _deciding(
    cells: list[CellPlan], layout: Layout, found: list[list[dict[str, float]]]
) -> list[str]:
    """The table's metrics."""
    reported = dict.fromkeys(name for cell in found for metrics in cell for name in metrics)
    primary = (name for planned in cells for name in primary_metrics(planned.recipe.config))
    for names in (layout.metrics or (), dict.fromkeys(primary)):
        if known := [name for name in names if name in reported]:
            return known
    return list(reported)
