"""Turns a YAML file into an ablation table."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from engine.method import Config, DataPath, InputError, Need, Run

__all__ = ["Config", "DataPath", "InputError", "Need", "Run"]

_HOMES = dict.fromkeys(("Config", "DataPath", "InputError", "Need", "Run"), "engine.method")


def __getattr__(name: str) -> Any:
    # Loaded on first use: `engine --help` pays for nothing, and a method needs no Ray.
    if name not in _HOMES:
        raise AttributeError(f"module 'engine' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
