"""A laptop with a checkout, and the head and worker that `clusters/lab.yaml` describes."""

import json
import shutil
import textwrap

from tests.cluster.hosts import ADDRESSES, HOME, Host, make_key, make_switch, ray_up
from tests.conftest import ROOT

CHECKOUT = f"{HOME}/checkout"

_AWAIT_WORKER = f"""
import os, ray
answer = open(os.dup(1), "w")
os.dup2(2, 1)  # Ray prints its news of nodes whenever it comes
ray.init("auto")
# Ray lists a killed host as alive for half a minute, so the worker must answer.
ask = ray.remote(num_cpus=0, resources={{"node:{ADDRESSES["worker"]}": 0.001}}, max_retries=-1)
worker = ray.get(ask(lambda: ray.get_runtime_context().get_node_id()).remote(), timeout=600)
(cpus,) = (node["Resources"]["CPU"] for node in ray.nodes() if node["NodeID"] == worker)
print(cpus, file=answer, flush=True)
"""
_ON_LAPTOP = {"cwd": CHECKOUT, "path": f"{CHECKOUT}/.venv/bin:"}


class Lab:
    def __init__(self, folder, stack):
        self.shared = folder / "shared"
        (self.shared / "data").mkdir(parents=True)
        switch = make_switch()
        stack.callback(switch.kill)

        def host(name, user, shared=None):
            made = Host(name, user, folder / name, switch, shared)
            stack.callback(lambda: made.spaces.kill())
            return made

        self.laptop = host("laptop", "alice")
        self.head, self.worker = (host(name, "lab", self.shared) for name in ("head", "worker"))
        make_key(self.laptop.home / ".ssh/lab")
        for node in (self.head, self.worker):
            shutil.copy(self.laptop.home / ".ssh/lab.pub", node.home / ".ssh/authorized_keys")
            node.make_environment("engine-node/.venv")
        self.checkout = self.laptop.home / "checkout"
        self._check_out()
        self._is_up = False

    def bring_up(self):
        """Both nodes run Ray, and the laptop holds no results."""
        shutil.rmtree(self.checkout / "runs", ignore_errors=True)
        for host in (self.laptop, self.worker):
            if not host.spaces.are_alive():
                host.boot()  # the head's autoscaler starts Ray on the worker again
        if not self._is_up:
            ray_up(self.run)
            self._is_up = True
        self.await_worker()

    def bring_down(self):
        self._is_up = False
        self.run("ray", "down", "-y", "cluster.yaml")

    def write(self, name, text):
        file = self.checkout / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text))

    def start(self, *words, **options):
        return self.laptop.start(*words, **_ON_LAPTOP, **options)

    def run(self, *words, **options):
        return self.laptop.run(*words, **_ON_LAPTOP, **options)

    def report(self, *words):
        return json.loads(self.run("engine", "report", *words, "--format", "json").stdout)

    def results(self, store="runs"):
        """By key, from the folder that the head and the worker share."""
        files = (self.shared / store).glob("trials/*/result.json")
        return {file.parent.name: json.loads(file.read_text()) for file in files}

    def await_worker(self):
        """Returns the CPUs that a node has."""
        python = f"{HOME}/engine-node/.venv/bin/python"
        return float(self.head.run(python, "-c", _AWAIT_WORKER).stdout)

    def _check_out(self):
        for name in ("engine", "ablations", "clusters"):
            shutil.copytree(ROOT / name, self.checkout / name)
        for name in ("constraints.txt", "pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, self.checkout)
        self.laptop.make_environment("checkout/.venv")
        self.run("python", "-m", "pip", "install", "--no-deps", "-e", ".")
        text = (ROOT / "clusters/lab.yaml").read_text()
        for placeholder, value in {
            "HEAD-IP": ADDRESSES["head"],
            "WORKER-IP": ADDRESSES["worker"],
            "USER": "lab",
            "KEY-FILE": "~/.ssh/lab",
            "SHARED-FOLDER": "mnt",
        }.items():
            text = text.replace(f"FILL-IN-{placeholder}", value)
        self.write("cluster.yaml", text)


def read_until(stream, text):
    """The lines of `stream` up to the one that holds `text`."""
    said = ""
    while text not in said:
        line = stream.readline()
        assert line, f"it ended without saying {text!r}:\n{said}"
        said += line
    return said


def compare_an_edit(site, *options):
    """The verdict, seeds and difference for an uncommitted edit that adds 50 to a score."""
    script = "import random, sys\nprint('val:', random.Random(sys.argv[1]).random() + 0)\n"
    site.write("t.py", script)
    site.write("edit.yaml", "{command: 'python t.py {seed}', maximize: val}")
    commit = "git -c user.name=u -c user.email=u@example.invalid commit -m a"
    site.run("sh", "-ec", f"git init -b main; git add t.py edit.yaml; {commit}")
    site.write("t.py", script.replace("+ 0", "+ 50"))
    try:
        done = site.run("engine", "compare", "edit.yaml", "main", *options, "--json")
    finally:
        site.run("rm", "-rf", ".git")
    found = json.loads(done.stdout)
    return found["verdict"], found["seeds"], round(found["diff"])
