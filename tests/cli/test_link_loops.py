"""A path that leads nowhere is a usage error, for every command and wherever it is given."""

import json
import os

import pytest
from click.testing import CliRunner
from ports import CUTILE, SCALED, TORCH

from translate.cli import main

COMMANDS = [
    "cutile-to-triton BAD",
    "cutile-to-triton BAD --draft",
    "cutile-to-triton BAD --check",
    "cutile-to-triton BAD -o out",
    "cutile-to-triton BAD --report page.html",
    "tilelang-to-triton BAD",
    "torch-to-triton BAD",
    "cutile-to-triton good.py -o BAD",
    "cutile-to-triton good.py -o BAD --overwrite",
    "cutile-to-triton good.py -o BAD --draft",
    "cutile-to-triton good.py -o BAD --check",
    "cutile-to-triton good.py --dump BAD",
    "cutile-to-triton good.py --report BAD",
    "cutile-to-triton good.py --report BAD --overwrite",
    "cutile-to-triton src -o BAD",
    "cutile-to-triton src -o BAD --check",
    "analyze BAD",
    "verify BAD good.py --example CALL",
    "verify model.py BAD --example CALL",
    "verify model.py good.py --example CALL --ledger BAD",
    "tune BAD --example CALL",
    "tune good.py --example CALL -o BAD --overwrite",
    "tune good.py --example CALL --ledger BAD",
    "profile BAD --example CALL",
    "profile good.py --example CALL --baseline BAD",
    "install-skill BAD",
]


@pytest.fixture
def folder(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(CUTILE, "good.py")
    write(CUTILE, "src/good.py")
    write(TORCH, "model.py")
    os.symlink("loop.py", "loop.py")
    return tmp_path


@pytest.mark.parametrize("bad", ["loop.py", "loop.py/inner.py", "x" * 300 + ".py"], ids=["loop", "through", "long"])
@pytest.mark.parametrize("command", COMMANDS)
def test_it_is_a_usage_error(folder, command, bad):
    words = [{"BAD": bad, "CALL": SCALED}.get(word, word) for word in command.split()]
    done = CliRunner().invoke(main, [*words, "--json"])
    codes = {each["code"] for each in json.loads(done.stdout)["diagnostics"]}
    assert done.exit_code == 2, done.output
    assert codes <= {"T001", "T003", "T004", "T010"}


def test_loops_beside_a_file_and_inside_a_folder_stop_nothing(folder):
    for name in ("pyproject.toml", "__init__.py", "helpers.py", "src/a.py", "src/__init__.py", "src/.gitignore"):
        os.symlink(os.path.basename(name), name)
    (folder / "good.py").write_text(f"import helpers\n{CUTILE}")
    for command in ("cutile-to-triton good.py --draft", "analyze src", "analyze ."):
        done = CliRunner().invoke(main, command.split())
        assert done.exit_code == 0, done.output
