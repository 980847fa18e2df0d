from pathlib import Path

import pytest

from engine.api.request import Request
from engine.method import InputError
from engine.spec import Interval, choose_cells
from tests.driver import with_toy


def sweep_of(project, text, **options):
    return Request(with_toy(project, text), **options).sweep()


def configs(sweep):
    return {cell.label: cell.config({}) for cell in sweep.cells}


def test_cells_are_variants_crossed_with_axes_less_exclusions(project):
    sweep = sweep_of(
        project,
        """
        method: toy.py:train
        variants: {A: , B: {y: 1}}
        grid:
          x: [0.1, 0.2]
          size: {small: {width: 1, layers: [8]}, large: {width: 9, data: {size: 3}}}
        exclude: [{variant: B, size: large}]
        """,
    )
    found = configs(sweep)
    assert list(found) == [
        "A, x=0.1, size=small", "A, x=0.1, size=large", "A, x=0.2, size=small",
        "A, x=0.2, size=large", "B, x=0.1, size=small", "B, x=0.2, size=small",
    ]  # fmt: skip
    large = found["A, x=0.2, size=large"]
    assert (large.x, large.width, large.data.size, large.y) == (0.2, 9, 3, 0)
    assert (sweep.name, sweep.baseline, sweep.seeds) == ("spec", "A", [0])


def test_later_wins(project):
    sweep = sweep_of(
        project,
        """
        method: toy.py:train
        config: {y: 1, z: 1, width: 2}
        grid: {x: [0.1, 0.2]}
        overrides:
          - {where: {variant: B, x: 0.2}, config: {y: 4}}
          - {where: {x: 0.2}, config: {y: 2, z: 2}}
        variants: {A: {}, B: {y: 3}}
        """,
    )
    assert {label: (c.y, c.z, c.width) for label, c in configs(sweep).items()} == {
        "A, x=0.1": (1, 1, 2),
        "A, x=0.2": (2, 2, 2),
        "B, x=0.1": (3, 1, 2),
        "B, x=0.2": (4, 2, 2),
    }


def test_labels_are_text_whatever_they_look_like(project):
    sweep = sweep_of(
        project,
        """
        method: toy.py:train
        variants: {0.10: {x: 0.1}, no: {x: 0.2}, null: {x: 0.3}, true: {x: 0.4}, 2024-01-01: }
        baseline: 0.10
        overrides: [{where: {variant: 0.10}, config: {y: 1e-4}}]
        """,
    )
    assert list(configs(sweep)) == ["0.10", "no", "null", "true", "2024-01-01"]
    assert sweep.baseline == "0.10"
    assert configs(sweep)["0.10"].y == 0.0001


def test_merge_keys_and_a_file_saved_on_windows(project):
    spec = with_toy(project, "")
    text = "method: toy.py:train\nvariants:\n  λ: &a {x: 0.1, y: 1}\n  B: {<<: *a, y: 2}\n"
    for encoding in ("utf-8-sig", "utf-16"):
        spec.write_bytes(text.replace("\n", "\r\n").encode(encoding))
        found = configs(Request(spec).sweep())
        assert {label: (c.x, c.y) for label, c in found.items()} == {"λ": (0.1, 1), "B": (0.1, 2)}


def test_a_variant_ignores_keys_that_its_method_lacks(project):
    sweep = sweep_of(
        project,
        """
        method: toy.py:student
        config: {boost: 1}
        variants: {Student: {}, Teacher: {method: toy.py:train}}
        """,
    )
    assert sweep.notes == ["Teacher ignores boost: its method has no such setting."]


def test_what_a_variant_or_an_override_pins_is_not_searched(project):
    sweep = sweep_of(
        project,
        """
        method: toy.py:train
        variants: {Free: {}, Pinned: {x: 1}, Both: {x: 1}}
        overrides: [{where: {variant: Both}, config: {width: 2}}]
        search:
          space: {x: {low: 0, high: 1}, width: {low: 1.0, high: 4.0}, momentum: [0, 0.9]}
        """,
    )
    free, pinned, both = (cell.space for cell in sweep.cells)
    assert free["x"] == Interval(0, 1)
    assert free["width"] == Interval(1, 4, 1, integer=True)
    assert "x" not in pinned
    assert both == {}  # momentum is unused under adam


def test_where_picks_cells(project):
    sweep = sweep_of(
        project,
        "{method: toy.py:train, variants: {w/o C&U: {}, 'a: b': {y: 1}},"
        " grid: {x: [0.1, 0.2, 0.3]}}",
    )

    def labels(*where):
        return [cell.label for cell in choose_cells(sweep.cells, where)]

    assert labels("x=0.20", "variant=w/o C&U") == ["w/o C&U, x=0.2"]
    assert labels("x=0.1", "x=0.3", "variant=a: b") == ["a: b, x=0.1", "a: b, x=0.3"]
    with pytest.raises(InputError, match=r"x takes: 0.1, 0.2, 0.3"):
        labels("x=0.4")
    with pytest.raises(InputError, match="Did you mean 'variant'"):
        labels("varient=A")


def test_a_default_section_keeps_its_values_and_follows_the_data_root(project):
    project.write(
        "own.py",
        """
        import engine
        class Data(engine.Config):
            path: engine.DataPath = "a.csv"
            rows: int = 1
            columns: int = 1
        class Config(engine.Config):
            data: Data = Data(rows=5)
            extra: dict[str, float] = {"a": 1}
        def train(config: Config, run): ...
        """,
    )
    for settings in ("{}", "{data.columns: 2, extra.b: 2}"):
        spec = project.write("s.yaml", f"{{method: own.py:train, config: {settings}}}")
        config = Request(spec, data_root=Path("/elsewhere")).sweep().cells[0].config({})
        assert (config.data.path, config.data.rows) == (Path("/elsewhere/a.csv"), 5)
    assert config.extra == {"a": 1, "b": 2}


MISTAKES = {
    "config: {widht: 2}": r"spec.yaml:2: unknown key 'widht'. Did you mean 'width'\?",
    "config:\n  x: 1.5": "spec.yaml:3: x: 1.5: Input should be less than or equal to 1",
    "config: {x: 20%}": "x: 20%: write a fraction",
    "config: {size: 2}": "Did you mean 'data.size'",
    "config: {x: 1, x: 0}": "'x' is given twice",
    "config: {data: {size: 1}, data.size: 2}": "'data.size' is given twice",
    "config:\n\tx: 1": "spec.yaml:3: .*spaces, not tabs",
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
}


@pytest.mark.parametrize(("text", "message"), MISTAKES.items(), ids=range(len(MISTAKES)))
def test_a_mistake_is_named_with_its_line(project, text, message):
    with pytest.raises(InputError, match=message):
        sweep_of(project, f"method: toy.py:train\n{text}\n")


def test_all_wrong_values_are_shown_at_once(project):
    with pytest.raises(InputError) as refusal:
        sweep_of(project, "method: toy.py:train\nconfig:\n  x: 2\n  width: 0\n  colour: red\n")
    lines = sorted(line.split("spec.yaml:")[1][0] for line in str(refusal.value).splitlines())
    assert lines == ["3", "4", "5"]


def test_a_method_that_fails_to_import_names_its_own_line(project):
    project.write("own.py", "import engine\nimport no_such_library\n")
    with pytest.raises(InputError, match=r"spec.yaml:1: .*no_such_library.*own.py, line 2"):
        sweep_of(project, "method: own.py:train\n")
