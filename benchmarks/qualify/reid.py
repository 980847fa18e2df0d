"""SPUE-Net's speed against a plain loop: a trial at ER 10%, projected from timed epochs."""

from collections.abc import Callable
from functools import cache, partial
from statistics import median
from typing import NamedTuple

import torch

from benchmarks.drawn import draw_images, draw_tracklets
from benchmarks.qualify.plain_reid import PlainRound
from benchmarks.qualify.stage import Bench, Checks, Figures
from benchmarks.qualify.timing import Work, busy_seconds, seconds
from engine.method import Run
from engine.methods.reid.batches import Lesson
from engine.methods.reid.config import SpueNetConfig
from engine.methods.reid.device import cudnn_flags
from engine.methods.reid.features import embed
from engine.methods.reid.fitting import Fitting
from engine.methods.reid.frames import open_frames
from engine.methods.reid.network import build_network
from engine.methods.reid.schedule import last_round, selected_count

TARGET = 3
TIMED_EPOCHS = 5  # four with the exclusive loss and one without, close to the paper's 55 and 15
FAST = {"precision": "bf16", "fast_gpu": True}
TOY = {"backbone": "test_resnet", "image_size": (32, 16), "head_width": 8, "batch_size": 4}


class Benchmark(NamedTuple):
    """The sizes that a trial's time is projected to."""

    labelled: int
    unlabelled: int
    training_frames: int
    test_frames: int

    def hours(self, batch_size: int, step: float, frame: float) -> float:
        """The paper's eleven rounds. The last is counted as if it too had the exclusive loss."""
        paper = SpueNetConfig()
        rate, rounds = paper.expansion_rate, range(last_round(paper.expansion_rate) + 1)
        sizes = [self.labelled + selected_count(self.unlabelled, rate, t) for t in rounds]
        steps = paper.epochs * sum(size // batch_size for size in sizes)
        frames = len(rounds) * self.test_frames + (len(rounds) - 1) * self.training_frames
        return (steps * step + frames * frame) / 3600


MARKET = Benchmark(751, 12_185, 12_936, 3_368 + 15_913)
MARS = Benchmark(625, 7_673, 509_914, 681_089)


def image_checks(bench: Bench) -> Checks:
    trained, count = (4, 8) if bench.rehearsal else (256, 256 + MARKET.unlabelled // 2)
    return _checks(bench, MARKET, trained, partial(draw_images, bench.scratch / "images", count))


def video_checks(bench: Bench) -> Checks:
    trained, count, frames = (4, 8, 2) if bench.rehearsal else (192, 384, 16)
    draw = partial(draw_tracklets, bench.scratch / "video", count, frames)
    return _checks(bench, MARS, trained, draw, frames=frames)


def _checks(
    bench: Bench, benchmark: Benchmark, trained: int, draw: Callable[[], Figures], **settings: int
) -> Checks:
    data = cache(draw)

    @cache
    def pace(plain: bool, fast: bool) -> Figures:
        values = {"data": data(), "pretrained": False, "epochs": TIMED_EPOCHS, **settings}
        values |= (FAST if fast else {}) | (TOY if bench.rehearsal else {})
        return _pace(bench, benchmark, SpueNetConfig.model_validate(values), trained, plain)

    def speed_up(fast: bool) -> Figures:
        ours, theirs = pace(False, True), pace(True, fast)
        ratio = theirs["projected_hours"] / ours["projected_hours"]
        busy = theirs["projected_busy_hours"] / ours["projected_busy_hours"]
        verdict = {} if fast else bench.against(f"{TARGET}×", ratio >= TARGET)
        return {"times_as_fast": ratio, "by_busy_time": busy} | verdict

    return {
        "engine, fast path": partial(pace, False, True),
        "plain, fp32": partial(pace, True, False),
        "fast path against plain fp32": partial(speed_up, False),
        "plain, bf16 and channels-last": partial(pace, True, True),
        "fast path against plain bf16": partial(speed_up, True),
        "engine, fp32": partial(pace, False, False),
    }


def _pace(
    bench: Bench, benchmark: Benchmark, config: SpueNetConfig, trained: int, plain: bool
) -> Figures:
    samples, run = config.data.read().train, Run(0, device=bench.device)
    labels = torch.arange(trained) % benchmark.labelled
    lesson = Lesson(samples[:trained], labels, trained // 3, samples[trained:])
    network = build_network(config, benchmark.labelled, 0, pretrained=False).move(run.device)
    if plain:
        workers = {"stand-in": 0, "cpu": 1, None: torch.get_num_threads()}[bench.rehearsal]
        theirs = PlainRound(config, lesson, samples, network, workers)
        train, score = theirs.train, theirs.score
    else:
        frames = open_frames(
            config.data, config.image_size, run.device if config.fast_gpu else None
        )
        score = partial(embed, network, frames, samples, run)
        first = {name: value.clone() for name, value in network.state_dict().items()}

        def train() -> None:
            network.load_state_dict(first)
            Fitting(config, lesson, network, network, frames, run).finish(save=print)

    with cudnn_flags(config):
        step, busy_step = _each(train, config.epochs * (trained // config.batch_size), bench)
        frame, busy_frame = _each(score, sum(sample.length for sample in samples), bench)
    return {
        "step_ms": 1e3 * step,
        "step_busy_ms": 1e3 * busy_step,
        "frame_ms": 1e3 * frame,
        "frame_busy_ms": 1e3 * busy_frame,
        "projected_hours": benchmark.hours(config.batch_size, step, frame),
        "projected_busy_hours": benchmark.hours(config.batch_size, busy_step, busy_frame),
    }


def _each(work: Work, count: int, bench: Bench) -> tuple[float, float]:
    """Wall and busy seconds for each of `count`, after a call that decodes, tunes and allocates."""
    _, *turns = (seconds(work, bench.device) for _ in range(2 if bench.rehearsal else 4))
    return median(turns) / count, busy_seconds(work, bench) / count
