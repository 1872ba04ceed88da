"""The package of docs/plugins.md, built from that page and installed into a scratch folder."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r'```\w+ title="([^"]+)"\n(.*?)```', PAGE, re.DOTALL))


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs Python where it can see the installed package, and not its source."""
    if not find_spec("pip"):
        pytest.skip("pip is not installed")
    source, target, work = map(tmp_path_factory.mktemp, ("source", "target", "work"))
    for name, text in FILES.items():
        folder = source if name in ("pyproject.toml", "scipy_backend.py") else work
        (folder / name).write_text(text, encoding="utf-8")
    # Without hatchling here, pip has to fetch it in order to build.
    offline = ["--no-index", "--no-build-isolation"] if find_spec("hatchling") else []
    python("-m", "pip", "install", "--no-deps", "--target", target, *offline, source)
    environment = {**os.environ, "PYTHONPATH": str(target), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return lambda *arguments: python(*arguments, cwd=work, env=environment)


def test_it_passes_the_suite_as_the_page_shows(installed):
    command, output = re.search(r"\$ python (.*?)\n(.*?)```", PAGE, re.DOTALL).groups()
    assert installed(*command.split()) == output


def test_recover_solves_with_it_by_name(installed):
    assert installed("try_it.py") == "scipy:highs-ds True [-1.  1.]\n"


def test_the_pytest_file_of_the_page_passes(installed):
    assert " passed" in installed("-m", "pytest", "-q", "test_scipy_backend.py")
