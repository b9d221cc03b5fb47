"""Migrates a folder, and measures that: what passes, time and memory, an unchanged rerun, and `analyze` at two sizes.

Usage: migration.py FOLDER OUTPUT [--only analyze|migrate] [-- OPTION...]

The options go to `translate cutile-to-triton`. Memory is the peak of all the command's processes together, with the
pages that they share counted once.
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

COPIES = 10


def measured(title: str, *args: object) -> dict[str, Any]:
    start, peak = time.monotonic(), 0
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen([sys.executable, "-m", "translate", *map(str, args), "--json"], stdout=log)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(each.memory_full_info().pss for each in (process, *process.children(True))))
            with contextlib.suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(1)
        log.seek(0)
        result = json.load(log)
    print(f"{title}: {time.monotonic() - start:.1f} s, {peak / 2**20:.0f} MB; {result['totals']}", flush=True)
    return result


def analyze(folder: Path) -> None:
    measured("analyze", "analyze", folder)
    with tempfile.TemporaryDirectory() as copies:
        for number in range(COPIES):
            shutil.copytree(folder, Path(copies, f"copy{number}"))
        measured(f"analyze of {COPIES} copies", "analyze", copies)


def migrate(folder: Path, output: Path, options: list[str]) -> None:
    command = ["cutile-to-triton", folder, "-o", output, *options]
    result = measured("migration" + " (resumed)" * output.exists(), *command)
    for holder in (*result["files"], result):
        for each in (each for each in holder["diagnostics"] if each["severity"] == "error"):
            print(f"  {each['code']} {each['file']}:{each['line']}: {' '.join(each['message'].split())[:400]}")
    kernels = [kernel for file in result["files"] for kernel in file["kernels"]]
    counts = (
        sum(each[key] for each in kernels) for key in ("cases", "example_cases", "gpu_cases", "simulator_disagreements")
    )
    print("  {} cases; {} real launches; {} on the GPU; {} unlike a simulator".format(*counts))
    print(f"  import check: {result['import_check']}")
    measured("unchanged rerun", *command)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--only", choices=("analyze", "migrate"))
    parser.add_argument("options", nargs="*")
    args = parser.parse_intermixed_args()
    print(f"{len(os.sched_getaffinity(0))} cores")
    if args.only != "analyze":
        migrate(args.folder, args.output, args.options)
    if args.only != "migrate":
        analyze(args.folder)


if __name__ == "__main__":
    main()
