"""`report.rows_from`: a copy of each tag's results, which the sweep's record then carries."""

from engine.spec.layout import Layout, offer
from engine.spec.overlay import Spec
from engine.spec.source import Node
from engine.store import Snapshot, Store, SweepRecord
from engine.store.records import BorrowedCell, BorrowedTable
from engine.store.tags import read_tag, tag_names
from engine.tables.entries import cells_of
from engine.tables.frame import Frame
from engine.tables.notes import caveats, protocol_of


def borrow(spec: Spec, store: Store, previous: SweepRecord | None) -> dict[str, BorrowedTable]:
    """A tag that has gone, as from an export, is served by the copy in `previous`."""
    pooled = Layout.model_validate(spec.plain().get("report", {})).replicates or ()
    axes = {axis for axis in spec.grid if axis not in pooled}
    tables = {}
    for node in spec.report.get("rows_from", Node(None)).items():
        name = node.text
        if tag := read_tag(store, name):
            table = _copy(tag.snapshot)
        elif previous and name in previous.borrowed:
            table = previous.borrowed[name]
        else:
            known = tag_names(store)
            hint = offer(name, known) if known else "Make one with `engine tag SWEEP TAG`."
            raise node.error(f"report.rows_from: there is no tag {name!r} in {store}. {hint}")
        if (theirs := set(table.cells[0].grid)) != axes:
            one, other = (", ".join(sorted(names)) or "none" for names in (theirs, axes))
            raise node.error(
                f"report.rows_from: the axes of {name} ({one}) are not this table's ({other}). "
                "Give its figures under report.quoted."
            )
        tables[name] = table
    return tables


def _copy(snapshot: Snapshot) -> BorrowedTable:
    frame, sweep = Frame(snapshot), snapshot.sweep
    entries = {metric: cells_of(frame, metric) for metric in frame.reported}
    cells = [
        BorrowedCell(
            variant=cell.variant,
            grid={axis: cell.grid[axis] for axis in frame.axes},
            runs={metric: found[at].runs for metric, found in entries.items() if found[at].runs},
        )
        for at, cell in frame.cells.items()
    ]
    return BorrowedTable(
        seeds=sweep.seeds,
        cells=cells,
        protocol=protocol_of(sweep),
        caveats=caveats(sweep, sweep.cells),
    )
