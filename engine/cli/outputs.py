"""`engine outputs`."""

from typing import Annotated

from typer import Argument

from engine.cli.options import Cluster, Local, Output, Profile, Sets, Storage, SweepName, Where
from engine.cli.output import emit


def outputs(
    sweep: SweepName,
    name: Annotated[str, Argument(help="The name that the method gave the table.")],
    where: Where = None,
    output: Output = None,
    profile: Profile = None,
    sets: Sets = None,
    storage: Storage = None,
    local: Local = False,
    cluster: Cluster = None,
) -> None:
    """Prints, as CSV, a table that a sweep's trials output.

    Example: engine outputs single_teacher-demo rejected --where variant=JoCoT -o rejected.csv

    NAME is what the method gave `run.output` with an Arrow table. The rows of all the table's
    finished trials come together, after the columns `cell` and `seed`.
    """
    from engine.api.lookup import find_results, find_store
    from engine.api.outputs import output_table
    from engine.cluster.place import choose_place
    from engine.tables.rows import csv_text

    store = find_store(storage, choose_place(local, cluster))
    snapshot = find_results(store, sweep, profile, sets or ())
    table = output_table(snapshot, store, name, where or ())
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    emit(csv_text([table.column_names, *rows]), output)
