"""From what a script gives to its curve and its result."""

import io
import json
import math
import random
from functools import partial

import pytest

from engine.method import Objective
from engine.method.command import Command
from engine.method.selection import Selection
from engine.reading.events import read_events
from engine.reading.record import Record, read


def reading_of(text, objective="val", select="best_val", resumes=0, source="stdout", **keys):
    part = source if source == "stdout" else f"files/{source}"
    record = Record({part: partial(io.BytesIO, text.replace(" ¶ ", "\n").encode())}, resumes)
    objective, select = (Objective("maximize", objective), select) if objective else (None, "last")
    return read(record, source, Command([], source, **keys), objective, Selection.of(select))[0]


def answered(text, **options):
    """The metrics under each answer to its one doubt."""
    (doubt,) = reading_of(text, **options).doubts.values()
    found = [reading_of(text, **options | option.answer) for option in doubt.options]
    assert found and not any(reading.doubts for reading in found)
    return [reading.metrics for reading in found]


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("loss=0.5, acc: 50% lr = 1e-3.", {"loss": 0.5, "acc": 50, "lr": 0.001}),
        ('{"a": 1, "b": {"c": 2}, "d": "3", "e": true}', {"a": 1, "b/c": 2}),
        ("{'eval_loss': '0.25', 'epoch': 1.0}", {"eval_loss": 0.25, "epoch": 1}),
        ("loss: tensor(-0.5), f1=np.float64(.5)", {"loss": -0.5, "f1": 0.5}),
        ("\x1b[32mval/acc@1\x1b[0m: 9\r", {"val/acc@1": 9}),
        ("acc=1\racc=2", {"acc": 2}),
        ("params: 1,234,567 a=1,b=2", {"params": 1234567, "a": 1, "b": 2}),
        ("at: 12:30 on: 2026-01-02 v=1.2.3 took: 12ms acc: 0,5 mode: info --x=1", {}),
        ("New best acc: 3", {"best_acc": 3}),
        ("loss=-inf", {"loss": -math.inf}),
        ("mse: array(1.e-05) params: 950 K", {"mse": 1e-5}),
        ("Top-1 Acc: 7 Top-5 Acc: 9", {"Top-1_Acc": 7, "Top-5_Acc": 9}),
        ("Train Loss: 8 Vali Loss: 4", {"train_Loss": 8, "vali_Loss": 4}),
        ("val loss: 3 | EMA val loss: 2", {"val_loss": 3, "EMA_val_loss": 2}),
        ("| valid | epoch 001 | bleu 20.5 | n 100", {"epoch": 1, "bleu": 20.5, "n": 100}),
        (" * Acc@1 76.1 Acc@5 92.8", {"Acc@1": 76.1, "Acc@5": 92.8}),
        ("[5]\ttraining's auc: 9\tvalid_1's auc: 7", {"training_auc": 9, "valid_1_auc": 7}),
        ("P mAP: 100%|██| 4/4 ¶ 0.5 0.25", {"P": 0.5, "mAP": 0.25}),
        ("acc 98.5 ¶ acc 100 ¶ test 2785", {"acc": 100}),
        ("return=[10.] acc: [0.5] val_f1: 83 -> 72", {"return": 10, "acc": 0.5, "val_f1": 72}),
        (
            "train/val acc: 99/72 loss/f1: 0.5/7",
            {"train_acc": 99, "val_acc": 72, "loss": 0.5, "f1": 7},
        ),
        ("acc: 99 (train) 72 (val)", {"train_acc": 99, "val_acc": 72}),
        ("macro avg   0.50   0.60", {}),
        ("acc  cp  dur ¶ 0.8   +  0.1 ¶ 0.7      0.2", {"acc": 0.7, "dur": 0.2}),
        ("Loaded 100 images in 3.2 seconds with Python 3.10", {}),
        ("x INFO: copypaste: AP,AP50 ¶ x INFO: copypaste: 21.5,40.0", {"AP": 21.5, "AP50": 40}),
        ("| AP | AR | ¶ |:--|:--| ¶ | 1.5 | 2 |", {"AP": 1.5, "AR": 2}),
        (
            "Train: loss=1 ¶ Val: loss=3 ¶ Test set: f1: 5",
            {"train_loss": 1, "val_loss": 3, "f1": 5},
        ),
    ],
)
def test_a_lines_numbers(line, values):
    assert reading_of(line, None).metrics == values


@pytest.mark.parametrize(
    "text",
    [
        "val=1 t=10 ¶ val=2 t=20",
        "t=9 ¶ t=10 ¶ val=1 ¶ t=20 ¶ val=2",
        "val=1 ¶ t=10 ¶ val=2 ¶ t=20",
        "Epoch 0 t=5 ¶ Epoch 1 val=1 ¶ Epoch 1 t=10 ¶ Epoch 2 val=2 ¶ Epoch 2 t=20",
        "val=1 ¶ t=10 ¶ val=2 ¶ t=20 ¶ Done, with val=2",
        "[0/1] val: 0 (0) ¶ [1/1] val: 2 (1) ¶ t=10 ¶ [0/1] val: 9 (9) ¶ [1/1] val: -5 (2) ¶ t=20",
    ],
)
def test_a_value_joins_its_own_step_with_no_question(text):
    reading = reading_of(text)
    assert [(step["val"], step["t"]) for step in reading.curve] == [(1, 10), (2, 20)]
    assert (reading.metrics["t"], reading.doubts) == (20, {})


def test_an_evaluation_before_training_shifts_nothing():
    curve = reading_of("val=0 ¶ t=10 ¶ val=1 ¶ t=20 ¶ val=2 ¶ end=3").curve
    assert curve == [{"val": 0}, {"val": 1, "t": 10}, {"val": 2, "t": 20}, {"end": 3}]


def test_without_an_objective_a_repeated_name_ends_a_step():
    curve = reading_of("a=1 ¶ b=2 ¶ a=3 ¶ b=4", None).curve
    assert curve == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]


@pytest.mark.parametrize(
    ("text", "name", "readings"),
    [
        ("[rank 0] epoch: 0 val: 5 ¶ [rank 1] epoch: 0 val: 6", "val", [5, 6]),
        ("epoch: 0 val: 9 ¶ epoch: 0 val: 1 ¶ epoch: 1 val: 2", "val", [2, 9, 9]),
        ("Train: 140, val: 500 ¶ Epoch: 1, val: 1 ¶ Epoch: 2, val: 2", "val", [2, 500]),
        ("val: 5 ¶ test: 41 ¶ val: 9 ¶ test: 82 ¶ val: 7", "test", [41, 82]),
        ("epoch 1 val: 1 test: 4 ¶ epoch 2 val: 3 ¶ epoch 3 val: 2 test: 6", "test", [4]),
        ("val: 2 ¶ test: 4 ¶ val: 1 ¶ test: 5 ¶ Reloaded: test: 7", "test", [4, 7]),
        ("val: 9 ¶ val: 1.2k", "val", [9]),
        ("fold 1 val: 1 ¶ fold 2 val: 3", "val", [3, 1, 2, 3]),
        ("Forest ¶ val: 3 ¶ Guessing ¶ val: 1", "val", [1, 3, 2, 3]),
        ("epoch 1 val: 2 ¶ epoch 2 val: 1 ¶ epoch 2 test: 6", "test", [6]),
        ("1/3 val=5\r2/3 val=9\r3/3 val=7", "val", [7, 9]),
        ("epoch 0 val: 1 ¶ epoch 1 val: 2 ¶ epoch 0 val: 3 ¶ epoch 1 val: 6", "val", [6, 2, 4, 6]),
    ],
)
def test_two_readings_are_a_doubt_and_each_answer_gives_its_own(text, name, readings):
    assert name not in reading_of(text).metrics
    assert [metrics[name] for metrics in answered(text)] == readings


@pytest.mark.parametrize(
    ("source", "text", "metrics"),
    [
        ("a.csv", "val,t ¶ 1,5 ¶ lr,val,t ¶ 0,2,6", {"val": 2, "t": 6, "lr": 0}),
        (
            "a.csv",
            "step,metric,value ¶ 0,val,1 ¶ 0,t,5 ¶ 1,val,2 ¶ 1,t,6",
            {"step": 1, "val": 2, "t": 6},
        ),
        ("a.csv", "val,t ¶ 7,1,5", None),
        ("a.csv", "val,val ¶ 1,5", None),
        ("a.csv", "val,t ¶ 1,5 ¶ ,6", None),
        ("a.json", '{"val": {"0": 1, "1": 2}, "t": {"0": 5, "1": 6}}', {"val": 2, "t": 6}),
        ("a.json", '{"t": [9, 8, 7, 6], "val": [1, 2]}', None),
        ("stdout", "val: 1 t: 5 ¶ val: None t: 6", None),
        ("stdout", "t: 5 val: 1 ¶ t: 6 val: 2 ¶ t: 7", None),
    ],
)
def test_an_untidy_file_gives_its_values_or_a_doubt(source, text, metrics):
    reading = reading_of(text, select="last", source=source)
    assert (None if reading.doubts else reading.metrics) == metrics


def test_the_files_of_several_folds_are_several_runs():
    parts = {f"files/{n}/r.json": partial(io.BytesIO, b'{"acc": %d}' % n) for n in (1, 2, 6)}
    command = Command([], "*/r.json")
    assert read(Record(parts), command.source, command, None, Selection())[0].doubts
    command = Command([], "*/r.json", runs="mean")
    assert read(Record(parts), command.source, command, None, Selection())[0].metrics == {"acc": 3}


def test_an_offered_pattern_reads_a_number_whole_or_not_at_all():
    assert not reading_of("bleu came to 0,725", "bleu").doubts[""].options
    options = reading_of("(AP) @[ IoU=0.50 ] = 0.72", "AP").doubts[""].options
    assert [option.number for option in options] == [0.5, 0.72]


def test_lines_under_different_splits_are_not_one_curve():
    text = "on dev: ¶ f1: 1 ¶ on test: ¶ f1: 8 ¶ on dev: ¶ f1: 2 ¶ on test: ¶ f1: 9"
    assert [metrics["f1"] for metrics in answered(text, objective="f1")] == [2, 9]


def test_an_objective_that_stands_for_several_offers_each():
    table = "epoch,split,acc ¶ 1,train,9 ¶ 1,val,5 ¶ 2,train,10 ¶ 2,val,4"
    found = answered(table, objective="acc", source="a.csv")
    assert [(metrics["train_acc"], metrics["val_acc"]) for metrics in found] == [(10, 4), (9, 5)]


def test_a_missing_name_is_shown_in_its_line_with_a_pattern_that_reads_it():
    (doubt,) = reading_of("a=1 ¶ the bleu score came to 24 points", "bleu").doubts.values()
    (option,) = doubt.options
    assert (option.where.line, option.number) == (2, 24)
    assert reading_of(option.where.text, "bleu", patterns=option.answer["pattern"]).metrics == {
        "bleu": 24
    }


def test_a_line_that_only_repeats_the_objective_is_no_doubt():
    text = "val: 1 ¶ Saving with val: 1 ¶ val: 5 ¶ Saving with val: 5 ¶ val: 3"
    assert reading_of(text, select="last").metrics == {"val": 3}


@pytest.mark.parametrize(("start", "loss"), [("{} ", 10), ("", 9)])
def test_training_that_goes_on_after_the_best_evaluation_is_not_joined_to_it(start, loss):
    lines = []
    for step in range(15):
        lines += [f"{start.format(step)}val {step}.0"] * (step % 5 == 0)
        lines.append(f"{start.format(step)}train {step}.0")
    assert reading_of(" ¶ ".join(lines)).metrics == {"val": 10, "train": loss}


def test_a_rounded_copy_is_the_same_number():
    assert reading_of("Table, val: 14.974 ¶ Exactly, val: 14.9744").metrics == {"val": 14.9744}
    assert reading_of("Table, val: 0.85 ¶ Exactly, val: 0.853").doubts


def test_a_mean_over_some_batches_of_an_evaluation_is_left_out():
    text = "Test: [0/20] acc 3.0 (3.0) ¶ Test: [10/20] acc 5.0 (4.0) ¶ * top: 7 ¶ " * 2
    assert reading_of(text, "top").metrics == {"top": 7}


def test_patterns_replace_the_rules():
    patterns = [r"val loss (?P<val>\S+)", r"\((?P<acc>\S+)\)"]
    assert reading_of("x=1 (98%) ¶ val loss 0.5,", patterns=patterns).curve == [
        {"acc": 98, "val": 0.5}
    ]
    assert "took 'high' for val" in reading_of("val loss high", patterns=patterns).doubts[""].text


def test_a_resumed_curve_drops_the_abandoned_steps():
    steps = [(0, 1), (1, 2), (2, 9), (3, 4), (2, 3), (3, 4), (4, 5)]
    text = " ¶ ".join(f"epoch: {epoch} val: {val} ¶ t: {10 * val}" for epoch, val in steps)
    reading = reading_of(text, resumes=1)
    assert [(step["val"], step["t"]) for step in reading.curve] == [
        (v, 10 * v) for v in range(1, 6)
    ]


@pytest.mark.parametrize(("select", "mean"), [("mean", 3), ({"mean_of_last": 2}, 4)])
def test_a_result_may_be_a_mean(select, mean):
    text = " ¶ ".join(f"val: {val} ¶ t: {10 * val}" for val in (1, 6, 2))
    assert reading_of(text, select=select).metrics == {"val": mean, "t": 10 * mean}


def written(draw):
    """A known curve in a drawn layout: its text, the objective's name, and its values."""
    count = draw.randint(3, 9)
    val, test, loss = (draw.sample(range(100, 999), count) for _ in range(3))
    sign, between = draw.choice([": ", "=", " = ", " "]), draw.choice([" ", ", ", " | "])
    joint, first = draw.choice(["_", " ", "/"]), draw.randint(0, 1)
    counter = draw.choice(["", "Epoch {} ", "epoch: {}, ", "[Epoch {}/9] ", "step={}00 "])
    stamp = draw.choice(["", "2026-01-02 10:00:{:02},123 - INFO - ", "[01/02 10:00:{:02}] "])
    shape = draw.choice(["line", "lines", "header", "json"])
    order = (
        draw.sample(["train", "val", "test"], 3)
        if draw.random() < 0.5
        else ["train", "val", "test"]
    )
    habits = {
        habit
        for habit in ("batches", "improved", "zero-shot", "closing", "ema", "sanity", "ranks")
        if draw.random() < 0.15
    }
    lines = []

    def say(epoch, **values):
        start = stamp.format(draw.randrange(60)) + counter.format(epoch) * (shape != "header")
        pairs = {
            f"{s}{joint}{'loss' if s == 'train' else 'acc'}": v / 1000 for s, v in values.items()
        }
        texts = [f"{name}{sign}{value:.3f}" for name, value in pairs.items()]
        if shape == "json":
            named = {name.replace(joint, "_"): value for name, value in pairs.items()}
            lines.append(json.dumps(({"epoch": epoch} if counter else {}) | named))
        else:
            lines.extend(
                start + text for text in ([between.join(texts)] if shape == "line" else texts)
            )

    lines.append("Namespace(lr=0.1, epochs=9) ¶ Using 4 workers")
    if "zero-shot" in habits:
        say(first - 1 if first else 0, test=1)
    for step in range(count):
        lines += [counter.format(step + first)] * (shape == "header")
        if "batches" in habits:
            lines += [f"[{batch}/9] batch_time: 0.{batch} lr: 0.1" for batch in range(0, 9, 3)]
        if "sanity" in habits and counter and not step:
            say(first, val=1000)
        values = {"train": loss[step], "val": val[step], "test": test[step]}
        is_tested = "improved" not in habits or val[step] == max(val[: step + 1])
        say(
            step + first,
            **{split: values[split] for split in order if split != "test" or is_tested},
        )
        if "ema" in habits and shape != "json":
            lines.append(f"EMA val{joint}acc{sign}0.9995")
        if "ranks" in habits and counter and shape != "json":
            lines.append(f"[rank 1] {counter.format(step + first)}val{joint}acc{sign}0.9999")
    if order.index("test") < order.index("val") and val[:-1] == sorted(val[:-1]) and not counter:
        habits.add("improved")  # it then looks just as a zero-shot score and that habit would
    lines += [f"Best val acc: {max(val) / 1000}"] * ("closing" in habits)
    joint = "/" if joint == "/" and shape != "json" else "_"
    best = val.index(max(val))
    names = (f"val{joint}acc", f"test{joint}acc", f"train{joint}loss")
    truth = {name: curve[best] / 1000 for name, curve in zip(names, (val, test, loss), strict=True)}
    return " ¶ ".join(lines), truth, [value / 1000 for value in val], habits


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_a_known_curve_in_any_layout_is_read_or_doubted_and_never_misread(seed):
    draw = random.Random(seed)
    for _ in range(300):
        text, truth, curve, habits = written(draw)
        reading = reading_of(text, objective := next(iter(truth)))
        metrics = {"train_loss": reading.metrics.get("loss")} | reading.metrics
        for name, value in truth.items():
            is_doubted = {"", name, name.removeprefix("train_")} & reading.doubts.keys()
            assert metrics.get(name) == (None if is_doubted else value), (
                name,
                text.replace(" ¶ ", "\n"),
            )
        if "" not in reading.doubts:
            values = [step[objective] for step in reading.curve[: reading.steps]]
            # One line of another form, with no step number, may be taken for a closing line.
            assert values == [value for value in curve if value in values], text
            assert len(curve) - len(values) <= ("improved" in habits), text
        assert habits - {"batches", "closing"} or not reading.doubts, text


@pytest.mark.slow
def test_event_files_are_read_as_far_as_they_are_whole(tmp_path):
    from tensorboard.summary import Writer
    from tensorboardX import SummaryWriter

    with SummaryWriter(tmp_path / "x") as writer:
        writer.add_scalar("acc", 0.9, 300)
        writer.add_text("note", "text")
        writer.add_scalars("loss", {"val": 2}, 1)
        writer.add_scalar("acc", 0, 301)
    writer = Writer(str(tmp_path / "validation"))  # with tensors, as TensorFlow 2 writes them
    writer.add_scalar("acc", 0.7, 5)
    writer.close()

    def events(folder, stream=None):
        file = next((tmp_path / folder).glob("events*"))
        found = read_events(stream or io.BytesIO(file.read_bytes()), str(file))
        return [(name.short, v, row.counters["step"]) for _, row in found for name, v in row.values]

    assert events("x") == [("acc", 0.9, 300), ("acc", 0, 301)]
    assert events("x/loss/val") == [("loss/val", 2, 1)]
    assert events("validation") == [("validation/acc", 0.7, 5)]
    content = next((tmp_path / "x").glob("events*")).read_bytes()
    first = events("x", cut := io.BytesIO(content[:-3]))
    assert first + events("x", io.BytesIO(content[cut.tell() :])) == events("x")
