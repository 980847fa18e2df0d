"""`check`: whether a spec's methods keep the promises that the engine relies on."""

from collections.abc import Iterator

from engine.api.contract import Finding, check_contract
from engine.driver.request import Request
from engine.method import InputError
from engine.plan.recipes import Recipes
from engine.spec import choose_cells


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
        for finding in check_contract(recipe, sweep):
            yield label, finding
