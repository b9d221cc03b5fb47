"""Trains a transformer block and its translation side by side, and prints the two loss curves.

Usage: training.py [TARGET] [STEPS]

Without a GPU the kernels run in the gate's simulator.
"""

import importlib
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from kernelbench_speed import load

from translate import translate_file
from translate.gate import tensors
from translate.gate.case import map_arrays
from translate.gate.runners import Mode, runner_for
from translate.workers import fake_cuda

FORMS = Path(__file__).parents[1] / "tests" / "torch_forms.py"


def simulated(file: Path, target: str) -> Any:
    importlib.import_module("torch._dynamo")  # before the GPU is faked, which it would trip over
    fake_cuda.install("sm_90")
    runner = runner_for(target, str(file), "sm_90", False, True)
    runner.adopt(module := load(file), ())

    def launch(kernel: Any, stream: Any, grid: Any, arguments: Any) -> None:
        named = dict(zip(runner.parameters(kernel), arguments, strict=False))
        arrays = map_arrays(named, torch.Tensor, lambda _, each: tensors.as_array(each))
        runner.simulate(kernel, tensors.as_grid(grid), arrays, Mode())

    runner.intercept(launch)
    return module


def losses(module: Any, steps: int) -> list[float]:
    torch.manual_seed(0)
    model, x, wanted = module.Block(32, 2).cuda(), torch.randn(2, 20, 32).cuda(), torch.randn(2, 20, 32).cuda()
    optimizer, curve = torch.optim.SGD(model.parameters(), lr=0.3, foreach=False), []
    for _ in range(steps):
        optimizer.zero_grad()
        (loss := torch.nn.functional.mse_loss(model(x), wanted)).backward()
        optimizer.step()
        curve.append(loss.item())
    return curve


def main(target: str = "triton", steps: str = "20") -> None:
    os.environ["DISABLE_AUTOTUNE"] = "1"
    example = "Block(32, 2)(f32[2, 20, 32])"
    result = translate_file(FORMS, source="torch", target=target, examples=[example], backward=True, draft=True)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "block.py")).write_text(result["text"])
        ours = load(file) if torch.cuda.is_available() else simulated(file, target)
        curves = [losses(module, int(steps)) for module in (load(FORMS), ours)]
    for step, (expected, found) in enumerate(zip(*curves, strict=True)):
        print(f"{step + 1:3} {expected:.6f} {found:.6f}")
    print(f"largest relative difference: {max(abs(a / b - 1) for a, b in zip(*curves, strict=True)):.1e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
