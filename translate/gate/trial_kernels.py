"""Tries a machine, in a worker: lists the GPUs, and compiles a language's simplest kernel past every cache."""

import os
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from translate.core.failure import Failure, describe
from translate.core.vendors import is_amd
from translate.gate.toolkits import runner_for, warp_size


def gpus() -> list[dict[str, Any]]:
    """Each GPU's `name`, its `arch`, and its `limits` as the table of architectures has them."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [_described(torch.cuda.get_device_properties(number)) for number in range(count)]


def _described(card: Any) -> dict[str, Any]:
    limits = {"capability": [card.major, card.minor], "processors": card.multi_processor_count}
    if torch.version.hip:  # its name for the architecture goes on with features, such as `:xnack-`
        return {"name": card.name, "arch": card.gcnArchName.partition(":")[0], "limits": limits}
    limits["shared"] = card.shared_memory_per_block_optin
    return {"name": card.name, "arch": f"sm_{card.major}{card.minor}", "limits": limits}


def toolchain_problem(language: str, arch: str, on_gpu: bool) -> str:
    os.environ.update(TRITON_ALWAYS_COMPILE="1", TILELANG_DISABLE_CACHE="1")
    try:
        {"cutile": _try_cutile, "tilelang": _try_tilelang, "triton": _try_triton}[language](arch, on_gpu)
        if on_gpu:
            torch.cuda.synchronize()
    except Failure as failure:
        return failure.message
    except Exception as error:  # each compiler has its own kinds
        return describe(error)[:1000]
    return ""


def _try_cutile(arch: str, on_gpu: bool) -> None:
    runner = runner_for("cutile", "", arch, on_gpu)
    kernel = runner.trivial_kernel()
    if on_gpu:
        runner.launch(kernel, torch.cuda.current_stream(), (1,), [torch.zeros(1, device="cuda")])
    else:
        runner.build(kernel, {"out": np.zeros(1, np.float32)})


def _try_tilelang(arch: str, on_gpu: bool) -> None:
    from translate.gate.toolkits.tilelang import compiler as tilelang_compiler
    from translate.gate.toolkits.tilelang import factories as tilelang_factories

    kernel = tilelang_factories.trivial_kernel()
    if on_gpu:
        kernel.real(torch.zeros(1, device="cuda"))
    else:
        tilelang_compiler.build(tilelang_compiler.lower(kernel.prim_func, arch))


def _try_triton(arch: str, on_gpu: bool) -> None:
    kernel = triton.jit(_store_one)
    if on_gpu:
        kernel[(1,)](torch.zeros(1, device="cuda"))
    else:
        target = GPUTarget("hip", arch, warp_size(arch)) if is_amd(arch) else GPUTarget("cuda", int(arch[3:]), 32)
        triton.compile(triton.compiler.ASTSource(kernel, {"out": "*fp32"}), target)


def _store_one(out):  # type: ignore[no-untyped-def]
    tl.store(out, 1.0)
