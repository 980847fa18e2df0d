"""The answers of `engine compare`, as lines, as JSON and as a page."""

import base64
import json
from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from engine.project.diffs import summary
from engine.schedule.cost import duration
from engine.store.records import Comparison
from engine.tables.numbers import counted
from engine.tables.table import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIELDS = ("verdict", "diff", "low", "high", "p", "seeds", "trained")
_MORE = ("baseline", "candidate", "cell", "commit", "objective", "sd", "runs", "seconds")


def fields_of(one: Comparison) -> dict[str, Any]:
    own = {name: getattr(one, name) for name in (*_FIELDS, *_MORE)}
    return own | {"changes": changes_of(one), "notes": notes_of(one)}


def changes_of(one: Comparison) -> str:
    settings = (f"{key}: {json.dumps(value)}" for key, value in one.settings.items())
    return printable(", ".join(filter(None, [summary(one.patch), *settings])) or "no change")


def difference_of(one: Comparison) -> str:
    ends = "" if one.low is None or one.high is None else f" [{one.low:+.4g}, {one.high:+.4g}]"
    return f"{one.objective.partition(' ')[2]} {one.diff or 0:+.4g}{ends}"


def notes_of(one: Comparison) -> list[str]:
    is_same = one.values == one.baseline_values[: one.seeds]
    notes = {
        "No trial reads what differs, comments aside.": not one.values,
        "It gives the very same scores.": one.values and is_same,
        "Files that git ignores are the same on both sides.": is_same,
        "The seed changes no score of one side, which may only be lucky.": any(
            len(side) > 1 == len({*side}) for side in (one.values, one.baseline_values)
        ),
        "The edit makes the noise between seeds larger.": one.is_noisier,
        "This was asked before, and the answer stands.": one.is_repeated,
    }
    return [note for note, holds in notes.items() if holds]


def answer_lines(answers: Sequence[Comparison]) -> list[str]:
    lines, has_cells = [], len({one.cell for one in answers}) > 1
    for one in answers:
        test = "" if one.p is None or not one.values else f", p {one.p:.2g}"
        lines += [
            f"{one.verdict}: {one.candidate} against {one.baseline}" + f" ({one.cell})" * has_cells,
            f"  {difference_of(one)}{test}, {counted(one.seeds, 'seed')}, {one.trained} trained",
            *(f"  {line}" for line in (changes_of(one), *notes_of(one))),
        ]
    return lines


def history_lines(history: Sequence[Comparison], totals: Sequence[Comparison]) -> list[str]:
    asked, has_cells = _asked(history), len({one.cell for one in history}) > 1
    lines = [
        f"{number:>3}  {_commit(one):<8}  {one.verdict:<10}  {difference_of(one)}  {_cost([one])}  "
        + f"({one.cell}) " * has_cells
        + changes_of(one)
        for number, one in enumerate(asked, 1)
    ]
    return [*lines, f"{counted(len(asked), 'candidate')}: {_cost(asked)}", *map(_total, totals)]


def history_page(name: str, history: Sequence[Comparison]) -> str:
    from jinja2 import Environment, StrictUndefined

    from engine.tables.figures.drawing import Drawing

    asked = _asked(history)
    picture = Drawing("history", "", partial(_figure, asked)).files("png", dpi=220)[0]
    latest = {one.cell: one for one in history if one.is_total}
    rows = [(_commit(o), o, difference_of(o), _cost([o]), changes_of(o)) for o in asked]
    text = (files(__package__) / "history.html").read_text("utf-8")
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(text)
    totals, encoded = [*map(_total, latest.values())], base64.b64encode(picture).decode()
    return template.render(title=name, rows=rows, totals=totals, picture=encoded, cost=_cost(asked))


def _asked(history: Sequence[Comparison]) -> list[Comparison]:
    return [one for one in history if not one.is_total]


def _commit(one: Comparison) -> str:
    """A plus stands for edits on top of it."""
    return (one.commit or "")[:7] + "+" * (one.commit == one.baseline_commit)


def _cost(some: Sequence[Comparison]) -> str:
    seconds = sum(one.seconds for one in some)
    return f"{counted(sum(one.runs for one in some), 'run')}, {duration(seconds)}"


def _total(one: Comparison) -> str:
    return (
        f"From the first baseline, {str(one.baseline_commit)[:7]}, to the files as they are now "
        f"({one.cell}): {difference_of(one)}, on {counted(one.seeds, 'fresh seed')}"
    )


def _figure(asked: Sequence[Comparison]) -> "Figure":
    from matplotlib.ticker import MaxNLocator

    from engine.tables.figures.drawing import panelled, style_of

    verdicts = ["undecided", "worse", "better", "equivalent"]
    metric = asked[-1].objective.partition(" ")[2] if asked else ""
    legend = {n: word for n, word in enumerate(verdicts) if any(o.verdict == word for o in asked)}
    figure, (panel,) = panelled(
        [""], "candidate", printable(f"{metric}, less its baseline's"), legend
    )
    panel.axhline(0, color="grey", linewidth=0.5)
    for number, one in enumerate(asked, 1):
        style: dict[str, Any] = style_of(verdicts.index(one.verdict)) | {"linestyle": "none"}
        panel.plot(number, one.diff or 0, **style)
        if one.low is not None and one.high is not None:
            panel.vlines(number, one.low, one.high, style["color"], linewidth=0.5)
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
