"""Data roots that are URIs. A `file://` one takes the same path through the code as a bucket."""

import os
import shutil
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from engine.api.data import describe_data, upload_data
from engine.cluster.place import Place
from engine.driver.request import Request
from engine.method import InputError
from engine.store import Store, StoreError, files
from engine.store.data_sets import find_data_set
from tests.driver import drive, plan_of
from tests.reid.test_layouts import mars_tree
from tests.reid.tiny import market_tree

METHOD = """
import engine

class Config(engine.Config):
    folder: engine.DataPath = "a"

def train(config: Config, run):
    run.report({"total": sum(int(file.read_text()) for file in config.folder.rglob("*.txt"))})
"""
REID = """
method: eug
config: {{backbone: test_resnet, pretrained: false, image_size: [32, 16], data.format: {}}}
seeds: 1
"""


@pytest.fixture
def bucket(project, monkeypatch):
    """It holds `a` and `b` as archives. `./data` holds them as folders."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "node"))
    project.write(".gitignore", "*/")  # or the bucket would be in the code snapshot
    project.write("m.py", METHOD)
    project.write("spec.yaml", "{method: m.py:train, grid: {folder: [a, b]}, seeds: 1}")
    for name, text in {"a/1.txt": "1", "a/in/2.txt": "2", "b/4.txt": "4"}.items():
        project.write(f"data/{name}", text)
    for name in "ab":
        upload_data(Path("data", name), uri(), Place())
    return project.folder / "bucket"


def uri():
    return Path("bucket").absolute().as_uri()


def keys(**options):
    return [planned.keys for planned in plan_of("spec.yaml", **options).cells]


def copies():
    return sorted(path.name for path in Path("node/engine/data").glob("*/*"))


def test_trials_read_a_buckets_data_under_the_keys_of_its_folders(bucket):
    done = drive("spec.yaml", data_root=uri())
    assert list(done.values("total").values()) == [[3], [4]]
    assert [cell.keys for cell in done.snapshot.sweep.cells] == keys()


@pytest.mark.parametrize("form", ["gztar", "zip without its folder", "loose", "archive inside"])
def test_every_form_has_the_same_key(bucket, form):
    (bucket / "a.zip").unlink()
    if form == "gztar":
        shutil.make_archive(bucket / "a", "gztar", "data", "a")
    elif form == "zip without its folder":
        shutil.make_archive(bucket / "a", "zip", "data/a")
    else:
        shutil.copytree("data/a", bucket / "a")
    if form == "archive inside":
        shutil.make_archive(bucket / "a/in", "zip", "data/a", "in")
        (bucket / "a/in/2.txt").write_text("an earlier upload, which the archive replaces")
    assert keys(data_root=uri()) == keys()


@pytest.mark.parametrize("path", ["a/in", "a/in/2.txt", "whole.zip"])
def test_a_path_may_lie_in_an_archive_or_be_one(bucket, path):
    shutil.copy(bucket / "b.zip", "data/whole.zip")
    shutil.copy(bucket / "b.zip", bucket / "whole.zip")
    sets = [f"grid.folder=[{path}]"]
    assert keys(data_root=uri(), sets=sets) == keys(sets=sets)


@pytest.mark.parametrize("format", ["market1501", "mars"])
def test_a_second_machine_plans_and_checks_a_published_archive_without_it(project, bucket, format):
    if format == "mars":
        mars_tree(Path("data/MARS"))
        shutil.copytree("data/MARS/info", bucket / "MARS/info")
        for name in ("bbox_train", "bbox_test"):
            shutil.make_archive(bucket / "MARS" / name, "zip", "data/MARS", name)
    else:
        market_tree(Path("data", name := "Market-1501-v15.09.15"))
        shutil.make_archive(bucket / name, "zip", "data", name)
    spec = project.write("spec.yaml", REID.format(format))
    assert describe_data(Request(spec, data_root=uri())) == describe_data(Request(spec))
    plan_of(spec, data_root=uri()).check()
    shutil.rmtree("node")
    plan = plan_of(spec, data_root=uri(), sets=["config.lr=0.5"])
    plan.check()
    assert copies() == []
    assert [plan.cells[0].keys] == keys(sets=["config.lr=0.5"])


def test_only_the_chosen_cells_data_is_fetched(bucket):
    plan = plan_of("spec.yaml", data_root=uri(), where=["folder=b"])
    assert [bool(planned.recipe.missing) for planned in plan.cells] == [True, False]
    assert copies() == ["b"]
    expected = keys(data_root=uri())
    shutil.rmtree("node")
    assert keys(data_root=uri(), where=["folder=b"]) == expected
    drive("spec.yaml", data_root=uri(), where=["folder=a"])
    assert copies() == ["a"]


def test_replaced_data_has_a_new_key_and_leaves_the_old_copy_to_its_readers(project, bucket):
    old = plan_of("spec.yaml", data_root=uri()).cells[0]
    project.write("data/a/1.txt", "7")
    upload_data(Path("data/a"), uri(), Place())
    assert old.keys != keys(data_root=uri())[0] == keys()[0]
    assert (old.recipe.config.folder / "1.txt").read_text() == "1"


def test_a_digest_of_something_outside_the_bucket_is_not_remembered(project, bucket):
    hook = "\n    def contents(self):\n        return {'extra': open('extra').read()}\n\ndef train"
    project.write("outside.py", METHOD.replace("\ndef train", hook))
    project.write("spec.yaml", "{method: outside.py:train, seeds: 1}")
    project.write("extra", "1")
    before = keys(data_root=uri())
    project.write("extra", "2")
    assert keys(data_root=uri()) != before


def test_many_at_once_download_each_part_once(bucket, monkeypatch):
    monkeypatch.setattr(files, "_PART_BYTES", 50)
    download, calls = Store.download, []
    monkeypatch.setattr(Store, "download", lambda *given: calls.append(download(*given)))
    data_sets = [find_data_set(Store(uri()), "a") for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda data_set: data_set.fetch(), data_sets))
    assert len(calls) == 1
    assert (data_sets[0].root / "a/in/2.txt").read_text() == "2"


def test_an_archive_replaced_since_it_was_found_is_not_taken_for_the_old_one(bucket):
    data_set = find_data_set(Store(uri()), "a")
    shutil.copy(bucket / "b.zip", bucket / "a.zip")
    with pytest.raises(StoreError, match="changed while it was in use"):
        data_set.fetch()
    assert copies() == []


def test_absent_and_damaged_data_is_named_with_its_remedy(bucket):
    with pytest.raises(InputError, match=r"there is no c in file:.*engine data upload"):
        plan_of("spec.yaml", data_root=uri(), sets=["grid.folder=[c]"]).check()
    os.truncate(bucket / "a.zip", 100)
    with pytest.raises(InputError, match=r"cannot unpack a\.zip .* Upload it again"):
        plan_of("spec.yaml", data_root=uri())
    assert "a" not in copies()


def test_an_archive_writes_nothing_outside_its_folder(project, bucket):
    (bucket / "a.zip").unlink()
    with tarfile.open(bucket / "a.tar", "w") as archive:
        archive.add("data/b/4.txt", "../../../../escaped")
    with pytest.raises(InputError, match=r"cannot unpack a\.tar"):
        plan_of("spec.yaml", data_root=uri())
    assert not list(project.folder.rglob("escaped"))


def test_upload_leaves_out_strays_and_refuses_what_it_cannot_do(project, bucket):
    project.write("data/b/.DS_Store", "")
    assert "(files: 1)" in upload_data(Path("data/b/"), uri(), Place())
    assert zipfile.ZipFile(bucket / "b.zip").namelist() == ["b/4.txt"]
    Path("empty").mkdir()
    for folder, to, cause in [
        ("data/b", None, "not a bucket's URI"),
        ("m.py", uri(), "not a folder"),
        ("empty", uri(), "no files"),
    ]:
        with pytest.raises(InputError, match=cause):
            upload_data(Path(folder), to, Place())
