"""Training a pack in this process, from its checkpoints to its stored results."""

import socket
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyarrow as pa

from engine.method import InputError
from engine.method.command import Command
from engine.method.find import installed_methods
from engine.method.randomness import seed_globals
from engine.method.run import Pack
from engine.method.train import call_method
from engine.plan.recipes import Recipe, Recipes
from engine.project.libraries import loaded_versions
from engine.sandbox.folder import Folder
from engine.sandbox.supervisor import Watched
from engine.store import Failure, StoreError
from engine.store.values import dump_table, float_column
from engine.worker.command.running import run_command
from engine.worker.debugging import examined, name_code_as_users
from engine.worker.failures import Spoilt, explain, failure, without
from engine.worker.member import Member
from engine.worker.ranks import ending_together, gathered, meet, publish
from engine.worker.surroundings import Interrupted, Surroundings, uninterrupted
from engine.worker.task import Context, Outcomes, Placement, SentTrial

__all__ = ["Placement", "execute", "warm_up"]

_FREE_CHECK_SECONDS, _CHECK_SHARE = 0.03, 0.01
"""Data is digested again after a trial if that is this quick, or this small a share of it."""

_around: Surroundings | None = None


def execute(
    watched: Watched,
    trials: Sequence[SentTrial],
    context: Context,
    placement: Placement,
    folder: Folder,
) -> tuple[Outcomes, Failure | None, BaseException | None]:
    """The outcomes that there are, what ended the others, and under `--debug` the very error."""
    outcomes: Outcomes = {}
    try:
        if context.store.folder and not context.store.exists():  # a node that joined late
            raise StoreError(f"{socket.gethostname()} does not mount the store {context.store}.")
        _execute(watched, trials, context, placement, folder, outcomes)
        return outcomes, None, None
    except Interrupted:
        return outcomes, failure("its process was told to end", kind="death"), None
    except (Exception, SystemExit) as error:
        cause = without(context.secrets, explain(error, traceback.format_exc()))
        return outcomes, cause, examined(error) if placement.launcher == "debug" else None


def warm_up() -> None:
    """Does once what every trial forked from this process would otherwise do for itself."""
    installed_methods()
    loaded_versions()
    dump_table(pa.table({"": float_column([0.0])}))


def _execute(
    watched: Watched,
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
        _around = Surroundings(watched, folder, context, is_alone=placement.world_size == 1)
        if placement.launcher == "debug":
            name_code_as_users()
    around = _around
    with around.entered():
        around.begin(trials)
        seed_globals(trials[0].import_seed)
        with around.watched(Command.of(trials[0].reference) is None):
            recipes = [_recipe(trial, around.recipes) for trial in trials]
        sys.argv = [str(recipes[0].method.file)]
        around.prepare_for(recipes)
        at_step = defaultdict(list)
        for trial, recipe in zip(trials, recipes, strict=True):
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
                    stops = members[0].stops
                    members[0].printed = run_command(
                        members[0].recipe, runs[0], around, placement, stops
                    )
                else:
                    with around.watched():
                        configs = [member.recipe.config for member in members]
                        call_method(members[0].recipe.method, configs, runs)
            in_process = not members[0].recipe.method.command
            seen, changed = around.seen(in_process)
            publish(runs[0], seen)
    seconds = share()
    if placement.world_size > 1:  # the others may have written since
        seen, changed = around.seen(in_process)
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
