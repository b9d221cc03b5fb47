"""Times layers on a GPU: device time, time in a loop and peak memory, beside torch's own ways and the roofline.

A side is eager, compile, max-autotune, flex, or a target. A target may be followed by `+library`, or by a schedule, as
in `triton+fuse=false`. Each layer has a process of its own. They compile side by side, and are timed in turn.
With --drafts and no GPU, it only fills that folder.
"""

import argparse
import contextlib
import importlib
import json
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ |= {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1", "PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
os.environ["TILE_TRANSLATE_STRICT"] = "1"  # a fallback would time torch
sys.path.append(str(Path(__file__).parents[1]))

import measuring
import models
import tables
import torch
from cases import CASES, as_step, built, example
from flex import FLEX
from kernelbench_speed import forget_winners, load

from translate.compiler.convert import convert
from translate.compiler.ir.schedule import Schedule
from translate.core.diagnostics import Refusal

_OF_TORCH = ("eager", "compile", "max-autotune", "flex")
_FORKS = multiprocessing.get_context("fork")


def draft(name: str, side: str, folder: Path) -> None:
    target, *options = side.split("+")
    pairs = (each.split("=") for each in options if each != "library")
    schedule = {key: json.loads(text) if text.isdigit() or text in ("true", "false") else text for key, text in pairs}
    case = CASES[name]
    settings: dict[str, Any] = {"backward": case.has_gradients, "library_calls": "library" in options}
    try:
        found = convert(
            Path(models.__file__), "torch", target, examples=[example(case)], schedule=Schedule(schedule), **settings
        )
        (folder / f"{name}_{side}.py").write_text(found.text)
    except Refusal as refusal:
        print(name, side, refusal, flush=True)


class Layer:
    """All sides of one layer, in its own process."""

    def __init__(self, name: str, sides: list[str], drafts: Path) -> None:
        self.name = name
        self.case = CASES[name]
        self.sides = [side for side in sides if side != "flex" or name in FLEX]
        files = {side: drafts / f"{name}_{side}.py" for side in sides if side not in _OF_TORCH}
        self.translations = {side: load(file) for side, file in files.items() if file.exists()}

    def step(self, side: str) -> measuring.Step:
        layer, inputs = built(self.case, models if side in _OF_TORCH else self.translations[side], "cuda")
        if side in ("compile", "max-autotune"):
            call = torch.compile(layer, mode=None if side == "compile" else "max-autotune-no-cudagraphs")
        else:
            call = FLEX[self.name](*inputs) if side == "flex" else layer
        return as_step(self.case, call, layer, inputs)

    def warm_up(self) -> None:
        for side in self.sides:
            with contextlib.suppress(Exception):  # it is tried again, and reported then
                if side != "eager":
                    self.step(side)()
            torch.cuda.empty_cache()
        measuring.device_times(torch.cuda.synchronize)  # the profiler's first use takes seconds
        torch.cuda.empty_cache()

    def timed(self) -> dict[str, Any]:
        expected, results = measuring.sample(self.step("eager")()), {}
        for side in self.sides:
            try:
                if side in self.translations:
                    forget_winners(self.translations[side])
                step = self.step(side)
                error = measuring.distance(measuring.sample(step()), expected)
                results[side] = measuring.measured(step) | {"error": error}
            except Exception:
                results[side] = {"failure": traceback.format_exc()[-1500:]}
            step = None
        return {"layer": self.name, "card": torch.cuda.get_device_name(), "sides": results}


def work_of(name: str) -> tuple[float, float]:
    layer, inputs = built(CASES[name], models, "meta")
    given = [*inputs, *layer.state_dict().values()]
    return measuring.work_of(as_step(CASES[name], layer, layer, inputs), given, CASES[name].seen)


def serve(name: str, args: argparse.Namespace, room: Any, connection: Any) -> None:
    with room:
        layer = Layer(name, args.sides, args.drafts)
        layer.warm_up()
    connection.send(work_of(name))
    connection.recv()
    connection.send(layer.timed())


def timed(args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    room, children, began = _FORKS.Semaphore(args.at_once), [], time.monotonic()
    for name in args.layers:
        ours, theirs = _FORKS.Pipe()
        process = _FORKS.Process(target=serve, args=(name, args, room, theirs))
        process.start()
        theirs.close()
        children.append((name, process, ours))
    for _, process, connection in children:
        if not connection.poll(max(began + args.warm_up - time.monotonic(), 0)):
            process.kill()
    print(f"compiled in {time.monotonic() - began:.0f} s", flush=True)
    limits = measuring.card_limits()
    torch.cuda.empty_cache()
    for name, process, connection in children:
        try:
            work = connection.recv()
            connection.send("start")
            yield connection.recv() | {"roofline": max(a / b for a, b in zip(work, limits, strict=True))}
        except (EOFError, OSError):
            print(f"{name}: its process ended, or compiled for too long", flush=True)
        process.kill()
        process.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("layers", nargs="*", default=list(reversed(CASES)), help=", ".join(CASES))
    parser.add_argument("--sides", type=lambda text: text.split(","), default="eager,compile,triton")
    parser.add_argument("--drafts", type=Path, help="a folder to keep drafts in")
    parser.add_argument("--at-once", type=int, default=16, help="how many layers share the card while they compile")
    parser.add_argument("--warm-up", type=float, default=1800, help="layers that take longer to compile are dropped")
    parser.add_argument("--json", type=Path, help="append each layer's results, with its kernels' times, to this file")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        args.drafts = args.drafts or Path(scratch)
        args.drafts.mkdir(parents=True, exist_ok=True)
        os.environ["TILE_TRANSLATE_TUNING_DIR"] = scratch
        wanted = [(name, side) for name in args.layers for side in args.sides if side not in _OF_TORCH]
        missing = [(*each, args.drafts) for each in wanted if not (args.drafts / "{}_{}.py".format(*each)).exists()]
        with _FORKS.Pool() as pool:
            pool.starmap(draft, missing, chunksize=1)
        if not torch.cuda.is_available():
            return
        importlib.import_module("torch._inductor.compile_fx")
        rows = []
        for row in timed(args):
            rows.append(row)
            with (args.json or Path(os.devnull)).open("a") as log:
                print(json.dumps(row), file=log)
    print(torch.cuda.get_device_name())
    tables.show(rows, args.sides)


if __name__ == "__main__":
    main()
