"""Specs as people really get them wrong."""

import pytest

from engine.method import InputError
from tests.driver import sweep_of

MISTAKES = {
    "config: {widht: 2}": r"spec.yaml:2: unknown key 'widht'. Did you mean 'width'\?",
    "config:\n  x: 1.5": "spec.yaml:3: x: 1.5: Input should be less than or equal to 1",
    "config: {x: 20%}": "x: 20%: write a fraction",
    "config: {size: 2}": "Did you mean 'data.size'",
    "config: {x: 1, x: 0}": "'x' is given twice",
    "config: {data: {size: 1}, data.size: 2}": "'data.size' is given twice",
    "config:\n\tx: 1": "spec.yaml:3: .*spaces, not tabs",
    "config:\xa0{}\n  x: 1": "not valid YAML.*no-break spaces",
    "config: !!python/object/apply:os.getcwd []": "plain values",
    "config: &a {x: *a}": "nest deeper",
    "epochs: 3": r"spec.yaml:2: unknown key 'epochs'.*config.epochs",
    "seed: 3": "Did you mean 'seeds'",
    "seeds: 0": "seeds: 0 will not do",
    "seeds: [1, 1]": "listed twice",
    "seeds: 100000\ngrid: {x: [0, 0.5, 1]}": "300,000 trials is over the limit",
    "resources: {gpu: 1}": "Did you mean 'gpus'",
    "variants: [A, B]": "variants: .A, B. will not do",
    "variants: {A: {method: jocott}}": "spec.yaml:2: unknown method 'jocott'. Did you mean 'jocot'",
    "variants: {A: {method: toy.py:trian}}": "Did you mean 'train'",
    "variants: {A: {method: gone.py:train}}": "there is no file",
    "baseline: B": "no variant 'B'",
    "maximize: a\nminimize: b": "not both",
    "grid: {x: []}": "is empty",
    "grid: {x: [0.1, 0.10]}": "0.10 twice",
    "grid: {data: {size: [1, 2]}}": r"write `data.size: \[...\]`",
    "grid: {x: [0], both: {a: {x: 1}}}": "x is on the axis 'both' and also set by the axis 'x'",
    "grid: {x: [0]}\nvariants: {A: {x: 1}}": "also set by the variant 'A'",
    "grid: {x: [0]}\noverrides: [{where: {x: 0}, config: {x: 1}}]": "also set by an override",
    "grid: {x: [0]}\nsearch: {space: {x: [0, 1]}}": "also set by the search",
    "grid: {x: [0]}\nexclude: [{x: 1}]": "spec.yaml:3: .* matches no cell. x takes: 0",
    "overrides: [{where: {varient: A}, config: {x: 1}}]": "Did you mean 'variant'",
    "overrides: [{config: {x: 1}}]": "needs `where:`",
    "search: {trials: 3}": "no `space`",
    "search: {space: {x: {low: 1, high: 0}}}": "inverted",
    "search: {space: {x: {low: 1, high: 1}}}": "empty",
    "search: {space: {x: []}}": "no choices",
    "search: {space: {x: {low: 0, high: 1, log: true}}}": "above zero",
    "search: {space: {x: {low: 0, high: 2}}}": "reaches 2.0: Input should be less",
    "search: {space: {x: {low: 0, high: 1, step: 0.3}}}": "whole steps",
    "search: {space: {x: {min: 0, max: 1}}}": "no search range",
    "search: {space: {width: {low: 1, high: 2.5}}}": "must be whole",
    "search: {space: {optimizer: [adam, lion]}}": "reaches lion",
    "search: {space: {x: [0, 1]}, config: {x: 1}}": "search.config cannot set it",
    "search: {space: {x: [0, 1]}, sampler: tpee}": "'tpe'",
    "config: {layers: 128}": r"layers: 128: it takes a list. Write \[128\]",
    "config: {x: [0.1, 0.2]}": "put the key under `grid:`",
    "config: {x: {low: 0, high: 1}}": "under `search.space:`",
    "config:\n  x: 0,5": "spec.yaml:3: x: 0,5: .*decimal point",
    "config: {width: true}": "width: true: it takes a number",
    "config:\n  fault: ${oc.env:HOME}": "`!derive KEY`",
    "config: {seed: 1}": "the spec's `seeds:`",
    "config: {seeds: 2}": "at the top of the spec",
    "seeds: true": "seeds: true will not do",
    "workers: 2": "under `resources:`",
    "defaults: [base]": "`extends: other.yaml`",
    "parameters: {x: {values: [1]}}": "under `grid:`",
    "variants: {A: {method: bayes}}": "`search.sampler`",
    "variants: {A: {config: {x: 1}}}": "without `config`: write x",
    "grid:\n  x: 0.1,0.2": "in brackets",
    "grid: {x: {values: [0.1]}}": r"`x: \[0.1\]`",
    "search: {space: {x: {values: [0.1]}}}": "without `values:`",
    "search: {space: {x: {min: 0, high: 1}}}": "`low` and `high` for `min`",
    "search: {space: {x: [0, 1]}, n_trials: 3}": "`search.trials`",
}


@pytest.mark.parametrize(("text", "message"), MISTAKES.items(), ids=range(len(MISTAKES)))
def test_a_mistake_is_named_with_its_line(project, text, message):
    with pytest.raises(InputError, match=message):
        sweep_of(project, f"method: toy.py:train\n{text}\n")


def test_all_mistakes_are_shown_at_once(project):
    text = """\
        method: toy.py:train
        trials: 3
        config:
          x: 2
          width: 0
          colour: red
        grid: {y: []}
        search: {space: {z: {low: 1, high: 0}}}
        """
    with pytest.raises(InputError) as refusal:
        sweep_of(project, text)
    lines = sorted(line.split("spec.yaml:")[1][0] for line in str(refusal.value).splitlines())
    assert lines == ["2", "4", "5", "6", "7", "8"]


def test_quoted_numbers_are_numbers(project):
    sweep = sweep_of(project, '{method: toy.py:train, config: {x: "1e-1", width: "2"}, seeds: "2"}')
    config = sweep.cells[0].config({})
    assert (config.x, config.width, sweep.seeds) == (0.1, 2, [0, 1])


ALIASES = "\n".join(f"  a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 1_000_000, "at most 1,000,000 bytes"),
        ("config: " + "[" * 50 + "]" * 50, "nest deeper"),
        ("config: " + "[\n " * 5000, "nest deeper"),
        (f"config:\n  a0: &a0 0\n{ALIASES}", "aliases expanded"),
        ("grid: {" + ", ".join(f"{k}: {list(range(999))}" for k in "xyz") + "}", "over the limit"),
    ],
    ids=["size", "depth", "brackets", "aliases", "trials"],
)
def test_limits(project, text, message):
    with pytest.raises(InputError, match=message):
        sweep_of(project, f"method: toy.py:train\n{text}\n")


def test_a_method_that_fails_to_import_names_its_own_line(project):
    project.write("own.py", "import engine\nimport no_such_library\n")
    with pytest.raises(InputError, match=r"spec.yaml:1: .*no_such_library.*own.py, line 2"):
        sweep_of(project, "method: own.py:train\n")
