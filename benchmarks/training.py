"""Trains a transformer block and its translation side by side, and prints the two loss curves.

Usage: training.py [TARGET] [STEPS]

On a GPU it also gives the median time of a step. Without one the kernels run in the gate's simulator.
"""

import importlib
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from kernelbench_speed import load

from translate import translate_file
from translate.gate import tensors
from translate.gate.case import map_arrays
from translate.gate.toolkits import Mode, runner_for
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


def train(module: Any, steps: int) -> tuple[list[float], float]:
    """The losses, and the median seconds of a step."""
    torch.manual_seed(0)
    model, x, wanted = module.Block(32, 2).cuda(), torch.randn(2, 20, 32).cuda(), torch.randn(2, 20, 32).cuda()
    optimizer, curve, seconds = torch.optim.SGD(model.parameters(), lr=0.3, foreach=False), [], []
    for _ in range(steps):
        began = time.perf_counter()
        optimizer.zero_grad()
        (loss := torch.nn.functional.mse_loss(model(x), wanted)).backward()
        optimizer.step()
        curve.append(loss.item())
        seconds.append(time.perf_counter() - began)
    return curve, statistics.median(seconds)


def main(target: str = "triton", steps: str = "20") -> None:
    os.environ["DISABLE_AUTOTUNE"] = os.environ["TILE_TRANSLATE_STRICT"] = "1"
    example, has_gpu = "Block(32, 2)(f32[2, 20, 32])", torch.cuda.is_available()
    result = translate_file(FORMS, source="torch", target=target, examples=[example], backward=True, draft=True)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "block.py")).write_text(result["text"])
        ours = load(file) if has_gpu else simulated(file, target)
        curves, seconds = zip(*(train(module, int(steps)) for module in (load(FORMS), ours)), strict=True)
    for step, (expected, found) in enumerate(zip(*curves, strict=True)):
        print(f"{step + 1:3} {expected:.6f} {found:.6f}")
    print(f"largest relative difference: {max(abs(a / b - 1) for a, b in zip(*curves, strict=True)):.1e}")
    if has_gpu:
        print(f"a step takes {1e6 * seconds[1]:.0f} µs, and {1e6 * seconds[0]:.0f} µs in eager torch")


if __name__ == "__main__":
    main(*sys.argv[1:])
