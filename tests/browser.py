"""Chromium, driven through its debugging pipe. It can reach only this machine."""

import base64
import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

_ROWS = """(() => {
  const rows = {};
  for (const cell of document.querySelectorAll('.ag-row .ag-cell'))
    (rows[cell.parentElement.getAttribute('row-index')] ??= {})[cell.getAttribute('col-id')] =
      cell.innerText.trim();
  return Object.values(rows);
})()"""


class Browser:
    def __init__(self, commands, answers):
        self._commands, self._answers, self._ids = commands, answers, count()
        self._session, self._heard = {}, b""
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", flatten=True, **target)

    def open(self, url):
        self._call("Page.navigate", url="about:blank")  # or only the address's fragment changes
        self._call("Page.navigate", url=url)

    def reload(self):
        self.value("document.body.replaceChildren()")  # so that nothing is read of the old page
        self._call("Page.reload")

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self._call("Emulation.setDeviceMetricsOverride", **size)

    def value(self, script):
        answer = self._call("Runtime.evaluate", expression=script, returnByValue=True)
        return None if "exceptionDetails" in answer else answer["result"].get("value")

    def until(self, question, seconds=600):
        """Its first true answer."""
        deadline = time.monotonic() + seconds
        while not (answer := question()):
            assert time.monotonic() < deadline, self.text()
            time.sleep(0.5)
        return answer

    def text(self):
        return self.value("document.body.innerText") or ""

    def wait_for(self, *texts):
        self.until(lambda: all(map(self.text().__contains__, texts)))

    def rows(self):
        """Of the list of runs, as far as they are on the screen: each one's text by column."""
        return self.value(_ROWS) or []

    def charts(self):
        """The traces of each chart that has been drawn."""
        traces = "p => p.data.map(({type, name, x, y}) => ({type, name, x, y}))"
        return self.value(f"[...document.querySelectorAll('.js-plotly-plot')].map({traces})") or []

    def axes(self):
        """Of the chart of compared runs: by axis, what each run's line is drawn at."""
        found = self.until(
            lambda: self.value("document.querySelector('.js-plotly-plot').data[0].dimensions")
        )
        # Plotly keeps one of each label, and so moves those that follow.
        labels = {axis["label"]: list(dict.fromkeys(axis.get("ticktext", ()))) for axis in found}
        return {
            axis["label"]: [own[v] if (own := labels[axis["label"]]) else v for v in axis["values"]]
            for axis in found
        }

    def click(self, text):
        found = f"e => e.innerText.trim() == {json.dumps(text)}"
        things = "[...document.querySelectorAll('a, button, [role=tab]')]"
        press = "e.dispatchEvent(new MouseEvent('mousedown', {bubbles: true})), e.click()"
        self.until(lambda: self.value(f"(e => ({press}, true))({things}.find({found}))"))

    def link(self, text):
        """Where it leads. Those in descriptions would open in another tab."""
        found = f"[...document.links].find(e => e.innerText.startsWith({json.dumps(text)})).href"
        return self.until(lambda: self.value(found))

    def screenshot(self, file):
        Path(file).write_bytes(base64.b64decode(self._call("Page.captureScreenshot")["data"]))

    def shoot(self, name):
        """A screenshot, if `SCREENSHOTS` names a folder."""
        if folder := os.environ.get("SCREENSHOTS"):
            time.sleep(1)
            self.screenshot(Path(folder, f"{name}.png"))

    def _call(self, method, **params):
        message = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._commands.write(json.dumps(message).encode() + b"\0")
        while True:
            while b"\0" not in self._heard:
                more = self._answers.read(1 << 20)
                assert more, "Chromium has ended"
                self._heard += more
            text, _, self._heard = self._heard.partition(b"\0")
            if (answer := json.loads(text)).get("id") == message["id"]:
                return answer.get("result", {"exceptionDetails": answer.get("error")})


@contextmanager
def browser_in(folder):
    options = [
        *("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"),
        *("--disable-background-networking", "--no-proxy-server", f"--user-data-dir={folder}"),
        *("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe"),
        "--blink-settings=primaryHoverType=2,availableHoverTypes=2",  # or toolbars cover the charts
    ]
    command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "-", *options]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        try:
            browser = Browser(process.stdin, process.stdout)
            browser.resize(2000, 1400)
            yield browser
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def engine_ui(project, **options):
    """Gives the address and the links that `engine ui` prints for the project's one sweep."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    ui = project.start("ui", "--port", port, stderr=None, **options)
    try:
        base, links = ui.stdout.readline().strip(), {}
        while "Report" not in links:
            name, link = ui.stdout.readline().strip().split(": ")
            links[name] = link
        yield base, links
    finally:
        os.killpg(ui.pid, signal.SIGKILL)
        ui.communicate()
