"""Whether a command's settings reach it."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from engine.method import InputError
from engine.method.plain import settings_of
from engine.method.template import named_keys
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
    file = repr(sorted(command.others(recipe.config).items())) * ("config" in command.placeholders)
    given = recipe.settings if command.source == "wandb" else None
    own = [recipe.settings[key] for key in command.set_keys], command.setup, recipe.code
    needs = [need.digest for need in recipe.needs.values()]
    return digest([words, file, given, own, needs, recipe.workers, sorted(planned.cell.space)])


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
            options.update(
                (option, key) for key in named_keys([word]) if option and key in settings
            )
    return {option: (key, settings[key]) for option, key in options.items()}


def withheld_options(recipe: Recipe) -> dict[str, tuple[str, Any]]:
    """Of the keys that only a stage or `wandb.config` gets, although a parser may have them."""
    command, settings = recipe.method.command, settings_of(recipe.config)
    assert command
    is_passing = "{args}" in command.words or "--{overrides}" in command.words
    own = {*command.set_keys, *command.named_keys}
    unpassed = command.withheld if is_passing else command.keys * (command.source == "wandb")
    keys = (key for key in unpassed if key not in own)
    return {f"--{key}": (key, settings[key]) for key in keys if f"--{key}" not in command.words}
