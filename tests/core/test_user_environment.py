"""--python: the user's environment has packages that ours lacks, and has neither torch nor tile-translate."""

import sys
import venv

import pytest
from mcp.server.mcpserver.exceptions import ToolError
from ports import CUTILE, TILELANG, TORCH, TRITON, errors

from translate import translate_file, translate_folder, verify
from translate.agent.server import Folders
from translate.core import user_environment
from translate.core.diagnostics import Refusal
from translate.core.options import settings_for

LIBRARIES = f"lib/python{user_environment.OUR_VERSION}/site-packages"
EXAMPLE = "scaled(f32[3, shapes.WIDTH], f32[edited.WIDTH])"
SCRIPT = """
import sys

import shapes
import torch
from kernels import scaled

assert sys.prefix.endswith("theirs")
scaled(torch.ones(3, shapes.WIDTH, device="cuda"), torch.ones(shapes.WIDTH, device="cuda"))
"""


@pytest.fixture(autouse=True)
def deselected():
    yield
    user_environment.select("")


@pytest.fixture
def theirs(tmp_path, write):
    """It has one package installed, one editable, and toolkits of versions that we cannot use."""
    venv.create(tmp_path / "theirs", symlinks=True)
    write("WIDTH = 40\n", f"theirs/{LIBRARIES}/shapes.py")
    write(str(write("WIDTH = 40\n", "checkout/edited.py").parent), f"theirs/{LIBRARIES}/edited.pth")
    for name in ("tilelang", "cuda/tile", "translate"):
        write("raise ImportError('the wrong one')\n", f"theirs/{LIBRARIES}/{name}/__init__.py")
    return tmp_path / "theirs"


def with_imports(text):
    return "import edited\nimport shapes\n" + text


def test_an_example_uses_the_packages_of_the_environment(write, theirs, monkeypatch):
    source = write(with_imports(CUTILE))
    ((code, message),) = errors(translate_file(source, examples=[EXAMPLE], min_speed=0))
    assert (code, "edited" in message) == ("G205", True)
    monkeypatch.setenv("VIRTUAL_ENV", str(theirs))
    result = translate_file(source, examples=[EXAMPLE], min_speed=0)
    assert not errors(result)
    assert result["checked"]["host_code_run"]


def test_verify_takes_the_environments_python(write, theirs):
    source, port = write(with_imports(TORCH), "source.py"), write(with_imports(TRITON), "port.py")
    assert not errors(verify(source, port, examples=[EXAMPLE], python=theirs / "bin" / "python", min_speed=0))


@pytest.mark.parametrize(("source", "text"), [("cutile", CUTILE), ("tilelang", TILELANG)], ids=["cutile", "tilelang"])
def test_a_command_runs_in_the_environment_with_our_toolkit(write, tmp_path, theirs, monkeypatch, source, text):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    write(text, "src/kernels.py")
    write(SCRIPT, "script.py")
    write('[tool.translate]\npython = "theirs"\nrun = "python script.py"\n', "pyproject.toml")
    result = translate_folder(tmp_path / "src", output=tmp_path / "out", source=source, min_speed=0)
    assert (result["exit_code"], result["diagnostics"]) == (0, [])


def test_a_command_under_another_python_says_why_it_recorded_nothing(write, monkeypatch):
    source = write(CUTILE)
    monkeypatch.setattr(user_environment, "OUR_VERSION", "3.99")
    ((code, message),) = errors(translate_file(source, run=f"{sys.executable} -c pass"))
    assert code == "T007"
    assert "tile-translate runs on 3.99" in message


def test_another_minor_version_is_refused_only_if_it_was_asked_for(write, tmp_path, monkeypatch):
    write("", "old/lib/python3.9/site-packages/shapes.py")
    source = write(CUTILE)
    (problem,) = translate_file(source, python=tmp_path / "old", draft=True)["diagnostics"]
    assert (problem["code"], "has Python 3.9" in problem["message"]) == ("T004", True)
    assert "--python python3.9" in problem["advice"]
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "old"))
    assert translate_file(source, draft=True)["status"] == "draft"


@pytest.mark.parametrize("name", ["missing", "kernels.py", "."])
def test_what_is_no_environment_is_refused(write, tmp_path, name):
    write(CUTILE)
    with pytest.raises(Refusal, match="environment"):
        user_environment.select(str(tmp_path / name))


def test_a_draft_reads_the_environments_helpers_and_runs_none_of_it(write, tmp_path, theirs):
    write("def doubled(x):\n    return x * 2\n", "checkout/helpers.py")
    write(f"import os; os.mkdir({str(tmp_path / 'ran')!r})\n", f"theirs/{LIBRARIES}/code.pth")
    source = write(
        """
        import cuda.tile as ct
        from helpers import doubled


        @ct.kernel
        def double(x):
            ct.store(x, (0,), doubled(ct.load(x, (0,), (16,))))
        """
    )
    assert errors(translate_file(source, draft=True))
    assert "x * 2" in translate_file(source, draft=True, python=theirs)["text"]
    assert not (tmp_path / "ran").exists()


def test_an_environment_may_inherit_its_bases_packages(write, tmp_path):
    for name in ("base", "inner"):
        write("", f"{name}/{LIBRARIES}/shapes.py")
    write(f"home = {tmp_path / 'base' / 'bin'}\ninclude-system-site-packages = true\n", "inner/pyvenv.cfg")
    found = user_environment.find(str(tmp_path / "inner"))
    assert found.libraries == (tmp_path / "inner" / LIBRARIES, tmp_path / "base" / LIBRARIES)
    assert user_environment.find(sys.executable) is None


def test_a_relative_path_counts_from_where_it_was_written(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = write('[tool.translate]\npython = ".venv"\n', "project/pyproject.toml").parent
    assert settings_for(project).options.python == str(project / ".venv")
    assert settings_for(project).table == {"python": ".venv"}  # --check digests this, on any machine
    assert settings_for(project, python="other/env").options.python == str(tmp_path / "other" / "env")


def test_the_server_takes_only_an_environment_inside_its_folders(tmp_path, theirs):
    assert Folders([tmp_path]).environment("theirs/bin/python") == str(theirs / "bin" / "python")
    with pytest.raises(ToolError):
        Folders([tmp_path / "checkout"]).environment("../theirs")
