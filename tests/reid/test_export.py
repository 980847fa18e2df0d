import pickle

import cloudpickle
import numpy as np
import pytest
import torch

from engine.methods.reid import backbone, export
from engine.methods.reid.config import SpueNetConfig
from engine.methods.reid.ranking import Embedded
from engine.methods.reid.samples import cameras, identities
from engine.methods.reid.synthetic import draw
from tests.reid.brute_force import reference_scores
from tests.reid.tiny import tiny, train


@pytest.mark.parametrize(
    "changes", [{"image_size": [48, 24]}, {"feature": "mean"}, {"data": {"tracklets": True}}]
)
def test_an_exported_model_reproduces_the_test_score(changes, monkeypatch):
    values = tiny(rounds=0, frames=2, precision="fp64", **changes)
    run = train("spue_net", values)
    config = SpueNetConfig.model_validate(values | {"pretrained": True})
    monkeypatch.setattr(backbone, "hub", None)
    exported = export(config, run.kept_weights())
    predict = pickle.loads(cloudpickle.dumps(exported.predict))

    def embedded(samples):
        clips = [np.stack([draw(frame) for frame in sample.frames()]) for sample in samples]
        batches = [clip[None] for clip in clips] if config.data.video else [np.concatenate(clips)]
        features = np.concatenate([predict(batch) for batch in batches])
        return Embedded(torch.from_numpy(features), identities(samples), cameras(samples))

    dataset = config.data.read()
    for name, value in reference_scores(embedded(dataset.query), embedded(dataset.gallery)).items():
        assert run.result()[f"test_{name}"] == pytest.approx(value)
    assert predict(exported.example).shape == (1, 8 if "feature" in changes else 96)
    with pytest.raises(ValueError, match="expected uint8 RGB"):
        predict(exported.example / 255)
