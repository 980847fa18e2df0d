"""Decoding ahead changes which thread waits, and nothing else."""

import multiprocessing
import pickle
import threading
from contextlib import nullcontext

import pytest
import torch

from engine.method import InputError
from engine.methods.reid import frames
from engine.methods.reid.batches import Batches
from engine.methods.reid.decoding import Decoders, in_processes
from tests.reid.test_layouts import video_tree
from tests.reid.tiny import largest_difference, market_tree, tiny, train


@pytest.mark.parametrize(
    ("format", "tree"), [("market1501", market_tree), ("dukemtmc_video", video_tree)]
)
def test_other_threads_decode_and_change_no_result(format, tree, tmp_path, monkeypatch):
    threads, decode, saved = set(), frames.decode, []
    monkeypatch.setattr(
        frames, "decode", lambda file: threads.add(threading.current_thread()) or decode(file)
    )
    config = tiny({"format": format, "path": tree(tmp_path)}, rounds=0, epochs=5, frames=2)
    with monkeypatch.context() as patched:
        patched.setattr(torch, "get_num_threads", lambda: 3)
        ahead = train("pl", config, write_checkpoint=lambda c: saved.append(pickle.dumps(c)))
    assert threads and threading.current_thread() not in threads
    assert not any(thread.is_alive() for thread in threads)
    monkeypatch.setattr(Batches, "foreseeing", lambda *_: nullcontext())
    for checkpoints in (None, [pickle.loads(saved[1])]):
        in_turn = train("pl", config, checkpoints=checkpoints)
        assert in_turn.curve == ahead.curve
        assert largest_difference(in_turn.kept_weights(), ahead.kept_weights()) == 0


def test_other_processes_change_no_result_and_end_with_the_round(tmp_path, monkeypatch):
    config = tiny({"format": "dukemtmc_video", "path": video_tree(tmp_path)}, rounds=0, frames=2)
    in_threads = train("pl", config)
    monkeypatch.setattr(frames, "Frames", frames.ForkedFrames)
    forked = train("pl", config)
    assert forked.curve == in_threads.curve
    assert largest_difference(forked.kept_weights(), in_threads.kept_weights()) == 0
    assert not multiprocessing.active_children()


def test_another_process_names_an_unreadable_image_without_a_traceback(tmp_path):
    with pytest.raises(InputError, match=r"^cannot read the image .*Replace or remove it\.$"):
        next(in_processes(frames.decode, [str(tmp_path / "gone.jpg")]))


def test_only_a_few_jobs_are_ahead_and_an_error_waits_for_its_turn():
    def work(job):
        if job == 2:
            raise InputError("unreadable")
        return job

    jobs = iter(range(1000))
    with Decoders() as decoders:
        results = decoders.ahead(work, jobs)
        assert [next(results), next(results)] == [0, 1]
        assert next(jobs) == torch.get_num_threads() + 3
        with pytest.raises(InputError, match="unreadable"):
            next(results)
