"""What a trial does outside its own copy of the project."""

import os
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from stat import S_ISDIR, S_ISREG

from engine.method.made import BEING_WRITTEN, Made, note_made
from engine.method.shipped import as_users
from engine.project import fingerprints as prints
from engine.project.snapshot import Project
from engine.sandbox import doubts
from engine.sandbox.areas import Area
from engine.sandbox.reads import Seen

_COMMON = (Area.CACHE, Area.SHARED)
_CLOCKS_APART_NS = 2 * 10**9
_MOST_LEFT = 20


class Outside:
    """A file has its `path` as the user would name it, and its `real` one without links."""

    def __init__(self, project: Project, seen: Seen, made: Made) -> None:
        """`made` is by any method."""
        self._project, self._seen, self._made = project, seen, made
        self._ours: Made | None = None
        self._writer, self._refreshed = "", 0
        self._written: dict[str, bool] = {}
        """Whether each is a whole file in a shared folder."""
        self._contested: set[str] = set()
        self._found: set[str] = set()
        """What a finished trial has left, such as a sign that its work is done."""
        self._opened: dict[str, str] = {}
        self._names: dict[str, list[tuple[str, bool]]] = {}
        self._hashed = 0
        self._temporary = f"{os.path.realpath(tempfile.gettempdir())}/"
        self._scratch: tuple[str, ...] = ()

    def begin(self, writer: str) -> None:
        self.end()
        self._writer, self._refreshed = writer, 0
        self._written, self._contested, self._opened = {}, set(), {}
        self._seen.left_in_shared, self._found = {}, set()
        self._refresh()

    def end(self) -> None:
        self._refresh() if self._written else None
        own = [real for real in self._written if self._made.writers.get(real) == self._writer]
        note_made(own, self._project.makers, self._writer, is_done=True)

    def read(self, path: str, real: str, relative: bool, area: Area, how: str) -> bool:
        """`how` is to "open", "stat" or "run" it, to "look" for it, or a kind of listing.

        Returns whether doing so again would add nothing.
        """
        if real in self._written or f"{real}/".startswith(self._scratch):
            if how == "open" and area not in _COMMON and real in self._written:
                self._refresh()
                if real in self._contested or self._made.writers[real] != self._writer:
                    self._ask_unless_empty(real)
            return False
        try:
            stat = os.stat(real)
        except OSError:
            self._put(path, real, relative, prints.ABSENT)
            return False
        if stat.st_ctime_ns > self._refreshed - _CLOCKS_APART_NS:
            self._refresh()
        if S_ISDIR(stat.st_mode) and how not in ("stat", "look"):
            kind = how if how == prints.SOURCES else prints.NAMES
            self._seen.put(f"{path}/", relative, self._listing(path, real, kind))
            self._seen.written.update([path] * (area is Area.CACHE))
        elif how != "open" and real in self._made.ever and real in self._own_methods().ever:
            self._seen.files.pop((path, relative), None)  # an output, which comes and goes
            is_left = self._made.ever[real] != BEING_WRITTEN and self._is_anothers(real)
            if is_left and area not in _COMMON and S_ISREG(stat.st_mode):
                self._found.add(real)
        elif how == "look" or not S_ISREG(stat.st_mode):
            self._put(path, real, relative, prints.PRESENT)
            self._seen.written.update([path] * (area is Area.CACHE))
        else:
            self._read_file(path, real, relative, area, stat, how)
        return True

    def read_keyed(self, real: str, area: Area) -> None:
        """The trial's key has what others than its own methods have put there."""
        self._refresh(unless_within=10**8)
        if real in self._made.ever and real not in self._written and real in self._own_methods():
            self.read(as_users(real), real, False, area, "open")

    def write(self, real: str, area: Area, start: str, how: str, is_new: bool) -> None:
        """`how` is to "replace", "append" to, "change", "make" or "remove" it, or only "may".

        `start` is the folder that makes it that `area`. If it `is_new`, the call insists on that.
        """
        if f"{real}/".startswith(self._scratch):
            return
        exists = os.path.lexists(real)
        if exists == (how == "make") and how in ("make", "remove"):
            return  # the call will fail
        self._refresh()
        is_users = exists and self.is_users(real)
        if area is Area.LARGE or (area is Area.DATA and is_users):
            raise doubts.protected(self._project, as_users(real), as_users(start.rstrip("/")))
        if real in self._opened and area not in _COMMON and how in ("replace", "append", "change"):
            raise doubts.leftover(self._project, as_users(real), is_copied=False)
        if is_new and self._is_scratch(real):
            self._scratch += (f"{real}/",)
            self._scratch = self._scratch[-100:]
        elif not (is_users and how != "replace" and area not in _COMMON):
            self._note_written(real, area, exists, how)
        if (how != "may" or area in _COMMON or not exists) and real in self._names:
            for name in self._names.pop(real):
                self._seen.files.pop(name, None)

    def check(self) -> None:
        """Of files that it opened to read and write at once."""
        for real, then in self._opened.items():
            if then and prints.fingerprint(real, False) != then:
                raise doubts.leftover(self._project, as_users(real), is_copied=False)
        for real in self._found - self._written.keys():
            raise doubts.borrowed(self._project, as_users(real), "looked for and found")
        whole = [real for real, is_whole in self._written.items() if is_whole][:_MOST_LEFT]
        self._seen.left_in_shared = {as_users(f): prints.fingerprint(f, False) for f in whole}

    def may_change(self, real: str) -> None:
        if real in self._opened:
            self._opened[real] = self._opened[real] or prints.fingerprint(real, False)

    def is_users(self, real: str) -> bool:
        self._refresh()
        return real not in self._written and real not in self._made

    def has_written(self, real: str) -> bool:
        return real in self._written

    def take_as_read(self, files: Iterable[str]) -> None:
        """Without the guard, any file that the settings name may have been."""
        for real in files:
            if real not in self._written and self._is_anothers(real):
                self._ask_unless_empty(real, "may have read")

    def take_as_written(self, files: Iterable[str]) -> None:
        self._refresh()
        for real in (real for real in files if real not in self._made):
            self._note_written(real, Area.OTHER, True, "replace")

    def _read_file(
        self, path: str, real: str, relative: bool, area: Area, stat: os.stat_result, how: str
    ) -> None:
        is_anothers = self._is_anothers(real)
        if how == "open" and area not in _COMMON and stat.st_size:
            if is_anothers:
                raise doubts.borrowed(self._project, as_users(real))
            if self._made.writers.get(real) == self._writer and real in self._made:
                return  # it wrote that itself, before it was interrupted
            self._opened.setdefault(real, "")
        if self._is_look(path, relative):
            self._hashed += 1
            is_listed = (f"{os.path.dirname(path)}/", relative) in self._seen.files and path[
                -3:
            ] != ".py"
            is_few = self._hashed <= prints.MOST_HASHED_FILES or path.endswith(".py")
            is_code = how == "run" or ".so" in path[-12:] or (how == "stat" and is_listed)
            mark = prints.size_and_time(stat)
            mark = prints.fingerprint(real, True) if is_few and not is_code else mark
            is_borrowed = is_anothers and area is Area.SHARED and real in self._own_methods().ever
            self._put(path, real, relative, prints.BORROWED * is_borrowed + mark)
            self._seen.written.update([path] * (area is Area.CACHE))  # so it may go

    def _is_look(self, path: str, relative: bool) -> bool:
        return self._seen.files.get((path, relative), prints.ABSENT) in prints.LOOKS

    def _put(self, path: str, real: str, relative: bool, fingerprint: str) -> None:
        self._names.setdefault(real, []).append((path, relative))
        if self._is_look(path, relative):  # the later look is the one that a waiting trial used
            self._seen.files[path, relative] = fingerprint

    def _note_written(self, real: str, area: Area, exists: bool, how: str) -> None:
        made = self._made
        is_anothers = exists and self._is_anothers(real)
        if is_anothers and (how != "replace" or made.ever[real] == BEING_WRITTEN):
            self._contested.add(real)
        if made.writers.get(real) != self._writer or made.ever[real] != BEING_WRITTEN:
            note_made([real], self._project.makers, self._writer, is_done=False)
            made.ever[real], made.writers[real] = BEING_WRITTEN, self._writer
        self._written[real] = how == "replace" and area is Area.SHARED

    def _is_anothers(self, real: str) -> bool:
        return self._made.writers.get(real, self._writer) != self._writer and real in self._made

    def _ask_unless_empty(self, real: str, how: str = "read") -> None:
        with suppress(OSError):
            if os.path.isfile(real) and os.stat(real).st_size:
                raise doubts.borrowed(self._project, as_users(real), how)

    def _is_scratch(self, real: str) -> bool:
        """As `tempfile` and `mktemp` name them."""
        name = real.removeprefix(self._temporary)
        return "/" not in name and name.startswith(("tmp", "cc")) and len(name) >= 8

    def _listing(self, path: str, real: str, kind: str) -> str:
        with suppress(OSError):
            names = os.listdir(real)
            made, project = self._own_methods().ever, self._project
            names = [name for name in names if f"{real}/{name}" not in made]
            return prints.listing(path, names, {*project.unlisted, *project.shared}, kind)
        return prints.ABSENT

    def _own_methods(self) -> Made:
        self._ours = self._ours or Made(self._project.makers)
        self._ours.refresh()
        return self._ours

    def _refresh(self, unless_within: int = 0) -> None:
        if (now := time.time_ns()) - self._refreshed >= unless_within:
            self._refreshed = now
            self._made.refresh()
