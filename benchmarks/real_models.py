"""Fuses small models of Hugging Face's own classes, and compares them with eager torch.

Usage: real_models.py [--target T] [--weights NAME] CASE...

The cases are llama, gpt2, moe, vit, training and lora. It needs `transformers`, and `peft` for lora. Without a GPU, set
TRITON_INTERPRET=1. With --weights, llama or gpt2 takes a pretrained model, such as HuggingFaceTB/SmolLM2-135M-Instruct.
"""

import argparse
import copy
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

import translate

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
WORDS = 200


def llama() -> Any:
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES, num_key_value_heads=2, vocab_size=WORDS))


def gpt2() -> Any:
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=64, n_layer=2, n_head=4, vocab_size=WORDS))


def moe() -> Any:
    config = transformers.MixtralConfig(**SIZES, num_key_value_heads=2, num_local_experts=4, vocab_size=WORDS)
    return transformers.MixtralForCausalLM(config)


def enlarge(tiles: Any) -> None:
    """The interpreter's time goes by the number of tiles."""
    fit = tiles.fit
    tiles.fit = lambda elements, *sizes: fit(64 * elements, *sizes)
    tiles.product = lambda *sizes, **options: (16, 256, 256)


def fused(model: Any, example: Callable[[Any], Any], target: str) -> Any:
    """A copy, in which a call that would fall back raises."""
    began = time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="fused-"))
    result = translate.fuse(copy.deepcopy(model), example, target=target, output=folder, min_speed=0)
    print(f"  {time.monotonic() - began:.0f} s for {', '.join(sorted(each.name for each in folder.iterdir()))}")
    os.environ["TILE_TRANSLATE_STRICT"] = "1"
    for module in {sys.modules[type(each).__module__] for each in result.modules()} if DEVICE == "cpu" else ():
        if hasattr(module, "Tiles"):
            enlarge(module.Tiles)
    return result


def distance(found: torch.Tensor, expected: torch.Tensor) -> str:
    return f"{((found - expected).abs().max() / expected.abs().max()).item():.1e} of the largest"


@torch.no_grad()
def generation(model: Any, target: str, tokens: int) -> None:
    model = model.to(DEVICE).eval()
    prompt = torch.randint(3, WORDS, (1, 5), device=DEVICE)

    def generate(each: Any, count: int = 3) -> Any:
        lengths = {"max_new_tokens": count, "min_new_tokens": count}
        return each.generate(prompt, **lengths, do_sample=False, output_logits=True, return_dict_in_generate=True)

    found, expected = generate(fused(model, generate, target), tokens), generate(model, tokens)
    logits = distance(torch.stack(found.logits), torch.stack(expected.logits))
    print(f"  {tokens} tokens, the same: {torch.equal(found.sequences, expected.sequences)}; logits differ by {logits}")


@torch.no_grad()
def vit(target: str) -> None:
    model = transformers.ViTModel(transformers.ViTConfig(**SIZES, image_size=32, patch_size=8)).to(DEVICE).eval()
    images = torch.randn(2, 3, 32, 32, device=DEVICE)
    found = fused(model, lambda each: each(images), target)(images)
    print(f"  results differ by {distance(found.last_hidden_state, model(images).last_hidden_state)}")


def loss_of(model: Any, batch: torch.Tensor, autocast: bool = False) -> torch.Tensor:
    with torch.autocast("cuda", torch.bfloat16, enabled=autocast and DEVICE == "cuda"):
        return model(batch, labels=batch, use_cache=False).loss


def training(target: str, steps: int) -> None:
    """Under autocast, where there is a GPU."""
    model = llama().to(DEVICE)
    batch = torch.randint(WORDS, (2, 12), device=DEVICE)
    curves = []
    for each in (fused(model, lambda each: loss_of(each, batch, True), target), model):
        optimiser = torch.optim.AdamW(each.parameters(), 1e-3)
        curves.append([])
        for _ in range(steps):
            optimiser.zero_grad()
            (loss := loss_of(each, batch, True)).backward()
            optimiser.step()
            curves[-1].append(loss.item())
    print(
        f"  loss {curves[1][0]:.2f} to {curves[1][-1]:.2f}; the curves differ by {distance(*map(torch.tensor, curves))}"
    )


def lora(target: str) -> None:
    """The adapters come after the kernels, so the layers that have them fall back."""
    import peft

    model = llama().to(DEVICE)
    batch = torch.randint(WORDS, (2, 12), device=DEVICE)
    results = []
    for each in (fused(model, lambda each: loss_of(each, batch), target), model):
        os.environ["TILE_TRANSLATE_STRICT"] = "0"
        torch.manual_seed(0)
        adapted = peft.get_peft_model(each, peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False))
        (loss := loss_of(adapted, batch)).backward()
        results.append((loss, torch.cat([p.grad.flatten() for p in adapted.parameters() if p.requires_grad])))
    (loss, gradients), (expected_loss, expected) = results
    print(
        f"  the loss differs by {distance(loss, expected_loss)}, and the gradients by {distance(gradients, expected)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+", choices=["llama", "gpt2", "moe", "vit", "training", "lora"])
    parser.add_argument("--target", default="triton")
    parser.add_argument("--weights")
    parser.add_argument("--steps", type=int, help="tokens to generate, or steps to train  [default: 64 and 100]")
    args = parser.parse_args()
    for case in args.cases:
        print(case, flush=True)
        os.environ["TILE_TRANSLATE_STRICT"] = "0"
        torch.manual_seed(0)
        if case == "training":
            training(args.target, args.steps or 100)
        elif case in ("vit", "lora"):
            {"vit": vit, "lora": lora}[case](args.target)
        elif args.weights:
            pretrained = transformers.AutoModelForCausalLM.from_pretrained(args.weights, dtype=torch.float32)
            generation(pretrained, args.target, args.steps or 64)
        else:
            generation({"llama": llama, "gpt2": gpt2, "moe": moe}[case](), args.target, args.steps or 64)


if __name__ == "__main__":
    main()
