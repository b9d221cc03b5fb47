"""Times five TileGym ops on the GPU: the tuned cuTile source, its translation, and the library or a copy.

Device time and host time are reported apart. Mixed, a busy host would decide the figure for the shortest kernels.

Needs `pip install --no-deps tilegym==1.5.1`. Usage: speed.py [OP...]
"""

import argparse
import contextlib
import importlib
import importlib.util
import io
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import cuda.tile as ct
import torch

from translate import translate_file

Run = Callable[[], object]
Setup = tuple[Callable[[ModuleType], Run], str, Run]  # the op in a module; and what to show beside it
ATTENTION_SHAPE, ROWS_SHAPE = (4, 32, 4096, 128), (16384, 4096)
ROUNDS, RUNS = 5, 40


def half(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.float16)


def copy_of(*tensors: torch.Tensor) -> Run:
    source = torch.cat([tensor.flatten() for tensor in tensors])
    target = torch.empty_like(source)
    return lambda: target.copy_(source)


def matmul() -> Setup:
    a, b = half(4096, 4096), half(4096, 4096)
    return lambda module: lambda: module.matmul(a, b), "cuBLAS", lambda: a @ b


def attention() -> Setup:
    q, k, v = (half(*ATTENTION_SHAPE) for _ in range(3))
    library = torch.nn.functional.scaled_dot_product_attention
    return (
        lambda module: lambda: module.tile_fmha(q, k, v, is_causal=True),
        "SDPA",
        lambda: library(q, k, v, is_causal=True),
    )


def softmax() -> Setup:
    x = half(*ROWS_SHAPE)
    return lambda module: lambda: module.softmax(x), "copy", copy_of(x)


def rms_norm() -> Setup:
    x, weight = half(*ROWS_SHAPE), half(ROWS_SHAPE[1])
    return lambda module: lambda: module.rms_norm(x, None, weight, 1e-6), "copy", copy_of(x)


def rope() -> Setup:
    q, k = half(*ATTENTION_SHAPE), half(*ATTENTION_SHAPE)
    angles = 6 * torch.rand(1, *ATTENTION_SHAPE[2:], device="cuda")
    cos, sin = angles.cos().half(), angles.sin().half()

    def bind(module: ModuleType) -> Run:
        own_q, own_k = q.clone(), k.clone()  # it works in place
        return lambda: module.apply_rope_base(own_q, own_k, cos, sin)[0]

    return bind, "copy", copy_of(q, k)


OPS = {setup.__name__: setup for setup in (matmul, attention, softmax, rms_norm, rope)}


def both_modules(name: str, folder: Path) -> tuple[ModuleType, ModuleType]:
    """The draft is the text that the gate would write; benchmarks/corpus.py runs the gate."""
    source = importlib.import_module(f"tilegym.ops.cutile.{name}")
    path = folder / f"{name}_triton.py"
    path.write_text(translate_file(str(source.__file__), output=path, draft=True)["text"])
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    translated = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(translated)
    return source, translated


def timed(run: Run) -> tuple[float, float]:
    """The median microseconds of one call, on the device and on the host."""
    cover = torch.empty(2**31, dtype=torch.int8, device="cuda")
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(RUNS)]
    host = []
    for start, end in events:
        cover.zero_()  # empties L2, and keeps the GPU busy until the call is queued
        start.record()
        began = time.perf_counter()
        run()
        host.append(time.perf_counter() - began)
        end.record()
    torch.cuda.synchronize()
    return 1e3 * statistics.median(start.elapsed_time(end) for start, end in events), 1e6 * statistics.median(host)


def measure(name: str, folder: Path) -> float:
    bind, other_name, other = OPS[name]()
    runs = [bind(module) for module in both_modules(name, folder)]
    with contextlib.redirect_stdout(io.StringIO()):  # the first call tunes, and cuTile's tuner prints
        expected, found = (run() for run in runs)
    torch.testing.assert_close(found, expected, rtol=0, atol=4e-3 * float(expected.abs().max()))
    rounds = [[figure for run in (*runs, other) for figure in timed(run)] for _ in range(ROUNDS)]
    source, source_host, ours, our_host, beside, _ = map(statistics.median, zip(*rounds, strict=True))
    cells = [name, f"{source:.0f}", f"{ours:.0f}", f"{source / ours:.2f}x", f"{other_name} {beside:.0f}"]
    print(f"| {' | '.join(cells)} | {beside / ours:.2f}x | {source_host:.0f} | {our_host:.0f} |", flush=True)
    return source / ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", default=list(OPS))
    parser.add_argument("--warm", nargs=2, metavar=("SIDE", "FOLDER"), help=argparse.SUPPRESS)
    args = parser.parse_args()
    ct.compiler_timeout = contextlib.nullcontext  # a source that gives up on its best tiles would flatter us
    if args.warm:
        OPS[args.ops[0]]()[0](both_modules(args.ops[0], Path(args.warm[1]))[int(args.warm[0])])()
        return
    with tempfile.TemporaryDirectory() as folder:
        # Fill the compilers' disk caches in parallel. The searches are then run again, with the GPU to themselves.
        commands = [
            [sys.executable, __file__, name, "--warm", side, f"{folder}/{side}"] for name in args.ops for side in "01"
        ]
        for side in "01":
            Path(folder, side).mkdir()
        for process in [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]:
            process.wait()
        print(f"{torch.cuda.get_device_name()}, fp16, median µs")
        print("| op | cuTile | ours | of cuTile | beside | of that | host: cuTile | host: ours |")
        speeds = [measure(name, Path(folder, "1")) for name in args.ops]
    print(f"geometric mean: {statistics.geometric_mean(speeds):.2f}x of cuTile")


if __name__ == "__main__":
    main()
