"""Translates files through the gate, and prints one verdict a line.

Usage: corpus.py [--example EXPR] [--jobs N] [--out FOLDER] [--json FILE] PATH...
"""

import argparse
import json
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from translate import translate_file


def kernel_files(paths: list[Path]) -> list[Path]:
    def has_kernel(file: Path) -> bool:
        return bool(re.search(rb"^\s*@[\w.]*\bkernel\b", file.read_bytes(), re.MULTILINE))

    return [
        file for path in paths for file in (sorted(filter(has_kernel, path.rglob("*.py"))) if path.is_dir() else [path])
    ]


def run(file: Path, output: Path, options: dict[str, Any]) -> dict[str, Any]:
    start = time.monotonic()
    result = translate_file(file, output=output, overwrite=True, **options)
    return result | {"seconds": round(time.monotonic() - start, 1)}


def report(result: dict[str, Any]) -> None:
    kernels = result["kernels"]
    speeds = " ".join(f"{kernel['timing']['speed']:.2f}x" if kernel["timing"] else "-" for kernel in kernels)
    counts = [sum(kernel[key] for kernel in kernels) for key in ("cases", "gpu_cases", "simulator_disagreements")]
    cases = "{} cases, {} on the GPU, {} unlike a simulator".format(*counts)
    print(
        f"{result['status']:15} {Path(result['source']).name:34} {result['seconds']:6} s  {cases}  {speeds}", flush=True
    )
    for entry in result["diagnostics"]:
        if entry["severity"] == "error":
            print(f"    {entry['code']} line {entry['line']}: {entry['message'][:1800]}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--example", action="append", default=[])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--min-speed", type=float, default=0.8)
    parser.add_argument("--out", type=Path, help="keep the translations here")
    parser.add_argument("--json", type=Path, help="append each full result to this file")
    args = parser.parse_args()
    files, results = kernel_files(args.paths), []
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(args.jobs) as pool:
        folder = args.out or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        options = {"examples": args.example, "min_speed": args.min_speed}
        for done in as_completed([pool.submit(run, file, folder / file.name, options) for file in files]):
            results.append(done.result())
            report(results[-1])
            if args.json:
                with args.json.open("a") as log:
                    print(json.dumps(results[-1]), file=log)
    kernels = [kernel for result in results for kernel in result["kernels"]]
    written = sum(result["exit_code"] == 0 for result in results)
    print(f"{written} of {len(files)} files written; {sum(kernel['passed'] for kernel in kernels)} kernels passed")


if __name__ == "__main__":
    main()
