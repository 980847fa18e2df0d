"""From a trial's calls to what it depends on, and to the doubts that stop it."""

import os
import shutil
import sys
from collections.abc import Collection, Sequence
from functools import cache
from stat import S_ISGID, S_ISUID
from typing import NamedTuple

from engine.method.made import Made
from engine.project import fingerprints as prints
from engine.project.libraries import OWN, versions_of
from engine.sandbox import doubts, guard
from engine.sandbox.areas import Area
from engine.sandbox.folder import Differences, Folder
from engine.sandbox.inside import Inside
from engine.sandbox.outside import Outside
from engine.sandbox.programs import DELEGATING
from engine.sandbox.read_calls import ReadCalls
from engine.sandbox.reads import Seen
from engine.sandbox.saving import Saving
from engine.sandbox.startup import engine_watch
from engine.sandbox.unwatched import Unwatched
from engine.sandbox.view import View, absolute
from engine.sandbox.write_calls import WriteCalls

_ONLY_THE_PATH = getattr(os, "O_PATH", 0)


class Guarding(NamedTuple):
    problem: str = ""
    """Why the kernel does not watch, if it does not."""
    allows_setuid: bool = True


class Watch:
    """One process's. What earlier trials read in it counts for the later ones."""

    def __init__(self, folder: Folder, import_paths: Sequence[str], guarding: Guarding) -> None:
        project, self._seen = folder.project, Seen(unwatched=guarding.problem)
        self._folder, self._guarding, self._import_paths = folder, guarding, import_paths
        self._view = View(folder, import_paths)
        self._inside, self._outside = (
            Inside(folder, self._seen),
            Outside(project, self._seen, _made()),
        )
        self._reads = ReadCalls(self._view, self._inside, self._outside, self._seen)
        self._writes = WriteCalls(self._view, self._inside, self._outside, self._reads)
        self._unwatched = Unwatched(self._view, self._outside, self._seen)
        self._search_path = ""

    # What the trial's process asks for

    def begin(self, writer: str, search_path: str) -> None:
        """`writer` names the next trial or pack."""
        self._search_path = search_path
        self._outside.begin(writer)

    def prepare_for(self, code: Collection[str], named: Collection[str]) -> None:
        """`code` is a method's own even among libraries. `named` is the text in its settings."""
        for path in code:
            if self._view.areas.of(os.path.realpath(path))[0] is Area.LIBRARY:
                for file in (file for file in prints.files_under(path) if file.endswith(".py")):
                    self._outside.read(file, file, False, Area.OTHER, "stat")
        if self._guarding.problem:
            self._unwatched.take_all_as_read(named)

    def mute(self, thread: int, but_for_code: bool, keyed: tuple[str, ...]) -> None:
        """What `thread` reads is engine's affair, and data under `keyed` is in the trial's key."""
        self._view.muted, self._view.keyed = (thread, but_for_code), keyed

    def given(self, files: Collection[str]) -> None:
        """Engine has put these there, from the trial's own checkpoint."""
        for file in files:
            self._inside.remove(file.removeprefix(self._view.top))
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
        doubts.check_edits(self._folder.project, seen.files, bool(seen.unwatched))
        self._unwatched.take_news_as_written()
        seen.all_variables |= bool(self._view.silent or self._guarding.problem)
        if modules:
            own = seen.libraries.setdefault(OWN, {})
            own |= versions_of(modules, self._import_paths) | own
            own["python"] = sys.version.split()[0]
        return seen, differences

    def end(self) -> None:
        self._outside.end()

    # What the kernel and the journal tell

    def facts(self) -> int:
        """How many files and libraries it has recorded."""
        return len(self._seen.files) + sum(map(len, self._seen.libraries.values()))

    def is_installed(self, path: str) -> bool:
        return self._view.areas.of(self._view.real(path))[0] in (Area.SYSTEM, Area.LIBRARY)

    def is_own(self, path: str) -> bool:
        """Whether it is the journal or its settings, which are new for each trial."""
        return "/engine-watch-" in path or path == f"{self._folder.own}/settings"

    def is_muted(self, thread: int) -> bool:
        return thread == self._view.muted[0]

    def pass_over(self, processes: Collection[int]) -> None:
        """They only described the machine, and have ended too long ago to be asked."""
        self._view.silent.difference_update(processes)

    def forget_processes(self) -> None:
        self._view.programs.clear()

    def hear_python(self, letter: str, number: int, start: str, name: str) -> None:
        seen = self._seen
        if letter == engine_watch.VARIABLE:
            seen.all_variables |= name == engine_watch.EVERY
            seen.variables.update([name] * name.isidentifier())
        elif letter == engine_watch.SCANNED:
            self._reads.scans[absolute(start, name)] += not self._guarding.problem
        elif letter == engine_watch.SOUGHT:
            for end in (".py", "/__init__.py"):
                self._reads.read(start, name + end, "look")
        elif letter == engine_watch.JOINED:
            self._view.silent.discard(number)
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
            if not (start or given.startswith(self._view.top)):  # no copy is on the way there
                question.answers["private"] = None
            raise

    def _hear(self, call: guard.Call) -> int:
        kind, paths, flags, process = call
        if kind == guard.LEAVE:
            raise doubts.Unguarded("a program of theirs is out of its sight, as a container's is")
        if process in self._view.silent and kind != guard.RUN:
            self._view.program(process)
        if kind == guard.OPEN and flags & guard.WRITING:
            return self._writes.open_to_write(*paths[0], flags, process)
        if kind in (guard.OPEN, guard.STAT, guard.LOOK, guard.ENTER):
            opens = kind == guard.OPEN and not flags & _ONLY_THE_PATH
            is_listed = opens and bool(flags & os.O_DIRECTORY)
            if self._view.standing and (
                is_listed or (kind == guard.STAT and flags & guard.NO_FOLLOWING)
            ):
                self._reads.spare_links(*paths[0], is_listed, process)
            self._reads.read(
                *paths[0], "open" if opens else "stat" if kind == guard.STAT else "look", process
            )
        elif kind == guard.RUN:
            self._run(*paths[0], process)
        elif kind in (guard.RENAME, guard.LINK):
            self._writes.move(paths[0], paths[1], kind == guard.RENAME, process)
        else:
            how = {guard.CHANGE: "change", guard.MAKE: "make", guard.REMOVE: "remove"}[kind]
            self._writes.write(*paths[0], how, process)
        return 0

    def _run(self, start: str, given: str, process: int) -> None:
        path = absolute(start, given)
        name = os.path.basename(path)
        self._view.programs.clear()
        self._reads.read(start, given, "run")
        try:
            stat = os.stat(path)
        except OSError:
            return
        is_setuid = (stat.st_mode & S_ISUID and stat.st_uid != os.getuid()) or (
            stat.st_mode & S_ISGID and stat.st_gid != os.getgid()
        )
        if name in DELEGATING or (is_setuid and not self._guarding.allows_setuid):
            raise doubts.Unguarded(f"they run {name}, which cannot work under it")
        self._seen.all_variables |= process in self._view.silent
        self._view.silent.add(process)
        if os.path.dirname(path) != os.path.dirname(sys.executable):
            if name.startswith("python") and not path.startswith(self._view.top):
                self._seen.put(path, False, prints.fingerprint(path, False))
            if shutil.which(name, path=self._search_path) == path and not path.startswith(
                self._view.top
            ):
                self._seen.programs[name] = path


@cache
def _made() -> Made:
    return Made()
