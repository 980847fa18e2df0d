"""What a researcher would write without engine: plain PyTorch on Ray Tune, logging to MLflow.

    python -m benchmarks.baseline WORK.json

It reuses actors, runs one trial on each core, loads the data once for each actor, gathers each
epoch's rows once, uses fused Adam, and logs each trial in one batch. WORK.json lists the trials.
They print as a JSON list of final metrics.
"""

import json
import os
import sys
import time
from functools import cache
from pathlib import Path

os.environ.setdefault("RAY_worker_niceness", "0")
os.environ.setdefault("TUNE_DISABLE_AUTO_CALLBACK_LOGGERS", "1")
os.environ.setdefault("TUNE_GLOBAL_CHECKPOINT_S", "1000000000")

import ray
from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from ray import tune


def trial(config: dict) -> None:
    from benchmarks import baseline  # so that an actor keeps the module's cache

    settings = config["trial"]
    if settings["method"] == "nothing":
        curve = [{"val_score": settings["x"], "test_score": settings["seed"]}]
    else:
        from benchmarks.plain_jocot import train

        curve = train(**settings)
    client, now = baseline.client_of(config["uri"]), int(1000 * time.time())
    run = client.create_run(config["experiment"]).info.run_id
    points = [Metric(k, v, now, step) for step, row in enumerate(curve) for k, v in row.items()]
    client.log_batch(run, points, [Param(key, str(value)) for key, value in settings.items()])
    client.set_terminated(run)
    tune.report(curve[-1])


@cache
def client_of(uri: str) -> MlflowClient:
    return MlflowClient(uri)


def main() -> None:
    trials = json.loads(Path(sys.argv[1]).read_text())
    uri = f"sqlite:///{Path('mlflow.db').absolute()}"
    experiment = client_of(uri).create_experiment("baseline")
    ray.init("local", include_dashboard=False, log_to_driver=False)
    results = tune.Tuner(
        trial,
        param_space={"trial": tune.grid_search(trials), "uri": uri, "experiment": experiment},
        tune_config=tune.TuneConfig(reuse_actors=True, trial_dirname_creator=lambda t: t.trial_id),
        run_config=tune.RunConfig(storage_path=str(Path("tune").absolute()), verbose=0),
    ).fit()
    if results.errors:
        raise results.errors[0]
    scores = ("test_accuracy", "test_score")
    rows = [
        r.config["trial"] | {k: r.metrics[k] for k in scores if k in r.metrics} for r in results
    ]
    print(json.dumps(rows))


if __name__ == "__main__":
    main()
