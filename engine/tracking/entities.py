"""What is read from MLflow and written to it, as types that need none of its slow imports."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

Point = tuple[str, float, int, int]
"""Metric, value, step and time."""


class Experiment(NamedTuple):
    id: str
    artifact_location: str
    deleted: bool
    tags: Mapping[str, str]


class ListedRun(NamedTuple):
    id: str
    name: str
    status: str
    deleted: bool
    tags: Mapping[str, str]
    metrics: Collection[str]
    params: Mapping[str, str]
    """The metrics and params are sure to be given only for a cell."""


class RunContents(NamedTuple):
    name: str
    status: str
    began: int
    ended: int
    """Milliseconds. For a run that is RUNNING, the present."""
    identity: dict[str, str]
    """The tags that a run must have from the moment that it exists, or is reopened."""
    tags: Mapping[str, str] = {}
    params: Mapping[str, str] = {}
    points: Sequence[Point] = ()
    values: Mapping[str, float] = {}
    """Metrics without steps, each of which takes the place of an earlier value."""
    dropped: Collection[str] = ()
    """Metrics whose earlier points no longer hold."""
    dropped_params: Collection[str] = ()
    attach: Callable[[str], None] | None = None
    """Puts the run's artifacts at the URI that it is given."""
