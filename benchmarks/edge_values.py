"""Runs every op, and its translations, on edge values: in every dtype and in all directions between kernels.

Usage: edge_values.py [--shard I/N] [--simulate] [--source S] [--target T] [--family F] [--dtype D] [--match TEXT]

The probes are in tests/support/probes.py. It fails at once if an op of rules/ops.toml or a source's math name has none.
Each runs on all pairs of 32 edge values and on 1024 seeded ones, once with its dtype named in the file and once with
the dtype left to the caller. Integers and exact ops are compared by their bits, and functions within a few units of the
last place. A difference that no rule of tests/support/probing.py explains is printed, and so is a translation that does
not run. Either makes the exit status 1.

It needs a GPU, and about 50 minutes of one core. --simulate uses the gate's simulators, which stop before the
vendors' optimisers and take every function as exact.
"""

import argparse
import collections
import itertools
import os
import re
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

import probes
import probing

# The target's compiler rejects these, as docs/output.md says.
LACKING = {("tilelang", "atomic_add", "uint64")}


class Sweep:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder = args, folder
        self.explained: collections.Counter[str] = collections.Counter()
        self.counts: collections.Counter[str] = collections.Counter()
        self.retries = 0

    def check(self, kernel: probing.Kernel) -> None:
        targets = [each for each in probing.TARGETS[kernel.source] if self.args.target in (None, each)]
        start, self.retries = time.monotonic(), self.args.retries
        self.run_source(kernel, targets)
        seconds = time.monotonic() - start
        print(f"done {kernel.source} {kernel}: {len(kernel.probes)} probes, {seconds:.0f} s", flush=True)

    def run_source(self, kernel: probing.Kernel, targets: list[str]) -> None:
        try:
            want = None if self.args.simulate else probing.on_gpu(kernel, self.folder)
        except Exception as error:  # compilers raise every kind
            for half in self.halves(kernel, kernel.source, f"{kernel.source} itself", error):
                self.run_source(replace(kernel, probes=kernel.probes[half]), targets)
            return
        for target in targets:
            kept = tuple(probe for probe in kernel.probes if (target, probe.op, kernel.dtype) not in LACKING)
            self.counts["the target lacks"] += len(kernel.probes) - len(kept)
            if kept == kernel.probes:
                self.compare(kernel, target, want)
            elif kept:
                self.run_source(replace(kernel, probes=kept), [target])

    def compare(self, kernel: probing.Kernel, target: str, want: Any) -> None:
        direction = f"{kernel.source}-to-{target}"
        try:
            if self.args.simulate:
                want, got = probing.in_workers(kernel, self.folder, target)
            else:
                got = probing.on_gpu(kernel, self.folder, target)
        except Exception as error:
            for half in self.halves(kernel, target, direction, error):
                self.compare(
                    replace(kernel, probes=kernel.probes[half]), target, want and [rows[half] for rows in want]
                )
            return
        self.counts["compared"] += len(kernel.probes)
        for line in probing.differences(kernel, target, want, got, self.explained, self.args.show):
            self.counts["differ"] += 1
            print(f"DIFFERS {direction} {kernel}: {line}", flush=True)

    def halves(self, kernel: probing.Kernel, language: str, who: str, error: Exception) -> list[slice]:
        """The parts of a failed kernel to try next, on the way to the probe at fault."""
        middle = len(kernel.probes) // 2
        if middle and self.retries > 0:
            self.retries -= 12 if language == "tilelang" else 1  # which is slow to compile
            return [slice(middle), slice(middle, None)]
        self.counts["did not run"] += len(kernel.probes)
        which = kernel.probes[0].text + (f" and {len(kernel.probes) - 1} more" if middle else "")
        print(f"FAILS {who} {kernel}: {which}: {reason(error)}", flush=True)
        return []


def reason(error: BaseException) -> str:
    """The compiler's own complaints, or else the end of the innermost message."""
    while error.__cause__:
        error = error.__cause__
    complaints = list(dict.fromkeys(re.findall(r"\berror: .*(?:\n.*)?", str(error))))
    return " ".join(f"{type(error).__name__}: {' '.join(complaints)[:900] or str(error)[-400:]}".split())


def kernels(args: argparse.Namespace) -> list[probing.Kernel]:
    forms = {None: (False, True), "open": (False,), "fixed": (True,)}[args.form]
    found = []
    for source, families in probes.FAMILIES.items():
        for family, dtype in itertools.product(families, args.dtype or probes.ALL):
            both = [probing.Kernel.of(source, family, dtype, is_fixed, args.match) for is_fixed in forms]
            if args.source in (None, source) and args.family in (None, family) and both[-1].probes:
                found.append([kernel for kernel in both if kernel.probes])
    index, count = map(int, args.shard.split("/"))
    return [kernel for forms in found[index::count] for kernel in forms]  # both forms share TileLang's cache


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shard", default="0/1")
    parser.add_argument("--simulate", action="store_true")
    parser.add_argument("--source", choices=list(probes.FAMILIES))
    parser.add_argument("--target", choices=["triton", "cutile", "tilelang"])
    parser.add_argument("--family", choices=list(probes.FAMILIES["cutile"]))
    parser.add_argument("--dtype", choices=probes.ALL, action="append")
    parser.add_argument("--form", choices=["open", "fixed"], help="whether the file names the dtype")
    parser.add_argument("--match", default="", help="a pattern for the probes' text")
    parser.add_argument("--show", type=int, default=4, help="examples of each difference")
    parser.add_argument("--retries", type=int, default=24, help="how often a kernel that fails is halved")
    args = parser.parse_args()
    if missing := probes.unprobed():
        sys.exit(f"no probe has: {', '.join(missing)}")
    os.environ["DISABLE_AUTOTUNE"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        sweep = Sweep(args, Path(folder))
        for kernel in kernels(args):
            sweep.check(kernel)
    print("probes:", dict(sweep.counts), "explained lanes:", dict(+sweep.explained), flush=True)
    sys.exit(bool(sweep.counts["differ"] or sweep.counts["did not run"]))


if __name__ == "__main__":
    main()
