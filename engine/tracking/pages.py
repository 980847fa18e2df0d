"""What `engine ui` changes in MLflow's pages. A script that has since changed is served as is."""

import re
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from engine.tracking.names import short_digest

_EDITS = {
    # The chart of compared runs starts with only the first three params that differ.
    r"(diffParamKeys\.sort\(\))\.slice\(0,3\)": r"\1",
    # Their table has NaN for a metric that a run lacks.
    r"static formatMetric\((\w+)\)\{": r'\g<0>if(void 0===\1)return"";',
}
_SCRIPT_NAME = r'(\.chunk|/main\.\w+)\.js"'


def amend(pages: Any) -> None:
    """`pages` is MLflow's Flask application."""
    folder, unchanged = Path(pages.static_folder), pages.view_functions["serve_static_file"]
    scripts = {file.relative_to(folder).as_posix() for file in folder.glob("static/js/*.js")}
    head = (files(__package__) / "pages.html").read_text("utf-8")
    index = _edited(folder / "index.html").replace("<head>", f"<head>{head}", 1)

    def static_file(path: str) -> Any:
        if path not in scripts:
            return unchanged(path)
        kept = {"Content-Type": "text/javascript; charset=utf-8", "Cache-Control": "max-age=86400"}
        return _edited(folder / path), kept

    pages.view_functions.update(serve=lambda: index, serve_static_file=static_file)


@cache
def _edited(file: Path) -> str:
    """Scripts get other addresses, since a browser keeps MLflow's own for four weeks."""
    text = re.sub(_SCRIPT_NAME, rf'\1.js?{short_digest(_EDITS)}"', file.read_text("utf-8"))
    for pattern, replacement in _EDITS.items():
        text = re.sub(pattern, replacement, text)
    return text
