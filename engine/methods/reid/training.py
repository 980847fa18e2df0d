"""A trial's rounds. Step t is round t, and step 0 is the initial model."""

from functools import partial
from typing import Any

from engine.method import Run
from engine.method.run import TEST_SCORES
from engine.methods.reid.config import EugConfig, MatchingConfig
from engine.methods.reid.device import with_cudnn_flags
from engine.methods.reid.matching import Matcher
from engine.methods.reid.schedule import last_round
from engine.methods.reid.selection import Selection, no_selection, select
from engine.methods.reid.trial import Trial


@with_cudnn_flags
def train_self_paced(config: EugConfig, run: Run) -> None:
    """Each round trains afresh on more of the pseudo-labels that the round before estimated."""
    trial = Trial(config, run)
    if config.steps() == 1:
        _train_on_labelled(trial)
        return
    state = run.state or {"estimate": run.inputs["initial"]["estimate"]}
    if run.step == 0:
        _report_initial(run, state)
    for round_ in range(run.step, config.steps()):
        estimate = state["estimate"]
        selection = select(
            estimate["distances"],
            estimate["labels"],
            config.expansion_rate,
            config.formulation().alpha,
            round_,
        )
        trial.fit(selection, state.get("fitting"), partial(_save, run, {"estimate": estimate}))
        # A trial with more `rounds` may go on from this one's last state.
        is_last = round_ == last_round(config.expansion_rate)
        state = {} if is_last else {"estimate": trial.estimate()}
        metrics = trial.scores() | trial.selection_metrics(selection)
        trial.report(metrics, state=state, weights=trial.weights())


@with_cudnn_flags
def train_on_matches(config: MatchingConfig, run: Run, match: Matcher) -> None:
    """One round, on the labels that `match` finds in the initial model's features."""
    trial = Trial(config, run)
    if config.steps() == 1:
        _train_on_labelled(trial)
        return
    state = run.state
    if run.step == 0:
        state = {"selection": trial.matches(match, run.inputs["initial"])._asdict()}
        _report_initial(run, state)
    if run.step == 1:
        selection = Selection(**state["selection"])
        save = partial(_save, run, {"selection": state["selection"]})
        trial.fit(selection, state.get("fitting"), save)
        metrics = trial.scores() | trial.selection_metrics(selection)
        trial.report(metrics, state={}, weights=trial.weights())


def _train_on_labelled(trial: Trial) -> None:
    """A single round: the initial model, or one that has every label."""
    run = trial.run
    if run.step == 0:
        trial.fit(no_selection(), (run.state or {}).get("fitting"), partial(_save, run, {}))
        if trial.config.has_unlabelled:
            run.output("estimate", trial.estimate())
        trial.report(trial.scores(), state={}, weights=trial.weights())


def _report_initial(run: Run, state: dict[str, Any]) -> None:
    initial = run.inputs["initial"]
    if TEST_SCORES in initial.outputs:
        run.output(TEST_SCORES, initial[TEST_SCORES])
    run.report(initial.metrics, state=state)


def _save(run: Run, state: dict[str, Any], fitting: dict[str, Any]) -> None:
    run.save(state | {"fitting": fitting})
