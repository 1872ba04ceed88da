import re

import pytest
import typer

from irl_opt.cli import app
from irl_opt.cli.help import OTHER

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_has_a_subject_and_a_plain_word_for_its_value(name, cli):
    """A new option that fails here needs its name in `SUBJECTS`, in irl_opt/cli/help.py."""
    code, text, _ = cli(name, "--help")
    assert code == 0 and OTHER not in text and "\nOptions:" not in text
    shown = dict(re.findall(r"^  (--[\w-]+)(?: ([^/ ]\S*))?", text, re.MULTILINE))
    options = [x for x in COMMANDS[name].params if x.param_type_name == "option" and not x.hidden]
    for option in options:
        value = shown[option.opts[0]]
        assert re.fullmatch("" if option.is_flag else "[A-Z=/]+", value), option.opts
        assert value not in ("TEXT", "STR", "PATH", "INTEGER", "INT", "FLOAT")


def test_options_stand_under_their_subject(cli):
    sections = {x.partition(":")[0]: x for x in cli("fit", "--help")[1].split("\n\n")}
    assert "--transitions FILE" in sections["The model"]
    assert "--state COLUMN" in sections["Reading the tables"]
    assert "--episode COLUMN" in sections["Reading the log"]
    assert "--max-rounds N" in sections["Solving"]
    assert "--out FILE" in sections["Output"]
