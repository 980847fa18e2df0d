"""The commands as Python calls. Bad input raises `engine.InputError`.

Each imports what it uses when it runs, so that reading a table loads no driver.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from engine.api.garbage import seldom_collecting
from engine.api.lookup import find_results, find_store
from engine.cluster.place import choose_place
from engine.store.finished import Trial

if TYPE_CHECKING:
    import optuna

Assignments = Mapping[str, Any] | Sequence[str]


class Incomplete(RuntimeError):
    """Some of a sweep's trials failed, or were left undone.

    >>> try:
    ...     table = engine.sweep("paper.yaml")
    ... except engine.Incomplete as error:
    ...     table = error.table
    """

    def __init__(self, message: str, table: pa.Table) -> None:
        super().__init__(message)
        self.table = table
        """The table of the trials that finished."""


@seldom_collecting()
def sweep(
    spec: str | Path,
    *,
    profile: str | None = None,
    set: Assignments = (),
    where: Assignments = (),
    storage: str | Path | None = None,
    data_root: str | Path | None = None,
    rerun: bool = False,
    local: bool = False,
    cluster: str | Path | None = None,
    address: str | None = None,
    inline: bool = False,
    **flags: bool,
) -> pa.Table:
    """Trains what `spec` still needs, and returns its table as `report` does.

    It runs where `engine sweep` would: on a cluster, if `RAY_ADDRESS` or `./cluster.yaml` has one.
    To resume, to add seeds or to recover from a fault, call it again. Sweeps that use one store
    share their trials. The store is the only record: MLflow mirrors it, at `MLFLOW_TRACKING_URI`
    or else in a SQLite file, and is filled again from it.

    Args:
        spec: The spec's file.
        profile: One of its profiles.
        set: Overlays, as a mapping from keys such as `config.epochs`, or as `KEY=VALUE` texts.
        where: Only these cells, by axis or `variant`, in either of those forms.
        storage: The store's folder or URI. By default `ENGINE_STORAGE`, a cluster's, or `./runs`.
            It must be new, empty or a store. If `./runs` holds files of yours, it is `runs/engine`.
        data_root: What data paths start at. By default `ENGINE_DATA`, or `./data`.
        rerun: Trains the chosen cells again.
        local: Uses this machine, whatever `./cluster.yaml` says.
        cluster: A file for `ray up`, or for Slurm.
        address: A running Ray cluster.
        inline: Trains on this machine, without Ray.
        flags: The command's other flags, such as `dry_run`, `debug` and `same_results`.

    Raises:
        InputError: The spec or its data is wrong.
        Incomplete: Some trials failed, or were left undone.

    >>> engine.sweep("ablations/table3.yaml", profile="demo", set={"config.epochs": 2})
    """
    from engine.api.status import describe_failures
    from engine.api.sweeping import sweep_at
    from engine.driver.request import Request
    from engine.driver.watcher import Watcher
    from engine.tables import arrow_table

    request = Request(
        Path(spec),
        profile,
        _texts(set),
        _texts(where),
        str(storage) if storage else None,
        data_root or None,
        rerun=rerun,
        inline=inline,
        **flags,  # type: ignore[arg-type]
    )
    watcher = Watcher()
    outcome = sweep_at(choose_place(local, cluster, address), request, watcher)
    if outcome.snapshot is None:
        watcher.notice("\n".join(outcome.plan))
        return pa.table({})
    for warning in outcome.mirrored.warnings:
        watcher.notice(warning)
    table = arrow_table(outcome.snapshot, outcome.cells)
    if not outcome.complete:
        causes = describe_failures(outcome.snapshot, tracebacks=True)
        raise Incomplete("\n".join([f"{outcome.name} is incomplete.", *causes]), table)
    return table


@seldom_collecting()
def report(
    sweep: str | Path,
    *,
    profile: str | None = None,
    storage: str | Path | None = None,
    local: bool = False,
    cluster: str | Path | None = None,
) -> pa.Table:
    """A row for each cell and metric of a sweep, given by name or by spec file.

    Nothing is trained. A name gives the sweep as it was swept, or `NAME@TAG` a frozen table. A spec
    file gives the layout that the file has now, and is refused if its settings have changed.

    Args:
        sweep: A sweep's name, or its spec's file.
        profile: The profile that a spec was swept with.
        storage, local, cluster: Where the results are, as for `sweep`.

    >>> engine.report("paper").to_pandas()[["variant", "metric", "mean", "sd"]]

    The Arrow table is unrounded and unscaled, with the columns of `engine report --format json`:

    - `variant`, `grid`, `params`, `metric`: the cell, what its search chose, and the metric.
    - `n`, `values`, `mean`, `sd`: its results. The sd is the sample's.
    - `diff`: its mean difference from the baseline, over the seeds that both have.
    - `verdict`, `p`, `low`, `high`: the test of that difference, and its 95% interval. The verdict
      is null if no test could run, or if a metric without a direction differs.
    - `published`: the figure of the method's paper.
    - `components`: under `ablate`, whether the variant has each.
    - `quoted`, `source`: with quoted rows, whether this is one, and where it is from.
    - `covers`: under `report.examples`, `seeds and examples` or `seeds`.
    - `code_diff`: where variants differ in code, its diff against the baseline.
    """
    from engine.tables import arrow_table

    store = find_store(storage, choose_place(local, cluster))
    return arrow_table(find_results(store, sweep, profile))


@seldom_collecting()
def best(
    sweep: str | Path,
    *,
    profile: str | None = None,
    where: Assignments = (),
    over: str | None = None,
    run: str | None = None,
    front: bool = False,
    output: str | Path | None = None,
    storage: str | Path | None = None,
    local: bool = False,
    cluster: str | Path | None = None,
) -> str:
    """The text of a spec that runs a sweep's best configs, also written to `output` if given.

    Args:
        sweep, profile, storage, local, cluster: Which sweep, as for `report`.
        where: Only these cells.
        over: Takes the best values along this axis, and not each cell's search winner.
        run: Takes the config of the MLflow run with this id.
        front: Takes all the points of each cell's Pareto front.
        output: A file to write.

    >>> engine.best("jocot-demo", output="final.yaml")
    >>> engine.sweep("final.yaml")
    """
    from engine.api.best import best_spec
    from engine.cluster.reach import cluster_mlflow

    place = choose_place(local, cluster)
    store = find_store(storage, place)
    snapshot = find_results(store, sweep, profile)
    file = Path(output) if output else None
    with cluster_mlflow(place, storage) if run else nullcontext():
        text = best_spec(snapshot, store, _texts(where), over, run, file, front)
    if file:
        file.write_text(text, encoding="utf-8")
    return text


@seldom_collecting()
def studies(
    sweep: str | Path,
    *,
    profile: str | None = None,
    storage: str | Path | None = None,
    local: bool = False,
    cluster: str | Path | None = None,
) -> "dict[str, optuna.Study]":
    """Each searched cell's study, by the cell's label, for Optuna's own plots.

    Args:
        sweep, profile, storage, local, cluster: Which sweep, as for `report`.

    >>> study = engine.studies("jocot-demo")["JoCoT, noise.type=pairflip, noise.rate=0.4"]
    >>> optuna.visualization.matplotlib.plot_slice(study)
    """
    from engine.tables.studies import study_of

    store = find_store(storage, choose_place(local, cluster))
    snapshot = find_results(store, sweep, profile)
    return {cell.label: study_of(cell) for cell in snapshot.sweep.cells if cell.search}


@seldom_collecting()
def outputs(
    sweep: str | Path,
    name: str,
    *,
    profile: str | None = None,
    where: Assignments = (),
    storage: str | Path | None = None,
    local: bool = False,
    cluster: str | Path | None = None,
) -> pa.Table:
    """The table `name` that a sweep's trials output, all together, with each row's cell and seed.

    Args:
        sweep, profile, storage, local, cluster: Which sweep, as for `report`.
        name: What the method gave `run.output`, with an Arrow table.
        where: Only these cells.

    >>> engine.outputs("single_teacher-demo", "rejected", where={"variant": "JoCoT"})
    """
    from engine.api.outputs import output_table

    store = find_store(storage, choose_place(local, cluster))
    snapshot = find_results(store, sweep, profile)
    return output_table(snapshot, store, name, _texts(where))


@seldom_collecting()
def trials(
    sweep: str | Path,
    *,
    profile: str | None = None,
    where: Assignments = (),
    seed: int | None = None,
    storage: str | Path | None = None,
    local: bool = False,
    cluster: str | Path | None = None,
) -> list[Trial]:
    """The finished trials of a sweep's table, each with its config, curve, files and weights.

    `where` picks cells as `--where` does, and `seed` one of their seeds.

    >>> (trial,) = engine.trials("single_teacher-demo", where={"variant": "JoCoT"}, seed=0)
    >>> trial.config["epochs"], trial.curve[-1], list(trial.files)
    """
    from engine.api.trials import finished_trials

    store = find_store(storage, choose_place(local, cluster))
    snapshot = find_results(store, sweep, profile)
    return finished_trials(snapshot, store, _texts(where), seed)


def _texts(assignments: Assignments) -> list[str]:
    """As `KEY=VALUE`, the way the command line gives them."""
    if isinstance(assignments, Mapping):
        return [f"{key}={json.dumps(value, default=str)}" for key, value in assignments.items()]
    return [assignments] if isinstance(assignments, str) else list(assignments)
