"""A plan as the store records it."""

from dataclasses import asdict

from engine.plan.ledger import Trial
from engine.plan.plan import CellPlan, Plan
from engine.plan.recipes import Recipe, digest
from engine.spec.settings import overlaps
from engine.store import CellRecord, Snapshot, SweepRecord, TrialRecord


def record_of(plan: Plan, owner: str, command: str, previous: SweepRecord | None) -> SweepRecord:
    """Cells whose data is absent keep what `previous` knew of them, if they are set the same."""
    cells = [_cell(plan, planned) for planned in plan.cells]
    trials = {k: trial_record(t) for k, t in plan.ledger.trials.items() if not t.recipe.missing}
    known = {cell.id: cell for cell in previous.cells} if previous else {}
    for index, planned in enumerate(plan.cells):
        old = known.get(planned.cell.id)
        if previous and old and planned.recipe.missing and _same(old, cells[index], previous, plan):
            cells[index] = old
            for key in old.trial_keys():
                _carry(key, previous, trials)
    spec = plan.sweep.spec.plain()
    return SweepRecord(
        name=plan.sweep.name,
        owner=owner,
        revision=digest([spec, [cell.digest for cell in cells]])[:12],
        command=command,
        spec=spec,
        baseline=plan.sweep.baseline,
        seeds=plan.sweep.seeds,
        cells=cells,
        trials=trials,
    )


def snapshot_of_plan(plan: Plan, record: SweepRecord) -> Snapshot:
    """What this command knows, without reading the store again."""
    ledger = plan.ledger
    return Snapshot.model_construct(
        sweep=record,
        results=dict(ledger.results),
        pruned=dict(ledger.pruned),
        failures=dict(ledger.failures),
    )


def trial_record(trial: Trial) -> TrialRecord:
    recipe = trial.recipe
    return TrialRecord.model_construct(
        method=recipe.method.name,
        seed=trial.seed,
        needs=[need.key for need in trial.needs],
        settings=recipe.settings_digest,
        code=_code(recipe),
        data=recipe.data_digest,
    )


def _code(recipe: Recipe) -> dict[str, str]:
    return {link.method.name: link.version for link in recipe.chain()}


def _cell(plan: Plan, planned: CellPlan) -> CellRecord:
    cell, recipe = planned.cell, planned.recipe
    primary = recipe.hooks.primary or ()
    unchosen = plan.any_recipe(cell, searching=False) if cell.space else recipe
    searching = {key: node.plain() for key, node in cell.search_settings.items() if cell.space}
    space = {key: asdict(values) for key, values in cell.space.items()}
    is_settled = planned.keys is not None and not recipe.missing
    return CellRecord(
        id=cell.id,
        label=cell.label,
        variant=cell.variant,
        grid=cell.grid,
        grid_text={axis: cell.position[axis].text for axis in cell.grid},
        method=cell.method.name,
        reference=cell.method.reference,
        settings={key: node.plain() for key, node in cell.settings.items()},
        config={
            key: value
            for key, value in unchosen.settings.items()
            if not any(overlaps(key, searched) for searched in cell.space)
        },
        digest=digest([unchosen.digest, space, searching]),
        objective=recipe.objective,
        select=getattr(recipe.config, "select", "last"),
        primary=[primary] if isinstance(primary, str) else list(primary),
        caveats=list(recipe.hooks.caveats()),
        directions=dict(recipe.hooks.metric_directions),
        published=recipe.hooks.published_figures(cell.method.name) if is_settled else None,
        keys=None if recipe.missing else planned.keys,
        search=planned.study.record() if planned.study and not recipe.missing else None,
    )


def _same(old: CellRecord, new: CellRecord, previous: SweepRecord, plan: Plan) -> bool:
    same_search = previous.spec.get("search") == plan.sweep.spec.plain().get("search")
    same_cell = (old.method, old.settings, old.objective) == (
        new.method,
        new.settings,
        new.objective,
    )
    return same_cell and same_search and previous.seeds == plan.sweep.seeds


def _carry(key: str, previous: SweepRecord, trials: dict[str, TrialRecord]) -> None:
    for need in previous.trials[key].needs:
        _carry(need, previous, trials)
    trials.setdefault(key, previous.trials[key])
