"""A trial's working folder: a copy of the project, which a slot puts right after each trial.

It lies beside the project, so that `..` leads where it did. Under a guard, large files are hard
links.
"""

import fcntl
import os
import shutil
import socket
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from engine.method.made import Made
from engine.method.shipped import on_this_node
from engine.project.snapshot import Project
from engine.project.survey import SMALL_BYTES, entries_under
from engine.sandbox import doubts
from engine.sandbox.repository import Repository
from engine.store.code import name_of
from engine.store.trials import Damaged

MOST_COPIED = 20_000, 10**9
"""The entries and bytes of a linked folder that is copied after all, where a link will not do."""

_MOST_COPIED_BYTES = 50_000_000
_OWN = ".own"
_REFLINK = 0x40049409


def copy_file(source: str | Path, target: Path) -> None:
    """Where the disk can, the two share their blocks."""
    try:
        with open(source, "rb") as original, target.open("wb") as copy:  # noqa: PTH123
            fcntl.ioctl(copy, _REFLINK, original.fileno())
        shutil.copystat(source, target)
    except OSError:
        shutil.copy2(source, target)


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
    rewritten: set[str] = field(default_factory=set)
    """The files that have the next trial's values in them."""

    @cached_property
    def cwd(self) -> Path:
        if self.project.in_place:
            return on_this_node(self.project.launch)
        return self.top / Path(self.project.launch).relative_to(self.project.root)

    @property
    def run_dir(self) -> Path:
        return self.top if self.project.in_place else self.cwd

    @cached_property
    def live(self) -> Path:
        """The user's own root, or the job's copy of it."""
        return on_this_node(self.project.root)

    def standing_for_folders(self) -> list[str]:
        """The links that by hand would be folders."""
        real = (self.live / link for link in self.linked)
        return [str(p.relative_to(self.live)) for p in real if p.is_dir() and not p.is_symlink()]

    def copy_in_place_of(
        self, link: str, is_own: Callable[[str], bool] = lambda real: False
    ) -> bool:
        """Unless the folder is too large. What other trials have left in it is not copied."""
        (most, room), start, made = MOST_COPIED, len(f"{self.live}/"), Made()
        entries = list(islice(entries_under(str(self.live / link)), most + 1))
        reals = ((entry, os.path.realpath(entry.path)) for entry in entries if entry.is_file())
        files = [entry for entry, real in reals if real not in made or is_own(real)]
        if len(entries) > most or sum(file.stat().st_size for file in files) > room:
            return False
        (self.top / link).unlink()
        (self.top / link).mkdir()
        self.linked.remove(link)
        self.folders.add(link)
        for entry in filter(os.DirEntry.is_dir, entries):
            copy = self.top / (path := entry.path[start:])
            copy.symlink_to(entry.path) if entry.is_symlink() else copy.mkdir()
            (self.linked if entry.is_symlink() else self.folders).add(path)
        for file in files:
            with suppress(PermissionError):
                copy_file(file.path, copy := self.top / file.path[start:])
                self.entries[file.path[start:]] = Entry(
                    copy.stat().st_size, copy.stat().st_mtime_ns
                )
        return True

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

    def __init__(
        self, project: Project, content: Callable[[str], bytes | None], unguarded: str
    ) -> None:
        """`content` gives the snapshot's files. If there is no guard, `unguarded` says why.

        Nothing is then linked that a trial could write, unless it is shared.
        """
        self.is_guarded = not unguarded
        self._content, self._live = content, on_this_node(project.root)
        self._folders, self._unstored = dict.fromkeys(project.folders), set(project.unstored)
        self._linked = set(project.linked)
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
            if shared.is_relative_to(self._live) or not shared.suffix:
                with suppress(OSError):
                    shared.mkdir(parents=True, exist_ok=True)
        try:
            self._put([*self._folders, *self._linked, *project.stored, *self._unstored])
            self._link_shared()
            if unguarded:
                self._copy_folders(project, unguarded)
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

    def rewrite(self, rewrites: Mapping[str, Callable[[bytes], bytes]]) -> None:
        """For the next trial alone. It still counts as reading the snapshot's own file."""
        by_path = {self.folder.project.from_root(name): how for name, how in rewrites.items()}
        for path in {*self.folder.rewritten, *by_path}:
            self._put_stored(path, by_path.get(path, bytes))
            file = self.folder.top / path
            shutil.rmtree(file.parent / "__pycache__", ignore_errors=True)
        self.folder.rewritten.clear()
        self.folder.rewritten.update(by_path)

    def empty_own(self) -> None:
        for part in ("members", "command", "unsent"):
            shutil.rmtree(self.folder.own / part, ignore_errors=True)

    def close(self) -> None:
        _remove(self._base)
        self._lock.release()

    def _copy_folders(self, project: Project, why: str) -> None:
        data = f"{project.data_root}".removeprefix(f"{project.root}/")
        is_exposed = data in project.linked and not project.is_shared(f"{project.data_root}")
        for path in (*project.large, *[data] * is_exposed):
            if not (path and self.folder.copy_in_place_of(path)):
                raise doubts.exposed(project, f"{project.root}/{path}".rstrip("/"), why)
        self._folders |= dict.fromkeys(sorted(self.folder.folders))
        self._unstored |= self.folder.entries.keys() - project.stored.keys()
        self._linked = {
            path for path in self._linked | self.folder.linked if path not in self._folders
        }

    def _put(self, paths: list[str]) -> None:
        folder, project = self.folder, self.folder.project
        folders, linked, unstored = self._folders, self._linked, self._unstored
        for path in (path for path in paths if path in folders):
            (folder.top / path).mkdir(parents=True, exist_ok=True)
            folder.folders.add(path)
        for path in (path for path in paths if path in project.stored):
            self._put_stored(path)
        for path in paths:
            folder.linked.discard(path)
            is_git = f"/{path}".endswith("/.git") and (path in linked or path in unstored)
            if is_git or path in linked:
                (folder.top / path).symlink_to(self._git(path) if is_git else self._target(path))
                folder.linked.add(path)
            elif path in unstored:
                folder.entries.pop(path, None)
                with suppress(FileNotFoundError, PermissionError):  # by hand it would fail too
                    self._put_unstored(path)

    def _target(self, path: str) -> Path:
        """A link of the user's that stays in the project leads into the copy."""
        real, root = (self._live / path).resolve(), self._live.resolve()
        stays = (self._live / path).is_symlink() and real.is_relative_to(root)
        return self.folder.top / real.relative_to(root) if stays else self._live / path

    def _git(self, path: str) -> Path:
        if path not in self._repositories:
            own = self.folder.own / f"git-{len(self._repositories)}"
            self._repositories[path] = Repository((self._live / path).parent, own)
        return self._repositories[path].folder

    def _put_stored(self, path: str, rewrite: Callable[[bytes], bytes] = bytes) -> None:
        code, file = self.folder.project.stored[path], self.folder.top / path
        content = None
        with suppress(OSError):
            content = (self._live / path).read_bytes()
        if content is None or name_of(content) != code.name:
            content = self._content(code.name)
        if content is None:
            raise Damaged(f"the snapshot of {path} in the store is damaged. Run this again.")
        file.write_bytes(content := rewrite(content))
        file.chmod(code.mode)
        os.utime(file, ns=(code.mtime_ns, code.mtime_ns))
        self.folder.entries[path] = Entry(len(content), file.stat().st_mtime_ns)

    def _put_unstored(self, path: str) -> None:
        original, file = self._live / path, self.folder.top / path
        if is_small := (size := original.stat().st_size) <= min(SMALL_BYTES, self._room):
            self._room -= size
        is_link = not is_small and self._link(original, file)
        if not is_link:
            copy_file(original, file)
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
            if shared == project.data_root and not (self.is_guarded or project.is_shared(shared)):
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
