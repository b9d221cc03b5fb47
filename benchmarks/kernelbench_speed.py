"""Times KernelBench's problems at full size on a GPU: eager torch, torch.compile and our drafts, all with TF32.

Usage: kernelbench_speed.py [--ways WAY,...] [--every N] [--at-once N] [--warm-up SECONDS] [--drafts FOLDER] LEVEL...

A way is `compile` or a target. Each problem has a process of its own. A group compiles at once, and is then timed one
after another, with the GPU otherwise idle.
"""

import argparse
import contextlib
import importlib.util
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ |= {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1", "PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
os.environ["TILE_TRANSLATE_STRICT"] = "1"  # a fallback would time torch

import torch
from kernelbench import label, problems

import translate
from translate.gate import timing

_LARGE_BYTES, _LARGE_AT_ONCE = 2**30, 3
_FORKS = multiprocessing.get_context("fork")


def load(file: Path) -> Any:
    spec = importlib.util.spec_from_file_location(f"problem_{file.stem}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def made(module: Any) -> Any:
    torch.manual_seed(0)
    with torch.device("cuda"):
        return module.Model(*module.get_init_inputs())


def inputs_of(module: Any, device: str = "cuda") -> list[Any]:
    torch.manual_seed(1)
    with torch.device(device):
        return list(module.get_inputs())


def sample(result: torch.Tensor) -> torch.Tensor:
    return result.reshape(-1)[:: result.numel() // 2**18 | 1].double()


def forget_winners(module: Any) -> None:
    """It tuned on a busy GPU."""
    module.recall = lambda key: {}
    for table in ("PLANS", "FAMILIES"):
        getattr(module, table, {}).clear()
    for kernel in vars(module).values():
        if type(kernel).__name__ == "Autotuner":
            kernel.cache.clear()


def serve(file: Path, drafts: dict[str, Path | None], connection: Any, room: Any) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
    torch.set_grad_enabled(False)
    source, row = load(file), dict[str, Any]()
    modules = {way: load(path) for way, path in drafts.items() if path}
    models = {"eager": made(source), **{way: made(module) for way, module in modules.items()}}
    models |= {"compile": torch.compile(models["eager"])} if "compile" in drafts else {}
    is_large = sum(getattr(each, "nbytes", 0) for each in inputs_of(source, "meta")) >= _LARGE_BYTES
    with room if is_large else contextlib.nullcontext():
        inputs = inputs_of(source)
        for model in models.values():
            with contextlib.suppress(Exception):  # it is tried again, and reported then
                model(*inputs)
        del inputs
        torch.cuda.empty_cache()
    connection.send("ready")
    connection.recv()
    for module in modules.values():
        forget_winners(module)
    inputs = inputs_of(source)
    expected = sample(models["eager"](*inputs))
    for way, model in models.items():
        try:
            found = sample(model(*inputs))
            row[f"{way} error"] = float(f"{(found - expected).abs().max() / expected.abs().max().clamp(1e-30):.1e}")
            row[way] = round(statistics.median(timing.measure(lambda model=model: model(*inputs), (), 5)[0]))  # type: ignore[misc]
        except Exception as error:
            row[f"{way} failure"] = repr(error)[:300]
    connection.send(row)


def timed(group: dict[Path, dict[str, Path | None]], warm_up: float) -> Iterator[dict[str, Any]]:
    """A row for each problem. They compile side by side, and are timed alone."""
    room, children, deadline = _FORKS.Semaphore(_LARGE_AT_ONCE), [], time.monotonic() + warm_up
    for file, drafts in group.items():
        ours, theirs = _FORKS.Pipe()
        process = _FORKS.Process(target=serve, args=(file, drafts, theirs, room))
        process.start()
        theirs.close()
        children.append((file, process, ours))
    for _, process, connection in children:
        if not connection.poll(max(deadline - time.monotonic(), 0)):
            process.kill()
    for file, process, connection in children:
        row = {"problem": label(file), "convolution": "nn.Conv" in file.read_text()}
        try:
            connection.send(connection.recv())
            row |= connection.recv()
        except (EOFError, OSError):
            row["failure"] = "its process ended, or compiled for too long"
        process.kill()
        process.join()
        yield row


def draft(file: Path, target: str, folder: str) -> Path | None:
    if (path := Path(folder, f"{target}_{label(file).replace('/', '_')}.py")).exists():
        return path
    result = translate.translate_file(file, source="torch", target=target, draft=True, precision="tf32")
    if result["exit_code"]:
        print(label(file), target, result["diagnostics"][0]["message"][:300], flush=True)
        return None
    path.write_text(result["text"])
    return path


def summarize(rows: list[dict[str, Any]], ways: list[str]) -> None:
    for has_convolution in (False, True):
        some = [row for row in rows if row["convolution"] == has_convolution]
        for way, other in ((a, b) for a in ways for b in ("eager", "compile", "triton") if a != b):
            if ratios := [row[other] / row[way] for row in some if way in row and other in row]:
                which = f"{len(ratios)} of {len(some)} {'with' if has_convolution else 'without'} convolution"
                print(f"{way}: {statistics.geometric_mean(ratios):.2f}x of {other} on {which}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--ways", default="compile,triton")
    parser.add_argument("--every", type=int, default=5)
    parser.add_argument("--at-once", type=int, default=14, help="how many problems share the card while they compile")
    parser.add_argument("--warm-up", type=float, default=1800, help="problems that take longer to compile are dropped")
    parser.add_argument("--drafts", help="a folder to keep drafts in, which a machine with no GPU can fill")
    args = parser.parse_args()
    ways, files, rows = args.ways.split(","), problems(args.folders, args.every), []
    importlib.import_module("torch._inductor.compile_fx")
    with contextlib.nullcontext(args.drafts) if args.drafts else tempfile.TemporaryDirectory() as folder:
        with _FORKS.Pool() as pool:
            tasks = [(file, way, folder) for file in files for way in ways if way != "compile"]
            paths = dict(zip(tasks, pool.starmap(draft, tasks, chunksize=1), strict=True))
        drafts = {file: {way: paths.get((file, way, folder)) for way in ways} for file in files}
        for first in range(0, len(files), args.at_once):
            group = {file: drafts[file] for file in files[first : first + args.at_once]}
            for file, row in zip(group, list(timed(group, args.warm_up)), strict=True):
                if any(key.endswith("failure") for key in row):  # the others may have taken the card's memory
                    (row,) = timed({file: drafts[file]}, args.warm_up)
                rows.append(row)
                print(json.dumps(row), flush=True)
    summarize(rows, ways)


if __name__ == "__main__":
    main()
