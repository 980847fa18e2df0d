"""Ray's job client, against servers that stand in for a dashboard or are none."""

import json
import socket
import subprocess
import sys
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from engine.cluster import NoAnswer, reach
from engine.cluster.reach import jobs_at
from engine.method import InputError
from tests.conftest import clean_environment
from tests.runtime.conftest import free_port

VERSION = json.dumps({"ray_version": "2.61.0"})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.headers)
        status, text = self.server.answer(self.headers)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(text.encode())


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "token")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.answer = [], lambda _: (200, VERSION)
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "answer", [(200, "<html>"), (200, "{}"), (200, "[]"), (404, ""), (502, ""), (307, "")]
)
def test_another_server_is_no_dashboard(server, answer):
    server.answer = lambda _: answer
    with pytest.raises(NoAnswer, match="not Ray's dashboard"):
        jobs_at(f"http://{server.address}")
    assert len(server.seen) == 1


def test_a_closed_or_silent_port_gives_the_cause_alone():
    with pytest.raises(NoAnswer, match=r"^\[Errno \d+\] Connection refused$"):
        jobs_at(f"me:secret@127.0.0.1:{free_port()}")
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(NoAnswer, match="timed"):
        reach._client(f"http://127.0.0.1:{silent.getsockname()[1]}", 0.2)


def test_a_login_goes_beside_the_token(server):
    jobs_at(f"http://me:p%40ss@{server.address}")
    assert server.seen[-1]["Authorization"] == f"Basic {b64encode(b'me:p@ss').decode()}"
    assert server.seen[-1]["X-Ray-Authorization"] == "Bearer token"


def test_a_token_from_a_file_is_sent_whatever_netrc_holds(server, monkeypatch, tmp_path):
    files = {"RAY_AUTH_TOKEN_PATH": "filed\n", "NETRC": "default login a password b"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.delenv("RAY_AUTH_TOKEN")
    jobs_at(server.address)
    assert server.seen[-1]["Authorization"] == "Bearer filed"


@pytest.mark.parametrize("token", ["token", ""])
def test_a_cluster_without_tokens_is_reached(server, monkeypatch, tmp_path, token):
    monkeypatch.setenv("RAY_AUTH_TOKEN", token)
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", str(tmp_path / "absent"))
    server.answer = lambda headers: (401, "") if "Authorization" in headers else (200, VERSION)
    jobs_at(server.address)
    server.answer = lambda _: (401, "")
    with pytest.raises(InputError, match="set RAY_AUTH_TOKEN"):
        jobs_at(server.address)


@pytest.mark.parametrize("name", ["http_proxy", "all_proxy"])
def test_loopback_takes_no_proxy(server, monkeypatch, name):
    for unset in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(unset, raising=False)
    monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    jobs_at(server.address)


def test_ray_is_imported_only_to_reach_a_head():
    code = "import sys, engine.cluster.submit; assert not {'ray', 'requests'} & {*sys.modules}"
    subprocess.run([sys.executable, "-P", "-c", code], env=clean_environment(), check=True)
