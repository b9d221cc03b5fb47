"""Times a decoder layer's first call: with empty caches, and in a second process that has the first one's.

Usage: first_call.py [--target LANGUAGE] [--sides SIDE...] [--budget SECONDS]

The sides are `compile` (torch.compile), `draft` (which has to search) and `winners`. The last is the draft with the
winners of its cold run written in, as the gate writes them, and with empty caches of its own. Each row is printed when
it is known, and one that fails does not stop the others. With no GPU, a tiny layer runs in Triton's interpreter, which
only shows that this script works.
"""

import argparse
import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch

import translate
from translate.source import winners
from translate.source.emitted import support_names

SOURCE = Path(__file__).with_name("decoder_layer.py")
HAS_GPU = torch.cuda.is_available()
SIZES = (4096, 8, 14336) if HAS_GPU else (256, 1, 128)  # the width, the heads of keys, and the hidden width
BATCH, LENGTH = (2, 2048) if HAS_GPU else (2, 16)
DTYPE, DTYPE_NAME = (torch.bfloat16, "bf16") if HAS_GPU else (torch.float16, "f16")
SHAPES = [BATCH, LENGTH, SIZES[0]], [LENGTH, 128], [LENGTH, 128]
CACHES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TILELANG_CACHE_DIR", "CUDA_TILE_CACHE_DIR", "CUDA_CACHE_PATH")
CACHES += ("TILE_TRANSLATE_TUNING_DIR", "XDG_CACHE_HOME")
SIDES = ["compile", "draft", "winners"]
LATER_CALLS = 10 if HAS_GPU else 1


def seconds_of(call):
    wait = torch.cuda.synchronize if HAS_GPU else lambda: None
    wait()
    began = time.perf_counter()
    call()
    wait()
    return time.perf_counter() - began


def layer_of(module):
    torch.manual_seed(0)
    with torch.device("cuda" if HAS_GPU else "cpu"):
        return module.DecoderLayer(*SIZES, DTYPE), [torch.randn(shape, dtype=DTYPE) for shape in SHAPES]


@torch.no_grad()
def measure(side, folder):
    """In a process of its own. Imports, and making the weights, are not part of the first call."""
    sys.path.insert(0, str(folder))
    module = importlib.import_module(f"layer_{side}")
    layer, inputs = layer_of(module)
    names = support_names(Path(module.__file__).read_text())
    timer = mock.Mock()
    if side == "compile":
        layer = torch.compile(layer)
    else:
        timer.side_effect = getattr(module, names["time_launch"])
        setattr(module, names["time_launch"], timer)
    result = {"first_s": seconds_of(lambda: layer(*inputs)), "timed": timer.call_count}
    timer.reset_mock()  # it holds the arguments
    result["later_ms"] = 1000 * seconds_of(lambda: [layer(*inputs) for _ in range(LATER_CALLS)]) / LATER_CALLS
    expected = layer_of(importlib.import_module("layer_compile"))[0](*inputs).float()
    result["error"] = ((layer(*inputs) - expected).abs().max() / expected.abs().max()).item()
    records = getattr(module, names.get("REMEMBERED", ""), {}).values()
    result["winners"] = winners.merged(*({r["kernel"]: {r["card"]: {r["kind"]: r["settings"]}}} for r in records))
    (folder / "result.json").write_text(json.dumps(result))


def in_a_process(side, folder, deadline):
    """The measurements, or else why there are none."""
    variables = {name: str(folder / side / name) for name in CACHES}
    variables |= {"DISABLE_AUTOTUNE": "0", "TILE_TRANSLATE_STRICT": "1"}
    variables |= {} if HAS_GPU else {"TRITON_INTERPRET": "1"}
    for name in CACHES:
        os.makedirs(variables[name], exist_ok=True)
    command = [sys.executable, __file__, "--measure", side, folder]
    # Not a pipe, which the compilers' own processes would hold open after a kill.
    with (folder / "log.txt").open("w+") as log:
        try:
            left = max(deadline - time.monotonic(), 0)
            done = subprocess.run(command, env=os.environ | variables, stdout=log, stderr=log, timeout=left)
        except subprocess.TimeoutExpired:
            return "the budget ran out"
        log.seek(0)
        return log.read()[-1500:] if done.returncode else json.loads((folder / "result.json").read_text())


def compare(folder, target, sides, deadline):
    shutil.copy(SOURCE, folder / "layer_compile.py")
    example = f"DecoderLayer{(*SIZES, DTYPE)}({', '.join(f'{DTYPE_NAME}{shape}' for shape in SHAPES)})"
    draft = translate.translate_file(SOURCE, source="torch", target=target, examples=[example], draft=True)
    if draft["exit_code"]:
        sys.exit(str(draft["diagnostics"]))
    (folder / "layer_draft.py").write_text(draft["text"])
    print(torch.cuda.get_device_name() if HAS_GPU else "No GPU", example, sep="; ", flush=True)
    firsts = {}
    for caches, side in ((caches, side) for caches in ("cold", "warm") for side in SIDES if side in sides):
        if caches == "warm" and (side, "cold") not in firsts:
            continue
        if side == "winners" and ("draft", "cold") not in firsts:
            print(f"{side}, {caches}: it needs the draft's cold run", flush=True)
            continue
        found = in_a_process(side, folder, deadline)
        if isinstance(found, str):
            print(f"{side}, {caches}: {found}", flush=True)
            continue
        if (side, caches) == ("draft", "cold"):
            (folder / "layer_winners.py").write_text(winners.with_winners(draft["text"], found["winners"]))
        firsts[side, caches] = found["first_s"]
        row = [f"{side}, {caches}: first call {found['first_s']:.1f} s"]
        if side != "compile":
            if theirs := firsts.get(("compile", caches)):
                row.append(f"{found['first_s'] / theirs:.2f}x of torch.compile's")
            row.append(f"{found['timed']} settings timed")
        row += [f"later calls {found['later_ms']:.2f} ms", f"largest difference from eager {found['error']:.1%}"]
        print(*row, sep="; ", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="triton")
    parser.add_argument("--sides", nargs="+", default=SIDES, choices=SIDES)
    parser.add_argument("--budget", type=float, default=170)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        measure(args.measure[0], Path(args.measure[1]))
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        compare(Path(folder), args.target, args.sides, time.monotonic() + args.budget)


if __name__ == "__main__":
    main()
