"""`engine sweep`."""

from typing import Annotated

from typer import Option

from engine.cli.ending import show_how_it_ends
from engine.cli.options import (
    Address,
    AsJson,
    Cluster,
    DataRoot,
    Inline,
    Local,
    Profile,
    Sets,
    SpecFile,
    Storage,
    Where,
    typed,
)


def sweep(
    spec: SpecFile,
    profile: Profile = None,
    sets: Sets = None,
    where: Where = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Prints the plan and trains nothing.")
    ] = False,
    as_json: AsJson = False,
    rerun: Annotated[
        bool, Option("--rerun", help="Trains the chosen cells again, and what depends on them.")
    ] = False,
    same_results: Annotated[
        bool, Option("--same-results", help="Keeps finished trials across an edit of their code.")
    ] = False,
    debug: Annotated[
        bool, Option("--debug", help="Trains the first missing trial with the terminal, for pdb.")
    ] = False,
    inline: Inline = False,
    probe: Annotated[
        bool, Option("--probe", help="Trains briefly where the plan's cost is unknown, to time it.")
    ] = False,
    detach: Annotated[
        bool, Option("--detach", help="Returns once it has begun. It goes on after you log out.")
    ] = False,
    local: Local = False,
    cluster: Cluster = None,
    address: Address = None,
    storage: Storage = None,
    data_root: DataRoot = None,
) -> None:
    """Trains what a spec still needs, and prints its table.

    Example: engine sweep ablations/table3.yaml --profile demo
    """
    from engine.api.sweeping import sweep_at
    from engine.cluster.place import choose_place
    from engine.driver.request import Request

    lookup = typed(local=local, cluster=cluster, storage=storage)
    request = Request(
        spec,
        profile,
        sets or (),
        where or (),
        storage,
        data_root,
        dry_run=dry_run,
        rerun=rerun,
        same_results=same_results,
        debug=debug,
        inline=inline,
        probe=probe,
        place_flags=[*lookup, *typed(address=address, data_root=data_root)],
    )
    place = choose_place(local, cluster, address)
    show_how_it_ends(
        lambda watcher: sweep_at(place, request, watcher, detach), lookup, as_json, debug
    )
