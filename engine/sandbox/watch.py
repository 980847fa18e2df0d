"""From a trial's calls to what it depends on, and to the doubts that stop it."""

import errno
import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from stat import S_ISGID, S_ISUID
from typing import NamedTuple

from engine.method.made import Made
from engine.method.shipped import as_users, on_this_node
from engine.project import fingerprints as prints
from engine.project.changes import inputs_of
from engine.project.libraries import OWN, installed_in, versions_of
from engine.project.survey import git_root, is_no_project
from engine.project.variables import NATIVE
from engine.sandbox import doubts, guard
from engine.sandbox.areas import Area, Areas
from engine.sandbox.folder import Differences, Folder
from engine.sandbox.inside import Inside
from engine.sandbox.outside import Outside
from engine.sandbox.programs import DELEGATING, Program, program_of
from engine.sandbox.reads import Seen
from engine.sandbox.saving import Saving
from engine.sandbox.startup import engine_watch

_ONLY_THE_PATH = getattr(os, "O_PATH", 0)
_UNNAMED = getattr(os, "O_TMPFILE", -1)
_OF_REFS = ("HEAD", "index", "packed-refs", "refs/")


class Guarding(NamedTuple):
    problem: str = ""
    """Why the kernel does not watch, if it does not."""
    allows_setuid: bool = True


class Watch:
    """One process's. What earlier trials read in it counts for the later ones."""

    def __init__(self, folder: Folder, import_paths: Sequence[str], guarding: Guarding) -> None:
        project = folder.project
        self._seen = Seen(variables=set(filter(NATIVE.fullmatch, project.variables)))
        self._folder, self._project, self._guarding = folder, project, guarding
        self._areas, self._import_paths = Areas(folder, import_paths), import_paths
        self._inside = Inside(folder, self._seen)
        self._outside = Outside(project, self._seen, _made())
        self._top, self._live = f"{folder.top}/", f"{os.path.realpath(folder.live)}/"
        self._find_links()
        above = git_root(folder.live.parent) if not (folder.live / ".git").exists() else None
        self._repository = f"{os.path.realpath(above)}/.git/" if above else "\0"
        self._search_path = ""
        ways = (folder.top, sys.prefix, sys.base_prefix, __file__)
        self._above = {str(above) for path in ways for above in Path(path).parents}
        self._muted: tuple[int, bool] = 0, False
        self._keyed: tuple[str, ...] = ()
        self._scans: Counter[str] = Counter()
        self._programs: dict[int, Program] = {}
        self._silent: set[int] = set()
        """The processes that have started a program, which has not said that it is Python."""
        self._trees: dict[str, dict[str, str]] = {}
        self._seen.unwatched = guarding.problem

    # What the trial's process asks for

    def begin(self, writer: str, search_path: str) -> None:
        """`writer` names the next trial or pack."""
        self._search_path = search_path
        self._outside.begin(writer)

    def prepare_for(self, code: Collection[str], named: Collection[str]) -> None:
        """`code` is a method's own even among libraries. `named` is the text in its settings."""
        for path in code:
            if self._areas.of(os.path.realpath(path))[0] is Area.LIBRARY:
                for file in (file for file in prints.files_under(path) if file.endswith(".py")):
                    self._outside.read(file, file, False, Area.OTHER, "stat")
        if self._guarding.problem:
            self._take_all_as_read(named)

    def mute(self, thread: int, but_for_code: bool, keyed: tuple[str, ...]) -> None:
        """What `thread` reads is engine's affair, and data under `keyed` is in the trial's key."""
        self._muted, self._keyed = (thread, but_for_code), keyed

    def given(self, files: Collection[str]) -> None:
        """Engine has put these there, from the trial's own checkpoint."""
        for file in files:
            self._inside.remove(file.removeprefix(self._top))
        self._inside.saving = Saving()

    def differences(self, is_alone: bool) -> Differences:
        is_untouched = is_alone and not (self._guarding.problem or self._inside.is_touched)
        return Differences([], [], []) if is_untouched else self._folder.differences()

    def is_between_files(self) -> bool:
        return self._inside.saving.is_between_files

    def seen(self, is_alone: bool, modules: Collection[str]) -> tuple[Seen, Differences]:
        """`modules` are those of the trial's own process."""
        differences, seen = self.differences(is_alone), self._seen
        self._inside.check(differences, not self._guarding.problem)
        self._outside.check()
        for real, before in self._trees.items():
            now = self._trees[real] = prints.files_under(real)
            self._outside.take_as_written(file for file in now if now[file] != before.get(file))
        seen.all_variables |= bool(self._silent or self._guarding.problem)
        if modules:
            own = seen.libraries.setdefault(OWN, {})
            own |= versions_of(modules, self._import_paths) | own
            own["python"] = sys.version.split()[0]
        return seen, differences

    def end(self) -> None:
        self._outside.end()

    # What the kernel and the journal tell

    def forget_processes(self) -> None:
        self._programs.clear()

    def hear_python(self, letter: str, number: int, start: str, name: str) -> None:
        seen = self._seen
        if letter == engine_watch.VARIABLE:
            seen.all_variables |= name == engine_watch.EVERY
            seen.variables.update([name] * name.isidentifier())
        elif letter == engine_watch.SCANNED:
            self._scans[_absolute(start, name)] += not self._guarding.problem
        elif letter == engine_watch.SOUGHT:
            for end in (".py", "/__init__.py"):
                self._read(start, name + end, "look")
        elif letter == engine_watch.JOINED:
            self._silent.discard(number)
            program, _, seen.pythons[name.rpartition("=")[0]] = name.rpartition("=")
            if os.path.realpath(program) == os.path.realpath(sys.executable):
                seen.libraries.setdefault(OWN, {})["python"] = seen.pythons[program]
        else:
            self.hear(guard.Call(letter, [(start, name)], number, 0))

    def hear(self, call: guard.Call) -> int:
        """Returns the error that the call must fail with, or 0."""
        try:
            return self._hear(call)
        except doubts.Question as question:
            start, given = call.paths[-1]
            if not (start or given.startswith(self._top)):  # no copy is on the way there
                question.answers["private"] = None
            raise

    def _hear(self, call: guard.Call) -> int:
        kind, paths, flags, process = call
        if kind == guard.LEAVE:
            raise doubts.Unguarded("a program of theirs is out of its sight, as a container's is")
        if process in self._silent and kind != guard.RUN:
            self._program(process)
        if kind == guard.OPEN and flags & guard.WRITING:
            return self._open_to_write(*paths[0], flags, process)
        if kind in (guard.OPEN, guard.STAT, guard.LOOK, guard.ENTER):
            opens = kind == guard.OPEN and not flags & _ONLY_THE_PATH
            is_listed = opens and bool(flags & os.O_DIRECTORY)
            if self._standing and (
                is_listed or (kind == guard.STAT and flags & guard.NO_FOLLOWING)
            ):
                self._spare_links(*paths[0], is_listed, process)
            self._read(
                *paths[0], "open" if opens else "stat" if kind == guard.STAT else "look", process
            )
        elif kind == guard.RUN:
            self._run(*paths[0], process)
        elif kind in (guard.RENAME, guard.LINK):
            self._move(paths[0], paths[1], kind == guard.RENAME, process)
        else:
            how = {guard.CHANGE: "change", guard.MAKE: "make", guard.REMOVE: "remove"}[kind]
            self._write(*paths[0], how, process)
        return 0

    def _read(self, start: str, given: str, how: str, process: int = 0) -> None:
        path = _absolute(start, given)
        if how == "open" and self._scans and self._scans.get(path):
            self._scans[path] -= 1
            return
        if (how, path) in self._settled:
            return
        if "/__pycache__" in path:
            folder, _, name = path.partition("/__pycache__/")
            if not name.endswith(".pyc"):
                return
            path, how = f"{folder}/{name.partition('.')[0]}.py", "stat"
        if process and process == self._muted[0] and not (self._muted[1] and path[-3:] == ".py"):
            return
        if self._is_settled_by(path, bool(start), how, process):
            self._settled.add((how, path))

    def _is_settled_by(self, path: str, relative: bool, how: str, process: int) -> bool:
        real = self._real(path)
        if real.startswith(self._top) and real[len(self._top) :] not in self._folder.entries:
            real = real if f"{real}/" in self._links else os.path.realpath(real)
        is_inside = f"{real}/".startswith(self._top) and f"{real}/" not in self._links
        area, start = (Area.OTHER, "") if is_inside else self._areas.of(real)
        if area is Area.LIBRARY and self._read_library(real, start, how):
            return True
        is_of_git = "/.git/" in f"{path}/"
        is_above = how != "open" and path in self._above
        if not is_inside and (is_above or (area is Area.SYSTEM and not is_of_git)):
            return True
        program = self._program(process)
        if is_of_git:
            self._read_ref(path, how) if program is Program.GIT else None
            return False
        if program is Program.DESCRIBING:
            return False
        for link in self._users_links if f"{path}/".startswith(self._users_links) else ():
            if f"{path}/".startswith(link):
                users = self._project.root + link[len(self._top) - 1 : -1]
                self._seen.files[users, relative] = prints.link(str(on_this_node(users)))
        if is_inside:
            if self._inside.has_changed(real[len(self._top) :]) and self._is_engines(process):
                return False  # it is being stored
            if how == "look":
                self._inside.look(real[len(self._top) :], relative)
            else:
                kind = prints.SOURCES if program is Program.MAKE else prints.NAMES
                self._inside.read(real[len(self._top) :], relative, how != "stat", kind)
            return how != "open"
        if f"{real}/" in self._links or (how in ("stat", "look") and os.path.islink(real)):
            area, real = self._follow(path, real, relative)
        if real.endswith(".py") or not f"{real}/".startswith(self._keyed):
            return self._read_outside(path, real, relative, area, how, program)
        if how == "open":
            self._outside.read_keyed(real, area)
        return not self._outside.has_written(real)

    def _read_outside(
        self, path: str, real: str, relative: bool, area: Area, how: str, program: Program
    ) -> bool:
        own = real.removeprefix(self._live)
        is_private = any(
            f"{as_users(real)}/".startswith(f"{one}/") for one in self._project.private
        )
        if is_private and os.path.isfile(real) and not self._outside.has_written(real):
            raise doubts.not_private(self._project, as_users(real))
        if how != "open" and own in self._project.stored:  # an editable install's finder does so
            self._inside.read(own, relative, opens=False)
            return True
        is_makes = program is Program.MAKE and how == "open" and os.path.isdir(real)
        how = prints.SOURCES if is_makes else how
        return area is Area.SYSTEM or self._outside.read(
            self._users(path, real), real, relative, area, how
        )

    def _follow(self, path: str, real: str, relative: bool) -> tuple[Area, str]:
        """Where a link of the user's leads counts, since a program may then go there itself."""
        users = self._users(path, real)
        if os.path.isdir(real) and (link := prints.link(users)).startswith(prints.LINK):
            self._seen.files[users, relative] = link
        real = os.path.realpath(real)
        return self._areas.of(real)[0], real

    def _read_library(self, real: str, start: str, how: str) -> bool:
        """Whether it is of a distribution, or else may be passed over."""
        parts = real[len(start) :].split("/")
        known, first = installed_in(start[:-1]), parts[0].partition(".")[0]
        is_used = how == "open" or real.endswith(".py")  # its bytecode is opened in its place
        names = (first, *(".".join(parts[:depth]) for depth in (2, 3)))
        if (library := next(filter(None, map(known.get, names)), None)) and is_used:
            area = OWN if start in self._areas.own_libraries else start[:-1]
            self._seen.libraries.setdefault(area, {}).setdefault(*library)
        is_stray = real.endswith(".py") and not first.startswith(("_", "engine"))
        return bool(library) or not is_stray

    def _read_ref(self, path: str, how: str) -> None:
        """Of a git that changes files or prints them."""
        top, _, name = path.partition("/.git/")
        if f"{top}/".startswith(self._top):
            top = self._project.root + top[len(self._top) - 1 :]
        elif not path.startswith(self._repository):
            return
        if how == "open" and (name.startswith(_OF_REFS)):
            users = f"{top}/.git/{name}"
            self._outside.read(users, users, False, Area.OTHER, how)

    def _spare_links(self, start: str, given: str, is_listed: bool, process: int) -> None:
        """Only Python is told which links stand for folders, so others get a copy of the folder."""
        path = _absolute(start, given)
        if is_listed:
            links = [link for link in self._standing if os.path.dirname(link) == path]
        else:
            links = [path] * (path in self._standing and not given.endswith(("/", "/.")))
        if not links or (program := self._program(process)) not in (Program.WALKING, Program.OTHER):
            return
        for link in links:
            own = link[len(self._top) :]
            users = f"{self._project.root}/{own}"
            if not self._project.is_shared(users) and self._folder.copy_in_place_of(own):
                self._inside.has_more_entries()
                self._find_links()
            elif program is Program.WALKING:
                raise doubts.passed_over(self._project, users)

    def _find_links(self) -> None:
        folder = self._folder
        self._links = tuple(f"{self._top}{link}/" for link in folder.linked)
        own = (link for link in folder.standing_for_folders() if "/." not in f"/{link}")
        stores = self._project.unlisted
        self._standing = {
            self._top + link
            for link in own
            if not (is_no_project(folder.live / link) or f"{self._project.root}/{link}" in stores)
        }
        theirs = (link for link in folder.linked if (folder.live / link).is_symlink())
        self._users_links = tuple(f"{self._top}{link}/" for link in theirs)
        self._real_folders: dict[str, str] = {}
        self._settled: set[tuple[str, str]] = set()

    def _run(self, start: str, given: str, process: int) -> None:
        path = _absolute(start, given)
        name = os.path.basename(path)
        self._programs.clear()
        self._read(start, given, "run")
        try:
            stat = os.stat(path)
        except OSError:
            return
        is_setuid = (stat.st_mode & S_ISUID and stat.st_uid != os.getuid()) or (
            stat.st_mode & S_ISGID and stat.st_gid != os.getgid()
        )
        if name in DELEGATING or (is_setuid and not self._guarding.allows_setuid):
            raise doubts.Unguarded(f"they run {name}, which cannot work under it")
        self._seen.all_variables |= process in self._silent
        self._silent.add(process)
        if os.path.dirname(path) != os.path.dirname(sys.executable):
            if name.startswith("python") and not path.startswith(self._top):
                self._seen.put(path, False, prints.fingerprint(path, False))
            if shutil.which(name, path=self._search_path) == path and not path.startswith(
                self._top
            ):
                self._seen.programs[name] = path

    def _open_to_write(self, start: str, given: str, flags: int, process: int) -> int:
        if flags & _UNNAMED == _UNNAMED:
            return 0
        replaces = bool(flags & (os.O_TRUNC | os.O_EXCL))
        reads = not replaces and flags & os.O_ACCMODE != os.O_WRONLY
        if reads:
            self._read(start, given, "open", process)
        how = "replace" if replaces else "may" if reads else "append"
        try:
            self._write(start, given, how, process, follows=not flags & os.O_EXCL)
        except doubts.Doubt:
            if self._program(process) is Program.DESCRIBING:
                return errno.EROFS  # `git status` would only refresh its index
            if how == "may" and _is_database(_absolute(start, given)):
                return errno.EROFS  # SQLite then opens it for reading
            raise
        return 0

    def _write(
        self, start: str, given: str, how: str, process: int, follows: bool | None = None
    ) -> None:
        path = _absolute(start, given.replace("/dev/fd/", "/proc/self/fd/", 1))
        path = path.replace("/proc/self/", f"/proc/{process}/", 1)
        is_exclusive, follows = follows is False, how == "change" if follows is None else follows
        self._real_folders.clear()
        real = os.path.realpath(path) if follows else self._real(path)
        self._settled -= {(one, name) for one in ("open", "stat") for name in (path, real)}
        if "/__pycache__" in real:
            return
        if real.startswith(self._top):
            self._write_inside(real, how, process, follows)
            return
        if real.startswith(self._repository):
            raise doubts.real_repository(
                self._project, as_users(self._repository[: -len("/.git/")])
            )
        area, folder = self._areas.of(real)
        folder = self._areas.links_out.get(folder, folder)
        if area in (Area.SYSTEM, Area.LIBRARY) or real == self._top[:-1]:
            return
        if area is Area.OTHER and real.startswith(self._live) and not self._project.in_place:
            linked = tuple(f"{self._live}{link}/" for link in self._folder.linked)
            is_by_link = path.startswith(self._top) or f"{start}/".startswith(linked)
            is_by_link |= f"{start}/{given}".startswith(self._links)
            exists = os.path.lexists(real)
            loses = exists and how != "append" and self._outside.is_users(real)
            if (is_by_link or loses) and not (exists and how == "make"):
                raise doubts.stray(self._project, as_users(real))
        self._outside.write(real, area, folder, how, how == "make" or is_exclusive)
        if how == "may":
            self._outside.may_change(real)

    def _write_inside(self, real: str, how: str, process: int, follows: bool) -> None:
        own = real[len(self._top) :]
        if how == "make":
            self._inside.make_folder(own)
        elif how == "remove":
            self._inside.remove(own)
        else:
            by_git = self._program(process) is Program.GIT
            is_sure = how in ("replace", "append") and not (process and process == self._muted[0])
            self._inside.write(own, how == "replace", is_sure, by_git)
            if follows:
                self._inside.break_link(real, keep=how != "replace")

    def _move(self, source: tuple[str, str], target: tuple[str, str], goes: bool, by: int) -> None:
        real, to = self._real(_absolute(*source)), self._real(_absolute(*target))
        is_folder = os.path.isdir(real) and not os.path.islink(real)
        files = list(prints.files_under(real, follows=False)) if is_folder else [real]
        if real.startswith(self._top):
            for own in self._inside.below(real[len(self._top) :]):
                self._inside.read(own, bool(source[0]), opens=False)
            for file in files if not to.startswith(self._top) else ():
                self._inside.break_link(file, keep=True)
        else:
            self._read(*source, "stat", by)
        if goes:
            self._write(*source, "remove", by)
        for file in files if is_folder else ():
            self._write("", to + file[len(real) :], "replace", by)
        self._write(*target, "make" if is_folder else "replace", by)

    def _take_all_as_read(self, named: Collection[str]) -> None:
        project, folder = self._project, self._folder
        for path, fingerprint in inputs_of(project).items():
            self._seen.put(f"{project.root}/{path}", False, fingerprint)
        linked = (folder.live / link for link in project.linked if "/." not in f"/{link}")
        paths = [str(path) for path in linked if not is_no_project(path)]
        for text in named:
            with suppress(ValueError):
                text = re.sub(r"[^/]*[*?[{%].*", "", text) or text  # a pattern's folder
                path = _absolute("", os.path.join(folder.cwd, os.path.expanduser(text)))
                is_around = self._top.startswith(f"{path.rstrip('/')}/")
                paths += [path] * (os.path.exists(path) and not is_around)
        ours = Made(project.makers)
        for path in dict.fromkeys(paths):
            real = os.path.realpath(path)
            area = self._areas.of(real)[0]
            is_keyed = f"{real}/".startswith(self._keyed)
            if not (real.startswith(self._top) or is_keyed or area in (Area.SYSTEM, Area.LIBRARY)):
                files = prints.files_under(real)
                self._seen.files[self._users(path, real), False] = prints.tree(real, files, ours)
                if os.path.relpath(real, self._live) not in folder.folders:
                    self._trees[real] = files
                    self._outside.take_as_read(files if area is not Area.SHARED else ())

    def _is_engines(self, thread: int) -> bool:
        """Whether it may be one that the muted thread has started."""
        muted = self._muted[0]
        return bool(muted) and os.path.exists(f"/proc/{muted}/task/{thread}")

    def _program(self, process: int) -> Program:
        if process and process not in self._programs:
            self._programs[process] = program_of(process)
            if self._programs[process] is Program.DESCRIBING:
                self._silent.discard(process)
        return self._programs.get(process, Program.OTHER)

    def _real(self, path: str) -> str:
        """Without the links above its last part."""
        folder, _, name = path.rpartition("/")
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.realpath(folder or "/").rstrip("/")
        return f"{self._real_folders[folder]}/{name}"

    def _users(self, path: str, real: str) -> str:
        if path.startswith(self._top) and not self._project.in_place:
            is_theirs = f"{path}/".startswith(self._links)
            return f"{self._project.root}/{path[len(self._top) :]}" if is_theirs else as_users(real)
        return as_users(path)


def _absolute(start: str, given: str) -> str:
    """`..` leads above where a link has led."""
    path = f"{start}/{given}" if start else given
    if "/.." in path:
        above, dots, below = f"{path}/".rpartition("/../")
        path = f"{os.path.realpath(above + dots)}/{below}" if dots else path
    return os.path.normpath(path).replace("//", "/")


def _is_database(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(15) == b"SQLite format 3"
    return False


@cache
def _made() -> Made:
    return Made()
