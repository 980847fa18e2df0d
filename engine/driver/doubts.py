"""What a reader of the table should know: results that are reused though something has changed."""

import os
import platform
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from rich.filesize import decimal

from engine.driver.twins import twin_warnings
from engine.method.made import Made
from engine.method.shipped import current_shipment, locate
from engine.plan.changes import listed
from engine.plan.code import is_spec
from engine.plan.plan import Plan
from engine.plan.recipes import Recipe
from engine.store import Result, Store
from engine.store.code import CodeSnapshot, read_record
from engine.worker.startup.engine_watch import mark_of

LARGE_DOWNLOAD_BYTES = 10_000_000

_NOT_DATA = (".py", ".pyi", ".ipynb", ".md", ".rst", ".tex", ".html", ".pdf", ".log", ".out", ".sh")

Finished = list[tuple[Recipe, Result]]


class Doubts:
    def __init__(self, plan: Plan, store: Store) -> None:
        self._plan, self._store, self._reuse = plan, store, plan.ledger.reuse
        self._unread: dict[tuple[str, str], list[str]] = {}
        self._installed = cache(_installed)

    def sentences(self) -> list[str]:
        ledger = self._plan.ledger
        finished = [(ledger.trials[key].recipe, result) for key, result in ledger.results.items()]
        alike: dict[object, Finished] = defaultdict(list)
        for recipe, result in finished:
            facts = result.reads, result.snapshot, result.code_digest, result.key in ledger.trained
            loaded = *result.libraries.items(), *result.variables.items()
            vouch = self._reuse.vouched.get(result.key)
            alike[recipe.method.reference, facts, loaded, repr(vouch)].append((recipe, result))
        counts: Counter[str] = Counter()
        for group in alike.values():
            counts.update(dict.fromkeys(self._about(*group[0]), len(group)))
        told = (text.replace("\0", f"{n} trial{'s' * (n > 1)}") for text, n in counts.items())
        return [
            *told,
            *self._exchanges([result for _, result in finished]),
            *twin_warnings(self._plan),
        ]

    def _about(self, recipe: Recipe, result: Result) -> Iterator[str]:
        """A NUL stands for the number of trials."""
        method, is_new = recipe.method, result.key in self._plan.ledger.trained
        under_version = f"reused under its version {result.version}."
        if vouch := self._reuse.vouched.get(result.key):
            yield f"Kept by --same-results across an edit of {listed(vouch[1])}: \0."
        elif result.reads:
            changed = self._reuse.changes.since(result.reads, method, result.placement["hosts"])
            names = listed(sorted({self._reuse.changes.shown(n, method) for n in changed or ()}))
            if names and is_new:
                yield f"Warning: {names} changed during the sweep, after being read by \0."
            elif names:
                yield f"{names} changed after \0 of {method.name}, {under_version}"
        elif result.code_digest not in ("", recipe.code_digest()):
            yield f"The code of {method.name} changed after \0, {under_version}"
        if is_new:
            return
        upgraded = [
            f"{name} {then} (now {now})"
            for name, then in result.libraries.items()
            if (now := self._installed(name)) and now.partition("+")[0] != then.partition("+")[0]
        ]
        if upgraded:
            yield f"Reused from other libraries: \0 with {listed(upgraded, 8)}."
        passed = self._plan.sweep.options.pass_env or ()
        if variables := [
            name
            for name, mark in result.variables.items()
            if (name in passed or not current_shipment())  # a head's are not its workers'
            and mark != mark_of(name, os.environ.get(name))
        ]:
            yield f"Reused with another value of the environment variable {listed(variables)}: \0."
        if unread := self._changed_and_unread(recipe, result):
            yield (
                f"{listed(unread)} changed after \0 with no recorded read of it. If native code "
                "reads it, add --rerun."
            )

    def _changed_and_unread(self, recipe: Recipe, result: Result) -> list[str]:
        if not (result.snapshot and result.reads) or recipe.method.is_built_in:
            return []
        project, now = self._reuse.taken[:2]
        memo = result.snapshot, result.reads
        if memo not in self._unread and project.snapshot not in (None, result.snapshot):
            then = read_record(self._store, result.snapshot, CodeSnapshot) or CodeSnapshot()
            old, new, made = (
                then.unstored | then.files,
                now.unstored | now.files,
                Made(project.makers),
            )
            read = self._reuse.changes.paths_read(result.reads, recipe.method)
            paths = (f"{project.root}/{p}" for p in old if new.get(p, old[p]) != old[p])
            self._unread[memo] = [
                os.path.relpath(path, project.launch)
                for path in paths
                if not (path.endswith(_NOT_DATA) or path in read or path in made)
                and not is_spec(locate(Path(path)))
            ]
        return self._unread.get(memo, [])

    def _exchanges(self, results: Sequence[Result]) -> Iterator[str]:
        users: dict[str, list[str]] = defaultdict(list)
        for result in results:
            for path, how in result.exchanged.items():
                users[path].append(how)
        if not users:
            return
        if paths := [path for path, hows in users.items() if "skipped" in hows]:
            yield (
                f"Warning: os.walk or rglob passed over {listed(paths)}, which is a link in a "
                "trial's folder. If its files are wanted, start from it, or follow links."
            )
        users = {path: hows for path, hows in users.items() if "skipped" not in hows}
        shared = tuple(f"{folder}/" for folder in self._reuse.taken.project.shared)
        users = {path: hows for path, hows in users.items() if not path.startswith(shared)}
        if paths := [p for p, hows in users.items() if len(hows) > 1 and "r" in "".join(hows)]:
            yield (
                f"Warning: trials may have read what another wrote, in {listed(paths)}. If each "
                "needs its own, write it under run.dir. If it is a cache, name its folder in "
                "project.shared."
            )
        if paths := [path for path, hows in users.items() if "left" in hows]:
            yield (
                f"Warning: trials read {listed(paths)}, which an earlier trial left in the launch "
                "folder. If it is no input, remove it and add --rerun. If it is a cache, "
                "name its folder in project.shared."
            )


def download_advice(results: Sequence[Result]) -> str | None:
    """If every one of these trials wrote the same large files."""
    if len(results) < 2:
        return None
    sizes = ({(path, kept.size) for path, kept in result.kept.items()} for result in results)
    folders: Counter[str] = Counter()
    for path, size in set.intersection(*sizes):
        if "/" in path and not path.endswith((".pt", ".pth", ".ckpt")):
            folders[path.partition("/")[0]] += size
    if not folders or (largest := folders.most_common(1)[0])[1] < LARGE_DOWNLOAD_BYTES:
        return None
    return (
        f"Every trial wrote the same {decimal(largest[1])} in {largest[0]}/. If that is a "
        f"download, have them share it: `project: {{shared: [{largest[0]}]}}`."
    )


def _installed(library: str) -> str | None:
    try:
        return platform.python_version() if library == "python" else version(library)
    except PackageNotFoundError:
        return None
