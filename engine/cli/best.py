"""`engine best`."""

from contextlib import nullcontext
from typing import Annotated

from typer import Option

from engine.cli.options import Cluster, Local, Output, Profile, Sets, Storage, SweepName, Where
from engine.cli.output import emit


def best(
    sweep: SweepName,
    where: Where = None,
    over: Annotated[
        str | None, Option(metavar="AXIS", help="Takes the best value along this grid axis.")
    ] = None,
    run: Annotated[
        str | None, Option(metavar="ID", help="Takes the config of this MLflow run.")
    ] = None,
    front: Annotated[
        bool, Option("--front", help="Takes every point of each Pareto front, as a variant.")
    ] = False,
    output: Output = None,
    profile: Profile = None,
    sets: Sets = None,
    storage: Storage = None,
    local: Local = False,
    cluster: Cluster = None,
) -> None:
    """Writes a spec that runs each cell's best config.

    Example: engine best jocot-demo -o final.yaml
    """
    from engine.api.best import best_spec
    from engine.api.lookup import find_results, find_store
    from engine.cluster.place import choose_place
    from engine.cluster.reach import cluster_mlflow

    place = choose_place(local, cluster)
    store = find_store(storage, place)
    snapshot = find_results(store, sweep, profile, sets or ())
    with cluster_mlflow(place, storage) if run else nullcontext():
        emit(best_spec(snapshot, store, where or (), over, run, output, front), output)
