"""Trains a transformer block under autocast, in torch and with the block and AdamW translated, and prints both losses.

Usage: training.py [TARGET] [STEPS]

On a GPU it also gives the median time of a step. Without one the kernels run in the gate's simulator.
"""

import contextlib
import copy
import functools
import importlib
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from turns import load

from translate import translate_file
from translate.gate import tensors
from translate.gate.case import map_arrays
from translate.gate.toolkits import Mode, runner_for
from translate.workers import autocast, fake_cuda

TESTS = Path(__file__).parents[1] / "tests" / "end_to_end"
BLOCK = TESTS / "torch_forms.py", ["torch.autocast('cuda', torch.bfloat16)(Block(32, 2))(f32[2, 20, 32])"]
ADAMW = (
    TESTS / "torch_in_models.py",
    [f"adamw(f32[{shape}], f32[{shape}], f32[{shape}], f32[{shape}].abs(), 3, 0.1)" for shape in ("96, 32", "96")],
)
RATE = 3e-3
HAS_GPU = torch.cuda.is_available()


def simulated(files: list[Path], target: str) -> list[Any]:
    importlib.import_module("torch._dynamo")  # before the GPU is faked, which it would trip over
    fake_cuda.install("sm_90")
    first = runner_for(target, str(files[0]), "sm_90", False, True)
    modules = []
    for file, runner in zip(files, [copy.copy(first) for _ in files], strict=True):  # they share the patched toolkit
        modules.append(load(file))
        runner.adopt(modules[-1], ())
        runner.intercept(functools.partial(simulate, runner))
    return modules


def simulate(runner: Any, kernel: Any, stream: Any, grid: Any, arguments: Any) -> None:
    named = dict(zip(runner.parameters(kernel), arguments, strict=False))
    arrays = map_arrays(named, torch.Tensor, lambda _, each: tensors.as_array(each))
    runner.simulate(kernel, tensors.as_grid(grid), arrays, Mode())


def translated(source: Path, examples: list[str], file: Path, target: str, backward: bool = False) -> Path:
    result = translate_file(
        source, source="torch", target=target, examples=examples, output=file, backward=backward, min_speed=0
    )
    if result["exit_code"]:
        sys.exit(result["diagnostics"][0]["message"])
    return file


def torch_optimizer(parameters: list[torch.Tensor]) -> Callable[[int], Any]:
    optimizer = torch.optim.AdamW(parameters, RATE, foreach=False)
    return lambda step: optimizer.step()


def own_optimizer(adamw: Callable[..., None], parameters: list[torch.Tensor]) -> Callable[[int], None]:
    moments = [(torch.zeros_like(each), torch.zeros_like(each)) for each in parameters]

    def update(step: int) -> None:
        for parameter, (first, second) in zip(parameters, moments, strict=True):
            adamw(parameter, parameter.grad, first, second, step, RATE)

    return update


def train(block: Any, optimizer: Callable[[list[torch.Tensor]], Any], steps: int) -> tuple[list[float], float]:
    """The losses, and the median seconds of a step."""
    torch.manual_seed(0)
    model, batches = block(32, 2).cuda(), torch.randn(steps, 2, 20, 32).cuda()
    update, curve, seconds = optimizer(list(model.parameters())), [], []
    for step, x in enumerate(batches, 1):
        began = time.perf_counter()
        model.zero_grad()
        with contextlib.nullcontext() if HAS_GPU else autocast.as_on_gpu(), torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.mse_loss(model(x), x.flip(-1).tanh())
        loss.backward()
        update(step)
        curve.append(loss.item())
        seconds.append(time.perf_counter() - began)
    return curve, statistics.median(seconds)


def main(target: str = "triton", steps: str = "100") -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = [translated(*BLOCK, Path(folder, "block.py"), target, backward=True)]
        files.append(translated(*ADAMW, Path(folder, "adamw.py"), target))
        os.environ["DISABLE_AUTOTUNE"] = os.environ["TILE_TRANSLATE_STRICT"] = "1"
        layers, optimizers = map(load, files) if HAS_GPU else simulated(files, target)
        sides = (
            (load(BLOCK[0]).Block, torch_optimizer),
            (layers.Block, functools.partial(own_optimizer, optimizers.adamw)),
        )
        curves, seconds = zip(*(train(*side, int(steps)) for side in sides), strict=True)
    for step, (expected, found) in enumerate(zip(*curves, strict=True)):
        print(f"{step + 1:3} {expected:.6f} {found:.6f}")
    print(f"largest relative difference: {max(abs(a / b - 1) for a, b in zip(*curves, strict=True)):.1e}")
    if HAS_GPU:
        print(f"a step takes {1e6 * seconds[1]:.0f} µs, and {1e6 * seconds[0]:.0f} µs in eager torch")


if __name__ == "__main__":
    main(*sys.argv[1:])
