"""Setting up a trial's watch, and reading its journal."""

import marshal
import os
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.method.imports import ENGINE, library_folders
from engine.method.made import cache_folder, made_lists
from engine.method.shipped import on_this_node
from engine.store import Store
from engine.worker.startup import engine_watch

if TYPE_CHECKING:
    from engine.worker.folder import Folder

_PARTS = ("bin", "cuda", "include", "lib", "lib64", "libexec", "sbin", "share")
_SYSTEM = ("dev", "etc", "proc", "run", "sys", "var/run")
_SYSTEM_PARTS = [
    f"{top}{part}"
    for top in ("", "usr/", "usr/local/")
    for part in _PARTS
    if top or part != "share"
]
_MOUNTS = ("/dev/shm", "/run/media")
_STORES_OWN = ("code/", "drivers/", "live/", "logs/", "sweeps/", "trials/")
_CACHES = ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME", "TRITON_CACHE_DIR")
_SCRATCH = ("pymp-", "ray/", "torchinductor_", "torchelastic_", "engine-train-")


def watch_settings(folder: "Folder", store: Store, import_paths: list[str]) -> dict[str, Any]:
    """Libraries, the system's files and their caches do not count. All else does."""
    project, live = folder.project, on_this_node(folder.project.root)
    users = {str(live), str(folder.top), str(folder.cwd), str(ENGINE / "methods")}
    # As `pip install --target` leaves it, such a folder holds libraries too.
    installed = (p for p in import_paths if p not in users and next(Path(p).glob("*.dist-info"), 0))
    others = [
        *(f"/{name}" for name in (*_SYSTEM, *_SYSTEM_PARTS)),
        *filter(None, map(os.environ.get, _CACHES)),
        *installed,
        *(sys.prefix, sys.base_prefix, cache_folder(), folder.own),
    ]
    places = {f"{path}/": False for path in others if path != "/"}
    places |= {f"{tempfile.gettempdir()}/{start}": False for start in _SCRATCH}
    places |= {f"{Path.home()}/.": False} | dict.fromkeys(library_folders(), False)
    places |= {f"{store.folder}/{part}": False for part in _STORES_OWN if store.folder}
    places |= {f"{path}/": True for path in (*users, *_MOUNTS) if path != "/"}
    device = folder.top.stat().st_dev
    data_root = project.data_root or "\0"
    through_link = data_root.replace(project.root, str(folder.top), 1)
    return {
        "journal": str(folder.own / "journal"),
        "made": [str(file) for file in made_lists(project.makers)],
        "places": sorted(places.items(), key=lambda place: -len(place[0])),
        "links": {(device, entry.link) for entry in folder.entries.values() if entry.link},
        "live": f"{live.resolve()}/",
        "data": (f"{data_root}/", f"{through_link}/"),
        "keyed": (),
    }


def tell_children(settings: dict[str, Any]) -> None:
    """Python processes that this one starts then keep the same journal."""
    file = Path(settings["journal"]).with_name("settings")
    file.write_bytes(marshal.dumps(settings))
    startup = str(Path(engine_watch.__file__).parent)
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, dict.fromkeys([startup, *paths])))
    os.environ[engine_watch.SETTINGS] = str(file)


def entries_of(journal: Path, start: int = 0) -> tuple[list[tuple[str, int, str]], int]:
    """The whole entries from the offset `start` on, and the offset after them."""
    try:
        with journal.open("rb") as file:
            file.seek(start)
            content = file.read()
    except OSError:
        return [], start
    parts = (entry.partition(" ") for entry in os.fsdecode(content).split("\0")[:-1])
    return [(h[0], int(h[1:]), path) for h, _, path in parts], start + content.rfind(b"\0") + 1
