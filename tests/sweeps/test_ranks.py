"""Ranks that do not end together, and trials of several workers that do not end."""

import sys
from pathlib import Path

import pytest

import engine
from engine.store import Store
from engine.store.sweeps import load_snapshot

pytestmark = pytest.mark.slow

UNEVEN = """
import time, torch, engine
import torch.distributed as dist

class Config(engine.Config):
    case: str = ""

def train(config: Config, run):
    print(config.case, run.rank, file=open("STARTS", "a"))
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    if config.case == "nccl":  # its way of counting, on gloo
        dist.get_backend = lambda group=None: "nccl"
    longer = {"first": 0, "last": 1, "nccl": 0}.get(config.case)
    for _ in range(2 + (run.rank == longer)):
        model(torch.ones(8, 2)).sum().backward()
    if config.case == "sends":
        for peer in range(1, run.world_size):
            if run.rank in (0, peer):
                dist.recv(torch.ones(1), peer) if run.rank == 0 else dist.send(torch.ones(1), 0)
    if run.rank == 0:
        time.sleep(3)  # it evaluates alone
    run.report({"val": 1})
"""


def failures(name="spec"):
    snapshot = load_snapshot(Store("runs"), name)
    return {
        cell.label: snapshot.failures[key].reason
        for cell in snapshot.sweep.cells
        for key in cell.keys
        if key in snapshot.failures
    }


def test_a_rank_that_returns_while_another_waits_fails_once_and_says_so(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    project.write("m.py", UNEVEN.replace("STARTS", str(project.folder / "starts")))
    variants = {case: {"case": case} for case in ("first", "last", "nccl", "sends")}
    text = f"{{method: m.py:train, variants: {variants}, resources: {{workers: 3, cpus: 0.3}}}}"
    with pytest.raises(engine.Incomplete):
        engine.sweep(project.write("spec.yaml", text), inline=True)
    waiting = {case: reason.split(" returned ")[1] for case, reason in failures().items()}
    assert {case: reason.split(" for it")[0] for case, reason in waiting.items()} == {
        "first": "while rank 0 waits",
        "last": "while rank 1 waits",
        "nccl": "while rank 0 waits",
    }
    assert len(Path("starts").read_text().splitlines()) == 4 * 3
