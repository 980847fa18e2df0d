"""The settings of JoCoR's MNIST protocol, on a few made-up images in MNIST's format."""

import copy
import struct

import numpy as np
import pytest
import torch
from pytest import approx

from engine.method import InputError, MissingData, find_method
from engine.methods.noisy_labels import published
from engine.methods.noisy_labels.data import Data
from tests.conftest import ROOT
from tests.driver import drive, plan_of
from tests.noisy_labels.reference import train_plainly
from tests.noisy_labels.samples import distance, flat, train

SPEC = ROOT / "ablations/jocor_mnist.yaml"


def write_mnist(folder):
    (folder / "raw").mkdir(parents=True)
    for part, count in (("train", 60), ("t10k", 20)):
        labels = (np.arange(count) % 10).astype(np.uint8)
        images = np.random.default_rng(count).integers(0, 60, (count, 28, 28), dtype=np.uint8)
        images[np.arange(count), labels] = 255
        for name, array in (("images-idx3", images), ("labels-idx1", labels)):
            header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
            (folder / f"raw/{part}-{name}-ubyte").write_bytes(header + array.tobytes())
    return {"format": "mnist", "path": str(folder), "val_rows": 0, "divide_by": 255}


@pytest.fixture
def protocol(small, tmp_path):
    noise = {"type": "map", "rate": 0.4, "map": {2: 7, 5: 6, 6: 5}}
    values = {"decay_from": 0.4, "decay_beta1": 0.1, "mean_of_last": 3, "epochs": 5}
    return small | values | {"data": write_mnist(tmp_path / "MNIST"), "noise": noise}


def test_the_test_file_is_the_test_set_and_pixels_are_divided(protocol):
    split = Data(**protocol["data"]).load().split(0)
    assert [rows.tolist() for rows in split[:3]] == [[*range(60)], [], [*range(60, 80)]]
    assert (set(split.mean), set(split.scale)) == ({0}, {255})
    dataset = Data(**protocol["data"] | {"val_rows": 12, "divide_by": None}).load()
    split = dataset.split(0)
    assert [len(rows) for rows in split[:3]] == [48, 12, 20]
    assert split.scale == approx(dataset.table.features[split.train].std(0))


@pytest.mark.parametrize(
    ("method", "more"),
    [
        ("standard", {}),
        ("jocor", {"forget_rate": 0.2}),
        ("coteaching_plus", {"extra_softmax": True}),
        ("coteaching_plus", {"extra_mean": True}),
        ("coteaching_plus", {"extra_softmax": True, "extra_mean": True, "warmup_epochs": 1}),
    ],
)
def test_the_protocol_equals_plain_pytorch_and_resumes(method, more, protocol):
    member, saved = (protocol | more, 0), []
    (run,) = train(method, member, write_checkpoint=lambda c: saved.append(copy.deepcopy(c)))
    networks, _, curve = train_plainly(method, *member)
    plain = torch.cat([p.detach().flatten() for net in networks for p in net.parameters()])
    assert (flat(run.kept_weights()) - plain).abs().max() < 1e-8
    assert [[step["epoch_test_accuracy"]] for step in run.curve] == approx(np.array(curve))
    assert run.result()["test_accuracy"] == approx(np.mean(curve[-3:]))
    assert "val_accuracy" not in run.result()

    (resumed,) = train(method, member, checkpoints=[saved[3]])
    assert (resumed.curve, distance(resumed, run)) == (run.curve, 0)


def test_a_map_names_classes_and_changes_no_others(small):
    noise = {"type": "map", "rate": 0.9, "map": {"walk": "fall"}}
    (run,) = train("jocor", (small | {"noise": noise, "forget_rate": 0.99}, 0))
    rows = run.outputs["rejected"].to_pandas().query("label != noisy_label")
    assert set(zip(rows.label, rows.noisy_label, strict=True)) == {("walk", "fall")}
    misspelt = small | {"noise": noise | {"map": {"wlk": "fall"}}}
    with pytest.raises(InputError, match=r"no class 'wlk'\. Did you mean 'walk'"):
        find_method("jocor").config.model_validate(misspelt).check()


def test_absent_or_cut_files_are_named(protocol, tmp_path):
    file = tmp_path / "MNIST/raw/t10k-images-idx3-ubyte"
    file.write_bytes(file.read_bytes()[:-5])
    with pytest.raises(InputError, match="t10k-images-idx3-ubyte is not a whole idx file"):
        Data(**protocol["data"]).check()
    file.unlink()
    with pytest.raises(MissingData, match=r"torchvision\.datasets\.MNIST\(.*download=True"):
        Data(**protocol["data"]).contents()


def test_the_spec_has_the_papers_figures_only_on_its_data_and_protocol(project, monkeypatch):
    def figures(*sets):
        cells = plan_of(SPEC, sets=["seeds=1", *sets]).cells
        found = {p.cell.label: p.recipe.hooks.published_figures(p.cell.method.name) for p in cells}
        return sorted(one.values["test_accuracy"] for one in found.values() if one)

    digest = Data(**write_mnist(project.folder / "data/MNIST")).contents()["path"]
    assert figures() == []
    monkeypatch.setattr(published, "_MNIST_DIGEST", digest)
    assert (len(figures()), figures()[0], figures()[-1]) == (16, 23.43, 98.06)
    assert figures("config.epochs=20") == figures("config.data.val_rows=10") == []


@pytest.mark.slow
def test_a_table_says_which_loss_each_coteaching_plus_had(project):
    write_mnist(project.folder / "data/MNIST")
    project.write(
        "spec.yaml",
        """
        method: coteaching_plus
        config: {data: {format: mnist}, hidden: [4], epochs: 2, mean_of_last: 2}
        variants:
          Plain: {}
          Theirs: {extra_softmax: true, extra_mean: true}
          Standard: {method: standard}
        """,
    )
    drive("spec.yaml")
    notes = " ".join(project.invoke("report", "spec").stdout.split())
    assert "extra_softmax and extra_mean, and may be weaker. This applies to: Plain." in notes
    assert "a softmax before the cross-entropy. This applies to: Theirs." in notes
    assert "Accuracy is the mean of 2 epochs" in notes
    assert notes.count("This applies to") == 2
