"""Ray's Jobs API, over plain HTTP: importing Ray's client would cost seconds."""

import base64
import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Mapping
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from engine.cluster import ANSWER_SECONDS, ClusterError, NoAnswer
from engine.method import InputError
from engine.runtime.private import PRINT_DASHBOARD
from engine.store.files import redact

DASHBOARD_PORT = 8265
LOOPBACK = ("127.0.0.1", "localhost", "::1")

_REQUEST_SECONDS = 120


class Jobs:
    def __init__(self, url: str, seconds: float = ANSWER_SECONDS) -> None:
        """Raises `NoAnswer` unless a Ray dashboard answers at `url` within `seconds`."""
        parts = urlsplit(url)
        login, _, host = parts.netloc.rpartition("@")
        self._url = parts._replace(netloc=host).geturl().rstrip("/")
        self._login = base64.b64encode(unquote(login).encode()).decode()
        self._token = _token()
        direct = [urllib.request.ProxyHandler({})] if parts.hostname in LOOPBACK else []
        self._opener = urllib.request.build_opener(*direct)
        try:
            version = json.loads(self._request("GET", "/api/version", seconds=seconds))
            self.ray_version = str(version["ray_version"])
        except (ClusterError, json.JSONDecodeError, UnicodeError, KeyError, TypeError):
            raise NoAnswer("what answers there is not Ray's dashboard") from None

    def upload(self, content: bytes) -> str:
        """Puts `content` in the head's memory, and returns the URI that it has there."""
        name = f"_ray_pkg_{uuid.uuid4().hex}.zip"
        self._request("PUT", f"/api/packages/gcs/{name}", content)
        self._request("GET", f"/api/packages/gcs/{name}")  # Ray now drops it once it is unused
        return f"gcs://{name}"

    def submit(
        self, entrypoint: str, runtime_env: Mapping[str, Any], metadata: Mapping[str, str]
    ) -> str:
        job = f"engine-{uuid.uuid4().hex[:12]}"
        body = {
            "submission_id": job,
            "entrypoint": entrypoint,
            "runtime_env": runtime_env,
            "metadata": metadata,
        }
        self._request("POST", "/api/jobs/", json.dumps(body).encode())
        return job

    def running(self) -> dict[str, dict[str, str]]:
        """The metadata of each job that has yet to end."""
        return {
            job["submission_id"]: job["metadata"] or {}
            for job in json.loads(self._request("GET", "/api/jobs/"))
            if job["submission_id"] and not has_ended(job)
        }

    def info(self, job: str) -> dict[str, Any]:
        return dict(json.loads(self._request("GET", f"/api/jobs/{job}")))

    def log(self, job: str) -> str:
        return str(json.loads(self._request("GET", f"/api/jobs/{job}/logs"))["logs"])

    def stop(self, job: str) -> None:
        self._request("POST", f"/api/jobs/{job}/stop", b"")

    def _request(
        self, method: str, path: str, body: bytes | None = None, seconds: float = _REQUEST_SECONDS
    ) -> bytes:
        request = urllib.request.Request(self._url + path, body, method=method)
        request.add_header("Content-Type", "application/json")
        if self._login:
            request.add_unredirected_header("Authorization", f"Basic {self._login}")
        if self._token:
            header = "X-Ray-Authorization" if self._login else "Authorization"
            request.add_unredirected_header(header, f"Bearer {self._token}")
        try:
            with self._opener.open(request, timeout=seconds) as response:
                return bytes(response.read())
        except urllib.error.HTTPError as error:
            with error:
                status, text = error.code, error.read().decode(errors="replace")
        except (OSError, HTTPException) as error:
            raise NoAnswer(str(getattr(error, "reason", error))[:200]) from None
        if status == 401 and self._token:  # a cluster without authentication refuses any token
            self._token = None
            return self._request(method, path, body, seconds)
        if status in (401, 403):
            raise InputError(
                "the cluster refuses this machine's Ray token, or there is none. Copy "
                "~/.ray/auth_token from the machine that started it, or set RAY_AUTH_TOKEN."
            )
        cause = "".join(text.strip().splitlines()[-1:])[:300]
        raise ClusterError(redact(f"the head refused {method} {path} ({status}): {cause}"))


def has_ended(info: Mapping[str, Any]) -> bool:
    return info["status"] not in ("PENDING", "RUNNING")


def jobs_at(address: str) -> Jobs:
    """`address` is the dashboard's, or any that `ray.init` takes."""
    if not address.isprintable() or " " in address:
        raise InputError(redact(f"{address!r} is not an address."))
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError as error:
        raise InputError(redact(f"{address} is not an address: {error}.")) from None
    if parts.scheme in ("http", "https"):
        return Jobs(address)
    deadline = time.monotonic() + ANSWER_SECONDS
    if not parts.scheme and address != "auto":
        try:
            return Jobs(f"http://{address}" + ("" if port else f":{DASHBOARD_PORT}"))
        except NoAnswer as error:
            if not port or port == DASHBOARD_PORT or "refused" in str(error):
                raise
    found = urlsplit(_ask_ray(address, deadline - time.monotonic()))
    if address != "auto" and found.hostname in LOOPBACK:  # the head's loopback, not this machine's
        found = found._replace(netloc=f"{host}:{found.port}")
    return Jobs(found.geturl(), max(5, deadline - time.monotonic()))


def _ask_ray(address: str, seconds: float) -> str:
    """In another process, since Ray would try for minutes, and prefers its variables."""
    overriding = ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS")
    environment = {name: value for name, value in os.environ.items() if name not in overriding}
    command = [sys.executable, "-P", "-c", PRINT_DASHBOARD, address]
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=max(0, seconds)
        )
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"nothing came in {ANSWER_SECONDS} s") from None
    if done.returncode:
        raise NoAnswer("".join(done.stderr.strip().splitlines()[-1:])[:300].rstrip("."))
    return done.stdout.split()[-1]


def _token() -> str | None:
    if token := os.environ.get("RAY_AUTH_TOKEN", "").strip():
        return token
    try:
        file = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or "~/.ray/auth_token")
        return file.expanduser().read_text().strip() or None
    except OSError:
        return None
