"""Times layers on a GPU: device time, time in a loop and peak memory, beside torch's own ways and the roofline.

A side is eager, compile, max-autotune, flex, helion, or a target. A target may be followed by `+library`, or by a
schedule, as in `triton+fuse=false`. `LAYER:SIDE` adds a side to one layer.
With --drafts and no GPU, it only fills that folder.
"""

import argparse
import functools
import importlib
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1]))

import turns  # isort: skip  # it sets the environment that torch reads

import measuring
import models
import tables
import torch
from cases import CASES, as_step, built, example

from translate.compiler.convert import convert
from translate.compiler.ir.schedule import Schedule
from translate.core.diagnostics import Refusal

_MODES = {"compile": None, "max-autotune": "max-autotune-no-cudagraphs"}
_BY_HAND = {"flex": "flex", "helion": "helion_kernels"}  # the modules that have them, each for a few layers
_OF_TORCH = ("eager", *_MODES, *_BY_HAND)
_LIMITS = "card", "limits"
Job = tuple[str, str]  # a layer, and the side that computes it


def draft(folder: Path, name: str, side: str) -> None:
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


def by_hand(side: str) -> dict[str, Callable[..., Callable[..., Any]]]:
    return importlib.import_module(_BY_HAND[side]).LAYERS


def prepare(drafts: Path, job: Job) -> Callable[[], turns.Result]:
    if job == _LIMITS:
        return lambda: {"limits": measuring.card_limits()}
    name, side = job
    classes = models if side in _OF_TORCH else turns.load(drafts / f"{name}_{side}.py")
    layer, inputs = built(CASES[name], classes, "cuda")
    if side in _MODES:
        call = torch.compile(layer, mode=_MODES[side])
    else:
        call = by_hand(side)[name](layer, *inputs) if side in _BY_HAND else layer
    return measuring.measurement(as_step(CASES[name], call, layer, inputs))


def work_of(name: str) -> tuple[float, float]:
    layer, inputs = built(CASES[name], models, "meta")
    given = [*inputs, *layer.state_dict().values()]
    return measuring.work_of(as_step(CASES[name], layer, layer, inputs), given, CASES[name].seen)


def jobs_of(layers: list[str], sides: list[str]) -> list[Job]:
    jobs = [(name, side) for name in layers if ":" not in name for side in sides]
    jobs += [(name, side) for name, _, side in (each.partition(":") for each in layers) if side]
    return [(name, side) for name, side in jobs if side not in _BY_HAND or name in by_hand(side)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("layers", nargs="*", default=list(reversed(CASES)), help=", ".join(CASES))
    parser.add_argument("--sides", type=lambda text: text.split(","), default="eager,compile,triton")
    parser.add_argument("--drafts", type=Path, help="a folder to keep drafts in")
    parser.add_argument("--at-once", type=int, default=16, help="how many sides share the card while they compile")
    parser.add_argument("--json", type=Path, help="append each layer's results, with its kernels' times, to this file")
    args = parser.parse_args()
    jobs = jobs_of(args.layers, args.sides)
    with tempfile.TemporaryDirectory() as scratch:
        drafts = args.drafts or Path(scratch)
        drafts.mkdir(parents=True, exist_ok=True)
        os.environ["TILE_TRANSLATE_TUNING_DIR"] = scratch
        missing = [job for job in jobs if job[1] not in _OF_TORCH and not (drafts / "{}_{}.py".format(*job)).exists()]
        with turns.FORKS.Pool() as pool:
            pool.starmap(functools.partial(draft, drafts), missing, chunksize=1)
        if not torch.cuda.is_available():
            return
        shares = dict.fromkeys([_LIMITS, *jobs], 1 / args.at_once)
        rows = measuring.by_case(turns.in_turns(functools.partial(prepare, drafts), shares), shares, args.json)
    limits = rows.pop(_LIMITS[0])["limits"]["limits"]
    rooflines = {name: max(a / b for a, b in zip(work_of(name), limits, strict=True)) for name in rows}
    tables.show(rows, rooflines)


if __name__ == "__main__":
    main()
