"""The project that a sweep's trials run from: its root, and a snapshot of its files."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from engine.method import InputError
from engine.method.shipped import as_users, current_shipment, on_this_node
from engine.plan.survey import (
    MOST_UNSTORED,
    Survey,
    entries_under,
    git,
    git_root,
    is_ignored,
    is_no_project,
    is_own_output,
    survey,
)
from engine.spec import Spec, Sweep
from engine.spec.project import ProjectOptions
from engine.store import Store
from engine.store.code import CodeSnapshot, name_of, packed, write_contents
from engine.store.files import default_storage


class StoredCode(NamedTuple):
    name: str
    """Of its content in the store."""
    mode: int
    mtime_ns: int


@dataclass(frozen=True)
class Project:
    """Absolute paths are the user's, also on a cluster. Others start at the root."""

    root: str
    launch: str
    in_place: bool = True
    """If so, there is no snapshot, and all trials work in the launch folder."""
    stored: dict[str, StoredCode] = field(default_factory=dict)
    unstored: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    linked: list[str] = field(default_factory=list)
    shared: list[str] = field(default_factory=list)
    """Absolute. What trials read and write there is their own affair."""
    unlisted: list[str] = field(default_factory=list)
    """Absolute. The engine's own folders, which count in no listing."""
    data_root: str | None = None
    keep: list[str] | None = None
    lands: bool = False
    """Whether what a trial wrote also goes to the launch folder."""
    hands_on: bool = False
    """Whether a trial's folder starts with what its upstream trials wrote."""
    is_own: bool = False
    """False if all its methods are built in, and so touch none of its files."""
    makers: list[str] = field(default_factory=list)
    """The names of the sweep's methods."""
    snapshot: str | None = None
    commit: str | None = None


class Taken(NamedTuple):
    project: Project
    snapshot: CodeSnapshot
    contents: dict[str, bytes]
    """By name, the snapshot's own record included."""
    warning: str | None

    def save(self, store: Store) -> None:
        if self.contents:
            write_contents(store, self.contents)


class Found(NamedTuple):
    root: Path
    shared: list[Path]
    survey: Survey | None
    """None if trials run in place."""
    warning: str | None


def find_project(spec: Spec, others: Collection[Path]) -> Found:
    """`others` are the data root and the store, which are no part of it."""
    options, launch, shipment = _options(spec), Path.cwd(), current_shipment()
    root = on_this_node(shipment.project or as_users(str(launch))) if shipment else _root(spec)
    shared = [Path(os.path.normpath(root / Path(p).expanduser())) for p in options.shared or ()]
    if any(root.is_relative_to(folder) for folder in shared) or (shipment and not shipment.project):
        return Found(root, [f for f in shared if not root.is_relative_to(f)], None, None)
    if Path.home().resolve().is_relative_to(root):
        warning = (
            f"Warning: {root} is no project's folder, so trials run in place and share all their "
            "files. Launch from the project's own folder."
        )
        return Found(root, shared, None, warning)
    whole = shipment is not None
    others = [folder for folder in others if not next(folder.glob("*.py"), None)]  # a package
    found = survey(root, [*shared, *others], options.include or (), whole)
    return Found(root, shared, None if found.is_too_large else found, found.warning)


def commit_of(root: Path) -> str | None:
    if shipment := current_shipment():
        return shipment.commit
    return git(root, "rev-parse", "HEAD") if git_root(root) else None


def take_snapshot(sweep: Sweep, store: Store) -> Taken:
    """Files are read here and now. Nothing is written."""
    launch, options = Path.cwd(), _options(sweep.spec)
    data_root = sweep.data_root.resolve() if isinstance(sweep.data_root, Path) else None
    stores = [default_storage(launch), *([store.folder.resolve()] if store.folder else [])]
    is_own = not all(cell.method.is_built_in for cell in sweep.cells)
    found = Found(launch, [], None, None)
    if is_own:
        others = [*stores[bool(store.folder) :], *([data_root] if data_root else [])]
        found = find_project(sweep.spec, others)
    root, shipment = found.root, current_shipment()
    contents: dict[str, bytes] = {}
    snapshot, stored, files = CodeSnapshot(), {}, found.survey or Survey()
    executable = set(shipment.executable if shipment else ())
    for path, stat in files.stored.items():
        try:
            content = (root / path).read_bytes()
        except OSError:
            continue
        contents[name := name_of(content)] = content
        mode = 0o755 if stat.st_mode & 0o100 or path in executable else 0o644
        stored[path] = StoredCode(name, mode, stat.st_mtime_ns)
    if found.survey:
        snapshot = CodeSnapshot.model_construct(
            files={path: code.name for path, code in stored.items()},
            executable=sorted(path for path, code in stored.items() if code.mode & 0o100),
            unstored=_marks(found, stores),
        )
        contents[name := name_of(packed(snapshot))] = packed(snapshot)
    below = launch.relative_to(root).parts
    has_config = any(not (c.method.is_plain or c.method.is_built_in) for c in sweep.cells)
    # Scripts write to `runs/` too, as TensorBoard does by default, and each must have its own.
    linked = [path for path in files.linked if has_config or root / path not in stores]
    project = Project(
        root=as_users(str(root)),
        launch=as_users(str(launch)),
        in_place=found.survey is None,
        stored=stored,
        unstored=list(files.unstored),
        folders=files.folders,
        linked=linked,
        shared=[as_users(str(folder)) for folder in found.shared],
        unlisted=[as_users(str(folder)) for folder in stores],
        data_root=str(data_root) if data_root else None,
        keep=options.keep,
        lands=has_config and sweep.spec.project is None and shipment is None,
        hands_on=sweep.spec.project is None,
        is_own=is_own,
        makers=sweep.makers,
        snapshot=name if found.survey else None,
        commit=commit_of(root),
    )
    if found.survey and below and "/".join(below) not in files.folders:
        raise InputError(
            f"{launch} is shared, or no part of the project at {root}. Launch from there."
        )
    return Taken(project, snapshot, contents, found.warning)


def _marks(found: Found, stores: Collection[Path]) -> dict[str, str]:
    """The size and time of each file that is not stored, and of the first in each linked folder."""
    assert found.survey
    stats, start = dict(found.survey.unstored), len(f"{found.root}/")
    for folder in (found.root / path for path in found.survey.linked if "/." not in f"/{path}"):
        if not (folder in (*stores, *found.shared) or is_no_project(folder)):
            for entry in islice(entries_under(str(folder)), MOST_UNSTORED):
                with suppress(OSError):
                    stats |= {entry.path[start:]: entry.stat()} if entry.is_file() else {}
    return {
        path: f"{stat.st_size}:{stat.st_mtime_ns}"
        for path, stat in stats.items()
        if "/." not in f"/{path}" and not is_own_output(stat)
    }


def _options(spec: Spec) -> ProjectOptions:
    return ProjectOptions.model_validate(spec.plain().get("project", {}))


def _root(spec: Spec) -> Path:
    launch = Path.cwd()
    node = (spec.project or {}).get("root")
    if node is None or node.value is None:
        top = git_root(launch)
        is_fit = top and not Path.home().resolve().is_relative_to(top) and not is_ignored(launch)
        return top if top and is_fit else launch
    root = ((node.file.parent if node.file else launch) / Path(node.text).expanduser()).resolve()
    if not root.is_dir():
        raise node.error(f"project.root: there is no folder {root}. It is relative to this file.")
    if Path.home().resolve().is_relative_to(root):
        raise node.error(f"project.root: {root} holds your home folder. Name the project's own.")
    if not launch.is_relative_to(root):
        raise node.error(f"project.root is {root}. Launch the sweep from there, or from inside it.")
    return root
