"""Help while typing: the schema, `methods`, `--help`, completion and `init`."""

import json
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from engine.api.reference import describe_method, list_methods, spec_schema
from engine.cli import app
from engine.method import find_method
from engine.method.find import installed_methods
from engine.spec.settings import fields_of
from tests.commands import COMMANDS
from tests.conftest import ROOT
from tests.driver import drive, plan_of, with_toy

SPECS = [
    f for name in ("ablations", "examples", "search_spaces") for f in ROOT.glob(f"{name}/*.yaml")
]


def test_the_shipped_schema_is_current_and_fits_every_shipped_spec():
    schema = json.loads((ROOT / "spec.schema.json").read_text())
    assert schema == json.loads(spec_schema()), "run: engine schema -o spec.schema.json"
    kind = jsonschema.validators.validator_for(schema)
    kind.check_schema(schema)
    validate = kind(schema).validate
    for spec in SPECS:
        assert spec.read_text().startswith("# yaml-language-server: $schema=../spec.schema.json\n")
        validate(YAML(typ="safe").load(spec))
    for wrong in ({"seed": 3}, {"seeds": 0}, {"search": {"sampler": "tpee"}}):
        with pytest.raises(jsonschema.ValidationError):
            validate(wrong)


@pytest.mark.parametrize("name", sorted(installed_methods()))
def test_every_key_of_a_built_in_has_its_meaning(name):
    fields = fields_of(find_method(name).config)
    leaves = [key for key in fields if not any(k.startswith(f"{key}.") for k in fields)]
    assert [key for key in leaves if not fields[key].description] == []
    assert all(f"\n{key}: " in describe_method(name) for key in leaves)
    assert f"\n{name} " in f"\n{list_methods()}"


def test_defaults_are_shown_as_a_spec_would_have_them():
    lines = describe_method("jocot").splitlines()
    assert {"lambda: 0.85", "hidden: [1024, 1024]", "forget_rate: null"} <= set(lines)


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_every_help_has_an_example(words):
    assert "Example: engine" in CliRunner().invoke(app, [*words, "--help"]).output


def test_the_shell_completes_sweeps_and_methods(project):
    drive(with_toy(project, "{method: toy.py:train, name: stored}"))
    for line, expected in (("report st", ["stored"]), ("methods jocor", ["jocor"])):
        asking = {"COMP_WORDS": f"engine {line}", "COMP_CWORD": "2"}
        done = project.invoke(env={"_ENGINE_COMPLETE": "complete_bash", **asking})
        assert done.stdout.split() == expected


def test_init_gives_working_files_and_overwrites_none(project):
    project.write("my étude/ablations/table1.yaml", "mine")
    assert "Kept your my étude/ablations/table1.yaml" in project.invoke("init", "my étude").stderr
    assert Path("my étude/ablations/table1.yaml").read_text() == "mine"
    assert len(plan_of("my étude/ablations/jocot_pairflip.yaml", profile="demo").cells) == 12
    for name in ("cluster.yaml", "clusters/lab.yaml"):
        sources = YAML().load(Path("my étude", name))["file_mounts"].values()
        assert [Path(source).exists() for source in sources] == [True] * 4
    assert "Wrote 0 files" in project.invoke("init", "my étude").stderr


def test_results_are_utf8_in_any_locale(project):
    project.write("spec.yaml", "{method: standard, variants: {λ: {}}}")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "×" in project.run("sweep", "spec.yaml", "--dry-run", env=ascii_only).stdout
