"""Writes the tables that `benchmarks/rivals/unseen.yaml` reads.

    python -m benchmarks.rivals.tables MLBENCH MUSIC data

MLBENCH is the folder `data` of the R package mlbench. MUSIC is the folder
`music_genre_classification` of Rodrigues, Pereira and Ribeiro's Mechanical Turk data sets.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadr

Split = tuple[str, pd.DataFrame, pd.DataFrame]


def from_mlbench(folder: Path) -> Iterator[Split]:
    def read(name: str, label: str) -> pd.DataFrame:
        frame = pyreadr.read_r(folder / f"{name}.rda")[name]
        return frame.drop(columns=label).astype(float).join(frame[label].rename("label"))

    letters, satellite = read("LetterRecognition", "lettr"), read("Satellite", "classes")
    yield "letters", letters[:3000], letters[-2000:]
    yield "satellite", satellite[:4435], satellite[4435:]
    dna = read("DNA", "Class")
    yield "dna", dna[:2000], dna[2000:]
    # Every row of the four rare classes is kept, and half of each class is tested.
    shuttle = read("Shuttle", "Class").groupby("label").head(1500)
    tested = shuttle.groupby("label").cumcount() % 2 == 1
    yield "shuttle", shuttle[~tested], shuttle[tested]
    vowels = read("Vowel", "Class").rename(columns={"V1": "speaker"}).astype({"speaker": int})
    # Some of the vowels' names differ only in case.
    vowels["label"] = pd.factorize(vowels["label"])[0]
    yield "vowels", vowels[vowels.speaker < 8], vowels[vowels.speaker >= 8]


def from_music(folder: Path) -> Split:
    """Each training song has one listener's label, drawn at random. Test labels are true."""
    answers, test = (pd.read_csv(folder / f"music_genre_{n}.csv") for n in ("mturk", "test"))
    train = answers.iloc[np.random.default_rng(0).permutation(len(answers))].drop_duplicates("id")
    wrong = (train["class"] != train["id"].str.partition(".")[0]).mean()
    print(f"music: {wrong:.1%} of the training labels are wrong")
    train, test = (one.rename(columns={"class": "label"}) for one in (train, test))
    train, test = (one.filter(regex="^feature|^label$") for one in (train, test))
    return "music", train, test


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("mlbench", "music", "output"):
        parser.add_argument(name, type=Path)
    folders = parser.parse_args()
    folders.output.mkdir(parents=True, exist_ok=True)
    for name, train, test in [*from_mlbench(folders.mlbench), from_music(folders.music)]:
        for part, frame in {"train": train, "test": test}.items():
            frame.to_csv(folders.output / f"{name}_{part}.csv", index=False)
        print(f"{name}: {len(train)} and {len(test)} rows of {train.label.nunique()} classes")


if __name__ == "__main__":
    main()
