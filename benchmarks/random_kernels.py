"""Runs seeded random kernels and their drafts on the GPU, and prints each one whose results differ in any bit.

Usage: random_kernels.py [--seeds FIRST STOP] [--keep FOLDER] DIRECTION

The kernels are those of tests/integer_kernels.py. Every third has a large grid, and every fourth is tuned.
"""

import argparse
import collections
import importlib.util
import logging
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import integer_kernels

from translate.convert import convert
from translate.diagnostics import Refusal

HARMLESS = ("same", "refused", "source fails")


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
    wrong = [int((a != b).sum()) for a, b in zip(expected, found, strict=True)]
    return ("differs", f"in {wrong} elements") if any(wrong) else ("same", "")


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
