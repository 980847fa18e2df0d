"""Sorting a project's files: which are stored, which are copied, and which are linked."""

import os
import re
import subprocess
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from pathspec import GitIgnoreSpec

from engine.method import is_stray
from engine.method.made import Made
from engine.store.files import STORE_MARKER, STORE_PARTS

SMALL_BYTES = 2_000_000
"""A larger file is not stored or copied, unless it is Python or `include` names it."""
MOST_FILES = 10_000
MOST_BYTES = 50_000_000
MOST_UNSTORED = 2_000
"""An ignored folder with more entries is linked, and so are all past five times as many."""

_NOT_PROJECTS = (STORE_MARKER, "pyvenv.cfg", "conda-meta")
_CLUSTER_KEYS = re.compile(r"""(?m)^["']?(cluster_name|provider|sbatch)["']? *:""")

_Rules = Sequence[tuple[str, GitIgnoreSpec]]
"""Each with the path of its folder and a slash, from the top down."""


@dataclass
class Survey:
    """Paths are from the root."""

    stored: dict[str, os.stat_result] = field(default_factory=dict)
    unstored: dict[str, os.stat_result] = field(default_factory=dict)
    """Hidden, ignored and large files, cluster files, and those that trials left."""
    folders: list[str] = field(default_factory=list)
    linked: list[str] = field(default_factory=list)
    """What every trial sees as it is."""
    large: list[str] = field(default_factory=list)
    """The folders among those that are too large to copy."""
    is_too_large: bool = False


class Wishes(NamedTuple):
    """What a survey is told. Paths are absolute."""

    linked: Collection[str] = ()
    private: Collection[str] = ()
    stores: Collection[str] = ()
    include: Sequence[str] = ()
    whole: bool = False
    """Whether every file is stored: they are what a job was sent."""


def patterns(lines: Sequence[str]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(line.removeprefix("./") for line in lines)


def git(folder: Path, *words: str) -> str | None:
    try:
        done = subprocess.run(["git", *words], cwd=folder, capture_output=True)
    except OSError:
        return None
    return None if done.returncode else os.fsdecode(done.stdout).strip()


def git_root(folder: Path) -> Path | None:
    return next((top for top in (folder, *folder.parents) if (top / ".git").exists()), None)


def is_ignored(folder: Path) -> bool:
    """Whether the repository around `folder` leaves all of it out."""
    return _ignores(_rules_above(folder), f"{folder}/")


def is_no_project(folder: Path) -> bool:
    return any(os.path.lexists(folder / marker) for marker in _NOT_PROJECTS)


def is_own_output(stat: os.stat_result) -> bool:
    """Whether this command prints to that file, as in `engine sweep spec.yaml > out.txt`."""
    return (stat.st_dev, stat.st_ino) in _outputs()


@cache
def _outputs() -> set[tuple[int, int]]:
    return {(stat.st_dev, stat.st_ino) for stat in map(os.fstat, (1, 2))}


def survey(root: Path, wishes: Wishes) -> Survey:
    walk, whole = _Walk(root, wishes), wishes.whole
    rules = [(top, _sparing(rule, f"{root}/"[len(top) :])) for top, rule in _rules_above(root)]
    parts = {"": (top := Survey())}
    for name, below, ignored in walk.look_in("", rules, False, top):
        parts[name] = walk.all_of(name, below, ignored)
    # A project that is too large first gives up its largest folders that hold no code.
    for name in sorted(parts, key=lambda name: -_load(_size([parts[name]]))):
        if whole or _load(_size(parts.values())) <= 1:
            break
        has_code = any(path.endswith(".py") for path in parts[name].stored)
        if name and not (has_code or walk.holds_private(name)):
            parts[name] = Survey(linked=[name], large=[name])
    found = Survey(is_too_large=not whole and _load(_size(parts.values())) > 1)
    for part in parts.values():
        found.stored |= part.stored
        found.unstored |= part.unstored
        found.folders += part.folders
        found.linked += part.linked
        found.large += part.large
    return found


class _Walk:
    def __init__(self, root: Path, wishes: Wishes) -> None:
        self._root, self._wishes, self._whole = f"{root}/", wishes, wishes.whole
        self._include = patterns(wishes.include) if wishes.include else None
        self._named = tuple(line.removeprefix("./").lstrip("/") for line in wishes.include)
        self._made = Made(under=self._root)
        self._room = 5 * MOST_UNSTORED

    def holds_private(self, folder: str) -> bool:
        return any(path.startswith(f"{self._root}{folder}/") for path in self._wishes.private)

    def all_of(self, top: str, rules: _Rules, ignored: bool) -> Survey:
        """It stops once there are too many."""
        found, waiting = Survey(), deque([(top, rules, ignored)])
        while waiting and len(found.stored) <= MOST_FILES + self._whole * 10**9:
            waiting += self.look_in(*waiting.popleft(), found)
        return found

    def look_in(
        self, folder: str, rules: _Rules, ignored: bool, found: Survey
    ) -> list[tuple[str, _Rules, bool]]:
        """Sorts the files of `folder` into `found`, and returns the folders to go on with."""
        start = f"{folder}/" if folder else ""
        entries = self._entries(start)
        names = {entry.name for entry in entries or ()}
        if is_store := self._root + folder in self._wishes.stores:
            found.linked += [start + name for name in names.intersection(STORE_PARTS)]
            entries = [entry for entry in entries or () if entry.name not in STORE_PARTS]
        if folder and (entries is None or (names.intersection(_NOT_PROJECTS) and not is_store)):
            found.linked.append(folder)
            return []
        found.folders += [folder] if folder else []
        if ".gitignore" in names and not ignored:
            rules = [*rules, *_rules_in(Path(self._root + start, ".gitignore"), self._root + start)]
        below, is_split = [], is_store or self._is_named(folder) or self.holds_private(folder)
        for entry in entries or ():
            if len(found.stored) > MOST_FILES and not self._whole:
                break
            path = start + entry.name
            with suppress(OSError):
                if is_stray(entry.name) and entry.name != ".git":
                    continue
                is_folder = entry.is_dir()
                hidden = (
                    ignored or entry.name[0] == "." or _ignores(rules, entry.path + "/" * is_folder)
                )
                hidden = hidden and not self._whole
                hidden = hidden or entry.path in self._wishes.stores
                is_linked = entry.path in self._wishes.linked or (is_folder and entry.is_symlink())
                if entry.path in self._wishes.private:
                    found.folders += [path] * is_folder
                elif is_folder and self.holds_private(path):
                    below.append((path, rules, hidden or is_linked))
                elif is_linked or (is_folder and entry.name == ".git"):
                    found.linked.append(path)
                elif not is_folder:
                    hidden = hidden or self._leads_to_hidden(entry, rules)
                    self._sort_file(entry, path, hidden, found)
                elif hidden and (not ignored or is_split) and self._is_large(path):
                    found.linked.append(path)
                    found.large.append(path)
                else:
                    below.append((path, rules, hidden))
        return below

    def _sort_file(self, entry: os.DirEntry[str], path: str, hidden: bool, found: Survey) -> None:
        if entry.is_file():
            stat = entry.stat()
            is_small = stat.st_size <= SMALL_BYTES or path.endswith(".py")
            is_wanted = self._whole or (self._include and self._include.match_file(path))
            is_output = entry.path in self._made or is_own_output(stat)
            is_stored = is_wanted or (
                is_small
                and not (hidden or is_output or is_cluster_text(path, Path(entry).read_bytes))
            )
            (found.stored if is_stored else found.unstored)[path] = stat

    def _is_named(self, folder: str) -> bool:
        return any(f"{line}/".startswith(f"{folder}/") for line in self._named)

    def _is_large(self, folder: str) -> bool:
        if self._is_named(folder) or self._root + folder in self._wishes.stores:
            return False
        if is_no_project(Path(self._root + folder)):  # it is linked for that reason
            return False
        most = min(MOST_UNSTORED, self._room)
        count = sum(1 for _ in islice(entries_under(self._root + folder), most + 1))
        self._room -= count * (count <= most)
        return count > most

    def _leads_to_hidden(self, entry: os.DirEntry[str], rules: _Rules) -> bool:
        if self._whole or not entry.is_symlink():
            return False
        target = os.path.realpath(entry.path)
        own = target.removeprefix(os.path.commonpath([target, self._root]))
        return "/." in own or _ignores([r for r in rules if target.startswith(r[0])], target)

    def _entries(self, start: str) -> list[os.DirEntry[str]] | None:
        try:
            with os.scandir(self._root + start) as entries:
                return list(entries)
        except OSError:
            return None


def entries_under(folder: str) -> Iterator[os.DirEntry[str]]:
    """Breadth first, and lazily, so that a few of a million cost little."""
    waiting = deque([folder])
    while waiting:
        with suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                yield entry
                waiting += [entry.path] if entry.is_dir(follow_symlinks=False) else []


def is_cluster_text(path: str, read: Callable[[], bytes]) -> bool:
    """Its URIs may hold credentials. It is not parsed, since a half-edited one holds them too."""
    if not re.search(r"(?i)\.ya?ml", path.rpartition("/")[2]):
        return False
    text = read().decode("utf-8-sig", errors="replace")
    keys = set(_CLUSTER_KEYS.findall(text))
    return "provider" in keys and (len(keys) > 1 or bool(re.search(r"type: *.?slurm", text)))


def _sparing(rule: GitIgnoreSpec, folder: str) -> GitIgnoreSpec:
    """Without the patterns that leave out all of `folder`."""
    return GitIgnoreSpec([p for p in rule.patterns if not (folder and p.match_file(folder))])


def _rules_above(folder: Path) -> _Rules:
    """The user's own, the repository's, and those of the folders between it and `folder`."""
    if (top := git_root(folder)) is None or top == Path.home():
        return []
    own = git(top, "config", "--path", "core.excludesFile") or "~/.config/git/ignore"
    rules = [
        rule
        for file in (Path(own).expanduser(), top / ".git/info/exclude")
        for rule in _rules_in(file, f"{top}/")
    ]
    for above in reversed([above for above in folder.parents if above.is_relative_to(top)]):
        rules += _rules_in(above / ".gitignore", f"{above}/")
    return rules


def _rules_in(file: Path, folder: str) -> _Rules:
    try:
        lines = file.read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
    except OSError:
        return []
    valid: list[Any] = []
    for line in lines:
        with suppress(ValueError):  # git, too, passes over a line that it cannot read
            valid += GitIgnoreSpec.from_lines([line]).patterns
    return [(folder, GitIgnoreSpec(valid))]


def _ignores(rules: _Rules, path: str) -> bool:
    for folder, rule in reversed(rules):
        if (inside := path[len(folder) :]) and (
            said := rule.check_file(inside).include
        ) is not None:
            return said
    return False


def _size(parts: Collection[Survey]) -> tuple[int, int]:
    sizes = [stat.st_size for part in parts for stat in part.stored.values()]
    return len(sizes), sum(sizes)


def _load(size: tuple[int, int]) -> float:
    return max(size[0] / MOST_FILES, size[1] / MOST_BYTES)
