"""A sweep's results in each format."""

import json
from collections.abc import Collection
from statistics import fmean, stdev
from typing import Any

import pyarrow as pa

from engine.store import Snapshot, Store

FORMATS = ("text", "json")


def rows(snapshot: Snapshot, cells: Collection[str] | None = None) -> list[dict[str, Any]]:
    found = []
    for cell in snapshot.sweep.cells:
        if cells is not None and cell.id not in cells:
            continue
        results = [snapshot.results[k].metrics for k in cell.keys or () if k in snapshot.results]
        for metric in dict.fromkeys(name for metrics in results for name in metrics):
            values = [metrics[metric] for metrics in results if metric in metrics]
            found.append(
                {
                    "variant": cell.variant,
                    "grid": cell.grid,
                    "params": cell.params,
                    "metric": metric,
                    "n": len(values),
                    "values": values,
                    "mean": fmean(values),
                    "sd": stdev(values) if len(values) > 1 else None,
                    **dict.fromkeys(("diff", "ci_low", "ci_high", "p_holm", "published")),
                }
            )
    return found


def arrow_table(snapshot: Snapshot, cells: Collection[str] | None = None) -> pa.Table:
    return pa.Table.from_pylist(rows(snapshot, cells))


def render(
    snapshot: Snapshot, format: str, store: Store, cells: Collection[str] | None = None
) -> str:
    """`cells` are the ids of those to show. `store` has the curves, for formats with figures."""
    found = rows(snapshot, cells)
    if format == "json":
        return json.dumps(found, ensure_ascii=False)
    primary = {metric for cell in snapshot.sweep.cells for metric in cell.primary}
    return "\n".join(
        f"{row['variant']} {row['grid']} {row['metric']}: {row['mean']:.2f} ± {row['sd'] or 0:.2f}"
        for row in found
        if not primary or row["metric"] in primary
    )


def report_artifacts(snapshot: Snapshot, store: Store) -> dict[str, str]:
    """The files, by name, that MLflow's `report` run holds."""
    return {f"table.{f}".replace(".text", ".txt"): render(snapshot, f, store) for f in FORMATS}
