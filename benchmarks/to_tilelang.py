"""Times five of TileGym's ops on the GPU, beside their translations to TileLang.

Usage: to_tilelang.py TILEGYM [--ops OP...]

TILEGYM is the folder that holds the `tilegym` package. The ops' files are translated unedited, as drafts, into a copy
of it. Both sides tune, and their results are compared. The sizes are those of ops.py.
"""

import argparse
import contextlib
import importlib
import multiprocessing
import os
import shutil
import sys
import tempfile
from pathlib import Path

from ops import OPS
from timing import Run, report, side_by_side

from translate.compiler.convert import convert

FILES = {
    "gemm": ["matmul"],
    "attention": ["attention"],
    "mla_decode": ["mla_decoding_split_kv", "splitk_reduce"],
    "softmax": ["softmax"],
    "rms_norm": ["rms_norm"],
}


def draft(path: Path) -> str:
    return convert(path, "cutile", "tilelang").text


def translate_copy(source: Path, copy: Path, ops: list[str]) -> None:
    shutil.copytree(source / "tilegym", copy / "tilegym")
    paths = [copy / "tilegym" / "ops" / "cutile" / f"{name}.py" for op in ops for name in FILES[op]]
    with multiprocessing.get_context("fork").Pool() as pool:
        for path, text in zip(paths, pool.map(draft, paths), strict=True):
            path.write_text(text)


def compare(source: Path, translated: Path, ops: list[str]) -> None:
    def prepare(op: str, side: str) -> Run:
        sys.path.insert(0, str(source if side == "cutile" else translated))
        sys.modules["transformers"] = None  # optional, and slow to import
        importlib.import_module("cuda.tile").compiler_timeout = contextlib.nullcontext  # so that it tries every tile
        return OPS[op][1]().run

    os.environ["DISABLE_FALLBACK"] = "1"
    results = side_by_side(prepare, [(op, side) for op in ops for side in ("cutile", "tilelang")])
    report(results, {op: OPS[op][0] for op in ops}, "cutile", "tilelang")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tilegym", type=Path)
    parser.add_argument("--ops", nargs="+", default=list(FILES), choices=list(FILES))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        translate_copy(args.tilegym, Path(folder), args.ops)
        compare(args.tilegym, Path(folder), args.ops)


if __name__ == "__main__":
    main()
