"""Every built-in method on the device against the CPU, in fp64, where rounding hides no fault."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import torch
import torch.distributed as dist
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from benchmarks.qualify.stage import Bench, Checks, Figures
from engine.method import Run
from engine.method.train import train_here
from engine.methods import graphs
from engine.store.values import dump_value, load_value

TOLERANCE = 1e-6

_TABLE = {"hidden": [8], "epochs": 3, "batch_size": 2048, "lr": 0.01, "noise": {"rate": 0.4}}
_IMAGES = {
    "data": {"format": "synthetic", "people": 4, "cameras": 2},
    "backbone": "test_resnet",
    "pretrained": False,
    "image_size": [32, 16],
    "head_width": 8,
    "epochs": 1,
    "batch_size": 8,
}
_VIDEO = _IMAGES | {"data": _IMAGES["data"] | {"tracklets": True}, "frames": 2}
_ROUNDS = {"expansion_rate": 0.5}
_CLUSTERS = {"clusters": True, "neighbours": 4, "rounds": 2, "carry": True, "erase": True}

PACKED = ("standard", "coteaching", "coteaching_plus", "jocor", "jocot", "jocot_plus")
CASES = {
    **{name: (name, _TABLE) for name in PACKED},
    **{name: (name, _IMAGES | _ROUNDS) for name in ("spue_net", "spue_plus", "pl", "eug")},
    "jocot_plus, jitter": ("jocot_plus", _TABLE | {"jitter": 0.7}),
    "spue_plus, clusters": ("spue_plus", _IMAGES | _CLUSTERS),
    "dgm": ("dgm", _IMAGES),
    "stepwise, video": ("stepwise", _VIDEO),
    "spue_net, video": ("spue_net", _VIDEO | _ROUNDS),
}
_LONG = {"epochs": 5, "decay_from": 0.4, "decay_beta1": 0.1}
REPLAYED = {
    **dict.fromkeys(PACKED, _LONG),
    "coteaching": _LONG | {"per_class": True},
    "coteaching_plus": _LONG | {"warmup_epochs": 2, "extra_softmax": True, "extra_mean": True},
    "jocot_plus, jitter": _LONG,
    "spue_net": {"epochs": 5, "rounds": 1},
    "pl": {},
    "spue_net, video": {},
}
"""Settings under which the work changes between epochs, which a graph must not miss."""


def checks(bench: Bench) -> Checks:
    fast = ("spue_net", "spue_plus", "dgm", "spue_net, video")
    return {
        **{case: partial(agrees_and_resumes, case, bench) for case in CASES},
        **{f"{case}: fast path": partial(fast_path, case, bench) for case in fast},
        "spue_net, video: two workers": partial(two_workers, "spue_net, video", bench),
        **{f"{case}: graph capture": partial(replays, case, bench) for case in REPLAYED},
    }


def agrees_and_resumes(case: str, bench: Bench) -> Figures:
    """The checkpoints are the middle ones, and go through the store's own encoding."""
    saved: list[bytes] = []
    whole = _train(case, bench.device, write_checkpoint=lambda c: saved.append(dump_value(c)))
    middle = len(saved) // len(whole) // 2 * len(whole)
    checkpoints = [load_value(one) for one in saved[middle : middle + len(whole)]]
    return _within(
        from_cpu=_difference(whole, _on_cpu(case)),
        after_resuming=_difference(whole, _train(case, bench.device, checkpoints=checkpoints)),
    )


def fast_path(case: str, bench: Bench) -> Figures:
    """`fast_gpu` must change nothing, and bf16 must train to the end."""
    fast = _train(case, bench.device, {"fast_gpu": True})
    (low,) = _train(case, bench.device, {"fast_gpu": True, "precision": "bf16"})
    maps = {"fp64_map": fast[0].result()["test_map"], "bf16_map": low.result()["test_map"]}
    return _within(from_cpu=_difference(fast, _on_cpu(case))) | maps


def replays(case: str, bench: Bench) -> Figures:
    with patch.object(graphs, "wanted", lambda _: False):
        plain = _train(case, bench.device, REPLAYED[case])
    with ExitStack() as stack:
        if bench.rehearsal:
            from tests.gpu.graphs import recorded_graphs

            stack.enter_context(recorded_graphs())
        capture = stack.enter_context(patch.object(graphs, "capture", wraps=graphs.capture))
        replayed = _train(case, bench.device, REPLAYED[case])
    figures = _within(from_uncaptured=_difference(plain, replayed))
    return figures | {"graphs": capture.call_count, "holds": figures["holds"] and capture.called}


def two_workers(case: str, bench: Bench) -> Figures:
    """DDP and SyncBatchNorm: over NCCL if there are two GPUs, or else over Gloo on the one."""
    if bench.rehearsal == "stand-in":
        return {"status": "skipped", "why": "the stand-in has no collectives"}
    backend = "nccl" if not bench.rehearsal and torch.cuda.device_count() > 1 else "gloo"
    torch.multiprocessing.spawn(_worker, (case, bench, backend), nprocs=2, daemon=True)
    theirs = load_value((bench.scratch / "two workers").read_bytes())
    return _within(from_one=_distance(theirs, _numbers(_on_cpu(case)))) | {"over": backend}


def _worker(rank: int, case: str, bench: Bench, backend: str) -> None:
    if bench.device == "cuda":
        torch.cuda.set_device(rank if backend == "nccl" else 0)
    meeting = (bench.scratch / "rendezvous").as_uri()
    dist.init_process_group(backend, meeting, rank=rank, world_size=2)
    runs = _train(case, bench.device, rank=rank, world_size=2)
    if rank == 0:
        (bench.scratch / "two workers").write_bytes(dump_value(_numbers(runs)))
    dist.destroy_process_group()


def _train(case: str, device: str, changes: Figures | None = None, **options: Any) -> list[Run]:
    method, config = CASES[case]
    config = config | {"precision": "fp64"} | (changes or {})
    seeds = (0, 1) if method in PACKED else (0,)
    runs = train_here(method, [(config, seed) for seed in seeds], device=device, **options)
    if failures := [run.failure for run in runs if run.failure]:
        raise RuntimeError(f"on {device}: {failures[0]}")
    return runs


@cache
def _on_cpu(case: str) -> list[Run]:
    with _disable_current_modes():  # the stand-in device would slow every operator
        return _train(case, "cpu")


def _numbers(runs: Sequence[Run]) -> torch.Tensor:
    """Every reported metric and every kept weight, as one vector."""
    leaves = tree_leaves([(run.curve, run.kept_weights()) for run in runs])
    numbers = (leaf for leaf in leaves if not isinstance(leaf, str | None))
    return torch.cat([torch.as_tensor(one, dtype=torch.float64).flatten() for one in numbers])


def _distance(one: torch.Tensor, other: torch.Tensor) -> float:
    return float((one - other).abs().max()) if one.shape == other.shape else math.inf


def _difference(runs: Sequence[Run], others: Sequence[Run]) -> float:
    return _distance(_numbers(runs), _numbers(others))


def _within(**differences: float) -> Figures:
    return differences | {"holds": all(value < TOLERANCE for value in differences.values())}
