"""Real servers for tests: SeaweedFS for S3, and MLflow on PostgreSQL."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from tests.processes import wait_until

KEY, SECRET = "tester", "s3-secret-a6c1f0"
S3_ENVIRONMENT = {"AWS_EC2_METADATA_DISABLED": "true"}

# A new server lists buckets before it can store an object.
MAKE_BUCKET = """
import sys, time
from pyarrow import fs
for _ in range(600):
    try:
        bucket, root = fs.FileSystem.from_uri(sys.argv[1] + "&allow_bucket_creation=true")
        bucket.create_dir("results")
        with bucket.open_output_stream("results/ready") as stream:
            stream.write(b"ready" * 1000)
        break
    except OSError as error:
        cause = error
        time.sleep(0.5)
else:
    raise cause
"""


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in held]


def s3_uri(folder, port, host="127.0.0.1"):
    place = f"scheme=http&endpoint_override={host}:{port}&region=us-east-1"
    return f"s3://{KEY}:{SECRET}@results/{folder}?{place}"


def s3_command(folder, seen_as, host, ports):
    """The server keeps its files in `folder`, which it knows as `seen_as`. S3 is on `ports[0]`."""
    if not (weed := shutil.which("weed")):
        pytest.skip("SeaweedFS's `weed` is not installed: run .ci/install-services")
    user = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    identities = [user | {"actions": ["Admin", "List", "Read", "Write"]}]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    parts = ("s3", "master", "volume", "filer")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    return [
        *(weed, "server", "-s3", f"-s3.config={seen_as}/s3.json", f"-dir={seen_as}"),
        *(f"-ip={host}", f"-ip.bind={host}", "-master.telemetry=false", "-s3.port.iceberg=0"),
        *("-master.volumeSizeLimitMB=16", "-volume.max=100", "-volume.minFreeSpace=0"),
        *(f"-{name}={port}" for name, port in zip(names, ports, strict=True)),
    ]


@contextmanager
def s3_server(folder):
    ports = free_ports(8)
    with _running(s3_command(folder, folder, "127.0.0.1", ports), folder):
        command = [sys.executable, "-c", MAKE_BUCKET, s3_uri("", ports[0])]
        subprocess.run(command, env=os.environ | S3_ENVIRONMENT, check=True)
        yield ports[0]


@contextmanager
def postgresql():
    """Gives its URI."""
    if not (found := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))):
        pytest.skip("Debian's PostgreSQL is not installed: run .ci/install-services")
    (port,) = free_ports(1)
    user = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as name:
        folder, tools = Path(name), found[-1].parent
        if user:
            shutil.chown(folder, "postgres")
        create = [tools / "initdb", "--no-sync", "--auth=trust", "-U", "mlflow", "-E", "UTF8", "db"]
        subprocess.run(create, cwd=folder, check=True, capture_output=True, **user)
        serve = [tools / "postgres", "-D", "db", "-F", "-h", "127.0.0.1", "-p", port, "-k", folder]
        with _running(serve, folder, signal.SIGQUIT, **user) as process:
            ask = [tools / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
            wait_until(lambda: subprocess.run(ask).returncode == 0, process)
            yield f"postgresql://mlflow@127.0.0.1:{port}/postgres"


@contextmanager
def mlflow_server(folder, database):
    (port,) = free_ports(1)
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", database]
    command += ["--host", "127.0.0.1", "--port", port, "--workers", 1]
    quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    with _running(command, folder, env=os.environ | quiet) as process:
        wait_until(lambda: _answers(f"http://127.0.0.1:{port}/health"), process)
        yield port


class Cable:
    """A port that leads to a server's, except while it is cut."""

    def __init__(self, target):
        self.refused = 0
        self._target, self._is_cut, self._open = target, False, []
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._is_cut = True
        while self._open:
            _hang_up(self._open.pop())

    def mend(self):
        self._is_cut = False

    def close(self):
        self.cut()
        _hang_up(self._listener)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                if self._is_cut:
                    self.refused += 1
                    _hang_up(near)
                    continue
                far = socket.create_connection(("127.0.0.1", self._target))
                self._open += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=_carry, args=ends, daemon=True).start()


def _carry(source, sink):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            sink.sendall(data)
    _hang_up(sink)


def _hang_up(connection):
    with suppress(OSError), connection:
        connection.shutdown(socket.SHUT_RDWR)


def _answers(url):
    with suppress(OSError):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60).close()
        return True
    return False


@contextmanager
def _running(command, folder, ending=signal.SIGKILL, **options):
    with (folder / "server.log").open("w") as log:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            stdout=log,
            stderr=log,
            start_new_session=True,
            **options,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, ending)
        process.wait()
