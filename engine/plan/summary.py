"""A plan in numbers and in words."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from engine.method.config import unused_keys
from engine.plan.cell import CellPlan
from engine.plan.plan import Plan
from engine.plan.recipes import Recipe
from engine.spec.cell import differing_axes

_MOST_DIFF_LINES = 20


@dataclass(frozen=True)
class Counts:
    """Of the chosen cells."""

    cells: int
    trials: int
    """All that they need: table, search and upstream. While a search runs, an upper estimate."""
    reused: int
    trained: int
    failed: int
    blocked: int
    """Not run, because something upstream failed."""
    pruned: int
    """Among those reused or trained."""

    @property
    def left(self) -> int:
        return self.trials - self.reused - self.trained - self.failed - self.blocked


def count(plan: Plan) -> Counts:
    ledger = plan.ledger
    tally: Counter[str] = Counter()
    for key, trial in ledger.needed.items():
        if ledger.is_lost(key):
            tally["failed" if key in ledger.failures else "blocked"] += 1
        elif not ledger.is_missing(trial):
            tally["trained" if key in ledger.trained else "reused"] += 1
            tally["pruned"] += key in ledger.pruned
    return Counts(
        len(plan.chosen),
        len(ledger.needed) + _foreseen(plan),
        *(tally[name] for name in ("reused", "trained", "failed", "blocked", "pruned")),
    )


def describe(plan: Plan) -> list[str]:
    sweep, counts, ledger = plan.sweep, count(plan), plan.ledger
    searched = [planned for planned in plan.chosen if planned.study]
    about = "up to " if counts.trials > len(ledger.needed) else ""
    fewest = f"{sweep.adaptive.min} to " if sweep.adaptive else ""
    lines = [
        f"{sweep.name}: {_n(counts.cells, 'cell')} × {fewest}{_n(len(sweep.seeds), 'seed')}, "
        f"{about}{_n(counts.trials, 'trial')}"
    ]
    if sweep.adaptive and counts.left:
        lines.append(
            "The counts and the cost are for this round of seeds. A cell whose difference stays "
            f"open goes on, through {', '.join(map(str, sweep.adaptive.looks))} seeds."
        )
    if searched:
        search = sweep.search
        keys = dict.fromkeys(key for planned in searched for key in planned.cell.space)
        objectives = dict.fromkeys(str(planned.recipe.objective) for planned in searched)
        where = f"in {_n(len(searched), 'cell')}"
        if (studies := len({planned.study for planned in searched})) < len(searched):
            where = f"in {studies} shared {'study' if studies == 1 else 'studies'}"
        protocols = [planned.study.protocol() for planned in searched if planned.study]
        size = f"{max(protocol['budget'] for protocol in protocols)} suggestions each"
        if search.budget:
            most = max(protocol["trainings"] for protocol in protocols)
            size = f"about {size} in the steps of {most:g} full trainings,"
        lines.append(
            f"Search: {', '.join(keys)} {where}, {size} by {protocols[0]['sampler']}, "
            f"to {' or '.join(objectives)}"
        )
        if search.shares and searched[1:]:
            along = dict.fromkeys(axis for one in protocols for axis in one["shared_along"])
            lines.append(_sharing(list(along), differing_axes([p.cell for p in searched])))
    owners = Counter(key for planned in plan.chosen for key in planned.own)
    uses = {key: owners[key] + len(ledger.dependants[key]) for key in ledger.needed}
    recipes = (ledger.trials[key].recipe for key, n in uses.items() if n > 1)
    shared = Counter(f"of the stage {r.stage}" if r.stage else r.method.name for r in recipes)
    if shared:
        lines.append(
            f"Shared, and trained once: {', '.join(f'{n} {m}' for m, n in shared.items())}"
        )
    if upstream := len(ledger.needed.keys() - owners.keys()):
        lines.append(f"Needed only upstream: {upstream}")
    if absent := {str(p.recipe.missing) for p in plan.chosen if p.recipe.missing}:
        lines += [f"Reuse is unknown, since data is absent: {cause}" for cause in sorted(absent)]
    else:
        lines.append(f"Already finished: {counts.reused}. To train: {about}{counts.left}")
        lines += _steps_saved(plan)
        if again := [found for key, found in ledger.reuse.reread.items() if key in ledger.results]:
            lines.append(f"Read again, without training: {len(again)}")
            if any(found.result.freed_weights > found.original.freed_weights for found in again):
                lines[-1] += (
                    ". They keep no weights, as those were another step's. --rerun gets them."
                )
    lines += [*_python_lines(plan), *_stage_lines(plan), *_differences(plan), *_code_lines(plan)]
    lines += [*sweep.notes, *dict.fromkeys(_method_notes(plan))]
    lines += [f"{damage}, so that trial is trained again." for damage in ledger.damage]
    return lines


def repeat_notes(plan: Plan) -> Iterator[str]:
    """After training, of the steps that were not saved after all."""
    if (overrun := plan.ledger.overrun) >= 0.5:
        yield (
            f"Suggestions ran past their stops by steps worth {overrun:.1f} full trainings, beyond "
            "the budget. A stop waits for the objective, and a command with very short steps "
            "goes on until it is heard."
        )
    commands = {p.cell.method.name for p in plan.cells if p.cell.method.command}
    for method, steps in plan.ledger.repeated.items():
        how = (
            "A command needs `resume:` and an objective, and must save its checkpoint at each step."
            if method in commands
            else "A method gives run.report its `state`, and starts from run.state and run.step."
        )
        yield (
            f"{method} had no stored state to go on from, so it trained straight through, and "
            f"repeated {_n(steps, 'step')}. {how}"
        )


def _sharing(along: list[str], axes: list[str]) -> str:
    apart = [axis for axis in axes if axis not in along]
    line = f"Searches share along {', '.join(along)}" if along else "No searches share"
    return f"{line}, and not along {', '.join(apart)}" if apart else line


def _steps_saved(plan: Plan) -> Iterator[str]:
    ledger = plan.ledger
    missing = ledger.missing() if any(p.recipe.claims.keyed for p in plan.involved) else []
    if saved := sum(map(ledger.shared_steps, missing)):
        lengths = [trial.recipe.steps or 0 for trial in missing]
        total = f" of {sum(lengths)}" if all(lengths) else ""
        yield f"Steps saved by going on from shared ones: {saved}{total}"


def _n(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _method_notes(plan: Plan) -> Iterator[str]:
    for recipe in (link for planned in plan.chosen for link in planned.recipe.chain()):
        method = recipe.method
        yield from (text for text in recipe.hooks.caveats() if text.startswith("Warning"))
        if method.has_unbound_pack and recipe.hooks.stack_key() is not None:
            yield (
                f"{method.name} is not trained in packs, since its module has several methods and "
                "train_pack may be another's. If it is this one's, add the line "
                f"`{method.name.rpartition(':')[2]}.train_pack = train_pack`."
            )


def _differences(plan: Plan) -> Iterator[str]:
    baseline = plan.sweep.baseline
    at = {repr(p.cell.grid): p for p in plan.cells if p.cell.variant == baseline}
    differing: dict[str, dict[str, None]] = {}
    for planned in plan.chosen:
        if planned.cell.variant != baseline and (other := at.get(repr(planned.cell.grid))):
            keys = differing.setdefault(planned.cell.variant, {})
            keys |= dict.fromkeys(_differing_keys(plan, planned, other))
    for variant, keys in differing.items():
        if keys:
            yield f"{variant} differs from {baseline} in: {', '.join(keys)}"
        else:
            yield f"Warning: {variant} does not differ from {baseline} in any effective setting."


def _differing_keys(plan: Plan, one: CellPlan, other: CellPlan) -> Iterator[str]:
    recipes = [(plan.any_recipe(p.cell, searching=False), p.cell.space) for p in (one, other)]
    mine, theirs = (_how(recipe) for recipe, _ in recipes)
    yield from (part for part in mine | theirs if mine.get(part) != theirs.get(part))
    same_method = one.cell.method.name == other.cell.method.name
    mine, theirs = (recipe.settings | dict(space) for recipe, space in recipes)
    unused = {key for recipe, _ in recipes for key in unused_keys(recipe.config)}
    given = {
        key for planned in (one, other) for key in (*planned.cell.settings, *planned.cell.space)
    }
    for key in (key for key in mine | theirs if key not in unused):
        is_comparable = same_method or key in given or (key in mine and key in theirs)
        if is_comparable and mine.get(key) != theirs.get(key):
            yield key


def _how(recipe: Recipe) -> dict[str, Any]:
    """What it is, besides its settings."""
    command = recipe.method.command
    return {
        "method": recipe.method.name,
        "code": recipe.code,
        "python": command and command.python,
        "base_config": command and command.base,
        "stages": {link.stage: link.method.name for link in recipe.chain() if link.stage},
    }


def _code_lines(plan: Plan) -> Iterator[str]:
    chosen = {
        text for planned in plan.chosen for text in (planned.cell.variant, planned.cell.label)
    }
    for label, diff in ((label, diff) for label, diff in plan.diffs.items() if label in chosen):
        lines = diff.splitlines()
        yield f"The code of {label}:"
        yield from (f"  {line}" for line in lines[:_MOST_DIFF_LINES])
        if more := lines[_MOST_DIFF_LINES:]:
            yield f"  … and {len(more)} more lines, which the HTML report has"


def _python_lines(plan: Plan) -> Iterator[str]:
    users: dict[str | None, dict[str, None]] = {}
    for planned in plan.chosen:
        for link in planned.recipe.chain():
            if command := link.method.command:
                is_named = re.search(r"/python|^python3\.", command.words[0])
                users.setdefault(command.words[0] if is_named else command.python, {})[
                    link.stage or planned.cell.variant
                ] = None
    for python, labels in users.items():
        whose = f" of {', '.join(labels)}" if len(users) > 1 else ""
        yield f"Python{whose}: " + (python or f"engine's own, {sys.executable}")


def _stage_lines(plan: Plan) -> Iterator[str]:
    waiting = Counter(
        (t.recipe.stage, t.recipe.distinct)
        for t in plan.ledger.missing()
        if t.recipe.may_ignore_seed
    )
    for stage in dict.fromkeys(stage for (stage, _), count in waiting.items() if count > 1):
        yield f"The stage {stage} runs for one seed, and for the others only if it draws from it."


def _foreseen(plan: Plan) -> int:
    """How many trials the searches may yet ask for, beyond those that are known."""
    foreseen: set[str] = set()
    total = 0
    for planned in plan.involved:
        study = planned.study
        if study is None or study.finished:
            continue
        for searching, seeds, times in (
            (True, planned.search_seeds, study.unasked),
            (False, plan.seeds if planned.chosen else [], 1),
        ):
            varying, fixed = varying_chain(plan, planned, searching)
            total += varying * len(seeds) * times
            for recipe in fixed:
                foreseen.update(plan.ledger.key(recipe, seed) for seed in seeds)
    return total + len(foreseen - plan.ledger.needed.keys())


def varying_chain(plan: Plan, planned: CellPlan, searching: bool) -> tuple[int, list[Recipe]]:
    """How many trials of a cell's chain change with the search's choice, and those that do not."""
    cell = planned.cell
    chains = []
    for end in (0, -1):
        try:
            params = {key: values.extremes()[end] for key, values in cell.space.items()}
            chains.append({r.digest: r for r in plan.recipe(cell, params, searching).chain()})
        except ValidationError:
            return len(list(planned.recipe.chain())), []
    fixed = [recipe for digest, recipe in chains[0].items() if digest in chains[1]]
    return max(1, *(len(chain) - len(fixed) for chain in chains)), fixed
