"""Translates files through the gate, and prints one verdict a line.

Usage: corpus.py [--direction SOURCE-to-TARGET] [--arch A] [--example EXPR] [--jobs N] [--out FOLDER]
                 [--json FILE] PATH...

A kernel counts if it passes the gate, even where another kernel keeps its file from being written. With --json, a run
goes on from the results in that file; --again checks anew the kernels that have not passed.
"""

import argparse
import contextlib
import json
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path
from typing import Any

from translate import translate_file
from translate.checking import judging
from translate.compiler.convert import convert
from translate.core.diagnostics import Refusal
from translate.core.options import Options
from translate.core.results import exit_code_of

_KERNEL = {"cutile": rb"^\s*@[\w.]*\bkernel\b", "tilelang": rb"^\s*with [\w.]*Kernel\("}


def kernel_files(paths: list[Path], source: str = "cutile") -> list[Path]:
    def has_kernel(file: Path) -> bool:
        return bool(re.search(_KERNEL[source], file.read_bytes(), re.MULTILINE))

    return [
        file for path in paths for file in (sorted(filter(has_kernel, path.rglob("*.py"))) if path.is_dir() else [path])
    ]


def run(file: Path, output: Path, options: dict[str, Any], earlier: dict[str, Any]) -> dict[str, Any]:
    start, passed = time.monotonic(), [kernel for kernel in earlier.get("kernels", ()) if kernel["passed"]]
    result = translate_file(file, draft=bool(passed), output=output, overwrite=True, **options)
    if passed or (result["exit_code"] == 1 and not result["checked"]):
        verdict = judge_others(file, options, {kernel["line"] for kernel in passed})
        found = result["diagnostics"] + verdict["diagnostics"]
        result |= {"kernels": passed + verdict["kernels"], "diagnostics": found, "text": None}
        result |= {"exit_code": (code := exit_code_of(found)), "status": "refused" if code else "passed_in_parts"}
    return result | {"seconds": round(time.monotonic() - start, 1)}


def judge_others(file: Path, options: dict[str, Any], lines: set[int]) -> dict[str, Any]:
    """The verdict on the kernels that translate, but for those defined on these lines."""
    with contextlib.suppress(Refusal):
        draft = convert(
            file, options["source"], options["target"], arch=options["arch"], absolute_imports=True, partial=True
        )
        if kernels := [each for each in draft.kernels if each.location.line not in lines]:
            return judging.judge(file, replace(draft, kernels=kernels), Options(**options))
    return {"kernels": [], "diagnostics": []}


def report(result: dict[str, Any]) -> None:
    kernels = result["kernels"]
    speeds = " ".join(f"{kernel['timing']['speed']:.2f}x" if kernel["timing"] else "-" for kernel in kernels)
    counts = [sum(kernel[key] for kernel in kernels) for key in ("cases", "gpu_cases", "simulator_disagreements")]
    cases = "{} cases, {} on the GPU, {} unlike a simulator".format(*counts)
    cases = f"{sum(kernel['passed'] for kernel in kernels)} of {len(kernels)} kernels, {cases}"
    print(
        f"{result['status']:15} {Path(result['source']).name:34} {result['seconds']:6} s  {cases}  {speeds}", flush=True
    )
    for entry in result["diagnostics"]:
        if entry["severity"] == "error":
            print(f"    {entry['code']} line {entry['line']}: {entry['message'][:1800]}", flush=True)


def saved(log: Path | None) -> dict[str, dict[str, Any]]:
    """The latest result of each file."""
    lines = log.read_text().splitlines() if log and log.is_file() else []
    return {result["source"]: result for result in map(json.loads, lines)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--direction", default="cutile-to-triton")
    parser.add_argument("--arch")
    parser.add_argument("--example", action="append", default=[])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--min-speed", type=float, default=0.8)
    parser.add_argument("--out", type=Path, help="keep the translations here")
    parser.add_argument("--json", type=Path, help="append each full result to this file")
    parser.add_argument("--again", action="store_true")
    args = parser.parse_args()
    source, _, target = args.direction.partition("-to-")
    files, results = kernel_files(args.paths, source), saved(args.json)
    done = {name for name, result in results.items() if not (args.again and result["exit_code"])}
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(args.jobs) as pool:
        folder = args.out or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        options = {"source": source, "target": target, "examples": args.example, "min_speed": args.min_speed}
        options["arch"] = args.arch
        pending = (file for file in files if str(file) not in done)
        futures = [pool.submit(run, file, folder / file.name, options, results.get(str(file), {})) for file in pending]
        for future in as_completed(futures):
            result = results[future.result()["source"]] = future.result()
            report(result)
            if args.json:
                with args.json.open("a") as log:
                    print(json.dumps(result), file=log)
    own = [results[str(file)] for file in files]
    passed = sum(kernel["passed"] for result in own for kernel in result["kernels"])
    print(f"{sum(result['exit_code'] == 0 for result in own)} of {len(files)} files and {passed} kernels pass")


if __name__ == "__main__":
    main()
