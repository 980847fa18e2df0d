"""Test hosts: machines on a network of their own, each in its own namespaces.

The network has no route out. A host has its own processes, name, user and `/srv`, which holds its
home. Hosts that are given a shared folder see it at `/mnt`.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil

HOME = "/srv/home"
ADDRESSES = {"laptop": "10.77.0.1", "head": "10.77.0.2", "worker": "10.77.0.3"}

_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
_BOOT = """
set -e
folder=$1 name=$2 shared=$3 libraries=$4
hostname "$name"
ip link set lo up
mount --bind -o ro "$libraries" "$libraries"
for file in hosts passwd resolv.conf; do mount --bind "$folder/etc/$file" "/etc/$file"; done
[ -z "$shared" ] || mount --bind "$shared" /mnt
mount --bind "$folder" /srv
[[ $libraries == /tmp/* ]] || mount --bind /srv/tmp /tmp
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /run
mkdir /run/sshd
/usr/sbin/sshd -f /srv/etc/sshd_config -E /srv/sshd.log
echo up
read -r _
"""
_SSHD = """
HostKey /srv/etc/host_key
PasswordAuthentication no
PermitRootLogin yes
PidFile none
StrictModes no
UsePAM no
"""
# pip finds every dependency installed, and asks no registry.
_VARIABLES = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "PIP_CONFIG_FILE": "/dev/null",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this one backwards
    "PIP_NO_INDEX": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",
    "TMPDIR": "/srv/tmp",
}


def why_no_hosts():
    programs = ("ip", "nsenter", "rsync", "ssh", "sshd", "unshare")
    if absent := [name for name in programs if not shutil.which(name, path=_PATH)]:
        return f"test hosts need {', '.join(absent)}: run .ci/install-services"
    if subprocess.run(
        ["unshare", "--net", "--pid", "--fork", "true"], capture_output=True
    ).returncode:
        return "test hosts need the right to make namespaces, as root has"
    return None


class Namespaces:
    """They last until `kill`, or until this process ends and so closes their input."""

    def __init__(self, kinds, script, *arguments):
        options = [f"--{kind}" for kind in kinds] + ["--mount-proc"] * ("pid" in kinds)
        self._kinds = kinds
        self._process = subprocess.Popen(
            ["unshare", *options, "--kill-child", "bash", "-c", script, "-", *map(str, arguments)],
            env={"PATH": _PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self._process.stdout.readline() == "up\n"
        self._first = psutil.Process(self._process.pid).children()[0]
        self.pid = self._first.pid

    def are_alive(self):
        return self._process.poll() is None

    def enter(self):
        return ["nsenter", f"--target={self.pid}", *(f"--{kind}" for kind in self._kinds)]

    def ip(self, words):
        subprocess.run([*self.enter(), "ip", *words.split()], env={"PATH": _PATH}, check=True)

    def kill(self):
        """As a power cut does: every process inside ends at once."""
        if self._first.is_running():
            self._first.kill()
        self._process.communicate()


class Host:
    def __init__(self, name, user, folder, switch, shared=None, addresses=ADDRESSES, env=None):
        """`addresses` are those of all hosts, by name. Every process on this one has `env`."""
        self.address, self._variables = addresses[name], _VARIABLES | (env or {})
        self.name, self.user, self.folder = name, user, folder
        self.home = folder / "home"
        self._switch, self._shared, self._boots = switch, shared, 0
        for part in ("etc", "home/.ssh", "tmp"):
            (folder / part).mkdir(parents=True)
        names = "".join(f"{address} {host}\n" for host, address in addresses.items())
        accounts = f"{user}:*:0:0::{HOME}:/bin/bash\nsshd:*:100:65534::/run/sshd:/bin/false\n"
        (folder / "etc/hosts").write_text(f"127.0.0.1 localhost\n{names}")
        (folder / "etc/passwd").write_text(accounts)
        (folder / "etc/resolv.conf").write_text("")
        (folder / "etc/sshd_config").write_text(_SSHD)
        make_key(folder / "etc/host_key")
        exports = "".join(f"export {name}={value}\n" for name, value in self._variables.items())
        (self.home / ".bashrc").write_text(exports)
        self.boot()

    def boot(self):
        kinds = ("net", "pid", "mount", "uts", "ipc")
        libraries = sysconfig.get_path("purelib")
        self.spaces = Namespaces(
            kinds, _BOOT, self.folder, self.name, self._shared or "", libraries
        )
        self._boots += 1
        port = f"{self.name}{self._boots}"
        self._switch.ip(f"link add {port} type veth peer name eth0 netns {self.spaces.pid}")
        self._switch.ip(f"link set {port} master lan up")
        self.spaces.ip(f"address add {self.address}/24 dev eth0")
        self.spaces.ip("link set eth0 up")

    def make_environment(self, place):
        """A virtual environment at `~/place` that has the tests' libraries, but not engine."""
        folder = self.home / place
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        packages = next(folder.glob("lib/*/site-packages"))
        (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
        for name in ("mlflow", "ray"):
            script = Path(sysconfig.get_path("scripts"), name).read_text().partition("\n")[2]
            (folder / "bin" / name).write_text(f"#!{HOME}/{place}/bin/python\n{script}")
            (folder / "bin" / name).chmod(0o755)

    def start(self, *words, cwd=HOME, path="", env=None, **options):
        variables = {"HOME": HOME, "USER": self.user, "LANG": "C.UTF-8", "PATH": path + _PATH}
        script = f"cd {shlex.quote(cwd)} && exec {shlex.join(map(str, words))}"
        return subprocess.Popen(
            [*self.spaces.enter(), "sh", "-c", script],
            env=self._variables | variables | (env or {}),
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
            stdin=subprocess.DEVNULL,
            text=True,
        )

    def run(self, *words, code=0, timeout=1800, **options):
        process = self.start(*words, **options)
        stdout, stderr = process.communicate(timeout=timeout)
        assert process.returncode == code, stdout + stderr
        return subprocess.CompletedProcess(words, code, stdout, stderr)


def ray_up(run):
    """Twice if need be: a raylet gives its agent 15 s to start, too few on a busy machine."""
    try:
        run("ray", "up", "-y", "cluster.yaml")
    except AssertionError as error:
        if "timed out during startup" not in str(error):
            raise
        run("ray", "up", "-y", "cluster.yaml")


def make_switch():
    switch = Namespaces(("net",), "echo up; read -r _")
    switch.ip("link add lan type bridge")
    switch.ip("link set lan up")
    return switch


def make_key(file):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", file], check=True)


def signal_command(process, number):
    """To what `Host.start` runs, which is the child of `nsenter`."""
    os.kill(psutil.Process(process.pid).children()[0].pid, number)
