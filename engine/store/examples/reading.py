"""The scores that a table's trials left in the store."""

import posixpath
import tempfile
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from engine.store.examples.files import Scores, Unreadable, parse, scores_of
from engine.store.files import Store
from engine.store.kept import fetch_kept
from engine.store.records import Result
from engine.store.trials import Damaged, output_names, read_output

_latest: dict[tuple[str, str, str], Scores] = {}
"""A sweep in progress asks for the same again every few seconds."""


def read_scores(store: Store, results: Sequence[Result], name: str) -> dict[str, Scores | str]:
    """By trial: its scores, or what is wrong with them."""

    def read(result: Result) -> Scores | str:
        try:
            return _latest.get((result.key, result.attempt, name)) or _read(store, result, name)
        except Damaged:
            return "is damaged in the store"
        except Unreadable as fault:
            return str(fault)

    found = list(zip(results, store.each(read, results), strict=True))
    _latest.clear()
    _latest.update({(r.key, r.attempt, name): own for r, own in found if isinstance(own, Scores)})
    return {result.key: own for result, own in found}


def _read(store: Store, result: Result, name: str) -> Scores:
    if name in output_names(result):
        return scores_of(read_output(store, result, name))
    paths = _matching(result.kept, name)
    if len(paths) > 1:
        raise Unreadable("matches several files")
    if not paths:
        if _matching(result.freed_files, name):
            raise Unreadable("is no longer in the store")
        raise Unreadable("is not among the kept files or the outputs")
    with tempfile.TemporaryDirectory() as folder:
        fetch_kept(store, result.key, {Path(folder, "scores"): result.kept[paths[0]]})
        return parse(paths[0], Path(folder, "scores").read_bytes())


def _matching(paths: Iterable[str], name: str) -> list[str]:
    name = posixpath.normpath(name)
    return [path for path in paths if path == name or fnmatchcase(path, name)]
