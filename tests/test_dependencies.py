"""setup.cfg declares what the package imports, and admits what is installed."""

import ast
import configparser
import sys
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
NEEDS_NO_DECLARING = {*sys.stdlib_module_names, "kdcs_lite"}
SETUP = configparser.ConfigParser()
SETUP.read(ROOT / "setup.cfg")


def requirements(*lists):
    parsed = [Requirement(line) for text in lists for line in text.strip().splitlines()]
    return {canonicalize_name(r.name): r.specifier for r in parsed}


def test_every_import_is_declared():
    extras = SETUP["options.extras_require"]
    optional = [extras[name] for name in extras if name not in ("test", "lint", "bench")]
    declared = requirements(SETUP["options"]["install_requires"], *optional)
    providers = metadata.packages_distributions()
    for path in (ROOT / "kdcs_lite").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
            for top in {name.partition(".")[0] for name in names} - NEEDS_NO_DECLARING:
                assert declared.keys() & map(canonicalize_name, providers.get(top, [top])), path


def test_the_installed_versions_are_admitted():
    for name, versions in requirements(SETUP["options"]["install_requires"]).items():
        assert metadata.version(name) in versions, name
