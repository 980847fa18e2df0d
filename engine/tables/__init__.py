"""Statistics, tables and figures, from a Snapshot."""

from engine.tables.formats import FORMATS, render, report_artifacts
from engine.tables.rows import arrow_table

__all__ = ["FORMATS", "arrow_table", "render", "report_artifacts"]
