"""A variant's `code:`, as the files in which it differs from the working tree."""

import base64
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from engine.method.errors import InputError
from engine.method.shipped import current_shipment, locate

_MODES = {"100644": 0o644, "100755": 0o755}


class Code(NamedTuple):
    ref: str | None = None
    patch: tuple[str, ...] = ()
    """From the launch folder. They apply in turn to the ref, or else to the working tree."""

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Code":
        """From the dotted keys of a cell."""
        ref, patch = given.get("code.ref"), given.get("code.patch") or ()
        return cls(ref, (patch,) if isinstance(patch, str) else tuple(patch))

    @property
    def label(self) -> str:
        return " + ".join(filter(None, (self.ref, *self.patch)))


class File(NamedTuple):
    content: bytes | None
    """None if it is a link or a submodule, or was not sent to this machine."""
    mode: int = 0o644


class Edit(NamedTuple):
    label: str
    top: str
    """The repository's folder, or else the launch folder."""
    files: dict[str, File | None]
    """By the user's absolute paths. None stands for one that the variant lacks."""
    commit: str | None = None
    untracked: tuple[str, ...] = ()
    """What git neither tracks nor ignores, as absolute paths. A folder stands for all in it."""

    def packed(self) -> list[Any]:
        def text(content: bytes | None) -> str | None:
            return None if content is None else base64.b64encode(content).decode()

        files = {path: one and [text(one.content), one.mode] for path, one in self.files.items()}
        return [self.top, files, self.commit, self.untracked]


def edit_of(code: Code) -> Edit:
    """Nothing in the user's checkout or repository is written."""
    if shipment := current_shipment():
        if code.label not in shipment.edits:
            raise InputError(
                f"{code.label} could not be sent. Run `engine sweep --local --dry-run` to see why."
            )
        top, packed, commit, untracked = shipment.edits[code.label]
        files = {
            path: one and File(None if one[0] is None else base64.b64decode(one[0]), one[1])
            for path, one in packed.items()
        }
        return Edit(code.label, top, files, commit, tuple(untracked))
    top = next((f for f in (Path.cwd(), *Path.cwd().parents) if (f / ".git").exists()), Path.cwd())
    edit = Edit(code.label, str(top), {})
    if code.ref:
        words = "rev-parse", "--verify", "--end-of-options", f"{code.ref}^{{commit}}"
        commit = _git(top, f"{code.ref} is no branch, tag or commit here", *words).decode().strip()
        edit = Edit(code.label, str(top), dict(_of_commit(top, commit)), commit, _untracked(top))
    for patch in code.patch:
        edit = edit._replace(files=edit.files | _of_patch(edit, patch))
    return edit


def content_in(edit: Edit | None, path: str) -> bytes | None:
    """Of the user's `path`, as the variant has it."""
    if edit and path in edit.files:
        return (file := edit.files[path]) and file.content
    return copy.read_bytes() if (copy := locate(Path(path))).is_file() else None


def _of_commit(top: Path, commit: str) -> Iterator[tuple[str, File | None]]:
    """Untracked files stay, as they do in a checkout."""
    cause = "its files cannot be read"
    words = "diff-index", "--raw", "-z", "--no-renames", "--ignore-submodules=dirty", commit
    parts = os.fsdecode(_git(top, cause, *words)).split("\0")
    for change, path in zip(parts[::2], parts[1::2], strict=False):
        mode, file = change[1:7], top / path
        if mode not in _MODES:
            yield str(file), File(None) if int(mode) else None
            continue
        content = _git(top, cause, "cat-file", "--filters", f"{commit}:{path}")
        is_plain = file.is_file() and not file.is_symlink()
        if not is_plain or _file(file) != File(content, _MODES[mode]):  # or it was only touched
            yield str(file), File(content, _MODES[mode])


def _untracked(top: Path) -> tuple[str, ...]:
    words = "ls-files", "-z", "--others", "--exclude-standard", "--directory"
    paths = os.fsdecode(_git(top, "its files cannot be listed", *words)).split("\0")
    return tuple(str(top / path) for path in paths if path)


def _of_patch(edit: Edit, name: str) -> dict[str, File | None]:
    if not (patch := Path(name).expanduser().absolute()).is_file():
        raise InputError(f"there is no file {name}. The path is from the launch folder.")
    cause = f"{name} does not apply, with its paths taken from {edit.top}"
    cause += " and its Windows line ends" * bool(re.search(rb"(?m)^@@.*\r$", patch.read_bytes()))
    with tempfile.TemporaryDirectory() as scratch:
        _git(folder := Path(scratch), cause, "init", "--quiet")
        ways = (
            _git(folder, cause, "apply", "--numstat", "-z", *w, str(patch)) for w in ([], ["-R"])
        )
        paths = {os.fsdecode(row).split("\t", 2)[-1] for way in ways for row in way.split(b"\0")}
        paths = {p for p in paths if p and (folder / p).resolve().is_relative_to(folder.resolve())}
        for path in paths:
            if (content := content_in(edit, users := f"{edit.top}/{path}")) is not None:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)
                (folder / path).chmod((edit.files.get(users) or _file(Path(users))).mode)
        _git(folder, cause, "-c", "core.autocrlf=false", "apply", "--whitespace=nowarn", str(patch))
        copies = {f"{edit.top}/{path}": folder / path for path in paths}
        return {users: _file(c) if os.path.lexists(c) else None for users, c in copies.items()}


def _file(path: Path) -> File:
    if path.is_symlink():
        return File(None)
    return File(path.read_bytes(), 0o755 if path.stat().st_mode & 0o100 else 0o644)


def _git(folder: Path, cause: str, *words: str) -> bytes:
    try:
        done = subprocess.run(["git", *words], cwd=folder, capture_output=True)
    except FileNotFoundError:
        raise InputError("it needs git, which is not installed.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").replace("\n", " ").strip()
        raise InputError(f"{cause}. git says: {said}")
    return done.stdout
