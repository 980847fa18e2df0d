"""Pickles made by release 0.1, which name modules by their paths. `models1` is never written again.

It holds MLflow models, their inputs, what they predicted at the time, and a saved state.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from engine.store.values import load_value

FOLDER = Path(__file__).with_name("models1")


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the models hold 3.11's bytecode")
@pytest.mark.parametrize("name", ["jocor", "own", "spue_net", "spue_plus"])
def test_a_logged_model_predicts_what_it_did(project, name):
    import mlflow

    shutil.unpack_archive(FOLDER / "models.zip", "models")
    inputs = {"jocor": pd.read_csv(FOLDER / "rows.csv"), "own": np.array([[1.0, 2.0]])}
    model = mlflow.pyfunc.load_model(f"models/{name}")
    now = np.asarray(model.predict(inputs.get(name, np.load(FOLDER / "images.npy"))))
    then = json.loads((FOLDER / "answers.json").read_text())[name]
    if name == "jocor":
        assert now.tolist() == then
    else:
        np.testing.assert_allclose(now, then, atol=1e-5)


def test_a_saved_state_loads_as_it_was():
    content = (FOLDER / "state.pt").read_bytes()
    assert b"engine.store.values" in content
    state = load_value(content)
    assert (state["array"].tolist(), state["scalar"], state["path"]) == ([0, 1, 2], 1.5, Path("a"))
    assert state["table"].to_pydict() == {"row": [1, 2]}
