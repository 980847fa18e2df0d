import subprocess
import sys
from importlib.util import spec_from_file_location

import pytest
import torch

from engine.method import InputError, Objective, Run
from engine.method.imports import after_import
from engine.method.run import Pack, Stopped
from engine.method.train import train_here
from engine.store.values import dump_value, load_value

STEPS = [
    {"val": 1, "test": 5, "rare": 9},
    {"val": 3, "test": 4},
    {"val": 3, "test": 7},
    {"val": 2, "test": 6},
]


@pytest.mark.parametrize(
    ("best_by", "result", "weights"),
    [
        (None, {"val": 2, "test": 6, "rare": 9}, 3),
        (Objective("maximize", "val"), STEPS[1], 1),
        (Objective("minimize", "val"), STEPS[0], 0),
    ],
)
def test_the_result_and_the_weights_are_of_one_step(best_by, result, weights):
    run, live = Run(0, best_by=best_by), torch.zeros(())
    for step, metrics in enumerate(STEPS):
        run.report(metrics, state={"w": live.fill_(step)})
    live.fill_(99)
    assert (run.result(), run.kept_weights()["w"]) == (result, weights)


def test_a_method_is_unwound_only_when_its_whole_pack_has_failed():
    pack = Pack()
    one, other = Run(0, pack=pack), Run(1, pack=pack)
    one.report({"loss": torch.tensor(float("inf"))})
    other.report({"loss": 1})
    assert (one.failure, one.curve, other.active) == ("diverged: loss is inf at step 0", [], True)
    with pytest.raises(Stopped):
        other.fail("enough")


def test_streams_differ_by_seed_and_purpose_and_never_change():
    assert [Run(0).rng("noise"), Run(0).rng("order"), Run(1).rng("noise")] == [
        2387865974,
        2436320598,
        4134180478,
    ]


def test_a_loss_needs_a_direction():
    assert Objective.parse("val_accuracy") == ("maximize", "val_accuracy")
    with pytest.raises(InputError, match="minimize val_loss"):
        Objective.parse("val_loss")


ORDINARY = """
import torch
import engine

class Config(engine.Config):
    select = "best_val"
    objective = "minimize val_loss"

def train(config: Config, run: engine.Run) -> None:
    model = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(4, 1)).to(run.device)
    optimizer = torch.optim.Adam(model.parameters())
    if run.state is not None:
        model.load_state_dict(run.state["model"])
        optimizer.load_state_dict(run.state["optimizer"])
    for epoch in range(run.step, 5):
        optimizer.zero_grad()
        loss = model(torch.randn(8, 4)).square().mean()
        loss.backward()
        optimizer.step()
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        run.report({"val_loss": loss}, state=state)
"""


def test_a_script_on_the_global_generators_resumes_exactly_from_any_checkpoint(project):
    project.write("mine.py", ORDINARY)
    saved = []
    (whole,) = train_here(
        "mine.py:train", [({}, 3)], write_checkpoint=lambda c: saved.append(dump_value(c))
    )
    assert len(saved) == 5
    for content in saved:
        (resumed,) = train_here("mine.py:train", [({}, 3)], checkpoints=[load_value(content)])
        assert (resumed.curve, resumed.chosen_step) == (whole.curve, whole.chosen_step)
        torch.testing.assert_close(resumed.kept_weights()["model"], whole.kept_weights()["model"])


def test_planning_the_built_in_methods_imports_no_torch_ray_or_mlflow(project):
    project.write("s.yaml", "variants: {A: {method: jocot}, B: {method: spue_net}}")
    code = (
        "import sys; from engine.cli import app;"
        "app(['sweep', 's.yaml', '--dry-run'], standalone_mode=False);"
        "print(sorted({'torch', 'ray', 'mlflow'} & set(sys.modules)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "2 cells" in printed
    assert printed.endswith("[]\n")


def test_awaiting_a_library_leaves_other_import_hooks_in_force(project, monkeypatch):
    class Elsewhere:
        def find_spec(self, name, path=None, target=None):
            return spec_from_file_location(name, file) if name == "awaited" else None

    file, seen = project.write("far/away.py", "value = 7"), []
    monkeypatch.setattr(sys, "meta_path", [Elsewhere(), *sys.meta_path])
    after_import("awaited", lambda module: seen.append(module.value))
    __import__("awaited")
    del sys.modules["awaited"]
    assert seen == [7]
