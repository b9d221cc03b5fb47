"""TileLang places the barriers of an output, and has to count the threads of a branch to do so."""

import importlib.util

import pytest
import tilelang
import torch

from translate.compiler.convert import convert
from translate.gate.toolkits.tilelang import compiler

SOURCE = "import torch\n\ndef thin(x, weight, bias):\n    return torch.nn.functional.linear(x, weight, bias)\n"
EXAMPLE = "thin(bf16[8, 1280], bf16[320, 1280], bf16[320])"


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("barriers")
    (folder / "source.py").write_text(SOURCE)
    (folder / "output.py").write_text(convert(folder / "source.py", "torch", "tilelang", examples=[EXAMPLE]).text)
    spec = importlib.util.spec_from_file_location("barriers_output", folder / "output.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize("stages", [2, 4])
def test_a_barrier_stays_among_the_warps_that_turn_a_tile(output, stages, monkeypatch):
    """With bulk copies, they are one side of a branch. Under the cap on proofs, TileLang moved it out of that."""
    shapes = {"weight": (320, 1280), "x": (8, 1280), "bias": (320,), "out": (8, 320)}
    arrays = {name: torch.empty(shape, dtype=torch.bfloat16, device="meta") for name, shape in shapes.items()}
    factory = output._linear_kernel
    program = factory(*output.build_arguments(factory, arrays, (64, 16, 256)), stages=stages)
    monkeypatch.setattr(tilelang, "compile", lambda each, pass_configs: compiler.lower(each, "sm_90", pass_configs))
    lowered = output.try_compile(program, {"vectorize": True, "wide": False, "tma": True}, -1)
    assert not isinstance(lowered, Exception), lowered
    uses = [line for line in lowered.source.splitlines() if "total_shared)" in line or "__sync_thread_partial" in line]
    assert "total_shared)" in uses[-3]
    assert "__sync_thread_partial(3, 128)" in uses[-2]
    assert "total_shared)" in uses[-1]
