"""Market-1501's initial model, trained on the fast path, against the paper's."""

from functools import cache, partial
from statistics import fmean

from benchmarks.qualify.carry import MARKET, WEIGHTS, unpack_market
from benchmarks.qualify.reid import FAST
from benchmarks.qualify.stage import Bench, Checks, Figures
from engine.method.train import train_here
from engine.methods.reid.config import SpueNetConfig

PAPER = {"test_map": 10.2, "test_rank1": 28.3}
ALLOWED = {"test_map": 2.0, "test_rank1": 3.0}
"""The paper gives one run and no spread, so these margins are ours."""
SEEDS = (0, 1, 2)


def checks(bench: Bench) -> Checks:
    seeds = SEEDS[:1] if bench.rehearsal else SEEDS
    config = cache(partial(_config, bench))
    scored: list[Figures] = []

    def scores(seed: int) -> Figures:
        (run,) = train_here("spue_net", [(config(), seed)], device=bench.device)
        if run.failure:
            raise RuntimeError(run.failure)
        scored.append({name: run.result()[name] for name in PAPER})
        return scored[-1]

    def mean() -> Figures:
        if len(scored) < len(seeds):
            raise RuntimeError(f"only {len(scored)} of {len(seeds)} seeds have a result")
        means = {name: fmean(one[name] for one in scored) for name in PAPER}
        near = all(abs(means[name] - PAPER[name]) <= ALLOWED[name] for name in PAPER)
        target = ", ".join(f"{name} {PAPER[name]} ± {ALLOWED[name]}" for name in PAPER)
        return means | bench.against(target, near)

    return {f"seed {seed}": partial(scores, seed) for seed in seeds} | {"mean": mean}


def _config(bench: Bench) -> Figures:
    """The carried data and weights, or else those under the data root and on the Hub."""
    values: Figures = {"data": {}, "rounds": 0, **FAST}
    if bench.carried and unpack_market(bench.carried, bench.scratch):
        values |= {"data": {"path": bench.scratch / MARKET}, "pretrained": bench.scratch / WEIGHTS}
    if bench.rehearsal:
        # Any smaller, and batch norm has too few values to train on. A CPU's bf16 is slow.
        values["data"]["identities"] = 3
        return values | {"image_size": (64, 32), "epochs": 1, "precision": "fp32"}
    config = SpueNetConfig.model_validate(values | {"pretrained": True})
    config.data.read()  # it says best what is missing
    if not config.published_figures("spue_net"):
        raise ValueError(f"{config.data.path} is not the whole of Market-1501")
    return values
