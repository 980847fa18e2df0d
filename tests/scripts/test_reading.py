"""From what a script gives to its curve."""

import math

import pytest

from engine.method import InputError
from engine.worker.command.events import read_events
from engine.worker.command.lines import Lines
from engine.worker.command.steps import Logged, Steps


def curve_of(text, objective="val", patterns=()):
    lines, steps = Lines(patterns, objective), Steps(objective)
    for line in text.split("|"):
        steps.add(Logged(lines.values(line)))
    whole, rest = steps.whole()
    surplus = lines.surplus()
    return [{k: v for k, v in s.items() if k not in surplus} for s in (*whole, rest) if s]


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
        ("New best acc: 3, best val acc: 4", {"best_acc": 4}),
        ("loss=-inf", {"loss": -math.inf}),
    ],
)
def test_a_lines_numbers(line, values):
    assert curve_of(line, None) == ([values] if values else [])


@pytest.mark.parametrize(
    "text",
    [
        "val=1 t=10|val=2 t=20",
        "t=9|t=10|val=1|t=20|val=2",
        "val=1|t=10|val=2|t=20",
    ],
)
def test_a_value_joins_its_own_step_on_either_side_of_the_objective(text):
    assert curve_of(text) == [{"val": 1, "t": 10}, {"val": 2, "t": 20}]


def test_counters_say_which_step_a_value_is_of():
    text = "epoch=1 val=1|epoch=1 t=10|epoch=2 val=2|epoch=3 u=5|epoch=3 val=3|epoch=3 once=7"
    assert curve_of(text) == [
        {"epoch": 1, "val": 1, "t": 10},
        {"epoch": 2, "val": 2},
        {"epoch": 3, "val": 3, "u": 5},
        {"once": 7},
    ]
    stuck = "step=0 val=0|step=0 t=10|step=0 val=1|step=0 t=20|step=0 val=2"
    assert [step.get("t") for step in curve_of(stuck)] == [None, 10, 20]


def test_an_evaluation_before_training_shifts_nothing():
    assert curve_of("val=0|t=10|val=1|t=20|val=2|end=3") == [
        {"val": 0},
        {"val": 1, "t": 10},
        {"val": 2, "t": 20},
        {"end": 3},
    ]


def test_without_an_objective_a_repeated_name_ends_a_step():
    assert curve_of("a=1|b=2|a=3|b=4", None) == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]


def test_one_name_for_several_splits_is_never_mixed():
    text = "Train: loss=1 acc=2|Val: loss=3 acc=4|Test set: f1: 5"
    (step,) = curve_of(text, "val_acc")
    assert step == {"train_loss": 1, "train_acc": 2, "val_loss": 3, "val_acc": 4, "f1": 5}
    with pytest.raises(InputError, match="several values in the output: train_acc, val_acc"):
        curve_of(text, "acc")


def test_patterns_replace_the_rules():
    patterns = [r"val loss (?P<val>\S+)", r"\((?P<acc>\S+)\)"]
    assert curve_of("x=1 (98%)|val loss 0.5,", "val", patterns) == [{"acc": 98, "val": 0.5}]
    with pytest.raises(InputError, match="took 'high' for val"):
        curve_of("val loss high", "val", patterns)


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

    def records(folder):
        return [r for _, r in read_events(next((tmp_path / folder).glob("events*")), 0)[0]]

    assert records("x") == [Logged({"acc": 0.9}, 300), Logged({"acc": 0}, 301)]
    assert records("x/loss/val") == [Logged({"loss/val": 2}, 1)]
    assert records("validation") == [Logged({"validation/acc": 0.7}, 5)]
    file = next((tmp_path / "x").glob("events*"))
    content = file.read_bytes()
    file.write_bytes(content[:-3])
    first, offset = read_events(file, 0)
    file.write_bytes(content)
    assert [record for _, record in first + read_events(file, offset)[0]] == records("x")
