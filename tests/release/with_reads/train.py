"""A user's script, as written for the release that first recorded reads. Do not edit it."""

import os
import sys

from local import BONUS

lr, seed, epochs = float(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
workers, shift = int(os.environ.get("WORLD_SIZE", 1)), float(os.environ.get("LAB_SHIFT", 0))
for epoch in range(epochs):
    val = BONUS + shift + workers + epoch / epochs - (lr - 0.3) ** 2 + seed % 7 / 100
    print(f"epoch {epoch} val_acc: {val:.4f} loss: {1 / (1 + epoch):.4f}")
    with open("last.txt", "w") as file:  # noqa: PTH123
        file.write(str(epoch + 1))
