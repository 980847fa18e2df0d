"""One-shot person re-identification: SPUE-Net and its baselines.

Planning imports this module, so torch is imported only when something trains.
"""

from typing import Any

from engine.method import Exported, Run
from engine.methods.reid.config import (
    EugConfig,
    MatchingConfig,
    PlConfig,
    ReidConfig,
    SpueNetConfig,
)
from engine.methods.reid.plus.config import SpuePlusConfig


def spue_net(config: SpueNetConfig, run: Run) -> None:
    """Self-paced rounds, with a Gaussian head for the labelled samples and subset A."""
    from engine.methods.reid.training import train_self_paced

    train_self_paced(config, run)


def spue_plus(config: SpuePlusConfig, run: Run) -> None:
    """Self-paced rounds on labels that spread over a neighbour graph, against class centroids."""
    from engine.methods.reid.plus.training import train_spue_plus

    train_spue_plus(config, run)


def pl(config: PlConfig, run: Run) -> None:
    """Progressive learning: self-paced rounds, with the exclusive loss on unselected samples."""
    from engine.methods.reid.training import train_self_paced

    train_self_paced(config, run)


def eug(config: EugConfig, run: Run) -> None:
    """Exploit the unknown gradually: self-paced rounds on the identity loss alone."""
    from engine.methods.reid.training import train_self_paced

    train_self_paced(config, run)


def dgm(config: MatchingConfig, run: Run) -> None:
    """An adaptation of DGM+IDE: a classifier trained on labels from dynamic graph matching."""
    from engine.methods.reid.graph_matching import dynamic_graph_matching
    from engine.methods.reid.training import train_on_matches

    train_on_matches(config, run, dynamic_graph_matching)


def stepwise(config: MatchingConfig, run: Run) -> None:
    """An adaptation of Stepwise: a classifier trained on labels from metric promotion."""
    from engine.methods.reid.metric_promotion import stepwise_metric_promotion
    from engine.methods.reid.training import train_on_matches

    train_on_matches(config, run, stepwise_metric_promotion)


def export(config: ReidConfig, weights: dict[str, Any]) -> Exported:
    """A predictor from raw images, or tracklets, to the embeddings that the trial ranked."""
    from engine.methods.reid.predictor import exported

    return exported(config, weights)
