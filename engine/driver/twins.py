"""Cells that should differ and do not. A script may ignore an argument and say nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from engine.plan.cell import CellPlan
from engine.plan.plan import Plan
from engine.project.changes import listed
from engine.store.metrics import UNSCORED


def twin_warnings(plan: Plan) -> Iterator[str]:
    """Of commands and plain functions. Curves are read only where the results are equal."""
    ledger, layout = plan.ledger, plan.sweep.options.report
    shown = (layout.metrics or ()) if layout else ()
    alike: dict[str, dict[tuple[str, ...], CellPlan]] = defaultdict(dict)
    for planned in plan.cells:
        keys = tuple(planned.keys or ())
        if planned.cell.method.is_plain and keys and all(key in ledger.results for key in keys):
            results = [_scores(planned, shown, ledger.results[key].metrics) for key in keys]
            if all(results):
                alike[repr(results)].setdefault(keys, planned)
    for cells in (cells for cells in alike.values() if len(cells) > 1):
        twins = defaultdict(list)
        for keys, planned in cells.items():
            steps = (ledger.curve(key) or () for key in keys)
            curves = [[_scores(planned, shown, step) for step in own] for own in steps]
            twins[repr(curves)].append(planned.cell.label)
        for labels in (labels for labels in twins.values() if len(labels) > 1):
            yield (
                f"Warning: these give identical curves, so what sets them apart may have no "
                f"effect: {listed(labels, 6, '; ')}. A flag that is on by default does that."
            )


def _scores(
    planned: CellPlan, shown: Collection[str], values: Mapping[str, float]
) -> dict[str, float]:
    """With an objective, only it and the table's scores, since a script may print its settings."""
    scored = {name for name in values if not UNSCORED.search(name)}
    if objective := planned.recipe.objective:
        scored = {objective.metric, *scored.intersection(shown)}
    return {name: value for name, value in values.items() if name in scored}
