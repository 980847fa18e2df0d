"""`precision: auto`, from the devices to the key and the table."""

import json

import pytest

from engine.method import InputError
from engine.worker import devices
from tests.driver import drive
from tests.reid.tiny import tiny


@pytest.fixture
def cpu(tmp_path, monkeypatch):
    """Gives this machine's CPU these flags."""
    monkeypatch.setattr(devices, "_CPU_INFO", tmp_path / "cpuinfo")
    return lambda flags: devices._CPU_INFO.write_text(f"flags\t: fpu avx2 {flags}\n")


def sweep(project, precision="auto", seeds=1, **options):
    spec = {"method": "pl", "config": tiny(rounds=1, epochs=1, precision=precision), "seeds": seeds}
    return drive(project.write("spec.yaml", json.dumps(spec)), **options)


def precisions(driven):
    return {result.config["precision"] for result in driven.snapshot.results.values()}


@pytest.mark.parametrize(("flags", "chosen"), [("avx512f", "fp32"), ("avx512_bf16", "bf16")])
def test_the_choice_is_the_key_and_stands_under_the_table(project, cpu, flags, chosen):
    cpu(flags)
    assert precisions(sweep(project)) == {chosen}
    report = " ".join(project.invoke("report", "spec").stdout.split())
    assert f"`precision: auto` chose {chosen}" in report
    assert sweep(project, chosen).counts.trained == 0


@pytest.mark.slow
def test_a_sweep_keeps_its_choice_on_other_devices_and_never_emulates_unasked(project, cpu):
    cpu("amx_bf16")
    sweep(project)
    cpu("")
    assert sweep(project).counts.trained == 0
    with pytest.raises(InputError, match=r"began on devices with bf16.*--rerun"):
        sweep(project, seeds=2)
    assert precisions(sweep(project, rerun=True)) == {"fp32"}
    cpu("amx_bf16")
    assert precisions(sweep(project, seeds=2)) == {"fp32"}
