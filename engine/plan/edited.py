"""What has been edited since a sweep, as far as can be told without running the user's code."""

import os
from collections import defaultdict
from contextlib import chdir
from dataclasses import replace

from engine.method import InputError
from engine.method.edits import Code, edit_of
from engine.plan.decider import Decider
from engine.project.fingerprints import STORED
from engine.project.snapshot import Project
from engine.project.variants import variant_of
from engine.store import Result, Snapshot, Store


def edited_since(snapshot: Snapshot, store: Store) -> list[str]:
    """The files of its snapshots that a sweep's trials read, and that now differ here."""
    record, edited = snapshot.sweep, set[str]()
    if record.root is None or record.launch is None or not os.path.isdir(record.root):  # noqa: PTH112
        return []
    project = Project(record.root, os.path.normpath(f"{record.root}/{record.launch}"))
    keys: dict[Code, list[str]] = defaultdict(list)
    for cell in record.cells:
        own = keys[Code.of(cell.own)]
        own += (waiting := cell.trial_keys())
        while waiting := [need for key in waiting for need in record.trials[key].needs]:
            own += waiting
    for code, own in keys.items():
        results = [snapshot.results[key] for key in own if key in snapshot.results]
        try:
            edited |= _edited(_decider_for(code, project, store), results, project.launch)
        except (InputError, OSError):
            edited.add(code.label)
    return sorted(edited)


def _decider_for(code: Code, project: Project, store: Store) -> Decider:
    if not any(code):
        return Decider(project, store)
    with chdir(project.launch):
        variant, contents = variant_of(edit_of(code), replace(project, options={"include": ["*"]}))
    return Decider(replace(project, variants={code.label: variant}).of(code.label), store, contents)


def _edited(decider: Decider, results: list[Result], launch: str) -> set[str]:
    vouched, edited = {v.key: v.files for some in decider.vouches.values() for v in some}, set()
    for key, name in {(r.key * (r.key in vouched), r.reads) for r in results}:
        if name and (reads := decider.reads(name)) and (reads.code or reads.launch == "."):
            code = os.path.normpath(f"{launch}/{reads.code or '.'}")
            stored = {n: then for n, then in reads.files.items() if then.startswith(STORED)}
            changed = decider.changes.of_files(
                reads.model_copy(update={"files": stored}), code, True
            )
            news = changed.items() - vouched.get(key, {}).items()
            edited |= {decider.changes.shown(name, code) for name, _ in news}
    return edited
