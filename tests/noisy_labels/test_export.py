import pickle
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from pytest import approx

from engine.method import find_method
from tests.noisy_labels.samples import blobs, train, write_csv


@pytest.mark.parametrize(
    ("name", "precision", "classes", "columns"),
    [
        ("jocot", "fp32", ("sit", "fall", "walk"), ["label"]),
        ("coteaching", "fp64", (20, -3, 7), ["network_1", "network_2"]),
        ("jocot_plus", "fp32", ("sit", "fall", "walk"), ["label"]),
        ("standard", "bf16", (1, 2, 3), ["label"]),
    ],
)
def test_a_pickled_predictor_gives_the_test_score(name, precision, classes, columns, small):
    frame, path = blobs(600, classes), Path(small["data"]["path"])
    values = small | {"data": write_csv(path, frame), "precision": precision, "select": "best_val"}
    (run,) = train(name, (values, 0))
    method = find_method(name)
    config = method.config.model_validate(values)
    test = frame.iloc[config.data.load().split(0).test]
    path.unlink()

    exported = method.export(config, run.kept_weights())
    pickled = cloudpickle.dumps(exported.predict)
    predict = pickle.loads(pickled)
    predicted = predict(test[["label", "d", "c", "b", "a"]])
    assert list(predicted) == columns
    accuracy = np.mean([predicted[column] == test.label for column in columns])
    assert 100 * accuracy == approx(run.result()["test_accuracy"])
    assert predict(exported.example).iloc[0, 0] in classes

    with pytest.raises(ValueError, match="missing: b"):
        predict(test.drop(columns="b"))
    with pytest.raises(ValueError, match="no number in column 'c'"):
        predict(test.assign(c=np.nan))
