"""Builds and compiles TileLang kernels."""

import contextlib
import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import tilelang
import tilelang.language as T
import torch
from tilelang import instrumentation, tvm

from translate.support.shared.tuning import Settings

Rewrites = dict[str, Callable[[Any], Any]]  # of a kernel, each by the name of the pass that it goes before


def warp_size() -> int:
    return torch.cuda.get_device_properties(torch.cuda.current_device()).warp_size


def shared_memory_room() -> int:
    """The most bytes that a block can have. A ROCm build of torch has another name for that."""
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    return getattr(card, "shared_memory_per_block_optin", 0) or getattr(card, "shared_memory_per_block", 2**16)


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
        # The second flag keeps out of TileLang's cache any kernel whose barriers were not checked.
        "tl.device_compile_flags": ["-DCCCL_DISABLE_CTK_COMPATIBILITY_CHECK", "-DBARRIERS_ARE_CHECKED"],
    }


def nodes_in(statement: Any, kind: str) -> list[Any]:
    found: list[Any] = []
    tvm.tirx.stmt_functor.ir_transform(statement, found.append, lambda node: None, [f"tirx.{kind}"])
    return found


def barriers_in(statement: Any) -> list[Any]:
    steps = [each for each in nodes_in(statement, "Evaluate") if isinstance(each.value, tvm.tirx.Call)]
    return [each for each in steps if getattr(each.value.op, "name", "") == "tirx.tvm_storage_sync"]


def threads_kept_out(condition: Any, thread: Any, count: int) -> tuple[set[int], set[int]]:
    """Those that cannot take the first branch of an `if`, and those that cannot take the second."""
    kept_out: tuple[set[int], set[int]] = set(), set()
    if any(each.same_as(thread) for each in tvm.tirx.analysis.undefined_vars(condition)):
        analyzer = tvm.arith.Analyzer()
        for number in range(count):
            known = {thread: tvm.tirx.IntImm(thread.dtype, number)}
            value = analyzer.rewrite_simplify(tvm.tirx.stmt_functor.substitute(condition, known))
            if isinstance(value, tvm.tirx.IntImm):
                kept_out[bool(value.value)].add(number)
            elif not tvm.tirx.analysis.undefined_vars(value):
                raise RuntimeError(f"the threads that reach a barrier cannot be counted: {condition}")
    return kept_out


def check_barrier_counts(kernel: Any) -> None:
    """Each barrier has to wait for just the threads that reach it. Here they are counted one by one, with no prover."""
    axes = [each for each in nodes_in(kernel.body, "AttrStmt") if getattr(each.node, "thread_tag", "") == "threadIdx.x"]
    absent: dict[Any, set[int]] = {each: set() for each in barriers_in(kernel.body)}
    if not (axes and absent):
        return
    thread, count = axes[0].node.var, int(axes[0].value)
    for test in nodes_in(kernel.body, "IfThenElse"):
        branches = [barriers_in(each) if each is not None else [] for each in (test.then_case, test.else_case)]
        if any(branches):
            for barriers, threads in zip(branches, threads_kept_out(test.condition, thread, count), strict=True):
                for barrier in barriers:
                    absent[barrier] |= threads
    for barrier, threads in absent.items():
        awaited = int(barrier.value.args[2]) if len(barrier.value.args) > 2 else count
        if count - len(threads) not in (0, awaited):
            raise RuntimeError(f"a barrier waits for {awaited} threads, and {count - len(threads)} reach it")


def count_barriers(statement: Any) -> int:
    """TileLang puts another before a loop each time that it is asked to. So a run of them there counts as one."""
    barriers = set(barriers_in(statement))
    count = len(barriers)
    for sequence in nodes_in(statement, "SeqStmt"):
        run = 0
        for step in sequence.seq:
            if run and step not in barriers and not isinstance(step, tvm.tirx.IfThenElse):
                count -= run - 1
            run = run + 1 if step in barriers else 0
    return count


def check_barriers(module: Any, scopes: list[str]) -> None:
    """Where a proof runs out, TileLang may miscount a barrier, or move it out of its branch, and then only warns."""
    again = tilelang.transform.ThreadSync(scopes)(module)  # a barrier that was moved is still wanted where it was
    for name, kernel in module.functions.items():
        check_barrier_counts(kernel)
        if count_barriers(again[name].body) > count_barriers(kernel.body):
            raise RuntimeError("a barrier was moved out of the branch that needs it")


def check_room(module: Any) -> None:
    """On AMD's cards, a launch that does not fit fails with no reason given, and spoils the next one."""
    for kernel in module.functions.values():
        needed = int(kernel.attrs.get("dyn_shared_memory_buf", 0))
        if needed > shared_memory_room():
            raise RuntimeError(f"it needs {needed} bytes of shared memory, which is more than the GPU has")


def is_unguarded(kernel: Any) -> bool:
    return "tl.disable_safe_memory_legalize" in kernel.attrs.get("tilelang_pass_configs", {})


def checked_passes(proof_limit: int = 10**6, rewrites: Rewrites | None = None) -> Any:
    """Inside it, proofs get a far higher cap while barriers are placed, and those are then checked."""
    uncapped = contextlib.ExitStack()
    scopes = ["shared", "shared.dyn"]
    last_placed: list[Any] = []  # for AMD, each scope has a pass of its own

    class AroundPass:
        def should_run(self, module: Any, info: Any) -> bool:
            """An offset from a pointer never counts from the end."""
            return info.name != "tl.LegalizeNegativeIndex" or not any(map(is_unguarded, module.functions.values()))

        def run_before_pass(self, module: Any, info: Any) -> None:
            if rewrites and info.name in rewrites:
                for name, kernel in module.functions.items():
                    module[name] = rewrites[info.name](kernel)
            config = {**tvm.transform.PassContext.current().config, "arith.z3_rlimit": proof_limit}
            if info.name == "tl.ThreadSync":
                uncapped.enter_context(tvm.transform.PassContext(config=config))
            elif last_placed:
                with tvm.transform.PassContext(config=config):
                    check_barriers(last_placed.pop(), scopes)

        def run_after_pass(self, module: Any, info: Any) -> None:
            uncapped.close()
            if info.name == "tl.ThreadSync":
                last_placed[:] = [module]
            elif info.name == "tl.LowerDeviceKernelLaunch" and torch.version.hip:
                check_room(module)

    class Tool(instrumentation.PassInstrumentationTool):
        def create_pass_instrument(self) -> Any:
            return tvm.ir.instrument.pass_instrument(AroundPass)()

        def pipeline_scope(self, base_phase: str) -> Any:
            return uncapped  # which then closes if the pass raises

    return instrumentation.compile_pass_instrumentation(tools=[Tool()])


def float8_flags(program: Any) -> list[str]:
    """For AMD, TileLang takes any float8 for the card's own kind: FNUZ on gfx942, and the usual one elsewhere."""
    kinds = set(re.findall(r"float8_e[45]m[23](fnuz)?", program.script()))
    if not kinds:
        return []
    is_gfx942 = torch.cuda.get_device_properties(torch.cuda.current_device()).gcnArchName.startswith("gfx942")
    if "fnuz" in kinds and (len(kinds) > 1 or not is_gfx942):
        raise TypeError("TileLang reads a float8 of the FNUZ kind only on gfx942, and only in a kernel with no other")
    as_gfx90a = ["-U__gfx942__", "-D__gfx90a__"]  # for which the headers convert the usual kind, in software
    return as_gfx90a if is_gfx942 and "fnuz" not in kinds else []


def hip_flags(program: Any) -> list[str]:
    # Left alone, clang unrolls long loops over shared memory and loads all of it at once, which spills.
    return ["-mllvm -amdgpu-unroll-threshold-local=150", *float8_flags(program)]


def try_compile(program: Any, settings: Settings, device: int, rewrites: Rewrites | None = None) -> Any:
    """The compiled kernel, or the error that TileLang raised."""
    try:
        with torch.cuda.device(device), checked_passes(rewrites=rewrites):
            configs = pass_configs(settings)
            configs["tl.device_compile_flags"] += hip_flags(program) if torch.version.hip else []
            return tilelang.compile(program, pass_configs=configs)
    except Exception as error:  # its passes raise every kind
        return error


def simpler(settings: Settings, error: str) -> Settings | None:
    """The settings to try after an error, if there are any left."""
    if "shared memory" in error and "ayout" not in error:
        if settings.get("staged") and settings.get("stages", 0) <= 2:
            return settings | {"staged": False}
        if not settings.get("stages"):  # a loop's tiles can take turns in one place
            return None if settings.get("reuse") else settings | {"tma": False, "reuse": True}
        needed = max(map(int, re.findall(r"\b\d{5,7}\b", error)), default=1)
        room = settings["stages"] * shared_memory_room() // needed
        return settings | {"stages": min(settings["stages"] - 1, room)}
    if "ReduceOp" in error and not settings.get("prove"):  # a reduction across warps needs a longer proof
        return settings | {"prove": True}
    steps: Settings = {"vectorize": False} if re.search("to CUDA type|(call to|function) .make_", error) else {}
    steps |= {"scope": "shared.dyn", "tma": False, "by_tma": False, "stages": 0, "staged": False}
    steps |= {"vectorize": False, "threads": warp_size()}
    return next((settings | {name: value} for name, value in steps.items() if settings.get(name, value) != value), None)
