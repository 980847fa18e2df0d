"""A round of SPUE-Net in plain PyTorch: the same layers and losses, fed by DataLoaders."""

import random
from collections.abc import Callable, Iterator, Sequence

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision.transforms import v2

from engine.methods.reid.batches import Lesson
from engine.methods.reid.config import SpueNetConfig
from engine.methods.reid.network import Network
from engine.methods.reid.samples import Sample
from engine.methods.reid.schedule import is_late


class Clips(Dataset):
    """Each item is `length` frames drawn from one list of files, and its row."""

    def __init__(self, files: Sequence[list[str]], length: int, transform: Callable) -> None:
        self.files, self.length, self.transform = files, length, transform

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        files = random.sample(self.files[row], self.length)
        return torch.stack([self._image(file) for file in files]), row

    def _image(self, file: str) -> Tensor:
        with Image.open(file) as image:
            return v2.functional.pil_to_tensor(self.transform(image.convert("RGB")))


class PlainRound:
    """It has cuDNN's autotuning, TF32, pinned memory, and `workers` processes for each loader."""

    def __init__(
        self,
        config: SpueNetConfig,
        lesson: Lesson,
        scored: Sequence[Sample],
        network: Network,
        workers: int,
    ) -> None:
        self.config, self.lesson, self.network = config, lesson, network
        pooled = {"num_workers": workers, "pin_memory": True, "persistent_workers": True}
        self.options = pooled if workers else {}
        self.labelled, self.unselected = map(self._endless, (lesson.labelled, lesson.unselected))
        files = [[file] for sample in scored for file in sample.frames()]
        self.scored = DataLoader(Clips(files, 1, v2.Resize(config.image_size)), 64, **self.options)
        self.labels = network.send(lesson.labels)
        self.memory = network.place(torch.zeros(len(lesson.unselected), 2 * config.head_width))
        trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self.optimizer = torch.optim.SGD(
            trained, config.backbone_lr, momentum=0.5, weight_decay=5e-4, nesterov=True
        )

    def train(self) -> None:
        config = self.config
        self.network.train()
        with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=True):
            for epoch in range(config.epochs):
                for _ in range(len(self.lesson.labelled) // config.batch_size):
                    self._step(exclusive=not is_late(epoch, config.epochs))

    @torch.no_grad()
    def score(self) -> Tensor:
        self.network.eval()
        with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=True):
            return F.normalize(torch.cat([self.network.pool(clips) for clips, _ in self.scored]))

    def _endless(self, samples: Sequence[Sample]) -> Iterator[tuple[Tensor, Tensor]]:
        """One long pass, so that the short timed epochs cost the workers no restarts."""
        config = self.config
        crop = v2.RandomResizedCrop(config.image_size, scale=(0.64, 1), ratio=(1 / 3, 1 / 2))
        clips = Clips(
            [sample.frames() for sample in samples],
            config.frames if config.data.video else 1,
            v2.Compose([crop, v2.RandomHorizontalFlip()]),
        )
        sampler = RandomSampler(clips, num_samples=10**9)
        return iter(DataLoader(clips, config.batch_size, sampler=sampler, **self.options))

    def _step(self, exclusive: bool) -> None:
        config, network = self.config, self.network
        clips, rows = map(network.send, next(self.labelled))
        uncertain, pooled = rows < self.lesson.uncertain, F.dropout(network.pool(clips))
        mean, log_variance = network.mean(pooled), network.log_variance(pooled)
        hidden = mean + uncertain[:, None] * torch.randn_like(mean) * (log_variance / 2).exp()
        kl = (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2
        loss = F.cross_entropy(network.classifier(F.dropout(hidden.relu())), self.labels[rows])
        loss = loss + config.lambda_ * (uncertain * kl).mean()
        if exclusive:
            clips, rows = map(network.send, next(self.unselected))
            apart = F.dropout(F.normalize(network.exclusive(network.pool(clips))))
            own = F.cross_entropy(10 * apart @ self.memory.T, rows)
            loss = config.gamma * loss + (1 - config.gamma) * own
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        if exclusive:
            self.memory[rows] = F.normalize(self.memory[rows] + apart.detach())
