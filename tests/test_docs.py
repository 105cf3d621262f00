"""Every command and snippet in the guides runs."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parent.parent / "docs"


@pytest.mark.parametrize("page", ["camera.md", "library.md", "mimo.md"])
def test_page_runs(kdcs, page):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, {})
        else:
            for line in code.splitlines():
                print(kdcs(re.sub(r"--minutes \S+", "--steps 20", line.removeprefix("kdcs "))))
