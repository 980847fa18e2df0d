"""The ways to say a setting: constants, a base file, arithmetic, variables, bundles and ports."""

import json
import re
from pathlib import Path

import pytest
import yaml

from engine.method import InputError
from engine.method.rewriting import merged, with_constants
from tests.driver import drive
from tests.trust.own import asked, flat, said, scores, write_command, write_method

SIZES = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--width", type=int); parser.add_argument("--head", type=int)
given = parser.parse_args()
print("v:", 100 * given.width + given.head)
"""


@pytest.mark.slow
def test_constants_are_set_in_each_trials_copy_alone(project):
    project.write("settings.py", "DEPTH = 3\nWIDTH: int = 2 * DEPTH\n")
    spec = (
        "constants: [settings.py]\nvariants: {A: {DEPTH: 7}, B: {}, C: {DEPTH: 5}, D: {WIDTH: 1}}"
    )
    write_command(project, "python t.py", "import settings; print('v:', settings.WIDTH)", spec)
    assert scores() == [14, 6, 10, 1]
    assert Path("settings.py").read_text().startswith("DEPTH = 3")
    assert drive("spec.yaml").counts.trained == 0
    project.write("settings.py", "DEPTH = 3\nWIDTH: int = 3 * DEPTH\n")
    assert scores() == [21, 9, 15, 1]
    search = ["variants=null", "search.space.DEPTH=[1, 9, 4]", "maximize=v"]
    assert scores(sets=search) == [27]
    assert "DEPHT reaches no placeholder" in asked(project, "--set", "config.DEPHT=1")
    project.write("settings.py", "DEPTH = 3\nWIDTH = 1\nif WIDTH: DEPTH = 4\n")
    assert "DEPTH is set in lines 1 and 3" in asked(project)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_rewritten_script_keeps_its_lines_and_takes_any_text(encoding, end):
    lines = [
        "# coding: latin-1" * (encoding == "latin-1"),
        "é, A = 'é', 1",
        "B = (",
        "1,",
        ")",
        "C = é",
    ]
    text = "'\"\\\n); import os; ('→"
    source = with_constants(end.join(lines).encode(encoding), {"A": text, "B": [2, 3]})
    exec(source, names := {})
    assert ([names[name] for name in "ABC"], len(source.splitlines())) == ([text, (2, 3), "é"], 6)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["base.yaml", "base.json"])
def test_a_base_config_gets_the_cells_keys_and_counts_as_read(project, name):
    project.write(f"configs/{name}", json.dumps({"model": {"depth": 4}, "optim": {"lr": 0.5}}))
    script = """
    import sys, yaml
    given = yaml.safe_load(open(sys.argv[1]))
    print("v:", given["optim"]["lr"] * given["model"]["depth"])
    """
    spec = f"base_config: configs/{name}\ngrid: {{optim.lr: [0.1, 0.2]}}"
    write_command(project, "python t.py {config}", script, spec)
    assert scores() == [0.4, 0.8]
    assert drive("spec.yaml").counts.trained == 0
    project.write(f"configs/{name}", json.dumps({"model": {"depth": 5}, "optim": {"lr": 0.5}}))
    assert scores() == [0.5, 1]
    plan = said(project, "--dry-run", "--set", "config.model.dept=1")
    assert "has no model.dept, so it is added. Did you mean" in plan
    assert "a plain value where" in asked(project, "--set", "config.model.depth.x=1")
    assert "`base_config: FILE`" in asked(project, "--set", f"config={name}")


def test_the_rest_of_a_base_config_reads_as_it_did():
    base = "a: &a {lr: 1e-4, fast: on, at: 010, deep: {x: 1, y: '2'}}\nb: *a\n"
    base += "c: {<<: *a, n: ~}\nf: [8, 8]"
    values = {"b.lr": 1e-5, "c.deep.x": "no", "d.e": [1, None], "f.1": 6}
    expected = json.loads(json.dumps(yaml.safe_load(base))) | {"d": {"e": [1, None]}, "f": [8, 6]}
    expected["b"]["lr"], expected["c"]["deep"]["x"] = 1e-5, "no"
    assert yaml.safe_load(merged(base.encode(), "a.yaml", values)) == expected


def test_a_value_follows_those_that_it_is_derived_from(project):
    spec = "config: {width: !derive 2 ** net.log-size, head: !derive width // 2}\n"
    write_command(project, "python t.py --width {width} --head {head}", SIZES, spec)
    assert scores(sets=["grid={net.log-size: [1, 3]}"]) == [201, 804]
    assert scores(sets=["search.space={net.log-size: [1, 3]}", "maximize=v", "name=s"]) == [804]
    project.invoke("best", "s", "-o", "final.yaml")
    assert flat(drive("final.yaml")) == [804]


def test_a_methods_default_can_be_derived_from(project):
    write_method(
        project, "run.report({'v': config.x})", "y: int = 3", spec="config: {x: !derive y * 0.1}"
    )
    assert scores() == [0.3]


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        ('"{width}"', "Write `!derive width`"),
        ("!derive widht", "there is no setting widht. Did you mean"),
        ("!derive head + 1", "derived from itself"),
        ("!derive width / 0", "division by zero"),
        ("!derive 9 ** 9 ** 9", "range error"),
        ("!derive __import__('os').getpid()", "it takes numbers, settings"),
    ],
)
def test_what_is_no_arithmetic_is_refused(project, head, cause):
    write_command(project, "python t.py {args}", SIZES, f"config:\n  width: 4\n  head: {head}")
    assert re.match(f"spec.yaml:4: .*{re.escape(cause)}", asked(project, "--dry-run"))


def test_arithmetic_in_a_placeholder_is_refused_with_the_way_to_say_it(project):
    write_command(project, "python t.py {width} {width/2}", SIZES, "grid: {width: [2]}")
    assert "`!derive width/2`" in asked(project, "--dry-run")


def test_the_advice_on_a_variable_works_when_followed(project):
    script = "import os; print('v:', os.environ['SCALE'], 'n:', len(os.environ['JSON']))"
    write_command(project, "SCALE={s} python t.py", script, "grid: {s: [1, 2]}")
    line = re.search("`(env: .*)}`", asked(project))[1]
    write_command(project, "python t.py", script, f"grid: {{s: [1, 2]}}\n{line}, JSON: '{{a}}'}}")
    assert (scores(), scores("n")) == ([1, 2], [3, 3])


@pytest.mark.slow
@pytest.mark.parametrize(
    "size",
    [
        "{small: {width: 2, head: 9}, large: {width: 3, head: 1}}",
        "[{width: 2, head: 9}, {width: 3, head: 1}]",
    ],
)
def test_a_search_takes_bundles(project, size):
    spec = (
        f"search:\n  space:\n    size: {size}\nmaximize: v\nvariants: {{A: {{}}, B: {{width: 1}}}}"
    )
    write_command(project, "python t.py {args}", SIZES, spec)
    assert scores() == [301, 109]
    project.invoke("best", "spec", "-o", "final.yaml")
    driven = drive("final.yaml")
    assert (flat(driven), driven.counts.trained) == ([301, 109], 0)


def test_each_trial_can_have_a_free_port(project):
    script = """
    import os, socket, sys
    taken = [socket.create_server(("", int(sys.argv[1]))) for _ in range(int(sys.argv[2]))]
    print("v:", int(sys.argv[1] == os.environ["MASTER_PORT"]))
    """
    spec = 'env: {MASTER_PORT: "{port}"}\nseeds: 2\nconfig: {times: 1}'
    write_command(project, "python t.py {port} {times}", script, spec)
    assert scores() == [1, 1]
    assert drive("spec.yaml").counts.trained == 0
    (cause, _) = drive("spec.yaml", sets=["config.times=2"]).snapshot.failures.values()
    assert "{port} gives each a free port" in cause.reason


def test_a_line_that_computes_a_passed_key_is_no_constant(project):
    script = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--n', type=int)\n"
    spec = "constants: [t.py]\nconfig: {n: 2, C: 5}"
    rest = "\nC = 1\nprint('v:', n + C)"
    write_command(project, "python t.py {args}", f"{script}n = 10 * p.parse_args().n{rest}", spec)
    assert scores() == [25]
    write_command(project, "python t.py {n}", f"import sys\nn = int(sys.argv[1] + '0'){rest}", spec)
    with pytest.raises(InputError, match="line 2 computes n"):
        scores()
