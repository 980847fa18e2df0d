"""From a process's journal to what its trials depend on."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from engine.method import Method
from engine.method.made import Made, note_made
from engine.method.shipped import as_users, on_this_node
from engine.plan import fingerprints as prints
from engine.plan.changes import code_folder
from engine.store.code import Reads
from engine.worker.folder import Differences, Folder
from engine.worker.journal import entries_of
from engine.worker.landing import given_to
from engine.worker.startup.engine_watch import (
    APPENDED,
    DESCENDED,
    FOUND,
    LISTED,
    READ,
    VARIABLE,
    WROTE,
)

_MOST_EXCHANGED = 20


@dataclass
class Seen:
    """By the user's absolute paths. A listed folder's ends with a slash."""

    files: dict[tuple[str, bool], str] = field(default_factory=dict)
    """A path, and whether it was given as a relative one, to its fingerprint."""
    written: set[str] = field(default_factory=set)
    exchanged: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)

    def put(self, path: str, relative: bool, fingerprint: str) -> None:
        known = self.files.setdefault((path, relative), fingerprint)
        if known in prints.LOOKS:
            self.files[path, relative] = known if fingerprint in prints.LOOKS else fingerprint
        elif fingerprint not in (known, *prints.LOOKS):
            self.files[path, relative] = prints.CHANGING

    def add(self, other: "Seen") -> None:
        for (path, relative), fingerprint in other.files.items():
            self.put(path, relative, fingerprint)
        self.written |= other.written
        self.exchanged |= other.exchanged
        self.variables |= other.variables

    def reads(self, method: Method, folder: Folder) -> Reads:
        """Named so that they hold for the same project in another place."""
        project, code = folder.project, code_folder(method)
        root, has_code = f"{project.root}/", f"{code}/".startswith(f"{project.root}/")
        files, written = {}, []
        for (path, relative), fingerprint in self.files.items():
            name = path
            if not relative and (
                f"{path}/".startswith(f"{code}/") or (has_code and f"{path}/".startswith(root))
            ):
                name = _from("@", code, path)
            elif relative or f"{path}/".startswith(root):
                name = _from(".", project.launch, path)
            files[name] = fingerprint
            written += [name] if path.rstrip("/") in self.written else []
        launch = os.path.relpath(project.launch, code)
        return Reads.model_construct(files=files, written=sorted(written), launch=launch)


class Reader:
    """One process's. What earlier trials read in it counts for the later ones."""

    def __init__(self, folder: Folder, began_ns: int) -> None:
        """`began_ns` is when the sweep began."""
        self.seen = Seen()
        self.written_elsewhere: set[str] = set()
        self._folder, self._began_ns = folder, began_ns
        self._offset = self._hashed = 0
        self._top, self._root = f"{folder.top}/", f"{folder.project.root}/"
        self._shared = tuple(f"{path}/" for path in folder.project.shared)
        self._rewritten: set[str] = set()

    def next_trial(self) -> None:
        self.seen.exchanged = {}
        self.written_elsewhere.clear()
        self._rewritten.clear()

    def catch_up(self, differences: Differences) -> Seen:
        entries, self._offset = entries_of(self._folder.own / "journal", self._offset)
        seen, given = self.seen, given_to(self._folder) if entries else {}
        touched = {*differences.written, *differences.removed, *differences.new_folders}
        seen.written.update(self._root + path for path in touched)
        writes = {
            self._users(path) for letter, _, path in entries if letter.lower() in WROTE + APPENDED
        }
        seen.written |= writes
        for given_letter, moment, path in entries:
            letter, relative = given_letter.lower(), given_letter.isupper()
            if letter == VARIABLE:
                seen.variables.setdefault(*path.split("="))
                continue
            own, users = self._own(path), self._users(path)
            if path in given or (f"{users}/".startswith(self._shared) and path[-3:] != ".py"):
                continue
            if letter in (WROTE, APPENDED):
                self._rewritten.update([users] if letter == WROTE else ())
                if own is None:
                    self.written_elsewhere.add(path)
                    self._exchange(users, "w")
            elif letter == DESCENDED:
                self._note_skipped(own)
            elif own is None:
                self._elsewhere(letter, moment, path, users, relative)
            elif letter == LISTED:
                seen.put(f"{users}/", relative, self._listing(own, users))
            elif letter == READ and own in self._folder.entries and users not in self._rewritten:
                seen.put(users, relative, self._of_entry(own, users, moment, own in touched))
            else:
                known = not own or any(
                    own in k for k in (self._folder.entries, self._folder.folders)
                )
                if users not in self._rewritten:
                    seen.put(users, relative, prints.PRESENT if known else prints.ABSENT)
        return seen

    @cached_property
    def _left(self) -> Made:
        return Made()

    def _note_skipped(self, own: str | None) -> None:
        """A walk passes over the links that stand for the user's real folders."""
        for link in self._folder.linked:
            folder, _, name = link.rpartition("/")
            users = self._root + link
            is_theirs = name[0] != "." and users not in self._folder.project.unlisted
            if folder == own and is_theirs and not os.path.islink(on_this_node(users)):
                self.seen.exchanged[users] = "skipped"

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        folder, names = self._folder, defaultdict(list)
        for path in (*folder.entries, *folder.folders, *folder.linked):
            names[path.rpartition("/")[0]].append(path.rpartition("/")[2])
        return names

    def _own(self, path: str) -> str | None:
        """Its path from the top, if it is in the trial's own folder and behind no link."""
        if not f"{path}/".startswith(self._top):
            return None
        own = path[len(self._top) :]
        return (
            None if any(f"{own}/".startswith(f"{link}/") for link in self._folder.linked) else own
        )

    def _users(self, path: str) -> str:
        if f"{path}/".startswith(self._top) and not self._folder.project.in_place:
            return self._root[:-1] + path[len(self._top) - 1 :]
        return as_users(path)

    def _unlisted(self) -> set[str]:
        project = self._folder.project
        return {*Made(project.makers).ever, *project.unlisted, *project.shared}

    def _listing(self, own: str, users: str) -> str:
        if own and own not in self._folder.folders:
            return prints.ABSENT
        return prints.listing(users, self._names[own], self._unlisted())

    def _of_entry(self, own: str, users: str, moment: int, is_touched: bool) -> str:
        if code := self._folder.project.stored.get(own):
            return prints.STORED + code.name
        if users in self._left.ever:
            self._exchange(users, "left")
        if not is_touched:
            return self._fingerprint(self._top + own, moment)
        entry, original = self._folder.entries[own], str(self._folder.original(own))
        then = f"{prints.SIZE_AND_TIME}{entry.size}:{entry.mtime_ns}"
        is_same = prints.fingerprint(original, False) == then
        return self._fingerprint(original, moment) if is_same else prints.CHANGING

    def _elsewhere(self, letter: str, moment: int, path: str, users: str, relative: bool) -> None:
        seen = self.seen
        if users in seen.written:
            self._exchange(users, "r" if letter == READ else "")
        elif letter == LISTED:
            if _written_at(path):
                outputs = (file for file in seen.written if os.path.dirname(file) == users)
                note_made(outputs, self._folder.project.makers)
                names: Iterable[str] = os.listdir(path) if os.path.isdir(path) else ()
                listing = prints.listing(users, names, self._unlisted())
                seen.put(f"{users}/", relative, listing)
        elif letter == READ:
            fingerprint = self._fingerprint(path, moment)
            if (
                self._began_ns <= _written_at(path) <= time.time_ns()
                and fingerprint not in prints.LOOKS
            ):
                self._exchange(users, "r")
                fingerprint = prints.MAY_GO + fingerprint
            seen.put(users, relative, fingerprint)
        elif letter == FOUND:
            if self._began_ns > _written_at(path) > 0:
                seen.put(users, relative, prints.PRESENT)
        elif self._began_ns > _written_at(path) or not os.path.isdir(path):
            seen.put(users, relative, prints.ABSENT)

    def _fingerprint(self, path: str, moment: int) -> str:
        self._hashed += 1
        is_few = self._hashed <= prints.MOST_HASHED_FILES or path.endswith(".py")
        fingerprint = prints.fingerprint(path, by_content=is_few)
        is_file = fingerprint not in prints.LOOKS
        return (
            prints.CHANGING
            if is_file and moment < _written_at(path) <= time.time_ns()
            else fingerprint
        )

    def _exchange(self, path: str, how: str) -> None:
        known = self.seen.exchanged
        # What was read comes first, since most of what is only written harms nothing.
        if (
            how
            and known.get(path) != "left"
            and (path in known or len(known) < _MOST_EXCHANGED * (1 + (how != "w")))
        ):
            known[path] = how if how == "left" else "".join(sorted({*known.get(path, ""), how}))


def _written_at(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


def _from(mark: str, start: str, path: str) -> str:
    inside = (
        path[len(start) + 1 :] if path.startswith(f"{start}/") else os.path.relpath(path, start)
    )
    return f"{mark}/{inside}" + "/" * (path[-1] == "/" and inside[-1:] not in ("", "/"))
