"""Statistics, tables and figures, from a Snapshot."""

from engine.tables.formats import FORMATS, arrow_table, render, report_artifacts

__all__ = ["FORMATS", "arrow_table", "render", "report_artifacts"]
