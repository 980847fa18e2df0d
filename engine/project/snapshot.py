"""The project that a sweep's trials run from: its root, and a snapshot of its files."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from engine.method import InputError
from engine.method.made import Made
from engine.method.shipped import as_users, current_shipment, on_this_node
from engine.project import fingerprints as prints
from engine.project.survey import (
    Survey,
    Wishes,
    git,
    git_root,
    is_ignored,
    is_own_output,
    survey,
)
from engine.project.variables import marks_of
from engine.spec import Spec, Sweep
from engine.spec.project import ProjectOptions
from engine.store.code import CodeSnapshot, name_of, packed
from engine.store.files import STORE_PARTS, default_storage

THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
PYTHON_SETTINGS = {"PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1"}
"""Every trial is given these, whatever the user's shell has."""

_OF_TOOLS = re.compile(r"(^|/)\.(git|idea|vscode|\w+_cache)(/|$)|\.sw.$")


class StoredCode(NamedTuple):
    name: str
    """Of its content in the store."""
    mode: int
    mtime_ns: int


class Variant(NamedTuple):
    """How a `code:` differs from the working tree."""

    stored: dict[str, StoredCode]
    removed: list[str]
    unsent: list[str]
    """These two are absolute. Trials have the working tree's unsent files, and must use none."""
    commit: str | None
    snapshot: str | None = None


@dataclass(frozen=True)
class Project:
    """Absolute paths are the user's, also on a cluster. Others start at the root."""

    root: str
    launch: str
    in_place: bool = True
    """If so, there is no snapshot, and all trials work in the launch folder."""
    stored: dict[str, StoredCode] = field(default_factory=dict)
    unstored: list[str] = field(default_factory=list)
    unstored_mark: str = ""
    """Changes with any of them, and with what looks like a report but lies in a folder."""
    folders: list[str] = field(default_factory=list)
    linked: list[str] = field(default_factory=list)
    large: list[str] = field(default_factory=list)
    """The folders that are too large to copy, and not shared. The root itself is ""."""
    shared: list[str] = field(default_factory=list)
    private: list[str] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)
    """These three are absolute. The last has the store's own parts, which count in no listing."""
    data_root: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    """The spec's `project:`."""
    is_own: bool = False
    """False if all its methods are built in, and so touch none of its files."""
    makers: list[str] = field(default_factory=list)
    """The names of the sweep's methods."""
    variables: dict[str, str] = field(default_factory=dict)
    """The mark of each that was set at the launch, and may count."""
    snapshot: str | None = None
    commit: str | None = None
    variants: dict[str, Variant] = field(default_factory=dict)
    code: str = ""
    edited: dict[str, str] = field(default_factory=dict)
    """Of a variant, its label and the fingerprint of each absolute path that it changes."""

    def of(self, code: str) -> "Project":
        """As the variant with that label has it."""
        if code == self.code:
            return self
        variant, start = self.variants[code], f"{self.root}/"
        gone = {path.removeprefix(start) for path in variant.removed} | {*variant.stored}
        new = (str(folder) for path in variant.stored for folder in Path(path).parents[-2::-1])
        return replace(
            self,
            stored={p: one for p, one in self.stored.items() if p not in gone} | variant.stored,
            unstored=[path for path in self.unstored if path not in gone],
            folders=[path for path in dict.fromkeys([*self.folders, *new]) if path not in gone],
            snapshot=variant.snapshot,
            commit=variant.commit,
            variants={},
            code=code,
            edited=dict.fromkeys(variant.removed, prints.ABSENT)
            | dict.fromkeys(variant.unsent, prints.CHANGING)
            | {start + path: prints.STORED + one.name for path, one in variant.stored.items()},
        )

    def from_root(self, path: str) -> str:
        """Of a path from the launch folder."""
        return os.path.relpath(Path(self.launch, path), self.root)

    def edits_at(self, path: str) -> bool:
        """Whether `path` holds something that the variant changes, or lies in such a thing."""
        return any(one.startswith(f"{path}/") or path.startswith(f"{one}/") for one in self.edited)

    def is_shared(self, path: str) -> bool:
        return any(f"{path}/".startswith(f"{shared.rstrip('/')}/") for shared in self.shared)


class Taken(NamedTuple):
    project: Project
    snapshot: CodeSnapshot
    contents: dict[str, bytes]
    """By name, the snapshot's own record included."""


class Found(NamedTuple):
    root: Path
    shared: list[str]
    private: list[str]
    survey: Survey | None
    """None if trials run in place."""

    def contents(self) -> dict[str, bytes]:
        """Of the snapshot's files, by path from the root."""
        contents = {}
        for path in self.survey.stored if self.survey else ():
            try:
                contents[path] = (self.root / path).read_bytes()
            except OSError:
                continue
        return contents


def find_project(spec: Spec, data_root: Path | None, stores: Collection[Path]) -> Found:
    options, launch, shipment = _options(spec), Path.cwd(), current_shipment()
    root = on_this_node(shipment.project or as_users(str(launch))) if shipment else _root(spec)
    shared, private = _paths(root, options.shared), _paths(root, options.private)
    for path in private:
        if not path.startswith(f"{root}/") or any(Path(path).is_relative_to(s) for s in shared):
            raise (spec.project or {})["private"].error(
                f"project.private: {as_users(path)} must lie inside the project, and in nothing "
                "that is shared."
            )
    in_place = any(map(root.is_relative_to, shared)) or (shipment and not shipment.project)
    if in_place or Path.home().resolve().is_relative_to(root):
        return Found(root, shared, private, None)
    is_package = data_root and next(data_root.glob("*.py"), None)
    linked = [*shared, *([str(data_root)] if data_root and not is_package else [])]
    wishes = Wishes(linked, private, [*map(str, stores)], options.include or (), bool(shipment))
    found = survey(root, wishes)
    return Found(root, shared, private, None if found.is_too_large else found)


def commit_of(root: Path) -> str | None:
    if shipment := current_shipment():
        return shipment.commit
    return git(root, "rev-parse", "HEAD") if git_root(root) else None


def take_snapshot(sweep: Sweep, store: Path | None) -> Taken:
    """Files are read here and now. Nothing is written. `store` is its folder, if it has one."""
    launch, options, shipment = Path.cwd(), _options(sweep.spec), current_shipment()
    data_root = sweep.data_root.resolve() if isinstance(sweep.data_root, Path) else None
    stores = [default_storage(launch), *([store.resolve()] if store else [])]
    is_own = not all(cell.method.is_built_in for cell in sweep.cells)
    found = find_project(sweep.spec, data_root, stores) if is_own else Found(launch, [], [], None)
    root, files = found.root, found.survey or Survey()
    below = launch.relative_to(root).parts
    if found.survey and below and "/".join(below) not in files.folders:
        raise InputError(
            f"{launch} is shared, or no part of the project at {root}. Launch from there."
        )
    contents, stored = {}, {}
    executable = set(shipment.executable if shipment else ())
    for path, content in found.contents().items():
        contents[name := name_of(content)] = content
        mode = 0o755 if files.stored[path].st_mode & 0o100 or path in executable else 0o644
        stored[path] = StoredCode(name, mode, files.stored[path].st_mtime_ns)
    snapshot = CodeSnapshot.model_construct(
        files={path: code.name for path, code in stored.items()},
        executable=sorted(path for path, code in stored.items() if code.mode & 0o100),
        unstored={
            path: f"{stat.st_size}:{stat.st_mtime_ns}"
            for path, stat in files.unstored.items()
            if "/." not in f"/{path}" and not is_own_output(stat)
        },
    )
    if found.survey:
        contents[name := name_of(packed(snapshot))] = packed(snapshot)
    parts = [f"{folder}/{part}" for folder in stores for part in STORE_PARTS]
    if all(cell.method.is_plain or cell.method.is_built_in for cell in sweep.cells):
        _hide_stores(files, root, stores, parts)
    is_exposed = is_own and not (found.survey or any(map(root.is_relative_to, found.shared)))
    fixed = {
        *THREAD_COUNTS,
        *PYTHON_SETTINGS,
        *sweep.spec.environment(),
        *["PYTHONPATH"] * bool(shipment),
    }
    project = Project(
        root=as_users(str(root)),
        launch=as_users(str(launch)),
        in_place=found.survey is None,
        stored=stored,
        unstored=list(files.unstored),
        unstored_mark=_unstored_mark(root, files, sweep.makers),
        folders=files.folders,
        linked=files.linked,
        large=[""] if is_exposed and not shipment else files.large,
        shared=[*map(as_users, found.shared)],
        private=[*map(as_users, found.private)],
        unlisted=[as_users(str(path)) for path in (*stores, *parts)],
        data_root=str(data_root) if data_root else None,
        options=options.model_dump(exclude_none=True),
        is_own=is_own,
        makers=sweep.makers,
        variables=marks_of(os.environ, str(root), fixed),
        snapshot=name if found.survey else None,
        commit=commit_of(root),
    )
    return Taken(project, snapshot, contents)


def names_by_folder(paths: Iterable[str]) -> dict[str, list[str]]:
    names = defaultdict(list)
    for path in paths:
        folder, _, name = path.rpartition("/")
        names[folder].append(name)
    return names


def _hide_stores(files: Survey, root: Path, stores: list[Path], parts: list[str]) -> None:
    """Scripts write to `runs/` too, as TensorBoard does by default, and each must have its own."""
    files.linked = [path for path in files.linked if f"{root}/{path}" not in parts]
    filled = names_by_folder([*files.folders, *files.linked, *files.stored, *files.unstored])
    files.folders = [path for path in files.folders if root / path not in stores or path in filled]


def _unstored_mark(root: Path, files: Survey, makers: list[str]) -> str:
    marks = {
        f"{root}/{path}": prints.size_and_time(stat)
        for path, stat in (files.unstored | files.stored).items()
        if ("/" in path if path.endswith(prints.REPORTS) else path in files.unstored)
        and not (_OF_TOOLS.search(path) or is_own_output(stat))
    }
    return prints.tree(str(root), marks, Made(makers))


def _paths(root: Path, given: list[str] | None) -> list[str]:
    return [os.path.normpath(root / Path(path).expanduser()) for path in given or ()]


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
