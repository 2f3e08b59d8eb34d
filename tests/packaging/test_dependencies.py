import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIREMENTS = [*PROJECT["dependencies"], *chain(*PROJECT["optional-dependencies"].values())]


def normalize_name(text):
    return re.match(r"[\w.-]+", text)[0].lower().replace("_", "-")


def iterate_imports():
    for file in (ROOT / "orchestrator").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def test_every_imported_package_is_declared():
    declared, providers = set(map(normalize_name, REQUIREMENTS)), packages_distributions()
    third_party = {name.partition(".")[0] for name in iterate_imports()} - {"orchestrator", *sys.stdlib_module_names}
    assert {
        name for name in third_party if declared.isdisjoint(map(normalize_name, providers.get(name, [name])))
    } == set()


def test_every_dependency_has_both_bounds():
    assert [each for each in REQUIREMENTS if not (">=" in each and "<" in each)] == []
