"""The one training loop of the whole family: epochs, reports, and members that leave the pack."""

import math
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from engine.method import Run
from engine.methods.examples import keep_scores
from engine.methods.noisy_labels.config import REJECTED, SCORES, StandardConfig
from engine.methods.noisy_labels.member import Member
from engine.methods.noisy_labels.networks import layers
from engine.methods.noisy_labels.noise import detection_metrics
from engine.methods.noisy_labels.optimizer import fresh_state
from engine.methods.noisy_labels.pack import StackedPack
from engine.methods.noisy_labels.plus.pack import RelabellingPack
from engine.methods.noisy_labels.scores import RECALL, mostly_rejected


def train(configs: Sequence[StandardConfig], runs: Sequence[Run]) -> None:
    if len({config.stack_key() for config in configs}) > 1 or len({run.step for run in runs}) > 1:
        raise ValueError("the trials of a pack must have equal stack keys and be at the same step")
    dataset = configs[0].data.load()
    members = [Member(config, run, dataset) for config, run in zip(configs, runs, strict=True)]
    for member in members:
        if not len(member.usable):
            member.run.fail("the teachers agreed on no row to keep. Lower forget_rate.")
    members = sorted((m for m in members if m.run.active), key=lambda m: -len(m.usable))
    stacked = RelabellingPack if configs[0].kind == "jocot_plus" else StackedPack
    pack = stacked(members, [m.run.state or fresh_state(m.initial_weights()) for m in members])
    for epoch in range(runs[0].step, configs[0].epochs):
        pack = _without_leavers(pack)
        losses, kept = pack.train_epoch(epoch)
        scores = pack.scores()
        # In the runs' own order: the first one's report decides whether all of them checkpoint.
        for i in sorted(range(len(scores)), key=lambda i: runs.index(pack.members[i].run)):
            _report(pack, i, epoch, {**scores[i], "train_loss": losses[i]}, kept[i])


def _without_leavers(pack: StackedPack) -> StackedPack:
    staying = [index for index, member in enumerate(pack.members) if member.run.active]
    if len(staying) == len(pack.members):
        return pack
    return type(pack)([pack.members[i] for i in staying], [*map(pack.optimizer.state, staying)])


def _report(
    pack: StackedPack, index: int, epoch: int, metrics: dict[str, float], kept: np.ndarray
) -> None:
    member = pack.members[index]
    config, run = member.config, member.run
    if not math.isfinite(loss := metrics["train_loss"]):
        run.fail(f"diverged: the loss is {loss} in epoch {epoch + 1}. Try a lower lr.")
        return
    if config.mean_of_last > 1:
        metrics |= _averaged(metrics, run.curve[1 - config.mean_of_last :])
    is_last = epoch == config.epochs - 1
    # A recall for each class in each epoch would be most of what a sweep stores and mirrors.
    if not (is_last or (config.select == "best_val" and _is_a_record(metrics, run.curve))):
        metrics = {name: value for name, value in metrics.items() if RECALL not in name}
    metrics = {name: v for name, v in metrics.items() if not name.startswith(f"val_{RECALL}")}
    if config.kind != "standard":
        metrics |= detection_metrics(kept, member.flipped)
        # Before the report, so that a checkpoint of the last epoch holds it.
        if is_last:
            metrics |= _rejected_classes(member, kept)
            for name, value in pack.outputs(index, kept).items():
                run.output(name, value)
    if "test_accuracy" in metrics:
        keep_scores(run, metrics, pack.test_scores(index))
    run.report(
        metrics, state=partial(pack.optimizer.state, index), weights=partial(_weights, pack, index)
    )


def _averaged(metrics: dict[str, float], earlier: list[dict[str, float]]) -> dict[str, float]:
    """Each accuracy as its mean with the `earlier` epochs', and its own under another name."""
    averaged: dict[str, float] = {}
    for name in (name for name in ("val_accuracy", "test_accuracy") if name in metrics):
        own = f"epoch_{name}"
        averaged[name] = fmean([*(step[own] for step in earlier), metrics[name]])
        averaged[own] = metrics[name]
    return averaged


def _is_a_record(metrics: dict[str, float], earlier: list[dict[str, float]]) -> bool:
    """Whether some validation score would make this epoch the result."""
    names = (f"val_{score}" for score in SCORES)
    return any(all(metrics[name] > step.get(name, -1) for step in earlier) for name in names)


def _rejected_classes(member: Member, kept: np.ndarray) -> dict[str, float]:
    """Judged on the rows that were not made wrong."""
    if member.config.kind == "coteaching_plus":  # it passes over what it has learnt
        return {}
    shares = mostly_rejected(kept[~member.flipped], member.labels[~member.flipped])
    return {f"{REJECTED}{member.table.classes[code]}": share for code, share in shares.items()}


def _weights(pack: StackedPack, index: int) -> dict[str, Any]:
    """All that prediction needs. Each network is a list of (weight [out, in], bias [out])."""
    member = pack.members[index]
    stacked = layers(pack.stack.weights[index].cpu(), member.widths)
    return {
        "networks": [
            [(weight[network].clone(), bias[network].clone()) for weight, bias in stacked]
            for network in range(member.config.networks)
        ],
        "columns": member.table.columns,
        "mean": member.split.mean.tolist(),
        "scale": member.split.scale.tolist(),
        "fill": None if member.fill is None else member.fill.tolist(),
        "classes": member.table.classes,
        **pack.other_weights(index),
    }
