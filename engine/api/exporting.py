"""`export`: a sweep as one zip file, from which its table can be printed and trained again."""

import os
import shlex
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from engine.api.reporting import write_figures
from engine.method import InputError
from engine.project.changes import listed
from engine.spec.writer import spec_text
from engine.store import Result, Snapshot, Store, SweepRecord
from engine.store.code import FOLDER, CodeSnapshot, read_content, read_record
from engine.store.draws import path_of
from engine.store.examples.saved import save_examples
from engine.store.files import default_storage
from engine.store.metrics import with_evaluations
from engine.store.sweeps import folder_of, safe_name, write_evaluations, write_sweep
from engine.store.trials import Damaged, write_failure
from engine.tables import FORMATS, render
from engine.tables.effects import is_factorial
from engine.tables.frame import Frame

EXPORTED = "exported"

_GUIDE = """{name}, exported by engine.

{folder}/ holds its tables, its figures and the versions of its libraries. With those installed, in
the folder {launch}:

    engine report {quoted} --local
    {command} --local --rerun

The first prints the table from the results in runs/, and the second trains it again.
"""


def export(snapshot: Snapshot, store: Store, file: Path, weights: bool) -> list[str]:
    """Returns lines for the user."""
    if not snapshot.results:
        raise InputError(f"no trial of {snapshot.sweep.name} has finished: there is no table yet.")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        code = _write_code(snapshot.sweep, store, root)
        launch = root / ((snapshot.sweep.launch or ".") if code.files else ".")
        record = _with_spec(snapshot.sweep, code, root, launch)
        _write_store(snapshot, record, store, Store(str(default_storage(launch))), weights)
        _write_reports(snapshot.model_copy(update={"sweep": record}), store, root / EXPORTED)
        warnings = list(_warnings(snapshot.sweep, code))
        guide = _GUIDE.format(
            name=record.name,
            folder=EXPORTED,
            launch="that you unpacked" if launch == root else launch.relative_to(root),
            quoted=shlex.quote(record.name),
            command=record.command,
        )
        (root / EXPORTED / "README.txt").write_text("\n".join([guide, *warnings]), encoding="utf-8")
        _write_zip(root, file)
    return [*warnings, f"Wrote {file}. {EXPORTED}/README.txt in it has the commands."]


def _write_code(record: SweepRecord, store: Store, root: Path) -> CodeSnapshot:
    if record.snapshot is None:
        return CodeSnapshot()
    code = read_record(store, record.snapshot, CodeSnapshot)
    contents = store.each(
        lambda name: read_content(store, name), code.files.values() if code else ()
    )
    if code is None or None in contents:
        raise Damaged(f"{store} lacks the code of {record.name}. Run its sweep again to store it.")
    for path, content in zip(code.files, contents, strict=True):
        if not (file := root / path).resolve().is_relative_to(root.resolve()):
            raise Damaged(f"the code of {record.name} in {store} names a file outside it: {path}")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content or b"")
        file.chmod(0o755 if path in code.executable else 0o644)
    return code


def _with_spec(record: SweepRecord, code: CodeSnapshot, root: Path, launch: Path) -> SweepRecord:
    """The record as it will be there: no one's, and with a command whose spec is in the export."""
    spec, options = record.spec, shlex.split(record.command)[3:]
    if record.spec_files and all(path in code.files for path in record.spec_files):
        file = root / record.spec_files[0]
    else:
        file, options = launch / f"{safe_name(record.name)}.yaml", []
        places = {
            PurePosixPath(cell.reference).name: os.path.relpath(
                cell.reference, Path(record.root, record.launch or ".")
            )
            for cell in record.cells
            if record.root and code.files and ".py:" in cell.reference
        }
        spec = _relocated(spec, places)
        if "project" in spec:
            spec["project"] = spec["project"] | {"root": os.path.relpath(root, launch)}
        launch.mkdir(parents=True, exist_ok=True)
        file.write_text(spec_text(spec, f"The spec of: {record.command}"), encoding="utf-8")
    command = shlex.join(["engine", "sweep", os.path.relpath(file, launch), *options])
    return record.model_copy(
        update={"owner": "", "root": None, "spec": spec, "command": command, "flags": []}
    )


def _relocated(value: Any, places: dict[str, str]) -> Any:
    """A spec in which each `file.py:function` is as `places` has it, by the file's name."""
    if isinstance(value, dict):
        return {key: _relocated(part, places) for key, part in value.items()}
    if isinstance(value, list):
        return [_relocated(part, places) for part in value]
    return places.get(PurePosixPath(value).name, value) if isinstance(value, str) else value


def _write_store(
    snapshot: Snapshot, record: SweepRecord, store: Store, copy: Store, weights: bool
) -> None:
    def carry(path: str) -> bool:
        if (content := store.read(path)) is not None:
            copy.write(path, content)
        return content is not None

    def write(result: Result) -> None:
        folder = f"trials/{result.key}"
        wanted = {role: f for role, f in result.files.items() if weights or role != "weights"}
        files = {role: f for role, f in wanted.items() if carry(f"{folder}/{f.name}")}
        kept = {
            path: f for path, f in result.kept.items() if weights and carry(f"{folder}/{f.name}")
        }
        light = {
            "files": files,
            "kept": kept,
            "freed_weights": result.freed_weights
            or "weights" in result.files.keys() - files.keys(),
            "freed_files": [
                *result.freed_files,
                *(path for path in result.kept if path not in kept),
            ],
        }
        content = result.model_copy(update=light).model_dump_json().encode()
        copy.write(f"{folder}/{'pruned' if result.pruned else 'result'}.json", content)

    copy.create()
    ended = with_evaluations(snapshot, []).results | snapshot.pruned
    results = [result for key, result in ended.items() if key in record.trials]
    store.each(write, results)
    snapshots = {record.snapshot, *(result.snapshot for result in results if result.code)}
    named = {*snapshots, *(result.reads for result in results)}
    for code in (read_record(store, name, CodeSnapshot) for name in snapshots if name):
        named.update(code.files.values() if code else ())
    store.each(carry, [f"{FOLDER}/{name}" for name in named if name])
    searches = (cell.search for cell in record.cells if cell.search)
    store.each(carry, sorted({path_of(search.draws) for search in searches if search.draws}))
    for key, failure in snapshot.failures.items():
        write_failure(copy, key, failure)
    write_sweep(copy, record)
    save_examples(snapshot, copy, folder_of(record.name))
    if snapshot.evaluations:
        write_evaluations(copy, record.name, snapshot.evaluations)


def _write_reports(snapshot: Snapshot, store: Store, folder: Path) -> None:
    texts = {f"table.{kind}": render(snapshot, kind, store) for kind in FORMATS if kind != "html"}
    if is_factorial(Frame(snapshot)):
        texts |= {f"effects.{k}": render(snapshot, k, store, effects=True) for k in ("tex", "csv")}
    used = {
        f"{k}=={v}" for result in snapshot.results.values() for k, v in result.libraries.items()
    }
    texts["versions.txt"] = "\n".join(sorted(used))
    for evaluation in snapshot.evaluations:
        texts[f"eval/{evaluation.function.rpartition(':')[0]}"] = evaluation.source
    for name, text in texts.items():
        file = folder / name.replace("table.text", "table.txt")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text.removesuffix("\n") + "\n", encoding="utf-8")
    write_figures(snapshot, store, folder / "figures")


def _warnings(record: SweepRecord, code: CodeSnapshot) -> Iterator[str]:
    if record.snapshot is None and any(".py:" in cell.reference for cell in record.cells):
        yield (
            "Warning: the store has no snapshot of this sweep's code, so the export holds none. "
            "Add it yourself, or run the sweep again from its project's folder and export that."
        )
    if refs := sorted({ref for cell in record.cells if (ref := cell.own.get("code.ref"))}):
        yield f"Warning: to train again, the export needs your repository, for {listed(refs)}."
    if code.unstored:
        yield f"Left out, as large, ignored or cluster files: {listed(sorted(code.unstored))}."


def _write_zip(root: Path, file: Path) -> None:
    draft = file.with_name(f"{file.name}.part")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(root.rglob("*")):
                archive.write(path, path.relative_to(root))
        draft.replace(file)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise InputError(f"cannot write {file}: {error.strerror}.") from None
