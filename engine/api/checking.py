"""`check`: whether a spec's methods keep the promises that the engine relies on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from engine.api.contract import Finding, check_contract
from engine.driver.request import Request
from engine.method import InputError
from engine.plan.lineages import stem_of
from engine.plan.recipes import Recipe, Recipes
from engine.spec import Cell, choose_cells
from engine.spec.settings import overlaps


def check_methods(request: Request) -> Iterator[tuple[str, Finding]]:
    """Of each variant's first chosen cell. Searched keys take the low end of their ranges."""
    sweep = request.sweep()
    recipes, firsts = Recipes(sweep.data_root, sweep.environment, makers=sweep.makers), {}
    for cell in choose_cells(sweep.cells, request.where):
        if cell.variant not in firsts:
            params = {key: values.extremes()[0] for key, values in cell.space.items()}
            try:
                recipe = recipes.make(cell.method, cell.values(params), sweep.objective)
                if recipe.missing:
                    raise recipe.missing
                recipes.check(recipe)
            except InputError as error:
                raise cell.located(error) from None
            firsts[cell.variant] = cell.label, recipe
    for label, recipe in firsts.values():
        leaders = dict(_leaders(recipes, recipe, sweep.cells))
        for finding in check_contract(recipe, sweep, leaders):
            yield label, finding


def _leaders(
    recipes: Recipes, recipe: Recipe, cells: Sequence[Cell]
) -> Iterator[tuple[str, Recipe | None]]:
    """For each of the spec's claims, a recipe that differs from `recipe` only in that key."""
    claims = recipe.claims
    if claims.continues and claims.length:
        half = (recipe.steps or 0) // 2
        shorter = _sharing(recipes, recipe, [{claims.length: half}] if half else [], half)
        yield f"Going on from fewer {claims.length} equals training straight through", shorter
    for key, start in claims.starts_at.items():
        others = [_under(key, cell.given()) for cell in cells]
        others += [{k: v.extremes()[-1] for k, v in _under(key, c.space).items()} for c in cells]
        found = _sharing(recipes, recipe, others, start)
        yield f"{key} has no effect on the first {start} steps", found


def _sharing(
    recipes: Recipes, recipe: Recipe, changes: Sequence[dict[str, Any]], steps: int
) -> Recipe | None:
    for change in changes:
        with suppress(ValidationError, InputError):
            other = recipes.vary(recipe, change)
            if other.digest != recipe.digest and stem_of(other, steps) == stem_of(recipe, steps):
                return other
    return None


def _under(key: str, settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if overlaps(name, key)}
