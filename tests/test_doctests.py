"""The examples in the package's docstrings run, and print what they say."""

import ast
import doctest
import importlib
from pathlib import Path

import pytest

import kdcs_lite

PACKAGE = Path(kdcs_lite.__file__).parent
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_examples_run(name, tmp_path, monkeypatch):
    """Each runs as a user's script with its module's names, and may write in the working folder.

    Docstrings are read from the source, since doctest passes over autograd's primitives.
    """
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(name)
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    for node in ast.walk(ast.parse(Path(module.__file__).read_text("utf-8"))):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and node.body:
            text, names = ast.get_docstring(node) or "", vars(module) | {"__name__": "__main__"}
            place = getattr(node, "name", name), module.__file__, node.body[0].lineno - 1
            runner.run(doctest.DocTestParser().get_doctest(text, names, *place))
    assert runner.tries
    assert not runner.failures
