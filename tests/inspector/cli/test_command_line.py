import json

import pytest

from inspector.cli.main import COMMANDS
from inspector.escaping import escape
from tests.support import commands


def test_the_version_names_the_kernel(segscope):
    assert segscope("--version", env={"SEGSCOPE_KERNEL": "python"}).stdout == "segscope 1.0.0 (Python kernel)\n"


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "serve"])
def test_a_command_has_help_and_loads_no_web_library(segscope, command):
    result = segscope(command, "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0
    assert f"segscope {command}" in result.stdout + result.stderr
    assert "django" not in result.stderr
    assert "plotly" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chek"], "Did you mean check?"),
        (["offsets", ".", "--topic", "t", "--tim", "-1"], "Did you mean --time?"),
        (["offsets", ".", "–topic", "t"], "typographic dash"),
        (["offsets", "--topic", "t"], "SEGSCOPE_PATH"),
        (["offsets", "/no/such/place", "--topic", "t"], "/no/such/place: cannot be read"),
    ],
)
def test_a_refusal_is_explained_in_words_and_in_json(segscope, arguments, message):
    result = segscope(*arguments, "--json")
    assert result.returncode == 2
    assert message in result.stderr
    assert message in json.loads(result.stdout)["error"]["message"]


def test_escaped_text_cannot_drive_a_terminal():
    assert escape("a\x1b[2J\x9b\r\u202eb\té\n") == "a\\x1b[2J\\x9b\\x0d\\u202eb\té\n"


def test_a_terminal_gets_a_plan_wrapped_but_never_inside_a_command(tmp_path):
    commands.run("sandbox", tmp_path / "box")
    lines = commands.run("reclaim", tmp_path / "box", "--bytes", "1", terminal=True).out.splitlines()
    advice = lines[lines.index("To keep the disk from filling again") + 1 :]
    assert len(advice) > 1 and all(len(line) < 100 and line.count("`") % 2 == 0 for line in advice)
