"""`outputs`: a table that each of a sweep's trials made, such as the rows that JoCoT rejected."""

from collections.abc import Sequence

import pyarrow as pa

from engine.api.lookup import cells_where
from engine.method import InputError, nearest
from engine.store import Snapshot, Store
from engine.store.trials import output_names, read_output


def output_table(snapshot: Snapshot, store: Store, name: str, where: Sequence[str]) -> pa.Table:
    """The finished table trials' rows, after the columns `cell` and `seed`."""
    parts, known = [], set()
    for cell in cells_where(snapshot.sweep.cells, where):
        for result in filter(None, map(snapshot.results.get, cell.keys or ())):
            known.update(tables := output_names(result, ".parquet"))
            if name in tables:
                rows = read_output(store, result, name)
                rows = rows.add_column(0, "seed", pa.repeat(result.seed, len(rows)))
                parts.append(rows.add_column(0, "cell", pa.repeat(cell.label, len(rows))))
    if not parts:
        raise InputError(f"no finished trial there output a table {name!r}. {nearest(name, known)}")
    try:
        return pa.concat_tables(parts, promote_options="permissive")
    except (pa.ArrowException, KeyError) as error:
        raise InputError(f"the cells' tables differ ({error}). Pick some with --where.") from None
