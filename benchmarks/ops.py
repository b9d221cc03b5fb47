"""The ops that speed.py times, at the sizes of public language models, in bfloat16.

Each gives a call of TileGym's own interface, and what to show beside it: a library's call, or the bytes that it must
move. The sizes were fixed before any tuning, and changing one voids the comparison with earlier figures.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from timing import Run

TOKENS, HIDDEN, FFN, VOCABULARY = 8192, 4096, 14336, 128256  # Llama 3 8B


@dataclass(frozen=True)
class Setup:
    run: Run
    beside: tuple[str, Run] | int


OPS: dict[str, tuple[str, Callable[[], Setup]]] = {}


def op(size: str) -> Callable[[Callable[[], Setup]], None]:
    return lambda setup: OPS.update({setup.__name__: (size, setup)})


def gym(name: str = "ops") -> Any:
    return importlib.import_module(f"tilegym.{name}")


def normal(*shape: int, scale: float = 1.0, grad: bool = False) -> torch.Tensor:
    return (scale * torch.randn(shape, device="cuda", dtype=torch.bfloat16)).requires_grad_(grad)


def backward(output: torch.Tensor, *inputs: torch.Tensor) -> Run:
    gradient = normal(*output.shape)
    return lambda: torch.autograd.grad(output, inputs, gradient, retain_graph=True)


def sdpa(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool = True) -> torch.Tensor:
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)


@op("Llama 3 8B, up projection, 8192 tokens")
def gemm() -> Setup:
    a, b = normal(TOKENS, HIDDEN), normal(HIDDEN, FFN)
    return Setup(lambda: gym().matmul(a, b, static_persistent=False), ("cuBLAS", lambda: a @ b))


@op("Llama 3 8B, down projection, 8192 tokens")
def persistent_gemm() -> Setup:
    a, b = normal(TOKENS, FFN), normal(FFN, HIDDEN)
    return Setup(lambda: gym().matmul(a, b, static_persistent=True), ("cuBLAS", lambda: a @ b))


@op("Mixtral 8x7B, 8 experts of 1024 tokens")
def batched_gemm() -> Setup:
    a, b = normal(8, 1024, HIDDEN), normal(8, HIDDEN, FFN)
    return Setup(lambda: gym().bmm(a, b), ("cuBLAS", lambda: a @ b))


@op("Mixtral 8x7B, 8 experts of 576 to 1472 tokens")
def grouped_gemm() -> Setup:
    a, b = [normal(576 + 128 * n, HIDDEN) for n in range(8)], [normal(HIDDEN, FFN) for _ in range(8)]
    return Setup(lambda: gym().group_gemm(a, b), ("cuBLAS", lambda: [x @ y for x, y in zip(a, b, strict=True)]))


@op("Llama 3 8B, causal, 2 x 4096 tokens")
def attention() -> Setup:
    q, k, v = (normal(2, heads, 4096, 128) for heads in (32, 8, 8))
    return Setup(lambda: gym().fmha(q, k, v, is_causal=True), ("SDPA", lambda: sdpa(q, k, v)))


@op("Llama 3 8B, causal, 2 x 4096 tokens")
def attention_backward() -> Setup:
    inputs = [normal(2, heads, 4096, 128, grad=True) for heads in (32, 8, 8)]
    output = gym("ops.cutile.attention").tile_fmha_with_backward(*inputs, is_causal=True)
    return Setup(backward(output, *inputs), ("SDPA", backward(sdpa(*inputs), *inputs)))


@op("Gemma 2 27B, causal, 8192 tokens, window 4096")
def capped_attention() -> Setup:
    q, k, v = (normal(1, heads, 8192, 128) for heads in (32, 16, 16))
    run = lambda: gym().gemma_attention(q, k, v, window_size=4096, soft_cap=50.0)  # noqa: E731
    return Setup(run, ("plain SDPA", lambda: sdpa(q, k, v)))


@op("Llama 3 8B, 32 caches of 8192 tokens")
def gqa_decode() -> Setup:
    q, k, v = normal(32, 32, 1, 128), normal(32, 8, 8192, 128), normal(32, 8, 8192, 128)
    return Setup(lambda: gym().fmha_decode(q, k, v, sm_scale=128**-0.5), k.nbytes + v.nbytes)


@op("DeepSeek-V2-Lite, causal, 4 x 4096 tokens")
def mla_prefill() -> Setup:
    q, k, v = (normal(4, 16, 4096, 128) for _ in range(3))
    q_rope, k_rope = normal(4, 16, 4096, 64), normal(4, 1, 4096, 64)
    whole = torch.cat([q, q_rope], -1), torch.cat([k, k_rope.expand_as(q_rope)], -1)
    return Setup(lambda: gym().mla(q, k, v, q_rope, k_rope, True, 192**-0.5), ("SDPA", lambda: sdpa(*whole, v)))


@op("DeepSeek-V2-Lite, 64 caches of 8192 tokens")
def mla_decode() -> Setup:
    q, q_rope, cache, k_rope = normal(64, 16, 512), normal(64, 16, 64), normal(64, 8192, 512), normal(64, 8192, 64)
    return Setup(lambda: gym().mla_decoding_split_kv(q, q_rope, cache, k_rope, 576**-0.5), cache.nbytes + k_rope.nbytes)


@op("DeepSeek-V2-Lite, 6 of 64 experts, 8192 tokens")
def moe() -> Setup:
    x, up, down = normal(TOKENS, 2048), normal(64, 2816, 2048, scale=0.02), normal(64, 2048, 1408, scale=0.02)
    weights, chosen = torch.randn(TOKENS, 64, device="cuda").softmax(-1).topk(6)
    even = normal(64, TOKENS * 6 // 64, 2048)
    run = lambda: gym().fused_moe(x, up, down, weights.to(x.dtype), chosen)  # noqa: E731
    return Setup(run, ("cuBLAS, even loads", lambda: (even @ up.mT)[..., :1408] @ down.mT))


@op("Llama 3 8B, 16384 tokens")
def rms_norm() -> Setup:
    x, weight = normal(2 * TOKENS, HIDDEN), normal(HIDDEN)
    return Setup(lambda: gym().rms_norm(x, None, weight, 1e-5), 2 * x.nbytes)


@op("Llama 3 8B, 16384 tokens")
def rms_norm_backward() -> Setup:
    x, weight = normal(2 * TOKENS, HIDDEN, grad=True), normal(HIDDEN, grad=True)
    return Setup(backward(gym().rms_norm(x, None, weight, 1e-5), x, weight), 3 * x.nbytes)


@op("Llama 3 8B, 16384 tokens")
def add_rms_norm() -> Setup:
    x, residual, weight = normal(2 * TOKENS, HIDDEN), normal(2 * TOKENS, HIDDEN), normal(HIDDEN)
    return Setup(lambda: gym("suites.liger").fused_add_rms_norm(x, residual, weight), 4 * x.nbytes)


@op("GPT-J 6B, 16384 tokens")
def layer_norm() -> Setup:
    x, weight, bias = normal(2 * TOKENS, HIDDEN), normal(HIDDEN), normal(HIDDEN)
    return Setup(lambda: gym("suites.liger").layer_norm(x, weight, bias), 2 * x.nbytes)


@op("GPT-J 6B, 16384 tokens")
def layer_norm_backward() -> Setup:
    inputs = normal(2 * TOKENS, HIDDEN, grad=True), normal(HIDDEN, grad=True), normal(HIDDEN, grad=True)
    return Setup(backward(gym("suites.liger").layer_norm(*inputs), *inputs), 3 * inputs[0].nbytes)


@op("Llama 3 8B, 8 heads' scores of 4096 tokens")
def softmax() -> Setup:
    x = normal(8 * 4096, 4096)
    return Setup(lambda: gym().softmax(x), 2 * x.nbytes)


@op("Llama 3 8B, 8192 tokens")
def swiglu() -> Setup:
    a, b = normal(1, TOKENS, FFN), normal(1, TOKENS, FFN)
    return Setup(lambda: gym().get_swiglu()(a, b), 3 * a.nbytes)


@op("Llama 3 8B, 8192 tokens")
def swiglu_backward() -> Setup:
    a, b = normal(1, TOKENS, FFN, grad=True), normal(1, TOKENS, FFN, grad=True)
    return Setup(backward(gym().get_swiglu()(a, b), a, b), 5 * a.nbytes)


@op("Gemma 2 9B, 8192 tokens")
def geglu() -> Setup:
    a, b = normal(TOKENS, FFN), normal(TOKENS, FFN)
    return Setup(lambda: gym("suites.liger").geglu(a, b), 3 * a.nbytes)


@op("Llama 3 8B, 4 x 4096 tokens")
def rope() -> Setup:
    q, k, angles = normal(4, 32, 4096, 128), normal(4, 8, 4096, 128), 6 * normal(1, 4096, 64).repeat(1, 1, 2)
    cos, sin = angles.cos(), angles.sin()
    return Setup(lambda: gym().apply_rope_base(q, k, cos, sin), 2 * (q.nbytes + k.nbytes))


@op("Llama 3 8B, 4096 tokens, with the gradient")
def cross_entropy() -> Setup:
    logits, labels = normal(4096, VOCABULARY, grad=True), torch.randint(VOCABULARY, (4096,), device="cuda")
    return Setup(lambda: gym("suites.liger").cross_entropy(logits, labels, reduction="none"), 2 * logits.nbytes)
