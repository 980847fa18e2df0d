"""Columns that give the label away."""

import numpy as np
import pytest

from engine.methods.noisy_labels.data import Data
from engine.methods.noisy_labels.leaks import leaks
from engine.plan.summary import describe
from tests.driver import drive, plan_of
from tests.noisy_labels.samples import blobs, write_csv

ROW = np.arange(600)
CLASS = ROW // 200
RANDOM = np.random.default_rng(0)
FRAME = blobs(600).sort_values("label", ignore_index=True)


@pytest.mark.parametrize(
    ("name", "values", "shuffled", "sign"),
    [
        ("e", 7 - 2.5 * CLASS, True, "is the label again"),
        ("e", 1 * (CLASS == 1), True, "follows from the label"),
        ("e", RANDOM.permutation(120)[ROW // 5], True, "gives the label away on its own"),
        ("e", 1.7e9 + ROW / 30, True, "gives the label away on its own"),
        ("e", ROW, False, "like a counter or a clock"),
        ("e", ROW % 40 / 30, False, "like a counter or a clock"),
        ("oldLabel", (CLASS + (ROW % 5 == 0)) % 3, True, "is named like a label"),
    ],
    ids=["copy", "one-hot", "recording", "time", "counter", "frame", "noisy copy"],
)
def test_a_leak_is_warned_of_until_it_is_dropped_or_trusted(name, values, shuffled, sign, tmp_path):
    frame = FRAME.assign(**{name: values})
    keys = write_csv(
        tmp_path / "t.csv", frame.sample(frac=1, random_state=0) if shuffled else frame
    )
    (caveat,) = Data(**keys).caveats()
    assert caveat.startswith(f"Warning: Column {name!r}") and sign in caveat
    assert caveat.removeprefix("Warning: ") in Data(**keys).describe().warnings
    assert Data(**keys, drop=[name]).caveats() == Data(**keys, trust=[name]).caveats() == []


def test_real_features_are_not_warned_of(tmp_path):
    extra = {"constant": 1, "rare": 1 * (ROW == 7), "time": RANDOM.random(600), "side": ROW % 2}
    assert Data(**write_csv(tmp_path / "t.csv", FRAME.assign(**extra))).caveats() == []
    poses = Data().load()
    assert list(leaks(poses.table, poses.rest, ())) == []


def test_with_groups_a_copy_is_a_leak_and_a_groups_own_value_is_not(tmp_path):
    frame = FRAME.assign(person=ROW // 10, age=RANDOM.permutation(60)[ROW // 10], copy=CLASS)
    (caveat,) = Data(**write_csv(tmp_path / "t.csv", frame, group="person")).caveats()
    assert "Column 'copy' is the label again" in caveat


def test_the_plan_and_the_table_carry_the_warning_and_trust_retrains_nothing(project):
    project.write("data/t.csv", FRAME.assign(class_no=CLASS).to_csv(index=False))
    config = "{data: {format: table, path: t.csv}, hidden: [4], epochs: 1}"
    spec = project.write("spec.yaml", f"{{method: standard, config: {config}}}")
    warning = "Warning: Column 'class_no' is the label again"
    assert warning in "".join(describe(plan_of(spec)))
    drive(spec)
    assert warning in project.invoke("report", "spec").stdout
    trusting = drive(spec, sets=["config.data.trust=[class_no]", "name=spec"])
    assert trusting.counts.trained == 0
    assert warning not in project.invoke("report", "spec").stdout
