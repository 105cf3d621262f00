import ast
from pathlib import Path

import kdcs_lite


def test_imports_run_one_way():
    layers = (
        "kernels",
        "nn operators",
        "training solvers",
        "spc mimo design",
        "experiments export",
        "cli",
    )
    rank = {name: i for i, names in enumerate(layers) for name in names.split()}
    root = Path(kdcs_lite.__file__).parent
    for path in root.rglob("*.py"):
        own, *rest = path.relative_to(root).parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(rest) + 1:
                used = [node.module.split(".")[0]] if node.module else [a.name for a in node.names]
                below = [rank[name] < rank.get(own, 0) for name in used if name in rank]
                assert own == "__main__.py" or all(below), (path, used)
