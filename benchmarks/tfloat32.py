"""Times TileGym's persistent GEMM in tfloat32 on the GPU, beside its translation to Triton and cuBLAS.

Usage: tfloat32.py SOURCE

SOURCE is the folder that holds the `tilegym` package. Its matmul.py is translated unedited, as a draft.
Both sides tune.
"""

import argparse
import contextlib
import importlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

import torch
from timing import Run, report, side_by_side

from translate.compiler.convert import convert

SIZE = 4096
LAYOUTS = {"nt": "4096³, both operands K-major", "nn": "4096³, both operands row-major"}


def compare(source: Path, translated: Path) -> None:
    def prepare(layout: str, side: str) -> Run:
        a, b = (torch.randn(SIZE, SIZE, device="cuda") for _ in range(2))
        if side == "cuBLAS":
            torch.backends.cuda.matmul.allow_tf32 = True
            return lambda: a @ (b.T if layout == "nt" else b)
        sys.path.insert(0, str(source if side == "cutile" else translated))
        sys.modules["transformers"] = None  # optional, and slow to import
        importlib.import_module("cuda.tile").compiler_timeout = contextlib.nullcontext  # so that it tries every tile
        matmul = importlib.import_module("tilegym.ops").matmul
        return lambda: matmul(a, b, trans_b=layout == "nt", static_persistent=True)

    os.environ["DISABLE_FALLBACK"] = "1"
    results = side_by_side(prepare, [(layout, side) for layout in LAYOUTS for side in ("cutile", "triton", "cuBLAS")])
    report(results, LAYOUTS, "cutile", "triton", "cuBLAS")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    source = parser.parse_args().source
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(source / "tilegym", Path(folder, "tilegym"))
        file = Path(folder, "tilegym", "ops", "cutile", "matmul.py")
        file.write_text(convert(file, "cutile", "triton").text)
        compare(source, Path(folder))


if __name__ == "__main__":
    main()
