"""The one training loop of all five methods: epochs, reports, and members that leave the pack."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from engine.method import Run
from engine.methods.noisy_labels.config import StandardConfig
from engine.methods.noisy_labels.member import Member
from engine.methods.noisy_labels.networks import layers
from engine.methods.noisy_labels.noise import detection_metrics
from engine.methods.noisy_labels.optimizer import fresh_state
from engine.methods.noisy_labels.pack import StackedPack


def train(configs: Sequence[StandardConfig], runs: Sequence[Run]) -> None:
    if len({config.stack_key() for config in configs}) > 1 or len({run.step for run in runs}) > 1:
        raise ValueError("the trials of a pack must have equal stack keys and be at the same step")
    dataset = configs[0].data.load()
    members = [Member(config, run, dataset) for config, run in zip(configs, runs, strict=True)]
    for member in members:
        if not len(member.usable):
            member.run.fail("the teachers agreed on no row to keep. Lower forget_rate.")
    members = sorted((m for m in members if m.run.active), key=lambda m: -len(m.usable))
    pack = StackedPack(members, [m.run.state or fresh_state(m.initial_weights()) for m in members])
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
    return StackedPack([pack.members[i] for i in staying], [*map(pack.optimizer.state, staying)])


def _report(
    pack: StackedPack, index: int, epoch: int, metrics: dict[str, float], kept: np.ndarray
) -> None:
    member = pack.members[index]
    config, run = member.config, member.run
    if not math.isfinite(loss := metrics["train_loss"]):
        run.fail(f"diverged: the loss is {loss} in epoch {epoch + 1}. Try a lower lr.")
        return
    if config.kind != "standard":
        metrics |= detection_metrics(kept, member.flipped)
        # Before the report, so that a checkpoint of the last epoch holds it.
        if epoch == config.epochs - 1:
            run.output("kept", kept)
            # What Co-teaching+ passes over is mostly what it has learnt, not what it doubts.
            if config.kind != "coteaching_plus":
                run.output("rejected", _rejected(member, kept))
    run.report(
        metrics, state=partial(pack.optimizer.state, index), weights=partial(_weights, pack, index)
    )


def _rejected(member: Member, kept: np.ndarray) -> pa.Table:
    """The training rows that were not kept: their places in the file, and their labels there."""
    table, rows = member.table, member.split.train[~kept]
    classes = pa.array(table.classes)
    columns = {"row": rows} if table.lines is None else {"row": rows, "line": table.lines[rows]}
    columns["label"] = classes.take(table.labels[rows])
    if member.config.noise.rate:
        columns["noisy_label"] = classes.take(member.labels[~kept])
    return pa.table(columns)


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
        "classes": member.table.classes,
    }
