"""A trial's working folder: a copy of the project, which a slot puts right after each trial.

It lies beside the project, so that `..` leads where it did. Under a guard, large files are hard
links.
"""

import os
import shutil
import socket
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from engine.method.shipped import on_this_node
from engine.plan.project import Project
from engine.plan.survey import SMALL_BYTES
from engine.store import Store
from engine.store.code import name_of, read_content
from engine.store.trials import Damaged
from engine.worker.repository import Repository

_MOST_COPIED_BYTES = 50_000_000
_OWN = ".own"


class Entry(NamedTuple):
    """A file as the trial finds it."""

    size: int
    mtime_ns: int
    link: int = 0
    """Its inode, if it is a link to the user's file."""


class Differences(NamedTuple):
    """Paths from the folder's top."""

    written: list[str]
    removed: list[str]
    new_folders: list[str]


@dataclass(frozen=True)
class Folder:
    project: Project
    top: Path
    """It stands for the project's root. In place, it is only the trial's `run.dir`."""
    own: Path
    """For what the engine needs meanwhile."""
    entries: dict[str, Entry] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    linked: set[str] = field(default_factory=set)

    @cached_property
    def cwd(self) -> Path:
        if self.project.in_place:
            return on_this_node(self.project.launch)
        return self.top / Path(self.project.launch).relative_to(self.project.root)

    @property
    def run_dir(self) -> Path:
        return self.top if self.project.in_place else self.cwd

    def original(self, path: str) -> Path:
        """An unstored file as this folder first had it, whatever has landed on the user's since."""
        kept = self.own / "originals" / path
        return kept if kept.exists() else on_this_node(self.project.root) / path

    def differences(self) -> Differences:
        found, present, waiting = Differences([], [], []), set[str](), [""]
        while waiting:
            start = waiting.pop()
            with suppress(OSError), os.scandir(f"{self.top}/{start}") as entries:
                for entry in entries:
                    path = start + entry.name
                    if entry.is_dir(follow_symlinks=False):
                        if entry.name != "__pycache__":
                            waiting.append(f"{path}/")
                            (present.add if path in self.folders else found.new_folders.append)(
                                path
                            )
                    elif self._is_untouched(path, entry):
                        present.add(path)
                    else:
                        found.written.append(path)
        expected = self.entries.keys() | self.folders | self.linked
        found.removed.extend(expected - present - set(found.written))
        return found

    def _is_untouched(self, path: str, entry: os.DirEntry[str]) -> bool:
        if (known := self.entries.get(path)) is None:
            return path in self.linked and entry.is_symlink()
        if known.link and entry.inode() == known.link:
            return True
        try:
            stat = entry.stat(follow_symlinks=False)
        except OSError:
            return False
        return (stat.st_size, stat.st_mtime_ns) == known[:2] or stat.st_ino == known.link


class Workspace:
    """The owner's end of a `Folder`."""

    def __init__(self, project: Project, store: Store, is_guarded: bool) -> None:
        """Only if `is_guarded` is a file linked that a trial could write."""
        self.is_guarded = is_guarded
        self._store, self._live = store, on_this_node(project.root)
        self._room = _MOST_COPIED_BYTES
        self._repositories: dict[str, Repository] = {}
        beside = not project.in_place and os.access(self._live.parent, os.W_OK | os.X_OK)
        parent = self._live.parent if beside else Path(tempfile.gettempdir()).resolve()
        own = Path(tempfile.mkdtemp(_OWN, _prefix(), parent))
        self._lock = FileLock(own / "lock", thread_local=False)
        self._lock.acquire()
        self._base = own.with_suffix("")
        self._base.mkdir(0o700)
        top = self._base if beside or project.in_place else self._below_links()
        self.folder = Folder(project, top, own)
        self.folder.cwd.mkdir(parents=True, exist_ok=True)
        for shared in map(on_this_node, project.shared):
            with suppress(OSError):
                shared.mkdir(parents=True, exist_ok=True)
        try:
            self._put([*project.folders, *project.linked, *project.stored, *project.unstored])
            self._link_shared()
        except BaseException:
            self.close()
            raise

    def put_right(self, differences: Differences) -> None:
        top = self.folder.top
        for path in differences.written:
            (top / path).unlink(missing_ok=True)
        for path in differences.new_folders:
            shutil.rmtree(top / path, ignore_errors=True)
        self._put(sorted([*differences.removed, *differences.written]))
        for repository in self._repositories.values():
            repository.put_right()
        self._link_shared()

    def empty_own(self) -> None:
        for part in ("members", "command"):
            shutil.rmtree(self.folder.own / part, ignore_errors=True)
        (self.folder.own / "given").unlink(missing_ok=True)

    def close(self) -> None:
        _remove(self._base)
        self._lock.release()

    def _put(self, paths: list[str]) -> None:
        folder, project = self.folder, self.folder.project
        folders, linked, unstored = set(project.folders), set(project.linked), set(project.unstored)
        for path in (path for path in paths if path in folders):
            (folder.top / path).mkdir(parents=True, exist_ok=True)
            folder.folders.add(path)
        self._store.each(self._put_stored, [path for path in paths if path in project.stored])
        for path in paths:
            folder.linked.discard(path)
            is_git = f"/{path}".endswith("/.git") and (path in linked or path in unstored)
            if is_git or path in linked:
                (folder.top / path).symlink_to(self._git(path) if is_git else self._live / path)
                folder.linked.add(path)
            elif path in unstored:
                folder.entries.pop(path, None)
                with suppress(FileNotFoundError, PermissionError):  # by hand it would fail too
                    self._put_unstored(path)

    def _git(self, path: str) -> Path:
        if path not in self._repositories:
            own = self.folder.own / f"git-{len(self._repositories)}"
            self._repositories[path] = Repository((self._live / path).parent, own)
        return self._repositories[path].folder

    def _put_stored(self, path: str) -> None:
        code, file = self.folder.project.stored[path], self.folder.top / path
        content = None
        with suppress(OSError):
            content = (self._live / path).read_bytes()
        if content is None or name_of(content) != code.name:
            content = read_content(self._store, code.name)
        if content is None:
            raise Damaged(f"the snapshot of {path} in {self._store} is damaged. Run this again.")
        file.write_bytes(content)
        file.chmod(code.mode)
        os.utime(file, ns=(code.mtime_ns, code.mtime_ns))
        self.folder.entries[path] = Entry(len(content), file.stat().st_mtime_ns)

    def _put_unstored(self, path: str) -> None:
        if self.folder.project.lands:
            with suppress(OSError):  # it is there already, or cannot be linked
                (kept := self.folder.own / "originals" / path).parent.mkdir(0o700, True, True)
                kept.hardlink_to((self._live / path).resolve())
        original, file = self.folder.original(path), self.folder.top / path
        if is_small := (size := original.stat().st_size) <= min(SMALL_BYTES, self._room):
            self._room -= size
        is_link = not is_small and self._link(original, file)
        if not is_link:
            shutil.copy2(original, file)
        stat = file.stat()
        link = file.lstat().st_ino if is_link else 0
        self.folder.entries[path] = Entry(stat.st_size, stat.st_mtime_ns, link)

    def _link(self, original: Path, file: Path) -> bool:
        if self.is_guarded:
            with suppress(OSError):  # it is another user's, or on another disk
                file.hardlink_to(original.resolve())
                return True
        if is_read_only := not os.access(original, os.W_OK):
            file.symlink_to(original)
        return is_read_only

    def _link_shared(self) -> None:
        """Those that have come to exist since the snapshot."""
        folder, project = self.folder, self.folder.project
        for shared in [*project.shared, *filter(None, [project.data_root])]:
            path = shared.removeprefix(f"{project.root}/")
            if project.in_place or path == shared or not (self._live / path).is_dir():
                continue
            if not os.path.lexists(link := folder.top / path):
                link.parent.mkdir(parents=True, exist_ok=True)
                folder.folders.update(map(str, Path(path).parents[:-1]))
                link.symlink_to(self._live / path)
                folder.linked.add(path)

    def _below_links(self) -> Path:
        """Where nothing can be written beside the project, links stand for what is above it."""
        top, real = self._base, Path("/")
        for name in self._live.parts[1:]:
            with suppress(OSError):
                for entry in (entry for entry in real.iterdir() if entry.name != name):
                    (top / entry.name).symlink_to(entry)
            top, real = top / name, real / name
            top.mkdir()
        return top


def tidy(project: Project) -> None:
    """Removes the folders that this machine's killed workers have left."""
    for parent in {on_this_node(project.root).parent, Path(tempfile.gettempdir())}:
        with suppress(OSError):
            for base in (p for p in parent.glob(f"{_prefix()}*") if p.suffix != _OWN):
                with suppress(Timeout, OSError), FileLock(f"{base}{_OWN}/lock", timeout=0):
                    _remove(base)


def _prefix() -> str:
    return f".engine-{name_of(socket.gethostname().encode())[:6]}-"


def _remove(base: Path) -> None:
    for folder in (base, Path(f"{base}{_OWN}")):
        shutil.rmtree(folder, ignore_errors=True)
