"""Measures the host time of one call on the GPU: of a translated wrapper, and of one that is written by hand.

Usage: launch.py
"""

import importlib
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import triton
import triton.language as tl

from translate import translate_file

EXAMPLES = Path(__file__).parents[1] / "examples"


@triton.autotune([triton.Config({}, num_warps=4), triton.Config({}, num_warps=8)], key=["size"])
@triton.jit
def add_kernel(a, b, out, size, TILE: tl.constexpr):
    offsets = tl.program_id(0) * TILE + tl.arange(0, TILE)
    inside = offsets < size
    tl.store(out + offsets, tl.load(a + offsets, mask=inside) + tl.load(b + offsets, mask=inside), mask=inside)


def add_by_hand(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(a)
    add_kernel[(triton.cdiv(a.numel(), 1024),)](a, b, out, a.numel(), 1024)
    return out


@triton.autotune([triton.Config({}, num_warps=4), triton.Config({}, num_warps=8)], key=["a_size"])
@triton.jit
def strided_kernel(a, a_size, a_stride, b, b_size, b_stride, out, out_size, out_stride, TILE: tl.constexpr):
    offsets = tl.program_id(0) * TILE + tl.arange(0, TILE)
    x = tl.load(a + offsets * a_stride, mask=offsets < a_size)
    y = tl.load(b + offsets * b_stride, mask=offsets < b_size)
    tl.store(out + offsets * out_stride, x + y, mask=offsets < out_size)


def add_strided(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """It serves what the translation does: any strides, on any device."""
    out = torch.empty_like(a)
    with torch.cuda.device(a.device):
        strided_kernel[(triton.cdiv(a.numel(), 1024),)](
            a, a.shape[0], a.stride(0), b, b.shape[0], b.stride(0), out, out.shape[0], out.stride(0), 1024
        )
    return out


def host_us(call: Callable[[], object]) -> float:
    call()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(500):  # few enough for the queue never to fill
        call()
    return (time.perf_counter() - start) / 500 * 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "translated.py").write_text(translate_file(EXAMPLES / "vector_add.py", draft=True)["text"])
        sys.path.insert(0, folder)
        module = importlib.import_module("translated")
        a, b, out = (torch.randn(4096, device="cuda") for _ in range(3))
        stream = torch.cuda.current_stream()
        arrays, traits = module.strided(a, b, out), module.traits(a, b, out)
        calls = {
            "By hand, for contiguous arrays": lambda: add_by_hand(a, b),
            "By hand, for any strides and device": lambda: add_strided(a, b),
            "Translated": lambda: module.add(a, b),
            "Of that, the source's own `torch.cuda.current_stream()`": torch.cuda.current_stream,
            "Of that, the launch function": lambda: module.add_kernel(stream, (4,), a, b, out, 1024),
            "Its kernel alone, as `kernel[grid](...)`": lambda: module._add_kernel[(4,)](*arrays, 1024, **traits),
        }
        rounds = [[host_us(call) for call in calls.values()] for _ in range(15)]
    print(f"{torch.cuda.get_device_name()}, Triton {triton.__version__}: median µs of host time for a vector add")
    for name, times in zip(calls, zip(*rounds, strict=True), strict=True):
        print(f"| {name} | {statistics.median(times):.1f} |")


if __name__ == "__main__":
    main()
