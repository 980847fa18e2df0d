"""What stays the same through a trial's rounds: its splits, its network and its first weights."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from engine.method import Run, Upstream
from engine.methods.examples import keep_scores
from engine.methods.reid.batches import Lesson
from engine.methods.reid.config import ReidConfig
from engine.methods.reid.encoder import Encoder
from engine.methods.reid.features import embed, embed_frames, evaluate
from engine.methods.reid.fitting import Fitting
from engine.methods.reid.frames import open_frames
from engine.methods.reid.matching import Matcher, match_each_camera
from engine.methods.reid.network import Network, build_network
from engine.methods.reid.ranking import by_query, summarise
from engine.methods.reid.samples import cameras, identities
from engine.methods.reid.selection import Selection, nearest_labelled
from engine.methods.reid.splits import hold_out, one_shot

Net = TypeVar("Net", bound=Encoder)


class BaseTrial(Generic[Net]):
    """A trial's samples, and the network that `build` makes for them. It scores that network."""

    def __init__(
        self, config: ReidConfig, run: Run, build: Callable[[Any, int, int, bool], Net]
    ) -> None:
        self.config, self.run = config, run
        self._dataset = config.data.read()
        self.frames = open_frames(
            config.data, config.image_size, run.device if config.fast_gpu else None
        )
        self._held = hold_out(
            self._dataset.train, config.data.val_identities, run.rng("validation split")
        )
        train = self._held.train
        people, classes = np.unique(identities(train), return_inverse=True)
        known = np.arange(len(train))
        if config.data.labels == "one_shot":
            known = one_shot(train, run.rng("one-shot split"), config.data.given_split())
        unknown = np.setdiff1d(np.arange(len(train)), known)
        self.labelled = [train[row] for row in known]
        self.unlabelled = [train[row] for row in unknown]
        self._labels = torch.from_numpy(classes[known])
        self._withheld_labels = torch.from_numpy(classes[unknown])
        self.network = build(
            config, len(people), run.rng("initialisation"), bool(config.pretrained)
        ).move(run.device)
        self._first_weights = self.weights()
        self._by_query: dict[str, np.ndarray] = {}
        self._model: nn.Module = self.network
        if run.world_size > 1:
            self.network.is_shared = True
            if run.device.type == "cuda":
                self.network.synchronise_norms()
            # The exclusive head rests in a round's late epochs.
            self._model = DistributedDataParallel(self.network, find_unused_parameters=True)

    def weights(self) -> dict[str, Tensor]:
        return {
            name: value.to("cpu", copy=True) for name, value in self.network.state_dict().items()
        }

    def scores(self, test: bool = True) -> dict[str, float]:
        """The network's `val_` metrics, if identities are held out, and its `test_` metrics."""
        sets = {
            "val": (self._held.query, self._held.gallery),
            "test": (self._dataset.query if test else (), self._dataset.gallery),
        }
        found = {
            split: evaluate(self.network, self.frames, query, gallery, self.run)
            for split, (query, gallery) in sets.items()
            if query
        }
        if "test" in found:
            self._by_query = by_query(found["test"], identities(self._dataset.query))
        return {f"{split}_{k}": v for split in found for k, v in summarise(found[split]).items()}

    def report(self, metrics: dict[str, float], state: Any, weights: Any) -> None:
        """Ends a round whose `metrics` have the latest `scores`."""
        if "test_map" in metrics:
            keep_scores(self.run, metrics, self._by_query)
        self.run.report(metrics, state=state, weights=weights)

    def selection_metrics(self, selection: Selection) -> dict[str, float]:
        """A selection's size and precision. Nothing else reads the withheld labels."""
        metrics: dict[str, float] = {"pseudo_labels": len(selection.rows)}
        if self.config.formulation().gaussian:
            metrics["subset_a"] = selection.in_subset_a
        # A cluster without a labelled sample names nobody, and so is neither right nor wrong.
        if naming := int((selection.labels < len(self.labelled)).sum()):
            right = selection.labels == self._withheld_labels[selection.rows]
            metrics["pseudo_label_precision"] = 100 * int(right.sum()) / naming
        return metrics

    def _lesson(self, selection: Selection) -> Lesson:
        chosen = selection.rows.tolist()
        taken = set(chosen)
        return Lesson(
            labelled=self.labelled + [self.unlabelled[row] for row in chosen],
            labels=torch.cat([self._labels, selection.labels]),
            uncertain=len(self.labelled) + selection.in_subset_a,
            unselected=[one for row, one in enumerate(self.unlabelled) if row not in taken],
        )

    def _rank_zeros(self, value: Any) -> Any:
        box = [value]
        if self.run.world_size > 1:
            dist.broadcast_object_list(box)
        return box[0]


class Trial(BaseTrial[Network]):
    """Trains and labels as the papers do, with a network that every round starts afresh."""

    def __init__(self, config: ReidConfig, run: Run) -> None:
        super().__init__(config, run, build_network)

    def fit(
        self,
        selection: Selection,
        resumed: dict[str, Any] | None,
        save: Callable[[dict[str, Any]], None],
    ) -> None:
        """Trains from the first weights, or from `resumed`, on the labelled and the selected."""
        lesson = self._lesson(selection)
        self.network.load_state_dict(self._first_weights)
        fitting = Fitting(self.config, lesson, self.network, self._model, self.frames, self.run)
        if resumed:
            fitting.load_state_dict(resumed)
        fitting.finish(save)

    def estimate(self) -> dict[str, Tensor]:
        """Each unlabelled sample's nearest labelled one: its `labels` and `distances`."""
        features = embed(self.network, self.frames, self.labelled + self.unlabelled, self.run)
        count = len(self.labelled)
        distances, rows = nearest_labelled(features[count:], features[:count])
        return {"distances": distances.cpu(), "labels": self._labels[rows.cpu()]}

    def matches(self, match: Matcher, initial: Upstream) -> Selection:
        """The unlabelled samples that `match` pairs with a labelled one in `initial`'s features."""
        self.network.load_state_dict(self._rank_zeros(None if self.run.rank else initial.weights))
        samples, video = self.labelled + self.unlabelled, self.config.data.video
        features = embed_frames(self.network, self.frames, samples, video, self.run).cpu().numpy()
        anchors, unlabelled = np.split(features, [len(self.labelled)])
        found = match_each_camera(match, anchors, unlabelled, cameras(self.unlabelled))
        # Unlike processors may round, and so match, differently.
        rows, anchor_rows = map(torch.from_numpy, self._rank_zeros(found))
        return Selection(rows, self._labels[anchor_rows])
