"""The layers that are timed, at the sizes that people run. All are in bfloat16."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch


class Case(NamedTuple):
    module: str
    inputs: str  # as in an --example
    seen: float = 1  # the share of attention's scores that no mask hides
    has_gradients: bool = False


_QKV = "bf16[4, 16, 4096, 128], bf16[4, 16, 4096, 128], bf16[4, 16, 4096, 128]"
_CACHES = "bf16[8, 8, 8192, 128], bf16[8, 8, 8192, 128]"
_DOCUMENTS = "torch.arange(4 * 4096).view(4, 4096) // 700"
_FORWARD = {
    "add_norm": Case("AddNorm(4096)", "bf16[16384, 4096], bf16[16384, 4096]"),
    "mlp": Case("Mlp(4096, 14336)", "bf16[8192, 4096]"),
    "mlp_decode": Case("Mlp(4096, 14336)", "bf16[8, 4096]"),
    "attention": Case("Attention()", _QKV, 0.5),
    "attention_decode": Case("CachedAttention()", f"bf16[8, 32, 1, 128], {_CACHES}"),
    "capped_attention": Case("CappedAttention()", _QKV, 0.22),
    "layer": Case("Layer(4096, 32, 8, 14336)", "bf16[2, 2048, 4096], bf16[2048, 128], bf16[2048, 128]", 0.5),
    "bottleneck": Case("Bottleneck(512, 128).eval()", "bf16[128, 512, 28, 28]"),
    "layer_decode": Case("DecodingLayer(4096, 32, 8, 14336)", f"bf16[8, 4096], bf16[128], bf16[128], {_CACHES}"),
    "gpt2_block": Case("Gpt2Block(768, 12)", "bf16[16, 1024, 768]", 0.5),
    "vit_block": Case("VitBlock(1024, 16)", "bf16[64, 257, 1024]"),
    "document_attention": Case("DocumentAttention()", f"{_QKV}, {_DOCUMENTS}", 0.083),
    "latent_attention": Case(
        "LatentAttention()", "bf16[2, 4096, 16, 192], bf16[2, 4096, 16, 192], bf16[2, 4096, 16, 128]", 0.5
    ),
    "normed_rotation": Case(
        "NormedRotation(128)", "bf16[16384, 32, 128], bf16[16384, 8, 128], bf16[16384, 1, 128], bf16[16384, 1, 128]"
    ),
    "quantized_decode": Case("QuantizedLinear(8192, 28672)", "bf16[8, 8192]"),
    "modulated_mlp": Case("ModulatedMlp(1152)", "bf16[32, 1024, 1152], bf16[32, 1152]"),
    "cross_attention": Case("CrossAttention(640, 2048)", "bf16[8, 4096, 640], bf16[8, 77, 2048]"),
    "unet_block": Case("UnetBlock(320, 1280)", "bf16[8, 320, 64, 64], bf16[8, 1280]"),
    "convnext_block": Case("ConvNextBlock(256)", "bf16[128, 256, 28, 28]"),
}
_TRAINED = {
    **{name: _FORWARD[name] for name in ("add_norm", "mlp", "attention", "layer", "gpt2_block")},
    "loss": Case("Loss(2048, 65536)", "bf16[4096, 2048], torch.randint(65536, [4096])"),
    "bottleneck": Case("Bottleneck(512, 128)", "bf16[128, 512, 28, 28]"),
}
CASES = _FORWARD | {f"{name}_train": case._replace(has_gradients=True) for name, case in _TRAINED.items()}


class _Normal:
    def __getitem__(self, shape: Any) -> torch.Tensor:
        return torch.randn(shape, dtype=torch.bfloat16)


def example(case: Case) -> str:
    return f"{case.module}.bfloat16()({case.inputs})"


def built(case: Case, models: Any, device: str) -> tuple[torch.nn.Module, list[torch.Tensor]]:
    """The layer and its inputs. `models` is the module that has the classes, or a translation of it."""
    torch.manual_seed(0)
    with torch.device(device):
        layer = eval(case.module, vars(models)).bfloat16()
        inputs = eval(f"[{case.inputs}]", {"bf16": _Normal(), "torch": torch})
    return layer, [each.requires_grad_(case.has_gradients and each.is_floating_point()) for each in inputs]


def as_step(
    case: Case, call: Callable[..., Any], layer: torch.nn.Module, inputs: list[torch.Tensor]
) -> Callable[[], list[torch.Tensor]]:
    """A function that gives the results, and then any gradients."""
    leaves = [each for each in (*inputs, *layer.parameters()) if each.requires_grad]

    def step() -> list[torch.Tensor]:
        with torch.set_grad_enabled(case.has_gradients):
            found = call(*inputs)
        results = list(found) if isinstance(found, tuple) else [found]
        if case.has_gradients:
            results += torch.autograd.grad(results, leaves, [each.detach() for each in results])
        return results

    return step
