"""`data check`: each data set of a spec, as its method reads it. And `data upload`."""

import os
import tempfile
from pathlib import Path

from engine.cluster.place import Place
from engine.driver.request import Request
from engine.method import Config, Description, InputError
from engine.method.config import hooks_of, sections
from engine.method.data import default_data_root, is_uri
from engine.spec import choose_cells
from engine.spec.settings import validate, within
from engine.store import Store
from engine.store.archives import pack
from engine.store.data import DataRoot


def describe_data(request: Request) -> dict[str, Description]:
    """By the settings that name each data set."""
    described: dict[str, Description] = {}
    seen = set()
    sweep = request.sweep()
    data = DataRoot(sweep.data_root)
    for cell in choose_cells(sweep.cells, request.where):
        for prefix, section in sections(validate(cell.method.config, cell.values({}), data.place)):
            if type(section).describe is Config.describe:
                continue
            if (identity := section.model_dump_json()) in seen:
                continue
            seen.add(identity)
            try:
                description = data.read(section, hooks_of(section).describe)
            except InputError as error:
                raise cell.located(within(prefix, error)) from None
            if description:
                given = (
                    f"{k}: {n.typed()}" for k, n in cell.settings.items() if k.startswith(prefix)
                )
                described[", ".join(given) or f"The default data of {cell.method.name}"] = (
                    description
                )
    if not described:
        raise InputError(
            f"{request.spec}: its methods have no Config.describe() to describe data with."
        )
    return described


def upload_data(folder: Path, to: str | None, place: Place) -> str:
    """Puts the folder in a bucket as one archive. Returns a sentence that says so."""
    root = to or (place.file and place.file.data) or default_data_root()
    if not is_uri(root):
        raise InputError(
            f"the data root {root} is not a bucket's URI. Give one with --to, such as "
            "s3://BUCKET/data, or as metadata.engine.data in the cluster's file."
        )
    folder = Path(os.path.abspath(folder))  # noqa: PTH100 - a link keeps its own name
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. An archive or a file is copied as it is.")
    bucket, name = Store(str(root)), f"{folder.name}.zip"
    bucket.info(name)  # a bucket that refuses does so before the long part
    with tempfile.TemporaryDirectory() as scratch:
        archive = Path(scratch, name)
        try:
            count = pack(folder, archive)
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"cannot pack {folder} in {scratch} ({error}). TMPDIR names another place."
            ) from None
        if not count:
            raise InputError(f"there are no files in {folder}.")
        bucket.upload(archive, name)
    return f"{name} in {bucket} now holds {folder.name} (files: {count:,})."
