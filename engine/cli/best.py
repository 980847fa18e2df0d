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

    By default it takes each cell's search winner. The spec has no search, and a comment says where
    each value came from. Sweeping it gives the same table with nothing retrained, so it is the file
    to publish, or to give more seeds.

    `--over` takes the value of an axis with the best mean objective, for each variant and each
    point of the other axes. That is chosen on the table's own seeds. The scores of a `--front` are
    from the search's seeds, so train that spec before you quote them.

    Where there is no store, it reads the MLflow at `MLFLOW_TRACKING_URI`.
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
