"""Every command and snippet in the guides runs, and every notebook."""

import inspect
import json
import pkgutil
import re
import runpy
from operator import attrgetter
from pathlib import Path

import matplotlib
import pytest

import kdcs_lite

DOCS = Path(__file__).parent.parent / "docs"


@pytest.mark.parametrize(
    "page",
    [
        "camera.md",
        "checks.md",
        "design.md",
        "export.md",
        "faults.md",
        "files.md",
        "general.md",
        "library.md",
        "mimo.md",
        "networks.md",
        "patterns.md",
        "radio.md",
        "replay.md",
        "sparse.md",
        "spectra.md",
        "studies.md",
    ],
)
def test_page_runs(kdcs, page):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    variables = {}
    for language, code in blocks:
        if language == "python":
            exec(code, variables)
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


def test_the_reference_pages_are_current():
    for page, text in runpy.run_path(DOCS.parent / "scripts" / "reference.py")["PAGES"].items():
        assert (DOCS / page).read_text("utf-8") == text(), "run scripts/reference.py"


def test_each_equations_code_and_test_exist():
    names = re.findall(r"`([\w/]+(?:\.|::)[\w.]+)`", (DOCS / "equations.md").read_text("utf-8"))
    assert len(names) > 80
    for name in names:
        module, _, test = name.partition("::")
        if test:
            files = Path(__file__).parent.rglob(f"{module}.py")
            assert any(f"def test_{test}(" in file.read_text("utf-8") for file in files), name
        else:
            assert callable(pkgutil.resolve_name(f"kdcs_lite.{name}"))


def test_links_lead_somewhere():
    for page in [*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")]:
        for file, part in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), page
            if part:
                assert f"# {part.replace('-', ' ')}\n" in target.read_text("utf-8").lower(), page


def test_every_public_name_explains_its_parameters():
    silent = []
    for module, names in runpy.run_path(DOCS.parent / "scripts" / "reference.py")["API"].items():
        for name in names.split():
            thing = attrgetter(f"{module}.{name}".lstrip("."))(kdcs_lite)
            if inspect.isabstract(thing) or name.endswith("Error"):
                continue
            sections = inspect.getdoc(thing).partition("\n---")[2]
            for parameter in inspect.signature(getattr(thing, "fun", thing)).parameters:
                if parameter != "self" and not re.search(rf"\b{parameter}\b", sections):
                    silent.append(f"{module}.{name}({parameter})")
    assert not silent
