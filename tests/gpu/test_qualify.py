"""`python -m benchmarks.qualify`. `on_device/methods.py` runs its first stage."""

import json
import shutil
import signal
import subprocess
import sys
import zipfile

import pytest
import timm
from safetensors.torch import save_file

from benchmarks.qualify import carry
from benchmarks.qualify.stage import Bench, run_stage
from benchmarks.qualify.timing import covered
from tests.conftest import ROOT
from tests.environments import linked_environment, with_all_they_need
from tests.reid.tiny import market_tree


def test_a_stage_records_each_outcome_and_keeps_the_other_stages(tmp_path):
    file, bench = tmp_path / "out/qualify.json", Bench("cpu", tmp_path)
    checks = {
        "raises": lambda: 1 / 0,
        "misses": lambda: {"holds": False},
        "meets": lambda: {"holds": True},
        "rehearsed": lambda: bench.against("3×", met=True),
        "overruns": lambda: signal.raise_signal(signal.SIGALRM),
        "later": dict,
    }
    passed = [run_stage(n, lambda _, n=n: {n: checks[n]}, bench, file) for n in checks]
    assert passed == [False, False, True, True, False, True]
    assert not run_stage("all", lambda _: checks, bench, file)
    stages = json.loads(file.read_text())
    statuses = [check["status"] for check in stages["all (rehearsal: cpu)"]["checks"].values()]
    assert statuses == ["ERROR", "FAILS", "holds", "measured", "not run", "not run"]
    assert len(stages) == 7


def test_kernels_that_overlap_are_counted_once():
    assert covered([(10, 12), (0, 4), (1, 2), (3, 6)]) == 8


def test_market_travels_in_parts_and_a_damaged_one_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(carry, "PART_BYTES", 10_000)
    (weights := tmp_path / "weights").write_bytes(b"weights")
    carry.pack_market(tmp_path, market := market_tree(tmp_path / "market"), weights)
    there = tmp_path / "there"
    assert carry.unpack_market(tmp_path, there)
    assert (there / carry.WEIGHTS).read_bytes() == b"weights"
    images = {file.relative_to(market) for file in market.rglob("0*.jpg")}
    assert len(images) == len(list(there.rglob("*.jpg"))) == 39
    assert all((there / carry.MARKET / n).read_bytes() == (market / n).read_bytes() for n in images)
    (tmp_path / "market.2").write_bytes(b"cut short")
    with pytest.raises(FileNotFoundError, match=r"market\.2 is missing or damaged"):
        carry.unpack_market(tmp_path, there)


def rewrap(library, folder):
    """An installed library as a wheel again, since the tests have no network."""
    name = f"{library.name.replace('-', '_')}-{library.version}-py3-none-any.whl"
    with zipfile.ZipFile(folder / name, "w") as wheel:
        for file in library.files:
            if file.suffix != ".pyc" and ".." not in file.parts:  # pip makes the scripts anew
                wheel.write(file.locate(), file)


@pytest.mark.slow
def test_it_runs_from_carried_wheels_without_ray_mlflow_or_pydantic(tmp_path, monkeypatch):
    source, carried = tmp_path / "source", tmp_path / "carried"
    for name in subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    building = [
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "-w",
        carried / "wheels",
    ]
    subprocess.run([sys.executable, "-m", "pip", *building, source], check=True)
    shutil.rmtree(source / "engine.egg-info")
    for library in with_all_they_need(carry.CARRIED):
        rewrap(library, carried / "wheels")
    save_file(timm.create_model("resnet50").state_dict(), weights := tmp_path / "weights")
    carry.pack_market(carried, market_tree(tmp_path / "market"), weights)
    packages = linked_environment(tmp_path / "bare", carry.EXPECTED)
    assert not {"ray", "mlflow", "pydantic", "optuna"} & {path.name for path in packages.iterdir()}

    monkeypatch.delenv("PYTHONPATH", raising=False)
    stages = ["sharing", "images", "video", "packs", "market"]
    command = [tmp_path / "bare/bin/python", "-m", "benchmarks.qualify", *stages]
    subprocess.run([*command, "--carried", carried, "--rehearse", "cpu"], cwd=source, check=True)

    written = json.loads((source / "qualify.json").read_text())
    assert list(written) == [f"{stage} (rehearsal: cpu)" for stage in stages]
    for stage in written.values():
        assert {check["status"] for check in stage["checks"].values()} == {"measured"}
