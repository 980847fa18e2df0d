"""A variant of the code trains in its own snapshot, and the user's checkout stays as it is."""

import subprocess
from pathlib import Path

import pytest

import engine
from tests.driver import drive
from tests.trust.own import answer, asked, flat, said, scores, write_command, write_method

SCRIPT = "import sys, model; print('v:', 10 + model.BONUS + int(sys.argv[1]) / 10)"
PATCH = "--- a/model.py\n+++ b/model.py\n@@ -1 +1 @@\n-BONUS = {}\n+BONUS = 7\n"
VARIANTS = "variants:\n  Base: {}\n  Idea: {code: {ref: idea}}\n"


def git(*words):
    identity = "-c", "user.name=u", "-c", "user.email=u@example.invalid"
    return subprocess.run(["git", *identity, *words], check=True, capture_output=True).stdout


def branch(project, files, name="idea"):
    """Commits what there is, and then `files` on a branch."""
    if not Path(".git").exists():
        git("init", "-b", "main")
        project.write(".gitignore", "runs\n")
        git("add", "-A")
        git("commit", "-m", "base")
    git("checkout", "-B", name)
    for path, text in files.items():
        Path(path).unlink() if text is None else project.write(path, text)
    git("add", "-A", *files)
    git("commit", "-m", name)
    git("checkout", "main")


@pytest.fixture
def forked(project):
    project.write("model.py", "BONUS = 0\n")
    write_command(project, "python t.py {seed}", SCRIPT, VARIANTS)
    branch(project, {"model.py": "BONUS = 5\n"})
    return project


@pytest.mark.slow
def test_a_branch_and_a_patch_each_train_their_own_code(forked):
    forked.write("seven.patch", PATCH.format(0))
    forked.write("more.patch", PATCH.format(5).replace("7", "8"))
    more = "  Seven: {code: {patch: seven.patch}}\n  Eight: {code: {ref: idea, patch: more.patch}}"
    write_command(forked, "python t.py {seed}", SCRIPT, f"{VARIANTS}{more}\nseeds: 2")
    before = git("status", "--short", "--branch"), Path(".git/index").read_bytes()
    plan = said(forked, "--dry-run")
    assert "Idea differs from Base in: code" in plan and "-BONUS = 0 +BONUS = 5" in plan
    driven = drive("spec.yaml")
    assert flat(driven) == [10, 10.1, 15, 15.1, 17, 17.1, 18, 18.1]
    assert Path(".git/index").read_bytes() == before[1]
    assert git("status", "--short", "--branch") == before[0]
    assert "+BONUS = 7" in driven.snapshot.sweep.diffs["Seven"]
    assert drive("spec.yaml").counts.trained == 0
    assert "changed" not in forked.invoke("report", "spec.yaml").stderr


def test_reuse_goes_by_contents(forked):
    assert scores() == [10, 15]
    branch(forked, {"model.py": "BONUS = 5  # rebased\n", "README.md": "words"})
    assert drive("spec.yaml").counts.trained == 0
    branch(forked, {"model.py": "BONUS = 6\n"})
    assert "model.py changed after" in forked.invoke("report", "spec.yaml").stdout
    assert "1 finished trial is retrained, as model.py changed" in said(forked, "--dry-run")
    assert scores() == [10, 16]
    git("merge", "idea")
    driven = drive("spec.yaml")
    assert (flat(driven), driven.counts.trained) == ([16, 16], 0)


def test_same_results_never_gives_a_variant_the_baselines_result(forked):
    assert scores(where=["variant=Base"]) == [10]
    assert "retrained" not in said(forked, "--same-results")
    assert scores() == [10, 15]


def test_a_ref_has_its_own_files_and_none_of_the_uncommitted_edits(forked):
    branch(forked, {"model.py": None, "model/__init__.py": "BONUS = 2"})
    forked.write("t.py", SCRIPT.replace("10 +", "20 +"))
    assert scores() == [20, 12]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("{ref: ieda}", "ieda is no branch, tag or commit"),
        ("{ref: --output=x}", "is no branch, tag or commit"),
        ("{patch: stale.patch}", "stale.patch does not apply"),
        ("{patch: t.py}", "t.py does not apply"),
        ("{patch: no.patch}", "there is no file no.patch"),
        ("{branch: idea}", "`code: {ref: BRANCH}`"),
    ],
)
def test_code_that_cannot_be_had_is_refused_in_the_plan(forked, code, cause):
    forked.write("stale.patch", PATCH.format(3))
    assert cause in asked(forked, "--dry-run", "--set", f"variants.Idea={{code: {code}}}")


def test_a_hidden_file_of_a_branch_is_stored_only_when_asked_for(forked):
    forked.write("model.py", "BONUS = len(open('.bonus').read())\n")
    forked.write(".bonus", "x")
    git("add", "-A")
    git("commit", "-m", "hidden")
    branch(forked, {".bonus": "made-up secret"})
    doubt = asked(forked)
    assert "idea changes .bonus" in doubt
    assert not [f for f in Path("runs/code").iterdir() if b"made-up secret" in f.read_bytes()]
    answer(doubt, "include")
    assert scores() == [11, 24]


def test_a_specs_own_code_is_every_variants_and_patches_apply_in_turn(forked):
    forked.write("a.patch", PATCH.format(5))
    forked.write("b.patch", PATCH.format(7).replace("+BONUS = 7", "+BONUS = 9"))
    spec = "code: {ref: idea, patch: a.patch}\n"
    spec += "variants: {A: {}, B: {code: {patch: [a.patch, b.patch]}}}"
    write_command(forked, "python t.py {seed}", SCRIPT, spec)
    assert scores() == [17, 19]


def test_a_variants_weights_are_not_scored_with_other_code(forked):
    scores()
    forked.write("score.py", "import model\ndef score(trial): return {'s': model.BONUS}")
    assert "which idea changes" in forked.invoke("eval", "spec", "score.py:score", code=2).stderr


def test_a_script_that_is_run_by_its_full_path_is_a_doubt(project):
    spec = "constants: [t.py]\nconfig: {C: 2}"
    write_command(project, f"python {project.folder}/t.py", "C = 1\nprint('v:', C)", spec)
    assert "by its full path" in asked(project)


def test_the_working_trees_file_by_its_full_path_is_a_doubt(forked):
    forked.write("t.py", f"exec(open('{forked.folder}/model.py').read()); print('v:', BONUS)")
    git("commit", "-am", "full path")
    branch(forked, {"model.py": "BONUS = 5\n"})
    assert "by its full path" in asked(forked)


@pytest.mark.parametrize("version", ["", "version = 1"])
def test_a_method_has_the_settings_and_defaults_of_its_variant(project, version):
    project.write("model.py", "BONUS = 0\n")
    body = "run.report({'v': config.x + model.BONUS + getattr(config, 'new', 0)})"
    spec = VARIANTS.replace("idea}", "idea}, new: 100")
    write_method(project, body, version, "import model", spec)
    edited = Path("m.py").read_text().replace("x: float = 0", "x: float = 20; new: int = 0")
    branch(project, {"model.py": "BONUS = 5\n", "m.py": edited})
    assert scores() == [0, 125]
    assert drive("spec.yaml").counts.trained == 0
    assert engine.trials("spec")[1].config == {"x": 20, "new": 100}


@pytest.mark.slow
def test_best_keeps_the_winners_code(forked):
    search = ["command=python t.py {x}", "search.space.x=[1, 2]", "maximize=v", "name=spec"]
    drive("spec.yaml", sets=search)
    forked.invoke("best", "spec", "--where", "variant=Idea", "-o", "final.yaml")
    driven = drive("final.yaml")
    assert (flat(driven), driven.counts.trained) == ([15.2], 0)


def test_settings_named_like_the_specs_keys_keep_their_meaning(project):
    spec = "variants: {A: {code: 1, python: 2, port: 3, constants: 4, base_config: 5, stages: 6}}"
    script = "import sys; print('v:', ''.join(word for word in sys.argv if word.isdigit()))"
    write_command(project, "python t.py {port} {args}", script, spec)
    assert scores() == [312456]
