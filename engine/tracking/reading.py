"""What commands read back from MLflow."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from engine.store import Snapshot
from engine.tracking.database import experiment_name, open_client, sweep_of_experiment
from engine.tracking.layout import SNAPSHOT_ARTIFACT
from engine.tracking.working_copy import readable


class FoundRun(NamedTuple):
    sweep: str
    name: str
    method: str | None
    tags: dict[str, str]


def find_run(uri: str, run_id: str) -> FoundRun:
    client = open_client(readable(uri), create=False)
    run = client.get_run(run_id)
    sweep = sweep_of_experiment(uri, client.get_experiment(run.info.experiment_id).name)
    tags, method = run.data.tags, run.data.params.get("method")
    if tags.get("role") == "cell":  # whose params are labels
        method = tags.get("method", method)
    return FoundRun(sweep, run.info.run_name, method, tags)


def mirrored_names(uri: str) -> list[str]:
    experiments = open_client(readable(uri), create=False).search_experiments()
    return [sweep_of_experiment(uri, e.name) for e in experiments if "engine.report" in e.tags]


def fetch_snapshot(uri: str, name: str) -> Snapshot | None:
    """A sweep's results from MLflow alone."""
    client = open_client(readable(uri), create=False)
    from mlflow.artifacts import download_artifacts

    experiment = client.get_experiment_by_name(experiment_name(uri, name))
    if experiment is None or "engine.report" not in experiment.tags:
        return None
    with tempfile.TemporaryDirectory() as folder:
        file = download_artifacts(
            run_id=experiment.tags["engine.report"],
            artifact_path=SNAPSHOT_ARTIFACT,
            dst_path=folder,
            tracking_uri=client.tracking_uri,
        )
        return Snapshot.model_validate_json(Path(file).read_bytes())
