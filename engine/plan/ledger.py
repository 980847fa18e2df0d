"""Every trial that a sweep is known to need, and how each one stands."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from engine.method.run import Curve
from engine.plan.lineages import Lineages
from engine.plan.pause import Pause
from engine.plan.recipes import Recipe
from engine.plan.reuse import Reuse
from engine.plan.trial import Rule, Trial, Want
from engine.store import Failure, Result, Store
from engine.store.decisions import rerun_stamps
from engine.store.trials import Damaged


class Ledger:
    def __init__(
        self,
        store: Store,
        reuse: Reuse,
        doubt: Callable[[Result, Trial], str | None],
        rerun: Collection[str] = (),
        rerun_at: int = 0,
    ) -> None:
        """Stored results of the keys in `rerun` are passed over, as are their dependants'."""
        self.trials: dict[str, Trial] = {}
        """Upstream trials come before those that need them."""
        self.needed: dict[str, Trial] = {}
        """Those that the chosen cells need."""
        self.results: dict[str, Result] = {}
        self.pruned: dict[str, Result] = {}
        self.doubted: dict[str, str] = {}
        """Trained, but in no table or search until their doubt is answered."""
        self._doubt = doubt
        self.failures: dict[str, Failure] = {}
        """Of this command only: an earlier failure is tried again."""
        self.trained: set[str] = set()
        self.endings = 0
        """Rises whenever a trial ends or is found."""
        self.repeated: Counter[str] = Counter()
        """By method, the steps that were trained again for lack of a state to go on from."""
        self.overrun = 0.0
        """The full trainings' worth of steps by which trials went past their pauses."""
        self.lineages = Lineages(store, reuse)
        self.damage: list[str] = []
        self.dependants: dict[str, list[Trial]] = defaultdict(list)
        self.reuse = reuse
        self.key = reuse.key
        self.rerun_keys, self.rerun_at = rerun, rerun_at
        self._store = store
        self.rerun_before = rerun_stamps(store)
        """What an unfinished `--rerun` has left, which `--same-results` calls off."""
        self._due = {} if reuse.same_results else self.rerun_before | dict.fromkeys(rerun, rerun_at)
        self._curves: dict[str, Curve] = {}
        self._changed: dict[str, Trial] = {}
        self._out: set[str] = set()
        self._followers: dict[str, list[Trial]] = defaultdict(list)
        self._alike: dict[str, list[Trial]] = defaultdict(list)
        """Each stage's trials, of any seed and any variant of the code."""
        self._stopped: dict[tuple[str, str, int], bool] = {}

    def want(self, wants: Iterable[Want], needed: bool) -> None:
        """Adds trials, and looks for them in the store. Only `needed` ones are ever trained."""
        new: list[Trial] = []
        for want in wants:
            trial = self._trial(want.recipe, want.seed, new)
            if needed:
                self._need(trial, want.rule, want.weights, 0)
        self.look_up(new)

    def look_up(self, trials: Sequence[Trial]) -> None:
        stored = self._store.each(self._stored, trials)
        for trial, result in zip(trials, stored, strict=True):
            own = self._due.get(trial.key, 0)
            trial.rerun = max([trial.rerun, own, *(need.rerun for need in trial.needs)])
            if result and result.rerun >= trial.rerun:
                trial.rerun = result.rerun
                self._keep(trial, result)

    def settle(self, key: str, outcome: Result | Failure) -> None:
        """Records how a trial from `take_ready` ended."""
        trial = self.trials[key]
        self._out.discard(key)
        if isinstance(outcome, Failure):
            self.failures[key] = outcome
            self._ended(trial)
            return
        shared, leader = self.lineages.leader(trial) or (0, None)
        before = max(self.paused_at(trial), shared if leader and leader.key in self.results else 0)
        if repeated := max(0, min(before, outcome.steps) - outcome.resumed_at):
            self.repeated[trial.recipe.method.name] += repeated
        if outcome.pauses and not trial.whole and (late := outcome.steps - self._end_of(trial)) > 0:
            self.overrun += late / (trial.recipe.steps or 1)
        self.trained.add(key)
        self._keep(trial, outcome)

    def give_back(self, key: str) -> None:
        """Makes a trial from `take_ready` ready again, if it is still missing."""
        self._out.discard(key)
        self._changed[key] = self.trials[key]

    def take_ready(self) -> list[Trial]:
        """The missing trials whose upstream ones are finished, each given out once."""
        changed, self._changed = self._changed, {}
        ready = [
            trial
            for trial in changed.values()
            if trial.key not in self._out
            and self.is_missing(trial)
            and all(need.key in self.results and not self.is_missing(need) for need in trial.needs)
            and not self._follows(trial)
        ]
        self._out.update(trial.key for trial in ready)
        return ready

    def is_missing(self, trial: Trial) -> bool:
        """Whether it is needed and has yet to be trained, by this command if it can."""
        if trial.key not in self.needed or trial.key in self.doubted or self.is_lost(trial.key):
            return False
        if result := self.results.get(trial.key):
            return (trial.weights and result.weights_dropped) or self._lacks_freed(trial, result)
        if trial.whole or trial.key not in self.pruned:
            return True
        asked = trial.key, self.pruned[trial.key].attempt, len(trial.rules)
        if asked not in self._stopped:
            self._stopped[asked] = all(self._is_met(rule, trial.key) for rule in trial.rules)
        return not self._stopped[asked]

    @property
    def is_in_doubt(self) -> bool:
        return any(key in self.needed for key in self.doubted)

    def paused_at(self, trial: Trial) -> int:
        paused = self.pruned.get(trial.key)
        return paused.steps if paused and paused.pauses else 0

    def share_left(self, trial: Trial) -> float:
        """Of a missing trial's work, the share that it is expected to do next."""
        if not (recipe := trial.recipe).steps:
            return 1
        end = self._end_of(trial)
        start = min(end - 1, max(self.paused_at(trial), self.shared_steps(trial)))
        return (recipe.work(end) - recipe.work(start)) / recipe.work()

    def shared_steps(self, trial: Trial) -> int:
        """Those that another of its line has trained for it, or will."""
        steps, leader = self.lineages.leader(trial) or (0, None)
        coming = steps if leader and self.is_missing(leader) else 0
        return max(
            [coming, *(starting_state.steps for starting_state in self.lineages.stored(trial))]
        )

    def value_at(self, pause: Pause, key: str) -> float | None:
        """The objective of a trial that has come as far as `pause`."""
        result = self.results.get(key) or self.pruned.get(key)
        seen = result.pauses.get(pause.steps, {}) if result else {}
        if result is None or result.steps < pause.steps or pause.objective.metric in seen:
            return seen.get(pause.objective.metric)
        return pause.value(self.curve(key) or [])

    def is_lost(self, key: str) -> bool:
        """Whether it failed, or cannot run because something upstream did."""
        if key in self.failures or not self.failures or key in self.results:
            return key in self.failures
        return any(self.is_lost(need.key) for need in self.trials[key].needs)

    def missing(self) -> list[Trial]:
        return [trial for trial in self.needed.values() if self.is_missing(trial)]

    def curve(self, key: str) -> Curve | None:
        """As far as the trial got."""
        result = self.results.get(key) or self.pruned.get(key)
        if result and result.attempt not in self._curves:
            self._curves[result.attempt] = self.reuse.curve(result)
        return self._curves[result.attempt] if result else None

    def downstream(self, key: str) -> list[str]:
        """`key`, and every trial that waits for it."""
        return [key, *(k for trial in self.dependants[key] for k in self.downstream(trial.key))]

    def _end_of(self, trial: Trial) -> int:
        """The step at which it is next expected to stop."""
        length = trial.recipe.steps or 0
        stops = (rule.steps if isinstance(rule, Pause) else length for rule in trial.rules)
        return length if trial.whole else max(stops)

    def _is_met(self, rule: Rule, key: str) -> bool:
        if isinstance(rule, Pause):
            return self.value_at(rule, key) is not None
        return rule.judge()(self.curve(key) or [])

    def _follows(self, trial: Trial) -> bool:
        """Whether it waits for a trial that has yet to end: for its starting state, or to learn
        whether it can serve in its place."""
        for first in self._firsts(trial):
            if first is not trial and self.is_missing(first):
                self._followers[first.key].append(trial)
                return True
        steps, leader = self.lineages.leader(trial) or (0, None)
        if leader is None or not self.is_missing(leader):
            return False
        if any(starting_state.steps >= steps for starting_state in self.lineages.stored(trial)):
            return False
        self._followers[leader.key].append(trial)
        return True

    def _like(self, trial: Trial) -> list[Trial]:
        alike = self._alike.get(trial.recipe.digest, ()) if trial.recipe.stage else ()
        return [other for other in alike if other.upstream == trial.upstream]

    def _firsts(self, trial: Trial) -> list[Trial]:
        """Of a stage: the first with its seed, and the first in its code if any seed may do."""
        like, recipe = self._like(trial), trial.recipe
        in_code = [one for one in like if one.recipe.code == recipe.code and recipe.may_ignore_seed]
        return [*[one for one in like if one.seed == trial.seed][:1], *in_code[:1]]

    def _share(self, trial: Trial, result: Result) -> None:
        """A stage's run takes the place of those yet to begin that would give the same."""
        begun = self._out | self.results.keys() | self.failures.keys() | self.doubted.keys()
        others = [
            other
            for other in self._like(trial)
            if other.key not in begun and (other.seed == trial.seed or not result.is_seeded)
            if self.reuse.would_serve(result, trial.recipe, other.recipe)
        ]
        for other in others:
            self._alike[trial.recipe.digest].remove(other)
            for dependant in self.dependants.pop(other.key, ()):
                dependant.needs = [trial if need is other else need for need in dependant.needs]
                dependant.rerun = max(dependant.rerun, trial.rerun)
                self.dependants[trial.key].append(dependant)
            for known in (self.trials, self.needed, self._changed):
                known.pop(other.key, None)
        self.reuse.share(result, self.trials)

    def _lacks_freed(self, trial: Trial, result: Result) -> bool:
        """Whether a trial that has yet to train may want what was freed of this one."""
        return (result.freed_weights or bool(result.freed_files)) and any(
            need is trial and (result.freed_files or name in waiting.recipe.needs_weights)
            for waiting in filter(self.is_missing, self.dependants[trial.key])
            for name, need in zip(waiting.recipe.needs, waiting.needs, strict=True)
        )

    def _trial(self, recipe: Recipe, seed: int, new: list[Trial]) -> Trial:
        key = self.key(recipe, seed)
        if key not in self.trials:
            seed = self.reuse.seed_of(key, seed)
            needs = [self._trial(need, seed, new) for need in recipe.needs.values()]
            self.trials[key] = Trial(key, recipe, seed, needs, self.reuse.unfinished_like(key))
            new.append(self.trials[key])
            self._alike[recipe.digest] += [self.trials[key]] * bool(recipe.stage)
            self.lineages.add(self.trials[key])
            for need in needs:
                self.dependants[need.key].append(self.trials[key])
        return self.trials[key]

    def _need(self, trial: Trial, rule: Rule | None, weights: bool, height: int) -> None:
        for name, need in zip(trial.recipe.needs, trial.needs, strict=True):
            self._need(need, None, name in trial.recipe.needs_weights, height + 1)
        trial.whole |= rule is None
        trial.rules += [rule] if rule else []
        trial.weights |= weights
        trial.height = max(trial.height, height)
        self.needed[trial.key] = self._changed[trial.key] = trial

    def _stored(self, trial: Trial) -> Result | None:
        if trial.recipe.missing:
            return None
        try:
            return self.reuse.result(trial.key, trial.seed)
        except Damaged as error:
            self.damage.append(str(error))
            return None

    def store_rereadings(self) -> None:
        for result in self.reuse.store_rereadings():
            for results in (r for r in (self.results, self.pruned) if result.key in r):
                results[result.key] = result

    def _keep(self, trial: Trial, result: Result) -> None:
        if doubt := self._doubt(result, trial):
            self.doubted[trial.key] = doubt
            self._ended(trial)
            return
        (self.pruned if result.pruned else self.results)[trial.key] = result
        if not result.pruned:
            self.pruned.pop(trial.key, None)
        if trial.key in self.trained and trial.recipe.stage:
            self._share(trial, result)
        self._ended(trial)

    def _ended(self, trial: Trial) -> None:
        self.endings += 1
        self.lineages.forget(trial)
        for changed in (trial, *self.dependants[trial.key], *self._followers.pop(trial.key, ())):
            self._changed[changed.key] = changed
