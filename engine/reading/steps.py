"""Which of the objective's values are the steps of a trial."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from statistics import fmean
from typing import NamedTuple

from engine.method import Objective
from engine.method.selection import BEST, Selection
from engine.reading.doubts import Doubt, Option, choosing, differ
from engine.reading.logged import RUN, STEP, Missed
from engine.reading.series import Series, Value, numbered

FIRST, LAST, EACH, DRAWINGS, SHOWN = "first", "last", "each", "drawings", "shown"
READABLE = "readable"


class Steps(NamedTuple):
    values: list[Value]
    """All of the objective's, with those that were abandoned or repeated."""
    kept: list[list[int]]
    """For each step, its place among them, and then those of its repeats."""


def with_lead(found: list[Series], chosen: Sequence[str]) -> list[Series]:
    """Those that the spec has chosen, if this trial has any."""
    return [series for series in found if series.name.lead in chosen] or found


def without_batches(found: list[Series]) -> list[Series]:
    """A line on a whole pass counts before one on a batch, and a running mean before its value."""
    averaged = {series.name._replace(is_average=False) for series in found if _is_mean(series)}
    found = [s for s in found if _is_mean(s) or not (s.name.is_average or s.name in averaged)]
    whole = [series for series in found if not (series.is_progress or _is_mean(series))]
    passes = max(series.passes for series in found)
    return whole if 2 * sum(len(series.values) for series in whole) >= passes and whole else found


def _is_mean(series: Series) -> bool:
    return series.name.is_average and series.values[0].logged.part is not None


def values_of(series: Series) -> list[Value]:
    return series.of_whole_passes() if series.is_progress or _is_mean(series) else series.values


class Stepper:
    """Without `asks`, it takes the likeliest reading, as for a trial that is still running."""

    def __init__(
        self, objective: Objective, selection: Selection, chosen: Sequence[str], asks: bool
    ) -> None:
        self._objective, self._selection, self._chosen = objective, selection, chosen
        self._name, self._asks = objective.metric, asks

    def series_among(self, names: dict[str, list[Series]]) -> tuple[list[Series], list[Value]]:
        """The objective's, and their values."""
        found = self._candidates(names)
        redrawn = [series for series in found if series.is_redrawn]
        found = without_batches([s for s in found if not s.is_redrawn] or redrawn)
        found.sort(key=lambda series: (-_rank(series), -_digits(series), series.values[0].order))
        if not self._follow_each_other(found):
            self._ask_between(found)
            found = found[:1]
        values = _in_order([self._of_batches(series) for series in found])
        return found, self._with_drawings(values, [s for s in redrawn if s not in found])

    def steps(self, values: list[Value], resumes: int) -> Steps:
        """`values` are of one run. What a resumed command does again takes the old one's place."""
        keys = [tuple(counters.values()) for counters in numbered(values, inherited=True)]
        groups: list[list[int]] = []
        repeat = _closing_repeat(values)
        for place, key in enumerate(keys):
            if key and groups and resumes and key <= keys[groups[-1][0]]:
                resumes -= 1
                groups = [group for group in groups if keys[group[0]] < key]
            if groups and ((key and key == keys[groups[-1][0]]) or place == repeat):
                groups[-1].append(place)
            else:
                groups.append([place])
        readings = {
            LAST: [group[::-1] for group in groups],
            FIRST: groups,
            EACH: [[place] for group in groups for place in group],
        }
        if word := next((word for word in readings if word in self._chosen), None):
            return Steps(values, readings[word])
        meanings = {LAST: "the last of them", FIRST: "the first", EACH: "each as a step"}
        self._ask(
            f"{self._name} comes more than once under one step's number",
            [(w, [values[g[0]] for g in kept], meanings[w]) for w, kept in readings.items()],
        )
        same = all(not differ([values[place].number for place in group]) for group in groups)
        exact = [sorted(group, key=lambda at: -len(repr(values[at].number))) for group in groups]
        return Steps(values, exact if same else readings[EACH])

    def ask_about(
        self, missed: Mapping[Missed, Value], own: list[Series], values: list[Value]
    ) -> None:
        """Lines of the objective's own kind that gave no value. A blank matters only at the end."""
        for (lead, has_digits), line in missed.items() if self._asks else ():
            is_alike = not lead or any(f"{s.name.lead} ".startswith(f"{lead} ") for s in own)
            is_final = line.order > values[-1].order and self._selection.rule != BEST
            if is_alike and (has_digits or is_final) and READABLE not in self._chosen:
                number, value = self.outcome(values)
                option = Option(self._choosing(READABLE), number, value.where, "without such lines")
                text = f"{self._name} is blank in a line, or is no plain number there"
                raise Doubt(text, [option], [line.where])

    def outcome(self, values: Sequence[Value]) -> tuple[float, Value]:
        numbers = [value.number for value in values]
        places = self._selection.places(numbers, self._objective)
        return fmean(numbers[place] for place in places), values[places[-1]]

    def _candidates(self, names: dict[str, list[Series]]) -> list[Series]:
        own = names.get(self._name, [])
        others = {
            name: some
            for name, some in names.items()
            if name != self._name and self._name in some[0].name[:3]
        }
        every = [*own, *(series for some in others.values() for series in some)]
        if (chosen := with_lead(every, self._chosen)) is not every:
            return chosen
        shorts = {some[0].name.short for some in others.values()}
        sizes = {name: _size(some) for name, some in others.items()}
        is_parallel = len(sizes) > 1 and max(sizes.values()) - min(sizes.values()) <= 1
        if not own and (len(shorts) > 1 or is_parallel) and self._asks:
            options = []
            for name, some in others.items():
                number, value = self.outcome(_in_order([s.values for s in some]))
                options.append(Option({"objective": name}, number, value.where, name))
            text = f"the objective {self._name} stands for several values: {', '.join(others)}"
            raise Doubt(text, options)
        # One that is printed as often under a longer name, such as `EMA val loss`, is another.
        return own + [
            series
            for name, some in others.items()
            for series in some
            if not own or series.name.short != self._name or abs(sizes[name] - _size(own)) > 1
        ]

    def _follow_each_other(self, found: list[Series]) -> bool:
        """Whether their step numbers show that they are one curve, in lines of several kinds."""
        values = _in_order([values_of(series) for series in found])
        keys = [tuple(counters.values()) for counters in numbered(values)]
        is_one_name = len({series.name.short for series in found}) == 1
        return not found[1:] or (is_one_name and all(a and a < b for a, b in pairwise(keys)))

    def _ask_between(self, found: list[Series]) -> None:
        """A lone value beside a curve, as in a closing line, matters only if it could be taken."""
        main, *others = (values_of(series) for series in found)
        readings = [(found[0].name.lead, main, "")]
        for series, values in zip(found[1:], others, strict=True):
            joined = _in_order([main, values])
            if _echoes(values, joined):
                continue
            is_rival = any(v.counters and v.counters == values[0].counters for v in main[:-1])
            if (
                values[1:]
                or is_rival
                or not main[1:]
                or self.outcome(joined)[0] != self.outcome(main)[0]
            ):
                readings.append((series.name.lead, values, ""))
        self._ask(f"{self._name} comes in lines of several kinds", readings)

    def _of_batches(self, series: Series) -> list[Value]:
        """A running mean at the last batch is that of the whole pass."""
        ends = values_of(series)
        if ends is series.values or LAST in self._chosen:
            return ends
        if self._asks and (is_unfinished(series) or not _is_mean(series)):
            number, value = self.outcome(ends)
            option = Option(self._choosing(LAST), number, value.where, "the last of each pass")
            text = f"{self._name} comes only in lines on batches, or the log holds several runs"
            raise Doubt(text, [option], [series.values[0].where])
        return ends

    def _with_drawings(self, values: list[Value], redrawn: list[Series]) -> list[Value]:
        if not redrawn or SHOWN in self._chosen:
            return values
        every = _in_order([values, *(series.values for series in redrawn)])
        drawn = [[*same][-1] for _, same in groupby(every, lambda value: repr(value.number))]
        if DRAWINGS in self._chosen:
            return drawn
        self._ask(
            f"a progress bar's earlier drawings hold other values of {self._name}",
            [(SHOWN, values, "what stays on the screen"), (DRAWINGS, drawn, "each new value")],
        )
        return values

    def _ask(self, text: str, readings: Sequence[tuple[str, list[Value], str]]) -> None:
        outcomes = [self.outcome(values) for _, values, _ in readings]
        if self._asks and differ([number for number, _ in outcomes]):
            options = [
                Option(self._choosing(word), number, value.where, meaning)
                for (word, _, meaning), (number, value) in zip(readings, outcomes, strict=True)
            ]
            raise Doubt(text, options)

    def _choosing(self, word: str) -> dict[str, object]:
        return choosing(self._name, self._chosen, word)


def runs_of(values: list[Value], resumes: int) -> Iterator[list[Value]]:
    """Unless the command was resumed, a run begins where the step's number falls, or does not rise
    with another fold, seed or file. Values that each have a title of their own are no curve."""
    keys, start = [tuple(counters.values()) for counters in numbered(values, inherited=True)], 0
    owners = [((v.header | v.counters).get(RUN), _file_of(v)) for v in values]
    is_titled = len({value.title for value in values} - {""}) == len(values)
    for place, (before, key) in enumerate(pairwise(keys), 1):
        is_another = is_titled or owners[place - 1] != owners[place]
        if (key < before or (key == before and is_another)) and (resumes := resumes - 1) < 0:
            yield values[start:place]
            start = place
    yield values[start:]


def _file_of(value: Value) -> str:
    return value.where.file.partition("\t")[0]


def _closing_repeat(values: list[Value]) -> int | None:
    """The place of a last value that no training has come before, as Lightning's `validate`."""
    numbers = [value.counters.get(STEP, 0) for value in values[-3:]]
    if len(numbers) == 3 and 0 <= numbers[2] - numbers[1] <= 1 < numbers[1] - numbers[0] - 1:
        return len(values) - 1
    return None


def _echoes(values: list[Value], among: list[Value]) -> bool:
    """Whether each only repeats the value before it, as a line on saving the best model does."""
    before = {id(later): earlier.number for earlier, later in pairwise(among)}
    return 2 * len(values) < len(among) and all(before.get(id(v)) == v.number for v in values)


def is_unfinished(series: Series) -> bool:
    """Whether its lines stop before the last batch."""
    parts = (value.logged.part or (0, 0) for value in values_of(series))
    return (series.is_progress or _is_mean(series)) and any(done < of - 1 for done, of in parts)


def _rank(series: Series) -> int:
    return len(values_of(series))


def _digits(series: Series) -> int:
    return max(len(repr(value.number)) for value in series.values[:20])


def _size(found: list[Series]) -> int:
    return sum(len(values_of(series)) for series in found if not series.is_redrawn)


def _in_order(some: Sequence[list[Value]]) -> list[Value]:
    return sorted((value for values in some for value in values), key=lambda value: value.order)
