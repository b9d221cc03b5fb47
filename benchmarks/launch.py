"""Measures the host time of one launch on the GPU: through the emitted launcher, and as plain Triton.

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


@triton.jit
def add_by_hand(a, b, out, size, TILE: tl.constexpr):
    offsets = tl.program_id(0) * TILE + tl.arange(0, TILE)
    inside = offsets < size
    tl.store(out + offsets, tl.load(a + offsets, mask=inside) + tl.load(b + offsets, mask=inside), mask=inside)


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
        stream, kernel = torch.cuda.current_stream(), module.add_kernel
        calls = {
            "the emitted launcher": lambda: module.launch(stream, (4,), kernel, (a, b, out, 1024)),
            "the same kernel as `kernel[grid](...)`": lambda: kernel.fn[(4,)](
                a, tuple(a.shape), a.stride(), b, tuple(b.shape), b.stride(), out, tuple(out.shape), out.stride(), 1024
            ),
            "a hand-written kernel with five arguments": lambda: add_by_hand[(4,)](a, b, out, a.numel(), 1024),
        }
        rounds = [[host_us(call) for call in calls.values()] for _ in range(15)]
    print(f"{torch.cuda.get_device_name()}, Triton {triton.__version__}: median µs of host time for a vector add")
    for name, times in zip(calls, zip(*rounds, strict=True), strict=True):
        print(f"| {name} | {statistics.median(times):.1f} |")


if __name__ == "__main__":
    main()
