import pickle
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch

from engine.method import InputError
from engine.store import Store, open_store
from engine.store.claims import Claims, driving
from engine.store.files import redact
from engine.store.sweeps import sweep_names
from engine.store.trials import read_checkpoint, write_checkpoint
from engine.store.values import dump_value, load_value
from tests.driver import drive, with_toy


def test_states_come_back_as_they_went():
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(2)).backward()
    optimizer.step()
    state = {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "arrays": [np.arange(3), np.array(["a", "é"]), np.float32(1.5), np.array([True])],
        "generator": np.random.default_rng(1).bit_generator.state,
        "table": pa.table({"row": [1, 2]}),
        "plain": ({1, 2}, b"", Path("a"), defaultdict(list, a=[1])),
    }
    back = load_value(dump_value(state))
    torch.testing.assert_close(back["model"], state["model"])
    torch.testing.assert_close(back["optimizer"]["state"], state["optimizer"]["state"])
    np.testing.assert_equal(back["arrays"], state["arrays"])
    assert all(back[name] == state[name] for name in ("generator", "table", "plain"))


def test_what_could_not_be_loaded_safely_is_refused_when_it_is_saved(tmp_path):
    with pytest.raises(TypeError, match=r"Linear.*state_dict"):
        dump_value({"model": torch.nn.Linear(1, 1)})
    torch.save(torch.nn.Linear(1, 1), tmp_path / "model")
    with pytest.raises(pickle.UnpicklingError):
        load_value((tmp_path / "model").read_bytes())


def test_a_checkpoint_cut_short_is_passed_over(tmp_path):
    store = Store(str(tmp_path))
    write_checkpoint(store, "k", dump_value({"state": 1}))
    assert read_checkpoint(store, "k") == {"state": 1}
    file = tmp_path / "trials/k/checkpoint.pt"
    for length in (100, 0):
        file.write_bytes(file.read_bytes()[:length])
        assert read_checkpoint(store, "k") is None


def test_a_newer_store_is_refused_untouched(project):
    marker = project.write("runs/engine-store.json", '{"format": 2}')
    with pytest.raises(InputError, match="has format 2"):
        open_store()
    assert list(Path("runs").iterdir()) == [marker.relative_to(project.folder)]


@pytest.mark.parametrize("name", ["../../out", "..", "a/b é%2F"])
def test_no_name_leads_out_of_the_store(project, name):
    drive(with_toy(project, f"{{name: '{name}', method: toy.py:train}}"))
    assert sweep_names(Store("runs")) == [name]
    assert [len(p.parts) for p in Path().rglob("sweep.json")] == [4]


def test_credentials_are_taken_out_of_uris():
    text = "at s3://key:se/cr+et@bucket/x?region=r&secret_key=hush and http://token@host/a@b."
    assert redact(text) == "at s3://***@bucket/x?region=r&secret_key=*** and http://***@host/a@b."


def test_a_claim_holds_until_it_is_released_or_its_driver_ends(tmp_path):
    store = Store(str(tmp_path))
    rival = Claims(store, "b")
    with driving(store, "a") as claims:
        assert claims.claim(["one", "two"]) == {"one", "two"}
        assert rival.claim(["two", "three"]) == {"three"}
        claims.release(["two"])
        assert rival.claim(["one", "two"]) == {"two"}
    assert rival.claim(["one"]) == {"one"}


def test_a_killed_drivers_claims_lapse_at_once_on_its_machine(tmp_path):
    code = (
        "from engine.store.claims import *; import sys;"
        "print(Claims(Store(sys.argv[1]), 'a').claim(['one']), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    rival = Claims(Store(str(tmp_path)), "b")
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) as driver:
        assert driver.stdout.readline() == b"{'one'}\n"
        assert rival.claim(["one"]) == set()
        driver.kill()
    assert rival.claim(["one"]) == {"one"}
