"""Runs flash-linear-attention's own tests on the GPU, on its package and on a migration of it, and compares them.

Usage: fla_tests.py CHECKOUT [MIGRATED] [--migrate TARGET] [--op NAME] [--cases N] [--jobs N] [--seconds N]
                    [--json FILE]

CHECKOUT is the repository fla-org/flash-linear-attention, at 0.5.2. MIGRATED is a folder that holds a migrated `fla`.
With --migrate it is made first, on the CPU, of the files whose kernels the tests launch. With --json, the original's
results are taken from that file if it has them.

Each test function runs in a process of its own, on a few of its smaller cases. On both sides a tuner takes its first
configuration, and the library's hand-written TileLang kernels are off.

This file is also the pytest plugin that picks the cases and watches their launches.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

OPS = {  # the slowest first
    "gated delta rule": ("ops/test_gdn.py", "test_chunk", "test_chunk_varlen", "test_fused_recurrent"),
    "GLA": ("ops/test_gla.py", "test_chunk", "test_chunk_varlen", "test_fused_recurrent"),
    "delta rule": ("ops/test_delta.py", "test_chunk"),
    "simple GLA": ("ops/test_simple_gla.py", "test_chunk"),
    "HGRN": ("ops/test_hgrn.py", "test_chunk", "test_fused_recurrent_varlen"),
    "layer and RMS norm": ("modules/test_layernorm.py", "test_layernorm", "test_rmsnorm"),
    "gated norm": ("modules/test_layernorm_gated.py", "test_layernorm_gated", "test_rmsnorm_gated"),
    "L2 norm": ("modules/test_l2norm.py", "test_l2norm"),
    "rotary": ("modules/test_rotary.py", "test_rotary", "test_rotary_varlen"),
    "cross entropy": ("modules/test_cross_entropy.py", "test_fused_cross_entropy"),
}
SETTINGS = json.loads(os.environ.get("FLA_TESTS", "{}"))
VARIABLES = {"DISABLE_AUTOTUNE": "1", "FLA_DISABLE_BACKEND_DISPATCH": "1", "FLA_CACHE_RESULTS": "0"}
VARIABLES |= {"FLA_CACHE_MODE": "disabled", "OMP_NUM_THREADS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
Results = dict[str, dict[str, Any]]  # by test
launched: dict[str, set[str]] = {"triton": set(), "translated": set()}


def pytest_configure() -> None:
    import torch
    import triton

    # The tests take one reference from transformers, which is slow to import.
    sys.modules.update({"transformers": None, "fla.layers": None, "fla.models": None})
    sys.modules["transformers.models.llama.modeling_llama"] = SimpleNamespace(LlamaRMSNorm=torch.nn.RMSNorm)
    triton.runtime.Autotuner._bench = lambda *args, **kwargs: [1.0] * 3
    watch(triton.JITFunction, "run", launched["triton"])


def watch(kind: type, method: str, seen: set[str]) -> None:
    real = getattr(kind, method)

    def watched(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        seen.add(f"{kernel.fn.__module__}:{kernel.fn.__name__}")
        return real(kernel, *args, **kwargs)

    setattr(kind, method, watched)


def size_of(item: Any) -> int:
    values = [each[-1] if isinstance(each, list) and each else each for each in item.callspec.params.values()]
    return math.prod(max(each, 1) for each in values if type(each) is int)


def pytest_collection_modifyitems(items: list[Any]) -> None:
    """The very smallest case is often a single chunk, so it takes every other one from the second on."""
    items[:] = sorted(items, key=size_of)[len(items) > 1 :: 2][: SETTINGS["cases"]]
    modules = [module for name, module in sys.modules.items() if module and name.startswith("fla.")]
    assert all(Path(each.__file__).is_relative_to(Path.cwd()) for each in modules if each.__file__)
    for kind in {vars(module)["KernelLauncher"] for module in modules if "KernelLauncher" in vars(module)}:
        watch(kind, "launch", launched["translated"])
    # It refuses to launch one kernel that some versions of Triton miscompile on Hopper. The tests can judge that.
    if module := sys.modules.get("fla.ops.common.chunk_o"):
        module.TRITON_ABOVE_3_7_1 = True


def pytest_runtest_makereport(item: Any, call: Any) -> None:
    if call.when == "call" or (call.when == "setup" and call.excinfo):
        problem = str(call.excinfo.getrepr(style="short"))[-2500:] if call.excinfo else ""
        entry = {"test": item.nodeid, "problem": problem, "seconds": round(call.duration, 1)}
        with open(SETTINGS["log"], "a") as log:
            print(json.dumps(entry | {kind: sorted(names) for kind, names in launched.items()}), file=log)
        for names in launched.values():
            names.clear()


def run_function(args: argparse.Namespace, home: Path, op: str, function: str) -> list[dict[str, Any]]:
    test = f"tests/{OPS[op][0]}::{function}"
    with tempfile.NamedTemporaryFile("r") as log:
        path = os.pathsep.join([str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH", "")])
        variables = VARIABLES | {"FLA_TESTS": json.dumps({"cases": args.cases, "log": log.name}), "PYTHONPATH": path}
        command = ["timeout", "-k", "3", str(args.seconds), sys.executable, "-B", "-m", "pytest"]
        command += [str(args.checkout.resolve() / test), "-p", Path(__file__).stem, "-p", "no:cacheprovider"]
        command += ["-o", "pythonpath=", "-o", "log_cli=false", "-q", "--tb=short"]
        done = subprocess.run(command, cwd=home, env=os.environ | variables, capture_output=True, text=True)
        entries = [json.loads(line) for line in log]
    if not entries:
        problem = "it was cut short" if done.returncode == 124 else (done.stdout + done.stderr)[-2500:]
        entries = [{"test": test, "problem": problem, "triton": [], "translated": []}]
    return [entry | {"op": op} for entry in entries]


def run(args: argparse.Namespace, home: Path, ops: list[str]) -> Results:
    """`home` is the folder that holds the package."""
    functions = [(op, function) for op in ops for function in OPS[op][1:]]
    with ThreadPoolExecutor(args.jobs) as pool:
        found = pool.map(lambda each: run_function(args, home, *each), functions)
        return {entry["test"].rpartition("tests/")[2]: entry for entries in found for entry in entries}


def migrate(args: argparse.Namespace, original: Results) -> None:
    modules = {kernel.partition(":")[0] for entry in original.values() for kernel in entry["triton"]}
    command = [sys.executable, "-m", "translate", f"triton-to-{args.migrate}", str(args.checkout / "fla")]
    command += ["-o", str(args.migrated / "fla"), "--jobs", str(args.jobs)]
    command += [f"--include={module.removeprefix('fla.').replace('.', '/')}.py" for module in sorted(modules)]
    subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=False)


def report(original: Results, migrated: Results, ops: list[str]) -> None:
    print(f"{'op':20} {'cases':>5} {'original':>9} {'migrated':>9}  kernels launched: translated, still in Triton")
    for op in ops:
        theirs, ours = ([each for each in side.values() if each["op"] == op] for side in (original, migrated))
        passed = [sum(not each["problem"] for each in side) for side in (theirs, ours)]
        translated, left = ({kernel for each in ours for kernel in each[kind]} for kind in ("translated", "triton"))
        names = ", ".join(sorted(kernel.partition(":")[2] for kernel in left))
        print(f"{op:20} {len(theirs):5} {passed[0]:9} {passed[1]:9}  {len(translated)}, {len(left)} {names}")
    wanted = [test for test, entry in original.items() if entry["op"] in ops and not entry["problem"]]
    for side, results in (("original", original), ("migrated", migrated)):
        for test, entry in results.items():
            if entry["problem"] and entry["op"] in ops:
                print(f"fails on the {side}: {test}\n    {' '.join(entry['problem'].split())[-500:]}")
    kept = [test for test in wanted if test in migrated and not migrated[test]["problem"]]
    kept = [test for test in kept if migrated[test]["translated"]]  # else it shows nothing of the migration
    whole = sum(not migrated[test]["triton"] for test in kept)
    print(f"{len(wanted)} cases pass on the original; {len(kept)} of them on translated kernels, {whole} on no others.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("migrated", type=Path, nargs="?")
    parser.add_argument("--migrate", choices=("cutile", "tilelang", "triton"))
    parser.add_argument("--op", action="append", choices=OPS, help="run only these")
    parser.add_argument("--cases", type=int, default=1, help="of each test function")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=900, help="the limit for one test function; 0 runs none")
    parser.add_argument("--json", type=Path, help="keep each test's result and kernels here")
    args = parser.parse_args()
    ops = args.op or list(OPS)
    original = json.loads(args.json.read_text())["original"] if args.json and args.json.is_file() else {}
    original |= run(args, args.checkout, [op for op in ops if all(each["op"] != op for each in original.values())])
    if args.migrate and args.migrated:
        migrate(args, original)
    migrated = run(args, args.migrated, ops) if args.migrated and args.seconds else {}
    if args.json:
        args.json.write_text(json.dumps({"original": original, "migrated": migrated}))
    report(original, migrated, ops)


if __name__ == "__main__":
    main()
