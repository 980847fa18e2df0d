"""Which stored result serves a trial, and under which key a new one goes.

Code that declares no version is in no key, since only training shows what it reads. Each of its
results has a key of its own, which starts as the trial's base key does, and the first one whose
reads still hold is taken. So going back to earlier code finds the earlier results.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from engine.plan.changes import Changes
from engine.plan.project import Taken, take_snapshot
from engine.plan.recipes import Recipe, digest
from engine.spec import Sweep
from engine.store import Result, Store, SweepRecord
from engine.store.decisions import Vouch, read_vouches
from engine.store.sweeps import read_sweep
from engine.store.trials import Damaged, read_result, stored_keys

FIRST_SEARCH_SEED = 1_000_000

_STEM = 24


class Passed(NamedTuple):
    """A result that would serve but for these changed files, or else for its upstream."""

    result: Result
    changed: list[str]


class Reuse:
    def __init__(self, sweep: Sweep, store: Store, same_results: bool = False) -> None:
        """With `same_results`, no edit counts. `new_vouches` then has what the store must learn."""
        self.passed_over: dict[str, Passed] = {}
        """By the key that is trained in its place."""
        self.vouched: dict[str, tuple[str, list[str]]] = {}
        """For each key that is kept across an edit, who said so and what had changed."""
        self.new_vouches: list[Vouch] = []
        self.same_results = same_results
        self._sweep, self._store = sweep, store
        self._keys: dict[tuple[str, int], str] = {}
        self._unfinished: dict[str, list[str]] = {}
        self._read: dict[str, Result | None] = {}

    @cached_property
    def taken(self) -> Taken:
        return take_snapshot(self._sweep, self._store)

    @cached_property
    def changes(self) -> Changes:
        return Changes(self.taken.project, self._store)

    @cached_property
    def previous(self) -> SweepRecord | None:
        with suppress(Damaged):
            return read_sweep(self._store, self._sweep.name)
        return None

    def key(self, recipe: Recipe, seed: int) -> str:
        if recipe.missing or not (recipe.is_tracked or recipe.is_ordered):
            return recipe.key(seed)
        if (recipe.digest, seed) not in self._keys:
            self._keys[recipe.digest, seed] = self._choose(recipe, seed)
        return self._keys[recipe.digest, seed]

    def unfinished_like(self, key: str) -> list[str]:
        """Other keys of the same trial, whose checkpoints may still hold."""
        return self._unfinished.get(key, [])

    def result(self, key: str, seed: int) -> Result | None:
        """As the store has it. One that was read to choose its key is not read again at once."""
        return self._read.pop(key, None) or self._result(key, seed)

    def any_result(self, recipe: Recipe, seed: int) -> Result | None:
        """The one that serves, or else one that an edit has set aside."""
        passed = self.passed_over.get(key := self.key(recipe, seed))
        return passed.result if passed else self._look(key, seed)

    def holds(self, recipe: Recipe, key: str, seed: int) -> bool:
        """Whether the trial `key`, of `recipe`'s method, has a result that no edit has outdated."""
        if (result := self._look(key, seed)) is None or result.reads is None:
            return False
        hosts = result.placement["hosts"]
        is_declared = recipe.hooks.version is not None
        return is_declared or self.changes.since(result.reads, recipe.method, hosts) == {}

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
    def _vouches(self) -> dict[str, list[tuple[str, Vouch]]]:
        by_base = defaultdict(list)
        for vouches in read_vouches(self._store):
            for vouch in vouches.trials:
                by_base[vouch.base].append((vouches.owner, vouch))
        return by_base

    @cached_property
    def _earlier(self) -> dict[tuple[str, str, int], str]:
        trials = self.previous.trials if self.previous else {}
        return {(t.settings, t.data, t.seed): key for key, t in trials.items()}

    @cached_property
    def _code(self) -> str:
        return digest(self.taken.snapshot.files)

    def _choose(self, recipe: Recipe, seed: int) -> str:
        base = recipe.key(seed)
        upstream = {name: self.key(need, seed) for name, need in recipe.needs.items()}
        passed, unfinished, taken = [], [], set()
        for key in self._candidates(recipe, seed):
            if (result := self._look(key, seed)) is None:
                unfinished.append(key)
            elif (changed := self._changed(recipe, result, upstream)) is None:
                return key
            else:
                passed.append((result, changed))
                taken.add(key)
        for result, changed in passed if self.same_results else ():
            if changed:
                first = None if result.reads else recipe.first_key(seed)
                vouch = Vouch(base=base, key=result.key, files=changed, first_key=first)
                self.new_vouches.append(vouch)
                self.vouched[result.key] = "", self._shown(recipe, changed)
                return result.key
        key, tries = base, 0
        while recipe.is_tracked and (key == base or key in taken):
            key, tries = f"{base[:_STEM]}-{digest([self._code, upstream, tries])[:7]}", tries + 1
        self._unfinished[key] = [other for other in unfinished if other != key]
        if passed:
            self.passed_over[key] = Passed(passed[0][0], self._shown(recipe, passed[0][1]))
        return key

    def _candidates(self, recipe: Recipe, seed: int) -> Iterator[str]:
        """The one that the sweep had before comes first."""
        base = recipe.key(seed)
        keys = list(self._by_stem.get(base[:_STEM], ()))
        keys += [vouch.key for _, vouch in self._vouches.get(base, ())]
        earlier = self._earlier.get((recipe.settings_digest, recipe.data_digest, seed))
        if self.has_plain_keys and (first := recipe.first_key(seed))[:_STEM] in self._by_stem:
            keys.append(first)
        # A result without reads has another key after an edit, and only the record leads to it.
        if earlier and (earlier in keys or (recipe.is_tracked and "-" not in earlier)):
            keys.insert(0, earlier)
        return iter(dict.fromkeys(keys))

    def _changed(
        self, recipe: Recipe, result: Result, upstream: dict[str, str]
    ) -> dict[str, str] | None:
        """None if `result` serves. Nothing, if no one could vouch for it."""
        seed, is_declared = result.seed, recipe.hooks.version is not None
        vouches = [v for v in self._vouches.get(recipe.key(seed), ()) if v[1].key == result.key]
        if result.reads is None:
            needs = {name: need.first_key(seed) for name, need in recipe.needs.items()}
            first = recipe.first_key(seed)
            if result.key == first:
                return None if needs == upstream else {}
            theirs = {n: digest([d, seed]) for n, d in result.identity["needs"].items()}
            if theirs != upstream or (is_declared and result.version != recipe.version):
                return {}
            changed = {"@/": ""}
            vouches = [found for found in vouches if found[1].first_key == first]
        elif result.upstream != upstream or (
            result.key[:_STEM] != recipe.key(seed)[:_STEM]
            and digest(result.identity) != recipe.digest
        ):
            return {}
        elif is_declared:
            return None
        else:
            found = self.changes.since(result.reads, recipe.method, result.placement["hosts"])
            if not found:
                return {} if found is None else None
            changed = found
            vouches = [one for one in vouches if changed.items() <= one[1].files.items()]
        if not vouches:
            return changed
        self.vouched[result.key] = vouches[-1][0], self._shown(recipe, changed)
        return None

    def _shown(self, recipe: Recipe, changed: dict[str, str]) -> list[str]:
        if changed == {"@/": ""}:
            return [f"the code of {recipe.method.name}"]
        return sorted({self.changes.shown(name, recipe.method) for name in changed})
