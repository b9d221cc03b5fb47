"""Times KernelBench's problems at full size on a GPU: eager torch, torch.compile and our drafts, all with TF32.

A side is eager, compile, or a target. With --drafts and no GPU, it only fills that folder.
"""

import argparse
import functools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import turns  # isort: skip  # it sets the environment that torch reads

import measuring
import tables
import torch
from kernelbench import label, problems

import translate

_OF_TORCH = ("eager", "compile")
_MEMORY = 2**37  # of the card, in bytes
_COPIES = 4  # of its inputs' size, that a problem is taken to need


def made(module: Any) -> Any:
    torch.manual_seed(0)
    with torch.device("cuda"):
        return module.Model(*module.get_init_inputs())


def inputs_of(module: Any, device: str = "cuda") -> list[Any]:
    torch.manual_seed(1)
    with torch.device(device):
        return list(module.get_inputs())


def draft_of(file: Path, target: str, folder: Path) -> Path:
    return folder / f"{target}_{label(file).replace('/', '_')}.py"


def draft(file: Path, target: str, folder: Path) -> None:
    if draft_of(file, target, folder).exists():
        return
    result = translate.translate_file(file, source="torch", target=target, draft=True, precision="tf32")
    if result["exit_code"]:
        print(label(file), target, result["diagnostics"][0]["message"][:300], flush=True)
    else:
        draft_of(file, target, folder).write_text(result["text"])


def prepare(files: dict[str, Path], drafts: Path, job: measuring.Job) -> Callable[[], turns.Result]:
    name, side = job
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
    torch.set_grad_enabled(False)
    module = turns.load(files[name] if side in _OF_TORCH else draft_of(files[name], side, drafts))
    model = torch.compile(made(module)) if side == "compile" else made(module)
    inputs = inputs_of(module)
    return measuring.measurement(lambda: [model(*inputs)])


def share_of(file: Path, at_once: int) -> float:
    size = sum(getattr(each, "nbytes", 0) for each in inputs_of(turns.load(file), "meta"))
    return max(1 / at_once, _COPIES * size / _MEMORY)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--sides", type=lambda text: text.split(","), default="eager,compile,triton")
    parser.add_argument("--every", type=int, default=5)
    parser.add_argument("--at-once", type=int, default=14, help="how many sides share the card while they compile")
    parser.add_argument("--drafts", type=Path, help="a folder to keep drafts in")
    parser.add_argument("--json", type=Path, help="append each problem's results to this file")
    args = parser.parse_args()
    files = {label(file): file for file in problems(args.folders, args.every)}
    with tempfile.TemporaryDirectory() as scratch:
        drafts = args.drafts or Path(scratch)
        drafts.mkdir(parents=True, exist_ok=True)
        os.environ["TILE_TRANSLATE_TUNING_DIR"] = scratch
        targets = [side for side in args.sides if side not in _OF_TORCH]
        with turns.FORKS.Pool() as pool:
            pool.starmap(draft, [(file, each, drafts) for file in files.values() for each in targets], chunksize=1)
        if not torch.cuda.is_available():
            return
        shares = {(name, side): share_of(file, args.at_once) for name, file in files.items() for side in args.sides}
        results = turns.in_turns(functools.partial(prepare, files, drafts), shares)
        tables.show(measuring.by_case(results, shares, args.json), {})


if __name__ == "__main__":
    main()
