"""What a trial does in its own copy of the project."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from pathspec import GitIgnoreSpec

from engine.method.made import Made
from engine.method.shipped import current_shipment
from engine.project import fingerprints as prints
from engine.project.snapshot import names_by_folder
from engine.project.survey import patterns
from engine.sandbox import doubts
from engine.sandbox.folder import Differences, Folder, copy_file
from engine.sandbox.reads import Seen
from engine.sandbox.saving import Saving

LOG = re.compile(r"\.(log|out|err|txt|csv|tsv|jsonl|wandb|lock|db|sqlite)$|tfevents")
"""Such files stay open or grow by lines, and are no checkpoint's."""


class Inside:
    """Paths are from the folder's top."""

    def __init__(self, folder: Folder, seen: Seen) -> None:
        self._folder, self._project, self._seen = folder, folder.project, seen
        self._links = {entry.link for entry in folder.entries.values() if entry.link}
        self._replaced: set[str] = set()
        """What it finds there is its own."""
        self._changed: set[str] = set()
        self._opened: set[str] = set()
        self._of_git: set[str] = set()
        self._listed: set[str] = set()
        self._timed: set[tuple[str, bool]] = set()
        self._hashed = 0
        self.saving = Saving()
        self.is_touched = False

    def read(self, path: str, relative: bool, opens: bool, kind: str = prints.NAMES) -> None:
        """Whether or not it `opens` a file, its size and time may decide what the trial does."""
        folder, users = self._folder, self._users(path)
        if not path or path in folder.folders:
            if opens:
                self._listed.update([path] * (kind == prints.NAMES))
                self._seen.put(f"{users}/", relative, self._listing(path, kind))
            elif path and path not in self._replaced:
                self._seen.put(users, relative, prints.PRESENT)
        elif path in folder.entries and path not in self._replaced:
            if opens:
                self._opened.add(path)
                self._ask_if(path in self._changed, path)
            name = users, relative
            if self._seen.files.get(name, prints.ABSENT) in prints.LOOKS or (
                opens and name in self._timed
            ):
                self._timed.discard(name)
                self._seen.files[name] = self._of_entry(path)
                # It may be choosing the newest of a folder's files. A cluster's copies are all new.
                is_chosen_among = path.rpartition("/")[0] in self._listed and path[-3:] != ".py"
                if is_chosen_among and not (opens or current_shipment()):
                    self._timed.add(name)
                    self._seen.files[name] = self._size_and_time(path)
        elif opens and os.path.isdir(f"{folder.top}/{path}"):
            self._seen.put(f"{users}/", relative, prints.ABSENT)
        else:
            self.look(path, relative)

    def look(self, path: str, relative: bool) -> None:
        folder = self._folder
        if path and path not in self._replaced:
            is_known = path in folder.entries or path in folder.folders
            self._seen.put(self._users(path), relative, prints.LOOKS[is_known])

    def write(self, path: str, replaces: bool, is_sure: bool = True, by_git: bool = False) -> None:
        """One that only opens a file for reading and writing `is_sure` of nothing."""
        self.is_touched = True
        self._of_git.update([path] * by_git)
        if is_sure:
            self._ask_if(path in self._opened, path)
            self._changed.add(path)
        if replaces or path not in self._folder.entries:
            self._replaced.add(path)
        self._seen.written.add(self._users(path))
        if replaces:
            self.saving.note(path)

    def make_folder(self, path: str) -> None:
        """It does the same whether or not the folder is there, and what is in it counts apart."""
        self.is_touched = True
        if path not in self._folder.entries:
            self._replaced.add(path)
            for relative in (True, False):
                self._seen.files.pop((self._users(path), relative), None)

    def remove(self, path: str) -> None:
        self.is_touched = True
        self._replaced.add(path)

    def has_more_entries(self) -> None:
        vars(self).pop("_names", None)

    def has_changed(self, path: str) -> bool:
        return path in self._changed

    def below(self, path: str) -> Iterator[str]:
        """The project's files at `path`, or under it."""
        if path in self._folder.folders:
            yield from (entry for entry in self._folder.entries if entry.startswith(f"{path}/"))
        elif path in self._folder.entries:
            yield path

    def break_link(self, file: str, keep: bool) -> None:
        """A large file of the project is a link to the user's own, whatever its name is by now."""
        with suppress(FileNotFoundError, NotADirectoryError):
            if self._links and (stat := os.lstat(file)).st_ino in self._links:
                draft = self._folder.own / "unlinked"
                if keep:
                    copy_file(file, draft)
                else:
                    draft.write_bytes(b"")
                    draft.chmod(stat.st_mode)
                shutil.move(draft, file)

    def check(self, differences: Differences, is_guarded: bool) -> None:
        """Of what was written with no sign beforehand."""
        for path in (path for path in differences.written if path in self._folder.entries):
            self._ask_if(path in self._opened, path)
            if not (is_guarded or path in self._changed or path in self._replaced):
                self._ask_if(not LOG.search(path), path, "may have read, and then")

    def _ask_if(self, condition: bool, path: str, how: str = "read and then") -> None:
        if condition and not (path.endswith(".py") or path in self._of_git or self._is_input(path)):
            raise doubts.leftover(self._project, self._users(path), True, how)

    def _is_input(self, path: str) -> bool:
        return not self._folder.entries[path].size or self._include.match_file(path)

    @cached_property
    def _include(self) -> GitIgnoreSpec:
        return patterns(self._project.options.get("include", ()))

    def _users(self, path: str) -> str:
        return f"{self._project.root}/{path}".rstrip("/")

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        folder = self._folder
        return names_by_folder([*folder.entries, *folder.folders, *folder.linked])

    @cached_property
    def _unlisted(self) -> set[str]:
        project = self._project
        return {*Made(project.makers).ever, *project.unlisted, *project.shared}

    def _listing(self, path: str, kind: str) -> str:
        return prints.listing(self._users(path), self._names[path], self._unlisted, kind)

    def _size_and_time(self, path: str) -> str:
        entry = self._folder.entries[path]
        return f"{prints.SIZE_AND_TIME}{entry.size}:{entry.mtime_ns}"

    def _of_entry(self, path: str) -> str:
        if code := self._project.stored.get(path):
            return prints.STORED + code.name
        then, self._hashed = self._size_and_time(path), self._hashed + 1
        copies = (f"{self._folder.top}/{path}", str(self._folder.live / path))
        for file in copies if self._hashed <= prints.MOST_HASHED_FILES else ():
            if prints.fingerprint(file, False) == then:
                return prints.fingerprint(file, True)
        return then
