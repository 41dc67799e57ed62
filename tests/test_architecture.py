"""Imports point the way that docs/architecture.md says."""

import ast
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "python" / "sojourn"
HAND_OVERS = {
    ("data/panel.py", "cluster"),
    ("models/model.py", "results"),
    ("results/estimate.py", "plots"),
    ("results/fit.py", "files"),
}


def layers():
    """The names in the first column of the page's table, in order."""
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    section = page.partition("## Layers")[2].partition("\n## ")[0]
    cells = re.findall(r"^\|(.*?)\|", section, re.MULTILINE)
    return [name for cell in cells for name in re.findall(r"`(\w+)`", cell)]


def imported_layers(statements):
    for node in statements:
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                if (name := prefix + alias.name).startswith("sojourn."):
                    yield name.split(".")[1]


def test_each_layer_imports_only_earlier_ones():
    order, at_import, anywhere = layers(), set(), set()
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py", PACKAGE / "__main__.py"}:
        file, tree = path.relative_to(PACKAGE), ast.parse(path.read_text(encoding="utf-8"))
        allowed = order[: order.index(file.parts[0].removesuffix(".py")) + 1]
        for found, statements in ((at_import, tree.body), (anywhere, ast.walk(tree))):
            found |= {(file.as_posix(), x) for x in imported_layers(statements) if x not in allowed}
    assert at_import == set()
    assert anywhere == HAND_OVERS


def test_slow_packages_are_imported_only_when_needed():
    code = "import sojourn, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"dask", "formulaic", "matplotlib", "pandas", "scipy"}.isdisjoint(loaded)
