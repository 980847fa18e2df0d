"""Which of the things that a trial read are no longer as they were."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path

from engine.method import Method
from engine.method.imports import ENGINE
from engine.method.made import Made
from engine.method.shipped import as_users, current_shipment, locate
from engine.project import fingerprints as prints
from engine.project.code import is_spec
from engine.project.libraries import OWN, installed_versions, is_same, program_named
from engine.project.snapshot import Project, names_by_folder
from engine.project.variables import NATIVE, is_same_value
from engine.store.code import Reads, name_of

Changed = dict[str, str]
"""What each is like now. A name is a file's in `Reads`, or starts with one of these."""
VARIABLE, PROGRAM, LIBRARY = "$", "!", "="


def listed(names: Sequence[str], most: int = 4, between: str = ", ") -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return between.join(names[:most]) + more


def code_folder(method: Method) -> str:
    return as_users(method.real_folder)


def inputs_of(project: Project) -> dict[str, str]:
    """What a program whose reads are unseen may depend on: all but specs, logs and reports."""
    files = {
        path: prints.STORED + code.name
        for path, code in project.stored.items()
        if not (path.endswith(prints.REPORTS) or is_spec(locate(Path(project.root, path))))
    }
    names = prints.listing("", files, ())
    return files | {prints.ALL_FILES: names, prints.ALL_UNSTORED: project.unstored_mark}


class Changes:
    """Each file is looked at once. Those of the snapshot are taken as the snapshot has them."""

    def __init__(self, project: Project, content: Callable[[str], bytes | None]) -> None:
        """`content` gives a file of any snapshot, by its name."""
        self._project, self._content = project, content
        self._look, self._against_stored = cache(self._look_at), cache(self._stored_now)
        self.installed = cache(installed_versions)

    def of(self, reads: Reads, code: str, same_host: bool) -> Changed:
        """`code` is the folder of the method's code."""
        then, now = reads.variables, self._project.variables
        unread = (name for name in now if reads.all_variables or NATIVE.fullmatch(name))
        variables = {name: now.get(name, "") for name in (*then, *(unread if reads.code else ()))}
        programs = {name: program_named(name) for name in reads.programs if same_host}
        return (
            self.of_files(reads, code, same_host)
            | {
                VARIABLE + n: mark
                for n, mark in variables.items()
                if not is_same_value(mark, then.get(n, ""))
            }
            | {PROGRAM + n: path for n, path in programs.items() if path != reads.programs[n]}
            | self.of_libraries(reads.libraries, same_host)
        )

    def of_libraries(self, libraries: Mapping[str, Mapping[str, str]], same_host: bool) -> Changed:
        """A cluster's head may lack what its workers have."""
        return {
            f"{LIBRARY}{name}/{place}": now
            for place, versions in libraries.items()
            for name, then in versions.items()
            if ((now := self.installed(place).get(name, "")) or same_host)
            and not is_same(now, then)
        }

    def of_files(self, reads: Reads, code: str, same_host: bool) -> Changed:
        written, changed = set(reads.written), {}
        moved = os.path.relpath(self._project.launch, code) != reads.launch
        for name, then in reads.files.items():
            paths, is_listing = [self.path(name, code)], name[-1] == "/"
            if moved and name[0] == "@" and not name.endswith((".py", "/")):
                # It may have been reached from the working folder, which is now another.
                other = self.path(f"./{os.path.relpath(name[2:] or '.', reads.launch)}", code)
                paths += [other] if locate(Path(other)).exists() else []
            # A script's `runs/` is its own, whether or not the store of that name exists.
            for path in (p for p in paths if is_listing or p not in self._project.unlisted):
                now = self._fingerprint(path, then.removeprefix(prints.BORROWED), is_listing)
                is_comparable = same_host or name[0] != "/"
                if not self._is_as_good(path, then, now, name in written, is_comparable):
                    changed[name] = now
        return changed

    def path(self, name: str, code: str) -> str:
        start = {".": self._project.launch, "@": code}.get(name[0])
        return os.path.normpath(name if start is None else f"{start}/{name[2:]}")

    def shown(self, name: str, code: str) -> str:
        """As the user would say it."""
        if name[0] == VARIABLE:
            return f"the environment variable {name[1:]}"
        if name[0] == PROGRAM:
            return f"the program {name[1:]}"
        if name[0] == LIBRARY:
            library, _, place = name[1:].partition("/")
            return f"the version of {library}" + (f" in {place}" if place != OWN else "")
        if name.endswith(prints.ALL_FILES):
            return "the project's list of files"
        if name.endswith(prints.ALL_UNSTORED):
            return "an ignored or large file of the project"
        path = self.path(name, code)
        if code == str(ENGINE / "methods") and name[0] == "@":
            return f"engine/methods/{name[2:]}"
        if Path(path).is_relative_to(self._project.root):
            path = os.path.relpath(path, self._project.launch)
        return f"the listing of {path}/" if name[-1] == "/" else path

    @cached_property
    def _made(self) -> Made:
        return Made(self._project.makers)

    @cached_property
    def _inputs(self) -> dict[str, str]:
        return inputs_of(self._project)

    @cached_property
    def _unlisted(self) -> set[str]:
        return {*self._made.ever, *self._project.unlisted, *self._project.shared}

    @cached_property
    def _copied(self) -> set[str]:
        project = self._project
        return {*project.stored, *project.unstored, *project.folders, *project.linked}

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        return names_by_folder(self._copied)

    def _is_as_good(self, path: str, then: str, now: str, wrote: bool, is_comparable: bool) -> bool:
        if then[0] == prints.BORROWED:
            holds = now in (then[1:], prints.ABSENT) and now != prints.CHANGING
            return holds and self._project.is_shared(path)
        if then == now != prints.CHANGING:
            return True
        if now == prints.ABSENT and self._began_with(path, then):
            return False
        if now == prints.ABSENT and (wrote or not is_comparable):
            return True
        is_copy = current_shipment() or path.startswith(("/usr/", "/bin/"))  # another machine's
        if not is_comparable and is_copy and now.startswith(prints.SIZE_AND_TIME):
            return then.split(":")[1:2] == now.split(":")[1:2]
        if path not in self._made.ever or self._is_private(path):
            return False
        if then == prints.ABSENT and path in self._made:
            return True  # it did without what another trial has since left
        if now == prints.ABSENT or (
            wrote and now in (prints.PRESENT, prints.listing(path, (), ()))
        ):
            return True  # an output that has gone, or a folder that it made for them
        return wrote and path in self._made and not now.startswith(prints.NAMES)

    def _began_with(self, path: str, then: str) -> bool:
        """Whether it was an input in the trial's copy, even if the trial then wrote over it."""
        project, inside = self._project, path.removeprefix(f"{self._project.root}/")
        if inside == path or project.is_shared(path) or f"{inside}/".startswith(self._links):
            return False
        was_read = then.startswith((prints.STORED, prints.MEANING, prints.SIZE_AND_TIME))
        return was_read or self._is_private(path)

    def _fingerprint(self, path: str, then: str, is_listing: bool) -> str:
        """Of the same kind as `then`, and equal to it if only comments differ."""
        if path.endswith((prints.ALL_FILES, prints.ALL_UNSTORED)):
            return self._inputs[path.rpartition("/")[2]]
        edited = self._project.edited.get(path)
        if edited and not (
            is_listing or (then.startswith(prints.STORED) and edited.startswith(prints.STORED))
        ):
            return prints.PRESENT if then in prints.LOOKS and edited != prints.ABSENT else edited
        if not (edited or is_listing or then in prints.LOOKS) and self._project.edits_at(path):
            return prints.CHANGING
        if then.startswith(prints.STORED):
            return self._against_stored(path, then)
        if is_listing:
            is_of_sources = then.startswith(prints.SOURCES)
            return self._look(path, prints.SOURCES if is_of_sources else prints.NAMES)
        kind = prints.PRESENT if then in prints.LOOKS else then.partition(":")[0] + ":"
        return self._look(path, kind)

    def _look_at(self, path: str, kind: str) -> str:
        here, own = self._here(path), self._in_copy(path)
        if own and own not in self._copied:
            return prints.ABSENT
        if kind in (prints.NAMES, prints.SOURCES):
            try:
                names = os.listdir(here) if own is None else self._names[own]  # noqa: PTH208
            except OSError:
                return prints.ABSENT
            return prints.listing(path, names, self._unlisted, kind)
        if kind == prints.PRESENT:
            return prints.PRESENT if own or os.path.exists(here) else prints.ABSENT  # noqa: PTH110
        if kind == prints.TREE:
            return prints.tree(here, prints.files_under(here), self._made)
        if kind == prints.LINK:
            return prints.link(here)
        return prints.fingerprint(here, by_content=kind != prints.SIZE_AND_TIME)

    def _in_copy(self, path: str) -> str | None:
        """Its path from the root, if a trial finds there what the survey did."""
        project, inside = self._project, f"{path}/".removeprefix(f"{self._project.root}/")
        if project.in_place or inside[:1] == "/" or inside.startswith(self._links):
            return None
        is_frozen = not (current_shipment() or project.is_shared(path) or path in self._made.ever)
        return inside[:-1] if is_frozen or self._is_private(path) else None

    @cached_property
    def _links(self) -> tuple[str, ...]:
        return tuple(f"{path}/" for path in self._project.linked)

    def _is_private(self, path: str) -> bool:
        return any(f"{path}/".startswith(f"{private}/") for private in self._project.private)

    def _stored_now(self, path: str, then: str) -> str:
        stored = self._project.stored.get(path.removeprefix(f"{self._project.root}/"))
        if stored and prints.STORED + stored.name == then:
            return then
        if self._is_private(path):
            return prints.ABSENT
        try:
            content = stored and self._content(stored.name)
            content = Path(self._here(path)).read_bytes() if content is None else content
        except OSError:
            return prints.ABSENT
        name, now = then.removeprefix(prints.STORED), prints.meaning(path, content)
        old = content if name_of(content) == name else self._content(name)
        return (
            then if old is not None and prints.meaning(path, old) == now else prints.MEANING + now
        )

    def _here(self, path: str) -> str:
        return str(locate(Path(path))) if current_shipment() else path
