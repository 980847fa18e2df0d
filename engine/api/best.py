"""`best`: a sweep's best configs, as a spec that runs them."""

import itertools
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from engine.api.lookup import cells_where
from engine.method import InputError
from engine.method.command import Command
from engine.method.template import joined
from engine.spec.ablation import Ablation, label_of
from engine.spec.writer import spec_text
from engine.store import CellRecord, Snapshot, Store
from engine.store.files import redact
from engine.tables.winners import Winner, axis_winners, front_winners, search_winners

_ABSENT = object()
_CARRIED = (
    "maximize",
    "minimize",
    "select",
    "python",
    "stages",
    "base_config",
    "constants",
    "length",
    "starts_at",
    "resources",
    "declare",
    "env",
    "pass_env",
    "log_models",
)


def best_spec(
    snapshot: Snapshot,
    store: Store,
    where: Sequence[str],
    over: str | None,
    run: str | None,
    file: Path | None,
    front: bool = False,
) -> str:
    """`file` is where the text will go, since a spec names a method's file relative to itself."""
    sweep = snapshot.sweep
    for option, value in (("--run", run), ("--over", over)):
        if value is not None and not value.strip():
            raise InputError(f"{option} is empty. Give it a value, or leave it out.")
    if run and (over or where):
        raise InputError("--run names one config, so it goes without --over and --where.")
    if front and (over or run):
        raise InputError("--front goes without --over and --run.")
    if run:
        winners = [_run_winner(snapshot, store, run)]
        axes: list[str] = []
    else:
        cells = cells_where(sweep.cells, where)
        pick = front_winners if front else search_winners
        winners = axis_winners(snapshot, cells, over) if over else pick(snapshot, cells)
        axes = [axis for axis in cells[0].grid if axis != over]
    spec, sources = _spec(snapshot, winners, axes, file.parent if file else Path())
    if front:
        spec["name"] = f"{sweep.name}-front"
    what = "A config picked from" if run else "The best configs of"
    heading = f"{what} {sweep.name}, which was run by:\n  {sweep.command}"
    if not sources:
        heading += "".join(f"\n{winner.source}" for winner in winners if winner.source)
    return spec_text(spec, heading, sources)


def _run_winner(snapshot: Snapshot, store: Store, run_id: str) -> Winner:
    from engine.tracking.database import tracking_uri
    from engine.tracking.reading import find_run

    uri = tracking_uri(store)
    try:
        run = find_run(uri, run_id)
    except Exception as error:
        raise InputError(redact(f"--run {run_id}: MLflow at {uri} says: {error}")) from None
    if run.sweep != snapshot.sweep.name:
        raise InputError(f"--run {run_id} is a run of {run.sweep}, not of {snapshot.sweep.name}.")
    tags = run.tags
    cell = next((cell for cell in snapshot.sweep.cells if cell.id == tags.get("cell")), None)
    if cell is None or tags.get("settings") == "null" or run.method != cell.method:
        raise InputError(
            f"--run {run_id} ({run.name}) is not a trial of one of the sweep's cells, or "
            "a cell whose config is settled."
        )
    return Winner(cell, json.loads(tags["settings"]), f"MLflow run {run_id}: {run.name}")


def _spec(
    snapshot: Snapshot, winners: Sequence[Winner], axes: Sequence[str], folder: Path
) -> tuple[dict[str, Any], list[str]]:
    """The sweep's own layout, cut down to the winners, and overrides for what else they set."""
    sweep, original = snapshot.sweep, snapshot.sweep.spec
    winners = [Winner(cell, cell.own | settings, source) for cell, settings, source in winners]
    grid = {axis: _axis(axis, original["grid"][axis], winners, folder) for axis in axes}
    grid = {axis: values for axis, values in grid.items() if values}
    on_grid = {key for axis, values in grid.items() for key in _keys(axis, values)}
    config = _common(winners, on_grid) if len(winners) == 1 else _given(original, winners, on_grid)
    method = _naming(winners[0].cell, folder)
    variants: dict[str, dict[str, Any]] = {}
    designed = _designed(original, winners)
    for label in dict.fromkeys(winner.cell.variant for winner in winners):
        own = [winner for winner in winners if winner.cell.variant == label]
        given = _dotted(original.get("variants", {}).get(label) or {})
        for name in designed.get(label, ()):
            given |= _dotted(original["ablate"]["components"][name])
        variants[label] = {key: value for key, value in given.items() if _is_set(key, own)}
        if on_grid.isdisjoint({"method", "command"} - {*own[0].settings}) and (
            (naming := _naming(own[0].cell, folder)) != method
        ):
            unset = {
                "resume": None,
                "metrics": dict.fromkeys(("from", "pattern", "choose", "runs", "accept")),
            }
            is_relative = "command" in naming and method.keys() & unset
            variants[label] = naming | variants[label]
            if is_relative:
                variants[label] = _dotted(unset) | _dotted(variants[label])

    overrides, sources = [], []
    for cell, settings, source in winners:
        base = config | variants[cell.variant]
        rest = {k: v for k, v in settings.items() if k not in on_grid and base.get(k, _ABSENT) != v}
        if rest or (source and len(winners) > 1):
            overrides.append({"where": _position(cell, grid), "config": rest})
            sources.append(source)
    for override in original.get("overrides", []):
        cells = [w.cell for w in winners if override.get("resources") and _is_at(override, w.cell)]
        overrides += [
            {"where": _position(c, grid), "resources": override["resources"]} for c in cells
        ]
        sources += [""] * len(cells) if sources else []
    seeds = original.get("seeds", 1)
    present = [_position(winner.cell, grid) for winner in winners]
    everywhere = (
        dict(zip(("variant", *grid), point, strict=True))
        for point in itertools.product(variants, *grid.values())
    )
    spec = {
        "name": f"{sweep.name}-final",
        **method,
        "config": config,
        "ablate": designed and original["ablate"],
        "variants": {label: keys for label, keys in variants.items() if label not in designed},
        "baseline": original.get("baseline") in variants and original["baseline"],
        "grid": grid,
        "exclude": [position for position in everywhere if position not in present],
        "overrides": overrides,
        **{key: original.get(key) for key in _CARRIED},
        "seeds": seeds["min"] if isinstance(seeds, dict) and len(variants) < 2 else seeds,
        "report": len(winners) == len(sweep.cells)
        and len(grid) == len(sweep.cells[0].grid)
        and original.get("report"),
    }
    spec = {key: value for key, value in spec.items() if value}
    if (project := original.get("project")) is not None:
        root = (
            {"root": os.path.relpath(sweep.root, folder.resolve())}
            if project.get("root") and sweep.root
            else {}
        )
        spec["project"] = project | root
    return spec, sources


def _designed(spec: Mapping[str, Any], winners: Sequence[Winner]) -> dict[str, tuple[str, ...]]:
    """What each of `ablate`'s variants lacks, if that key can be carried over as it is."""
    ablation = Ablation.model_validate(spec.get("ablate", {}))
    designed = {label_of(removed): removed for removed in ablation.removals()}
    is_whole = designed.keys() <= {winner.cell.variant for winner in winners}
    names_files = any("method" in settings for settings in ablation.components.values())
    return designed if ablation.components and is_whole and not names_files else {}


def _axis(axis: str, given: Any, winners: Sequence[Winner], folder: Path) -> Any:
    """The part of an axis that the winners lie on, without keys that none of their methods has."""
    values: list[Any] = []
    for winner in winners:
        if winner.cell.grid[axis] not in values:
            values.append(winner.cell.grid[axis])
    if not isinstance(given, dict):
        known = axis in ("method", "command") or any(
            _is_set(key, winners) for key in _keys(axis, values)
        )
        return values if known else None
    bundles = {}
    for label in values:
        own = [winner for winner in winners if winner.cell.grid[axis] == label]
        bundle = _dotted(given[label] or {})
        bundles[label] = {key: value for key, value in bundle.items() if _is_set(key, own)}
        if bundle.keys() & {"method", "command"} - bundles[label].keys():
            bundles[label] |= _naming(own[0].cell, folder)
    return bundles


def _keys(axis: str, values: Any) -> set[str]:
    bundles = values.values() if isinstance(values, dict) else ({axis: value} for value in values)
    return {key for bundle in bundles for key in _dotted(bundle)}


def _common(winners: Sequence[Winner], on_grid: set[str]) -> dict[str, Any]:
    apart = on_grid.union(winners[0].cell.own)
    return {key: value for key, value in winners[0].settings.items() if key not in apart}


def _given(spec: Mapping[str, Any], winners: Sequence[Winner], on_grid: set[str]) -> dict[str, Any]:
    config = spec.get("config", {})
    return {k: v for k, v in config.items() if k not in on_grid and _is_set(k, winners)}


def _is_set(key: str, winners: Sequence[Winner]) -> bool:
    return any(key in winner.settings for winner in winners)


def _position(cell: CellRecord, grid: Mapping[str, Any]) -> dict[str, Any]:
    return {"variant": cell.variant, **{axis: cell.grid[axis] for axis in grid}}


def _dotted(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        nested = isinstance(value, dict) and value
        flat |= _dotted(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


def _is_at(override: Mapping[str, Any], cell: CellRecord) -> bool:
    position = _dotted({"variant": cell.variant, **cell.grid}) | {"variant": cell.variant}
    return all(
        str(position.get(axis)) in map(str, [wanted, *(wanted if isinstance(wanted, list) else ())])
        for axis, wanted in _dotted(override["where"]).items()
    )


def _naming(cell: CellRecord, folder: Path) -> dict[str, Any]:
    """The keys that name its method or its command."""
    if command := Command.of(cell.reference):
        naming = {"command": command.text, "metrics": command.reading}
        naming = {key: value for key, value in naming.items() if value}
        return naming | ({} if command.resume is None else {"resume": joined(command.resume)})
    place, _, function = cell.reference.rpartition(":")
    if place.endswith(".py"):
        return {"method": f"{os.path.relpath(place, folder.resolve())}:{function}"}
    return {"method": cell.reference}
