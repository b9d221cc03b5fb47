"""Runs seeded random kernels and their drafts on the GPU, and prints each one whose results differ in any bit.

Usage: random_kernels.py [--seeds FIRST STOP] [--keep FOLDER] DIRECTION

The kernels are those of tests/support/integer_kernels.py, and for Triton those of pointer_kernels.py. Every fourth is
tuned, and every third has a large grid, except from Triton.
Where the two sides differ, NumPy runs the first and the last such block, and may show the source to be wrong. Triton
output that is wrong runs again without ptxas's optimiser, which may show the fault to lie there.
"""

import argparse
import collections
import importlib.util
import logging
import multiprocessing
import os
import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

import cutile_model
import integer_kernels
import pointer_kernels
import tilelang_model
import torch
import triton
import ttir

from translate.compiler.convert import convert
from translate.core.diagnostics import Refusal

HARMLESS = ("same", "refused", "source fails", "source is wrong", "ptxas is wrong")
MODELS = {"cutile": cutile_model, "tilelang": tilelang_model}


def results_of(path: Path, seed: int) -> list[Any]:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return [tensor.cpu() for tensor in getattr(module, f"run_{seed}")()]


def compare(source: str, target: str, seed: int, folder: Path) -> tuple[str, str]:
    """The outcome, and what there is to say about it."""
    os.environ["DISABLE_AUTOTUNE"] = "1" if seed % 4 else "0"
    logging.disable(logging.INFO)  # TileLang announces each compilation
    original = folder / f"{source}_{seed}.py"
    if source == "triton":
        original.write_text(pointer_kernels.module([seed]))
    else:
        original.write_text(integer_kernels.module(source, target, [seed], is_large=seed % 3 == 0))
    translated = folder / f"{source}_{seed}_{target}.py"
    try:
        translated.write_text(convert(original, source, target).text)
    except Refusal as refusal:
        return "refused", str(refusal)
    try:
        expected = results_of(original, seed)
    except Exception as error:
        return "source fails", repr(error)
    try:
        found = results_of(translated, seed)
    except Exception as error:
        return "raises", repr(error)
    if is_right(source, original, seed, expected, found):
        return "same" if are_equal(expected, found) else "source is wrong", ""
    detail = f"in {[int((a != b).sum()) for a, b in zip(expected, found, strict=True)]} elements"
    if target == "triton" and is_right(source, original, seed, expected, unoptimised_results_of(translated, seed)):
        return "ptxas is wrong", detail
    return "differs", detail


def unoptimised_results_of(path: Path, seed: int) -> list[Any]:
    with mock.patch.dict(os.environ, DISABLE_PTXAS_OPT="1", TRITON_ALWAYS_COMPILE="1"):
        return results_of(path, seed)


def simulated_results_of(path: Path, seed: int) -> list[Any]:
    """Of a Triton source, before its optimiser."""

    def run(kernel: Any, *args: Any, grid: tuple[int], warmup: bool, **constants: Any) -> None:
        arrays = (each.numpy() if isinstance(each, torch.Tensor) else each for each in args)
        ttir.simulate(kernel, *arrays, blocks=grid[0], **constants)

    with mock.patch.object(triton.JITFunction, "run", run), mock.patch.object(torch.Tensor, "cuda", torch.Tensor.cpu):
        return results_of(path, seed)


def are_equal(expected: list[Any], found: list[Any]) -> bool:
    return all(a.equal(b) for a, b in zip(expected, found, strict=True))


def is_right(source: str, original: Path, seed: int, expected: list[Any], found: list[Any]) -> bool:
    """Whether the translation is right where it differs. The counters depend on every block, so then all are run."""
    if are_equal(expected, found):
        return True
    if source == "triton":
        return are_equal(simulated_results_of(original, seed), found)
    tile = integer_kernels.tile_size(seed)
    *tiled, counters = (a != b for a, b in zip(expected, found, strict=True))
    differing = sum(tiled).nonzero().flatten() // tile
    blocks = range(-(-len(found[0]) // tile)) if counters.any() else {int(differing[0]), int(differing[-1])}
    scope = MODELS[source].names(blocks)
    exec(re.sub(r"(?m)^import (cuda|tilelang).*", "", original.read_text()), scope)
    right = [tensor.cpu() for tensor in scope[f"run_{seed}"]()]
    if counters.any():
        return are_equal(right, found)
    parts = [slice(block * tile, (block + 1) * tile) for block in blocks]
    return all(a[part].equal(b[part]) for a, b in zip(right[:-1], found[:-1], strict=True) for part in parts)


def new_worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("direction")
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 100))
    parser.add_argument("--keep", type=Path, help="keep the kernels and their drafts here")
    args = parser.parse_args()
    source, _, target = args.direction.partition("-to-")
    counts = collections.Counter()
    worker = new_worker()
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(*args.seeds):
            try:
                outcome, detail = worker.submit(compare, source, target, seed, args.keep or Path(scratch)).result()
            except BrokenProcessPool:
                outcome, detail = "raises", "the process died"
            counts[outcome] += 1
            print(f"{args.direction} {seed}: {outcome} {detail[-400:]}", flush=True)
            if outcome == "raises" or "illegal" in detail:  # the CUDA context may be lost
                worker.shutdown()
                worker = new_worker()
    print(dict(counts))
    sys.exit(not counts["same"] or any(outcome not in HARMLESS for outcome in counts))


if __name__ == "__main__":
    main()
