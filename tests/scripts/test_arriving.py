"""A setting reaches the script as the cell means it, or the sweep stops."""

import pytest

import engine
from tests.trust.own import asked, said, scores, write_command

PARSES = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--on", {how})
print("v:", float(parser.parse_args().on))
"""
NEGATABLE = "action=argparse.BooleanOptionalAction, default=True"


def test_two_cells_that_run_one_command_are_refused_and_the_advice_works(project):
    script = PARSES.format(how=NEGATABLE)
    write_command(project, "python run.py {args}", script, "variants: {A: {}, B: {on: false}}")
    assert "spec.yaml:2" in (doubt := asked(project, "--dry-run")) and "`no-on: true`" in doubt
    write_command(project, "python run.py {args}", script, "variants: {A: {}, B: {no-on: true}}")
    assert scores() == [1, 0]


@pytest.mark.parametrize(
    ("words", "how", "value"),
    [
        ("{args}", NEGATABLE, "false"),
        ("{args}", "action='store_true', default=True", "false"),
        ("{args}", "action='store_false'", "true"),
        ("--on {on}", "type=bool", "false"),
        ("--on {on}", "type=list", "[1, 2]"),
        ("--on={on}", "default=True", "false"),
        ("--on {on} --on 3", "type=int", "2"),
    ],
)
def test_a_parser_that_contradicts_the_cell_stops_the_sweep(project, words, how, value):
    write_command(
        project, f"python run.py {words}", PARSES.format(how=how), f"config: {{on: {value}}}"
    )
    assert f"the cell says on: {value}, but" in asked(project)


@pytest.mark.parametrize(
    ("words", "how", "values"),
    [
        ("{args}", "action='store_true'", [True, False]),
        ("--{overrides}", "type=eval", [True, False]),
        ("--{overrides}", "type=len", ["3x", "a,b c"]),
        ("--on {on}", "type=float", [-5e-5, -1e-30]),
        ("--on {on}", "type=lambda text: text == 'true'", [True, False]),
    ],
)
def test_settings_arrive(project, words, how, values):
    write_command(
        project, f"python run.py {words}", PARSES.format(how=how), f"grid: {{on: {values}}}"
    )
    assert scores() == [len(value) if isinstance(value, str) else value for value in values]


@pytest.mark.parametrize(
    "script",
    [
        "import click; click.command()(click.option('--on/--no-on', default=True)(lambda on: 0))()",
        "import fire",
    ],
)
def test_other_parsers_that_take_false_for_true_stop_the_sweep(project, script):
    project.write("fire.py", "")
    words = "{args}" if "click" in script else "--on={on}"
    write_command(project, f"python run.py {words}", script, "config: {on: false}")
    assert "the cell says on: false, but" in asked(project)


@pytest.mark.parametrize(("words", "is_paired"), [("{x} {seed}", True), ("{x}", False)])
def test_only_a_seed_that_reached_something_pairs(project, words, is_paired):
    spec = "variants: {A: {x: 1}, B: {x: 2}}\nseeds: 2"
    write_command(project, f"sh run.sh {words}", "echo v: $1$$", spec)
    assert ("that no seed reached" in said(project)) != is_paired


@pytest.mark.slow
def test_wandb_has_the_cells_config_and_a_folder(project):
    script = """
    import wandb
    wandb.init(config={"lr": 0.1})
    wandb.config.update({"lr": 0.2, "opt": {"wd": 1, "n": 2}})
    wandb.log({"v": wandb.config.lr + sum(wandb.config["opt"].values())})
    open(f"{wandb.run.dir}/model.pt", "w").close()
    """
    write_command(
        project, "python run.py", script, "metrics: {from: wandb}\nconfig: {lr: 0.5, opt.wd: 9}"
    )
    assert scores() == [11.5]
    assert [name.rpartition("/")[2] for name in engine.trials("spec")[0].files] == ["model.pt"]
