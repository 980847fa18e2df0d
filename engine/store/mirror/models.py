"""Models logged by release 0.1 name their class by this path."""

from engine.tracking.models import _Predictor

__all__ = ["_Predictor"]
