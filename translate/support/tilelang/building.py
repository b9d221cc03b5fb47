"""Builds and compiles TileLang kernels."""

import contextlib
import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

import tilelang
import tilelang.language as T
import torch
from tilelang import instrumentation, tvm

from translate.support.shared.tuning import Settings


def warp_size() -> int:
    return torch.cuda.get_device_properties(torch.cuda.current_device()).warp_size


def open_sizes(name: str, array: torch.Tensor, fixed: Sequence[int | None]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """A shape whose sizes are symbols unless `fixed`, and its strides. A symbol keeps the factors that vectors need."""
    shape = tuple(array.shape)
    strides = array.stride()
    if sum(size * stride for size, stride in zip(shape, strides, strict=True)) >= 2**31:
        return shape, tuple(map(T.int64, strides))  # TileLang would fold its offsets in 32 bits
    if None not in fixed:
        return shape, strides
    sizes = list(shape)
    steps = list(strides)
    for axis, size in enumerate(shape):
        if size > 1 and fixed[axis] is None:
            sizes[axis] = math.gcd(size, 16) * T.dynamic(f"{name}_size{axis}")
    for inner, outer in itertools.pairwise(sorted(range(len(shape)), key=lambda axis: (strides[axis], shape[axis]))):
        if strides[outer] == strides[inner] * shape[inner]:
            steps[outer] = steps[inner] * sizes[inner]
    return tuple(sizes), tuple(steps)


def pass_configs(settings: Settings) -> dict[str, Any]:
    return {
        "tirx.disable_vectorize": not settings["vectorize"],
        "tl.disable_vectorize_256": not settings["wide"],
        "tl.disable_warp_specialized": not settings.get("tma"),
        "tl.enable_aggressive_shared_memory_merge": settings.get("reuse", False),
        "arith.z3_rlimit": 10**5 if settings.get("prove") else 1024,  # proofs about run-time divisions take minutes
        # A CUDA build of torch installs older runtime headers beside pip's nvcc.
        "tl.device_compile_flags": ["-DCCCL_DISABLE_CTK_COMPATIBILITY_CHECK"],
    }


def barrier_proofs() -> Any:
    """Inside it, proofs get a far higher cap while barriers are placed. Cut short, they move one out of a branch."""
    uncapped = contextlib.ExitStack()

    class AroundPass:
        def run_before_pass(self, module: Any, info: Any) -> None:
            if info.name == "tl.ThreadSync":
                config = {**tvm.transform.PassContext.current().config, "arith.z3_rlimit": 10**6}
                uncapped.enter_context(tvm.transform.PassContext(config=config))

        def run_after_pass(self, module: Any, info: Any) -> None:
            uncapped.close()

    class Tool(instrumentation.PassInstrumentationTool):
        def create_pass_instrument(self) -> Any:
            return tvm.ir.instrument.pass_instrument(AroundPass)()

        def pipeline_scope(self, base_phase: str) -> Any:
            return uncapped  # which then closes if the pass raises

    return instrumentation.compile_pass_instrumentation(tools=[Tool()])


def try_compile(program: Any, settings: Settings, device: int) -> Any:
    """The compiled kernel, or the error that TileLang raised."""
    try:
        with torch.cuda.device(device), barrier_proofs():
            return tilelang.compile(program, pass_configs=pass_configs(settings))
    except Exception as error:  # its passes raise every kind
        return error


def simpler(settings: Settings, error: str) -> Settings | None:
    """The settings to try after an error, if there are any left."""
    if "shared memory" in error and "ayout" not in error:
        if not settings.get("stages"):  # a loop's tiles can take turns in one place
            return None if settings.get("reuse") else settings | {"tma": False, "reuse": True}
        card = torch.cuda.get_device_properties(torch.cuda.current_device())
        needed = max(map(int, re.findall(r"\b\d{5,7}\b", error)), default=1)
        room = settings["stages"] * getattr(card, "shared_memory_per_block_optin", 2**16) // needed
        return settings | {"stages": min(settings["stages"] - 1, room)}
    if "ReduceOp" in error and not settings.get("prove"):  # a reduction across warps needs a longer proof
        return settings | {"prove": True}
    steps: Settings = {"vectorize": False} if "to CUDA type" in error else {}
    steps |= {"scope": "shared.dyn", "tma": False, "stages": 0, "vectorize": False, "threads": warp_size()}
    return next((settings | {name: value} for name, value in steps.items() if settings.get(name, value) != value), None)
