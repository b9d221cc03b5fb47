"""The files of --emit-tests pass on a right translation and fail on a wrong one, with no source toolkit."""

import os
import re
import subprocess
import sys

from harness import has_gpu
from library import FILES, make

from translate import translate_file, translate_folder

FACTORY = """
import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[1])
def scale(n, dtype=T.float32):
    @T.prim_func
    def main(x: T.Tensor((n,), dtype), out: T.Tensor((n,), dtype)):
        with T.Kernel(T.ceildiv(n, 32), threads=32) as block:
            for i in T.Parallel(32):
                out[block * 32 + i] = x[block * 32 + i] * 1.25

    return main
"""
MODEL = """
import torch


class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.randn(width))

    def forward(self, x):
        return x * 1.25 + self.bias
"""
PYTEST = """
import sys, pytest
sys.modules.update(dict.fromkeys(["cuda.tile", "tilelang", "translate"]))
sys.exit(pytest.main(["-q", "-rA", "--tb=line", "-p", "no:cacheprovider", "--import-mode=importlib", *sys.argv[1:]]))
"""


def outcomes(folder, *paths, interprets=True):
    """For each test file, how its tests ended."""
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "TRITON_INTERPRET": str(int(interprets))}
    command = [sys.executable, "-c", PYTEST, *paths]
    shown = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True).stdout
    found = {}
    for outcome, file in re.findall(r"(?m)^(PASSED|FAILED|ERROR|SKIPPED) (?:\[\d+\] )?([\w/]+\.py)", shown):
        found.setdefault(file, set()).add(outcome)
    return found, shown


def with_a_fault(folder, name, old, new):
    """A wrong copy of an output, and of its tests."""
    text = (folder / f"{name}.py").read_text()
    assert old in text
    (folder / f"wrong_{name}.py").write_text(text.replace(old, new))
    tests = (folder / f"test_{name}.py").read_text()
    (folder / f"test_wrong_{name}.py").write_text(tests.replace(f'"{name}.py"', f'"wrong_{name}.py"'))


def test_a_folder_of_kernels(tmp_path):
    files = {name: text for name, text in FILES.items() if not name.endswith("shift.py")}
    out, name = tmp_path / "out", "translated_tests/test_lib_cutile_double.py"
    result = translate_folder(make(tmp_path / "src", files), output=out, min_speed=0, emit_tests=True)
    assert (result["exit_code"], [file["tests"] for file in result["files"]]) == (0, [None, str(out / name)])
    assert (out / name).stat().st_size < 20_000
    found, shown = outcomes(out, name)
    assert found[name] - {"SKIPPED"} == {"PASSED"}, shown
    found, shown = outcomes(out, name, interprets=False)
    assert found[name] == {"PASSED" if has_gpu() else "SKIPPED"}, shown
    assert has_gpu() or "needs a GPU" in shown


def test_a_factory_and_a_module(tmp_path):
    make(tmp_path, {"factory.py": FACTORY, "model.py": MODEL})
    asked = {
        "factory": {"source": "tilelang"},
        "model": {"source": "torch", "examples": ["Model(20)(f32[6, 20])"], "backward": True},
    }
    for name, options in asked.items():
        result = translate_file(tmp_path / f"{name}.py", min_speed=0, emit_tests=True, **options)
        assert (result["tests"], result["diagnostics"]) == (str(tmp_path / f"test_{name}_triton.py"), [])
        with_a_fault(tmp_path, f"{name}_triton", "1.25", "1.26")
    found, shown = outcomes(tmp_path)
    for name in asked:
        assert found[f"test_{name}_triton.py"] - {"SKIPPED"} == {"PASSED"}, shown
        assert found[f"test_wrong_{name}_triton.py"] - {"SKIPPED"} == {"FAILED"}, shown


def test_a_test_file_that_exists_is_not_replaced(tmp_path):
    make(tmp_path, {"factory.py": FACTORY, "test_factory_triton.py": "MINE = 1"})
    result = translate_file(tmp_path / "factory.py", source="tilelang", emit_tests=True)
    assert [each["code"] for each in result["diagnostics"]] == ["T002"]
    assert not (tmp_path / "factory_triton.py").exists()
