"""Real plans, settled with made-up results, so that reports can be tested without training."""

import random
import textwrap
from pathlib import Path

from engine.driver.request import Request
from engine.plan.plan import Plan
from engine.plan.record import record_of
from engine.spec import choose_cells
from engine.store import Failure, Result, Store
from engine.store.sweeps import snapshot_of, write_sweep
from engine.store.trials import write_failure, write_result

AWKWARD = ["w/o C&U", "50%", "λ=0.3", "a|b", "=1+1", "<b>"]

METHOD = """
import engine

class Config(engine.Config):
    version = 1
    objective = "maximize val_score"
    primary = "test_score"

    gain: float = 0.0
    rate: float = 0.0
    lr: float = 0.1
    size: int = 1
    kind: object = None
    epochs: int = 4

    def steps(self):
        return self.epochs

def train(config: Config, run):
    raise NotImplementedError

class StudentConfig(Config):
    def needs(self):
        return {"teacher": engine.Need(train, self, weights=False)}

def student(config: StudentConfig, run):
    raise NotImplementedError
"""


def scores(config, seed, progress=1.0):
    """A seed moves all variants alike, as it does in real sweeps, and each a little by itself."""
    own = random.Random(f"{sorted(config.items())} {seed}").gauss(0, 0.3)
    score = 80 + config["gain"] - 20 * config["rate"] + random.Random(seed).gauss(0, 2) + own
    score = progress * (score - 10 * (config["lr"] - 0.3) ** 2)
    return {"val_score": score + 1, "test_score": score}


def like_built_ins(config, seed, progress=1.0):
    draw = random.Random(f"{sorted(config.items())}")
    score = 60 + draw.uniform(-6, 6) + random.Random(f"{draw.random()} {seed}").gauss(0, 0.8)
    rise = 1 - 0.6 * (1 - progress) ** 3
    if "noise.rate" in config:
        accuracy = rise * (score + 30 - 50 * config["noise.rate"])
        return {"val_accuracy": accuracy, "test_accuracy": accuracy, "noise_recall": rise * score}
    ranks = {f"test_rank{k}": rise * (score + k) for k in (1, 5, 10, 20)}
    chosen = {"pseudo_labels": 60 * progress, "pseudo_label_precision": score * (1.5 - progress)}
    return {"val_map": rise * score / 2, "test_map": rise * score / 2, **ranks, **chosen}


def plan_for(folder, spec, **options):
    """`spec` is a file, or the text of a spec without its `method:`."""
    if isinstance(spec, str):
        (folder / "made.py").write_text(METHOD)
        text = "method: made.py:train\n" + textwrap.dedent(spec)
        (spec := folder / "spec.yaml").write_text(text, encoding="utf-8")
    request = Request(Path(spec), **options)
    sweep, store = request.sweep(), Store(str(folder / "runs"))
    return Plan(sweep, store, choose_cells(sweep.cells, request.where)), store


def result_of(trial, metrics, seconds=2.0, **placement):
    recipe = trial.recipe
    return Result(
        key=trial.key,
        method=recipe.method.name,
        version=recipe.version,
        code_digest="",
        config=recipe.settings,
        identity=recipe.identity,
        seed=trial.seed,
        metrics=metrics,
        steps=recipe.config.steps(),
        chosen_step=recipe.config.steps() - 1,
        attempt=trial.key[:12],
        seconds=seconds,
        finished_at=1e9,
        placement={"device": "cpu", "gpus": 0, "world_size": 1, "pack_size": 1} | placement,
        libraries={"engine": "0"},
    )


def made_up(folder, spec, metrics=scores, fate=lambda config, seed: None, **options):
    """The snapshot and its store. `fate` may say that a trial has `failed` or is `missing`."""
    plan, store = plan_for(folder, spec, **options)
    store.create()
    while ready := plan.ledger.take_ready():
        for trial in ready:
            config, steps = trial.recipe.settings, trial.recipe.config.steps()
            if (ending := fate(config, trial.seed)) == "failed":
                failure = Failure(reason="it <broke>", traceback="Traceback <x>", failed_at=0)
                write_failure(store, trial.key, failure)
                plan.settle(trial.key, failure)
            elif ending is None:
                curve = [metrics(config, trial.seed, (n + 1) / steps) for n in range(steps)]
                result = write_result(store, result_of(trial, curve[-1]), curve, {}, None)
                plan.settle(trial.key, result)
    record = record_of(plan, "tester", "engine sweep spec.yaml", None)
    write_sweep(store, record)
    return snapshot_of(store, record), store
