"""Times checks with empty caches, through the command line, under this checkout and beside it under another.

Usage: gate_time.py [--beside CHECKOUT] [--rounds N] DIRECTION:FILE...

The checkouts take turns, and each figure is the least of its rounds. CPU time counts every process that a check starts,
so it holds on a busy machine, where the wall clock does not.
"""

import argparse
import ctypes
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_SET_CHILD_SUBREAPER = 36


@dataclass
class Timed:
    wall: float
    cpu: float
    verdict: str


def cpu_of_children() -> float:
    """Waits for all that are left, since only then do they count."""
    while True:
        try:
            os.wait()
        except ChildProcessError:
            usage = resource.getrusage(resource.RUSAGE_CHILDREN)
            return usage.ru_utime + usage.ru_stime


def timed(checkout: Path, direction: str, file: Path) -> Timed:
    with tempfile.TemporaryDirectory(prefix="gate-time-") as folder:
        environment = os.environ | {"PYTHONPATH": str(checkout), "XDG_CACHE_HOME": f"{folder}/cache"}
        command = [sys.executable, "-m", "translate", direction, str(file), "-o", f"{folder}/out.py", "--json"]
        cpu, began = cpu_of_children(), time.monotonic()
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        wall = time.monotonic() - began
        cpu = cpu_of_children() - cpu
    if not done.stdout:
        sys.exit(f"{' '.join(command)}\n{done.stderr}")
    result = json.loads(done.stdout)
    cases = sum(kernel["cases"] for kernel in result["kernels"])
    return Timed(wall, cpu, f"{result['status']}, {cases} cases")


def least(rounds: list[Timed]) -> Timed:
    return Timed(min(each.wall for each in rounds), min(each.cpu for each in rounds), rounds[0].verdict)


def show(name: str, figures: list[Timed]) -> None:
    columns = [f"{each.wall:6.1f} s {each.cpu:6.1f} s CPU  {each.verdict:26}" for each in figures]
    if len(figures) == 2:
        ours, theirs = figures
        columns.append(f"{ours.wall / theirs.wall:.2f}x  {ours.cpu / theirs.cpu:.2f}x CPU")
    print(f"{name:48}", " | ".join(columns), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="+", metavar="DIRECTION:FILE")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    checkouts = [ROOT, *([options.beside.resolve()] if options.beside else [])]
    # The workers outlive the command by a moment. This makes them our children then.
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1)
    rows = []
    for check in options.checks:
        direction, _, name = check.partition(":")
        file = Path(name).resolve()
        rounds = [[timed(checkout, direction, file) for checkout in checkouts] for _ in range(options.rounds)]
        rows.append([least(list(of_one)) for of_one in zip(*rounds, strict=True)])
        show(f"{direction} {file.name}", rows[-1])
    columns = zip(*rows, strict=True)
    show("all", [Timed(sum(row.wall for row in each), sum(row.cpu for row in each), "") for each in columns])


if __name__ == "__main__":
    main()
