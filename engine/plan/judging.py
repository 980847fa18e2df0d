"""`engine compare`: how many runs each side gets, and the answers, old and new.

Each baseline has a block of seeds of its own. So the runs that got a candidate kept are none of its
runs as the next baseline, and the same question always meets the same runs.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from engine.method import InputError
from engine.plan.cell import CellPlan
from engine.plan.comparable import require_same_data, require_same_measure
from engine.plan.plan import Plan, refuse_true_labels
from engine.project.variants import diff_between
from engine.spec import Sweep
from engine.spec.layout import Layout
from engine.spec.sides import SIDE
from engine.statistics import judge as rule
from engine.store import Result, Store
from engine.store.comparisons import read_history, write_comparison
from engine.store.records import Comparison

BLOCK = 100
FRESH_RUNS = 5

_FIRST_FRESH_SEED = 500_000
_LONGEST_PATCH = 20_000


@dataclass(eq=False)
class _Pair:
    base: CellPlan
    candidate: CellPlan
    wanted: tuple[int, int] = (0, 0)
    answer: Comparison | None = None
    is_new: bool = False

    @property
    def cell(self) -> str:
        cell = self.base.cell
        places = (f"{axis}={cell.position[axis].text}" for axis in cell.grid if axis != SIDE)
        return ", ".join([cell.variant, *places])


class Judge:
    def __init__(self, sweep: Sweep, store: Store, is_total: bool, same_data: bool) -> None:
        """If it `is_total`, both sides get a fixed number of seeds that no decision has seen."""
        self._sweep, self._store, self._is_total = sweep, store, is_total
        self._same_data = same_data
        self.history = read_history(store, sweep.name)
        self._earlier = [one for one in self.history if not one.is_total]
        self._pairs: list[_Pair] = []
        self._unsaved: list[Comparison] = []

    def plan(self, make: Callable[[Sweep, "Judge | None"], Plan]) -> Plan:
        """A first plan, of each block's first seed, shows which code has been here before."""
        firsts = sorted({0, *(one.first_seed for one in self._earlier)})
        self._known = make(replace(self._sweep, seeds=firsts), None)
        pairs = _pairs_of(self._known)
        for pair in pairs:
            require_same_measure(pair.base, pair.candidate)
            refuse_true_labels(self._sweep, pair.base.recipe, searching=True)
            pair.base.recipe.hooks.check_objective(pair.base.recipe.objective.metric)  # type: ignore[union-attr]
        self._first = self._first_seed({key for pair in pairs for key in pair.base.keys or ()})
        return make(replace(self._sweep, seeds=[*range(self._first, self._first + BLOCK)]), self)

    def counts(self, plan: Plan) -> dict[CellPlan, int]:
        """The seeds that each cell needs, once all that was asked for has ended."""
        self._pairs = self._pairs or _pairs_of(plan)
        counts: dict[CellPlan, int] = {}
        for pair, known in zip(self._pairs, _pairs_of(self._known), strict=True):
            while not pair.answer and self._step(plan, pair, known):
                pass
            for planned, count in zip((pair.base, pair.candidate), pair.wanted, strict=True):
                counts[planned] = max(count, counts.get(planned, 0))
        return counts

    def answers(self, plan: Plan) -> list[Comparison]:
        """Of the pairs none of whose trials has failed, each with what this command trained."""
        counted, found = set[str](), []
        for pair in self._pairs:
            own = {*(pair.base.keys or ()), *(pair.candidate.keys or ())} - counted
            counted |= own
            if pair.answer:
                news = {"trained": len(own & plan.ledger.trained), "is_repeated": not pair.is_new}
                found.append(pair.answer.model_copy(update=news | _names(pair)))
        return found

    def save(self, store: Store) -> None:
        while self._unsaved:
            write_comparison(store, self._sweep.name, self._unsaved[-1])
            self._unsaved.pop()

    def _first_seed(self, baseline: set[str]) -> int:
        blocks = sorted({one.first_seed for one in self._earlier}, reverse=True)
        if self._is_total:
            return _FIRST_FRESH_SEED + BLOCK * len(blocks)
        for first in blocks:
            there = [one for one in self._earlier if one.first_seed == first]
            bases, others = {one.baseline_key for one in there}, {one.key for one in there}
            if baseline & bases and baseline.isdisjoint(others - bases):
                return first
        return blocks[0] + BLOCK if blocks else 0

    def _step(self, plan: Plan, pair: _Pair, known: _Pair) -> bool:
        """Returns whether it has moved on without waiting for a trial."""
        ledger = plan.ledger
        theirs, ours = (
            [ledger.results.get(key) for key in (planned.keys or [])[:count]]
            for planned, count in zip((pair.base, pair.candidate), pair.wanted, strict=True)
        )
        if (len(theirs), len(ours)) != pair.wanted or None in (*theirs, *ours):
            return False
        base, own = [*filter(None, theirs)], [*filter(None, ours)]
        if own:
            return self._judge(plan, pair, base, own)
        for result in base:
            ledger.reuse.share(result, ledger.trials)
        keys = [ledger.key(one.recipe, self._first) for one in (pair.base, pair.candidate)]
        asked = (*keys, self._margin(pair), self._is_total)
        answers = (
            o for o in self.history if (o.baseline_key, o.key, o.margin, o.is_total) == asked
        )
        if answer := next(answers, None):
            pair.answer, pair.wanted = answer, (len(answer.baseline_values), answer.seeds)
        elif keys[0] == keys[1] or {*(known.base.keys or ())} & {*(known.candidate.keys or ())}:
            self._answer(plan, pair, rule.Judgement(rule.EQUIVALENT, 0, 0, 0, 1), base, [])
        else:
            seen = [
                *base,
                *filter(None, map(self._known.ledger.results.get, known.base.keys or ())),
            ]
            if seen:  # or else only the baseline's first runs show what it reads
                self._require_same_data(plan, pair, seen[:1])
            runs = FRESH_RUNS if self._is_total else 1
            pair.wanted = self._baseline_runs(pair, keys[0]), runs * bool(seen)
        return False

    def _judge(self, plan: Plan, pair: _Pair, base: list[Result], own: list[Result]) -> bool:
        self._require_same_data(plan, pair, [base[0], own[0]])
        sign, (theirs, ours) = _sign(pair), (_values(pair, results) for results in (base, own))
        theirs, ours = [sign * v for v in theirs], [sign * v for v in ours]
        if self._is_total:
            found = rule.on_fresh_seeds(theirs, ours)
        else:
            noise = self._noise(pair, base[0].key)
            gaps = rule.remembered_gaps([(o.baseline_values, o.values) for o in self._like(pair)])
            found = rule.judge(theirs, ours, noise, gaps, len(self._pairs), self._margin(pair))
        if found.verdict:
            self._answer(plan, pair, found, base, own)
        else:
            pair.wanted = found.wanted
        return True

    def _answer(
        self, plan: Plan, pair: _Pair, found: rule.Judgement, base: list[Result], own: list[Result]
    ) -> None:
        sides, taken = (pair.base, pair.candidate), plan.ledger.reuse.taken
        low, high = sorted(_sign(pair) * end for end in (found.low, found.high))
        numbers = {
            "diff": _sign(pair) * found.diff,
            "low": low,
            "high": high,
            "p": found.p,
            "sd": found.sd,
        }
        commits = [taken.project.of(one.cell.code).commit for one in sides]
        ours, theirs = pair.candidate.recipe.settings, pair.base.recipe.settings
        keys = [plan.ledger.key(one.recipe, self._first) for one in sides]
        had = max(
            (len(o.baseline_values) for o in self.history if o.baseline_key == keys[0]), default=0
        )
        pair.is_new, pair.answer = (
            True,
            Comparison(
                **_names(pair),
                cell=pair.cell,
                objective=str(pair.base.recipe.objective),
                verdict=str(found.verdict),
                **{
                    name: number + 0.0 if math.isfinite(number) else None
                    for name, number in numbers.items()
                },
                is_noisier=found.is_noisier,
                margin=self._margin(pair),
                is_total=self._is_total,
                baseline_commit=commits[0],
                commit=commits[1],
                patch=diff_between(taken, *(one.cell.code for one in sides))[:_LONGEST_PATCH],
                settings={k: ours.get(k) for k in theirs | ours if ours.get(k) != theirs.get(k)},
                first_seed=self._first,
                baseline_key=keys[0],
                key=keys[1]
                if own
                else f"{keys[0]} {taken.project.of(pair.candidate.cell.code).snapshot}",
                baseline_values=_values(pair, base),
                values=_values(pair, own),
                runs=len(own) + len(base[had:]),
                seconds=sum(result.device_seconds for result in (*own, *base[had:])),
                at=time.time(),
            ),
        )
        if not any(
            (one.key, one.baseline_key) == (pair.answer.key, keys[0]) and not own
            for one in self.history
        ):
            self.history.append(pair.answer)
            self._unsaved.append(pair.answer)

    def _baseline_runs(self, pair: _Pair, key: str) -> int:
        if self._is_total:
            return FRESH_RUNS
        asked = [one for one in self._earlier if one.baseline_key == key and one.values]
        runs = rule.baseline_runs(self._noise(pair, key), len(asked))
        return min(BLOCK, max([runs, *(len(one.baseline_values) for one in asked)]))

    def _noise(self, pair: _Pair, baseline: str) -> rule.Noise:
        """Of all earlier runs but this baseline's."""
        runs = dict[str, list[float]]()
        for one in self._like(pair):
            runs |= {one.baseline_key: one.baseline_values, one.key: one.values}
        return rule.remembered([values for key, values in runs.items() if key != baseline])

    def _like(self, pair: _Pair) -> list[Comparison]:
        own = pair.cell, str(pair.base.recipe.objective)
        return [one for one in self._earlier if (one.cell, one.objective) == own and one.values]

    def _margin(self, pair: _Pair) -> float | None:
        layout, objective = self._sweep.options.report or Layout(), pair.base.recipe.objective
        return layout.of("margin", objective.metric) if objective else None

    def _require_same_data(self, plan: Plan, pair: _Pair, results: list[Result]) -> None:
        if not self._same_data:
            reuse, sides = plan.ledger.reuse, (pair.base, pair.candidate)
            require_same_data(*sides, results, reuse.decider, reuse.taken.project)


def _pairs_of(plan: Plan) -> list[_Pair]:
    size = len(plan.cells) // len(plan.sweep.spec.sides)
    pairs = (_Pair(plan.cells[n % size], one) for n, one in enumerate(plan.cells) if n >= size)
    return [pair for pair in pairs if pair.base.chosen and pair.candidate.chosen]


def _names(pair: _Pair) -> dict[str, str]:
    return {"baseline": pair.base.cell.grid[SIDE], "candidate": pair.candidate.cell.grid[SIDE]}


def _sign(pair: _Pair) -> int:
    objective = pair.base.recipe.objective
    return 1 if objective and objective.direction == "maximize" else -1


def _values(pair: _Pair, results: list[Result]) -> list[float]:
    objective = pair.base.recipe.objective
    assert objective
    for result in (result for result in results if objective.metric not in result.metrics):
        raise InputError(objective.unreported(result.method, result.metrics))
    return [result.metrics[objective.metric] for result in results]
