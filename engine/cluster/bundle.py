"""What a job carries: the project's snapshot, and the specs and code that are named outside it.

Nothing of the user's is imported for it, since a laptop may lack what a method needs.
"""

import io
import json
import re
import sys
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from engine.method import InputError
from engine.method.shipped import FOLDER, INDEX
from engine.plan.recipes import digest
from engine.project.code import code_files
from engine.project.snapshot import commit_of, find_project
from engine.project.variants import sendable
from engine.runtime.private import RUN_RAYS_PYTHON
from engine.spec import Node, Spec
from engine.spec.methods import edits_in
from engine.spec.source import parse_yaml, read_yaml
from engine.store.code import name_of

MAX_BYTES = 100_000_000
START_SCRIPT = "start.sh"

_REFERENCE = re.compile(r"""["']([^"'\n]+\.py|[\w.]+):\w+["']""")


@dataclass(frozen=True)
class Bundle:
    archive: bytes
    digest: str
    """Of the spec's files and the method's code."""
    project_digest: str


def bundle_of(spec: Spec, data_root: Path | None, stores: Collection[Path]) -> Bundle:
    """This machine's `data_root` and `stores` are left out."""
    links: dict[str, str] = {}
    roots: dict[str, None] = {}
    named: list[tuple[str, Path]] = []
    files: set[Path] = set()
    has_command = "command" in spec.whole
    for file, root in _spec_files(spec.file):
        has_command |= _has_command(root)
        links[str(file.absolute())] = str(file.resolve())
        files.add(file.resolve())
        named += [(text.rpartition(":")[0], file.absolute().parent) for text in _methods(root)]
    for text in spec.sets:
        key, _, value = text.partition("=")
        setting = Node({key.strip(): parse_yaml(value, "--set")})
        named += [(text.rpartition(":")[0], Path.cwd()) for text in _methods(setting)]
    code: set[Path] = set()
    found_project = find_project(spec, data_root, stores) if named or has_command else None
    while named:
        place, folder = named.pop()
        if place.endswith(".py"):
            file = folder / Path(place).expanduser()
            if not file.is_file():
                continue  # it may lie on the cluster, and if not, the head says so
            links[str(file)] = str(file.resolve())
            found = code_files(file.resolve())
        elif module := _own_module(place.partition(".")[0], folder):
            roots[str(module.parent)] = None
            found = code_files(module.with_suffix(".py"))
        else:
            continue
        for file in sorted(set(found) - code):
            code.add(file)
            if file.suffix == ".py":  # `needs()` may name another method
                places = _REFERENCE.findall(file.read_text(errors="replace"))
                named += [(place, file.parent) for place in places]
    index: dict[str, Any] = {"home": str(Path.home()), "links": links, "import_roots": list(roots)}
    index["commit"] = commit_of(Path.cwd())
    contents, folders = {file: file.read_bytes() for file in files | code}, []
    if found_project and (survey := found_project.survey):
        top = found_project.root
        contents |= {top / path: content for path, content in found_project.contents().items()}
        folders = [top / path for path in survey.folders]
        index["project"] = str(top)
        include = spec.plain().get("project", {}).get("include") or ()
        include = [include] if isinstance(include, str) else include
        index["edits"] = {
            edit.label: sendable(edit, str(top), survey.linked, include).packed()
            for edit in edits_in(spec)
        }
        index["executable"] = [p for p, stat in survey.stored.items() if stat.st_mode & 0o100]
    elif found_project and not any(map(found_project.root.is_relative_to, found_project.shared)):
        raise InputError(
            f"{found_project.root} has no snapshot to send, as it is a home folder or too large. "
            "Launch from the project's own folder, or name its large folders in .gitignore. With "
            '`project: {shared: ["."]}`, only the specs and the code that they name are sent.'
        )
    archive = _zipped(contents, folders, json.dumps(index))
    digests = {file: name_of(contents[file]) for file in sorted(contents)}
    named_digest = digest([[str(file), digests[file]] for file in sorted(files | code)])
    return Bundle(archive, named_digest, digest([*digests.values(), index.get("edits")]))


def _spec_files(file: Path) -> Iterator[tuple[Path, Node]]:
    root = read_yaml(file)
    yield file, root
    for parent in root.mapping().get("extends", Node(None)).items():
        yield from _spec_files(file.parent / Path(parent.text).expanduser())


def _methods(node: Node) -> Iterator[str]:
    for key, child in node.mapping().items():
        if key.rpartition(".")[2] == "method":
            yield from (item.text for item in child.items() if ":" in item.text)
        yield from _methods(child)
    for child in node.value if isinstance(node.value, list) else ():
        yield from _methods(child)


def _has_command(node: Node) -> bool:
    children = node.value if isinstance(node.value, list) else node.mapping().values()
    return "command" in node.mapping() or any(map(_has_command, children))


def _own_module(name: str, folder: Path) -> Path | None:
    """The top-level module or package `name`, without suffix, unless it is an installed one."""
    if not name.isidentifier() or name == "engine" or name in sys.stdlib_module_names:
        return None
    places = [Path.cwd() / name, folder / name]
    if found := find_spec(name):
        known = found.submodule_search_locations or [str(found.origin).removesuffix(".py")]
        places[:0] = map(Path, known)
    for place in places:
        if place.with_suffix(".py").is_file() or next(place.glob("**/*.py"), None):
            installed = place.parent.name in ("site-packages", "dist-packages")
            return None if installed else place.parent.resolve() / name
    return None


def _zipped(contents: dict[Path, bytes], folders: list[Path], index: str) -> bytes:
    sizes = {file: len(content) for file, content in contents.items()}
    if sum(sizes.values()) > MAX_BYTES:
        raise InputError(
            f"the project's files hold over {MAX_BYTES // 10**6} MB, too much to send to a "
            f"cluster. The largest is {max(sizes, key=sizes.__getitem__)}: if it is data, move it "
            "under the data root."
        )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(INDEX, index)
        archive.writestr(START_SCRIPT, RUN_RAYS_PYTHON)
        for folder in folders:
            archive.mkdir(f"{FOLDER}{folder}")
        for file, content in contents.items():
            archive.writestr(f"{FOLDER}{file}", content)
    return buffer.getvalue()
