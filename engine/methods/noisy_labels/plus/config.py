"""The settings of `jocot_plus`. Each idea is one key."""

from collections.abc import Collection, Hashable
from typing import Literal

from pydantic import Field

from engine.methods.noisy_labels.config import OWN_LABELS_CAVEAT, StandardConfig


class JocotPlusConfig(StandardConfig):
    """It has no `forget_rate`: the noise is estimated."""

    version = 1
    kind = "jocot_plus"
    added = {**StandardConfig.added, "group_folds": False, "jitter": 0.0, "learners": ()}  # noqa: RUF012

    folds: int = Field(4, ge=1, le=32)
    """How many networks. Each judges the fold that it leaves out, or if alone, every row."""
    group_folds: bool = True
    """Keeps each of the table's groups in one fold, so that no row is judged by its neighbours."""
    confusions: bool = True
    """Estimates which class is mistaken for which, and not one rate for all."""
    relabel: bool = True
    """Trains on a doubted row's likelier labels. Otherwise the row only counts for less."""
    ensemble: bool = True
    """Predicts by the networks' mean probabilities. Otherwise their accuracies are averaged."""
    jitter: float = Field(0.0, ge=0, allow_inf_nan=False)
    """Moves each training row along the line to a near one, by a share with this spread."""
    learners: tuple[Literal["svm", "forest", "boosted"], ...] = ()
    """After the last epoch, one of these predicts if it beats the networks on held-out folds."""

    @property
    def networks(self) -> int:  # type: ignore[override]
        return self.folds

    def unused(self) -> Collection[str]:
        keys = [*super().unused(), *([] if self.folds > 1 else ["ensemble", "learners"])]
        return keys if self.folds > 1 and self.data.may_have_groups else [*keys, "group_folds"]

    def stack_key(self) -> Hashable:
        return super().stack_key(), self.folds, self.predicts_jointly

    @property
    def predicts_jointly(self) -> bool:
        return self.ensemble and self.folds > 1

    def caveats(self) -> Collection[str]:
        unknown_noise = self.data.format == "table" and not self.noise.rate
        return [*super().caveats(), *([OWN_LABELS_CAVEAT] if unknown_noise else [])]
