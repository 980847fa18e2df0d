"""Training a pack in this process, from its checkpoints to its stored results."""

import os
import socket
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir
from dataclasses import replace
from unittest.mock import patch

import pyarrow as pa

from engine.method import InputError
from engine.method.find import installed_methods
from engine.method.imports import forget_own_modules
from engine.method.randomness import seed_globals
from engine.method.run import Pack
from engine.method.shipped import use_copy
from engine.method.train import call_method
from engine.plan.recipes import Recipe, Recipes
from engine.store import Failure, StoreError
from engine.store.values import dump_table, float_column
from engine.worker.command.running import run_command
from engine.worker.failures import Spoilt, explain, failure, without
from engine.worker.folder import Folder, Workspace
from engine.worker.landing import land
from engine.worker.libraries import loaded_versions
from engine.worker.member import Member
from engine.worker.ranks import ending_together, gathered, meet, publish
from engine.worker.scribe import Scribe
from engine.worker.surroundings import Interrupted, Surroundings, uninterrupted
from engine.worker.task import Context, Outcomes, Placement, SentTrial

__all__ = ["Placement", "execute", "warm_up"]

_FREE_CHECK_SECONDS, _CHECK_SHARE = 0.03, 0.01
"""Data is digested again after a trial if that is this quick, or this small a share of it."""

_around: Surroundings | None = None


def execute(
    trials: Sequence[SentTrial],
    context: Context,
    placement: Placement,
    folder: Folder | None = None,
    reraise: bool = False,
) -> tuple[Outcomes, Failure | None]:
    """The outcomes that there are, and what was raised if that ended the others.

    Without a `folder` it makes one, and leaves this process as it was.
    """
    outcomes: Outcomes = {}
    with ExitStack() as stack:
        try:
            if context.store.folder and not context.store.exists():  # a node that joined late
                raise StoreError(
                    f"{socket.gethostname()} does not mount the store {context.store}."
                )
            if folder is None:
                folder = _borrow(stack, context, placement)
                notes = Scribe(trials, context, placement.rank, folder.own, output=None)
                stack.callback(notes.end, outcomes)
            _execute(trials, context, placement, folder, outcomes)
            return outcomes, None
        except Interrupted:
            if reraise:
                raise KeyboardInterrupt from None
            return outcomes, failure("its process was told to end", kind="death")
        except (Exception, SystemExit) as error:
            if reraise:
                raise
            return outcomes, without(context.secrets, explain(error, traceback.format_exc()))


def warm_up() -> None:
    """Does once what every trial forked from this process would otherwise do for itself."""
    installed_methods()
    loaded_versions()
    dump_table(pa.table({"": float_column([0.0])}))


def _borrow(stack: ExitStack, context: Context, placement: Placement) -> Folder:
    project, hosts = context.project, placement.hosts
    if hosts.index(hosts[placement.rank]) < placement.rank:  # it will work in that rank's folder
        project = replace(project, unstored=[])
    workspace = Workspace(project, context.store, is_guarded=False)
    folder = workspace.folder
    stack.callback(workspace.close)
    stack.callback(lambda: land(folder, folder.differences()))
    stack.enter_context(chdir(os.getcwd()))  # noqa: PTH109
    stack.enter_context(patch.dict(os.environ))
    stack.enter_context(patch.multiple(sys, path=list(sys.path), argv=sys.argv))
    stack.callback(use_copy, "", "")
    stack.callback(forget_own_modules)
    forget_own_modules()
    return folder


def _execute(
    trials: Sequence[SentTrial],
    context: Context,
    placement: Placement,
    folder: Folder,
    outcomes: Outcomes,
) -> None:
    global _around
    leads = True
    if placement.world_size > 1:  # the ranks on one machine work in one folder
        first = meet(placement, folder)
        leads, folder = first.own == folder.own, replace(first, own=folder.own)
    if _around is None or _around.folder.own != folder.own:
        _around = Surroundings(folder, context, from_copy=placement.launcher != "debug")
    around = _around
    with around.entered():
        seed_globals(trials[0].import_seed)
        with around.watched():
            recipes = [_recipe(trial, around.recipes) for trial in trials]
        sys.argv = [str(recipes[0].method.file)]
        at_step = defaultdict(list)
        for trial, recipe in zip(trials, recipes, strict=True):
            around.count_as_own(recipe.method)
            member = Member(trial, recipe, around, alone=len(trials) == 1)
            at_step[len(member.checkpoint.get("curve", ())), bool(member.checkpoint)].append(member)
        for together in at_step.values():
            for member in together if leads else ():
                member.put_files()
            if placement.world_size > 1:  # all have their checkpoint before any can write one
                sys.modules["torch.distributed"].barrier()
            _train(together, around, placement, outcomes)
        if not trials[0].reuse_process:
            around.compile_modules()


def _recipe(trial: SentTrial, recipes: Recipes) -> Recipe:
    recipe = recipes.make(recipes.method(trial.reference), trial.values, trial.objective)
    if recipe.missing:
        raise InputError(f"on {socket.gethostname()}, {recipe.missing}")
    if recipe.key(trial.seed) != trial.base:
        raise InputError(
            f"the data or the Config on {socket.gethostname()} is not what the sweep was planned "
            "with. If you have changed either, run the sweep again."
        )
    return recipe


def _train(
    members: list[Member], around: Surroundings, placement: Placement, outcomes: Outcomes
) -> None:
    started, context = time.monotonic(), around.context

    def share() -> float:
        return (time.monotonic() - started) / len(members)

    pack = Pack(context.checkpoint_seconds)
    with ThreadPoolExecutor(1) as writer:
        runs = [member.start(pack, placement, writer, share) for member in members]
        with ending_together(runs[0]):
            with uninterrupted():
                if members[0].recipe.method.command:
                    run_command(members[0].recipe, runs[0], around, placement, members[0].stops)
                else:
                    with around.watched():
                        configs = [member.recipe.config for member in members]
                        call_method(members[0].recipe.method, configs, runs)
            seen, changed = around.seen()
            publish(runs[0], seen)
    seconds = share()
    if placement.world_size > 1:  # the others may have written since
        seen, changed = around.seen()
        for theirs in gathered(runs[0]):
            seen.add(theirs)
    affordable = max(_FREE_CHECK_SECONDS, _CHECK_SHARE * seconds * len(members))
    if placement.rank == 0 and around.recipes.digest_seconds < affordable:
        _check_data(members, around)
    where = {
        "launcher": placement.launcher,
        "world_size": placement.world_size,
        "hosts": list(placement.hosts),
        "device": _device_name(placement.device),
        "gpus": context.gpus,
        "pack_size": len(members),
    }
    for member, run in zip(members, runs, strict=True):
        if placement.rank == 0 or run.failure:
            outcomes[member.trial.key] = member.finish(run, where, seconds, seen, changed)


def _check_data(members: list[Member], around: Surroundings) -> None:
    """A result must not be stored under the key of data that changed while it was being read."""
    named = [m for m in members if m.recipe.data and not m.recipe.method.is_built_in]
    recipes = around.new_recipes() if named else around.recipes
    for member in named:
        trial, recipe = member.trial, member.recipe
        if recipes.make(recipe.method, trial.values, trial.objective).data != recipe.data:
            raise Spoilt(
                f"the data of {', '.join(recipe.data)} changed while the trial trained. Run the "
                "sweep again. If the method rewrites a file there, remove that file first."
            )


def _device_name(device: str) -> str:
    if device == "cpu":
        return device
    import torch

    try:
        return torch.cuda.get_device_name(device)
    except Exception:  # a name is not worth a result
        return device
