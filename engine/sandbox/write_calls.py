"""What a call that changes a path means. It is held until this has let it pass."""

import errno
import os
from contextlib import suppress

from engine.method.shipped import as_users
from engine.project import fingerprints as prints
from engine.sandbox import doubts
from engine.sandbox.areas import Area
from engine.sandbox.inside import Inside
from engine.sandbox.outside import Outside
from engine.sandbox.programs import Program
from engine.sandbox.read_calls import ReadCalls
from engine.sandbox.view import View, absolute

_UNNAMED = getattr(os, "O_TMPFILE", -1)


class WriteCalls:
    def __init__(self, view: View, inside: Inside, outside: Outside, reads: ReadCalls) -> None:
        self._view, self._folder, self._project = view, view.folder, view.folder.project
        self._inside, self._outside, self._reads = inside, outside, reads

    def open_to_write(self, start: str, given: str, flags: int, process: int) -> int:
        if flags & _UNNAMED == _UNNAMED:
            return 0
        replaces = bool(flags & (os.O_TRUNC | os.O_EXCL))
        reads = not replaces and flags & os.O_ACCMODE != os.O_WRONLY
        if reads:
            self._reads.read(start, given, "open", process)
        how = "replace" if replaces else "may" if reads else "append"
        try:
            self.write(start, given, how, process, follows=not flags & os.O_EXCL)
        except doubts.Doubt:
            if self._view.program(process) is Program.DESCRIBING:
                return errno.EROFS  # `git status` would only refresh its index
            if how == "may" and _is_database(absolute(start, given)):
                return errno.EROFS  # SQLite then opens it for reading
            raise
        return 0

    def write(
        self, start: str, given: str, how: str, process: int, follows: bool | None = None
    ) -> None:
        path = absolute(start, given.replace("/dev/fd/", "/proc/self/fd/", 1))
        path = path.replace("/proc/self/", f"/proc/{process}/", 1)
        is_exclusive, follows = follows is False, how == "change" if follows is None else follows
        self._view.real_folders.clear()
        real = os.path.realpath(path) if follows else self._view.real(path)
        self._view.settled -= {(one, name) for one in ("open", "stat") for name in (path, real)}
        if "/__pycache__" in real:
            return
        if real.startswith(self._view.top):
            self._write_inside(real, how, process, follows)
            return
        if real.startswith(self._view.repository):
            raise doubts.real_repository(
                self._project, as_users(self._view.repository[: -len("/.git/")])
            )
        area, folder = self._view.areas.of(real)
        folder = self._view.areas.links_out.get(folder, folder)
        if area in (Area.SYSTEM, Area.LIBRARY) or real == self._view.top[:-1]:
            return
        if area is Area.OTHER and real.startswith(self._view.live) and not self._project.in_place:
            linked = tuple(f"{self._view.live}{link}/" for link in self._folder.linked)
            is_by_link = path.startswith(self._view.top) or f"{start}/".startswith(linked)
            is_by_link |= f"{start}/{given}".startswith(self._view.links)
            exists = os.path.lexists(real)
            loses = exists and how != "append" and self._outside.is_users(real)
            if (is_by_link or loses) and not (exists and how == "make"):
                raise doubts.stray(self._project, as_users(real))
        self._outside.write(real, area, folder, how, how == "make" or is_exclusive)
        if how == "may":
            self._outside.may_change(real)

    def _write_inside(self, real: str, how: str, process: int, follows: bool) -> None:
        own = real[len(self._view.top) :]
        if how == "make":
            self._inside.make_folder(own)
        elif how == "remove":
            self._inside.remove(own)
        else:
            by_git = self._view.program(process) is Program.GIT
            is_sure = how in ("replace", "append") and not (
                process and process == self._view.muted[0]
            )
            self._inside.write(own, how == "replace", is_sure, by_git)
            if follows:
                self._inside.break_link(real, keep=how != "replace")

    def move(self, source: tuple[str, str], target: tuple[str, str], goes: bool, by: int) -> None:
        real, to = self._view.real(absolute(*source)), self._view.real(absolute(*target))
        is_folder = os.path.isdir(real) and not os.path.islink(real)
        files = list(prints.files_under(real, follows=False)) if is_folder else [real]
        if real.startswith(self._view.top):
            for own in self._inside.below(real[len(self._view.top) :]):
                self._inside.read(own, bool(source[0]), opens=False)
            for file in files if not to.startswith(self._view.top) else ():
                self._inside.break_link(file, keep=True)
        else:
            self._reads.read(*source, "stat", by)
        if goes:
            self.write(*source, "remove", by)
        for file in files if is_folder else ():
            self.write("", to + file[len(real) :], "replace", by)
        self.write(*target, "make" if is_folder else "replace", by)


def _is_database(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(15) == b"SQLite format 3"
    return False
