from pathlib import Path

import pytest

from engine.driver.request import Request
from engine.method import InputError
from engine.spec import Interval, choose_cells
from tests.driver import sweep_of, with_toy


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
