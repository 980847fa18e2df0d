import csv
import io
import json
import re

from engine.project.diffs import summary
from engine.tables import render, report_artifacts
from engine.tracking.layout import Layout
from tests.tables.made_up import made_up

DIFF = """\
diff --git a/my_net.py b/my_net.py
--- a/my_net.py
+++ b/my_net.py
@@ -1,3 +1,3 @@
 same
--- a comment
+++ <b>
 same
@@ -9 +9,2 @@
-old
\\ No newline at end of file
+new
+more
--- a/gone.py\t2024-01-01
+++ /dev/null
@@ -1 +0,0 @@
-x
--- /dev/null
+++ b/new file.py
@@ -0,0 +1 @@
+x
Binary files a/w.bin and b/w.bin differ
"""
SHORT = "my_net.py +3 -2, gone.py +0 -1, new file.py +1 -0, w.bin +0 -0"
TWO = "variants: {A: {}, B: {gain: 5}}\nseeds: 2\n"


def test_a_summary_counts_each_files_lines():
    assert (summary(DIFF), summary("")) == (SHORT, "")


def test_a_diff_is_shown_in_every_format_and_in_mlflow(tmp_path):
    snapshot, store = made_up(tmp_path, TWO + "grid: {size: [1, 2]}")
    snapshot.sweep.diffs = {"B": DIFF}
    files = report_artifacts(snapshot, store, is_running=True)
    for name in ("table.txt", "table.md"):
        assert f"differs from that of A: B ({SHORT})." in " ".join(files[name].split())
    assert r"B (my\_net.py +3 -2," in files["table.tex"]
    assert "+++ &lt;b&gt;" in files["report.html"] and "<b>" not in files["report.html"]
    assert files["diffs.txt"] == f"# B\n{DIFF}"
    for rows, wanted in (
        (json.loads(files["table.json"]), {("A", None), ("B", DIFF)}),
        (csv.DictReader(io.StringIO(files["table.csv"])), {("A", ""), ("B", SHORT)}),
    ):
        assert {(row["variant"], row["code_diff"]) for row in rows} == wanted
    last = snapshot.sweep.cells[-1]
    snapshot.sweep.diffs = {last.label: DIFF}
    cells = [run.tags for run in Layout(snapshot, "1").runs() if run.tags["role"] == "cell"]
    assert {t["cell"]: t["code_diff"] for t in cells if t["code_diff"]} == {last.id: SHORT}


def test_each_latex_table_has_a_label_of_its_own(tmp_path):
    layout = "grid: {size: [1, 2]}\nreport: {rows: [variant], columns: [metric]}\nname: 5% é"
    snapshot, store = made_up(tmp_path, TWO + layout)
    labels = re.findall(r"\\caption{.*}\\label{(.*?)}", render(snapshot, "tex", store))
    assert labels == [f"tab:5--e9{end}" for end in ("", ":2", ":differences", ":differences:2")]
