"""A trial's own `.git`: the user's history, with refs and an index that move nothing of theirs."""

import shutil
from pathlib import Path

from engine.project.survey import entries_under, git

_NOT_COPIED = {"objects", "lfs", "modules", "worktrees", "commondir", "gitdir", "index.lock"}


class Repository:
    def __init__(self, work_tree: Path, folder: Path) -> None:
        """`folder` stands for the `.git` of `work_tree`, which may be a submodule or a worktree."""
        self.folder, self._first = folder, folder.with_suffix(".first")
        found = git(work_tree, "rev-parse", "--git-common-dir", "--git-dir")
        common, own = (work_tree / line for line in (found or ".git\n.git").splitlines())
        (self._first / "objects/info").mkdir(parents=True)
        (self._first / "objects/info/alternates").write_bytes(bytes(common.resolve() / "objects"))
        if (common / "lfs").is_dir():  # like objects, its files are only ever added
            (self._first / "lfs").symlink_to((common / "lfs").resolve())
        for source in dict.fromkeys(filter(Path.is_dir, (common, own))):
            for entry in (entry for entry in source.iterdir() if entry.name not in _NOT_COPIED):
                if entry.is_dir():
                    shutil.copytree(entry, self._first / entry.name, dirs_exist_ok=True)
                elif entry.is_file():
                    shutil.copy2(entry, self._first)
        for setting in (["--unset", "core.worktree"], ["core.bare", "false"]):
            git(self._first, "config", "--file", "config", *setting)
        self._state: object = None
        self.put_right()

    def put_right(self) -> None:
        if self._state != self._look():
            shutil.rmtree(self.folder, ignore_errors=True)
            shutil.copytree(self._first, self.folder, symlinks=True)
            self._state = self._look()

    def _look(self) -> dict[str, int]:
        entries = entries_under(str(self.folder))
        return {entry.path: entry.stat(follow_symlinks=False).st_mtime_ns for entry in entries}
