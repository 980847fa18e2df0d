"""What a path outside a trial's folder is to the trial."""

import os
import re
import sys
import tempfile
from collections.abc import Sequence
from enum import Enum, auto
from pathlib import Path

from engine.method.imports import ENGINE, library_folders
from engine.method.made import cache_folder
from engine.method.shipped import on_this_node
from engine.project.libraries import holds_libraries
from engine.sandbox.folder import Folder


class Area(Enum):
    SYSTEM = auto()
    """The machine's and engine's own files, credentials and scratch. They do not count."""
    LIBRARY = auto()
    CACHE = auto()
    """A hidden folder of the home, or one that a variable names as a cache. All share it."""
    SHARED = auto()
    DATA = auto()
    """The data root, or where a link of the project leads. Trials may add to it."""
    LARGE = auto()
    """A folder of the project that is too large to copy. Trials may only read it."""
    OTHER = auto()


_PARTS = ("bin", "cuda", "include", "lib", "lib64", "libexec", "sbin", "share")
_SYSTEM = (
    *(f"/{name}/" for name in ("dev", "etc", "proc", "run", "sys", "var/run", "var/cache")),
    *(f"{top}{part}/" for top in ("/", "/usr/", "/usr/local/") for part in _PARTS),
    *("/usr/local/cuda-", "/dev/shm/torch_", "/dev/shm/sem.", "/dev/shm/psm_", "/dev/shm/nccl"),
)
_MOUNTS = ("/dev/shm", "/run/media", "/share")
_OF_THE_LOGIN = (
    *(".aws", ".azure", ".config/gcloud", ".config/git", ".config/wandb", ".gitconfig", ".kube"),
    *(".netrc", ".nv", ".ray", ".ssh", ".cache/huggingface/token", ".cache/matplotlib"),
)
_CACHES = (
    *("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "TRANSFORMERS_CACHE"),
    *("TORCH_HOME", "TORCH_EXTENSIONS_DIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"),
)
_SCRATCH = (
    "pymp-",
    "ray/",
    "torchinductor_",
    "torchelastic_",
    "engine-train-",
    "engine-files-",
    "engine-watch-",
)
_OF_ANY_PYTHON = (
    (re.compile(r"/(site|dist)-packages/"), Area.LIBRARY),
    (re.compile(r"/lib(64)?/python\d\.\d+t?/"), Area.SYSTEM),
)
_NOWHERE = "", Area.OTHER


class Areas:
    def __init__(self, folder: Folder, import_paths: Sequence[str]) -> None:
        project, live = folder.project, on_this_node(folder.project.root)
        users = {str(live), str(folder.top), str(folder.cwd), os.path.realpath(live)}
        home = os.path.realpath(Path.home())

        def real(path: object) -> str:
            return f"{os.path.realpath(str(path)).rstrip('/')}/"

        found = {f"{home}/.": Area.CACHE}
        found |= {real(path): Area.CACHE for path in map(os.environ.get, _CACHES) if path}
        own = (sys.prefix, sys.base_prefix, cache_folder(), folder.own, *library_folders())
        found |= dict.fromkeys([*_SYSTEM, *map(real, own)], Area.SYSTEM)
        found |= {f"{home}/{start}": Area.SYSTEM for start in _OF_THE_LOGIN}
        found |= {real(tempfile.gettempdir()) + start: Area.SYSTEM for start in _SCRATCH}
        stores = (Path(part) for part in project.unlisted)
        found |= {real(p): Area.SYSTEM for p in stores if str(p.parent) in project.unlisted}
        found |= dict.fromkeys(map(real, [*users, *_MOUNTS, ENGINE / "methods"]), Area.OTHER)
        self.own_libraries = {
            real(p) for p in import_paths if p not in users and holds_libraries(p)
        }
        found |= dict.fromkeys(self.own_libraries, Area.LIBRARY)
        links = (live / path for path in folder.linked if (live / path).is_symlink())
        self.links_out = {
            real(link): str(link)
            for link in links
            if not link.resolve().is_relative_to(live.resolve())
        }
        """Where the user's own links to folders lead, each with its link."""
        found |= {start: Area.DATA for start in self.links_out if start not in found}
        found |= {real(live / path): Area.LARGE for path in project.large}
        if project.data_root and Path(project.data_root).is_relative_to(live):
            found[real(project.data_root)] = Area.DATA
        found |= {real(on_this_node(path)): Area.SHARED for path in project.shared}
        found |= {real(path): Area.SHARED for path in project.shared}
        found.pop("/", None)
        self._starts = sorted(found.items(), key=lambda area: -len(area[0]))
        self._first = re.compile("|".join(f"({re.escape(start)})" for start, _ in self._starts))

    def of(self, real: str) -> tuple[Area, str]:
        """Of a path without links, and the folder that makes it so."""
        found = self._first.match(f"{real}/")
        start, area = self._starts[found.lastindex - 1] if found and found.lastindex else _NOWHERE
        for part, kind in _OF_ANY_PYTHON:
            if (found := part.search(f"{real}/")) and found.end() > len(start):
                return kind, f"{real}/"[: found.end()]
        return area, start
