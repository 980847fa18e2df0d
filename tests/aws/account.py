"""An AWS account for the real `ray up`: mock.py answers its API, and test hosts are its instances.

The laptop has a checkout, whose cluster.yaml is the shipped one with its placeholders filled. On
the instances `sudo`, `pip` and `hf` do nothing, and a worker's GPU is tests/gpu/standin.py.
"""

import json
import shutil
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path
from typing import NamedTuple

from tests.cluster.hosts import HOME, Host, make_switch, ray_up
from tests.processes import wait_until

ROOT = Path(__file__).parents[2]
CHECKOUT = f"{HOME}/checkout"
READER = {"AWS_ACCESS_KEY_ID": "ReadPolicy"}

_ADDRESSES = {"laptop": "10.77.0.1", "cloud": "10.77.0.4"}
_ADDRESSES |= {f"ip-{number}": f"10.77.0.{number}" for number in range(10, 60)}
_PLACEHOLDERS = {
    "REGION": "us-east-1",
    "AMI": "ami-12c6146b",
    "BUCKET": "bucket",
    "HEAD-PROFILE": "engine-head",
    "WORKER-PROFILE": "engine-worker",
    "YOUR-NAME": "alice",
}
_VARIABLES = {
    "AWS_ENDPOINT_URL": "http://10.77.0.4:4566",
    "AWS_SECRET_ACCESS_KEY": "mock",
    "AWS_DEFAULT_REGION": "us-east-1",
    "RAY_raylet_start_wait_time_s": "150",  # all the hosts share this machine's cores
}


class Request(NamedTuple):
    who: str
    method: str
    action: str
    target: str
    allowed: bool


class Account:
    def __init__(self, folder, stack):
        self.instances = {}
        """Those that are running, by id."""
        self._folder, self._stack = folder, stack
        self._shared = folder / "shared"
        self._shared.mkdir(parents=True)
        shutil.copy(ROOT / "clusters/aws-iam.yaml", self._shared)
        shutil.copy(Path(__file__).with_name("mock.py"), self._shared / "mock_aws.py")
        self.set_quota(0)
        self._switch = make_switch()
        stack.callback(self._switch.kill)
        with (folder / "mock.log").open("w") as log:
            cloud = self._host("cloud", "cloud", "none", self._shared)
            mock = cloud.start(sys.executable, "/mnt/mock_aws.py", stdout=log, stderr=log)
        self.laptop = self._host("laptop", "alice", "LaunchPolicy")
        self.checkout = self.laptop.home / "checkout"
        self._check_out()
        wait_until((self._shared / "instances.json").exists, mock)
        ending = threading.Event()
        hypervisor = threading.Thread(target=self._follow_ec2, args=[ending], daemon=True)
        hypervisor.start()
        stack.callback(hypervisor.join)
        stack.callback(ending.set)

    def write(self, name, text):
        file = self.checkout / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text))

    def start(self, *words, **options):
        return self.laptop.start(*words, cwd=CHECKOUT, path=f"{CHECKOUT}/.venv/bin:", **options)

    def run(self, *words, **options):
        return self.laptop.run(*words, cwd=CHECKOUT, path=f"{CHECKOUT}/.venv/bin:", **options)

    def bring_up(self):
        if not self.instances:
            ray_up(self.run)

    def head(self):
        return next(one for one in [*self.instances.values()] if one.role == "HeadRole")

    def workers(self):
        return [one for one in [*self.instances.values()] if one.role == "WorkerRole"]

    def preempt_all(self):
        """It leaves the quota at 0."""
        self.set_quota(0)
        for worker in self.workers():
            self.preempt(worker)

    def set_quota(self, instances):
        self._tell("quota", str(instances))

    def preempt(self, node):
        (taken,) = (id for id, one in self.instances.items() if one is node)
        self._tell("preempt", taken)
        wait_until(lambda: taken not in self.instances)

    def requests(self):
        lines = (self._shared / "requests").read_text().split("\n")[:-1]
        return [Request(*json.loads(line)) for line in lines]

    def _tell(self, name, text):
        (self._shared / "told").write_text(text)
        (self._shared / "told").rename(self._shared / name)

    def _host(self, name, user, role, shared=None):
        variables = _VARIABLES | {"AWS_ACCESS_KEY_ID": role}
        host = Host(name, user, self._folder / name, self._switch, shared, _ADDRESSES, variables)
        self._stack.callback(host.spaces.kill)
        return host

    def _check_out(self):
        for name in ("engine", "ablations"):
            shutil.copytree(ROOT / name, self.checkout / name)
        for name in ("constraints.txt", "pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, self.checkout)
        _install(self.laptop, "checkout")
        text = (ROOT / "cluster.yaml").read_text()
        for placeholder, value in _PLACEHOLDERS.items():
            text = text.replace(f"FILL-IN-{placeholder}", value)
        self.write("cluster.yaml", text)

    def _follow_ec2(self, ending):
        while not ending.wait(0.3):
            now = json.loads((self._shared / "instances.json").read_text())
            for id in now.keys() - self.instances.keys():
                self.instances[id] = self._boot(*now[id])
            for id in self.instances.keys() - now.keys():
                self.instances[id].spaces.kill()
                del self.instances[id]

    def _boot(self, address, role):
        began = time.time()
        node = self._host(f"ip-{address.rpartition('.')[2]}", "ubuntu", role)
        node.role, node.launched_at = role, began
        packages = _install(node, "engine")
        (packages / "pip.py").write_text("")
        if role == "WorkerRole":
            shutil.copy(ROOT / "tests/gpu/standin.py", packages)
            shutil.copy(Path(__file__).with_name("with_standin.py"), packages)
            (packages / "standin.pth").write_text("import with_standin")
        for name in ("sudo", "hf"):
            _script(node.home / "bin" / name, "#!/bin/sh\n")
        with (node.home / ".bashrc").open("a") as rc:  # Ubuntu's, too, ends early in a script
            rc.write("case $- in *i*) ;; *) return;; esac\nPATH=~/bin:$PATH\n")
        (key,) = (self.laptop.home / ".ssh").glob("*.pem")
        public = subprocess.check_output(["ssh-keygen", "-y", "-f", key])
        (node.home / ".ssh/authorized_keys").write_bytes(public)
        return node


def _install(host, place):
    """As `pip install -e` leaves `~/place`. Returns its environment's site-packages."""
    host.make_environment(f"{place}/.venv")
    (packages,) = (host.home / place).glob(".venv/lib/*/site-packages")
    (packages / "engine.pth").write_text(f"{HOME}/{place}")
    main = f"#!{HOME}/{place}/.venv/bin/python\nfrom engine.cli import main\nmain()\n"
    _script(host.home / place / ".venv/bin/engine", main)
    return packages


def _script(file, text):
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    file.chmod(0o755)
