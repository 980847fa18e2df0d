"""Whether a result has a doubt about a value that the table or the search needs."""

from engine.plan.reuse import FIRST_SEARCH_SEED
from engine.plan.trial import Trial
from engine.reading.doubts import WHOLE, Doubt, Option
from engine.reading.logged import SCORE
from engine.reading.wording import worded
from engine.spec import Sweep
from engine.store import Result

SHORT = "short"


def doubt_about(result: Result, trial: Trial, sweep: Sweep) -> str | None:
    """Without `report.metrics`, a table leaves out what is in doubt and looks like no score."""
    recipe, doubts, layout = trial.recipe, result.doubts, sweep.options.report
    command, shown = recipe.method.command, layout and layout.metrics
    needed = [WHOLE, *(other.metric for other in sweep.search.others() if not result.pruned)]
    if trial.seed < FIRST_SEARCH_SEED:
        needed += shown or filter(SCORE.search, doubts)
    if found := [name for name in needed if name in doubts]:
        leaving = f"\n  Or leave {found[0]} out of `report: {{metrics: [...]}}`." * bool(found[0])
        return f"in the stage {recipe.stage}, " * bool(recipe.stage) + doubts[found[0]] + leaving
    length, steps = recipe.steps, result.scored_steps
    is_whole = result.pruned or steps is None or not length or steps >= length
    if command and not (is_whole or SHORT in command.accept):
        text = (
            f"the command ended with exit code 0 after {steps} of its {length} steps. If it "
            "crashed, mend it or add --rerun"
        )
        option = Option({"accept": [SHORT]}, None, None, "it stops early on purpose")
        return worded(Doubt(text, [option]), command, recipe.objective)
    return None
