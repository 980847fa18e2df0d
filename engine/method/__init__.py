"""The interface that any method is written against. The built-in ones are in `engine.methods`.

Importing it loads no torch, Ray, Optuna or MLflow.
"""

from engine.method.config import Config, Description, Hardware, Metric, Need, Objective, Published
from engine.method.data import DataPath, digest_files, is_stray
from engine.method.errors import InputError, MissingData, nearest
from engine.method.export import Exported
from engine.method.find import Method, find_method
from engine.method.run import Run, Upstream

__all__ = [
    "Config",
    "DataPath",
    "Description",
    "Exported",
    "Hardware",
    "InputError",
    "Method",
    "Metric",
    "MissingData",
    "Need",
    "Objective",
    "Published",
    "Run",
    "Upstream",
    "digest_files",
    "find_method",
    "is_stray",
    "nearest",
]
