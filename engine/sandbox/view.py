"""The paths and the processes of a trial, as its watch sees them."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from engine.method.shipped import as_users
from engine.project.survey import git_root, is_no_project
from engine.sandbox.areas import Areas
from engine.sandbox.folder import Folder
from engine.sandbox.programs import Program, program_of


class View:
    def __init__(self, folder: Folder, import_paths: Sequence[str]) -> None:
        self.folder, self.areas = folder, Areas(folder, import_paths)
        self.top, self.live = f"{folder.top}/", f"{os.path.realpath(folder.live)}/"
        outer = git_root(folder.live.parent) if not (folder.live / ".git").exists() else None
        self.repository = f"{os.path.realpath(outer)}/.git/" if outer else "\0"
        """One above the project's root, of which the trial has no copy."""
        ways = (folder.top, sys.prefix, sys.base_prefix, __file__)
        self.above = {str(above) for path in ways for above in Path(path).parents}
        self.muted: tuple[int, bool] = 0, False
        self.keyed: tuple[str, ...] = ()
        self.programs: dict[int, Program] = {}
        self.silent: set[int] = set()
        """The processes that have started a program, which has not said that it is Python."""
        self.find_links()

    def find_links(self) -> None:
        folder = self.folder
        self.links = tuple(f"{self.top}{link}/" for link in folder.linked)
        own = (link for link in folder.standing_for_folders() if "/." not in f"/{link}")
        stores = self.folder.project.unlisted
        self.standing = {
            self.top + link
            for link in own
            if not (
                is_no_project(folder.live / link) or f"{self.folder.project.root}/{link}" in stores
            )
        }
        theirs = (link for link in folder.linked if (folder.live / link).is_symlink())
        self.users_links = tuple(f"{self.top}{link}/" for link in theirs)
        self.real_folders: dict[str, str] = {}
        self.settled: set[tuple[str, str]] = set()
        """The reads that would add nothing if they came again."""

    def is_engines(self, thread: int) -> bool:
        """Whether it may be one that the muted thread has started."""
        muted = self.muted[0]
        return bool(muted) and os.path.exists(f"/proc/{muted}/task/{thread}")

    def program(self, process: int) -> Program:
        if process and process not in self.programs:
            self.programs[process] = program_of(process)
            if self.programs[process] is Program.DESCRIBING:
                self.silent.discard(process)
        return self.programs.get(process, Program.OTHER)

    def real(self, path: str) -> str:
        """Without the links above its last part."""
        folder, _, name = path.rpartition("/")
        if folder not in self.real_folders:
            self.real_folders[folder] = os.path.realpath(folder or "/").rstrip("/")
        return f"{self.real_folders[folder]}/{name}"

    def users(self, path: str, real: str) -> str:
        if path.startswith(self.top) and not self.folder.project.in_place:
            is_theirs = f"{path}/".startswith(self.links)
            return (
                f"{self.folder.project.root}/{path[len(self.top) :]}"
                if is_theirs
                else as_users(real)
            )
        return as_users(path)


def absolute(start: str, given: str) -> str:
    """`..` leads above where a link has led."""
    path = f"{start}/{given}" if start else given
    if "/.." in path:
        above, dots, below = f"{path}/".rpartition("/../")
        path = f"{os.path.realpath(above + dots)}/{below}" if dots else path
    return os.path.normpath(path).replace("//", "/")
