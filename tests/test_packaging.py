"""Every import is a declared dependency, and a plain import stays light."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement

from tests.support.kernel import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
#: Imported only to serve a value or a host that the user has brought.
BROUGHT_BY_THE_USER = {"polars", "google"}


def normalised(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imported_libraries():
    for file in (ROOT / "cascade_nb").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_every_import_is_declared():
    extras = PROJECT["optional-dependencies"]
    for_users = [one for name in extras.keys() - {"test", "bench", "docs"} for one in extras[name]]
    declared = set(map(normalised, PROJECT["dependencies"] + for_users))
    providers = packages_distributions()
    libraries = set(imported_libraries()) - sys.stdlib_module_names - {"cascade_nb"}
    undeclared = {
        library
        for library in libraries - BROUGHT_BY_THE_USER
        if not declared & set(map(normalised, providers.get(library, [library])))
    }
    assert undeclared == set()
    assert "pydantic" in libraries


def test_importing_the_package_loads_no_other_library():
    code = "import sys; old = set(sys.modules); import cascade_nb; print(*set(sys.modules) - old)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    libraries = {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names
    assert {name for name in libraries if not name.startswith("_")} == {"cascade_nb"}


@pytest.mark.parametrize(
    ("platform", "machine", "version", "has_wheel"),
    [
        ("linux", "x86_64", "#1 SMP Debian 6.1.0-18", True),
        ("linux", "aarch64", "", True),
        ("linux", "armv7l", "", False),
        ("win32", "AMD64", "10.0.22631", True),
        ("win32", "ARM64", "10.0.22631", False),
        ("darwin", "arm64", "Darwin Kernel Version 22.1.0: Sun Oct  9", True),
        ("darwin", "x86_64", "Darwin Kernel Version 21.6.0: Mon Aug 22", False),
        ("darwin", "x86_64", "Darwin Kernel Version 19.6.0: Tue Jun 21", False),
        ("freebsd14", "amd64", "", False),
    ],
)
def test_the_runtime_is_required_only_where_it_has_a_wheel(platform, machine, version, has_wheel):
    [runtime] = [Requirement(one) for one in PROJECT["dependencies"] if "xllamacpp" in one]
    where = {"sys_platform": platform, "platform_machine": machine, "platform_version": version}
    assert runtime.marker.evaluate(where) == has_wheel
