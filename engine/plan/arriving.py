"""Whether a command's settings reach it."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from engine.method import InputError
from engine.method.plain import settings_of
from engine.method.template import named_keys, placeholders, yaml_of
from engine.plan.cell import CellPlan
from engine.plan.recipes import Recipe, digest


def refuse_alike(cells: Sequence[CellPlan]) -> None:
    """Two cells with different settings must not run the same command."""
    first: dict[str, CellPlan] = {}
    for planned in (planned for planned in cells if planned.recipe.method.command):
        other = first.setdefault(_as_run(planned), planned)
        ours, theirs = planned.recipe.settings, other.recipe.settings
        if keys := [k for k in ours | theirs if repr(ours.get(k, ...)) != repr(theirs.get(k, ...))]:
            cell = planned.cell if keys[0] in planned.cell.settings else other.cell
            cause = (
                f"{other.cell.label} and {planned.cell.label} would run the same command, since "
                "{args} passes nothing for false or null. If it is on by default, use the script's "
                f"own negative flag, as in `no-{keys[0]}: true`. If it is off, set it to true in "
                "one of the two."
            )
            if all(one.get(keys[0]) not in (None, False) for one in (ours, theirs)):
                cause = f"{other.cell.label} and {planned.cell.label} would run the same command."
            raise cell.located(InputError(cause, keys[0]))


def _as_run(planned: CellPlan) -> str:
    recipe, command = planned.recipe, planned.recipe.method.command
    assert command
    places = {name: f"{{{name}}}" for name in ("seed", "dir", "config")}
    words = command.filled([*command.words, command.source], recipe.config, places)
    file = yaml_of(command.others(recipe.config)) if "config" in placeholders(command.words) else ""
    given = recipe.settings if command.source == "wandb" else None
    return digest([words, file, given, recipe.workers, sorted(planned.cell.space)])


def options_of(recipe: Recipe) -> dict[str, tuple[str, Any]]:
    """The options that carry a command's settings, each with its key and value."""
    command, settings = recipe.method.command, settings_of(recipe.config)
    assert command
    options: dict[str, str] = {}
    for before, word in pairwise(command.words):
        if word in ("{args}", "--{overrides}"):
            options |= {f"--{key}": key for key in command.others(recipe.config)}
        elif found := re.fullmatch(r"(?:(-[\w.-]+)=)?\{[^{}]+\}", word):
            option = found[1] or (before if re.fullmatch(r"-[\w.-]+", before) else "")
            options.update((option, key) for key in named_keys([word]) if option)
    return {option: (key, settings[key]) for option, key in options.items()}
