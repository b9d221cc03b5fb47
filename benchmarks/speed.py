"""Times TileGym's ops on the GPU: the tuned cuTile source, the migrated package, and a library or the memory roofline.

Usage: speed.py SOURCE MIGRATED [--ops OP...] [--json FILE]

SOURCE and MIGRATED are the folders that hold the two `tilegym` packages; make the second with --detach. An op whose
kernel was refused, or whose result differs, scores 0.5x.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from ops import OPS
from timing import REFUSED_SCORE, differs, sample, timed


def measure(name: str, is_source: bool) -> dict[str, Any]:
    torch.manual_seed(0)
    setup = OPS[name][1]()
    found = {"values": sample(setup.run())} | timed(setup.run)
    if is_source and isinstance(setup.beside, int):
        a, b = (torch.randn(setup.beside // 8, device="cuda") for _ in range(2))
        found["beside"] = "roofline", timed(lambda: torch.neg(a, out=b))["us"]
    elif is_source:
        setup.beside[1]()
        found["beside"] = setup.beside[0], timed(setup.beside[1])["us"]
    return found


def work(folder: str, is_source: bool, log: str, names: list[str]) -> None:
    """In a process of its own, since the two packages have one name. With no log, it only fills the caches."""
    sys.path.insert(0, folder)
    sys.modules["transformers"] = None  # optional, and slow to import
    if is_source:
        import cuda.tile as ct

        ct.compiler_timeout = contextlib.nullcontext  # a source that gives up on its best tiles would flatter us
    else:
        sys.modules["cuda.tile"] = None
    for name in names:
        try:
            found = measure(name, is_source) if log else OPS[name][1]().run()
        except Exception:
            found = {"error": traceback.format_exc()[-1500:]}
        if log:
            with open(log, "a") as file:
                print(json.dumps({"op": name, **found}), file=file)
        torch.cuda.empty_cache()


def start(folder: str, is_source: bool, log: str, names: list[str], seconds: float | None = None) -> None:
    command = [sys.executable, __file__, "--work", json.dumps([folder, is_source, log, names])]
    with contextlib.suppress(subprocess.TimeoutExpired), tempfile.TemporaryDirectory() as winners:
        variables = {"DISABLE_FALLBACK": "1", "TILE_TRANSLATE_TUNING_DIR": winners}  # each run searches afresh
        subprocess.run(command, env=os.environ | variables, capture_output=True, timeout=seconds)


def report(names: list[str], source: dict[str, Any], ours: dict[str, Any]) -> None:
    print(f"{torch.cuda.get_device_name()}, µs of device time\n| Op | Size | cuTile | Ours | Of cuTile | Beside |")
    scores = []
    for name in names:
        theirs, mine = (side.get(name, {"error": "its process ended"}) for side in (source, ours))
        if "error" in theirs:
            print(f"| {name} | the source fails: {theirs['error'].splitlines()[-1]} |")
            continue
        fault = mine.get("error") or ("the results differ" if differs(theirs["values"], mine["values"]) else "")
        scores.append(REFUSED_SCORE if fault else theirs["us"] / mine["us"])
        cells = [name, OPS[name][0], f"{theirs['us']:.0f}", fault.splitlines()[-1] if fault else f"{mine['us']:.0f}"]
        print(f"| {' | '.join(cells)} | {scores[-1]:.2f}x | {theirs['beside'][0]} {theirs['beside'][1]:.0f} |")
    print(f"geometric mean {statistics.geometric_mean(scores):.3f}x of {len(scores)} ops; the least {min(scores):.2f}x")


def main() -> None:
    if sys.argv[1:2] == ["--work"]:
        return work(*json.loads(sys.argv[2]))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("migrated")
    parser.add_argument("--ops", nargs="+", default=list(OPS), choices=list(OPS))
    parser.add_argument("--json", type=Path, help="keep the time of each kernel here")
    args, began = parser.parse_args(), time.monotonic()
    sides = [(args.source, True), (args.migrated, False)]
    # Fill the compilers' disk caches in parallel. The searches are then run again, with the GPU to themselves.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda job: start(*job[0], "", [job[1]], 100), [(s, n) for n in args.ops for s in sides]))
    print(f"compiled in {time.monotonic() - began:.0f} s", flush=True)
    results = []
    for side in sides:
        with tempfile.NamedTemporaryFile("r") as log:
            start(*side, log.name, args.ops)
            results.append({entry["op"]: entry for entry in map(json.loads, log)})
        if args.json:
            args.json.write_text(json.dumps(results))
    report(args.ops, *results)


if __name__ == "__main__":
    main()
