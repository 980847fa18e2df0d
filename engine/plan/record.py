"""A plan as the store records it."""

import os
from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import Any

from engine.method.config import primary_metrics
from engine.method.shipped import as_users
from engine.plan.cell import CellPlan
from engine.plan.plan import Plan
from engine.plan.recipes import Recipe, digest
from engine.plan.rereading import readings_of
from engine.plan.spending import spent_by
from engine.plan.trial import Trial
from engine.spec.settings import overlaps
from engine.store import CellRecord, Snapshot, Store, SweepRecord, TrialRecord
from engine.store.sweeps import as_shown


def record_of(
    plan: Plan,
    owner: str,
    command: str,
    previous: SweepRecord | None,
    doubts: Sequence[str] = (),
    withheld: Collection[str] = (),
) -> SweepRecord:
    """A cell that this command leaves unfinished keeps what `previous` knew of it."""
    cells = [_cell(plan, planned) for planned in plan.cells]
    trials = {k: trial_record(t) for k, t in plan.ledger.trials.items() if not t.recipe.missing}
    known = {cell.id: cell for cell in previous.cells} if previous and not plan.judge else {}
    spec = plan.sweep.spec.plain()
    for index, planned in enumerate(plan.cells):
        old = known.get(planned.cell.id)
        if previous and old and (kept := _kept(plan, planned, old, cells[index], previous, spec)):
            cells[index] = kept
            for key in old.trial_keys():
                _carry(key, previous, trials)
    wanted = {key for cell in cells for key in cell.trial_keys()}
    for key in reversed(trials):
        wanted.update(trials[key].needs if key in wanted else ())
    trials = {key: trial for key, trial in trials.items() if key in wanted}
    project = plan.ledger.reuse.taken.project
    hardware = plan.recipes.hardware
    # An edit that retrains makes a revision, and one that does not makes none.
    firsts = (next(iter(cell.trial_keys()), "") for cell in cells)
    code = [key for key in firsts if "-" in key]
    return SweepRecord(
        name=plan.sweep.name,
        owner=owner,
        revision=digest([spec, [cell.digest for cell in cells], *code])[:12],
        command=command,
        bf16=hardware.bf16 if hardware and any(p.recipe.chosen for p in plan.cells) else None,
        spec=spec,
        baseline=plan.sweep.baseline,
        seeds=plan.seeds or plan.sweep.seeds[:1] if plan.judge else plan.sweep.seeds,
        cells=cells,
        trials=trials,
        snapshot=project.snapshot,
        commit=project.commit,
        root=project.root,
        launch=os.path.relpath(project.launch, project.root),
        spec_files=[os.path.relpath(as_users(str(f)), project.root) for f in plan.sweep.spec.files],
        diffs=plan.diffs,
        history=list(plan.judge.history) if plan.judge else [],
        doubts=list(doubts),
        withheld=sorted(withheld),
        readings=readings_of(previous) if previous else [],
    )


def snapshot_of_plan(plan: Plan, record: SweepRecord, store: Store) -> Snapshot:
    """What this command knows, without reading the store again."""
    ledger, withheld = plan.ledger, set(record.withheld)
    snapshot = Snapshot.model_construct(
        sweep=record,
        results={key: result for key, result in ledger.results.items() if key not in withheld},
        pruned=dict(ledger.pruned),
        failures={key: cause for key, cause in ledger.failures.items() if key in record.trials},
    )
    return as_shown(snapshot, store)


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
    metrics = plan.sweep.metrics_of(recipe.hooks)
    unchosen = plan.any_recipe(cell, searching=False) if cell.space else recipe
    searching = {key: node.plain() for key, node in cell.search_settings.items() if cell.space}
    space = {key: asdict(values) for key, values in cell.space.items()}
    is_settled = planned.keys is not None and not recipe.missing
    results = filter(None, map(plan.ledger.results.get, planned.keys or ()))
    found = (text for r in results for text in recipe.hooks.result_caveats(r.last or r.metrics))
    chosen = (
        f"`{key}: auto` chose {value} for the devices." for key, value in recipe.chosen.items()
    )
    study = None if recipe.missing else planned.study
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
            if not any(overlaps(key, searched) for searched in cell.searched)
        },
        digest=digest([unchosen.distinct, space, searching, *filter(None, [cell.bundles])]),
        own={
            k: n.typed() if k == "code.ref" and n.value is not None else n.plain()
            for k, n in cell.own.items()
        },
        bundles={key: dict(some) for key, some in cell.bundles.items()},
        objective=recipe.objective,
        select=recipe.select,
        primary=primary_metrics(recipe.config),
        caveats=list(dict.fromkeys([*recipe.hooks.caveats(), *chosen, *found])),
        directions={name: m.direction for name, m in metrics.items() if m.direction},
        last_step=[name for name, metric in metrics.items() if metric.last],
        published=recipe.hooks.published_figures(cell.method.name) if is_settled else None,
        keys=None if recipe.missing else planned.keys,
        search=study.record(cell) if study else None,
        spent=spent_by(study, plan.stretches[study]) if study and cell in study.cells else None,
    )


def _kept(
    plan: Plan,
    planned: CellPlan,
    old: CellRecord,
    new: CellRecord,
    previous: SweepRecord,
    spec: dict[str, Any],
) -> CellRecord | None:
    """`old`, if its data is absent here, another driver trained it, or an edit has outdated it."""
    same = _same(old, new, previous, plan, spec)
    if planned.recipe.missing:
        return old if same else None
    ledger = plan.ledger
    has_results = new.keys is not None and all(key in ledger.results for key in new.keys)
    if planned.chosen or has_results or previous.seeds != plan.sweep.seeds or old.keys is None:
        return None
    passed = (ledger.reuse.passed_over.get(key) for key in new.trial_keys())
    edited = any(one and one.result.key in previous.trials for one in passed)
    outdated = edited or old.outdated or not same or old.digest != new.digest
    if old.keys == new.keys or not (outdated or new.keys is None):
        return None
    return old.model_copy(update={"outdated": outdated})


def _same(
    old: CellRecord, new: CellRecord, previous: SweepRecord, plan: Plan, spec: dict[str, Any]
) -> bool:
    same_search = previous.spec.get("search") == spec.get("search")
    same_cell = (old.method, old.own, old.settings, old.objective) == (
        new.method,
        new.own,
        new.settings,
        new.objective,
    )
    return same_cell and same_search and previous.seeds == plan.sweep.seeds


def _carry(key: str, previous: SweepRecord, trials: dict[str, TrialRecord]) -> None:
    for need in previous.trials[key].needs:
        _carry(need, previous, trials)
    trials.setdefault(key, previous.trials[key])
