"""The rounds of `spue_plus`. Step t is round t, and step 0 scores the untrained features."""

from typing import Any

import torch
from torch import Tensor

from engine.method import Run
from engine.methods.reid.device import with_cudnn_flags
from engine.methods.reid.features import finite, pooled_features
from engine.methods.reid.plus.clustering import dbscan, jaccard_distances, named
from engine.methods.reid.plus.config import SpuePlusConfig
from engine.methods.reid.plus.fitting import CentroidFitting, ProxyFitting
from engine.methods.reid.plus.labelling import nearest_others, propagate, standardise
from engine.methods.reid.plus.network import CentroidNetwork, build_centroid_network
from engine.methods.reid.samples import cameras
from engine.methods.reid.selection import Selection, nearest_labelled, no_selection, select
from engine.methods.reid.trial import BaseTrial


@with_cudnn_flags
def train_spue_plus(config: SpuePlusConfig, run: Run) -> None:
    """Each round labels with the last one's features."""
    trial, state = PlusTrial(config, run), run.state or {}
    if "network" in state:
        trial.network.load_state_dict(state["network"])
    if "fitting" not in state:
        trial.survey()
    for round_ in range(run.step, config.steps()):
        selection = no_selection()
        if round_:
            selection = Selection(**state["selection"]) if "fitting" in state else trial.select()
        if round_ or (config.trains and config.data.labels == "all"):
            trial.fit(selection, state.get("fitting"))
        is_last = round_ == config.steps() - 1
        metrics = trial.scores(config.test == "each" or (config.test == "last" and is_last))
        metrics |= trial.selection_metrics(selection) if round_ else {}
        state = {"network": trial.weights()}
        trial.report(metrics, state=state, weights=state["network"])


class PlusTrial(BaseTrial[CentroidNetwork]):
    """Keeps the training set's features, which give both the labels and the first centroids."""

    config: SpuePlusConfig
    _features: Tensor

    def __init__(self, config: SpuePlusConfig, run: Run) -> None:
        super().__init__(config, run, build_centroid_network)
        self._samples = self.labelled + self.unlabelled

    @torch.no_grad()
    def survey(self) -> None:
        """Embeds the training set, after fitting the neck's statistics to it."""
        pooled = pooled_features(self.network, self.frames, self._samples, self.run)
        self.network.calibrate(pooled)
        self._features = finite(self.network.embedding(pooled), self.run)

    def select(self) -> Selection:
        """The clustered samples, or else this round's share of all, the least doubtful first."""
        config, count = self.config, len(self.labelled)
        groups = self.network.send(torch.from_numpy(cameras(self._samples)))
        features = standardise(self._features, groups if config.camera_norm else 0 * groups)
        if config.clusters:
            others = nearest_others(features, config.neighbours, groups)[1]
            nearest = torch.cat([torch.arange(len(others))[:, None], others], 1).numpy()
            clusters = dbscan(nearest, jaccard_distances(nearest), config.radius)
            return self._rank_zeros(named(clusters, features, self._labels))
        if config.neighbours:
            doubts, rows = propagate(features, count, config.neighbours)
        else:
            doubts, rows = nearest_labelled(features[count:], features[:count])
        # Unlike processors may round, and so choose, differently.
        doubts, rows = self._rank_zeros((doubts.cpu(), rows.cpu()))
        return select(doubts, self._labels[rows], config.expansion_rate, 0, self.run.step)

    def fit(self, selection: Selection, resumed: dict[str, Any] | None) -> None:
        """Trains on the labelled and the selected, from a round's start or from `resumed`."""
        config, run, lesson = self.config, self.run, self._lesson(selection)
        kind = ProxyFitting if config.clustered else CentroidFitting
        fitting = kind(config, lesson, self.network, self._model, self.frames, run)
        if resumed:
            fitting.load_state_dict(resumed)
        else:
            if run.step > 1 and not config.carry:
                self.network.load_state_dict(self._first_weights)
                self.survey()
            count = len(self.labelled)
            fitting.start(self._features[torch.cat([torch.arange(count), count + selection.rows])])
        fitting.finish(lambda state: run.save({"selection": selection._asdict(), "fitting": state}))
        self.survey()
