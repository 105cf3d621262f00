"""Every command and snippet in the guides runs, and every notebook."""

import json
import re
from pathlib import Path

import matplotlib
import pytest

DOCS = Path(__file__).parent.parent / "docs"


@pytest.mark.parametrize(
    "page", ["camera.md", "design.md", "export.md", "library.md", "mimo.md", "studies.md"]
)
def test_page_runs(kdcs, page):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, {})
        else:
            for line in code.splitlines():
                print(kdcs(re.sub(r"--minutes \S+", "--steps 20", line.removeprefix("kdcs "))))


@pytest.mark.parametrize(
    "notebook", sorted(DOCS.parent.glob("notebooks/*.ipynb")), ids=lambda p: p.stem
)
def test_notebook_runs(notebook, capsys):
    matplotlib.use("agg")
    variables = {}
    for cell in json.loads(notebook.read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), variables)
    printed = capsys.readouterr().out
    assert printed
    assert "nan" not in printed
