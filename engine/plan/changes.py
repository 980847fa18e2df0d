"""Which of the files that a trial read are no longer as they were."""

import os
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from engine.method import Method
from engine.method.made import Made
from engine.method.shipped import as_users, current_shipment, locate
from engine.plan import fingerprints as prints
from engine.plan.code import is_spec
from engine.plan.project import Project
from engine.plan.recipes import Recipe
from engine.store import Snapshot, Store
from engine.store.code import CodeSnapshot, Reads, name_of, read_content, read_record

_OUTPUTS = (".log", ".out", ".err", ".tex", ".html", ".pdf")


def listed(names: Sequence[str], most: int = 4, between: str = ", ") -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return between.join(names[:most]) + more


def code_folder(method: Method) -> str:
    return as_users(method.real_folder)


def edited_since(snapshot: Snapshot, store: Store) -> list[str]:
    """The project's files that a sweep's trials read, and that differ here from what it had.

    It runs none of the user's code, and so looks only at the files of the code snapshot.
    """
    record, read = snapshot.sweep, set()
    swept = read_record(store, record.snapshot, CodeSnapshot) if record.snapshot else None
    if swept is None or record.root is None:
        return []
    for code, name in {(result.snapshot, result.reads) for result in snapshot.results.values()}:
        theirs = read_record(store, code, CodeSnapshot) if code else None
        if theirs and name and (reads := read_record(store, name, Reads)):
            found = {(Path(path).name, then) for path, then in reads.files.items()}
            files = theirs.files.items()
            read |= {p for p, n in files if (p.rpartition("/")[2], prints.STORED + n) in found}
    edited = []
    for path in sorted(read & swept.files.keys()):
        with suppress(OSError):
            now, name = Path(record.root, path).read_bytes(), swept.files[path]
            then = now if name_of(now) == name else read_content(store, name) or now
            if then != now and prints.meaning(path, then) != prints.meaning(path, now):
                edited.append(path)
    return edited


def inputs_of(project: Project) -> dict[str, str]:
    """What a program whose reads are unseen may depend on: the snapshot, less specs and reports."""
    files = {
        path: prints.STORED + code.name
        for path, code in project.stored.items()
        if not (path.endswith(_OUTPUTS) or is_spec(locate(Path(project.root, path))))
    }
    return files | {prints.ALL_FILES: prints.listing("", files, ())}


class Changes:
    """Each file is looked at once. Those of the snapshot are taken as the snapshot has them."""

    def __init__(self, project: Project, store: Store) -> None:
        self._project, self._store = project, store
        self._found: dict[tuple[str, str, bool], dict[str, str] | None] = {}
        self._now: dict[tuple[str, str], str] = {}

    def since(self, name: str, method: Method, hosts: list[str]) -> dict[str, str] | None:
        """The present fingerprint of each changed file, or None if the list `name` is gone."""
        memo = name, method.reference, socket.gethostname() in hosts
        if memo not in self._found:
            reads = read_record(self._store, name, Reads)
            self._found[memo] = self.among(reads, method, same_host=memo[2]) if reads else None
        return self._found[memo]

    def among(self, reads: Reads, method: Method, same_host: bool) -> dict[str, str]:
        folder, written, changed = code_folder(method), set(reads.written), {}
        moved = os.path.relpath(self._project.launch, folder) != reads.launch
        for name, then in reads.files.items():
            paths = [self._path(name, folder)]
            if moved and name[0] == "@" and not name.endswith((".py", "/")):
                # It may have been reached from the working folder, which is now another.
                other = self._path(f"./{os.path.relpath(name[2:] or '.', reads.launch)}", folder)
                paths += [other] if locate(Path(other)).exists() else []
            # A command's `runs/` is its own, whatever the store of that name holds.
            for path in (path for path in paths if path not in self._project.unlisted):
                now = self._fingerprint(path, then.removeprefix(prints.MAY_GO), name[-1] == "/")
                if not self._is_as_good(
                    path, then, now, name in written, same_host or name[0] != "/"
                ):
                    changed[name] = now
        return changed

    def of_checkpoint(
        self, found: Mapping[str, Any], recipe: Recipe, upstream: Mapping[str, str]
    ) -> list[str]:
        """What has changed since it was saved, as the user would name it. If nothing, it holds."""
        method = recipe.method
        if "reads" not in found:
            return [f"the code of {method.name}"] * (found["code"] != recipe.code_digest())
        changed = self.among(Reads(**found["reads"]), method, found["host"] == socket.gethostname())
        names = sorted({self.shown(name, method) for name in changed})
        return names or ["an upstream trial"] * (found["upstream"] != upstream)

    def paths_read(self, name: str, method: Method) -> set[str]:
        reads, folder = read_record(self._store, name, Reads), code_folder(method)
        files = reads.files.items() if reads else ()
        return {self._path(path, folder) for path, then in files if then not in prints.LOOKS}

    def shown(self, name: str, method: Method) -> str:
        """As the user would type it."""
        path = self._path(name, code_folder(method))
        if name.endswith(prints.ALL_FILES):
            return "the project's list of files"
        if method.is_built_in and name[0] == "@":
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

    def _path(self, name: str, folder: str) -> str:
        start = {".": self._project.launch, "@": folder}.get(name[0])
        return os.path.normpath(name if start is None else f"{start}/{name[2:]}")

    def _is_as_good(self, path: str, then: str, now: str, wrote: bool, is_comparable: bool) -> bool:
        if then.removeprefix(prints.MAY_GO) == now != prints.CHANGING:
            return True
        if now == prints.ABSENT and (wrote or then[0] == prints.MAY_GO or not is_comparable):
            return True
        if not is_comparable and now.startswith(prints.SIZE_AND_TIME):  # another machine's copy
            return then.split(":")[1:2] == now.split(":")[1:2]
        if path not in self._made.ever:
            return False
        if now == prints.ABSENT or (
            wrote and now in (prints.PRESENT, prints.listing(path, (), ()))
        ):
            return True  # an output or a cache that has gone, or a folder that it made for them
        return wrote and path in self._made and not now.startswith(prints.NAMES)

    def _fingerprint(self, path: str, then: str, is_listing: bool) -> str:
        """Of the same kind as `then`, and equal to it if only comments differ."""
        if path.endswith(prints.ALL_FILES):
            return self._inputs[prints.ALL_FILES]
        if then.startswith(prints.STORED):
            if (path, then) not in self._now:
                self._now[path, then] = self._against_stored(path, then)
            return self._now[path, then]
        kind = (
            "/"
            if is_listing
            else prints.PRESENT
            if then in prints.LOOKS
            else then.partition(":")[0]
        )
        if (path, kind) not in self._now:
            self._now[path, kind] = self._look(path, kind)
        return self._now[path, kind]

    def _look(self, path: str, kind: str) -> str:
        here = self._here(path)
        if kind == "/":
            try:
                return prints.listing(path, os.listdir(here), self._unlisted)  # noqa: PTH208
            except OSError:
                return prints.ABSENT
        if kind == prints.PRESENT:
            return prints.PRESENT if os.path.exists(here) else prints.ABSENT  # noqa: PTH110
        return prints.fingerprint(here, by_content=f"{kind}:" != prints.SIZE_AND_TIME)

    def _against_stored(self, path: str, then: str) -> str:
        stored = self._project.stored.get(path.removeprefix(f"{self._project.root}/"))
        if stored and prints.STORED + stored.name == then:
            return then
        try:
            content = stored and read_content(self._store, stored.name)
            content = Path(self._here(path)).read_bytes() if content is None else content
        except OSError:
            return prints.ABSENT
        name, now = then.removeprefix(prints.STORED), prints.meaning(path, content)
        old = content if name_of(content) == name else read_content(self._store, name)
        return (
            then if old is not None and prints.meaning(path, old) == now else prints.MEANING + now
        )

    def _here(self, path: str) -> str:
        return str(locate(Path(path))) if current_shipment() else path
