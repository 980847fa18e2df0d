"""What a trial did that engine must ask about, each with the lines that answer it."""

import json
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from engine.project import fingerprints as prints
from engine.project.snapshot import Project


class Doubt(Exception):
    """It stops the sweep."""


class Question(Doubt):
    def __init__(self, project: Project, text: str, **answers: str | None) -> None:
        """`answers` are keys of `project:`, each with the path to name there."""
        self._project, self._text, self.answers = project, text, answers

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Doubt, (str(self),)

    def __str__(self) -> str:
        project, text, lines = self._project, self._text, []
        for key, path in self.answers.items():
            if path and (key == "shared" or path.startswith(f"{project.root}/")):
                name = _from_root(project, path)
                name = re.sub(r"([\[\]*?!#\\])", r"\\\1", name) if key == "include" else name
                options = project.options | {key: [*project.options.get(key, ()), name]}
                lines.append(f"  project: {_written(options)}  # {_MEANINGS[key]}")
        advice = (
            "If each trial needs its own, have it use a path inside its working folder. If not,"
        )
        verb = f"{advice} put" if "private" in self.answers and not lines[1:] else "Put"
        which = "one of these" if lines[1:] else "this"
        where = "in place of the spec's `project:`" if project.options else "in the spec"
        return "\n".join([f"{text} {verb} {which} {where}:", *lines])


class Unguarded(Exception):
    """The trial must begin again without the guard. Its text says why."""


def borrowed(project: Project, path: str, how: str = "read") -> Doubt:
    return Question(
        project,
        f"a trial {how} {_shown(project, path)}, which another trial wrote, so its result would "
        "depend on which came first.",
        private=path,
        shared=_folder_of(project, path),
    )


def leftover(project: Project, path: str, is_copied: bool, how: str = "read and then") -> Doubt:
    folder = _folder_of(project, path)
    return Question(
        project,
        f"a trial {how} wrote {_shown(project, path)}, which was there before it began. If that "
        "is a checkpoint of an earlier run, every trial would go on from it.",
        private=path,
        include=path if is_copied else None,
        shared=None if is_copied and folder == path else folder,
    )


def not_its_own(project: Project, path: str) -> Doubt:
    return Doubt(
        f"a trial used your own {_shown(project, path)}, by its full path, and not its copy, which "
        "has the variant's code or constants. Have it use a path from its working folder."
    )


def check_edits(project: Project, files: Mapping[tuple[str, bool], str], is_blind: bool) -> None:
    """A variant's trial must not have used the working tree's version of a file that it lacks."""
    unsent = [path for path, mark in project.edited.items() if mark == prints.CHANGING]
    used = [path for path in unsent if is_blind and "/." not in path.removeprefix(project.root)]
    for (path, _), mark in files.items() if unsent else ():
        is_whole = mark.startswith(prints.TREE)
        used += (one for one in unsent if is_whole and one.startswith(f"{path}/"))
        used += (
            one for one in unsent if mark != prints.PRESENT and f"{path}/".startswith(f"{one}/")
        )
    for path in used:
        text = f"{project.code} changes {_shown(project, path)}, and its trial used yours"
        inside = path.removeprefix(f"{project.root}/")
        if inside == path:
            raise Doubt(f"{text}, as it lies outside the project. Widen project.root.")
        if f"{inside}/".startswith(tuple(f"{one}/" for one in project.linked)):
            raise Doubt(f"{text}, as no trial has a copy of its folder. Move it among the code.")
        if (
            Path(path).is_symlink()
            or Path(path).is_dir()
            or inside in project.options.get("include", ())
        ):
            raise Doubt(f"{text}: a variant cannot have a link or a submodule of its own.")
        raise Question(project, f"{text}, as snapshots leave it out.", include=path)


def protected(project: Project, path: str, folder: str) -> Doubt:
    """`folder` has no copy."""
    if folder == project.root:
        cause = f"{folder} has no snapshot, as it is a home folder or too large"
        return Question(
            project, f"{_writes(project, path)}, and {cause}. {_SMALLER}", shared=folder
        )
    is_data = folder == project.data_root
    cause = "is the data root" if is_data else "is too large to copy"
    cause = "is a link out of the project" if Path(folder).is_symlink() and not is_data else cause
    text = f"{_writes(project, path)}, and {_shown(project, folder)} {cause}. It is unharmed."
    return Question(project, text, private=path if is_data else folder, shared=folder)


def stray(project: Project, path: str) -> Doubt:
    text = f"{_writes(project, path)} itself, and not its own copy of that. It is unharmed."
    return Question(project, text, private=None, shared=_folder_of(project, path))


def exposed(project: Project, folder: str, why: str) -> Doubt:
    text = (
        f"{_shown(project, folder)} is too large to copy, and the kernel cannot keep trials from "
        f"writing to it ({why})."
    )
    if folder == project.root:
        return Question(project, f"{text} {_SMALLER}", shared=folder)
    return Question(project, text, private=folder, shared=folder)


def passed_over(project: Project, folder: str) -> Doubt:
    name = _shown(project, folder)
    return Doubt(
        f"{name} is shared or too large to copy, and so a link in a trial's folder. A program such "
        f"as `find` or `cp -r` would not go into it. Give that program `-L`, or the path {name}/."
    )


def real_repository(project: Project, top: str) -> Doubt:
    return Doubt(
        f"a trial's git would change the repository at {top}, which lies above the project's root. "
        "It is unharmed. To give each trial a copy of that, put this in the spec:\n"
        f"  project: {_written(project.options | {'root': top})}"
    )


def not_private(project: Project, path: str) -> Doubt:
    return Doubt(
        f"a trial read {path} by its full path, and so got your own although it is in "
        "project.private. Have it use a path from its working folder."
    )


_SMALLER = "Launch from the project's own folder, or name its large folders in .gitignore."
_MEANINGS = {
    "private": "each trial starts without it",
    "include": "each trial starts from a copy of it",
    "shared": "all trials use the same one, on purpose",
}


def _writes(project: Project, path: str) -> str:
    return f"a trial would change {_shown(project, path)}"


def _folder_of(project: Project, path: str) -> str:
    """The folder to share for it, unless that would take in the project."""
    if project.data_root and path.startswith(f"{project.data_root}/"):
        return project.data_root
    folder = Path(path).parent
    wide = (Path(project.root), Path.home(), Path(tempfile.gettempdir()))
    return path if any(other.is_relative_to(folder) for other in wide) else str(folder)


def _from_root(project: Project, path: str) -> str:
    relative = os.path.relpath(path, project.root)
    return path if relative.startswith("../..") else relative


def _shown(project: Project, path: str) -> str:
    is_inside = path.startswith(f"{project.root}/")
    return os.path.relpath(path, project.launch) if is_inside else path


def _written(options: Mapping[str, str | list[str]]) -> str:
    return "{" + ", ".join(f"{key}: {_yaml(value)}" for key, value in options.items()) + "}"


def _yaml(value: str | list[str]) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    is_plain = re.fullmatch(r"(?!(?i:true|false|null)$)(\.\.?/|[A-Za-z/_])[\w./-]*", value)
    return value if is_plain else json.dumps(value, ensure_ascii=False)
