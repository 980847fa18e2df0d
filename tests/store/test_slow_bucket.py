"""What waits for a bucket, and how much of a file is in memory on its way."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import MagicMock

from engine.store import Store, files
from engine.store.trials import read_checkpoint
from engine.worker.checkpoints import Checkpoints


class Bucket(Store):
    """Its uploads wait until it `is_up`."""

    def __init__(self, folder):
        super().__init__(str(folder))
        self.folder, self.is_up, self.is_asked = None, threading.Event(), threading.Event()

    def upload(self, file, path):
        self.is_asked.set()
        assert self.is_up.wait(60)
        super().upload(file, path)


def test_checkpoints_wait_for_the_bucket_on_this_disk_and_arrive_whole(tmp_path):
    store, file = Bucket(tmp_path / "bucket"), tmp_path / "ckpt.pt"
    context = SimpleNamespace(store=store, project=None, secrets={"TOKEN": "a-long-secret"})
    trial = SimpleNamespace(key="key", other_keys=(), starting_states=())
    checkpoints = Checkpoints(context, trial, None, tmp_path)
    (once := tmp_path / "once.txt").write_text("a-long-secret")
    with ThreadPoolExecutor(1) as writer:
        for step in range(1, 6):
            file.write_text("x" * step)
            checkpoints.save({"step": step}, {"own": {"ckpt": file, "once": once}}, writer)
            assert store.is_asked.wait(60)
        file.write_text("torn")
        waiting = sorted(copy.read_text() for copy in (tmp_path / "unsent").iterdir())
        store.is_up.set()
    assert waiting == ["*" * 13, "x", "xxxxx"]
    found = read_checkpoint(store, "key")
    stored = {name: store.read(f"trials/key/{kept['name']}") for name, kept in found["own"].items()}
    assert (found["step"], stored) == (5, {"ckpt": b"xxxxx", "once": b"*" * 13})
    assert len(store.entries("trials/key")) == 3
    assert list((tmp_path / "unsent").iterdir()) == []


def test_an_upload_waits_for_its_parts_before_it_reads_more(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_PART_BYTES", 10)
    store, queued = Store(str(tmp_path)), [b""]
    store._fs = MagicMock(type_name="s3")
    stream = store._fs.open_output_stream.return_value.__enter__.return_value
    stream.write = lambda part: queued.append(queued.pop() + part)
    stream.flush = lambda: queued.append(b"")
    (file := tmp_path / "big").write_bytes(content := bytes(range(250)))
    store.upload(file, "big")
    assert b"".join(queued) == content
    assert max(map(len, queued)) == 10 * files._PARTS_AT_ONCE


def test_a_download_asks_for_few_parts_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_PART_BYTES", 10)
    store, content = Bucket(tmp_path), bytes(range(240))
    store.write("big", content)
    together, asking, most = threading.Barrier(files._PARTS_AT_ONCE, timeout=60), [], []

    def call(verb, get):
        asking.append(get)
        together.wait()
        most.append(len(asking))
        asking.remove(get)
        return get()

    store.call = call
    store.download({"big": (len(content), tmp_path / "copy")})
    assert (tmp_path / "copy").read_bytes() == content
    assert max(most) == files._PARTS_AT_ONCE
