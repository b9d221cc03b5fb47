"""Times thread-level TileLang kernels on the GPU, beside their translations.

Usage: lifted.py EXAMPLES TILEKERNELS [--to TARGET] [--ops OP...]

EXAMPLES is the `examples` folder of TileLang's source distribution, and TILEKERNELS the `tile_kernels` package of
deepseek-ai/TileKernels. Each file is translated unedited, as a draft, and its result is compared with the source's.
The problem sizes were fixed before any timing.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from timing import Run, report, side_by_side

from translate.compiler.convert import convert
from translate.workers import loading


@dataclass(frozen=True)
class Op:
    size: str
    file: str
    function: str
    bind: Callable[[Any], Run]


def normal(*shape: int, dtype: torch.dtype = torch.float16) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=dtype)


def called(*arguments: Callable[[], Any]) -> Callable[[Any], Run]:
    def bind(function: Any) -> Run:
        values = [value for make in arguments for value in make()]
        return lambda: function(*values)

    return bind


def gemv(function: str, *settings: int) -> Op:
    return Op(
        "8192 x 8192", "gemv/example_gemv.py", function, called(lambda: (normal(8192), normal(8192, 8192), *settings))
    )


def gemm(file: str, function: str) -> Op:
    path = f"warp_specialize/example_warp_specialize_gemm_{file}.py"
    return Op("4096^3", path, function, called(lambda: (normal(4096, 4096), normal(4096, 4096), 128, 128, 64)))


def masked_logits(function: Any) -> Run:
    logits = normal(4096, 8192, dtype=torch.float32)
    ends = torch.arange(4096, 8192, device="cuda", dtype=torch.int32)
    starts = ends - 3000
    return lambda: (function(logits, starts, ends), logits.view(torch.int32))[1]


def pooled_keys(factory: Any) -> Run:
    pools = 16384
    keys, scores = (normal(pools, 4, 128, dtype=torch.bfloat16) for _ in range(2))
    rest = normal(4, 128, dtype=torch.float32), torch.randperm(pools).cuda(), torch.ones(pools, dtype=torch.bool).cuda()
    cache = torch.zeros(pools // 64, 64, 128, device="cuda").to(torch.float8_e4m3fn)
    scales = torch.zeros(pools // 64, 64, device="cuda")
    kernel = factory(round_scale=False)
    return lambda: (kernel(keys, scores, *rest, cache, scales), scales)[1]


def first(function: Any, bind: Callable[[Any], Run]) -> Run:
    run = bind(function)
    return lambda: run()[1]


EXAMPLES = {
    "naive_gemv": gemv("naive_gemv", 128, 128),
    "splitk_gemv": gemv("splitk_gemv", 32, 32, 32),
    "vectorized_gemv": gemv("splitk_gemv_vectorized", 2, 32),
    "allreduce_gemv": gemv("splitk_gemv_vectorized_tvm", 2, 32),
    "two_roles_gemm": gemm("copy_1_gemm_0", "matmul_warp_specialize_copy_1_gemm_0"),
    "ring_gemm": gemm("barrierpipe_stage2", "matmul"),
    "masked_logits": Op("4096 x 8192", "deepseek_v32/fp8_lighting_indexer.py", "clean_logits_", masked_logits),
    "pooled_keys": Op(
        "16384 pools", "kpool/example_glm53_kpool_compress.py", "glm53_kpool_compress_kernel", pooled_keys
    ),
}
TILEKERNELS = {
    "fused_weight": Op(
        "1024 x 8192",
        "engram/engram_fused_weight_kernel.py",
        "fused_weight",
        called(lambda: [normal(1024, 8192, dtype=torch.bfloat16) for _ in range(2)]),
    ),
    "normalize_weight": Op(
        "1048576 x 8",
        "moe/normalize_weight_kernel.py",
        "normalize_weight",
        lambda function: first(function, called(lambda: [torch.rand(2**20, 8, device="cuda")])),
    ),
    "group_count": Op(
        "1048576 x 8, 256 groups",
        "moe/group_count_kernel.py",
        "group_count",
        called(lambda: (torch.randint(256, (2**20, 8), device="cuda"), 256)),
    ),
    "transpose": Op(
        "8192 x 8192",
        "transpose/batched_transpose_kernel.py",
        "transpose",
        called(lambda: [normal(8192, 8192, dtype=torch.bfloat16)]),
    ),
}
OPS = EXAMPLES | TILEKERNELS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", type=Path)
    parser.add_argument("tilekernels", type=Path)
    parser.add_argument("--to", default="triton", choices=["triton", "cutile"])
    parser.add_argument("--ops", nargs="+", default=list(OPS), choices=list(OPS))
    args = parser.parse_args()

    def prepare(name: str, language: str) -> Run:
        op = OPS[name]
        path = source = (args.examples if name in EXAMPLES else args.tilekernels) / op.file
        if language != "tilelang":
            path = Path(folder, f"{name}_{language}.py")
            path.write_text(convert(source, "tilelang", language, absolute_imports=True).text)
        module = loading.load_functions(loading.Subject(language, path, source, ()), [op.function], False)
        return op.bind(getattr(module, op.function))

    with tempfile.TemporaryDirectory() as folder:
        results = side_by_side(prepare, [(op, side) for op in args.ops for side in ("tilelang", args.to)])
    report(results, {op: OPS[op].size for op in args.ops}, "tilelang", args.to, "")


if __name__ == "__main__":
    main()
