"""A spec's `project:` and `declare:`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from engine.spec.kinds import Part

Paths = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class ProjectOptions(Part):
    """Which files trials run from, and what becomes of those that they write."""

    root: str | None = None
    """The project's folder, from this file's. By default the git root, or the launch folder."""
    shared: Paths | None = None
    """Paths, from the root, that all trials read and write. With "." they run in place."""
    private: Paths | None = None
    """Files and folders, from the root, that each trial starts with empty."""
    include: Paths | None = None
    """Hidden, ignored or large files that the snapshot needs, as patterns of .gitignore."""
    keep: Paths | None = None
    """Which of the files that a table trial wrote are stored, as such patterns. By default all."""


class Declaration(Part):
    """What the engine should know of one metric."""

    direction: Literal["maximize", "minimize"] | None = None
    """Which way is better."""
    last: bool | None = None
    """Whether tables show its last value, even where another step is the result."""
    true_labels: bool | None = None
    """Whether it uses test data or hidden labels. By default, if `test` is a word of its name."""
