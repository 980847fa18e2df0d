import socket
import subprocess
import sys

import pytest
import timm
import torch
from pydantic import ValidationError

from engine.method import InputError, MissingData, find_method
from engine.method.config import unused_keys
from engine.methods.reid import backbone
from engine.methods.reid.config import PlConfig, SpueNetConfig
from tests.reid.tiny import tiny, train


def test_planning_imports_no_torch():
    script = """
import sys
from engine.method import find_method
for name in "spue_net", "spue_plus", "pl", "eug", "dgm", "stepwise":
    config = find_method(name).config(data={"format": "synthetic", "val_identities": 2})
    config.needs(), config.unused(), config.max_workers(), config.steps(), config.caveats()
    config.contents(), config.data.contents(), config.check_objective("val_map")
assert not {"torch", "timm", "scipy"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def upstream(name, **values):
    method = find_method(name)
    needed, config = method.upstream(method.config(**values).needs()["initial"])
    return needed.name, needed.config.model_validate(config)


def test_the_initial_model_is_shared_and_can_be_a_row():
    row = SpueNetConfig(rounds=0)
    assert upstream("spue_net", expansion_rate=0.05) == ("spue_net", row)
    assert upstream("spue_net", expansion_rate=0.3, alpha=1) == ("spue_net", row)
    assert upstream("spue_net", gamma=0.5) != ("spue_net", row)
    assert unused_keys(row) >= {"expansion_rate", "alpha"}
    assert (row.needs(), row.steps()) == ({}, 1)
    assert upstream("dgm") == upstream("stepwise") == upstream("eug", expansion_rate=0.2)


def test_keys_that_are_called_unused_have_no_effect():
    changes = {"expansion_rate": 0.5, "rounds": 1, "alpha": 1, "gamma": 0.3, "frames": 3}
    for config, more in [
        (tiny({"labels": "all"}), {}),
        (tiny(epochs=0), {"lr": 1, "batch_size": 3, "lambda": 1, "freeze_early": True}),
    ]:
        assert unused_keys(SpueNetConfig.model_validate(config)) >= {*changes, *more}
        assert train("spue_net", config).curve == train("spue_net", config | changes | more).curve


def test_defaults_follow_the_data(tmp_path):
    def config(**values):
        return PlConfig.model_validate(values, context={"data_root": tmp_path})

    assert config().data.path == tmp_path / "Market-1501-v15.09.15"
    assert (config().batch_size, config().freeze_early, config().max_workers()) == (16, False, 4)
    video = config(data={"format": "mars"})
    assert video.data.path == tmp_path / "MARS"
    assert (video.batch_size, video.freeze_early, video.max_workers()) == (8, True, 8)
    assert config(data={"format": "mars"}, batch_size=16).batch_size == 16


@pytest.mark.parametrize(
    "values", [{"alpha": 0.3}, {"expansion_rate": 0}, {"gamma": 1.5}, {"image_size": [0, 64]}]
)
def test_foreign_keys_and_values_out_of_range_are_refused(values):
    with pytest.raises(ValidationError, match=next(iter(values))):
        PlConfig.model_validate(values)


def test_a_search_needs_validation_identities():
    with pytest.raises(InputError, match=r"Set data\.val_identities"):
        PlConfig().check_objective("val_map")


def test_caveats():
    assert not PlConfig().caveats()
    assert "no evidence" in PlConfig(data={"format": "synthetic"}).caveats()[0]
    assert "quick look" in PlConfig(data={"identities": 100}).caveats()[0]


@pytest.mark.parametrize(
    ("changes", "key", "text"),
    [
        ({"backbone": "resnet5O"}, "backbone", "Did you mean 'resnet5"),
        ({"backbone": "resnet18.a1_in2k"}, "backbone", "Did you mean 'resnet18.a"),
        ({"backbone": "test_convnext"}, "image_size", "cannot take images"),
        ({"backbone": "test_vit", "freeze_early": True}, "freeze_early", "freeze_early: false"),
    ],
)
def test_a_backbone_that_cannot_work_is_explained(changes, key, text):
    with pytest.raises(InputError, match=text) as caught:
        PlConfig.model_validate(tiny(**changes)).check()
    assert caught.value.key == key


def test_weights_that_cannot_be_downloaded_are_explained(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/weights"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(backbone.hub, "try_to_load_from_cache", lambda *_: None)
        monkeypatch.setattr(backbone.hub, "hf_hub_url", lambda *_: url)
        with pytest.raises(InputError, match=r"cannot download timm/resnet50\.tv_in1k.*a file"):
            PlConfig().check()


def test_a_weights_file_is_loaded_and_keyed_by_its_contents(tmp_path):
    file = tmp_path / "weights.pth"
    values = tiny(pretrained=str(file), epochs=0)
    config = PlConfig.model_validate(values)
    with pytest.raises(MissingData, match="no weights file"):
        config.contents()
    torch.save(timm.create_model("test_efficientnet").state_dict(), file)
    other = config.contents()
    with pytest.raises(InputError, match=r"cannot load .*weights\.pth into test_resnet"):
        config.check()
    torch.save(weights := timm.create_model("test_resnet").state_dict(), file)
    config.check()
    assert config.contents() != other
    kept = train("pl", values).kept_weights()
    assert kept["backbone.layer4.0.conv1.weight"].equal(weights["layer4.0.conv1.weight"])
