"""The ops that from_triton.py times: where each lies in its library, and a call of its host code at a real size."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from timing import Run


@dataclass(frozen=True)
class Op:
    size: str
    library: str
    file: str
    call: Callable[[Any], Run]  # from the loaded file


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    """The values depend on no earlier draw but these, since loading a file may seed torch's own generator."""
    generator = torch.Generator("cuda").manual_seed(next(SEEDS))
    return torch.randn(shape, device="cuda", dtype=dtype, generator=generator)


SEEDS = iter(range(2**20))
half = partial(normal, dtype=torch.float16)
single = partial(normal, dtype=torch.float32)


def attention(file: Any) -> Run:
    q, k, v = (half(4, 32, 4096, 128) for _ in range(3))
    return lambda: file.attention(q, k, v, True, 128**-0.5, False, False)


def attention_backward(file: Any) -> Run:
    q, k, v, do = (half(4, 32, 4096, 64) for _ in range(4))
    o, log_sums, *_ = torch.ops.aten._scaled_dot_product_flash_attention(q, k, v, is_causal=True)
    saved = q, k, v, o.contiguous(), log_sums * math.log2(math.e)
    forward = SimpleNamespace(saved_tensors=saved, sm_scale=64**-0.5, HEAD_DIM=64, causal=True, bwd_tma=False)
    return lambda: file._attention.backward(forward, do)


def rms_norm_backward(file: Any) -> Run:
    dy, x, weight = normal(16384, 4096), normal(16384, 4096), normal(4096)
    scales = x.float().square().mean(1).rsqrt()
    return partial(file.layer_norm_bwd, dy, x, weight, None, rstd=scales, is_rms_norm=True)


def logits_and_labels() -> tuple[torch.Tensor, torch.Tensor]:
    return normal(8192, 32000), torch.arange(8192, device="cuda") * 7919 % 32000


def cross_entropy_backward(file: Any) -> Run:
    logits, labels = logits_and_labels()
    return partial(
        file.cross_entropy_bwd,
        logits,
        labels,
        lse=logits.float().logsumexp(1),
        dloss=single(8192),
        label_smoothing=0.0,
        logit_scale=1.0,
        lse_square_scale=0.0,
        logit_softcapping=None,
        ignore_index=-100,
        total_classes=32000,
        class_start_idx=0,
        inplace_backward=False,
    )


def heads() -> torch.Tensor:
    return torch.nn.functional.normalize(normal(8, 4096, 16, 128), dim=-1)


def decays() -> torch.Tensor:
    """Their logarithms, summed within each chunk."""
    return (-single(8, 64, 64, 16).abs() / 16).cumsum(2).flatten(1, 2)


def paged_decoding(file: Any) -> Run:
    batch, length, page, splits = 64, 4096, 16, 8
    q = normal(batch, 32, 128)
    keys, values = (normal(batch * length // page, page, 8, 128) for _ in range(2))
    table = single(len(keys)).argsort().int().view(batch, -1)
    lengths, one = table.new_full((batch,), length), torch.ones((), device="cuda")
    parts, log_sums = single(batch, 32, splits, 129), single(batch, 32)

    def run() -> torch.Tensor:
        o = torch.empty_like(q)
        arrays = q, keys, values, o, log_sums, table, lengths, parts
        file.decode_attention_fwd(*arrays, splits, 128**-0.5, page, k_scale=one, v_scale=one)
        return o

    return run


CHUNKS = "8 x 4096 x 16 heads x 128"
OPS = {
    "gemm": Op(
        "4096 x 4096 x 4096",
        "tutorials",
        "03-matrix-multiplication.py",
        lambda file: partial(file.matmul, half(4096, 4096), half(4096, 4096)),
    ),
    "attention": Op("causal, 4 x 32 heads x 4096 x 128", "tutorials", "06-fused-attention.py", attention),
    "attention_backward": Op(
        "causal, 4 x 32 heads x 4096 x 64", "tutorials", "06-fused-attention.py", attention_backward
    ),
    "layer_norm": Op(
        "8192 x 8192",
        "tutorials",
        "05-layer-norm.py",
        lambda file: partial(file.layer_norm, half(8192, 8192), (8192,), half(8192), half(8192), 1e-5),
    ),
    "rms_norm": Op(
        "16384 x 4096",
        "fla",
        "modules/norm/layernorm.py",
        lambda file: partial(file.layer_norm_fwd, normal(16384, 4096), normal(4096), None, is_rms_norm=True),
    ),
    "rms_norm_backward": Op("16384 x 4096", "fla", "modules/norm/layernorm.py", rms_norm_backward),
    "softmax": Op(
        "8192 x 8192", "fla", "ops/utils/softmax.py", lambda file: partial(file.softmax_fwd, normal(8192, 8192))
    ),
    "swiglu": Op(
        "8192 x 14336",
        "fla",
        "modules/activations/ops.py",
        lambda file: partial(file.swiglu_fwd, normal(8192, 14336), normal(8192, 14336)),
    ),
    "rope": Op(
        "8 x 4096 x 32 heads x 128",
        "fla",
        "modules/rotary/ops.py",
        lambda file: partial(
            file.rotary_embedding_fwdbwd, normal(8, 4096, 32, 128), normal(4096, 64), normal(4096, 64)
        ),
    ),
    "cross_entropy": Op(
        "8192 x 32000",
        "fla",
        "modules/fused_cross_entropy/ops.py",
        lambda file: partial(file.cross_entropy_fwd, *logits_and_labels()),
    ),
    "cross_entropy_backward": Op("8192 x 32000", "fla", "modules/fused_cross_entropy/ops.py", cross_entropy_backward),
    "chunk_states": Op(
        CHUNKS, "fla", "ops/common/chunk_h.py", lambda file: partial(file.chunk_fwd_h, heads(), heads(), decays())
    ),
    "chunk_outputs": Op(
        CHUNKS,
        "fla",
        "ops/common/chunk_o.py",
        lambda file: partial(file.chunk_fwd_o, heads(), heads(), heads(), normal(8, 64, 16, 128, 128), decays()),
    ),
    "delta_rule_states": Op(
        CHUNKS,
        "fla",
        "ops/common/chunk_delta_h.py",
        lambda file: partial(file.chunk_gated_delta_rule_fwd_h, heads(), heads() / 4, heads(), decays()),
    ),
    "paged_decoding": Op(
        "64 caches of 4096 tokens, 32 heads on 8, x 128",
        "vllm",
        "v1/attention/ops/triton_decode_attention.py",
        paged_decoding,
    ),
}
