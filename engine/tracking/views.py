"""A sweep's saved views in MLflow's UI, each a filter, an order, columns and charts, and links.

A view is an experiment's tag, in the form in which the UI saves one.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from engine.store import CellRecord
from engine.tables.frame import Frame
from engine.tracking.names import safe_key, short_digest

VIEW_TAG = "mlflow.sharedViewState."
OWN = "engine-"
"""How the keys of these views start. Users save theirs beside them."""

_CURRENT = "tags.outdated = 'false'"
_MOST_METRICS, _MOST_PARAMS = 6, 12
_MOST_CELLS, _MOST_SEARCHES = 60, 300
"""Beyond these, cells have no views of their own, since every page loads all views."""
_MOST_COMPARED = 100
"""Its link has 41 characters for each cell, and its page a column."""
_LEAD = "The cells and trials of a sweep, as its store has them. Open one of its views:"
"""The list of experiments shows a description's start as it was typed, Markdown and all."""
_RUN_NAME = "tags.`mlflow.runName`"


def view_link(experiment_id: str, view: str, charts: bool = False) -> str:
    options = f"viewStateShareKey={OWN}{view}{'&compareRunsMode=CHART' * charts}"
    return f"#/experiments/{experiment_id}/runs?workflowType=machine_learning&{options}"


def report_link(experiment_id: str, run_id: str) -> str:
    path = f"#/experiments/{experiment_id}/runs/{run_id}/artifacts/report.html"
    return f"{path}?workflowType=machine_learning"


def cell_note(experiment_id: str, frame: Frame, cell: CellRecord) -> str:
    """A cell's description. Expanding a cell shows only those of its runs that are loaded."""
    texts = {"seeds": "Its seeds' curves", "search": "Its search, with every suggestion"}
    return " · ".join(
        f"[{texts[kind]}]({view_link(experiment_id, key, charts=True)})"
        for kind, key in _views_of(frame, cell).items()
    )


def sweep_note(links: Mapping[str, str]) -> str:
    """The experiment's description, which stands above each of its lists."""
    return f"{_LEAD} " + " · ".join(f"[{name}]({link})" for name, link in links.items())


def is_own_note(note: str | None) -> bool:
    """Whether the user has not written it. Earlier releases began with the links."""
    return note is None or note.startswith((_LEAD, "[Runs](#"))


def sweep_links(
    experiment_id: str, frame: Frame, compared: Sequence[str], report: str | None
) -> dict[str, str]:
    """`compared` are the runs to put side by side. The first link fits a terminal's line."""
    links = {"Runs": f"#/experiments/{experiment_id}/runs?viewStateShareKey={OWN}cells"}
    if 1 < len(compared) <= _MOST_COMPARED:
        ids = (quote(json.dumps(v, separators=(",", ":"))) for v in (compared, [experiment_id]))
        links["Side by side"] = "#/compare-runs?runs={}&experiments={}".format(*ids)
    links["Trials"] = view_link(experiment_id, "trials", charts=True)
    if any(cell.search for cell in frame.sweep.cells):
        links["Searches"] = view_link(experiment_id, "searches")
    return links | ({"Report": report_link(experiment_id, report)} if report else {})


def view_tags(frame: Frame, names: Mapping[str, str], parents: Mapping[str, str]) -> dict[str, str]:
    """`names` and `parents` are each cell's name and run, by its id."""
    cells = [cell for cell in frame.sweep.cells if cell.id in parents]
    objectives = list(dict.fromkeys(cell.objective.metric for cell in cells if cell.objective))
    metrics = (frame.metrics or objectives)[:_MOST_METRICS]
    searched = list(dict.fromkeys(k for cell in cells if cell.search for k in cell.search.space))
    means = [f"mean/{metric}" for metric in metrics]
    scores = [f"{kind}/{metric}" for metric in metrics for kind in ("mean", "sd")]
    results = [f"result/{metric}" for metric in dict.fromkeys([*metrics, *objectives])]
    charted = dict.fromkeys([*(m for cell in cells for m in cell.primary[:1]), *objectives])
    curves = [_chart("LINE", f"curve/{metric}") for metric in charted or metrics[:1]]
    judged = [f"search/{metric}" for metric in objectives]
    state, winner = ["tags.`state`"], ["tags.`winner`"]
    views = {
        "cells": _view(
            "Cells",
            "tags.role = 'cell'",
            _best_first(frame, "mean", metrics[0]) if metrics else (_RUN_NAME, True),
            # What the searches chose comes second, so that the other scores cannot push it away.
            [*_columns(scores[:1], searched), *_columns([*scores[1:], "seeds"], frame.varying)],
            [_chart("BAR", mean) for mean in means],
        ),
        "trials": _view(
            "Trials",
            "tags.role = 'final'",
            (state[0], False),  # `running` comes first, and then the newest
            [*state, *_columns(results, [*frame.varying, "seed"])],
            curves,
        ),
        "running": _view(
            "Running now",
            "attributes.status = 'RUNNING'",
            (_RUN_NAME, True),
            _columns([f"curve/{metric}" for metric in charted], [*frame.varying, *searched]),
            curves,
        ),
    }
    if searched:
        views["searches"] = _view(
            "Searches",
            "tags.role = 'search'",
            (winner[0], False),
            [*_columns(judged, [*searched, *frame.varying]), *state, *winner],
            _scatters(searched, judged),
        )
    for cell in cells:
        under = f"tags.`mlflow.parentRunId` = '{parents[cell.id]}'"
        own = _views_of(frame, cell)
        if "seeds" in own:
            views[own["seeds"]] = _view(
                f"Seeds of {names[cell.id]}",
                f"{under} and tags.role = 'final'",
                (_RUN_NAME, True),
                [*state, *_columns(results, ["seed"])],
                curves,
            )
        if "search" in own and cell.search and cell.objective:
            score, keys = f"search/{cell.objective.metric}", list(cell.search.space)
            views[own["search"]] = _view(
                f"Search of {names[cell.id]}",
                f"{under} and tags.role = 'search'",
                (_metric(score), cell.objective.direction == "minimize"),
                [*_columns([score], keys), *state, *winner],
                [*_scatters(keys, [score]), _chart("LINE", f"curve/{cell.objective.metric}")],
            )
    return {
        f"{VIEW_TAG}{OWN}{key}": json.dumps({**view, "createdAt": 0, "updatedAt": -place})
        for place, (key, view) in enumerate(views.items())
    }


def _view(
    name: str,
    condition: str,
    order: tuple[str, bool],
    columns: Sequence[str],
    charts: Sequence[dict[str, Any]],
) -> dict[str, str]:
    """Ordered by anything but the start time, the list is flat, so no run hides in its parent."""
    columns = list(dict.fromkeys(columns))
    section = {"uuid": "first", "name": name, "display": True, "isReordered": True, "columns": 2}
    state = {
        "searchFilter": f"{condition} and {_CURRENT}",
        "orderByKey": order[0],
        "orderByAsc": order[1],
        "selectedColumns": columns,
        "columnOrder": ["attributes.`Run Name`", *columns],
        "columnWidths": {"attributes.`Run Name`": 320, **{c: _width(c) for c in columns}},
        "runsHiddenMode": "SHOW_ALL",
        "isAccordionReordered": True,
        "compareRunSections": [section],
        "compareRunCharts": [
            {"uuid": f"chart-{index}", "metricSectionId": "first", "isGenerated": False, **chart}
            for index, chart in enumerate(charts)
        ],
    }
    return {"name": name, "state": json.dumps(state)}


def _best_first(frame: Frame, prefix: str, metric: str) -> tuple[str, bool]:
    return _metric(f"{prefix}/{metric}"), frame.direction(metric) == "minimize"


def _columns(metrics: Iterable[str], params: Iterable[str]) -> list[str]:
    keys = list(dict.fromkeys(params))[:_MOST_PARAMS]
    return [*map(_metric, metrics), *(f"params.`{safe_key(key)}`" for key in keys)]


def _metric(name: str) -> str:
    return f"metrics.`{safe_key(name)}`"


def _width(column: str) -> int:
    return max(100, 50 + 8 * len(column.partition(".")[2]))


def _chart(kind: str, metric: str) -> dict[str, Any]:
    """A line whose smoothness is left out is drawn smoothed."""
    line = {"xAxisKey": "step", "scaleType": "linear", "lineSmoothness": 0}
    line |= {"useGlobalXaxisKey": True, "useGlobalLineSmoothing": True}
    return {"type": kind, "metricKey": safe_key(metric), **(line if kind == "LINE" else {})}


def _scatters(keys: Sequence[str], scores: Sequence[str]) -> list[dict[str, Any]]:
    return [
        {
            "type": "SCATTER",
            "xaxis": {"type": "PARAM", "key": safe_key(key)},
            "yaxis": {"type": "METRIC", "key": safe_key(score)},
        }
        for score in scores[:2]
        for key in keys[:_MOST_PARAMS]
    ]


def _views_of(frame: Frame, cell: CellRecord) -> dict[str, str]:
    """Their keys, by kind."""
    count = len(frame.cells)
    has = {"seeds": count <= _MOST_CELLS, "search": cell.search and count <= _MOST_SEARCHES}
    return {kind: f"{kind}-{short_digest(cell.id)[:10]}" for kind in has if has[kind]}
