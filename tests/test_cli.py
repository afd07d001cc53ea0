import inspect
import subprocess
import sys
from dataclasses import fields

import pytest
from tiny import run_chid

import chid
from chid.cli import build_parser
from chid.files import write_bytes
from chid.training.settings import Settings


def test_only_the_model_commands_load_paddle(runs, backbone, data):
    run, dev = runs["choice"].folder, data / "dev.json"
    commands = [
        ["prepare", dev, "--model", backbone, "--show", 2],
        ["decode", run / "dev_scores.jsonl", "--out", "p.json"],
        ["evaluate", dev, "p.json"],
        ["compare", dev, "p.json", run / "dev_predictions.json"],
        ["report", dev, run / "dev_scores.jsonl", "--out", "r.html", "--run", run],
        ["submit", "--data", data, run / "chid11_predict.json"],
    ]
    program = f"""
import sys
from chid.cli import build_parser, main
build_parser()
assert "numpy" not in sys.modules
assert not any(main(command) for command in {[list(map(str, c)) for c in commands]})
assert "paddle" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("[unused1]") == 2


def test_a_mistake_is_one_line_and_code_2():
    result = run_chid("evaluate", "nowhere.json", "p.json")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == "chid: nowhere.json: cannot read it: No such file or directory\n"


def test_every_flag_is_an_argument_of_the_python_call():
    (commands,) = build_parser()._subparsers._group_actions
    for name, parser in commands.choices.items():
        accepted = {*inspect.signature(getattr(chid, name)).parameters, "help", "as_json", "check"}
        if name == "train":
            accepted |= {field.name for field in fields(Settings)}
        assert {action.dest for action in parser._actions} <= accepted


def test_a_failed_write_keeps_the_old_file(tmp_path):
    def chunks():
        yield b"half"
        raise OSError(28, "No space left on device")

    (tmp_path / "f").write_text("old")
    with pytest.raises(chid.ChidError, match="No space left"):
        write_bytes("f", chunks())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
