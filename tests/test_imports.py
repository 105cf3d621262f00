import ast
from pathlib import Path

import kdcs_lite

LAYERS = (
    "errors recording __version__",
    "checks progress timing",
    "kernels",
    "images metrics consistency programs",
    "files",
    "datasets plots nn operators",
    "training solvers",
    "unrolled",
    "spc mimo design",
    "experiments export",
    "cli",
    "__init__ __main__",
)


def test_imports_run_one_way():
    rank = {name: i for i, names in enumerate(LAYERS) for name in names.split()}
    root = Path(kdcs_lite.__file__).parent
    for path in root.rglob("*.py"):
        own, *rest = path.relative_to(root).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(rest) + 1:
                used = [node.module.split(".")[0]] if node.module else [a.name for a in node.names]
                assert all(rank[name] < rank[own] for name in used), (path, used)
