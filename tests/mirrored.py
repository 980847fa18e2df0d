"""Reading back what MLflow holds."""

from engine.store import Store
from engine.tracking.database import open_client, tracking_uri
from engine.tracking.passes import SweepMirror


def sync(name="spec"):
    """The mirror's last pass, in this process. Returns its warnings."""
    return SweepMirror(Store("runs"), name).sync(final=True).warnings


def client_of(storage="runs"):
    return open_client(tracking_uri(Store(storage)), create=False)


def runs_of(name, role=None, storage="runs"):
    client = client_of(storage)
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    return [run for run in runs if role in (None, run.data.tags.get("role"))]


def assert_mirrors(snapshot, storage="runs"):
    """One run for each trial in each cell, none left running, and no point twice."""
    client, runs = client_of(storage), runs_of(snapshot.sweep.name, storage=storage)
    assert {run.info.status for run in runs} == {"FINISHED"}
    finals = [run for run in runs if run.data.tags["role"] == "final"]
    wanted = [(cell.id, key) for cell in snapshot.sweep.cells for key in cell.keys]
    assert sorted((run.data.tags["cell"], run.data.tags["key"]) for run in finals) == sorted(wanted)
    for run in finals:
        result = snapshot.results[run.data.tags["key"]]
        metric = next(name for name in result.metrics if name.startswith("test_"))
        steps = [point.step for point in client.get_metric_history(run.info.run_id, metric)]
        assert sorted(steps) == list(range(result.steps))
        assert run.data.metrics[f"result/{metric}"] == result.metrics[metric]
