"""What a process's trials have read and written."""

import os
from dataclasses import dataclass, field

from engine.project import fingerprints as prints
from engine.project.snapshot import Project
from engine.project.variables import NATIVE
from engine.store.code import Reads


@dataclass
class Seen:
    """By the user's absolute paths. A listed folder's ends with a slash."""

    files: dict[tuple[str, bool], str] = field(default_factory=dict)
    """A path, and whether it was given as a relative one, to its fingerprint."""
    written: set[str] = field(default_factory=set)
    left_in_shared: dict[str, str] = field(default_factory=dict)
    variables: set[str] = field(default_factory=set)
    all_variables: bool = False
    libraries: dict[str, dict[str, str]] = field(default_factory=dict)
    programs: dict[str, str] = field(default_factory=dict)
    pythons: dict[str, str] = field(default_factory=dict)
    """The version of each that a child process ran."""
    unwatched: str = ""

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
        self.left_in_shared |= other.left_in_shared
        self.variables |= other.variables
        self.all_variables |= other.all_variables
        self.unwatched = self.unwatched or other.unwatched
        for place, versions in other.libraries.items():
            self.libraries[place] = versions | self.libraries.get(place, {})

    def reads(self, project: Project, code: str) -> Reads:
        """Named so that they hold for the same project in another place."""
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
        native = filter(NATIVE.fullmatch, project.variables)
        names = project.variables if self.all_variables else {*self.variables, *native}
        return Reads.model_construct(
            files=files,
            written=sorted(written),
            launch=os.path.relpath(project.launch, code),
            code=os.path.relpath(code, project.launch),
            variables={name: project.variables.get(name, "") for name in names},
            all_variables=self.all_variables,
            libraries=self.libraries,
            programs=self.programs,
            unwatched=self.unwatched,
        )


def joined(earlier: Reads, later: Reads) -> Reads:
    """Of a trial that went on from a checkpoint."""
    read = {name: then for name, then in later.files.items() if then not in prints.LOOKS}
    places = earlier.libraries | later.libraries
    parts = {
        "files": later.files | earlier.files | read,
        "written": sorted({*later.written, *earlier.written}),
        "variables": earlier.variables | later.variables,
        "all_variables": earlier.all_variables or later.all_variables,
        "libraries": {p: earlier.libraries.get(p, {}) | later.libraries.get(p, {}) for p in places},
        "programs": earlier.programs | later.programs,
    }
    return later.model_copy(update=parts)


def _from(mark: str, start: str, path: str) -> str:
    inside = (
        path[len(start) + 1 :] if path.startswith(f"{start}/") else os.path.relpath(path, start)
    )
    return f"{mark}/{inside}" + "/" * (path[-1] == "/" and inside[-1:] not in ("", "/"))
