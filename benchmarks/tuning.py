"""Tunes an untuned GEMM and attention kernel in each language, and sets the result against a sweep and the library.

Usage: tuning.py [--languages L...] [--ops OP...] [--sweep N] [--budget SECONDS] FOLDER

The sweep takes N configurations of the whole space that survive pruning, in a seeded order and with no time limit.
FOLDER keeps the ledgers, so that a run which is cut short resumes. With no GPU nothing is timed or swept.
"""

import argparse
import random
import time
from pathlib import Path
from unittest import mock

import translate
from translate.tuning import search, space

HEADS = "f16[128, 4096, 128]"
EXAMPLES = {"gemm": "gemm(f16[4096, 4096], f16[4096, 4096])", "attention": f"attention({HEADS}, {HEADS}, {HEADS})"}
LIBRARY = """import torch

def gemm(a, b):
    return a @ b

def attention(q, k, v):
    return torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]
"""


def best_us(result):
    (kernel,) = result["tuned"]
    return (kernel["best"] or kernel["fixed"])["time_us"]


def sweep(file, example, stem, count):
    ordered = space.Space.nearest

    def shuffled(own, starts):
        # The order of blocks matters least, and would take three quarters of the sweep.
        swizzles = [knob.name for knob in own.knobs if knob.role == "swizzle"]
        every = [each for each in ordered(own, [own.fixed]) if all(each[name] == 8 for name in swizzles)]
        return random.Random(0).sample(every, len(every))

    limits = {"MOST_CANDIDATES": count, "_FIRST_WAVE": count, "_MOST_COMPILED": 10 * count}
    with mock.patch.multiple(search, **limits), mock.patch.object(space.Space, "nearest", shuffled):
        paths = {"output": f"{stem}_swept.py", "ledger": f"{stem}_swept.jsonl"}
        return translate.tune(file, examples=[example], budget=10**6, pin=True, overwrite=True, **paths)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--languages", nargs="+", default=["triton", "cutile", "tilelang"])
    parser.add_argument("--ops", nargs="+", default=list(EXAMPLES))
    parser.add_argument("--sweep", type=int, default=100)
    parser.add_argument("--budget", type=float, default=120)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    (library := args.folder / "library.py").write_text(LIBRARY)
    for op, language in ((op, language) for op in args.ops for language in args.languages):
        file, stem = Path(__file__).with_name("untuned") / f"in_{language}.py", args.folder / f"{op}_{language}"
        began, paths = time.monotonic(), {"output": f"{stem}.py", "ledger": f"{stem}.jsonl"}
        result = translate.tune(file, examples=[EXAMPLES[op]], budget=args.budget, overwrite=True, **paths)
        row = [op, language, result["status"], f"{time.monotonic() - began:.0f} s"]
        row += [f"{each['class']} {each['fixed']['settings']} {each['counts']}" for each in result["tuned"]]
        row += [f"{each['code']} {each['message']}" for each in result["diagnostics"]]
        if result["tuned"] and (ours := best_us(result)):
            theirs = translate.profile(library, examples=[EXAMPLES[op]])["call"]["time_us"]
            row += [f"{ours:.0f} µs", f"{theirs / ours:.2f}x of the library"]
            if args.sweep:
                row += [f"{best_us(sweep(file, EXAMPLES[op], stem, args.sweep)) / ours:.2f}x of the sweep"]
        print(*row, sep="; ", flush=True)


if __name__ == "__main__":
    main()
