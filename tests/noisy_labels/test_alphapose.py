import json

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from engine.method import InputError
from engine.methods.noisy_labels.alphapose import (
    KEYPOINTS,
    import_with_label_file,
    import_with_labels,
)
from engine.methods.noisy_labels.import_command import alphapose
from tests.noisy_labels.samples import read_file


def person(second, value=1.0, score=2.0, suffix=""):
    name = f"2018-07-04T12_00_{second:02}.500000{suffix}.png"
    return {"image_id": name, "keypoints": [value] * 51, "score": score, "idx": [[0.0]]}


def tag(second, trial=1, label=7):
    return f"2018-07-04T12:00:{second:02}.500000,{'0.5,' * 42}3,1,{trial},{label}\n"


def save(path, contents):
    path.write_text(contents if isinstance(contents, str) else json.dumps(contents))
    return path


def command(*arguments):
    app = typer.Typer()
    app.command()(alphapose)
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def test_each_frame_keeps_its_most_confident_person(tmp_path):
    people = [person(0, 1, 2), person(1, 5), person(0, 2, 3), person(0, 2, 1, suffix=" (1)")]
    nobody = person(2) | {"keypoints": []}
    table, counts = import_with_labels([save(tmp_path / "a.json", [*people, nobody])], ["fall"], 5)
    assert table["nose_x"].to_pylist() == [2, 5]
    assert counts == {
        "rows": 2,
        "detections": 5,
        "frames with several people": 1,
        "other people left out": 1,
        "copies of a frame merged": 1,
        "frames without a person": 1,
        "recordings": 1,
    }


@pytest.mark.parametrize(
    "name", ["{t}_{n}.png", "camera{n}/{t}.png", "{t}/{n}.jpg", "{t} ({n}).png"]
)
def test_distinct_frames_with_one_timestamp_stay_apart(name, tmp_path):
    names = [name.format(t="2024-05-01T10_00_00", n=n) for n in (1, 2, 3)]
    found = [person(0, n + 1) | {"image_id": name} for n, name in enumerate(names)]
    table, _ = import_with_labels([save(tmp_path / "a.json", found)], ["fall"], 5)
    assert table["frame"].to_pylist() == names


def joints(count, x=10):
    return [value for joint in range(count) for value in (x + joint, 20 + joint, 0.9)]


def as_openpose(coco):
    """AlphaPose's docs give this order, in which 17 is the neck."""
    order = [0, 17, 6, 8, 10, 5, 7, 9, 12, 14, 16, 11, 13, 15, 2, 1, 4, 3]
    return [value for joint in order for value in coco[3 * joint : 3 * joint + 3]]


FORMS = {
    "halpe 26": ([{"image_id": "0.jpg", "score": 2, "keypoints": joints(26)}], 26),
    "halpe 136": ([{"image_id": "0.jpg", "score": 2, "keypoints": joints(136)}], 136),
    "open": ({"0.jpg": {"people": [{"pose_keypoints_2d": as_openpose(joints(18))}]}}, 18),
    "cmu": ({"0.jpg": {"version": "0.3", "bodies": [{"joints": as_openpose(joints(18))}]}}, 18),
    "one image": ({"version": "0.3", "bodies": [{"joints": as_openpose(joints(18))}]}, 18),
    "tracked": ({"0.jpg": [{"keypoints": joints(17), "scores": 2, "idx": 1}]}, 17),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_cocos_joints_or_all_of_its_own(form, tmp_path):
    content, count = FORMS[form]
    files = [save(tmp_path / "a.json", content)]
    table, counts = import_with_labels(files, ["walk"], 5)
    assert table.to_pandas()[KEYPOINTS].to_numpy().tolist() == [joints(17)]
    assert counts.get("joints left out of a person", 0) == count - 17
    table, _ = import_with_labels(files, ["walk"], 5, all_joints=True)
    assert table.to_pandas().loc[0, "nose_x":].tolist() == joints(count)


def test_a_folder_with_a_file_for_each_image_is_one_recording(tmp_path):
    faint = {"pose_keypoints_2d": [0.1] * 54}
    save(tmp_path / "0.json", {"people": [faint, {"pose_keypoints_2d": joints(18)}]})
    save(tmp_path / "1.json", {"people": []})
    table, counts = import_with_labels([tmp_path], ["walk"], 5)
    assert (table["nose_x"].to_pylist(), counts["frames without a person"]) == ([10], 1)


def test_one_tracked_person_can_be_followed(tmp_path):
    found = [
        {"image_id": f"{n}.jpg", "idx": who + 1, "score": 2 + (n + who) % 2}
        | {"keypoints": joints(17, 10 + 500 * who)}
        for n in range(4)
        for who in (0, 1)
    ]
    output = tmp_path / "out.csv"

    def imported(found, *options):
        result = command(save(tmp_path / "a.json", found), "--label", "x", "-o", output, *options)
        return list(pd.read_csv(output).nose_x), result.output

    noses, said = imported(found)
    assert noses == [510, 10, 510, 10]
    assert "frames with several people: 4" in said and "--person follows one" in said
    assert list(pd.read_csv(output).track_idx) == [2, 1, 2, 1]
    assert imported(found, "--person", "1")[0] == [10] * 4
    assert imported(found[1:], "--person", "main")[0] == [510] * 4
    assert "frames without a person: 1" in imported(found[1:], "--person", "1")[1]
    with pytest.raises(InputError, match=r"no person 3.*1 \(in 4 frames\)"):
        imported(found, "--person", "3")
    with pytest.raises(InputError, match="--pose_track"):
        imported([one | {"idx": [0.0]} for one in found], "--person", "main")
    with pytest.raises(InputError, match=r"'0\.jpg' comes again"):
        imported(found + found)


def test_a_pause_starts_a_recording_and_two_cameras_share_it(tmp_path):
    first = save(tmp_path / "a.json", [person(second) for second in (20, 0, 4, 8)])
    second = save(tmp_path / "b.json", [person(21, 2)])
    video = save(tmp_path / "c.json", [person(0) | {"image_id": f"f ({n}).jpg"} for n in (1, 2)])
    table, _ = import_with_labels([first, second, video], ["fall", "fall", "sit"], 5)
    assert pd.factorize(table["recording"].to_pandas())[0].tolist() == [0, 1, 1, 1, 0, 2, 2]
    assert table["label"].to_pylist() == ["fall"] * 5 + ["sit"] * 2


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".tsv"])
def test_the_command_writes_a_table_whose_features_are_the_keypoints(suffix, tmp_path):
    frames = save(tmp_path / "a.json", [person(0), person(2), person(9)])
    rows = ["TimeStamps,Sensor\n,x\n", tag(0), tag(1), tag(2, label=20), tag(30, trial=2)]
    output = tmp_path / f"table{suffix}"
    result = command(frames, "--labels", save(tmp_path / "tags.csv", "".join(rows)), "-o", output)
    assert "frames without a person: 1\n" in result.stdout
    assert "frames without a label: 1\n" in result.stdout
    table = read_file(output, group="subject")
    assert (table.columns, table.classes) == (KEYPOINTS, [7, 20])


@pytest.mark.parametrize(
    ("frames", "tags", "message"),
    [
        ('[{"image_id": ', tag(0), "line 1: not JSON"),
        ({"0.jpg": {}}, tag(0), "not AlphaPose's output"),
        ([person(0), {"image_id": "x"}], tag(0), "detection 2: it needs"),
        ([person(0) | {"keypoints": [1] * 48}], tag(0), "48 keypoint values"),
        ([person(0, float("nan"))], tag(0), "not finite"),
        ([person(0, 0)], tag(0), "no frame has a person"),
        ([person(0)], tag(1), "has its timestamp in"),
        ([person(0)], tag(0) + tag(1, label=""), "line 2: a row must have 47 fields"),
        ([person(0)], tag(0) + tag(1).replace("2018-07-04T", "4/7/18 "), "line 2: a row must"),
        ([person(0)], tag(0) + tag(0, label=8), "line 2: an earlier row labels"),
        ([person(0)], "a,b\n", "no row starts with a timestamp"),
    ],
)
def test_bad_input_is_refused(frames, tags, message, tmp_path):
    with pytest.raises(InputError, match=message):
        import_with_label_file([save(tmp_path / "a.json", frames)], save(tmp_path / "t.csv", tags))


def test_bad_arguments_are_refused_and_nothing_is_written(tmp_path):
    file, tags = save(tmp_path / "a.json", [person(0)]), save(tmp_path / "t.csv", tag(0))
    output = tmp_path / "out.csv"
    for arguments, message in [
        ([file, "-o", output], "give either"),
        ([file, file, "--label", "a", "-o", output], "2 files and 1 labels"),
        ([file, file, "--label", "a", "--label", "b", "-o", output], "repeats"),
        ([tmp_path / "absent.json", "--label", "a", "-o", output], "cannot read"),
        ([file, "--labels", tags, "-o", tags], "would overwrite"),
    ]:
        with pytest.raises(InputError, match=message):
            command(*arguments)
    assert not output.exists()


def test_a_recording_in_alphaposes_own_shape(tmp_path):
    """Up to three people a frame, `idx` flat or nested, and confidences above 1."""
    random, found = np.random.default_rng(0), []
    for frame in range(40):
        name = f"2018-07-04T12_04_{17 + frame * 0.055:09.6f}.png"
        for place in range(1 + frame % 3):
            found.append(
                {
                    "image_id": name,
                    "category_id": 1,
                    "keypoints": (random.random((17, 3)) * [640, 480, 1.2]).ravel().tolist(),
                    "score": 3 * random.random(),
                    "box": random.random(4).tolist(),
                    "idx": [[0.0], [0.0]] if place else [0.0],
                }
            )
    table, counts = import_with_labels([save(tmp_path / "a.json", found)], ["fall"], 5)
    assert (counts["detections"], counts["rows"], counts["recordings"]) == (79, 40, 1)
    assert not any("tracked" in name for name in counts)
    detections = pd.DataFrame(found)
    best = detections.loc[detections.groupby("image_id", sort=False).score.idxmax()]
    assert table.select(KEYPOINTS).to_pandas().to_numpy().tolist() == list(best.keypoints)


def test_upfalls_label_file_has_headers_shorter_than_its_rows(tmp_path):
    headers = [f"TimeStamps,{'Sensor,' * 42}Subject,Activity,Trial\n", f"{',x-axis (g)' * 42}\n"]
    labels = [7] * 8 + [1] * 2
    rows = [tag(second, trial=2, label=label) for second, label in enumerate(labels)]
    files = [save(tmp_path / "a.json", [person(second) for second in range(10)])]
    table, _ = import_with_label_file(files, save(tmp_path / "t.csv", "".join(headers + rows)))
    about = table.select(["subject", "activity", "trial", "label"]).to_pylist()
    assert about == [{"subject": 3, "activity": 1, "trial": 2, "label": n} for n in labels]
