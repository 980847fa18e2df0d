"""Trials that share their first steps, by `length.continues` and `starts_at`.

Those of one *line* differ only in such keys. One goes first and leaves a starting state, and the
others go on from that. Waiting for it only saves steps: any of them can also train straight
through.
"""

from collections import defaultdict
from functools import lru_cache

from engine.plan.recipes import Recipe, digest
from engine.plan.reuse import Reuse
from engine.plan.trial import Trial
from engine.store import Store
from engine.store.starting_states import StartingState, read_starting_states


def line_of(recipe: Recipe, seed: int) -> str:
    return digest([stem_of(recipe, 0), seed, *filter(None, [recipe.code])])


@lru_cache(2**14)
def stem_of(recipe: Recipe, steps: int) -> str:
    """A digest of all that decides a recipe's first `steps`."""
    idle = recipe.claims.idle(recipe.keyed.keys() | recipe.data.keys(), steps)
    parts = {
        part: {key: value for key, value in recipe.identity[part].items() if key not in idle}
        for part in ("config", "data")
    }
    return digest(recipe.identity | parts)


def stops_of(recipe: Recipe) -> list[int]:
    """The steps after which its trials leave a starting state."""
    claims, length = recipe.claims, recipe.steps
    stops = {start for start in claims.starts_at.values() if length is None or start <= length}
    return sorted(stops | ({length} if claims.continues and length else set()))


def _serves(recipe: Recipe, steps: int, stem: str) -> bool:
    """A trial has its last step to itself, since what follows its loop may count on one."""
    return (recipe.steps is None or steps < recipe.steps) and stem == stem_of(recipe, steps)


def starting_states_for(store: Store, recipe: Recipe, seed: int) -> list[StartingState]:
    """Whether or not the code that made them has been edited since. The furthest comes first."""
    stored = read_starting_states(store, line_of(recipe, seed)) if recipe.claims.keyed else []
    return sorted((one for one in stored if _serves(recipe, one.steps, one.stem)), reverse=True)


class Lineages:
    def __init__(self, store: Store, reuse: Reuse) -> None:
        self._store, self._reuse = store, reuse
        self._trials: dict[str, dict[str, Trial]] = defaultdict(dict)
        self._stored: dict[str, list[StartingState]] = {}

    def add(self, trial: Trial) -> None:
        if trial.recipe.claims.keyed and not trial.recipe.missing:
            self._trials[line_of(trial.recipe, trial.seed)][trial.key] = trial

    def forget(self, trial: Trial) -> None:
        """It has trained, so its line may have new starting states."""
        if trial.recipe.claims.keyed:
            self._stored.pop(line_of(trial.recipe, trial.seed), None)

    def stored(self, trial: Trial) -> list[StartingState]:
        """Those that it can go on from now, the furthest first."""
        recipe = trial.recipe
        if not recipe.claims.keyed or recipe.missing:
            return []
        if (line := line_of(recipe, trial.seed)) not in self._stored:
            self._stored[line] = sorted(read_starting_states(self._store, line), reverse=True)
        known = self._trials[line]
        return [
            found
            for found in self._stored[line]
            if _serves(recipe, found.steps, found.stem)
            and found.rerun >= trial.rerun
            and (found.key in known or self._reuse.holds(recipe, found.key, trial.seed))
        ]

    def leader(self, trial: Trial) -> tuple[int, Trial] | None:
        """The most steps that a trial before it in its line shares with it, and the first such."""
        recipe, best = trial.recipe, None
        if not recipe.claims.keyed or recipe.missing:
            return None
        line = self._trials[line_of(recipe, trial.seed)].values()
        for other in sorted(line, key=lambda one: one.recipe.steps or 0):
            if other is trial:
                break
            for steps in stops_of(other.recipe) if other.whole else ():
                is_further = best is None or steps > best[0]
                if is_further and _serves(recipe, steps, stem_of(other.recipe, steps)):
                    best = steps, other
        return best
