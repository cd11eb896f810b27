"""The site lists every page, and its API reference has every public name."""

import ast
import dataclasses
import inspect
import pkgutil
import re
import tomllib

import pytest

import foxhunt_jax as fx
from tests.test_layout import PAGES, ROOT

DOCS = ROOT / "docs"
REFERENCE = (DOCS / "api.md").read_text(encoding="utf-8")
ENTRY = re.compile(r"^::: (\S+)\n((?: +.*\n)*)", re.MULTILINE)
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def listed_members(options):
    listing = re.search(r"members: \[(.*?)\]", options)
    return listing[1].split(", ") if listing else []


MEMBERS = {path: listed_members(options) for path, options in ENTRY.findall(REFERENCE)}
PATHS = {*MEMBERS, *(f"{path}.{member}" for path, members in MEMBERS.items() for member in members)}


def pages_in(nav):
    if isinstance(nav, str):
        return [nav]
    entries = nav.values() if isinstance(nav, dict) else nav
    return [page for entry in entries for page in pages_in(entry)]


def imports_from_foxhunt(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("foxhunt_jax"):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def paths_shown_to_users():
    """What the pages and the examples import, and the modules that the pages name. Architecture is for developers."""
    pages = [page.read_text(encoding="utf-8") for page in PAGES if page.name != "architecture.md"]
    examples = [example.read_text(encoding="utf-8") for example in ROOT.glob("examples/*.py")]
    blocks = [block for page in pages for block in PYTHON_BLOCK.findall(page)]
    imported = {path for code in blocks + examples for path in imports_from_foxhunt(code)}
    named = {path for page in pages for path in re.findall(r"`(foxhunt_jax\.[\w.]+)`", page)}
    return imported | named


def is_described_in_prose(path):
    """Constants have no docstring, so the reference names them and their module in a sentence."""
    module, _, name = path.rpartition(".")
    is_constant = name.isupper() and f"`{module}`" in REFERENCE and f"`{name}`" in REFERENCE
    return is_constant or f"`{path}`" in REFERENCE


def member_names(owner):
    fields = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
    return {*dir(owner), *(field.name for field in fields)}


def is_our_class(value):
    return inspect.isclass(value) and value.__module__.startswith("foxhunt_jax")


def test_the_site_lists_every_page_once():
    nav = tomllib.loads((ROOT / "zensical.toml").read_text(encoding="utf-8"))["project"]["nav"]

    assert sorted(pages_in(nav)) == sorted(page.name for page in DOCS.glob("*.md"))


def test_the_reference_has_every_name_of_the_package():
    assert {f"foxhunt_jax.{name}" for name in fx.__all__} - PATHS == set()


def test_the_reference_has_every_path_that_the_manual_or_an_example_shows():
    assert {path for path in paths_shown_to_users() - PATHS if not is_described_in_prose(path)} == set()


def test_the_reference_has_every_result_of_a_public_function():
    functions = [*(getattr(fx, name) for name in fx.__all__), fx.Run.backtest, fx.Policy.update]
    returned = {function.__annotations__["return"] for function in functions if inspect.isfunction(function)}
    documented = [pkgutil.resolve_name(path) for path in MEMBERS]

    assert [result for result in returned if is_our_class(result) and result not in documented] == []


@pytest.mark.parametrize("path", MEMBERS)
def test_an_entry_and_its_members_exist(path):
    """The site's build passes over a listed member that has been renamed."""
    assert set(MEMBERS[path]) - member_names(pkgutil.resolve_name(path)) == set()
