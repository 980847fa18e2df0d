"""`compare`: did an edit help, and what have all edits gained?"""

from dataclasses import replace

from engine.api.lookup import find_store
from engine.api.sweeping import sweep_at
from engine.cluster.place import Place
from engine.driver.request import Request
from engine.driver.sweep import Outcome
from engine.driver.watcher import Watcher
from engine.method import InputError
from engine.spec.sides import WORKING_TREE, history_name
from engine.store.comparisons import read_history
from engine.store.records import Comparison


def compare(place: Place, request: Request, refs: list[str], watcher: Watcher) -> Outcome:
    """The first of `refs` is the baseline. Alone, it is that of the working tree."""
    if not refs:
        raise InputError("name the baseline, as in `engine compare SPEC main`.")
    sides = refs if refs[1:] else [*refs, WORKING_TREE]
    return sweep_at(place, replace(request, sides=sides), watcher)


def history(
    place: Place, request: Request, watcher: Watcher
) -> tuple[str, list[Comparison], list[Comparison]]:
    """Its name, every answer, and the working tree's gain over the first baseline."""
    name = history_name(request.read().name)
    if not (found := read_history(find_store(request.storage, place), name)):
        raise InputError(f"nothing has been compared with {request.spec} yet.")
    sides = [str(found[0].baseline_commit), WORKING_TREE]
    try:
        totals = sweep_at(place, replace(request, sides=sides, is_total=True), watcher).comparisons
    except InputError as error:
        watcher.notice(f"The total gain cannot be measured: {error}")
        totals = []
    return name, [*(one for one in found if not one.is_total), *totals], totals
