"""What a job carries: the spec, the files that it extends, and the user's method code.

Nothing of the user's is imported for it, since a laptop may lack what a method needs.
"""

import hashlib
import io
import json
import re
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from engine.method import InputError
from engine.method.shipped import FOLDER, INDEX
from engine.plan.code import code_files
from engine.runtime.private import RUN_RAYS_PYTHON
from engine.spec import Node, Spec
from engine.spec.source import parse_yaml, read_yaml

MAX_BYTES = 50_000_000
START_SCRIPT = "start.sh"

_REFERENCE = re.compile(r"""["']([^"'\n]+\.py|[\w.]+):\w+["']""")


@dataclass(frozen=True)
class Bundle:
    archive: bytes
    digest: str
    """Of the files' names and contents."""


def bundle_of(spec: Spec) -> Bundle:
    links: dict[str, str] = {}
    roots: dict[str, None] = {}
    named: list[tuple[str, Path]] = []
    files: set[Path] = set()
    for file, root in _spec_files(spec.file):
        links[str(file.absolute())] = str(file.resolve())
        files.add(file.resolve())
        named += [(text.rpartition(":")[0], file.absolute().parent) for text in _methods(root)]
    for text in spec.sets:
        key, _, value = text.partition("=")
        setting = Node({key.strip(): parse_yaml(value, "--set")})
        named += [(text.rpartition(":")[0], Path.cwd()) for text in _methods(setting)]
    code: set[Path] = set()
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
    index = {"home": str(Path.home()), "links": links, "import_roots": list(roots)}
    return _zipped(sorted(files | code), json.dumps(index))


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


def _zipped(files: list[Path], index: str) -> Bundle:
    sizes = {file: file.stat().st_size for file in files}
    if sum(sizes.values()) > MAX_BYTES:
        raise InputError(
            f"the method's code and config files hold over {MAX_BYTES // 10**6} MB, too much to "
            f"send to a cluster. The largest is {max(sizes, key=sizes.__getitem__)}: if it is "
            "data, move it under the data root."
        )
    buffer, digest = io.BytesIO(), hashlib.sha256()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(INDEX, index)
        archive.writestr(START_SCRIPT, RUN_RAYS_PYTHON)
        for file in files:
            content = file.read_bytes()
            archive.writestr(f"{FOLDER}{file}", content)
            digest.update(bytes(file) + b"\0" + hashlib.sha256(content).digest())
    return Bundle(buffer.getvalue(), digest.hexdigest()[:16])
