"""The set-up script, with stand-ins for pip and the driver; and the package, really installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PYTHON = r"""#!/bin/bash
echo "$*" >>"$LOG"
case $* in
  *_base_executable*) echo "$0" ;;
  "-m venv --clear "*) rm -rf "$4"; mkdir -p "$4/bin"
    cp "$0" "$4/bin/python"; cp "$0" "$4/bin/chid" ;;
  "-m pip install "*) [[ -z $BREAK ]] ;;
esac
"""


@pytest.fixture
def train_sh(tmp_path):
    checkout, tools = tmp_path / "my 项目", tmp_path / "tools"
    shutil.copytree(ROOT / "scripts", checkout / "scripts")
    shutil.copy(ROOT / "pyproject.toml", checkout)
    tools.mkdir()

    def run(*flags, cards=0, cuda="12.8", **variables):
        lines = [f"echo 'GPU {n}: A10'" for n in range(cards)] + [f"echo 'CUDA Version: {cuda} |'"]
        for name, text in (
            ("python3.11", PYTHON),
            ("nvidia-smi", "\n".join(["#!/bin/sh", *lines])),
        ):
            (tools / name).write_text(text)
            (tools / name).chmod(0o755)
        log = tmp_path / "log"
        log.write_text("")
        environment = {"PATH": f"{tools}:/usr/bin:/bin", "HOME": str(tmp_path), "LOG": str(log)}
        command = ["bash", checkout / "scripts" / "train.sh", *flags]
        result = subprocess.run(
            command, env=environment | variables, capture_output=True, text=True
        )
        return result, log.read_text()

    return run


def test_set_up_happens_once_and_recovers(train_sh):
    result, _ = train_sh(BREAK="1")
    assert result.returncode == 2
    result, log = train_sh("--seed", "1")
    assert result.returncode == 0
    assert all(step in log for step in ("-m venv --clear", "[cpu]", "train --seed 1"))
    assert "install" not in train_sh()[1].replace("pip.__main__", "")


def test_a_card_gets_the_gpu_build_and_never_both(train_sh):
    train_sh()
    log = train_sh(cards=1)[1]
    assert log.index("uninstall --yes paddlepaddle paddlepaddle-gpu") < log.index("[gpu]")
    assert "/cu126/" in log
    assert "launch" not in log
    assert "/cu118/" in train_sh(cards=1, cuda="12.2")[1]
    assert "paddle.distributed.launch" in train_sh(cards=2)[1]
    assert "launch" not in train_sh(cards=2, CUDA_VISIBLE_DEVICES="1")[1]
    assert "launch" not in train_sh("--device", "cpu", cards=2)[1]


def test_an_unsupported_python_is_explained(train_sh):
    result, _ = train_sh(PYTHON="/bin/false")
    assert result.returncode == 2
    assert "Python 3.11 or 3.12" in result.stderr


def test_the_main_job_runs_from_a_git_url(backbone, tmp_path):
    """pip builds a wheel from what git tracks, so this covers the bundled files too."""
    source = tmp_path / "source"
    shutil.copytree(ROOT / "chid", source / "chid")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
        subprocess.run([*git, *step], check=True)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", "site", f"git+{source.as_uri()}"], check=True)
    command = [sys.executable, "-m", "chid", "train", "--model", backbone, "--device", "cpu"]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    assert str(tmp_path / "site") in (tmp_path / "output/run-1/settings.toml").read_text("utf-8")
    assert (tmp_path / "output/run-1/report.html").exists()
