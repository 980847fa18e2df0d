"""Commands as methods, through whole sweeps."""

import random
import sys
from unittest.mock import patch

import numpy as np
import psutil
import pytest

from engine.method import InputError
from engine.schedule.capacity import NodeType
from engine.store import Store
from engine.store.trials import read_curve
from tests.driver import drive

SCRIPT = """
import argparse, pathlib
parser = argparse.ArgumentParser()
parser.add_argument("--gain", type=float, default=0)
parser.add_argument("--seed", type=int)
parser.add_argument("--on", action="store_true", default=True)
parser.add_argument("--extra")
args = parser.parse_args()
extra = float(pathlib.Path(args.extra).read_text()) if args.extra else 0
for epoch, val in enumerate((1, 3, 2)):
    print(f"val_acc: {val + args.gain + extra}%")
    print(f"test_acc={10 * epoch + args.seed}")
pathlib.Path("best.pt").write_text("weights")
"""


def sweep(project, script, spec="", words="", **options):
    project.write("train.py", script)
    return drive(project.write("spec.yaml", f"command: python train.py {words}\n{spec}"), **options)


def curves(driven):
    return [read_curve(Store("runs"), result) for result in driven.snapshot.results.values()]


def test_a_script_gives_a_table_and_is_reused_by_what_it_read(project):
    project.write("a b;.txt", "5")
    spec = "variants: {A: {}, B: {extra: a b;.txt}}\nmaximize: val_acc\nselect: best_val\nseeds: 2"
    driven = sweep(project, SCRIPT, spec, "--seed {seed} {args}")
    assert driven.values("val_acc") == {"A": [3, 3], "B": [8, 8]}
    assert driven.values("test_acc")["A"] == [10, 11]
    assert not (project.folder / "best.pt").exists()
    assert all([*result.kept] == ["best.pt"] for result in driven.snapshot.results.values())

    project.write("plot.py", "")
    project.write("a b;.txt", "6")
    spec = spec.replace("A: {}", "A: {}, C: {on: true}")
    driven = sweep(project, SCRIPT + "# a comment", spec, "--seed {seed} {args}")
    assert (driven.counts.reused, driven.values("val_acc")["B"]) == (2, [9, 9])
    assert any("identical curves" in d and ": A; C." in d for d in driven.snapshot.sweep.doubts)


def test_any_other_command_is_reused_by_the_whole_snapshot(project):
    project.write("run.sh", 'echo "score=$(cat parts/* | wc -c)"')
    project.write("parts/a", "1")
    spec = project.write("spec.yaml", "command: sh run.sh")
    assert drive(spec).values("score") == {"run.sh": [1]}
    project.write("table.tex", "")
    assert drive(project.write("spec.yaml", "command: sh run.sh\nname: b")).counts.trained == 0
    for name, text, score in ("parts/a", "12", 2), ("parts/b", "3", 3):
        project.write(name, text)
        assert drive(spec).values("score") == {"run.sh": [score]}


def test_a_script_that_sets_no_seed_has_the_trials_and_its_libraries_are_recorded(project):
    script = "import random, numpy\nprint(dict(a=random.random(), b=numpy.random.rand()))"
    (result,) = sweep(project, script, "seeds: [7]").snapshot.results.values()
    assert result.metrics == {"a": random.Random(7).random(), "b": np.random.RandomState(7).rand()}
    assert result.libraries.keys() & {"numpy", "pyarrow"} == {"numpy"}


def test_a_library_that_another_import_hook_loads_is_seeded_too(project):
    script = """
    import importlib.machinery, importlib.util, sys

    class Hook:
        def find_spec(self, name, path=None, target=None):
            return importlib.util.spec_from_loader(name, self) if name == "torch" else None

        def create_module(self, spec):
            return None

        def exec_module(self, module):
            module.manual_seed = lambda seed: print(f"seeded={seed}")

    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), Hook())
    import torch
    """
    assert sweep(project, script, "seeds: [7]").values("seeded") == {"train.py": [7]}


def test_a_script_that_writes_to_runs_has_its_own_and_is_reused(project):
    script = """
    import os
    os.path.exists("runs") or os.mkdir("runs")
    print(f"earlier={len(os.listdir('runs'))}")
    os.mkdir("runs/exp")
    """
    sweep(project, script)
    driven = sweep(project, script, "seeds: 2")
    assert (driven.counts.reused, driven.values("earlier")) == (1, {"train.py": [0, 0]})


FILES = {
    "m.csv": "epoch,val,t\n1,5,\n1,,6\n2,tensor(7.),\n2,,8",
    "m.tsv": "\ufeff epoch\t val\t t\r\n1\t5\t6\r\n2\t7,0\t8\r\n",
    "m.jsonl": '{"epoch": 1, "val": 5, "t": 6}\n\n{"epoch": 2, "val": 7, "t": 8}\n',
    "list.json": '[{"epoch": 1, "val": 5, "t": 6},\n{"epoch": 2, "val": 7, "t": 8}]',
    "columns.json": '{"epoch": [1, 2], "val": [5, 7], "t": [6, 8], "name": "x"}',
    "state.json": '{"log": [{"epoch": 1, "val": 5, "t": 6}, {"epoch": 2, "val": 7, "t": 8}]}',
    "m.log": "epoch: 1 val: 5 t: 6\nepoch: 2 val: 7 t: 8\n",
}


def test_files_of_metrics_and_never_a_leftover_one(project):
    script = "import sys, texts\nopen(sys.argv[1], 'a').write(texts.FILES[sys.argv[1][4:]])"
    project.write("texts.py", f"FILES = {FILES!r}")
    for name, text in FILES.items():
        project.write(f"out/{name}", text.replace("5", "99"))
    spec = f"grid: {{file: {[*FILES]}}}\nmetrics: {{from: '{{dir}}/*/{{file}}'}}\nmaximize: val"
    driven = sweep(project, script, spec, "out/{file}")
    expected = [{"epoch": 1, "val": 5, "t": 6}, {"epoch": 2, "val": 7, "t": 8}]
    assert curves(driven) == [expected] * len(FILES)
    assert "99" in (project.folder / "out/m.csv").read_text()


def test_settings_reach_a_yaml_file(project):
    script = "import sys, yaml\nprint('lr:', 2 * yaml.safe_load(open(sys.argv[2]))['optim']['lr'])"
    driven = sweep(project, script, "config: {optim: {lr: 1e-5}, n: 1}", "{n} {config}")
    assert driven.values("lr") == {"train.py": [2e-5]}


def test_a_missing_objective_shows_what_did_appear(project):
    with pytest.raises(InputError, match=r"(?s)val never appeared.*What did: acc\..*: all done"):
        sweep(project, "print('acc=1'); print('all done')", "maximize: val")
    with pytest.raises(InputError, match=r"Files that it wrote: b\.csv"):
        sweep(project, "open('b.csv', 'w')", "maximize: val\nmetrics: {from: a.csv}")
    with pytest.raises(InputError, match=r"there is no file other\.py"):
        drive(project.write("spec.yaml", "command: python other.py"))


def test_a_failure_shows_the_end_of_stderr(project):
    script = "print('val=1')\ndef load(): raise KeyError('width')\nload()"
    (cause,) = sweep(project, script).snapshot.failures.values()
    assert cause.reason == "the command ended with exit code 1. KeyError: 'width'"
    assert "in load" in cause.traceback
    script, spec = "open('m.csv', 'w').write('val\\r1\\r2 or 3')", "metrics: {from: m.csv}"
    with pytest.raises(InputError, match="val is '2 or 3', which is no number"):
        sweep(project, script, f"{spec}\nmaximize: val")


def test_an_early_end_on_a_signal_is_no_result_even_with_exit_code_0(project):
    script = """
    import os, signal, sys
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    print("val=1")
    os.kill(os.getpid(), signal.SIGTERM)
    """
    (cause,) = sweep(project, script).snapshot.failures.values()
    assert "ended by a signal (Terminated), 4 times" in cause.reason


@pytest.mark.slow
@pytest.mark.parametrize("source", ["stdout", "m.csv"])
def test_a_search_prunes_it_as_it_runs_and_ends_its_children(project, source):
    """The suggestion that is pruned would never end by itself."""
    script = """
    import os, subprocess, sys, time
    started = os.environ["TEST_PROJECT"] + "-started/list"
    is_last = os.path.exists(started) and len(open(started).readlines()) == 3
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    print(child.pid, file=open(started, "a"), flush=True)
    file = open("m.csv", "w", buffering=1)
    print("val", file=file)
    for _ in range(4):
        print(f"val={int(not is_last)}")
        print(int(not is_last), file=file)
    time.sleep(600 * is_last)
    """
    spec = f"maximize: val\nmetrics: {{from: {source}}}\nresources: {{timeout: 100}}\n"
    spec += f"project: {{shared: ['{project.folder}-started/']}}\n"
    spec += "search: {space: {x: [1, 2, 3, 4]}, trials: 4, batch: 1, pruner: median}"
    driven = sweep(project, script, spec, "{x}")
    assert [state for _, state, _ in driven.suggestions()["train.py"]][2:] == ["complete", "pruned"]
    children = (
        project.folder.with_name(f"{project.folder.name}-started")
        .joinpath("list")
        .read_text()
        .split()
    )
    assert not any(psutil.pid_exists(int(pid)) for pid in children)


def test_a_killed_command_resumes_from_its_folder(project):
    script = """
    import os, pathlib, sys
    saved = pathlib.Path("last.ckpt")
    start = int(saved.read_text()) if "--from=last.ckpt" in sys.argv else 0
    for epoch in range(start, 4):
        print(f"epoch={epoch} val={epoch} start={start}")
        if epoch == 2 and not start:
            os.kill(os.getpid(), 9)
        saved.write_text(str(epoch + 1))
    """
    (curve,) = curves(sweep(project, script, "resume: --from=last.ckpt\nmaximize: val"))
    assert [(step["epoch"], step["start"]) for step in curve] == [(0, 0), (1, 0), (2, 2), (3, 2)]


@pytest.mark.slow
def test_an_override_gives_its_cells_more_gpus(project):
    script = "import os\nprint('gpus:', os.environ['CUDA_VISIBLE_DEVICES'].replace(',', '') + '.5')"
    spec = "variants: {Small: {n: 1}, Large: {n: 2}}\nresources: {gpus: 1}\n"
    spec += "overrides: [{where: {variant: Large}, resources: {gpus: 3}}]"
    with (
        patch("tests.driver.NodeType", return_value=NodeType("test", 1, 4)),
        patch("engine.driver.inline.usable_gpus", return_value=list("4567")),
    ):
        driven = sweep(project, script, spec, "{n}")
    assert driven.values("gpus") == {"Small": [4.5], "Large": [456.5]}


def test_best_writes_a_spec_of_the_same_trials(project):
    spec = f"""
    command: python -c 'import sys; print("score", sys.argv[1])' {{x}}
    metrics: {{pattern: 'score (?P<val>\\d)'}}
    variants:
      A: {{}}
      B: {{command: {sys.executable} -c 'print("val=5")', metrics.pattern: null}}
    search: {{space: {{x: [1, 2]}}}}
    overrides: [{{where: {{variant: B}}, resources: {{timeout: 1h}}}}]
    maximize: val
    select: best_val
    """
    drive(project.write("spec.yaml", spec))
    project.invoke("best", "spec", "-o", "final.yaml")
    driven = drive("final.yaml")
    assert (driven.counts.trained, driven.values("val")) == (0, {"A": [2], "B": [5]})
    assert "timeout" in (project.folder / "final.yaml").read_text()


@pytest.mark.slow
def test_each_worker_gets_torchs_variables(project):
    script = """
    import os, torch, torch.distributed as dist
    dist.init_process_group("gloo")
    total = torch.tensor(1.0 + int(os.environ["LOCAL_RANK"]))
    dist.all_reduce(total)
    print(f"total={total.item() + 10 * dist.get_rank()}")
    dist.destroy_process_group()
    """
    driven = sweep(project, script, "resources: {workers: 2}", cpus=2)
    assert driven.values("total") == {"train.py": [3]}


LOGGERS = {
    "tensorboard": "from tensorboardX import SummaryWriter\n"
    "writer = SummaryWriter()\nlog, end = writer.add_scalar, writer.close",
    "mlflow": "import mlflow\nlog, end = mlflow.log_metric, mlflow.end_run",
    "wandb": "import wandb\nwandb.login()\nwandb.init(project='p', mode='online')\n"
    "log, end = lambda k, v, step: wandb.log({k: v, 'note': 'x'}, step=step), wandb.finish",
}


@pytest.mark.slow
@pytest.mark.parametrize("source", LOGGERS)
def test_a_loggers_metrics(project, source):
    script = f"{LOGGERS[source]}\nfor step, val in enumerate((1, 3, 2)):\n"
    script += (
        "    log('val', val, step)\n    log('t', step / 10, step)\nlog('last', 7, step)\nend()"
    )
    spec = f"metrics: {{from: {source}}}\nmaximize: val\nselect: best_val"
    (project.folder / "runs").mkdir()
    (result,) = sweep(project, script, spec).snapshot.results.values()
    assert result.metrics == {"val": 3, "t": 0.1, "last": 7}
    assert not list(project.folder.rglob("*tfevents*"))
