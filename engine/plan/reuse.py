"""Which stored result serves a trial, and under which key a new one goes.

Code that declares no version is in no key, since only training shows what it reads. Each of its
results has a key of its own, which starts as the trial's base key does, and the first one whose
reads still hold is taken. So going back to earlier code finds the earlier results.
"""

from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from engine.method.run import Curve
from engine.plan.decider import Decider, Verdict
from engine.plan.recipes import Recipe, digest
from engine.plan.rereading import Reread, digests_like, readings_of, reread, store_reread
from engine.project.fingerprints import CHANGING
from engine.project.snapshot import Taken
from engine.project.variants import take_snapshots
from engine.spec import Sweep
from engine.store import Result, Store, SweepRecord
from engine.store.decisions import Vouch, rerun_stamps
from engine.store.sweeps import read_sweep, sweep_names
from engine.store.trials import Damaged, read_curve, read_result, stored_keys

FIRST_SEARCH_SEED = 1_000_000

_STEM = 24


class Passed(NamedTuple):
    """A result that would serve but for these changes, or else for its upstream."""

    result: Result
    changed: list[str]


class Reuse:
    def __init__(
        self, sweep: Sweep, store: Store, same_results: bool = False, taken: Taken | None = None
    ) -> None:
        """With `same_results`, no edit counts. `new_vouches` then has what the store must learn."""
        self.passed_over: dict[str, Passed] = {}
        """By the key that is trained in its place."""
        self.verdicts: dict[str, Verdict] = {}
        """Of the results that serve although something has changed."""
        self.reread: dict[str, Reread] = {}
        self._unstored: dict[str, Reread] = {}
        self._alike: dict[str, list[str]] = {}
        self._may_write = False
        self.new_vouches: list[Vouch] = []
        self.same_results = same_results
        self._sweep, self._store, self._taken = sweep, store, taken
        self._keys: dict[tuple[str, int], str] = {}
        self._seeds: dict[str, int] = {}
        self._code: dict[str, str] = {}
        self._unfinished: dict[str, list[str]] = {}
        self._read: dict[str, Result | None] = {}

    @cached_property
    def taken(self) -> Taken:
        return self._taken or take_snapshots(self._sweep, self._store.folder)

    @cached_property
    def decider(self) -> Decider:
        return Decider(self.taken.project, self._store, self.taken.contents)

    @cached_property
    def previous(self) -> SweepRecord | None:
        with suppress(Damaged):
            return read_sweep(self._store, self._sweep.name)
        return None

    def key(self, recipe: Recipe, seed: int) -> str:
        seed = recipe.seed_for(seed)
        if recipe.missing:
            return recipe.key(seed)
        if (memo := (recipe.distinct, seed)) not in self._keys:
            upstream = {name: self.key(need, seed) for name, need in recipe.needs.items()}
            shared = recipe.may_ignore_seed and self._unseeded(recipe, upstream)
            self._keys[memo] = shared or self._choose(recipe, seed, upstream)
            self._seeds.setdefault(self._keys[memo], seed)
        return self._keys[memo]

    def seed_of(self, key: str, asked: int) -> int:
        """A stage's trial may serve other seeds than its own."""
        return self._seeds.get(key, asked)

    def would_serve(self, result: Result, own: Recipe, other: Recipe) -> bool:
        """Whether what has just been trained in one variant of the code holds in the other."""
        return own.code == other.code or self.decider.of(other).about_inputs(result, other).serves

    def share(self, result: Result, known: Container[str]) -> None:
        """A stage's new result may serve other seeds and variants. Only `known` keys stay."""
        self._read[result.key] = result
        if result.key not in (keys := self._by_stem[result.key[:_STEM]]):
            keys.append(result.key)
        self._keys = {memo: key for memo, key in self._keys.items() if key in known}

    def unfinished_like(self, key: str) -> list[str]:
        """Other keys of the same trial, whose checkpoints may still hold."""
        return self._unfinished.get(key, [])

    def result(self, key: str, seed: int) -> Result | None:
        """As the store has it. One that was read to choose its key is not read again at once."""
        if key in self._unstored:
            return self._unstored[key].result
        return self._read.pop(key, None) or self._result(key, seed)

    def curve(self, result: Result) -> Curve:
        found = self._unstored.get(result.key)
        return found.curve if found else read_curve(self._store, result)

    def store_rereadings(self) -> list[Result]:
        """Those so far, and from now on each at once."""
        unstored, self._unstored, self._may_write = self._unstored, {}, True
        return [store_reread(self._store, found) for found in unstored.values()]

    def any_result(self, recipe: Recipe, seed: int) -> Result | None:
        """The one that serves, or else one that an edit has set aside."""
        passed = self.passed_over.get(key := self.key(recipe, seed))
        return passed.result if passed else self._look(key, seed)

    def holds(self, recipe: Recipe, key: str, seed: int) -> bool:
        """Whether the trial `key`, of `recipe`'s method, has a result that no edit has outdated."""
        result = self._look(key, seed)
        verdict = result and result.reads and self.decider.of(recipe).about_inputs(result, recipe)
        return bool(verdict and verdict.serves and not verdict.libraries)

    def _result(self, key: str, seed: int) -> Result | None:
        result = read_result(self._store, key)
        if seed >= FIRST_SEARCH_SEED:  # no other is ever pruned
            pruned = read_result(self._store, key, pruned=True)
            return pruned if pruned and (not result or pruned.rerun > result.rerun) else result
        return result

    def _look(self, key: str, seed: int) -> Result | None:
        if key not in self._read:
            self._read[key] = None
            with suppress(Damaged):
                self._read[key] = self._result(key, seed)
        return self._read[key]

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        by_stem = defaultdict(list)
        for key in sorted(stored_keys(self._store)):
            by_stem[key[:_STEM]].append(key)
        trials = self.previous.trials if self.previous else {}
        self._store.each(lambda key: self._look(key, trials[key].seed), trials)  # all at once
        return by_stem

    @cached_property
    def has_plain_keys(self) -> bool:
        return any("-" not in key for keys in self._by_stem.values() for key in keys)

    @cached_property
    def _earlier(self) -> dict[tuple[str, str, int], str]:
        trials = self.previous.trials if self.previous else {}
        return {(t.settings, t.data, t.seed): key for key, t in trials.items()}

    def _code_of(self, recipe: Recipe) -> str:
        if recipe.code not in self._code:
            project = self.taken.project.of(recipe.code)
            unsent = {p: recipe.code for p, mark in project.edited.items() if mark == CHANGING}
            files = {path: code.name for path, code in project.stored.items()}
            self._code[recipe.code] = digest(files | unsent)
        return self._code[recipe.code]

    def _is_own(self, recipe: Recipe, result: Result) -> bool:
        """Whether it was of this variant of the code. No edit has outdated another's."""
        earlier = self._earlier.get((recipe.settings_digest, recipe.data_digest, result.seed))
        return result.code == recipe.code or result.key == earlier

    def _unseeded(self, recipe: Recipe, upstream: dict[str, str]) -> str | None:
        """The key of a stage's result that serves every seed."""
        for seed in dict.fromkeys(
            map(recipe.seed_for, (self._sweep.seeds[0], FIRST_SEARCH_SEED, 0))
        ):
            found = (self._look(key, seed) for key in self._candidates(recipe, seed))
            for result in (result for result in found if result and not result.is_seeded):
                verdict = self.decider.of(recipe).about(result, recipe, upstream)
                is_vouched = self.same_results and verdict.changed and self._is_own(recipe, result)
                if verdict.serves or is_vouched:
                    self._seeds[result.key] = result.seed
                    return self._take(recipe, result, verdict)
        return None

    def _choose(self, recipe: Recipe, seed: int, upstream: dict[str, str]) -> str:
        base, decider = recipe.key(seed), self.decider.of(recipe)
        earlier = self.previous.trials if self.previous else {}
        verdicts, unfinished, taken = [], [], set()
        for key in self._candidates(recipe, seed):
            if (result := self._look(key, seed)) is None:
                is_anothers = key in earlier and earlier[key].settings != recipe.settings_digest
                unfinished += [key] * (not is_anothers)
                continue
            if (verdict := decider.about(result, recipe, upstream)).serves:
                return self._take(recipe, result, verdict)
            verdicts += [(result, verdict)] * self._is_own(recipe, result)
            taken.add(key)
        for result, verdict in verdicts if self.same_results else ():
            if verdict.changed:
                return self._take(recipe, result, verdict)
        key, tries = base, 0
        while recipe.is_tracked and (key == base or key in taken):
            key, tries = (
                f"{base[:_STEM]}-{digest([self._code_of(recipe), upstream, tries])[:7]}",
                tries + 1,
            )
        for result in self._read_otherwise(recipe, seed):
            verdict = decider.about_training(result, recipe, upstream)
            if not (verdict.serves or self._is_own(recipe, result)):
                continue
            if not (verdict.serves or (self.same_results and verdict.changed)):
                verdicts += [(result, verdict)] * bool(verdict.changed)
            elif found := reread(self._store, result, recipe, key, self._sweep.options.log_models):
                self.reread[key] = self._unstored[key] = found
                self.store_rereadings() if self._may_write else None
                return self._take(recipe, found.result, verdict)
        self._unfinished[key] = [other for other in unfinished if other != key]
        if verdicts:
            self.passed_over[key] = Passed(verdicts[0][0], verdicts[0][1].causes)
        return key

    def _read_otherwise(self, recipe: Recipe, seed: int) -> Iterator[Result]:
        """The latest first, and what trained before other readings of it."""
        if recipe.digest not in self._alike:
            self._alike[recipe.digest] = digests_like(recipe, self._ways)
        stems = (digest([one, seed])[:_STEM] for one in self._alike[recipe.digest])
        found = (self._look(key, seed) for stem in stems for key in self._by_stem.get(stem, ()))
        results = (r for r in found if r and r.rerun >= self._reruns.get(r.key, 0))
        return iter(
            sorted(results, key=lambda r: (r.pruned, -r.rerun, -r.finished_at, bool(r.trained_as)))
        )

    @cached_property
    def _ways(self) -> list[dict[str, Any]]:
        """In which any sweep on the store has had its trials read."""
        ways = []
        for name in sweep_names(self._store) if self._by_stem else ():
            with suppress(Damaged):
                is_own = name == self._sweep.name
                record = self.previous if is_own else read_sweep(self._store, name)
                ways += readings_of(record) if record else []
        return list({digest(way): way for way in ways}.values())

    @cached_property
    def _reruns(self) -> dict[str, int]:
        return rerun_stamps(self._store)

    def _take(self, recipe: Recipe, result: Result, verdict: Verdict) -> str:
        if self.same_results and (verdict.libraries or not verdict.serves):
            files = verdict.changed | verdict.libraries
            self.new_vouches.append(
                Vouch(base=recipe.key(result.seed), key=result.key, files=files)
            )
            verdict = self.decider.vouched(verdict, recipe)
        if verdict.causes or verdict.libraries:
            self.verdicts[result.key] = verdict
        return result.key

    def _candidates(self, recipe: Recipe, seed: int) -> Iterator[str]:
        """The one that the sweep had before comes first, and then those of its own variant."""
        base = recipe.key(seed)
        keys = list(self._by_stem.get(base[:_STEM], ()))
        if keys[1:]:
            keys.sort(key=lambda key: getattr(self._look(key, seed), "code", "") != recipe.code)
        keys += [vouch.key for vouch in self.decider.vouches.get(base, ())]
        earlier = self._earlier.get((recipe.settings_digest, recipe.data_digest, seed))
        # Only the record leads to a result whose key has a digest of its code.
        if earlier and (
            earlier in keys or ("-" not in earlier and self._has_no_reads(earlier, seed))
        ):
            keys.insert(0, earlier)
        return iter(dict.fromkeys(keys))

    def _has_no_reads(self, key: str, seed: int) -> bool:
        return bool((result := self._look(key, seed)) and result.reads is None)
