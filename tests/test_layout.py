import ast
import collections
import graphlib
import re
import runpy
from pathlib import Path

import pytest

from foxhunt_jax.config import Config

ROOT = Path(__file__).parents[1]
LAYERS = [
    "market",
    "readers",
    "features",
    "forecast",
    "env",
    "carry",
    "agents",
    "policy",
    "storage",
    "evaluation",
    "training",
    "deploy",
    "cli",
]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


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


def test_the_modules_that_all_layers_share_import_none_of_them():
    shared = [path for path in (ROOT / "foxhunt_jax").glob("[a-z]*.py") if path.name != "config.py"]
    layers = tuple(f"foxhunt_jax.{layer}." for layer in [*LAYERS, "config"])

    assert [(path.name, name) for path in shared for name in imported_by(path) if name.startswith(layers)] == []


def modules():
    """By name, every source file."""
    roots = {ROOT: "foxhunt_jax", ROOT / "kernels": "foxhunt_kernels"}
    return {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        for root, package in roots.items()
        for path in (root / package).rglob("*.py")
    }


def test_no_files_import_each_other_in_a_circle_even_inside_a_function():
    paths = modules()
    del paths["foxhunt_jax"]  # the front door, which names every public function and imports each on first use

    def module_of(name):
        return name if name in paths else name.rpartition(".")[0]

    imports = {name: {module_of(each) for each in imported_by(path)} & paths.keys() for name, path in paths.items()}

    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(paths)


def test_no_two_classes_share_a_name():
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in modules().values()]
    names = collections.Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))

    assert [name for name, count in names.items() if count > 1] == []


def test_the_kernels_know_nothing_of_trading():
    assert [found for found in imports_under("kernels") if found[1].startswith("foxhunt_jax")] == []


def test_the_config_page_is_that_of_the_code():
    page = runpy.run_path(str(ROOT / "docs" / "make_config_page.py"))["page"]()

    assert (ROOT / "docs" / "config.md").read_text(encoding="utf-8") == page


def places_in(page):
    """The page itself, and the anchor of each heading."""
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE) if page.suffix == ".md" else []
    return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}


@every_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    targets = [(page.parent / (name or page.name), anchor) for name, anchor in links]

    assert [(path, anchor) for path, anchor in targets if not path.exists() or anchor not in places_in(path)] == []


@every_page
def test_every_script_that_is_named_exists(page):
    scripts = re.findall(r"\b(?:docs|examples|experiments|tests)/[\w/]+\.py", page.read_text(encoding="utf-8"))

    assert [script for script in scripts if not (ROOT / script).exists()] == []


@every_page
def test_every_key_that_is_named_is_in_the_config(page):
    keys = re.findall(rf"[`\" ]((?:{'|'.join(Config.model_fields)})\.\w+)", page.read_text(encoding="utf-8"))

    assert set(keys) - set(Config.dotted_keys()) == set()
