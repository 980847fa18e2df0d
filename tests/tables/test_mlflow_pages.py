"""The links that `sweep` prints, in a real browser."""

import html
import json
import os
import re
import signal
import socket
import subprocess
import time
from urllib.request import ProxyHandler, build_opener

import pytest

from engine.tables import arrow_table
from tests.mirrored import client_of, runs_of
from tests.programs import needs
from tests.tables.made_up import AWKWARD, made_up, scores

pytestmark = [pytest.mark.slow, needs("chromium")]


def text_at(url, folder):
    """The page's text, once its scripts have run. The browser can reach only this machine."""
    command = [
        *("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"),
        *("--disable-background-networking", "--no-proxy-server", f"--user-data-dir={folder}"),
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        *("--window-size=2400,1600", "--virtual-time-budget=30000", "--dump-dom", url),
    ]
    page = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    page = re.sub(r"(?s)<(script|style).*?</\1>", "", page)
    return html.unescape(re.sub(r"""<(?:[^>"]|"[^"]*")*>""", "\n", page))


def wait_for(url, server):
    deadline = time.monotonic() + 300
    while server.poll() is None and time.monotonic() < deadline:
        try:
            return build_opener(ProxyHandler({})).open(url, timeout=5).close()
        except OSError:
            time.sleep(1)
    pytest.fail("MLflow's server did not start")


def test_the_printed_links_show_the_variants_and_their_metrics(project):
    variants = {label: {"gain": index} for index, label in enumerate(AWKWARD)}
    spec = f"variants: {json.dumps(variants)}\nseeds: 2"
    snapshot, _ = made_up(
        project.folder, spec, lambda *given: scores(*given) | {"rank@1": given[0]["gain"] + 0.125}
    )
    printed = project.run("sweep", "spec.yaml", env={"ENGINE_OWNER": "tester"}).stderr
    runs, side_by_side = re.findall(r"http://127.0.0.1:5000(/\S+)", printed)

    client, (report,) = client_of(), runs_of("spec", "report")
    artifacts = {artifact.path for artifact in client.list_artifacts(report.info.run_id)}
    assert {"report.html", "table.tex", "table.md", "table.csv", "spec.yaml"} <= artifacts
    for label in AWKWARD:
        condition = f"params.variant = '{label}' and tags.role = 'cell'"
        (found,) = client.search_runs([report.info.experiment_id], condition)
        assert found.info.run_name == label and found.data.metrics["sd/rank_at_1"] == 0

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (project.folder / "ui.log").open("w") as log:
        server = project.start("ui", "--port", port, stdout=log, stderr=log)
    try:
        base = f"http://127.0.0.1:{port}"
        wait_for(f"{base}/health", server)
        listed = text_at(base + runs, project.folder / "browser")
        compared = text_at(base + side_by_side, project.folder / "browser")
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    for page in (listed, compared):
        assert set(AWKWARD) <= set(page.splitlines())
    assert {"mean/test_score", "sd/test_score", "mean/rank_at_1"} <= set(compared.splitlines())
    shown = [float(line) for line in compared.splitlines() if re.fullmatch(r"\d+\.\d+", line)]
    for mean in arrow_table(snapshot)["mean"].to_pylist():
        assert min(abs(number - mean) for number in shown) < 0.01
