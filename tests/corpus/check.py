"""Judge case files, original or translated, against the torch reference that each one carries.

Usage: check.py [--jobs N] [--target LANGUAGE] FILE...

A case defines run(*inputs), reference(*inputs) and cases(device). With a GPU any language runs.
Without one only Triton files run, under Triton's interpreter. Nothing here uses the translator.
With --target, a file must hold a kernel in that language, and cannot import the other toolkits or the translator.
"""

import argparse
import importlib.util
import multiprocessing
import os
import re
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIMEOUT = 300
TOLERANCE = {"float64": 1e-10, "float32": 1e-4, "float16": 4e-3, "bfloat16": 2e-2}
KERNEL = {"triton": rb"@triton\w*\.jit", "cutile": rb"@\w+\.kernel", "tilelang": rb"with \w+\.Kernel\("}
TOOLKIT = {"cutile": "cuda.tile", "tilelang": "tilelang", "translator": "translate"}  # torch itself may import Triton


def as_tuple(value):
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)


def compare(got, want, tolerance):
    import torch

    assert got.shape == want.shape, f"the shape is {got.shape}, and not {want.shape}"
    assert got.dtype == want.dtype, f"the dtype is {got.dtype}, and not {want.dtype}"
    if not want.is_floating_point():
        assert torch.equal(got, want), f"{int((got != want).sum())} of {want.numel()} elements differ"
        return
    limit = tolerance or TOLERANCE.get(str(want.dtype).removeprefix("torch."), 0.13)
    got, want = got.detach().double(), want.detach().double()
    scale = float(want.nan_to_num(0, 0, 0).abs().max()) if want.numel() else 0.0
    torch.testing.assert_close(got, want, rtol=0, atol=limit * scale, equal_nan=True)


def check(path, target):
    import torch

    if target:
        assert re.search(KERNEL[target], path.read_bytes()), f"no {target} kernel in the file"
        sys.modules.update({module: None for name, module in TOOLKIT.items() if name != target})
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu":
        importlib.import_module("cpu")
    torch.backends.cudnn.allow_tf32 = False
    sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    for mine, theirs in zip(module.cases(device), module.cases(device), strict=True):
        got, want = as_tuple(module.run(*mine)), as_tuple(module.reference(*theirs))
        for g, w in zip(got, want, strict=True):
            compare(g, w, getattr(module, "TOLERANCE", None))


def report(path, target, pipe):
    try:
        check(path, target)
    except Exception as error:
        lines = "".join(traceback.format_exception_only(error)).splitlines()
        pipe.send(" | ".join(line for line in lines if line.strip())[:400])
    else:
        pipe.send(None)


def check_in_child(path, target):
    """Returns what is wrong, or None. Children fork from a server that has torch, to save seconds."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch"])
    answers, pipe = context.Pipe(duplex=False)
    child = context.Process(target=report, args=(path.resolve(), target, pipe))
    child.start()
    pipe.close()
    try:
        return answers.recv() if answers.poll(TIMEOUT) else f"no answer in {TIMEOUT} s"
    except EOFError:
        return "its process died"
    finally:
        child.kill()
        child.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--target", choices=KERNEL)
    args = parser.parse_args()
    with ThreadPoolExecutor(args.jobs) as pool:
        verdicts = pool.map(lambda file: check_in_child(file, args.target), args.files)
        faults = [(file, why) for file, why in zip(args.files, verdicts, strict=True) if why]
    for file, why in faults:
        print(f"FAIL {file.name}: {why}")
    print(f"{len(args.files) - len(faults)} passed, {len(faults)} failed")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
