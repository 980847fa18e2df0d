"""A table trial's weights as an MLflow model."""

import sys
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
import mlflow
from mlflow import MlflowClient
from mlflow.models import ModelSignature, infer_signature
from mlflow.pyfunc import PythonModel
from mlflow.types import Schema, TensorSpec

from engine.method import Config, Exported, Method
from engine.project.code import code_files


class _Predictor(PythonModel):
    def __init__(self, predict: Callable[[Any], Any]) -> None:
        self._predict = predict

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        # MLflow would take type hints here for the model's signature.
        return self._predict(model_input)


def log_model(
    client: MlflowClient, run_id: str, method: Method, config: Config, weights: Any
) -> None:
    """It loads as `runs:/<run_id>/model`, wherever engine is installed."""
    assert method.export is not None
    exported = Exported(*method.export(config, weights))
    mlflow.set_tracking_uri(client.tracking_uri)
    mlflow.set_experiment(experiment_id=client.get_run(run_id).info.experiment_id)
    if ":" in method.name:  # a user's own code is not installed, so it travels inside the model
        _pickle_by_value(method.file)
    needed = ["torch", "numpy", "pandas"]
    needed += ["scikit-learn"] * (b"sklearn" in cloudpickle.dumps(exported.predict))
    with warnings.catch_warnings(action="ignore"), mlflow.start_run(run_id):
        mlflow.pyfunc.log_model(
            name="model",
            python_model=_Predictor(exported.predict),
            signature=_signature(exported),
            pip_requirements=[f"{name}=={version(name)}" for name in needed],
        )


def _signature(exported: Exported) -> ModelSignature:
    example = exported.example
    signature = infer_signature(example, exported.predict(example))
    if exported.free_axes:
        free = (0, *exported.free_axes)
        shape = [-1 if axis in free else length for axis, length in enumerate(example.shape)]
        signature.inputs = Schema([TensorSpec(example.dtype, shape)])
    return signature


def _pickle_by_value(file: Path) -> None:
    own = set(code_files(file))
    for module in list(sys.modules.values()):
        if (place := getattr(module, "__dict__", {}).get("__file__")) and Path(place) in own:
            cloudpickle.register_pickle_by_value(module)
