"""What the watch costs a loader of 100,000 small files, against the same script by hand.

python -m benchmarks.loader [--repeats 3]

Reading is timed apart from training, since its cost is less than the noise in a whole epoch's.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks.commands import folder_with, timed

FILES, TRAINED_ON = 100_000, 10_000
SCRIPT = f"""
import io, json, os, time
import pyarrow, torch
from PIL import Image
from torchvision.transforms.functional import to_tensor

files = [f"{{top}}/{{name}}" for top, _, names in os.walk("data") for name in names]
readers = {{"python": lambda f: open(f, "rb").read(), "native": lambda f: pyarrow.OSFile(f).read()}}
seconds = {{}}
for (name, read), some in zip(readers.items(), (files[::2], files[1::2])):
    for epoch in ("first", "later"):
        began = time.perf_counter()
        for file in some:
            read(file)
        seconds[f"{{name}}_{{epoch}}"] = (time.perf_counter() - began) * len(files) / len(some)
nn = torch.nn
blocks = (nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
          for a, b in ((3, 32), (32, 64), (64, 128)))
model = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(2048, 10))
optimizer, began = torch.optim.Adam(model.parameters()), time.perf_counter()
for start in range(0, {TRAINED_ON}, 100):
    batch = torch.stack([to_tensor(Image.open(file)) for file in files[start : start + 100]])
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
seconds["epoch"] = (time.perf_counter() - began) * len(files) / {TRAINED_ON}
print(json.dumps(seconds))
"""


def fill(folder: Path) -> None:
    from PIL import Image

    Image.effect_noise((32, 32), 50).convert("RGB").save(first := folder / "first.jpg")
    content = first.read_bytes()
    for number in range(FILES):
        (file := folder / f"data/{number % 100}/{number}.jpg").parent.mkdir(0o755, True, True)
        file.write_bytes(content)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=3)
    files = {"train.py": SCRIPT, "spec.yaml": {"command": "python train.py"}}
    hand, trial = [], []
    with folder_with(files) as folder:
        fill(folder)
        for _ in range(parser.parse_args().repeats):
            command = ["env", "OMP_NUM_THREADS=1", sys.executable, "train.py"]
            hand.append(json.loads(subprocess.check_output(command, cwd=folder)))
            timed(folder, "engine", "sweep", "spec.yaml", "--inline", "--rerun")
            (result,) = folder.glob("runs/trials/*/result.json")
            trial.append(json.loads(result.read_text())["metrics"])
    epoch = median(turn["epoch"] for turn in hand)
    for name in hand[0]:
        more = sorted(ours[name] - bare[name] for ours, bare in zip(trial, hand, strict=True))
        print(
            f"{name}: {median(more):.2f} s more ({more[0]:.2f} to {more[-1]:.2f}), "
            f"{median(more) / epoch:.1%} of an epoch's {epoch:.0f} s"
        )


if __name__ == "__main__":
    main()
