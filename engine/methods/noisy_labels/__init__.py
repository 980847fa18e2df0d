"""JoCoT (arXiv 2310.06854) and its baselines: learning from tables whose labels are partly wrong.

Planning imports this module, so torch is imported only when something trains.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from engine.method import Exported, Run
from engine.methods.noisy_labels.config import (
    CoteachingConfig,
    CoteachingPlusConfig,
    JocorConfig,
    JocotConfig,
    StandardConfig,
)
from engine.methods.noisy_labels.plus.config import JocotPlusConfig


def standard(config: StandardConfig, run: Run) -> None:
    """One network, trained on every row."""
    train_pack([config], [run])


def coteaching(config: CoteachingConfig, run: Run) -> None:
    """Two networks, each trained on the rows that the other finds easiest."""
    train_pack([config], [run])


def coteaching_plus(config: CoteachingPlusConfig, run: Run) -> None:
    """Co-teaching among the rows on which the two networks disagree."""
    train_pack([config], [run])


def jocor(config: JocorConfig, run: Run) -> None:
    """Two networks, trained together on the rows that they fit and agree on."""
    train_pack([config], [run])


def jocot(config: JocotConfig, run: Run) -> None:
    """One student network, trained on the rows that all of its teachers kept."""
    train_pack([config], [run])


def jocot_plus(config: JocotPlusConfig, run: Run) -> None:
    """Networks that estimate the noise, and relabel the rows that they never trained on."""
    train_pack([config], [run])


def train_pack(configs: Sequence[StandardConfig], runs: Sequence[Run]) -> None:
    """Trains trials with equal stack keys as one stack of networks."""
    from engine.methods.noisy_labels.training import train

    train(configs, runs)


for _method in (standard, coteaching, coteaching_plus, jocor, jocot, jocot_plus):
    _method.train_pack = train_pack  # type: ignore[union-attr]


def export(config: StandardConfig, weights: Mapping[str, Any]) -> Exported:
    """A predictor from raw feature rows to label names, with a column for each lone network."""
    from engine.methods.noisy_labels.predictor import predictor

    return predictor(weights, config.precision, config.predicts_jointly)
