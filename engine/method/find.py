"""Finding a method by its name in a spec."""

import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel

from engine.method.command import Command
from engine.method.config import Config, Need
from engine.method.errors import InputError, nearest
from engine.method.imports import ENGINE, import_file, import_root, importing, is_lone_file
from engine.method.plain import as_method
from engine.method.shipped import as_users, import_roots, locate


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
    command: Command | None = None
    """If it is one, which a worker runs in place of `train`."""
    is_plain: bool = False
    """Whether its Config was made for it: it is a command or a plain function."""
    find: "Callable[[str, Path], Method] | None" = None
    """For those that it needs, if it is of a variant of the code."""
    _upstream: dict[Any, "Method"] = field(default_factory=dict, compare=False, repr=False)

    @property
    def file(self) -> Path:
        return Path(str(self.module.__file__))

    @property
    def is_built_in(self) -> bool:
        return self.module.__name__.startswith("engine.methods.")

    @cached_property
    def folder(self) -> Path:
        """Of its code: its top package, or the folder of its lone file."""
        if self.is_built_in:
            return ENGINE / "methods"
        root = import_root(self.file)
        return root if root == self.file.parent else root / self.file.relative_to(root).parts[0]

    @cached_property
    def real_folder(self) -> str:
        return str(self.folder.resolve())

    @cached_property
    def train_pack(self) -> Callable[..., None] | None:
        """The one bound to the function, or else the module's if no other method shares it."""
        if self.is_plain:
            return None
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
        # Once, so that an edit during a sweep changes nothing in it.
        if wanted not in self._upstream:
            self._upstream[wanted] = self._found(wanted)
        method = self._upstream[wanted]
        if isinstance(config, Mapping):
            return method, dict(config)
        return method, _known_to(method.config, config)

    def _found(self, wanted: str | Callable[..., None]) -> "Method":
        find = self.find or find_method
        if isinstance(wanted, str):
            return find(wanted, self.file)
        if wanted.__module__ == self.module.__name__ and ":" in self.reference:
            place, own = (text.rpartition(":")[0] for text in (self.reference, self.name))
            if own:
                found = _method(self.module, own, wanted.__name__, f"{place}:{wanted.__name__}")
                return replace(found, find=self.find)
        return find(_reference(wanted), self.file)


def find_method(reference: str, named_in: Path | None = None) -> Method:
    """Finds an entry point's name, `module:function`, or `file.py:function` beside `named_in`."""
    if command := Command.of(reference):
        return command_method(command)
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
            if not file.is_file():
                raise InputError(f"there is no file {file}. The path is relative to the spec.")
            module, place = import_file(file)
            reference = as_users(f"{file}:{function}")
        elif colon:
            sys.path[:0] = [root for root in import_roots() if root not in sys.path]
            nearby = [Path.cwd(), *([named_in.parent] if named_in else [])]
            sys.path += [str(folder) for folder in nearby if str(folder) not in sys.path]
            with importing([], place):
                module = import_module(place)
        else:
            module = import_module(place)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {place}: {_import_failure(error)}") from None
    return _method(module, place, function, reference)


def command_method(command: Command) -> Method:
    def train(config: Config, run: Any) -> None:
        raise InputError("a command runs only as a trial of a sweep")

    module = ModuleType("command")
    module.__file__ = str(Path.cwd() / "<command>")  # its code is the launch folder's
    config = command.config_class()
    return Method(command.text, command.reference, train, config, module, command, is_plain=True)


def find_function(reference: str) -> tuple[Callable[..., Any], Path]:
    """Any function, named as `file.py:function` from the working folder, and its file."""
    place, _, name = reference.rpartition(":")
    if not place.endswith(".py"):
        raise InputError(f"name the function as file.py:function, and not as {reference!r}.")
    if not (file := Path(place).expanduser().resolve()).is_file():
        raise InputError(f"there is no file {file}.")
    try:
        module, _ = import_file(file)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {place}: {_import_failure(error)}") from None
    return _function(module, place, name), file


def _function(module: ModuleType, place: str, name: str) -> Callable[..., Any]:
    if not callable(function := getattr(module, name, None)):
        functions = [name for name, value in vars(module).items() if inspect.isfunction(value)]
        raise InputError(f"{place} has no function {name!r}. {nearest(name, functions)}")
    return function


def _method(module: ModuleType, place: str, function: str, reference: str) -> Method:
    train = _function(module, place, function)
    target = f"{place}:{function}"
    name = next((key for key, value in installed_methods().items() if value == target), target)
    if config := _config_class(train, module, target):
        return Method(name, reference, train, config, module)
    return Method(name, reference, *as_method(train), module, is_plain=True)


@cache
def installed_methods() -> dict[str, str]:
    """The `engine.methods` entry points, as name to `module:function`."""
    return {point.name: point.value for point in entry_points(group="engine.methods")}


def _import_failure(error: BaseException) -> str:
    cause = f"{type(error).__name__}: {error}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
    return f"{cause} ({frames[0].filename}, line {frames[0].lineno})" if frames else cause


def _config_class(
    train: Callable[..., None], module: ModuleType, target: str
) -> type[Config] | None:
    """None for a plain function."""
    parameters = [*inspect.signature(train).parameters.values()]
    first, second, *_ = [*parameters, None, None]
    if first is None or _needs_more_than_two(parameters):
        return None
    annotation = first.annotation
    if isinstance(annotation, str):
        annotation = getattr(inspect.unwrap(train), "__globals__", {}).get(annotation)
    is_setting = first.default is not first.empty and isinstance(first.default, str | int | float)
    has_run = second is not None and second.name != "seed" and not is_setting
    for candidate in (annotation, has_run and getattr(module, "Config", None)):
        if isinstance(candidate, type) and issubclass(candidate, Config):
            if second is None:
                raise InputError(f"{target} must take two arguments: (config, run).")
            return candidate
    if second and second.name == "run" and first.name in ("config", "cfg", "c"):
        raise InputError(
            f"annotate the first argument of {target} with a subclass of engine.Config."
        )
    return None


def _needs_more_than_two(parameters: list[inspect.Parameter]) -> bool:
    return any(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters[2:])


def _is_like(value: Any, train: Callable[..., None]) -> bool:
    """Whether `value` could be named as a method too, going by its arguments."""
    if not (inspect.isfunction(value) or isinstance(value, partial)):
        return False
    theirs, own = (list(inspect.signature(f).parameters.values()) for f in (value, train))
    if len(theirs) < 2 or _needs_more_than_two(theirs):
        return False
    kind = getattr(theirs[1].annotation, "__name__", str(theirs[1].annotation))
    takes_config = isinstance(first := theirs[0].annotation, type) and issubclass(first, Config)
    return takes_config or theirs[1].name in ("run", own[1].name) or kind.endswith("Run")


def _reference(train: Callable[..., None]) -> str:
    module = train.__module__
    lone = is_lone_file(module) or module not in sys.modules
    place = inspect.unwrap(train).__globals__["__file__"] if lone else module
    return f"{place}:{train.__name__}"


def _known_to(model: type[BaseModel], config: BaseModel) -> dict[str, Any]:
    values = {}
    for name, info in model.model_fields.items():
        if name in type(config).model_fields:
            value = getattr(config, name)
            if isinstance(value, BaseModel):
                section = info.annotation
                if not (isinstance(section, type) and issubclass(section, BaseModel)):
                    section = type(value)
                value = _known_to(section, value)
            values[info.alias or name] = value
    return values
