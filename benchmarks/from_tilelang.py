"""Times five of TileLang's examples on the GPU, beside their translations to Triton and to cuTile.

Usage: from_tilelang.py EXAMPLES [--to TARGET...] [--ops OP...] [--tilegym FOLDER]

EXAMPLES is the `examples` folder of TileLang's source distribution. Each file is translated unedited, as a draft, and
its result is compared with the source's. FOLDER holds the `tilegym` package, whose kernels show what cuTile reaches in
expert hands. Triton ships no MLA, so the one written by hand in TileLang's own benchmark stands beside it.
Tile sizes are those that each example gives itself. The problem sizes were fixed before any tuning.
"""

import argparse
import contextlib
import importlib
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from timing import Run, report, side_by_side

from translate.compiler.convert import convert
from translate.workers import loading

MLA_SCALE = 576**-0.5


@dataclass(frozen=True)
class Op:
    size: str
    file: str
    function: str
    shapes: tuple[tuple[int, ...], ...]
    bind: Callable[[Any], Callable[..., Any]]  # from the file's function to one of the tensors alone
    in_tilegym: Callable[..., Any]
    dtype: torch.dtype = torch.float16


OPS = {
    "gemm": Op(
        "4096 x 4096 x 4096",
        "gemm/example_gemm.py",
        "matmul",
        ((4096, 4096),) * 2,
        lambda matmul: lambda a, b: matmul(a, b, 128, 128, 32),
        lambda gym, a, b: gym.matmul(a, b),
    ),
    "attention": Op(
        "causal, 4 x 32 heads x 4096 x 128",
        "flash_attention/example_mha_fwd_bhsd.py",
        "flashattn",
        ((4, 32, 4096, 128),) * 3,
        lambda make: make(4, 32, 4096, 4096, 128, True, block_M=128, block_N=128, num_stages=2, threads=256),
        lambda gym, q, k, v: gym.fmha(q, k, v, is_causal=True),
    ),
    "mla_decode": Op(
        "128 heads, 64 caches of 8192 tokens",
        "deepseek_mla/example_mla_decode.py",
        "flashattn",
        ((64, 128, 512), (64, 128, 64), (64, 8192, 1, 512), (64, 8192, 1, 64)),
        lambda make: make(64, 128, 1, 8192, 512, 64, 64, 64, 1, MLA_SCALE),
        lambda gym, q, q_pe, kv, k_pe: gym.mla_decoding(q, q_pe, kv[:, :, 0], k_pe[:, :, 0], MLA_SCALE),
    ),
    "softmax": Op(
        "8192 x 8192",
        "online_softmax/online_softmax.py",
        "softmax_kernel",
        ((8192, 8192),),
        lambda softmax: softmax,
        lambda gym, x: gym.softmax(x),
    ),
    "rms_norm": Op(
        "8192 x 8192, float32",
        "norm/rms_norm.py",
        "rms_norm",
        ((8192, 8192),),
        lambda norm: lambda x: norm(x, 1),
        lambda gym, x: gym.rms_norm(x, None, x[0], 1e-12),
        torch.float32,
    ),
}


def load(source: Path, function: str, language: str, folder: Path) -> Any:
    """Only the function and what it needs, since some examples run as they are imported."""
    path = source
    if language != "tilelang":
        path = folder / f"{source.stem}_{language}.py"
        path.write_text(convert(source, "tilelang", language).text)
    return getattr(loading.load_functions(loading.Subject(language, path, source, ()), [function], False), function)


def mla_in_triton(examples: Path, q: Any, q_pe: Any, kv: Any, k_pe: Any) -> Run:
    """With the splits and pages that its benchmark gives it."""
    file, name = examples / "deepseek_mla/benchmark_mla.py", "mla_decode_triton"
    decode = getattr(loading.load_functions(loading.Subject("triton", file, file, ()), [name], False), name)
    (batch, heads, dim), length, splits, page = q.shape, kv.shape[1], 32, 64
    pages = torch.arange(batch * length // page, device="cuda", dtype=torch.int32).view(batch, -1)
    lengths, parts = pages.new_full((batch,), length), q.new_empty(batch, heads, splits, dim + 1)
    caches = kv.flatten(0, 2), k_pe.flatten(0, 2)
    return lambda: decode(q, q_pe, *caches, torch.empty_like(q), pages, lengths, parts, splits, MLA_SCALE, page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", type=Path)
    parser.add_argument("--to", nargs="+", default=["triton", "cutile"], choices=["triton", "cutile"])
    parser.add_argument("--ops", nargs="+", default=list(OPS), choices=list(OPS))
    parser.add_argument("--tilegym", metavar="FOLDER")
    args = parser.parse_args()

    def prepare(name: str, side: str) -> Run:
        op = OPS[name]
        tensors = [torch.randn(shape, device="cuda", dtype=op.dtype) for shape in op.shapes]
        if side == "by hand":
            return mla_in_triton(args.examples, *tensors)
        if side != "TileGym":
            function = op.bind(load(args.examples / op.file, op.function, side, Path(folder)))
            return lambda: function(*tensors)
        sys.path.insert(0, args.tilegym)
        sys.modules["transformers"] = None  # optional, and slow to import
        importlib.import_module("cuda.tile").compiler_timeout = contextlib.nullcontext  # so that it tries every tile
        gym = importlib.import_module("tilegym.ops")
        return lambda: op.in_tilegym(gym, *tensors)

    sides = ["tilelang", *args.to]
    if args.tilegym:
        sides.append("TileGym")
    with tempfile.TemporaryDirectory() as folder:
        jobs = [(op, side) for op in args.ops for side in sides]
        if ("mla_decode", "triton") in jobs:
            jobs.append(("mla_decode", "by hand"))
        results = side_by_side(prepare, jobs)
    for target in args.to:
        beside = "by hand" if target == "triton" else "TileGym"
        report(results, {op: OPS[op].size for op in args.ops}, "tilelang", target, beside)


if __name__ == "__main__":
    main()
