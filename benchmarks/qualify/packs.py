"""JoCoT's λ table in packs, against plain PyTorch, whose time is projected from a sample."""

import multiprocessing
from functools import cache, partial
from itertools import product

import torch

from benchmarks import plain_jocot
from benchmarks.packs import train_in_packs
from benchmarks.qualify.stage import Bench, Checks, Figures
from benchmarks.qualify.timing import busy_seconds, seconds

TARGET = 100
EPOCHS, PAPERS_EPOCHS = 60, 300
NOISES = [(kind, rate / 10) for kind in ("pairflip", "symmetric") for rate in range(1, 9)]
LAMBDAS = [tenths / 10 for tenths in range(1, 9)]


def checks(bench: Bench) -> Checks:
    table = _Table(bench)
    plain, packed = cache(table.plain), cache(table.packed)

    def speed_up() -> Figures:
        ours, theirs = packed(), plain()
        ratio = theirs["seconds"] / ours["seconds"]
        return {
            "times_as_fast": ratio,
            "by_busy_time": theirs["busy_seconds"] / ours["busy_seconds"],
        } | bench.against(f"{TARGET}×", ratio >= TARGET)

    return {
        "engine": packed,
        "plain, one trial at a time (projected)": plain,
        "engine against plain": speed_up,
        "plain, several processes (projected)": table.shared,
        "the paper's four methods (projected)": table.papers,
    }


class _Table:
    """JoCoT and JoCoR at each λ, and Co-teaching, for each noise and seed, at width 128."""

    def __init__(self, bench: Bench) -> None:
        self._bench, self._device = bench, bench.device
        toy = bool(bench.rehearsal)
        self._settings = list(product(NOISES[:1], [0]) if toy else product(NOISES, range(5)))
        self._lambdas = LAMBDAS[:2] if toy else LAMBDAS
        # Epochs that are timed for the engine, timed for a projection, and profiled.
        self._epochs, self._sampled, self._profiled = (1, 1, 1) if toy else (EPOCHS, 10, 2)

    def packed(self) -> Figures:
        def train(epochs: int) -> None:
            size = {"hidden": [128, 128], "lr": 1e-3, "epochs": epochs}
            trials = [t for one in self._lambdas for t in self._trials(size | {"lambda": one})]
            self._train("jocot", trials)  # its teachers are the table's other rows

        busy = busy_seconds(partial(train, self._profiled), self._bench)  # it also warms up
        wall = seconds(partial(train, self._epochs), self._device)
        return {"seconds": wall, "busy_seconds": busy * self._epochs / self._profiled}

    def plain(self) -> Figures:
        counts = _counts(len(self._lambdas))
        wall = _plain_seconds(counts, self._sampled, self._device) / self._sampled
        busy = sum(
            count * busy_seconds(partial(_plain, name, self._profiled, self._device), self._bench)
            for name, count in counts.items()
        )
        epochs = len(self._settings) * self._epochs
        return {"seconds": wall * epochs, "busy_seconds": busy / self._profiled * epochs}

    def shared(self) -> Figures:
        """Processes that share the GPU. The stand-in's do not, and use the CPU."""
        processes, device = (1, "cpu") if self._bench.rehearsal else (8, "cuda")
        job = _counts(len(self._lambdas)), self._sampled, device
        with multiprocessing.get_context("spawn").Pool(
            processes, torch.set_num_threads, [1]
        ) as pool:
            slowest = max(pool.starmap(_plain_seconds, [job] * processes, 1))
        rounds = len(self._settings) / processes * self._epochs / self._sampled
        return {"seconds": slowest * rounds, "processes": processes}

    def papers(self) -> Figures:
        """Every noise and seed at the defaults. JoCoT's teachers are two of the four."""
        size = {"epochs": self._sampled} | ({"hidden": [8]} if self._bench.rehearsal else {})
        wall = sum(
            seconds(partial(self._train, name, self._trials(size)), self._device)
            for name in ("jocot", "coteaching_plus")
        )
        return {"minutes": wall * PAPERS_EPOCHS / self._sampled / 60}

    def _trials(self, values: Figures) -> list[tuple[Figures, int]]:
        return [(values | {"noise": {"type": k, "rate": r}}, s) for (k, r), s in self._settings]

    def _train(self, method: str, trials: list[tuple[Figures, int]]) -> None:
        for runs in train_in_packs(method, trials, self._device).values():
            if failures := [run.failure for run in runs if run.failure]:
                raise RuntimeError(
                    f"{len(failures)} trials failed, and took no time: {failures[0]}"
                )


def _counts(lambdas: int) -> dict[str, int]:
    return {"jocot": lambdas, "jocor": lambdas, "coteaching": 1}


def _plain(method: str, epochs: int, device: str) -> None:
    plain_jocot.train(method, "symmetric", 0.4, 128, 1e-3, epochs, 0, weight=0.5, device=device)


def _plain_seconds(counts: dict[str, int], epochs: int, device: str) -> float:
    """For one noise and seed, from one trial of each method."""
    _plain("jocot", 1, device)
    return sum(
        n * seconds(partial(_plain, name, epochs, device), device) for name, n in counts.items()
    )
