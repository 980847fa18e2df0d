"""Writes the tables that `benchmarks/rivals/unseen.yaml` reads.

    python -m benchmarks.rivals.tables FOLDER data

Somewhere under FOLDER are `Vehicle.rda` and `Soybean.rda` of the R package mlbench, `spam.rda` of
the R package kernlab, and `segment-challenge.arff` and `segment-test.arff` of Weka.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyreadr
from scipy.io.arff import loadarff

Split = tuple[str, pd.DataFrame, pd.DataFrame]


def tables(folder: Path) -> Iterator[Split]:
    def read(name: str, label: str) -> pd.DataFrame:
        frame = pyreadr.read_r(next(folder.rglob(f"{name}.rda")))[name]
        features = pd.get_dummies(frame.drop(columns=label)).astype(float)
        return features.join(frame[label].rename("label")).sample(frac=1, random_state=0)

    def segment(part: str) -> pd.DataFrame:
        frame = pd.DataFrame(loadarff(next(folder.rglob(f"segment-{part}.arff")))[0])
        return frame.assign(label=frame.pop("class").str.decode("ascii"))

    for name, frame in {
        "vehicle": read("Vehicle", "Class"),
        "soybean": read("Soybean", "Class"),
    }.items():
        tested = frame.groupby("label").cumcount() % 3 == 2
        yield name, frame[~tested], frame[tested]
    spam = read("spam", "type")
    yield "spam", spam[:2000], spam[2000:]
    yield "segment", segment("challenge"), segment("test")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("sources", "output"):
        parser.add_argument(name, type=Path)
    folders = parser.parse_args()
    folders.output.mkdir(parents=True, exist_ok=True)
    for name, train, test in tables(folders.sources):
        for part, frame in {"train": train, "test": test}.items():
            frame.to_csv(folders.output / f"{name}_{part}.csv", index=False)
        print(f"{name}: {len(train)} and {len(test)} rows of {train.label.nunique()} classes")


if __name__ == "__main__":
    main()
