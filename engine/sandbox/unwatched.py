"""Without the kernel, a trial may have read all of the project, and all that its settings name."""

import os
import re
from collections.abc import Collection
from contextlib import suppress

from engine.method.made import Made
from engine.project import fingerprints as prints
from engine.project.changes import inputs_of
from engine.project.survey import is_no_project
from engine.sandbox.areas import Area
from engine.sandbox.outside import Outside
from engine.sandbox.reads import Seen
from engine.sandbox.view import View, absolute


class Unwatched:
    def __init__(self, view: View, outside: Outside, seen: Seen) -> None:
        self._view, self._folder, self._project = view, view.folder, view.folder.project
        self._outside, self._seen = outside, seen
        self._trees: dict[str, dict[str, str]] = {}

    def take_all_as_read(self, named: Collection[str]) -> None:
        project, folder = self._project, self._folder
        for path, fingerprint in inputs_of(project).items():
            self._seen.put(f"{project.root}/{path}", False, fingerprint)
        linked = (folder.live / link for link in project.linked if "/." not in f"/{link}")
        paths = [str(path) for path in linked if not is_no_project(path)]
        for text in named:
            with suppress(ValueError):
                text = re.sub(r"[^/]*[*?[{%].*", "", text) or text  # a pattern's folder
                path = absolute("", os.path.join(folder.cwd, os.path.expanduser(text)))
                is_around = self._view.top.startswith(f"{path.rstrip('/')}/")
                paths += [path] * (os.path.exists(path) and not is_around)
        ours = Made(project.makers)
        for path in dict.fromkeys(paths):
            real = os.path.realpath(path)
            area = self._view.areas.of(real)[0]
            is_keyed = f"{real}/".startswith(self._view.keyed)
            if not (
                real.startswith(self._view.top) or is_keyed or area in (Area.SYSTEM, Area.LIBRARY)
            ):
                files = prints.files_under(real)
                self._seen.files[self._view.users(path, real), False] = prints.tree(
                    real, files, ours
                )
                if os.path.relpath(real, self._view.live) not in folder.folders:
                    self._trees[real] = files
                    self._outside.take_as_read(files if area is not Area.SHARED else ())

    def take_news_as_written(self) -> None:
        for real, before in self._trees.items():
            now = self._trees[real] = prints.files_under(real)
            self._outside.take_as_written(file for file in now if now[file] != before.get(file))
