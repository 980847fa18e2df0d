"""Whether a stored result serves, and why not. Nothing else decides that."""

import socket
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

from engine.migrations import reads as migration
from engine.plan.recipes import Recipe, digest
from engine.project.changes import Changed, Changes, code_folder, inputs_of
from engine.project.libraries import OWN
from engine.project.snapshot import Project
from engine.store import Result, Store
from engine.store.code import Reads, read_content, read_record
from engine.store.decisions import Vouch, read_vouches

_UNRECORDED = "<unrecorded>"
"""Stands for all the code of a result that recorded no reads."""


class Verdict(NamedTuple):
    serves: bool
    changed: Changed = {}  # noqa: RUF012
    """What a user would have to vouch for. If it does not serve and this is empty, no one can."""
    causes: list[str] = []  # noqa: RUF012
    """The same in words."""
    vouched_by: str = ""
    """`--same-results` or `version`, if it serves only through that."""
    libraries: Changed = {}  # noqa: RUF012
    """Those that have changed, where that alone retrains nothing."""


class Decider:
    def __init__(self, project: Project, store: Store, unstored: Mapping[str, bytes] = {}) -> None:
        """`unstored` has contents of the project's snapshots that the store may yet lack."""
        self._project, self._store, self._unstored = project, store, unstored
        self._variants = {project.code: self}
        self.changes = Changes(
            project, lambda name: unstored[name] if name in unstored else read_content(store, name)
        )
        self.reads = cache(partial(read_record, store, kind=Reads))
        self._found: dict[object, tuple[Changed, Changed]] = {}

    def of(self, recipe: Recipe) -> "Decider":
        """The one for its variant of the code."""
        if recipe.code not in self._variants:
            own = Decider(self._project.of(recipe.code), self._store, self._unstored)
            self._variants[recipe.code], own.reads = own, self.reads
        return self._variants[recipe.code]

    @cached_property
    def vouches(self) -> dict[str, list[Vouch]]:
        """By the key that is vouched for, and by the base key that it is to serve."""
        found = defaultdict(list)
        for vouch in (vouch for some in read_vouches(self._store) for vouch in some.trials):
            for key in {vouch.key, vouch.base}:
                found[key].append(vouch)
        return found

    def about(self, result: Result, recipe: Recipe, upstream: Mapping[str, str]) -> Verdict:
        """`upstream` has the keys of the trials that it would now be made from."""
        is_its = self._is_of(result, recipe, upstream)
        return self.about_inputs(result, recipe) if is_its else Verdict(False)

    def about_training(
        self, result: Result, recipe: Recipe, upstream: Mapping[str, str]
    ) -> Verdict:
        """Of a result whose key differs from `recipe`'s only in how it was read."""
        is_alike = result.reads and result.upstream == upstream and _has_its_workers(result, recipe)
        is_whole = recipe.is_declared or (result.reads and self.reads(result.reads))
        return self.about_inputs(result, recipe) if is_alike and is_whole else Verdict(False)

    def about_inputs(self, result: Result, recipe: Recipe) -> Verdict:
        """Of any result of `recipe`'s method."""
        is_declared = recipe.is_declared
        changed, libraries = self._changed(result, recipe)
        if not is_declared and result.reads and (reads := self.reads(result.reads)) and reads.code:
            changed, libraries = changed | libraries, {}
        if not (changed or libraries):
            return Verdict(True)
        verdict = Verdict(not changed, changed, self._shown(changed, recipe), "", libraries)
        code = code_folder(recipe.method)
        for key in dict.fromkeys((result.key, result.trained_as or result.key)):
            for vouch in self.vouches.get(key, ()):
                files = vouch.files | migration.restated(vouch.files, self.changes, code)
                needed = libraries if is_declared else changed
                if needed and needed.items() <= files.items():
                    covered = {} if libraries.items() <= files.items() else libraries
                    return self.vouched(verdict, recipe)._replace(libraries=covered)
                if not changed and libraries.items() <= files.items():
                    return self.vouched(verdict, recipe)
        if is_declared and _UNRECORDED not in changed:
            files = {name: now for name, now in changed.items() if name[0] in "./@"}
            return Verdict(True, changed, self._shown(files, recipe), "version", libraries)
        return verdict

    def vouched(self, verdict: Verdict, recipe: Recipe) -> Verdict:
        causes = self._shown(verdict.changed | verdict.libraries, recipe)
        return Verdict(True, verdict.changed, causes, "--same-results")

    def about_checkpoint(
        self, found: Mapping[str, Any], recipe: Recipe, upstream: Mapping[str, str]
    ) -> list[str]:
        """What has changed since it was saved. If nothing, it holds."""
        if "reads" not in found:
            return [f"the code of {recipe.method.name}"] * (not recipe.is_declared)
        is_here = found["host"] == socket.gethostname()
        changed = self.changes.of(Reads(**found["reads"]), code_folder(recipe.method), is_here)
        return self._shown(changed, recipe) or ["an upstream trial"] * (
            found["upstream"] != upstream
        )

    def libraries(self, result: Result) -> dict[str, dict[str, str]]:
        reads = self.reads(result.reads) if result.reads else None
        own = {name: release for name, release in result.libraries.items() if name != "engine"}
        return reads.libraries if reads and reads.code else {OWN: own}

    def unwatched(self, result: Result) -> str:
        return reads.unwatched if result.reads and (reads := self.reads(result.reads)) else ""

    def _is_of(self, result: Result, recipe: Recipe, upstream: Mapping[str, str]) -> bool:
        if not _has_its_workers(result, recipe):
            return False
        if result.reads is None:
            theirs = {n: digest([d, result.seed]) for n, d in result.identity["needs"].items()}
            return theirs == upstream and (recipe.is_tracked or result.version == recipe.version)
        is_same = result.key[:24] == recipe.key(result.seed)[:24]
        is_same = is_same or digest(result.identity) == recipe.digest
        is_whole = recipe.is_declared or self.reads(result.reads) is not None
        return is_same and is_whole and result.upstream == upstream

    def _changed(self, result: Result, recipe: Recipe) -> tuple[Changed, Changed]:
        """Libraries come apart."""
        is_here = socket.gethostname() in result.placement.get("hosts", ())
        is_unknown = not result.reads and (
            recipe.is_tracked or result.key != recipe.key(result.seed)
        )
        versions = *result.libraries.items(), *result.variables.items()
        memo = result.reads, recipe.method.reference, is_here, is_unknown, versions
        if memo not in self._found:
            code, reads = code_folder(recipe.method), result.reads and self.reads(result.reads)
            changed = {_UNRECORDED: digest(inputs_of(self._project))} if is_unknown else {}
            if reads and not reads.code:
                reads = migration.carried_over(reads, result, self.changes, self._project, code)
            if reads:
                changed = self.changes.of(reads.model_copy(update={"libraries": {}}), code, is_here)
            is_complete = bool(is_here and reads and reads.code)
            libraries = self.changes.of_libraries(self.libraries(result), is_complete)
            self._found[memo] = changed, libraries
        return self._found[memo]

    def _shown(self, changed: Changed, recipe: Recipe) -> list[str]:
        if _UNRECORDED in changed:
            return [f"engine's record of what {recipe.method.name} reads"]
        return sorted({self.changes.shown(name, code_folder(recipe.method)) for name in changed})


def _has_its_workers(result: Result, recipe: Recipe) -> bool:
    return not recipe.method.command or result.placement["world_size"] == recipe.workers
