"""`trials` and `files`: a sweep's finished trials, and what they left."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.filesize import decimal

from engine.api.lookup import cells_where, require_seed
from engine.method import InputError
from engine.store import CellRecord, Result, Snapshot, Store
from engine.store.finished import Trial
from engine.store.trial_files import copy_out, files_of, with_weights
from engine.tables.numbers import counted


def finished_trials(
    snapshot: Snapshot, store: Store, where: Sequence[str] = (), seed: int | None = None
) -> list[Trial]:
    """The table's, by cell and then by seed."""
    return [Trial(store, cell, result) for cell, result in _finished(snapshot, where, seed)]


def list_or_copy(
    snapshot: Snapshot, store: Store, where: Sequence[str], seed: int | None, folder: Path | None
) -> str:
    """Each file is named `CELL/seed-N/PATH`."""
    if not (finished := list(_finished(snapshot, where, seed))):
        raise InputError(f"none of those trials of {snapshot.sweep.name} has finished.")
    places, files = _folder_names(snapshot.sweep.cells), []
    listed = store.each(lambda pair: with_weights(pair[1], files_of(store, pair[1])), finished)
    for (cell, result), own in zip(finished, listed, strict=True):
        files.append({f"{places[cell.id]}/seed-{result.seed}/{k}": v for k, v in own.items()})
    sizes = {name: file.size for own in files for name, file in own.items()}
    is_freed = any(result.freed_weights or result.freed_files for _, result in finished)
    freed = ["`engine store clean --weights` has freed some of their files."] * is_freed
    if not sizes:
        return "\n".join(freed) or "Those trials wrote no files, and reported no state or weights."
    if folder is None:
        return "\n".join([*(f"{decimal(n):>10}  {name}" for name, n in sizes.items()), *freed])
    try:
        for own in files:
            copy_out(store, own, folder)
    except OSError as error:
        raise InputError(f"cannot write to {error.filename or folder}: {error.strerror}.") from None
    amount = f"{counted(len(sizes), 'file')} ({decimal(sum(sizes.values()))})"
    return "\n".join([f"Copied {amount} to {folder}.", *freed])


def _finished(
    snapshot: Snapshot, where: Sequence[str], seed: int | None
) -> Iterator[tuple[CellRecord, Result]]:
    require_seed(snapshot, seed)
    for cell in cells_where(snapshot.sweep.cells, where):
        for result in filter(None, map(snapshot.results.get, cell.keys or ())):
            if seed in (None, result.seed):
                yield cell, result


def _folder_names(cells: Sequence[CellRecord]) -> dict[str, str]:
    """Such as `w-o_C-U_noise.rate=0.4`: plain to a shell, and distinct even without case."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for cell in cells:
        words = re.sub(r"[^\w.=+-]", "-", re.sub(r",? ", "_", cell.label))
        name = stem = words.lstrip(".-").encode()[:200].decode(errors="ignore") or "cell"
        number = 1
        while name.casefold() in taken:
            name = f"{stem}_{(number := number + 1)}"
        names[cell.id] = name
        taken.add(name.casefold())
    return names
