"""The manual is true: every block of code in it runs, and prints what the page shows.

A block with the title "Output" holds what the Python block before it prints. To rewrite those
blocks, run this file with IRL_OPT_UPDATE_DOCS=1, and then read the text around each change.
"""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import irl_opt as irl

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+)")?\n((?s:.*?))^```$', re.MULTILINE)


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def check_output(page, block, printed):
    printed = "".join(f"{line.rstrip()}\n" for line in printed.splitlines())
    if not os.environ.get("IRL_OPT_UPDATE_DOCS"):
        assert printed == block[3]
        return
    # The text before the block may have been rewritten already, so count from the page's end.
    text = page.read_text(encoding="utf-8")
    start, end = (len(text) - len(block.string) + at for at in block.span(3))
    page.write_text(text[:start] + printed + text[end:], encoding="utf-8")


def shell(script):
    if script.startswith("python3 -m venv"):
        # .ci/run installs as the README says. Here we are installed already, and inside pytest.
        script = script.split("&& .venv/bin/")[-1].replace("pytest", "pytest --version")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script], env={**os.environ, "PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "warning" not in done.stderr.lower()


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if {"python", "sh"} & {block[0] for block in blocks(page)}],
    ids=lambda page: page.name,
)
def test_every_block_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "page"}
    for block in BLOCK.finditer(page.read_text(encoding="utf-8")):
        language, title, code = block.groups()
        if "IRL_OPT_DATA" in code and not os.environ.get("IRL_OPT_DATA"):
            pytest.skip("the rest of the page needs real data, and IRL_OPT_DATA is not set")
        if title == "Output":
            check_output(page, block, capsys.readouterr().out)
        elif title:
            Path(title).write_text(code, encoding="utf-8")
        elif language == "python":
            capsys.readouterr()
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "sh":
            shell(code)


def test_the_signatures_in_the_manual_are_true():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    calls = re.findall(r"`(\w+)\(([^`()]*[*=][^`()]*)\)`", text)
    shown = [(name, arguments) for name, arguments in calls if name in irl.__all__]
    assert len(shown) >= 8
    for name, arguments in shown:
        real = inspect.signature(getattr(irl, name)).parameters
        # A whole signature has a *. In a call, only the keywords must be the real names.
        names = r"(?:^|, )(\w+)" if ", *, " in arguments else r"(?:^|, )(\w+)="
        assert set(re.findall(names, arguments)) <= set(real), name
