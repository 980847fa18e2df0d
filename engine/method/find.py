"""Finding a method by its name in a spec."""

import hashlib
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel

from engine.method.config import Config, Need
from engine.method.errors import InputError, nearest
from engine.method.shipped import as_users, import_roots, locate

_FILE_MODULE = "engine_method_"


@dataclass(frozen=True)
class Method:
    """A training function, with what stands beside it in its module."""

    name: str
    """Its name in keys and reports: the same wherever its file lies."""
    reference: str
    """What `find_method` finds it by, from any working directory."""
    train: Callable[..., None]
    config: type[Config]
    module: ModuleType

    @property
    def file(self) -> Path:
        return Path(str(self.module.__file__))

    @cached_property
    def train_pack(self) -> Callable[..., None] | None:
        """The one bound to the function, or else the module's if no other method shares it."""
        bound = getattr(self.train, "train_pack", None)
        wrapped = getattr(self.train, "__wrapped__", None)  # functools.wraps copies attributes
        if bound and bound is not getattr(wrapped, "train_pack", None):
            return bound
        loose = getattr(self.module, "train_pack", None)
        others = (v for v in vars(self.module).values() if v is not self.train and v is not loose)
        return None if loose is None or any(_is_like(v, self.train) for v in others) else loose

    @property
    def has_unbound_pack(self) -> bool:
        return self.train_pack is None and hasattr(self.module, "train_pack")

    @property
    def export(self) -> Callable[..., Any] | None:
        return getattr(self.module, "export", None)

    def upstream(self, need: Need) -> tuple["Method", dict[str, Any]]:
        """The method and the config values of a trial that one of this method's configs needs."""
        wanted, config = need[:2]
        method = find_method(wanted if isinstance(wanted, str) else _reference(wanted), self.file)
        if isinstance(config, Mapping):
            return method, dict(config)
        return method, _known_to(method.config, config)


def find_method(reference: str, named_in: Path | None = None) -> Method:
    """Finds an entry point's name, `module:function`, or `file.py:function` beside `named_in`."""
    place, colon, function = reference.rpartition(":")
    if not colon:
        if reference not in installed_methods():
            hint = nearest(reference, installed_methods())
            raise InputError(
                f"unknown method {reference!r}. {hint} Your own is named as file.py:function."
            )
        place, _, function = installed_methods()[reference].partition(":")
    try:
        if place.endswith(".py"):
            folder = named_in.parent if named_in else Path.cwd()
            file = locate(folder / Path(place).expanduser()).resolve()
            module, place = _import_file(file)
            reference = as_users(f"{file}:{function}")
        else:
            if colon:
                sys.path[:0] = [root for root in import_roots() if root not in sys.path]
                nearby = [Path.cwd(), *([named_in.parent] if named_in else [])]
                sys.path += [str(folder) for folder in nearby if str(folder) not in sys.path]
            module = import_module(place)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {place}: {_import_failure(error)}") from None
    train = getattr(module, function, None)
    if not callable(train):
        functions = [name for name, value in vars(module).items() if inspect.isfunction(value)]
        raise InputError(f"{place} has no function {function!r}. {nearest(function, functions)}")
    target = f"{place}:{function}"
    name = next((key for key, value in installed_methods().items() if value == target), target)
    return Method(name, reference, train, _config_class(train, module, target), module)


@cache
def installed_methods() -> dict[str, str]:
    """The `engine.methods` entry points, as name to `module:function`."""
    return {point.name: point.value for point in entry_points(group="engine.methods")}


def import_root(file: Path) -> Path:
    """The folder from which `file` is imported: its own, or the one above its top package."""
    root = file.parent
    while (root / "__init__.py").is_file():
        root = root.parent
    return root


def _import_file(file: Path) -> tuple[ModuleType, str]:
    if not file.is_file():
        raise InputError(f"there is no file {file}. The path is relative to the spec.")
    root = import_root(file)
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    dotted = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    if root != file.parent:
        return import_module(dotted), dotted
    # Named for its path and text, so that it shadows no library and an edit is never missed.
    source = file.read_bytes()
    name = _FILE_MODULE + hashlib.sha256(bytes(file) + source).hexdigest()[:12]
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        try:
            exec(compile(source, file, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name], dotted


def _import_failure(error: BaseException) -> str:
    cause = f"{type(error).__name__}: {error}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
    return f"{cause} ({frames[0].filename}, line {frames[0].lineno})" if frames else cause


def _config_class(train: Callable[..., None], module: ModuleType, target: str) -> type[Config]:
    parameters = list(inspect.signature(train).parameters.values())
    if len(parameters) < 2:
        raise InputError(f"{target} must take two arguments: (config, run).")
    annotation = parameters[0].annotation
    if isinstance(annotation, str):
        annotation = getattr(inspect.unwrap(train), "__globals__", {}).get(annotation)
    for candidate in (annotation, getattr(module, "Config", None)):
        if isinstance(candidate, type) and issubclass(candidate, Config):
            return candidate
    raise InputError(f"annotate the first argument of {target} with a subclass of engine.Config.")


def _is_like(value: Any, train: Callable[..., None]) -> bool:
    """Whether `value` could be named as a method too, going by its arguments."""
    if not (inspect.isfunction(value) or isinstance(value, partial)):
        return False
    theirs, own = (list(inspect.signature(f).parameters.values()) for f in (value, train))
    if len(theirs) < 2 or any(
        p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in theirs[2:]
    ):
        return False
    kind = getattr(theirs[1].annotation, "__name__", str(theirs[1].annotation))
    takes_config = isinstance(first := theirs[0].annotation, type) and issubclass(first, Config)
    return takes_config or theirs[1].name in ("run", own[1].name) or kind.endswith("Run")


def _reference(train: Callable[..., None]) -> str:
    module = train.__module__
    place = sys.modules[module].__file__ if module.startswith(_FILE_MODULE) else module
    return f"{place}:{train.__name__}"


def _known_to(model: type[BaseModel], config: BaseModel) -> dict[str, Any]:
    values = {}
    for name, field in model.model_fields.items():
        if name in type(config).model_fields:
            value = getattr(config, name)
            if isinstance(value, BaseModel):
                section = field.annotation
                if not (isinstance(section, type) and issubclass(section, BaseModel)):
                    section = type(value)
                value = _known_to(section, value)
            values[field.alias or name] = value
    return values
