"""`engine report`."""

from typing import Annotated

from typer import Option

from engine.cli.options import Output, Profile, Sets, Storage, SweepName
from engine.cli.output import emit


def report(
    sweep: SweepName,
    format: Annotated[str, Option(help="text or json.")] = "text",
    output: Output = None,
    profile: Profile = None,
    sets: Sets = None,
    storage: Storage = None,
) -> None:
    """Prints a sweep's table from its stored results.

    Example: engine report table3-demo --format json
    """
    from engine.api.lookup import find_snapshot, sweep_name
    from engine.store import open_store
    from engine.tables import render

    store = open_store(storage)
    snapshot = find_snapshot(store, sweep_name(sweep, profile, sets or ()))
    emit(render(snapshot, format, store), output)
