"""Importing a user's code, and acting on a library as soon as anyone imports it."""

import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from engine.method.namesake import serve_namesakes

ENGINE = Path(__file__).parent.parent

_own: dict[str, tuple[str, Any]] = {}
"""The user's modules that were imported through here, each with its file and that file's state."""


def import_root(file: Path) -> Path:
    """The folder from which `file` is imported: its own, or the one above its top package."""
    root = file.parent
    while (root / "__init__.py").is_file():
        root = root.parent
    return root


@cache
def library_folders() -> tuple[str, ...]:
    """Of the standard library, of installed packages and of engine. Each ends with a slash."""
    paths = sysconfig.get_paths()
    folders = [paths["stdlib"], paths["platstdlib"], *site.getsitepackages(), str(ENGINE)]
    return tuple(f"{folder}/" for folder in (*folders, site.getusersitepackages()))


def import_file(file: Path) -> tuple[ModuleType, str]:
    """The module, and its dotted name."""
    root = import_root(file)
    dotted = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    sys.path[:] = [str(root), *(path for path in sys.path if path != str(root))]
    with importing([root], str(file)):
        if root != file.parent:
            return import_module(dotted), dotted
        # Under its own name where that is free, so that spawned processes and pickles find it.
        name = dotted
        if "." in name or _file_of(sys.modules.get(name)) not in (None, str(file)):
            name = "engine_method_" + hashlib.sha256(bytes(file)).hexdigest()[:12]
        if _file_of(sys.modules.get(name)) is None or name not in _own:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = str(file)
            try:
                exec(compile(file.read_bytes(), file, "exec"), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
            _own[name] = str(file), _state(str(file))
    return sys.modules[name], dotted


@contextmanager
def importing(folders: Sequence[Path], program: str) -> Iterator[None]:
    """The user's modules are imported afresh if one has changed, or `folders` hold a namesake.

    They see no command line, since many parse it on import.
    """
    if any(_is_outdated(name, file, state, folders) for name, (file, state) in _own.items()):
        forget_own_modules()
    invalidate_caches()
    serve_namesakes()
    before, argv, writes = set(sys.modules), sys.argv, sys.dont_write_bytecode
    # Cached bytecode would miss an edit within the same second.
    sys.argv, sys.dont_write_bytecode = [program], True
    try:
        yield
    finally:
        sys.argv, sys.dont_write_bytecode = argv, writes
        for name in sys.modules.keys() - before:
            file = _file_of(sys.modules[name]) or ""
            if file.endswith(".py") and os.path.isabs(file):  # noqa: PTH117, SIM102
                if not file.startswith(library_folders()):
                    _own[name] = file, _state(file)


def forget_own_modules() -> None:
    while _own:
        sys.modules.pop(_own.popitem()[0], None)


@contextmanager
def own_modules_apart() -> Iterator[Callable[[], list[ModuleType]]]:
    """Meanwhile the user's modules are imported afresh. It gives what lists those."""
    known, modules = dict(_own), {name: sys.modules[name] for name in _own if name in sys.modules}
    forget_own_modules()
    try:
        yield lambda: [sys.modules[name] for name in _own if name in sys.modules]
    finally:
        forget_own_modules()
        _own.update(known)
        sys.modules.update(modules)


def own_files() -> list[str]:
    return [file for file, _ in _own.values()]


def is_lone_file(module: str) -> bool:
    return "." not in module and module in _own


def after_import(name: str, action: Callable[[Any], Any]) -> None:
    """Calls `action` with the module, now or once it has been imported."""
    if name in sys.modules:
        action(sys.modules[name])
        return
    finder = next((f for f in sys.meta_path if isinstance(f, _Awaited) and f.name == name), None)
    if finder is None:
        sys.meta_path.insert(0, finder := _Awaited(name))
    finder.actions[action.__qualname__] = action


class _Awaited:
    def __init__(self, name: str) -> None:
        self.name = name
        self._is_asking = False
        self.actions: dict[str, Callable[[Any], Any]] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self.name or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec = find_spec(name)  # from the other finders, which may wrap it too
        finally:
            self._is_asking = False
        if spec is None or not spec.loader:
            return None
        load = spec.loader.exec_module

        def load_and_act(module: ModuleType) -> None:
            load(module)
            sys.meta_path.remove(self)
            for action in self.actions.values():
                action(module)

        spec.loader.exec_module = load_and_act  # type: ignore[method-assign]
        return spec


def _file_of(module: Any) -> str | None:
    """Without waking a lazy module."""
    return None if module is None else str(getattr(module, "__dict__", {}).get("__file__") or "")


def _state(file: str) -> tuple[int, int, int] | None:
    try:
        stat = Path(file).stat()
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns, stat.st_ino


def _is_outdated(name: str, file: str, state: Any, folders: Sequence[Path]) -> bool:
    if "." not in name:
        places = (f / end for f in folders for end in (f"{name}.py", f"{name}/__init__.py"))
        if str(next((place for place in places if place.is_file()), file)) != file:
            return True
    return _state(file) != state
