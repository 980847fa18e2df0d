"""Advice for what people type out of habit from Hydra, W&B, Python or a spreadsheet."""

import re
from typing import Any

KEYS = {
    "defaults": "To build on another file, write `extends: other.yaml`.",
    "hydra": "Values to cross go under `grid:`, and results under --storage.",
    "_target_": "Name the training function as `method: file.py:function`.",
    "program": "Name the training function as `method: file.py:function`.",
    "parameters": "Values to cross go under `grid:`, and ranges under `search.space:`.",
    "metric": "Write `maximize: NAME` or `minimize: NAME`.",
    "early_terminate": "Write `search.pruner: hyperband`.",
    "run_cap": "The budget is `search.trials`.",
    "num_samples": "The budget is `search.trials`.",
    "n_trials": "The budget is `search.trials`.",
    "project": "MLflow's experiment is the spec's `name:`.",
}
"""By the last part of a key that specs do not have."""

RANGE_KEYS = {
    "min": "Write `low` and `high` for `min` and `max`.",
    "max": "Write `low` and `high` for `min` and `max`.",
    "distribution": "A range is uniform, or logarithmic with `log: true`.",
    "values": "Give the list itself, without `values:`.",
    "value": "A fixed value goes under `config`.",
    "q": "Write `step` for `q`.",
}

SEARCH_METHODS = ("bayes", "grid", "random")
INTERPOLATION = re.compile(r"\$\{[\w.:,/ -]+\}")


def value_advice(kind: str, given: Any) -> str | None:
    """For a value that pydantic refused with the error type `kind`."""
    if kind in ("list_type", "tuple_type", "set_type") and not isinstance(given, dict | None):
        return f"it takes a list. Write [{str(given).strip('()')}]."
    if isinstance(given, list) and kind.endswith("_type"):
        return "it takes one value. To try several, put the key under `grid:`."
    if isinstance(given, dict) and given.keys() & {"low", "min"}:
        return "it takes one value. A range goes under `search.space:`."
    if not (isinstance(given, str) and kind.endswith("_parsing")):
        return None
    if given.endswith("%"):
        return "write a fraction, such as 0.2 for 20%."
    if given.lower() in ("none", "nil"):
        return "write null for no value."
    if re.fullmatch(r"-?\d+,\d+", given):
        return "write a number with a decimal point and no separators, or a list in brackets."
    if "," in given or re.match(r"\w+\(", given):
        return "to try several values, list them under `grid:` in brackets, as [0.1, 0.2]."
    return None
