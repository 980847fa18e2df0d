"""The `data` section of a re-ID config."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from engine.method import Config, DataPath, Description, InputError, digest_files
from engine.methods.reid.given_split import read_split
from engine.methods.reid.layouts import LAYOUTS, read_layout
from engine.methods.reid.samples import Dataset, Sample, cameras_by_identity
from engine.methods.reid.splits import seen_twice
from engine.methods.reid.synthetic import synthetic_dataset


class Data(Config):
    """Which images or tracklets, and which of their labels training may see."""

    added = {"one_shot": None}  # noqa: RUF012

    format: Literal[
        "synthetic", "market1501", "dukemtmc_reid", "mars", "dukemtmc_video", "table"
    ] = "market1501"
    """How the data is laid out."""
    path: DataPath | None = None
    """The data set's folder, or the table. The default is the folder's usual name."""
    identities: int | None = Field(default=None, ge=2)
    """A quick look: only the first N training and first N test identities, no distractors."""
    val_identities: int = Field(default=0, ge=0)
    """Training identities held out, by seed, for the val_ metrics."""
    labels: Literal["one_shot", "all"] = "one_shot"
    """One label for each identity, or all of them for a single supervised round."""
    one_shot: DataPath | None = None
    """A text file that names each identity's labelled sample. By default the seed draws them."""
    tracklets: bool = False
    """synthetic and table: whether a sample is a tracklet and not one image."""
    people: int = Field(default=16, ge=2, le=10_000)
    """synthetic: the identities in training. As many others are tested."""
    cameras: int = Field(default=3, ge=2, le=100)
    """synthetic: the cameras, each of which sees everybody."""
    shots: int = Field(default=2, ge=1, le=1000)
    """synthetic: the samples of each person under each camera."""

    @field_validator("path", mode="before")
    @classmethod
    def _usual_folder(cls, path: Any, info: ValidationInfo) -> Any:
        layout = LAYOUTS.get(info.data.get("format", ""))
        return layout.folder if path is None and layout else path

    @property
    def video(self) -> bool:
        return LAYOUTS[self.format].video if self.format in LAYOUTS else self.tracklets

    def read(self) -> Dataset:
        """Lists the samples, without opening an image."""
        return self._whole().first(self.identities) if self.identities else self._whole()

    def given_split(self) -> set[Sample] | None:
        """The labelled samples, if the seed does not draw them."""
        if self.one_shot is None or self.labels == "all":
            return None
        return read_split(self.one_shot, self._whole().train, self.video)

    def unused(self) -> Collection[str]:
        keys = ["one_shot"] if self.labels == "all" else []
        if self.format == "synthetic":
            return [*keys, "path"]
        return [*keys, "people", "cameras", "shots", *["tracklets"] * (self.format in LAYOUTS)]

    def contents(self) -> Mapping[str, str]:
        if self.format == "synthetic":
            return {}
        try:
            return {"path": digest_files(self.read().labelled_files())}
        except InputError as error:
            error.key = error.key or "path"
            raise

    def check(self) -> None:
        dataset = self.read()
        if problems := self._problems(dataset):
            raise problems[0]
        self.given_split()
        if self.format != "synthetic":
            from engine.methods.reid.decoding import check_readable

            check_readable(dataset)

    def describe(self) -> Description:
        dataset = self.read()
        facts: dict[str, Any] = {"format": self.format}
        for split, samples in dataset.splits.items():
            facts[split] = {
                "tracklets" if self.video else "images": len(samples),
                **({"frames": sum(sample.length for sample in samples)} if self.video else {}),
                "identities": len({sample.identity for sample in samples}),
                "cameras": len({sample.camera for sample in samples}),
            }
        if given := self.given_split():
            facts["labelled by data.one_shot"] = len(given.intersection(dataset.train))
        sought = {sample.identity for sample in dataset.query}
        facts["distractors"] = sum(sample.identity not in sought for sample in dataset.gallery)
        facts["skipped"] = {reason: count for reason, count in dataset.skipped.items() if count}
        warnings = [str(problem) for problem in self._problems(dataset)]
        if 0 < (matchless := dataset.matchless_queries()) < len(dataset.query):
            warnings.append(
                f"{matchless} of {len(dataset.query)} queries have no match under another camera, "
                "and are left out of the scores."
            )
        if both := sought & {sample.identity for sample in dataset.train}:
            warnings.append(
                f"{len(both)} identities are both in training and among the queries. If they are "
                "the same people, the test scores do not measure people never seen before."
            )
        return Description(facts, warnings)

    def _whole(self) -> Dataset:
        if self.format == "synthetic":
            return synthetic_dataset(self.people, self.cameras, self.shots, self.tracklets)
        if self.format == "table":
            from engine.methods.reid.table import read_table

            return read_table(self.path, self.tracklets)
        assert self.path is not None
        return read_layout(LAYOUTS[self.format], self.path)

    def _problems(self, dataset: Dataset) -> list[InputError]:
        problems = []
        if dataset.matchless_queries() == len(dataset.query):
            message = (
                "no query can match. A match is a gallery item of the same identity under another "
                f"camera, and none of the {len(dataset.query)} queries has one. Check that there "
                "are two cameras or more, and that query and gallery name people alike."
            )
            problems.append(InputError(message, "path"))
        people = len(cameras_by_identity(dataset.train))
        spare = min(people - 2, len(seen_twice(dataset.train)))
        if people < 2:
            message = f"training needs two identities or more, and the data has {people}."
            problems.append(InputError(message, "path"))
        elif self.val_identities > spare:
            message = (
                f"cannot hold out {self.val_identities} of {people} training identities: at most "
                f"{spare}. Two must be left, and each one held out must be seen by two cameras."
            )
            problems.append(InputError(message, "val_identities"))
        elif self.val_identities == 1:
            message = "one validation identity always ranks itself first. Hold out two or more."
            problems.append(InputError(message, "val_identities"))
        return problems
