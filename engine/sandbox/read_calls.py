"""What a call that reads, lists or looks for a path means."""

import os
from collections import Counter

from engine.method.shipped import as_users, on_this_node
from engine.project import fingerprints as prints
from engine.project.libraries import OWN, installed_in
from engine.sandbox import doubts
from engine.sandbox.areas import Area
from engine.sandbox.inside import Inside
from engine.sandbox.outside import Outside
from engine.sandbox.programs import Program
from engine.sandbox.reads import Seen
from engine.sandbox.view import View, absolute

_OF_REFS = ("HEAD", "packed-refs", "refs/")


class ReadCalls:
    def __init__(self, view: View, inside: Inside, outside: Outside, seen: Seen) -> None:
        self._view, self._folder, self._project = view, view.folder, view.folder.project
        self._inside, self._outside, self._seen = inside, outside, seen
        self.scans: Counter[str] = Counter()
        """The listings to come that are the import system's."""

    def read(self, start: str, given: str, how: str, process: int = 0) -> None:
        path = absolute(start, given)
        if how == "open" and self.scans and self.scans.get(path):
            self.scans[path] -= 1
            return
        if (how, path) in self._view.settled:
            return
        if "/__pycache__" in path:
            folder, _, name = path.partition("/__pycache__/")
            if not name.endswith(".pyc"):
                return
            path, how = f"{folder}/{name.partition('.')[0]}.py", "stat"
        if (
            process
            and process == self._view.muted[0]
            and not (self._view.muted[1] and path[-3:] == ".py")
        ):
            return
        if self._is_settled_by(path, bool(start), how, process):
            self._view.settled.add((how, path))

    def _is_settled_by(self, path: str, relative: bool, how: str, process: int) -> bool:
        real = self._view.real(path)
        if (
            real.startswith(self._view.top)
            and real[len(self._view.top) :] not in self._folder.entries
        ):
            real = real if f"{real}/" in self._view.links else os.path.realpath(real)
        is_inside = f"{real}/".startswith(self._view.top) and f"{real}/" not in self._view.links
        area, start = (Area.OTHER, "") if is_inside else self._view.areas.of(real)
        if area is Area.LIBRARY and self._read_library(real, start, how):
            return True
        is_of_git = "/.git/" in f"{path}/"
        is_above = how != "open" and path in self._view.above
        if not is_inside and (is_above or (area is Area.SYSTEM and not is_of_git)):
            return True
        program = self._view.program(process)
        if is_of_git:
            if program in (Program.GIT, Program.GIT_LISTING) and how == "open":
                self._read_ref(path, _OF_REFS if program is Program.GIT else ("index",))
            return False
        if program is Program.DESCRIBING:
            return False
        for link in self._view.users_links if f"{path}/".startswith(self._view.users_links) else ():
            if f"{path}/".startswith(link):
                users = self._project.root + link[len(self._view.top) - 1 : -1]
                self._seen.files[users, relative] = prints.link(str(on_this_node(users)))
        if is_inside:
            if self._inside.has_changed(real[len(self._view.top) :]) and self._view.is_engines(
                process
            ):
                return False  # it is being stored
            if how == "look":
                self._inside.look(real[len(self._view.top) :], relative)
            else:
                kind = prints.SOURCES if program is Program.MAKE else prints.NAMES
                self._inside.read(real[len(self._view.top) :], relative, how != "stat", kind)
            return how != "open"
        if f"{real}/" in self._view.links or (how in ("stat", "look") and os.path.islink(real)):
            area, real = self._follow(path, real, relative)
        if real.endswith(".py") or not f"{real}/".startswith(self._view.keyed):
            return self._read_outside(path, real, relative, area, how, program)
        if how == "open":
            self._outside.read_keyed(real, area)
        return not self._outside.has_written(real)

    def _read_outside(
        self, path: str, real: str, relative: bool, area: Area, how: str, program: Program
    ) -> bool:
        own = real.removeprefix(self._view.live)
        is_private = any(
            f"{as_users(real)}/".startswith(f"{one}/") for one in self._project.private
        )
        if is_private and os.path.isfile(real) and not self._outside.has_written(real):
            raise doubts.not_private(self._project, as_users(real))
        if how != "open" and own in self._project.stored:  # an editable install's finder does so
            self._inside.read(own, relative, opens=False)
            return True
        is_own = own in self._folder.rewritten or (
            own in self._project.stored and as_users(real) in self._project.edited
        )
        if is_own or (how == "open" and self._project.edited.get(as_users(real)) == prints.ABSENT):
            raise doubts.not_its_own(self._project, as_users(real))
        is_makes = program is Program.MAKE and how == "open" and os.path.isdir(real)
        how = prints.SOURCES if is_makes else how
        return area is Area.SYSTEM or self._outside.read(
            self._view.users(path, real), real, relative, area, how
        )

    def _follow(self, path: str, real: str, relative: bool) -> tuple[Area, str]:
        """Where a link of the user's leads counts, since a program may then go there itself."""
        users = self._view.users(path, real)
        if os.path.isdir(real) and (link := prints.link(users)).startswith(prints.LINK):
            self._seen.files[users, relative] = link
        real = os.path.realpath(real)
        return self._view.areas.of(real)[0], real

    def _read_library(self, real: str, start: str, how: str) -> bool:
        """Whether it is of a distribution, or else may be passed over."""
        parts = real[len(start) :].split("/")
        known, first = installed_in(start[:-1]), parts[0].partition(".")[0]
        is_used = how == "open" or real.endswith(".py")  # its bytecode is opened in its place
        names = (first, *(".".join(parts[:depth]) for depth in (2, 3)))
        if (library := next(filter(None, map(known.get, names)), None)) and is_used:
            area = OWN if start in self._view.areas.own_libraries else start[:-1]
            self._seen.libraries.setdefault(area, {}).setdefault(*library)
        is_stray = real.endswith(".py") and not first.startswith(("_", "engine"))
        return bool(library) or not is_stray

    def _read_ref(self, path: str, names: tuple[str, ...]) -> None:
        """Of a git that changes files or prints them."""
        top, _, name = path.partition("/.git/")
        if f"{top}/".startswith(self._view.top):
            top = self._project.root + top[len(self._view.top) - 1 :]
        elif not path.startswith(self._view.repository):
            return
        if name.startswith(names):
            users = f"{top}/.git/{name}"
            self._outside.read(users, users, False, Area.OTHER, "open")

    def spare_links(self, start: str, given: str, is_listed: bool, process: int) -> None:
        """Only Python is told which links stand for folders, so others get a copy of the folder."""
        path = absolute(start, given)
        if is_listed:
            links = [link for link in self._view.standing if os.path.dirname(link) == path]
        else:
            links = [path] * (path in self._view.standing and not given.endswith(("/", "/.")))
        if not links or (program := self._view.program(process)) not in (
            Program.WALKING,
            Program.OTHER,
        ):
            return
        for link in links:
            own = link[len(self._view.top) :]
            users = f"{self._project.root}/{own}"
            if not self._project.is_shared(users) and self._folder.copy_in_place_of(
                own, self._outside.has_written
            ):
                self._inside.has_more_entries()
                self._view.find_links()
            elif program is Program.WALKING:
                raise doubts.passed_over(self._project, users)
