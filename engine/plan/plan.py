"""A sweep's cells, their studies and their trials, kept up to date as trials end."""

import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from pydantic import ValidationError

from engine.method import Config, InputError, Metric, Objective
from engine.method.config import Hardware
from engine.method.edits import Edit
from engine.method.shipped import as_users
from engine.plan.arriving import refuse_alike
from engine.plan.asking import doubt_about
from engine.plan.cell import CellPlan
from engine.plan.ledger import Ledger
from engine.plan.recipes import Recipe, Recipes
from engine.plan.reuse import Reuse
from engine.plan.spending import Stretch
from engine.plan.trial import Trial, Want
from engine.project.variants import diff_between
from engine.spec import Cell, SpecError, Sweep
from engine.spec.resources import Resources
from engine.spec.settings import problems_of
from engine.spec.sharing import Tuners
from engine.store import Failure, Result, Store
from engine.store.data import DataRoot
from engine.store.records import Comparison

if TYPE_CHECKING:
    from engine.plan.search.study import Study


class Judging(Protocol):
    """What decides each cell's seeds under `engine compare`."""

    history: list[Comparison]

    def counts(self, plan: "Plan") -> dict[CellPlan, int]: ...

    def answers(self, plan: "Plan") -> list[Comparison]: ...

    def save(self, store: Store) -> None: ...


class Plan:
    def __init__(
        self,
        sweep: Sweep,
        store: Store,
        chosen: Collection[Cell] | None = None,
        *,
        rerun: Collection[str] = (),
        rerun_at: int = 0,
        notice: Callable[[str], None] | None = None,
        reuse: Reuse | None = None,
        hardware: Hardware | None = None,
        judge: Judging | None = None,
    ) -> None:
        """Cells that are not `chosen` are looked up in the store, but not trained."""
        self.sweep, self.judge = sweep, judge
        self.recipes = Recipes(
            DataRoot(sweep.data_root, notice), sweep.environment, False, sweep.makers, hardware
        )
        self.ledger = Ledger(
            store, reuse or Reuse(sweep, store), partial(doubt_about, sweep=sweep), rerun, rerun_at
        )
        self.cells: list[CellPlan] = []
        self.stretches: dict[Study, list[Stretch]] = defaultdict(list)
        """What each study has asked for, in order."""
        self._watchers: dict[str, list[CellPlan]] = defaultdict(list)
        self._store = store
        self._studies: dict[Tuners, Study] = {}
        self._concerned: dict[Study, list[CellPlan]] = {}
        """The cells that take each study's result, or that of one which shares with it."""
        _refuse_test_objective(sweep)
        picked = set(sweep.cells if chosen is None else chosen)
        circles = (sweep.circles[sweep.tuners[cell]] for cell in picked if cell.space)
        self._picked = picked.union(*(tuners for circle in circles for tuners in circle.members))
        problems = []
        # The chosen go first, since only they may fetch data, which the others then find.
        for cell in sorted(sweep.cells, key=lambda cell: cell not in self._picked):
            try:
                self.cells.append(self._plan_cell(cell, cell in picked))
            except InputError as error:
                problems.append(str(cell.located(error)))
        if problems:
            raise SpecError(problems)
        order = {cell: number for number, cell in enumerate(sweep.cells)}
        self.cells.sort(key=lambda planned: order[planned.cell])
        refuse_alike(self.cells if not sweep.spec.sides else ())
        for planned in self.cells:
            planned.seeds = (
                0 if judge else sweep.adaptive.min if sweep.adaptive else len(sweep.seeds)
            )
        self._join_circles()
        self._by_cell = {planned.cell: planned for planned in self.cells}
        self._advance(self.cells)

    @property
    def seeds(self) -> list[int]:
        """Those that some cell has been given so far."""
        return self.sweep.seeds[: max(planned.seeds for planned in self.cells)]

    @property
    def chosen(self) -> list[CellPlan]:
        return [planned for planned in self.cells if planned.chosen]

    @property
    def involved(self) -> list[CellPlan]:
        """The chosen, and those whose search they depend on."""
        return [planned for planned in self.cells if planned.cell in self._picked]

    @property
    def resources(self) -> list[Resources]:
        """Those that the chosen cells ask for, each once."""
        asked = (r for p in self.involved for r in (p.cell.resources, *p.cell.stages.values()))
        return list({str(resources): resources for resources in asked}.values())

    @cached_property
    def diffs(self) -> dict[str, str]:
        """Of the code, against the baseline's. By variant, unless its cells differ in that."""
        cells, baseline = self.sweep.cells, self.sweep.baseline
        at = {repr(cell.grid): cell.code for cell in cells if cell.variant == baseline}
        pairs: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
        for cell in cells:
            own = cell.variant == baseline or repr(cell.grid) not in at
            old = next(iter(at.values())) if own else at[repr(cell.grid)]
            pairs[cell.variant].setdefault((old, cell.code), cell.label)
        return {
            label if len(some) > 1 else variant: diff
            for variant, some in pairs.items()
            for (old, new), label in some.items()
            if old != new and (diff := diff_between(self.ledger.reuse.taken, old, new))
        }

    def is_for(self, trial: Trial, resources: Resources) -> bool:
        """Whether a chosen cell with these resources needs it."""
        reference = trial.recipe.method.reference
        for planned in self.involved if trial.recipe.stage else ():
            if reference in planned.cell.stages:
                return planned.cell.stages[reference] == resources
        keys = self.ledger.downstream(trial.key)
        return any(
            p.cell.resources == resources for p in self.involved if not p.own.isdisjoint(keys)
        )

    def recipe(self, cell: Cell, params: dict[str, Any], searching: bool = False) -> Recipe:
        values = cell.values(params, searching)
        with self.recipes.data.fetching(cell in self._picked):
            return self.recipes.make(cell.method, values, self.sweep.objective)

    def settle(self, key: str, outcome: Result | Failure) -> None:
        self.ledger.settle(key, outcome)
        self._after(self.ledger.downstream(key) if isinstance(outcome, Failure) else [key])

    def look_again(self, trials: Sequence[Trial]) -> None:
        """Finds what another driver, or a worker that has since died, has finished of `trials`."""
        self.ledger.look_up(trials)
        self._after(trial.key for trial in trials)

    def save_draws(self, store: Store) -> None:
        store.each(lambda study: study.save_draws(store), self._studies.values())

    def check(self) -> None:
        """Raises if a chosen cell's data is absent, or if what it has to train could not be."""
        absent: dict[str, str] = {}
        for planned in self.involved:
            if missing := planned.recipe.missing:
                absent.setdefault(str(missing), str(planned.cell.located(missing)))
        if absent:
            raise SpecError([*absent.values(), *self._runnable_part()])
        for planned in self.involved:
            trials = [self.ledger.trials[key] for key in planned.own]
            recipes = {trial.recipe for trial in trials if self._has_work(trial)}
            if planned.study and not planned.study.finished:
                recipes.add(planned.recipe)
            try:
                for link in (link for recipe in recipes for link in recipe.chain()):
                    self.recipes.check(link)
                    _require_files(link, self.sweep.spec.as_frozen(planned.cell.edit))
            except InputError as error:
                raise planned.cell.located(error) from None

    def _has_work(self, trial: Trial) -> bool:
        return self.ledger.is_missing(trial) or any(map(self._has_work, trial.needs))

    def _runnable_part(self) -> list[str]:
        """Where only some data is absent, the `--where` that runs the rest."""
        absent = [planned.cell for planned in self.chosen if planned.recipe.missing]
        for axis in absent[0].position if absent else ():
            lacking = {cell.position[axis].text for cell in absent}
            texts = dict.fromkeys(planned.cell.position[axis].text for planned in self.chosen)
            if held := [text for text in texts if text not in lacking]:
                flags = " ".join(f"--where {shlex.quote(f'{axis}={text}')}" for text in held)
                return [f"To run only the cells whose data is here, add: {flags}"]
        return []

    def _plan_cell(self, cell: Cell, chosen: bool) -> CellPlan:
        if not cell.space:
            recipe = self.recipe(cell, {})
            refuse_true_labels(self.sweep, recipe, searching=False)
            return CellPlan(cell, chosen, recipe)
        if (tuners := self.sweep.tuners[cell]) not in self._studies:
            self._studies[tuners] = self._study(tuners)
        recipe = self.any_recipe(cell, searching=False)
        if cell not in tuners:
            refuse_true_labels(self.sweep, recipe, searching=False)
        return CellPlan(cell, chosen, recipe, self._studies[tuners])

    def _study(self, tuners: Tuners) -> "Study":
        from engine.plan.search.budget import BudgetSearch
        from engine.plan.search.concluded import Concluded
        from engine.plan.search.series import Series
        from engine.plan.search.study import Problem

        probes = [self.any_recipe(tuner, searching=True) for tuner in tuners]
        objective, search = _search_objective(self.sweep, probes), self.sweep.search
        make, circle = partial(self.recipe, searching=True), self.sweep.circles[tuners]
        problem = Problem(tuners, probes, search, objective, make, circle.common)
        if search.is_budgeted:
            concluded = Concluded.of(problem, self.sweep.spec.plain(), self._store, self.ledger)
            return concluded or BudgetSearch(problem, self._store)
        return Series(problem, self._store, self.ledger.reuse)

    def _join_circles(self) -> None:
        takers = defaultdict(list)
        for planned in self.cells:
            takers[planned.study].append(planned)
        for tuners, study in self._studies.items():
            study.circle = [self._studies[other] for other in self.sweep.circles[tuners].members]
            self._concerned[study] = [p for other in study.circle for p in takers[other]]

    def any_recipe(self, cell: Cell, searching: bool) -> Recipe:
        """Searched keys' defaults need not be valid, so the ends of their ranges are tried too."""
        ends = [{key: r.extremes()[end] for key, r in cell.space.items()} for end in (0, -1)]
        for params in ({}, *ends):
            try:
                return self.recipe(cell, params, searching)
            except ValidationError as error:
                refusal = error
        raise InputError(" ".join(cause for _, cause in problems_of(refusal)))

    def _after(self, keys: Iterable[str]) -> None:
        self._advance(list(dict.fromkeys(p for key in keys for p in self._watchers.get(key, ()))))

    def _advance(self, cells: Sequence[CellPlan]) -> None:
        while cells or (cells := self._add_seeds()):
            studies = dict.fromkeys(p.study for p in cells if p.study and p.keys is None)
            before = {study: study.progress for study in studies}
            asked = {study: new for study in studies if (new := self._search_wants(study))}
            wants = [(any(p.chosen for p in self._concerned[s]), some) for s, some in asked.items()]
            wants += [(p.chosen, self._table_wants(p)) for p in cells if p.study not in asked]
            for needed in (True, False):
                mine = (want for chosen, some in wants if chosen == needed for want in some)
                self.ledger.want(mine, needed=needed)
            moved = (s for s in studies if s in asked or s.progress != before[s])
            cells = list(dict.fromkeys(p for study in moved for p in self._concerned[study]))

    def _add_seeds(self) -> list[CellPlan]:
        """The cells that get more. Nothing is decided until all that runs has ended."""
        ledger, adaptive = self.ledger, self.sweep.adaptive
        if (
            not (adaptive or self.judge)
            or ledger.doubted
            or any(map(ledger.is_missing, reversed(ledger.needed.values())))
        ):
            return []
        counts = self.judge.counts(self) if self.judge else {}
        if adaptive:
            from engine.plan.seeds import seed_counts

            each = seed_counts(self.sweep, ledger, self.cells, adaptive)
            counts = dict(zip(self.cells, each, strict=True))
        more = {planned: count for planned, count in counts.items() if count > planned.seeds}
        for planned, count in more.items():
            planned.seeds = count
        return list(more)

    def _search_wants(self, study: "Study") -> list[Want]:
        wants = study.advance(self.ledger)
        for cell, want in wants:
            self._by_cell[cell].own.add(key := self.ledger.key(want.recipe, want.seed))
            self.stretches[study].append(Stretch(cell, key, want))
            self._watchers[key] += (p for p in self._concerned[study] if p.study is study)
        return [want for _, want in wants]

    def _table_wants(self, planned: CellPlan) -> list[Want]:
        if planned.keys is None and (study := planned.study):
            if study.winner is None:
                return []
            try:
                planned.recipe = self.recipe(planned.cell, study.params(study.winner, planned.cell))
            except ValidationError as error:
                causes = " ".join(cause for _, cause in problems_of(error))
                where = "with search.config" if planned.search_seeds else "where it was tuned"
                raise InputError(
                    f"{planned.cell.label}: the search's winner is valid only {where}: {causes}"
                ) from None
        seeds = self.sweep.seeds[len(planned.keys or ()) : planned.seeds]
        planned.keys = [*(planned.keys or ()), *(self.ledger.key(planned.recipe, s) for s in seeds)]
        planned.own.update(planned.keys)
        return [Want(planned.recipe, seed, weights=True) for seed in seeds]


def _require_files(recipe: Recipe, edit: Edit | None) -> None:
    edited = edit.files if edit else {}
    for word in recipe.method.command.files if recipe.method.command else ():
        path = Path(word).expanduser()
        if not edited.get(as_users(os.path.abspath(path)), path.exists()):  # noqa: PTH100
            raise InputError(
                f"there is no file {word}. A command runs as if you typed it in the folder "
                "that you launch the sweep from."
            )


def _search_objective(sweep: Sweep, recipes: Sequence[Recipe]) -> Objective:
    objective = recipes[0].objective
    if objective is None:
        raise InputError("a search needs the spec's `maximize:` or `minimize:`.")
    for recipe in recipes:
        if recipe.objective != objective:
            raise InputError("cells that share a search need one `maximize:` or `minimize:`.")
        refuse_true_labels(sweep, recipe, searching=True)
        recipe.hooks.check_objective(objective.metric)
        for other in sweep.search.others():
            if cause := _refusal(sweep, recipe.hooks, other):
                raise InputError(f"search.objectives: {cause}")
    return objective


def _refuse_test_objective(sweep: Sweep) -> None:
    for cell in {cell.method.reference: cell for cell in sweep.cells}.values():
        if sweep.objective and (cause := _refusal(sweep, cell.method.config, sweep.objective)):
            raise sweep.spec.whole[sweep.objective.direction].error(cause)


def refuse_true_labels(sweep: Sweep, recipe: Recipe, searching: bool) -> None:
    for link in recipe.chain():
        objective = link.objective if searching and link is recipe else link.best_by
        if objective and (cause := _refusal(sweep, link.hooks, objective)):
            raise InputError(f"the objective {cause}", None if searching else "select")


def _refusal(sweep: Sweep, hooks: Config | type[Config], objective: Objective) -> str | None:
    name = objective.metric
    said = sweep.metrics_of(hooks).get(name, Metric()).true_labels
    if said:
        return f"{name} uses true labels, which no choice may see. Use a validation metric."
    if said is None and objective.on_test_data:
        return (
            f"{name} is test data, which no choice may see. Use a validation metric; the table "
            "still shows the test ones. Without one, leave out maximize, minimize and select. "
            f"If {name} is really scored on validation data, write "
            f"`declare: {{{name}: {{true_labels: false}}}}`."
        )
    return None
