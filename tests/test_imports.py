"""The shape of the package, as its imports show it."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

from tests.support import DIALECTS

ADDON = Path(__file__).parents[1] / "addon"


def imports_of(path):
    package = ".".join(path.relative_to(ADDON).parent.parts)
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def importers_of(module):
    package = ADDON / "llm_projector"
    return {
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        if any(f"{name}.".startswith(f"{module}.") for name in imports_of(path))
    }


@pytest.mark.parametrize("dialect", DIALECTS)
def test_no_dialect_imports_another(dialect):
    importers = importers_of(f"llm_projector.dialects.{dialect}")
    assert {Path(path).parts[1] for path in importers if path.startswith("dialects/")} == {dialect, "__init__.py"}


def test_only_the_proxy_and_the_commands_that_launch_it_import_mitmproxy():
    assert {Path(path).parts[0] for path in importers_of("mitmproxy")} - {"cli"} == {"proxy"}


def test_the_wire_package_knows_nothing_of_the_rest():
    ours = {name for path in ADDON.glob("llm_projector/wire/*.py") for name in imports_of(path)}
    assert {name.split(".")[1] for name in ours if name.startswith("llm_projector.")} <= {"wire", "limits"}
