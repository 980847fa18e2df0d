"""A finished trial under another `metrics`, `select` or objective, without training it again."""

import io
import math
import re
import uuid
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from engine.method import Objective
from engine.method.command import Command
from engine.method.run import TEST_SCORES, Curve, last_values
from engine.method.selection import BEST, LAST
from engine.migrations.commands import earlier_identities, printed_in_logs
from engine.plan.recipes import READING, Recipe, digest, reading_parts
from engine.project.code import code_files
from engine.reading.doubts import WHOLE
from engine.reading.reader import Reading
from engine.reading.record import FILES, Record, missing, read
from engine.reading.wording import worded
from engine.store import Result, Store, SweepRecord
from engine.store import trials as stored
from engine.store.executions import PREFIX
from engine.store.records import Source


class Reread(NamedTuple):
    result: Result
    curve: Curve
    original: Result


def readings_of(record: SweepRecord) -> list[dict[str, Any]]:
    """How its trials have been read, each way once."""
    found = list(record.readings)
    for cell in record.cells:
        command = Command.of(cell.reference)
        metrics = command and {"source": command.source, "patterns": command.patterns}
        way = {"metrics": command and metrics | command.answers, "select": cell.select}  # type: ignore[operator]
        found.append(way | {"objective": cell.objective and list(cell.objective)})
    return list({digest(way): way for way in found}.values())


def digests_like(recipe: Recipe, ways: Iterable[dict[str, Any]]) -> list[str]:
    """Of the recipes that train as this one does, and are read in one of those ways."""
    training = {part: value for part, value in recipe.identity.items() if part not in READING}
    configs, command = [training["config"]], recipe.method.command
    if "select" in recipe.keyed and not command and not _reads_select(recipe):
        configs = [training["config"] | {"select": rule} for rule in (LAST, BEST)]
    found: list[str] = []
    for way in (way for way in ways if bool(way["metrics"]) == bool(command)):
        theirs = way["metrics"] and Command([], **way["metrics"])
        parts = reading_parts(
            theirs, way["objective"] and Objective(*way["objective"]), way["select"]
        )
        for identity in (training | {"config": config} | parts for config in configs):
            found += map(digest, (identity, *earlier_identities(identity)))
    return [one for one in dict.fromkeys(found) if one != recipe.digest]


def _reads_select(recipe: Recipe) -> bool:
    """The built-in methods' weights do not depend on it."""
    files = () if recipe.method.is_built_in else code_files(recipe.method.file)
    return any(re.search(rb"\.select\b(?!\()", file.read_bytes()) for file in files)


def source_of(recipe: Recipe, seed: int) -> str:
    """Of a command's metrics, from its working folder."""
    command = recipe.method.command
    assert command
    places = {"dir": Path(), "config": "config.yaml", "seed": seed}
    return str(Path(command.filled([command.source], recipe.config, places)[0]))


def fields_of(reading: Reading, recipe: Recipe) -> dict[str, Any]:
    """Those of a command's result that come from reading."""
    command = recipe.method.command
    assert command
    return {
        "metrics": reading.metrics,
        "steps": len(reading.curve),
        "scored_steps": reading.steps,
        "chosen_step": reading.chosen_step,
        "late": reading.late,
        "last": last_values(reading.curve) if recipe.best_by else None,
        "sources": {
            name: Source(step=step, file=where.file, line=where.line, text=where.text)
            for name, (step, where) in reading.sources.items()
        },
        "doubts": {n: worded(d, command, recipe.objective) for n, d in reading.doubts.items()},
    }


def fields_of_curve(curve: Curve, recipe: Recipe) -> dict[str, Any]:
    """The same for a method that has reported its steps."""
    metrics, chosen = recipe.selection.result(curve, recipe.objective)
    doubts, own = {}, curve[chosen] if recipe.best_by and chosen is not None else metrics
    if recipe.objective and recipe.select != LAST and chosen is None:
        doubts[WHOLE] = recipe.objective.unreported(recipe.method.name, last_values(curve))
    return {
        "metrics": metrics,
        "steps": len(curve),
        "chosen_step": chosen,
        "late": [name for name in metrics if name not in own],
        "last": last_values(curve) if recipe.best_by else None,
        "doubts": doubts,
    }


@contextmanager
def record_of(store: Store, result: Result) -> Iterator[Record]:
    """With the files that were kept beside it."""
    with ExitStack() as stack:
        if file := result.files.get(stored.PRINTED):
            path = stack.enter_context(stored.local_copy(store, result.key, file.name, file.size))
            record = Record.in_archive(stack.enter_context(zipfile.ZipFile(path)))
        else:
            texts, resumes = printed_in_logs(store, result)
            record = Record(
                {name: partial(io.BytesIO, text) for name, text in texts.items()}, resumes
            )

        def opened(name: str) -> Any:
            kept = result.kept[name]
            copy = stack.enter_context(stored.local_copy(store, result.key, kept.name, kept.size))
            return copy.open("rb")

        kept = {FILES + name: partial(opened, name) for name in sorted(result.kept)}
        yield replace(record, parts={**record.parts, **(kept | dict(record.parts))})


def about_missing(store: Store, result: Result, recipe: Recipe, name: str) -> str:
    """The lines of a command that hold a name which was not read, and how to read them."""
    command, source = recipe.method.command, source_of(recipe, result.seed)
    assert command
    with record_of(store, result) as record:
        _, reader = read(record, source, command, recipe.objective, recipe.selection)
        return worded(missing(record, source, command, name, reader), command, recipe.objective)


def reread(
    store: Store, original: Result, recipe: Recipe, key: str, needs_weights: bool
) -> Reread | None:
    """None if that takes training. Nothing is written."""
    if needs_weights and original.freed_weights:
        return None
    with suppress(stored.Damaged, zipfile.BadZipFile, FileNotFoundError):
        old = stored.read_curve(store, original)
        found = _of_command(store, original, recipe, old) if recipe.method.command else None
        if found is None and recipe.method.command:
            return None
        curve, fields = found or (old, fields_of_curve(old, recipe))
        metric = recipe.objective.metric if recipe.objective else ""
        if not all(math.isfinite(step.get(metric, 0)) for step in curve):
            return None
        files = {role: file for role, file in original.files.items() if role != "curve"}
        if not recipe.method.command and fields["chosen_step"] != original.chosen_step:
            # Such a method may have scored, or given its outputs for, only the step that it chose.
            is_partial = original.metrics.keys() - fields["metrics"].keys()
            if recipe.method.is_built_in:  # they are of the other step, and worth no training
                files.pop(f"output/{TEST_SCORES}", None)
            has_outputs = any(role.startswith("output/") for role in files)
            if "select" in recipe.keyed and (is_partial or has_outputs) and not fields["doubts"]:
                return None
            if files.pop("weights", None):
                if needs_weights:
                    return None
                fields["freed_weights"] = True
        fields |= {
            "key": key,
            "attempt": uuid.uuid4().hex[:12],
            "identity": recipe.identity,
            "config": recipe.settings,
            "files": files,
            "code": recipe.code,
            "trained_as": original.trained_as or original.key,
        }
        return Reread(original.model_copy(update={"pauses": {}} | fields), curve, original)
    return None


def _of_command(
    store: Store, original: Result, recipe: Recipe, old: Curve
) -> tuple[Curve, dict[str, Any]] | None:
    command, objective = recipe.method.command, recipe.objective
    assert command
    source = source_of(recipe, original.seed)
    with record_of(store, original) as record:
        is_same = original.identity["metrics"] == recipe.identity["metrics"]
        if not record.names_of(source) and not (is_same and stored.PRINTED in original.files):
            is_readable = is_same and not command.answers
            return (old, fields_of_curve(old, recipe)) if is_readable else None
        reading, _ = read(record, source, command, objective, recipe.selection)
    if original.pruned and objective and WHOLE not in reading.doubts:
        then, now = ([step.get(objective.metric) for step in c] for c in (old, reading.curve))
        if then == now[: len(then)]:
            return old, fields_of_curve(old, recipe) | {"pauses": original.pauses}
    return reading.curve, fields_of(reading, recipe)


def store_reread(store: Store, found: Reread) -> Result:
    result, source = found.result, f"trials/{found.original.key}"
    names = [file.name for file in result.files.values()] + [f.name for f in result.kept.values()]
    names += (e.base_name for e in store.entries(source) if e.base_name.startswith(PREFIX))
    store.each(lambda name: store.copy(f"{source}/{name}", f"trials/{result.key}/{name}"), names)
    return stored.write_result(store, result, found.curve, {}, None)
