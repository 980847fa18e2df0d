"""Advice for what people type out of habit from Hydra, W&B, Python or a spreadsheet."""

import re
from typing import Any

KEYS = {
    "config": "A command's own file of settings is `base_config: FILE`.",
    "defaults": "To build on another file, write `extends: other.yaml`.",
    "hydra": "Values to cross go under `grid:`, and results under --storage.",
    "_target_": "Name the training function as `method: file.py:function`.",
    "program": "Write `command: python train.py {args}`.",
    "optimized_metric": "Write `maximize: NAME` or `minimize: NAME`.",
    "metrics": "Those that the table shows go under `report.metrics`.",
    "parameters": "Values to cross go under `grid:`, and ranges under `search.space:`.",
    "metric": "Write `maximize: NAME` or `minimize: NAME`.",
    "early_terminate": "Write `search.budget: 6`, or `search.pruner: hyperband`.",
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


def sweeper_advice(key: str, given: Any) -> str | None:
    """For the `hydra:` of a file that sets up one of Hydra's sweepers."""
    sweeper = given.get("sweeper") if key == "hydra" and isinstance(given, dict) else None
    if not isinstance(sweeper, dict):
        return None
    params = sweeper.get("params")
    params = params if isinstance(params, dict) else {}
    is_search = "n_trials" in sweeper or "direction" in sweeper or "interval(" in str(params)
    values = ", ".join(f"{name}: {_swept(str(text), is_search)}" for name, text in params.items())
    advice = [
        "Run the script as `command: python train.py {overrides}`.",
        f"The sweeper's params go under `{'search.space' if is_search else 'grid'}: {{{values}}}`.",
    ]
    if "n_trials" in sweeper:
        advice.append(f"Its n_trials is `search.trials: {sweeper['n_trials']}`.")
    if sweeper.get("direction") in ("maximize", "minimize"):
        advice.append(f"Its direction is `{sweeper['direction']}: NAME`.")
    return " ".join(advice)


def _swept(text: str, is_search: bool) -> str:
    if found := re.search(r"interval\(([^,()]+),([^,()]+)\)", text):
        is_whole, is_log = (re.search(rf"\b{word}\b", text) for word in ("int", "log"))
        low, high = (
            f"{end}.0" if end.lstrip("-").isdigit() and not is_whole else end
            for end in map(str.strip, found.groups())
        )
        return f"{{low: {low}, high: {high}{', log: true' if is_log else ''}}}"
    if found := re.fullmatch(r"range\((\d+), *(\d+)(?:, *([1-9]\d*))?\)", text):
        values = range(int(found[1]), int(found[2]), int(found[3] or 1))
        if is_search and len(values) > 1:
            return f"{{low: {values[0]}, high: {values[-1]}, step: {values.step}}}"
        return str(list(values)) if len(values) <= 20 else "[…]"
    choices = re.fullmatch(r"choice\((.*)\)", text)
    return f"[{choices[1] if choices else text}]" if choices or "(" not in text else "[…]"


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
