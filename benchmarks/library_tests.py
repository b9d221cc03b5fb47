"""Runs TileGym's own op tests on the GPU, against a detached migration with cuTile blocked.

Usage: library_tests.py CHECKOUT SOURCE MIGRATED [--per-function N] [--jobs N] [--seconds N] [--json FILE]

CHECKOUT is NVIDIA's TileGym repository. SOURCE and MIGRATED are the folders that hold the two `tilegym` packages.
Fallbacks are off. A test counts only if it passes and launches a translated kernel. Each other test, a skipped one too,
is then run on the source, and is a failure if it passes there and launches a kernel.

This file is also the pytest plugin that picks the tests and watches their launches.
"""

import argparse
import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

SETTINGS = json.loads(os.environ.get("LIBRARY_TESTS", "{}"))
launched: set[str] = set()


def pytest_configure() -> None:
    sys.modules["transformers"] = None  # optional, and slow to import
    if SETTINGS["is_source"]:
        import cuda.tile as owner
    else:
        sys.modules["cuda.tile"] = None
        import tilegym.triton_support as owner
    launch = owner.launch

    def watched(stream: Any, grid: Any, kernel: Any, arguments: Any) -> None:
        launch(stream, grid, kernel, arguments)
        function = kernel._pyfunc
        launched.add(f"{function.__module__}:{function.__name__}")

    owner.launch = watched


def pytest_collection_modifyitems(items: list[Any]) -> None:
    """Takes turns among the test functions, so that a run that is cut short has tried them all."""
    chosen = [item for item in items if "test_op" in item.name and "cutile" in item.name]
    random.Random(0).shuffle(chosen)
    seen, ranked = Counter[str](), []
    for item in (item for item in chosen if not SETTINGS["only"] or item.nodeid in SETTINGS["only"]):
        seen[function := item.nodeid.partition("[")[0]] += 1
        if seen[function] <= SETTINGS["per_function"]:
            ranked.append((seen[function], item))
    items[:] = [item for _, item in sorted(ranked, key=lambda pair: pair[0])]


def pytest_runtest_makereport(item: Any, call: Any) -> None:
    if call.when == "call" or (call.when == "setup" and call.excinfo):
        problem = call.excinfo.exconly()[:1200] if call.excinfo else ""
        with open(SETTINGS["log"], "a") as log:
            log.write(json.dumps({"test": item.nodeid, "problem": problem, "kernels": sorted(launched)}) + "\n")
        launched.clear()


def run(args: argparse.Namespace, is_source: bool, only: list[str], seconds: float) -> list[dict[str, Any]]:
    with tempfile.NamedTemporaryFile("r") as log:
        settings = {"is_source": is_source, "only": only, "per_function": args.per_function, "log": log.name}
        path = [(args.source if is_source else args.migrated).resolve(), Path(__file__).resolve().parent]
        environment = {"LIBRARY_TESTS": json.dumps(settings), "DISABLE_FALLBACK": "1", "OMP_NUM_THREADS": "1"}
        environment["PYTHONPATH"] = os.pathsep.join([*map(str, path), os.environ.get("PYTHONPATH", "")])
        command = ["timeout", "-k", "3", str(seconds), sys.executable, "-m", "pytest", "tests/ops", "tests/suites"]
        command += ["-p", Path(__file__).stem, "-p", "no:cacheprovider", "-n", str(args.jobs), "--maxschedchunk", "1"]
        command += ["-q", "--tb=no", "--continue-on-collection-errors"]
        done = subprocess.run(command, cwd=args.checkout, env=os.environ | environment, capture_output=True, text=True)
        ending = "cut short" if done.returncode == 124 else (done.stdout or done.stderr).strip().rpartition("\n")[2]
        print("source:" if is_source else "migrated:", ending, flush=True)
        return [json.loads(line) for line in log]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("checkout", "source", "migrated"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--per-function", type=int, default=10**6, help="run at most so many cases of a test")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, nargs=2, default=(3600, 3600), help="limits for the two runs")
    parser.add_argument("--json", type=Path, help="keep each test's result and kernels here")
    args = parser.parse_args()
    ours = {entry["test"]: entry for entry in run(args, False, [], args.seconds[0])}
    passed = [entry for entry in ours.values() if entry["kernels"] and not entry["problem"]]
    others = [test for test, entry in ours.items() if entry not in passed]
    theirs = {entry["test"]: entry for entry in run(args, True, others, args.seconds[1])} if others else {}
    with contextlib.suppress(AttributeError):
        args.json.write_text(json.dumps({"migrated": ours, "source": theirs}))
    tally = Counter[str]()
    for test in others:
        if test in theirs and (theirs[test]["problem"] or not theirs[test]["kernels"]):
            tally["skip, fail or launch nothing on the source too"] += 1
        elif "was not translated" in ours[test]["problem"]:
            tally["need a refused file"] += 1
        else:
            tally[verdict := "FAIL" if test in theirs else "FAIL, and did not get to run on the source"] += 1
            print(f"{verdict}: {test}: {' '.join(ours[test]['problem'].split())[:200] or 'it launched nothing'}")
    kernels = {kernel for entry in passed for kernel in entry["kernels"]}
    files = {kernel.partition(":")[0] for kernel in kernels}
    print(f"{len(passed)} of {len(ours)} tests pass, and launch {len(kernels)} kernels of {len(files)} files")
    print("; ".join(f"{count} {verdict}" for verdict, count in tally.items()))


if __name__ == "__main__":
    main()
