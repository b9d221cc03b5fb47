"""What is optional stays out of the other paths, and whatever needs it says how to add it."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner
from ports import CUTILE, TILELANG, TORCH

from translate import translate_file, translate_folder, verify
from translate.cli import main
from translate.commands import doctoring
from translate.core import extras, installed
from translate.core.resources import rules
from translate.gate import toolchain

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
OPTIONAL_MODULES = ("tilelang", "tvm_ffi", "z3", "mcp", "anyio", "pydantic", "ray", "psutil", "cloudpickle")


@pytest.fixture
def pretend(monkeypatch):
    """Gives packages other versions. None is for one that is not installed."""

    def pretend(versions):
        real = installed.version
        monkeypatch.setattr(installed, "version", lambda name: versions.get(name, real(name)))
        for name in (name for name, version in versions.items() if version is None):
            monkeypatch.setitem(sys.modules, name, None)

    return pretend


def test_the_table_repeats_what_the_project_declares():
    table = rules("toolkits")
    declared = {name: each for name, each in PROJECT["optional-dependencies"].items() if name not in ("all", "dev")}
    assert table["extras"] == declared
    assert PROJECT["optional-dependencies"]["all"] == [f"tile-translate[{','.join(sorted(declared))}]"]
    required = {each["requires"] for each in table["packages"].values()}
    assert required <= {
        *PROJECT["dependencies"],
        *declared["tilelang"],
    }


@pytest.mark.parametrize(("source", "text"), [("cutile", CUTILE), ("torch", TORCH)], ids=["cutile", "torch"])
def test_translating_to_triton_imports_no_extra(write, monkeypatch, source, text):
    hook = write(f"import sys\nsys.modules.update(dict.fromkeys({OPTIONAL_MODULES}))\n", "hook/sitecustomize.py")
    monkeypatch.setenv("PYTHONPATH", str(hook.parent), prepend=":")
    arguments = [f"{source}-to-triton", write(text), "--example", "scaled(f32[3, 40], f32[40])", "--min-speed", "0"]
    done = subprocess.run([sys.executable, "-m", "translate", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("version", "reason"), [(None, "is not installed"), ("0.1.12", "is 0.1.12")])
def test_checking_tilelang_names_the_command_that_adds_it(write, tmp_path, pretend, version, reason):
    pretend({"tilelang": version})
    source = write(CUTILE, "src/kernels.py")
    for result in (
        translate_file(source, target="tilelang"),
        translate_folder(source.parent, output=tmp_path / "out", target="tilelang"),
        verify(source, write(TILELANG), examples=["scaled(f32[3, 40], f32[40])"]),
    ):
        (problem,) = result["diagnostics"]
        assert (problem["code"], result["exit_code"]) == ("E301", 3)
        assert reason in problem["message"]
        assert extras.command("tilelang") in problem["advice"]
    assert translate_file(source, target="tilelang", draft=True)["status"] == "draft"


def test_the_server_and_the_cluster_name_their_extras(write, tmp_path, pretend):
    pretend({"mcp": "1.9.0", "ray": None})
    done = CliRunner().invoke(main, ["mcp"])
    assert (done.exit_code, done.stdout) == (3, "")
    assert "'mcp>=" in done.stderr
    result = translate_folder(write(CUTILE, "src/kernels.py").parent, output=tmp_path / "out", ray="")
    assert "'ray>=" in result["diagnostics"][0]["advice"]


def test_an_older_nvcc_costs_only_cutile(write, pretend, monkeypatch):
    pretend({"nvidia-cuda-nvcc": "13.0.88", "nvidia-nvvm": "13.0.88"})
    monkeypatch.setattr(toolchain, "_has_system_tileiras", lambda: False)
    (problem,) = translate_file(write(CUTILE))["diagnostics"]
    assert "nvidia-cuda-nvcc 13.0.88" in problem["message"]
    assert "'nvidia-cuda-nvcc==13.5.*'" in problem["advice"]
    toolchain.require("torch", "triton", "tilelang")


def test_the_command_suits_the_installer(write, tmp_path, monkeypatch, pretend):
    assert installed.install_command("a>=1").endswith(" 'a>=1'")
    write("", "bin/uv").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    pretend({"pip": None})
    assert installed.install_command("a") == f"uv pip install --python {sys.executable} a"
    monkeypatch.setattr(sys, "prefix", str(write("{}", "tile-translate/pipx_metadata.json").parent))
    assert installed.install_command("a") == "pipx runpip tile-translate install a"


def test_a_missing_extra_or_a_newer_torch_is_information_to_the_doctor(pretend):
    pretend({"tilelang": None, "mcp": None, "torch": "2.99.0"})
    result = json.loads(CliRunner().invoke(main, ["doctor", "--json"]).stdout)
    assert result["status"] == "healthy"
    assert {each["code"] for each in result["diagnostics"]} <= {"W418"}  # a machine may have no sandbox
    assert [each["name"] for each in result["extras"] if each["problem"]] == ["tilelang", "mcp"]
    assert not result["toolkits"][0]["tested"]
    assert all(("tilelang" in each["name"]) == (each["checked"] == "draft only") for each in result["directions"])


def test_the_doctor_names_what_is_missing_and_how_to_get_it(pretend):
    pretend({"cuda-tile": None, "tilelang": None, "triton": "3.99.0"})
    result = doctoring.doctor()
    advice = {each["code"]: each["advice"] for each in result["diagnostics"]}
    assert result["exit_code"] == 3
    assert "'cuda-tile>=" in advice["E301"]
    assert "'triton>=" in advice["W417"]
