"""`report`: laying a stored sweep out afresh, and writing its figures."""

from collections.abc import Sequence
from pathlib import Path

from engine.method import InputError
from engine.spec import read_spec
from engine.spec.grid import Point, read_axis
from engine.spec.layout import VARIANT, check_layout, offer
from engine.spec.source import SpecError
from engine.store import Snapshot, Store
from engine.store.examples.saved import with_examples
from engine.store.sweeps import folder_of
from engine.tables.borrowing import borrow
from engine.tables.frame import Frame
from engine.tables.report import Report


def laid_out(
    snapshot: Snapshot,
    store: Store,
    sweep: str,
    profile: str | None = None,
    sets: Sequence[str] = (),
    metrics: Sequence[str] = (),
) -> Snapshot:
    """If `sweep` is a spec file, its `report:` as it is now replaces the stored one."""
    record = snapshot.sweep
    layout = record.spec.get("report", {})
    if Path(sweep).is_file():
        spec = read_spec(sweep, profile, sets)
        layout = spec.plain().get("report", {})
        variants = [Point(v, v, {}) for v in dict.fromkeys(c.variant for c in record.cells)]
        axes = {name: read_axis(name, node) for name, node in spec.grid.items()}
        if problems := check_layout(spec.report, {VARIANT: variants, **axes}, spec.cells_layer):
            raise SpecError(problems)
        record = record.model_copy(update={"borrowed": borrow(spec, store, record)})
        now = record.model_copy(update={"spec": record.spec | {"report": layout}})
        snapshot = snapshot.model_copy(update={"sweep": now})
        snapshot = with_examples(snapshot, store, folder_of(record.name))
    if metrics:
        reported = Frame(snapshot).reported
        for metric in (metric for metric in metrics if reported and metric not in reported):
            raise InputError(f"no finished trial reports {metric!r}. {offer(metric, reported)}")
        layout = layout | {"metrics": list(metrics), "curves": None}
        snapshot = snapshot.model_copy(update={"evaluations": []})  # or theirs would be added
    record = record.model_copy(update={"spec": record.spec | {"report": layout}})
    return snapshot.model_copy(update={"sweep": record})


def write_figures(snapshot: Snapshot, store: Store, folder: Path) -> list[str]:
    """Each figure as PDF and PNG, and their captions. Returns lines that say what was done."""
    from engine.tables.figures import drawings
    from engine.tables.notes import caveats

    report, notes = Report(snapshot), list[str]()
    found = list(drawings(report, store, notes))
    if not found:
        return [*notes, "There is no figure to draw."]
    captions = [f"{drawing.name}: {drawing.caption}" for drawing in found]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for drawing in found:
            for suffix, content in zip(("pdf", "png"), drawing.files("pdf", "png"), strict=True):
                (folder / f"{drawing.name}.{suffix}").write_bytes(content)
        text = "\n".join([*captions, *caveats(snapshot.sweep, snapshot.sweep.cells), ""])
        (folder / "captions.txt").write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write figures to {folder}: {error.strerror}.") from None
    names = ", ".join(drawing.name for drawing in found)
    return [*notes, f"Wrote to {folder}, as PDF and PNG, with captions.txt: {names}"]
