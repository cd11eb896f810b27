import ast
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["data", "env", "carry", "agents", "evaluation", "training", "deploy", "cli"]


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imports_under(folder):
    return [(path.name, name) for path in (ROOT / folder).rglob("*.py") for name in imported_by(path)]


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_imports_point_one_way(layer):
    above = tuple(f"foxhunt_jax.{name}." for name in LAYERS[LAYERS.index(layer) + 1 :])

    assert [found for found in imports_under(f"foxhunt_jax/{layer}") if found[1].startswith(above)] == []


def test_the_kernels_know_nothing_of_trading():
    assert [found for found in imports_under("kernels") if found[1].startswith("foxhunt_jax")] == []


def test_the_config_page_is_that_of_the_code():
    page = runpy.run_path(ROOT / "docs" / "make_config_page.py")["page"]()

    assert (ROOT / "docs" / "config.md").read_text(encoding="utf-8") == page


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_every_link_leads_to_a_file(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))

    assert [target for target in targets if not (page.parent / target).exists()] == []
