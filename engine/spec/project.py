"""A spec's `project:` and `declare:`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from engine.spec.kinds import Part

Paths = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class ProjectOptions(Part):
    """Which files trials run from, and what becomes of those that they write.

    ```yaml
    project:
      shared: [cache]
      private: [outputs]
      include: [local.yaml]
      keep: ["*.png"]
    ```

    A sweep stores a snapshot of the project, and each trial works in its own copy of that. So you
    can edit while it runs. The snapshot holds up to 10,000 files and 50 MB. It leaves out hidden
    and git-ignored files, files over 2 MB that are not Python, virtual environments, stores, the
    data root and cluster files. On your machine, a trial can still read those.

    **A finished trial is reused,** by any sweep on the same store, while all of these are as they
    were:

    - Its method, settings, seed, `env`, upstream trials and a command's number of workers. These
      make its key.
    - The contents of each setting of type `engine.DataPath`.
    - The files that it read, listed or looked for, by their contents. Comments in Python, YAML and
      TOML do not count, and docstrings do. Past 20 MB, or 200 files outside the snapshot, size and
      time stand for contents.
    - The environment variables that Python or numerical libraries read, or all if another program
      ran. Those of a login, a terminal or a scheduler never count.
    - The versions of Python and of the libraries that it used.

    Change a file back, and the earlier results return. If a change would retrain over ten minutes
    of work, the sweep stops and asks for `--same-results` or `--rerun`.

    The kernel tells what was read. That needs Linux 5.5 and a free seccomp listener, which macOS
    and WSL 2 lack, and it cannot follow setuid programs or containers. There, and with
    `ENGINE_GUARD=off`, any change in the project or to a path in the settings retrains. Nothing
    watches the network, the clock or the system's own files: after such a change, use `--rerun`.

    The sweep stops with a doubt, and exit code 2, if a trial reads what another wrote, overwrites a
    file that it read from before, or would change a file of yours that it has no copy of. It prints
    the `shared`, `private` or `include` that answers it. Results in doubt enter no table.
    """

    root: str | None = None
    """The project's folder, from this file's. By default the git root, or the launch folder."""
    shared: Paths | None = None
    """Paths, from the root, that all trials read and write. With "." they run in place.

    What a trial reads there counts for its reuse, unless it wrote that itself. Hidden folders of
    your home, such as model caches, are shared without asking.
    """
    private: Paths | None = None
    """Files and folders, from the root, that each trial starts with empty."""
    include: Paths | None = None
    """Hidden, ignored or large files that the snapshot needs, as patterns of .gitignore.

    Each trial starts from a copy of them. Only so do such files reach a cluster.
    """
    keep: Paths | None = None
    """Which of the files that a table trial wrote are stored, as such patterns. By default all."""


class Declaration(Part):
    """What the engine should know of one metric."""

    direction: Literal["maximize", "minimize"] | None = None
    """Which way is better. Tables mark a best value only for a metric that has one."""
    last: bool | None = None
    """Whether tables show its last value, even where another step is the result."""
    true_labels: bool | None = None
    """Whether it uses test data or hidden labels, so that nothing may be chosen by it.

    By default it does if `test` is a word of its name.
    """
