"""Results that must not stand in one table: an input or a library changed between them."""

import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from engine.method import InputError
from engine.plan.decider import Decider
from engine.plan.plan import Plan
from engine.project import fingerprints as prints
from engine.project.changes import LIBRARY, code_folder, listed
from engine.project.libraries import is_same
from engine.store import Result, Store

_SHARE_OF_TIME = 0.02
_FEWEST_SECONDS = 2


class Doubts:
    def __init__(self, plan: Plan, store: Store) -> None:
        self._plan, self._store, self._reuse = plan, store, plan.ledger.reuse
        self.withheld: set[str] = set()
        self.sentences: list[str] = []
        self._endings, self._look_at = plan.ledger.endings, 0.0

    def about_libraries(self) -> str | None:
        """Before training: the question, if results that serve would meet other versions."""
        ledger, verdicts = self._plan.ledger, self._reuse.verdicts
        older = [k for k, verdict in verdicts.items() if verdict.libraries and k in ledger.results]
        if not (older and (ledger.missing() or self._mixed(self._unvouched()))):
            return None
        names = {
            self._reuse.decider.changes.shown(n, "") for k in older for n in verdicts[k].libraries
        }
        return (
            f"{listed(sorted(names))} changed after {len(older)} of this sweep's trials, so its "
            "table would mix two. If that changes results, add --rerun. If not, add --same-results."
        )

    def look_now_and_then(self) -> None:
        if (started := time.monotonic()) >= self._look_at:
            self.look()
            spent = time.monotonic() - started
            self._look_at = started + max(_FEWEST_SECONDS, spent / _SHARE_OF_TIME)

    def look(self) -> None:
        """For what has changed during the sweep, if a trial has ended since the last look."""
        ledger = self._plan.ledger
        if self._endings == ledger.endings or self._reuse.same_results or self.withheld:
            return
        self._endings, results = ledger.endings, self._unvouched()
        causes = self._mixed(results)
        for key, names in self._outdated(results).items():
            causes[key] = causes.get(key, set()) | names
        if causes:
            self.withheld = {later for key in causes for later in ledger.downstream(key)}
            self.sentences = [
                f"{listed(sorted(set().union(*causes.values())))} changed during the sweep, after "
                f"{len(causes)} of its trials. Their results are withheld. Run the sweep again to "
                "retrain them, or add --same-results to keep them."
            ]

    def stop_if_any(self) -> None:
        if self.withheld:
            raise InputError(self.sentences[0])

    def about_readings(self) -> str | None:
        """The first doubt about a value that the chosen cells need."""
        ledger = self._plan.ledger
        for planned in self._plan.involved:
            for key in (key for key in ledger.doubted if key in planned.own):
                return (
                    f"{planned.cell.label} (seed {ledger.trials[key].seed}): {ledger.doubted[key]}"
                )
        return next((text for key, text in ledger.doubted.items() if key in ledger.needed), None)

    def _unvouched(self) -> list[Result]:
        ledger, verdicts = self._plan.ledger, self._reuse.verdicts
        vouched = {key for key, verdict in verdicts.items() if verdict.vouched_by[:1] == "-"}
        results = (ledger.pruned | ledger.results).values()
        return [r for r in results if r.key in ledger.trained or r.key not in vouched]

    def _mixed(self, results: list[Result]) -> dict[str, set[str]]:
        """The libraries of which each has another version than a later one has."""
        decider, groups = self._reuse.decider, defaultdict(list)
        for result in sorted(results, key=lambda result: -result.finished_at):
            groups[result.reads, *result.libraries.values()].append(result)
        latest: dict[str, str] = {}
        causes: dict[str, set[str]] = {}
        for group in groups.values():
            names = {
                f"{LIBRARY}{name}/{place}": release
                for place, versions in decider.libraries(group[0]).items()
                for name, release in versions.items()
            }
            if older := [
                n for n, own in names.items() if not _alike(latest.setdefault(n, own), own)
            ]:
                shown = {decider.changes.shown(name, "") for name in older}
                causes |= dict.fromkeys((result.key for result in group), shown)
        return causes

    def _outdated(self, results: Iterable[Result]) -> dict[str, set[str]]:
        ledger, causes = self._plan.ledger, {}
        taken, found = self._reuse.taken, {}
        afresh = Decider(taken.project, self._store, taken.contents)
        afresh.reads = self._reuse.decider.reads
        for result in results:
            recipe = ledger.trials[result.key].recipe
            if not recipe.is_declared and result.reads:
                decider = afresh.of(recipe)
                if (memo := (result.reads, recipe.method.reference, recipe.code)) not in found:
                    changed = decider.about_inputs(result, recipe).changed
                    files, code = decider.reads(result.reads).files, code_folder(recipe.method)  # type: ignore[union-attr]
                    found[memo] = {
                        decider.changes.shown(name, code)
                        for name, now in changed.items()
                        if name in files
                        and _is_edit(decider.changes.path(name, code), files[name], now)
                    }
                causes[result.key] = found[memo]
        return {key: names for key, names in causes.items() if names}


def _alike(one: str, other: str) -> bool:
    """Only newer results know a library from a folder by its files."""
    has_both = " " in one and " " in other
    return is_same(one, other) if has_both else is_same(one.split()[0], other.split()[0])


def _is_edit(path: str, then: str, now: str) -> bool:
    """Not of a cache that trials share, nor of a file that only signals by coming or going."""
    if then[0] == prints.BORROWED or now == prints.ABSENT:
        return False
    return then != prints.ABSENT or (Path(path).is_file() and Path(path).stat().st_size > 0)
