"""The snapshots of a sweep's variants of the code."""

import time
from collections.abc import Collection, Iterator
from dataclasses import replace
from difflib import unified_diff
from pathlib import Path

from engine.method import InputError
from engine.method.command import Command
from engine.method.edits import Edit, File
from engine.project.snapshot import Project, StoredCode, Taken, Variant, take_snapshot
from engine.project.survey import SMALL_BYTES, is_cluster_text, patterns
from engine.spec import Sweep
from engine.store.code import name_of, packed

_MOST_LINES = 2000


def take_snapshots(sweep: Sweep, store: Path | None) -> Taken:
    """The working tree's, with a variant of its project for each `code:`."""
    taken = take_snapshot(sweep, store)
    project, contents, variants = taken.project, dict(taken.contents), {}
    for label, edit in {cell.edit.label: cell.edit for cell in sweep.cells if cell.edit}.items():
        _require_snapshot(project, "`code:`")
        variant, own = variant_of(_alone(edit, project) if sweep.spec.sides else edit, project)
        contents |= own
        files = replace(project, variants={label: variant}).of(label).stored
        parts = {
            "files": {path: code.name for path, code in files.items()},
            "executable": sorted(path for path, code in files.items() if code.mode & 0o100),
        }
        record = packed(taken.snapshot.model_copy(update=parts))
        contents[name := name_of(record)] = record
        variants[label] = variant._replace(snapshot=name)
    project = replace(project, variants=variants)
    for label, reference in {(c.code, r) for c in sweep.cells for r in c.references}:
        _check_rewritten(Command.of(reference), project.of(label))
    return Taken(project, taken.snapshot, contents)


def _alone(edit: Edit, project: Project) -> Edit:
    """Without the snapshot's untracked files, which are part of the edit that is compared."""
    starts = tuple(f"{path}/" for path in edit.untracked)
    paths = (f"{project.root}/{path}" for path in project.stored)
    gone = dict.fromkeys(path for path in paths if f"{path}/".startswith(starts))
    return edit._replace(files=gone | edit.files)


def variant_of(edit: Edit, project: Project) -> tuple[Variant, dict[str, bytes]]:
    """With the contents of its own files, by name."""
    files = sendable(edit, project.root, project.linked, project.options.get("include", ())).files
    stored, contents = {}, {}
    for path, file in files.items():
        if file and file.content is not None:
            contents[name := name_of(file.content)] = file.content
            stored[path[len(project.root) + 1 :]] = StoredCode(name, file.mode, time.time_ns())
    removed = [path for path, file in files.items() if file is None]
    unsent = [path for path, file in files.items() if file and file.content is None]
    return Variant(stored, removed, unsent, edit.commit or project.commit), contents


def sendable(edit: Edit, root: str, linked: Collection[str], include: Collection[str]) -> Edit:
    """Without the contents of what a snapshot leaves out, or a trial sees as the user has it."""
    wanted, links = patterns(list(include)), tuple(f"{path}/" for path in linked)

    def kept(path: str, file: File | None) -> File | None:
        inside = path.removeprefix(f"{root}/")
        if inside == path or f"{inside}/".startswith(links):
            return File(None)
        if file is None or file.content is None or wanted.match_file(inside):
            return file
        is_large = len(file.content) > SMALL_BYTES and not path.endswith(".py")
        is_private = "/." in f"/{inside}" or is_cluster_text(path, lambda: file.content or b"")
        return File(None) if is_large or is_private else file

    return edit._replace(files={path: kept(path, file) for path, file in edit.files.items()})


def diff_between(taken: Taken, baseline: str, variant: str) -> str:
    """Of the snapshots of two labels of `code:`."""
    old, new = (taken.project.of(label).stored for label in (baseline, variant))

    def lines(path: str) -> Iterator[str]:
        contents = [taken.contents[side[path].name] if path in side else b"" for side in (old, new)]
        names = [
            f"{m}/{path}" if path in side else "/dev/null"
            for m, side in zip("ab", (old, new), strict=True)
        ]
        if b"\0" in contents[0] + contents[1]:
            contents = [f"{len(one)} bytes, {name_of(one)[:8]}".encode() for one in contents]
        before, after = (one.decode(errors="replace").splitlines() for one in contents)
        return unified_diff(before, after, names[0], names[1], lineterm="")

    changed = (p for p in sorted(old | new) if old.get(p, " ")[0] != new.get(p, " ")[0])
    found = [line for path in changed for line in lines(path)]
    found[_MOST_LINES:] = [f"\\ {len(found) - _MOST_LINES} more lines"] * (len(found) > _MOST_LINES)
    return "".join(f"{line[:500]}\n" for line in found).encode(errors="replace").decode()


def _check_rewritten(command: Command | None, project: Project) -> None:
    for name in command.rewritten if command else ():
        _require_snapshot(project, f"putting settings into {name}")
        if (path := project.from_root(name)) not in project.stored:
            cure = "project.root" if path.startswith("..") else f"`project: {{include: [{path}]}}`"
            raise InputError(
                f"{name} gets each cell's values, so the snapshot needs it. Set {cure}."
            )


def _require_snapshot(project: Project, what: str) -> None:
    if project.in_place:
        raise InputError(
            f"{what} needs a snapshot, and {project.root} has none: it is shared, too large or a "
            "home folder."
        )
