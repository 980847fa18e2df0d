"""Turns a YAML file into an ablation table."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from engine.api.python import Incomplete, best, outputs, report, studies, sweep, trials
    from engine.method import (
        Config,
        DataPath,
        Description,
        Exported,
        Hardware,
        InputError,
        Metric,
        Need,
        Published,
        Run,
    )
    from engine.store.finished import Trial

__all__ = [
    "Config",
    "DataPath",
    "Description",
    "Exported",
    "Hardware",
    "Incomplete",
    "InputError",
    "Metric",
    "Need",
    "Published",
    "Run",
    "Trial",
    "best",
    "outputs",
    "report",
    "studies",
    "sweep",
    "trials",
]

_VERBS = ("Incomplete", "best", "outputs", "report", "studies", "sweep", "Trial", "trials")

_NEEDS_WSL = (
    "engine does not run on Windows itself, and needs WSL. Run `wsl --install`, and then install "
    "and use engine in that Linux."
)


def __getattr__(name: str) -> Any:
    # Loaded on first use: `engine --help` pays for nothing, and a method needs no Ray.
    if name not in __all__:
        finder = None if name.startswith("__") else sys.modules.get("engine.method.namesake")
        if finder and hasattr(theirs := finder.namesake(), name):
            return getattr(theirs, name)
        raise AttributeError(f"module 'engine' has no attribute {name!r}")
    if sys.platform == "win32":
        raise OSError(_NEEDS_WSL)
    return getattr(import_module("engine.api.python" if name in _VERBS else "engine.method"), name)
