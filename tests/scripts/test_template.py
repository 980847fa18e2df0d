import argparse
import shlex

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from engine.method.template import fill, joined, split, yaml_of
from engine.spec import SpecError
from tests.driver import plan_of

TEXTS = st.text("ab -='\"\\,;:[]{}é1e.#", max_size=8) | st.sampled_from(["no", "1e-5", "null"])
VALUES = TEXTS | st.integers() | st.floats(allow_nan=False) | st.booleans() | st.none()


def filled(text, **values):
    return fill(split(text), values, values, seed=3, dir="/d")


def test_a_value_stays_one_argument():
    words = filled("run --x {x} --y={config.dir}/{seed} '{{ {dir} }}'", x='a "b"; {seed}', dir=1)
    assert words == ["run", "--x", 'a "b"; {seed}', "--y=1/3", "{ /d }"]


def test_argparse_reads_args_as_they_were_given():
    values = {"on": True, "off": False, "none": None, "sizes": [1, 2], "lr": -1e-5, "name": "-a b"}
    parser = argparse.ArgumentParser()
    parser.add_argument("--on", action="store_true")
    parser.add_argument("--off", action="store_true")
    parser.add_argument("--none")
    parser.add_argument("--sizes", type=int, nargs="+")
    parser.add_argument("--lr", type=float)
    parser.add_argument("--name")
    assert vars(parser.parse_args(filled("{args}", **values))) == values
    assert filled("{args}", lr=-0.5) == ["--lr", "-0.5"]
    assert filled("--{overrides}", a=1, b="c") == ["--a=1", "--b=c"]


@pytest.mark.slow
@settings(max_examples=200, deadline=None)
@given(VALUES | st.lists(VALUES, max_size=2))
def test_hydra_and_both_versions_of_yaml_read_a_value_as_it_was_given(value):
    from hydra.core.override_parser.overrides_parser import OverridesParser

    (word,) = filled("{overrides}", key=value)
    assert repr(OverridesParser.create().parse_override(word).value()) == repr(value)
    text = yaml_of({"a.b": value})
    for read in (yaml.safe_load, YAML(typ="safe").load):
        assert repr(read(text)) == repr({"a": {"b": value}})


def test_words_survive_being_written_back():
    words = ["python", "-c", "print('a b')", "", "&&", "$HOME", "{lr}"]
    assert split(joined(words)) == shlex.split(joined(words)) == words


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("command: run {lr}\nconfig: {lr: 1, wd: 2}", r":2: wd reaches no placeholder"),
        ("command: run {seed}\nconfig: {seed: 1}", r"Add \{config.seed\}"),
        ("command: run {rate}\nconfig: {rate: 1}\ngrid: {rat: [1]}", "Did you mean 'rate'"),
        ("command: run {lr}", r":1: lr: it has no default"),
        ("command: run {a}\nconfig: {a: 1}\nvariants:\n A: {}\n B: {command: go, a: 2}", ":5: a r"),
        ("command: a && b", "no shell runs it, so &&"),
        ("command: a > log", "no shell runs it, so >"),
        ("command: a $HOME/x", r"no shell runs it, so \$HOME"),
        ("command: X=1 a", "write `env: .X: .1..`"),
        ("command: a 'b", "no closing quotation"),
        ("command: a x=1\xa0y=2", "has a no-break space"),
        ("command: a {lr:.2f}", "A brace is"),
        ("command: a x{args}", "several arguments"),
        ("command: a\nmethod: jocot", "not both"),
        ("command: a\nmetrics: {from: tensorbord}", "Did you mean 'tensorboard'"),
        ("command: a\nmetrics: {from: /tmp/m.csv}", "trials would share it"),
        ("command: a\nmetrics: {form: stdout}", "Did you mean 'from'"),
        ("command: a\nmetrics: [acc]", "report.metrics"),
        ("command: a\nmetrics: {pattern: '(\\d+)'}", "names no metric"),
        ("command: a\nmetrics: {pattern: '(?P<a'}", "no regular expression"),
        ("command: a\nmetrics: {from: a.csv, pattern: '(?P<a>1)'}", "lines of text"),
        ("command: a\nselect: best_val", "needs the spec's `maximize:`"),
        ("method: standard\nresume: --go", "is for a `command`"),
        ("method: standard\nresources: {gpus: 2}", "only a command takes several"),
        ("command: a\nresources: {gpus: 1.5}", "whole number"),
    ],
)
def test_mistakes_are_named(project, spec, message):
    with pytest.raises(SpecError, match=message):
        plan_of(project.write("spec.yaml", spec))


def test_a_hydra_sweepers_file_gets_the_spec_that_it_means(project):
    spec = """
    optimized_metric: score
    hydra:
      sweeper:
        direction: maximize
        n_trials: 6
        params: {rate: "tag(log, interval(0.001, 1))", size: "choice(8, 16)"}
    """
    with pytest.raises(SpecError) as refused:
        plan_of(project.write("spec.yaml", spec))
    told = str(refused.value)
    assert "'optimized_metric'. Write `maximize: NAME`" in told
    assert "`search.space: {rate: {low: 0.001, high: 1.0, log: true}, size: [8, 16]}`" in told
    assert "`search.trials: 6`" in told


def test_a_range_is_whole_only_if_nothing_says_it_is_real(project):
    spec = """
    command: run {overrides}
    config: {drop: 0.1}
    grid: {model: [a]}
    maximize: score
    search:
      space: {drop: {low: 0, high: 1}, model.depth: {low: 1, high: 9}, lr: {low: 0.0, high: 1}}
    """
    (cell,) = plan_of(project.write("spec.yaml", spec)).sweep.cells
    whole = {key: values.integer for key, values in cell.space.items()}
    assert whole == {"drop": False, "model.depth": True, "lr": False}
