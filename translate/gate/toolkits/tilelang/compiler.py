"""Runs TileLang's real compiler ahead of time, for a GPU that need not be there."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import CellType, FunctionType
from typing import Any

import tilelang
from tilelang import tvm
from tilelang.env import TILELANG_TEMPLATE_PATH
from tilelang.instrumentation import create_pass_instruments
from tilelang.language.eager import builder
from tilelang.language.eager import utils as eager_utils
from tilelang.rocm.backend import hip_compile_flags
from tilelang.rocm.target import with_rocm_target_attrs
from tilelang.transform.pass_config import normalize_pass_configs

from translate.core.failure import Failure, nvcc_message
from translate.core.resources import rules
from translate.core.vendors import is_amd, is_ascend
from translate.gate import cann, hip

_rewrite = builder.mutate
_REWRITTEN: dict[tuple[Any, ...], Any] = {}


@dataclass(frozen=True)
class Lowered:
    source: str  # CUDA, HIP or Ascend C
    shared: int  # the most bytes that one of its kernels needs
    target: Any
    settings: dict[str, Any]
    forms: tuple[Any, Any]  # the TIR as it was written, and as it was lowered

    @property
    def stages(self) -> dict[str, str]:
        suffix = {"cuda": "cu", "hip": "hip", "ascend": "asc"}[self.target.kind.name]
        return {"tir": self.forms[0].script(), "lowered.tir": self.forms[1].script(), suffix: self.source}


def rewritten(function: Any) -> Any:
    """TileLang rewrites a function's text for each new closure, which is most of a factory's time. Once will do."""
    seen = eager_utils.get_func_nonlocals(function)
    key = function.__code__, id(function.__globals__), *((name, type(value)) for name, value in seen.items())
    if (known := _REWRITTEN.get(key)) is None or known.extra_type_hints:  # those depend on the values
        known = _REWRITTEN[key] = _rewrite(function)
    cells = tuple(CellType(seen[name]) for name in known.gen.__code__.co_freevars)
    return replace(known, gen=FunctionType(known.gen.__code__, function.__globals__, closure=cells))


def _target(arch: str) -> Any:
    if is_ascend(arch):
        return tvm.target.Target({"kind": "ascend"})
    if is_amd(arch):
        return with_rocm_target_attrs(tvm.target.Target({"kind": "hip", "mcpu": arch}))
    # TileLang asks for a card's own instructions from Hopper on.
    return tvm.target.Target({"kind": "cuda", "arch": f"{arch}a" if int(arch[3:]) >= 90 else arch})


def alignment(arch: str, settings: Mapping[str, Any]) -> int:
    """In bytes: what a kernel's vector accesses may take for granted of its arrays."""
    if settings.get("tirx.disable_vectorize"):
        return 1
    if is_ascend(arch):
        return 8
    has_wide_vectors = not is_amd(arch) and int(arch[3:]) >= 100
    return 32 if has_wide_vectors and not settings.get("tl.disable_vectorize_256") else 16


def lower(
    function: Any, arch: str, pass_configs: Mapping[str, Any] | None = None, file: str = "", must_fit: bool = True
) -> Lowered:
    """Up to source code. This is where layouts are inferred. Shared memory has to fit, which no compiler checks."""
    target = _target(arch)
    attached = (function.attrs or {}).get("tilelang_pass_configs", {})
    settings = normalize_pass_configs({**attached, **(pass_configs or {})})
    try:
        with tvm.transform.PassContext(opt_level=3, config=settings, instruments=create_pass_instruments()), target:
            made = tilelang.lower(function, target=target)
    except Exception as error:  # its passes raise every kind
        raise _rejection(error, file) from None
    shared = max(map(_shared_bytes, made.device_mod.functions.values()), default=0)
    lowered = Lowered(made.kernel_source, shared, target, settings, (function, made.device_mod))
    if must_fit:
        require_fit(lowered, arch)
    return lowered


def fits(lowered: Lowered, arch: str) -> bool:
    return bool(lowered.shared <= rules("architectures")[arch]["shared"])


def require_fit(lowered: Lowered, arch: str) -> None:
    if not fits(lowered, arch):
        limit = rules("architectures")[arch]["shared"]
        raise Failure("rejected", f"it needs {lowered.shared} bytes of shared memory, and {arch} has {limit}")


def build(lowered: Lowered) -> bytes:
    """The binary. For AMD and Ascend that is the source, unless a compiler is installed."""
    if lowered.target.kind.name == "hip" and (compiler := hip.find(arch := str(lowered.target.attrs["mcpu"]))):
        flags = hip_compile_flags(lowered.settings.get("tl.device_compile_flags"))
        return compiler.build(lowered.source, arch, [f"-I{TILELANG_TEMPLATE_PATH}", *flags])
    if lowered.target.kind.name == "ascend" and cann.find():
        return _build_for_ascend(lowered)
    if lowered.target.kind.name != "cuda":
        return lowered.source.encode()
    from tilelang.cuda.backend import tilelang_callback_cuda_compile

    try:
        return bytes(tilelang_callback_cuda_compile(lowered.source, lowered.target, lowered.settings))
    except Exception as error:
        if message := nvcc_message(error):
            raise Failure("rejected", message) from None
        raise Failure("environment", f"TileLang cannot run nvcc: {str(error).strip()[-300:]}") from None


def _build_for_ascend(lowered: Lowered) -> bytes:
    from tilelang.ascend.backend import tilelang_callback_ascend_compile

    try:
        return bytes(tilelang_callback_ascend_compile(lowered.source, lowered.target, lowered.settings))
    except Exception as error:
        output = str(error).partition("Compiler output:")[2].partition("\nSource:")[0]
        if errors := re.findall(r"error: (.*)", output):
            raise Failure("rejected", f"bisheng: {'; '.join(errors[:3])[:600]}") from None
        raise Failure("environment", f"TileLang cannot run bisheng: {(output or str(error)).strip()[-300:]}") from None


def _shared_bytes(kernel: Any) -> int:
    fixed: list[Any] = []
    tvm.tirx.stmt_functor.post_order_visit(
        kernel.body, lambda node: fixed.append(node.buffer) if isinstance(node, tvm.tirx.AllocBuffer) else None
    )
    sizes = [
        math.prod(map(int, each.shape)) * -(-each.dtype.bits * each.dtype.lanes // 8)
        for each in fixed
        if each.scope().startswith("shared") and each.scope() not in ("shared.dyn", "shared.tmem")
    ]
    dynamic = kernel.attrs.get("dyn_shared_memory_buf", 0)
    return sum(sizes) + (int(dynamic) if isinstance(dynamic, int | tvm.tirx.IntImm) else 0)


def _rejection(error: Exception, file: str) -> Failure:
    place = file and re.search(rf"{re.escape(file)}:(\d+)", str(error))
    text = re.sub(r"\s+", " ", re.sub(r"Check failed: .*? is false:", "", str(error))).strip()
    return Failure("rejected", f"{type(error).__name__}: {text[:400]}", int(place[1]) if place else 0)
