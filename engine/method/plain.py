"""A plain function as a method: its signature is its settings, and what it returns its metrics."""

import inspect
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import PurePath
from typing import Any

from pydantic import ConfigDict, Field, create_model

from engine.method.config import Config, spec_key
from engine.method.errors import InputError
from engine.method.run import Run

REQUIRED = inspect.Parameter.empty
UNTYPED = object
"""Takes any value. A search range for it is of whole numbers if it is written as such."""


class _Made(Config):
    model_config = ConfigDict(
        arbitrary_types_allowed=True, populate_by_name=False, use_attribute_docstrings=False
    )


def made_config(settings: Mapping[str, tuple[Any, Any]], **hooks: Any) -> type[Config]:
    """From each key's type and default. Fields are numbered, so that any text can be a key."""
    fields: dict[str, Any] = {}
    for number, (key, (kind, default)) in enumerate(settings.items()):
        is_path = isinstance(kind, type) and issubclass(kind, PurePath)
        given = ... if default is REQUIRED else default
        fields[f"setting_{number}"] = kind, Field(given, alias=key, validate_default=is_path)
    return create_model("Config", __base__=type("Config", (_Made,), hooks), **fields)


def settings_of(config: Config) -> dict[str, Any]:
    return {str(f.alias): getattr(config, name) for name, f in type(config).model_fields.items()}


def as_method(function: Callable[..., Any]) -> tuple[Callable[..., None], type[Config]]:
    """A training function and its Config."""
    signature = inspect.signature(function)
    names = getattr(inspect.unwrap(function), "__globals__", {})
    parameters = {
        spec_key(name): parameter
        for name, parameter in signature.parameters.items()
        if name not in ("seed", "run")
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and (parameter.default is REQUIRED or _is_plain(parameter.default))
    }

    def train(config: Config, run: Run) -> None:
        given = {parameters[key].name: value for key, value in settings_of(config).items()}
        call = signature.bind_partial()
        call.arguments.update(given, seed=run.seed, run=run)
        call.apply_defaults()  # which also drops what the function does not take
        for metrics in _steps(function(*call.args, **call.kwargs)):
            if not isinstance(metrics, Mapping):
                raise InputError(
                    f"the function gave a {type(metrics).__name__}. Return or yield a dict of "
                    'metrics, such as {"val_loss": 0.3}.'
                )
            run.report(metrics)

    return train, made_config({k: (_kind(p, names), p.default) for k, p in parameters.items()})


def _steps(answer: Any) -> Iterator[Any]:
    last = (yield from answer) if isinstance(answer, Generator) else answer
    if last is not None:
        yield last


def _kind(parameter: inspect.Parameter, names: dict[str, Any]) -> Any:
    kind, default = parameter.annotation, parameter.default
    if isinstance(kind, str):
        try:
            kind = eval(kind, names)  # as `from __future__ import annotations` asks
        except Exception:  # it is imported only for type checkers
            kind = REQUIRED
    if kind is REQUIRED:
        takes_keys = default is None or default is REQUIRED or isinstance(default, dict)
        return UNTYPED | dict if takes_keys else UNTYPED
    return kind | None if default is None else kind


def _is_plain(value: Any) -> bool:
    """Whether a spec could have said it. Any other default is part of the code."""
    if isinstance(value, dict):
        return all(map(_is_plain, [*value, *value.values()]))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float | PurePath | None)
