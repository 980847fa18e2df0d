"""From a YAML file to a validated Spec and its cells."""

from engine.spec.cell import Cell
from engine.spec.overlay import Spec, read_spec
from engine.spec.source import Node, SpecError
from engine.spec.space import Choices, Interval
from engine.spec.sweep import Sweep, choose_cells, expand

__all__ = [
    "Cell",
    "Choices",
    "Interval",
    "Node",
    "Spec",
    "SpecError",
    "Sweep",
    "choose_cells",
    "expand",
    "read_spec",
]
