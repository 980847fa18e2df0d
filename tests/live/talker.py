"""A method that prints, logs and writes files, and waits at step N while `hold-N` exists."""

import os
import subprocess
import sys
import time
from pathlib import Path

import engine


class Config(engine.Config):
    version = 1
    objective = "maximize val"
    primary = "score"
    reuse_process = True

    x: int = 0
    epochs: int = 4
    stateful: bool = False
    calls_mlflow: bool = False
    computes: bool = False

    def steps(self):
        return self.epochs


class StudentConfig(Config):
    boost: int = 0

    def needs(self):
        return {"teacher": engine.Need(train, self)}


def exists(name):
    """In a way that is not recorded as a read, which would void the checkpoint."""
    return os.access(Path(os.environ["TEST_PROJECT"], name), os.F_OK)


def train(config: Config, run):
    print(f"x {config.x} seed {run.seed} from {run.step}")
    subprocess.run("echo of a child > /dev/stderr", shell=True, check=True)
    if secret := os.environ.get("TALKER_TOKEN"):
        print("the token is", secret, file=sys.stderr)
    Path("plots").mkdir(exist_ok=True)
    Path("plots/a b.txt").write_text(f"{config.x} {run.seed}")
    Path("large.bin").write_bytes(bytes([run.seed]) * 2_000_000)
    if config.calls_mlflow:
        call_mlflow(config, run)
    for epoch in range(first := run.step, config.epochs):
        while exists(f"hold-{epoch}"):
            sum(range(10**6)) if config.computes else time.sleep(0.02)
        if exists(f"break-{epoch}") and config.x:
            raise RuntimeError("it broke")
        for batch in range(3):
            run.log({"loss": 1 / (1 + batch), "rate": 0.5}, step=3 * epoch + batch)
        print("epoch", epoch)
        drift = exists("drift") / 8 if first else 0
        metrics = {"val": epoch + config.x + drift, "score": 10 * epoch + run.seed, "loss": -epoch}
        run.report(metrics, state={"epoch": epoch} if config.stateful else None)
        if config.stateful and epoch == 0:
            run.save({"epoch": epoch})


def student(config: StudentConfig, run):
    teacher = run.inputs["teacher"]
    size = (teacher.dir / "large.bin").stat().st_size
    run.report({"val": teacher.weights["epoch"], "score": size + config.boost})


def call_mlflow(config, run):
    import mlflow

    mlflow.set_experiment("mine")
    with mlflow.start_run():
        mlflow.log_params({"x": config.x, "epochs": "many", "own": run.seed})
        mlflow.set_tags({"role": "mine", "team": "a"})
        mlflow.log_metric("mine", 5 + run.seed, step=2)
        mlflow.log_metric("val", -1)
        mlflow.log_text("a matrix", "notes/note.txt")
