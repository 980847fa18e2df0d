"""`engine sweep`."""

from typing import Annotated

from typer import Option

from engine.cli.ending import show_how_it_ends
from engine.cli.options import (
    Address,
    AsJson,
    Cluster,
    DataRoot,
    Inline,
    Local,
    Profile,
    Sets,
    SpecFile,
    Storage,
    Where,
    typed,
)


def sweep(
    spec: SpecFile,
    profile: Profile = None,
    sets: Sets = None,
    where: Where = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Prints the plan and trains nothing. It needs no data.")
    ] = False,
    as_json: AsJson = False,
    rerun: Annotated[
        bool,
        Option(
            "--rerun",
            help="Trains the chosen cells again, with what depends on them and the upstream trials "
            "that only they use. No table shows their old results meanwhile, and the plan "
            "names the other sweeps that this changes. If it is interrupted, the plain "
            "command finishes it and --same-results calls it off.",
        ),
    ] = False,
    same_results: Annotated[
        bool,
        Option(
            "--same-results",
            help="Keeps finished trials across a change that you know alters no result. The table "
            "says so.",
        ),
    ] = False,
    debug: Annotated[
        bool,
        Option(
            "--debug",
            help="Trains only the first missing trial, here and with your terminal, so that "
            "breakpoint() works and an error opens pdb.",
        ),
    ] = False,
    inline: Inline = False,
    probe: Annotated[
        bool, Option("--probe", help="Trains briefly where the plan's cost is unknown, to time it.")
    ] = False,
    detach: Annotated[
        bool,
        Option(
            "--detach",
            help="Returns once it has begun, and goes on after you log out. Where systemd ends "
            "your processes at logout, run `loginctl enable-linger` first.",
        ),
    ] = False,
    local: Local = False,
    cluster: Cluster = None,
    address: Address = None,
    storage: Storage = None,
    data_root: DataRoot = None,
) -> None:
    """Trains what a spec still needs, and prints its table.

    Example: engine sweep ablations/table3.yaml --profile demo

    Run the same command again to resume, to retry failed trials, or after adding seeds or variants.
    A finished trial is reused while all that it used is as it was, and the plan says why one is
    retrained. Trials run from a snapshot of the project, so you can edit meanwhile.

    It ends with the table, the verdicts, any warnings, a link to MLflow and the next command.
    `engine report` has the method notes. Ray's and MLflow's own output goes to `runs/logs/`.

    If a change would retrain over ten minutes of finished work, it stops and asks for `--rerun` or
    `--same-results`. It also stops, with exit code 2, where it cannot know that a result is sound.
    What has trained is kept, and the results in doubt enter no table.

    A trial that raises, or whose objective is not finite, fails alone and enters no mean. Those
    that need it are blocked, and the exit code is 1. If MLflow is down, training goes on. If a
    bucket is down, results wait for up to ten minutes. Two sweeps on one store wait for each
    other's trials, and train none twice.

    It runs where `--local`, `--cluster` or `--address` says. With none of them, that is
    `RAY_ADDRESS`, else `./cluster.yaml` once no `FILL-IN` is left in it, else this machine.

    On this machine, Ctrl-C loses the work since the last checkpoint. On a cluster, it only lets go:
    the same command attaches again, and `engine stop` ends the sweep.

    A cluster is sent the spec and the snapshot, up to 100 MB, and no libraries. The exit code is 2,
    with nothing stored, if the head does not answer in 20 seconds, if no node type can hold a
    trial, or if the nodes differ in their store, data or versions. A node that joins later refuses
    a trial whose code or data differs.

    The plan's cost comes from stored trials that differ only in their seed, their real-valued
    settings or their length. Without any it is unknown. `--probe` then trains a few epochs of each
    kind of trial, at least five steps, and extrapolates. On a cluster that launches a node, and on
    Slurm it is refused.

    `--json` prints `sweep`, the counts `cells`, `trials`, `reused`, `trained`, `failed`, `blocked`,
    `pruned` and `left`, the `plan` as lines, and its `estimate`, which is null or has
    `device_hours` and `wall_seconds`. Unless it is a dry run, `table` has the rows of `engine
    report --format json`. A sweep that has detached prints only `sweep` and `detached`.
    """
    from engine.api.sweeping import sweep_at
    from engine.cluster.place import choose_place
    from engine.driver.request import Request

    lookup = typed(local=local, cluster=cluster, storage=storage)
    request = Request(
        spec,
        profile,
        sets or (),
        where or (),
        storage,
        data_root,
        dry_run=dry_run,
        rerun=rerun,
        same_results=same_results,
        debug=debug,
        inline=inline,
        probe=probe,
        place_flags=[*lookup, *typed(address=address, data_root=data_root)],
    )
    place = choose_place(local, cluster, address)
    show_how_it_ends(
        lambda watcher: sweep_at(place, request, watcher, detach), lookup, as_json, debug
    )
