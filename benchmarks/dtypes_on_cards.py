"""Compiles a conversion and a matrix product of each dtype, for each card and target, and prints what fails.

Usage: dtypes_on_cards.py [--arch ARCH...] [--target TARGET...] [--dtype DTYPE...] [--jobs N]

rules/dtypes_on_cards.toml has the failures, for the support table. A line says `differs` where that is stale.
"""

import argparse
import contextlib
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from translate.checking.judging import job_for
from translate.compiler.convert import convert
from translate.compiler.ir import dtypes
from translate.core.failure import Failure
from translate.core.languages import TARGETS
from translate.core.resources import rules
from translate.gate import toolchain
from translate.gate.case import ArrayInput, Case
from translate.gate.finders.kernel.finder import KernelFinder
from translate.gate.pool import WorkerPool
from translate.gate.toolkits import runs_on

SIDE = 32
TOTALS = dict.fromkeys((*dtypes.HALVES, *dtypes.FP8, "tfloat32", "float32"), "float32")
TOTALS |= {"float64": "float64", "int8": "int32"}
KERNELS = {
    "conversion": """
@ct.kernel
def conversion_{name}(a, b, out):
    x = ct.load(a, (0, 0), (32, 32)).astype(ct.{dtype}).astype(ct.float32)
    y = ct.load(b, (0, 0), (32, 32)).astype(ct.float32)
    ct.store(out, (0, 0), (x + y).astype(ct.{dtype}).astype(out.dtype))
""",
    "product": """
@ct.kernel
def product_{name}(a, b, out):
    x = ct.load(a, (0, 0), (32, 32)).astype(ct.{dtype})
    y = ct.load(b, (0, 0), (32, 32)).astype(ct.{dtype})
    ct.store(out, (0, 0), ct.mma(x, y, ct.zeros((32, 32), out.dtype)))
""",
}


def case_for(use: str, dtype: str) -> Case:
    held = dtype if dtype in dtypes.OF_ARRAYS else "float32"
    names = {"a": held, "b": held, "out": TOTALS[dtype] if use == "product" else held}
    arrays = {name: ArrayInput(each, (SIDE, SIDE), (SIDE, 1), None) for name, each in names.items()}
    return Case(f"{use}_{dtype}", 0, (1, 1, 1), arrays)


def failures(arch: str, target: str, wanted: list[str]) -> dict[tuple[str, str], str]:
    """What the compiler said, by use and dtype."""
    uses = [(use, dtype) for use in KERNELS for dtype in wanted if use != "product" or dtype in TOTALS]
    kernels = [KERNELS[use].format(name=dtype, dtype=dtype.replace("bool", "bool_")) for use, dtype in uses]
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernels.py")
        source.write_text("\n".join(["import cuda.tile as ct", *kernels]))
        (Path(folder) / "out").mkdir()
        draft = convert(source, "cutile", target, arch=arch)
        job = job_for(source, "cutile", target, draft, Path(folder, "out", "kernels.py"), arch=arch)
        with contextlib.closing(WorkerPool(job, KernelFinder.modules(job))) as pool:
            side = KernelFinder.load(pool, False, False).result()
            for use, dtype in uses:
                try:
                    side.build(case_for(use, dtype))
                except Failure as failure:
                    found[use, dtype] = failure.message
                    if failure.kind == "worker":  # the compiler crashed
                        side = KernelFinder.load(pool, False, False).result()
    return found


def listed(arch: str, target: str, wanted: list[str]) -> set[tuple[str, str]]:
    rows = [row for row in rules("dtypes_on_cards")["fails"] if arch in row["cards"] and row["target"] == target]
    return {(use, dtype) for row in rows for use in row["uses"] for dtype in row["dtypes"] if dtype in wanted}


def report(arch: str, target: str, wanted: list[str]) -> str:
    found = failures(arch, target, wanted)
    ending = "" if found.keys() == listed(arch, target, wanted) else ", differs"
    heading = f"{arch} {target}, to {toolchain.compiled_to(arch, target)}: {len(found)} fail{ending}"
    return "\n".join([heading, *(f"  {use} of {dtype}: {said[:160]!r}" for (use, dtype), said in found.items())])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--arch", nargs="+", default=list(rules("architectures")))
    parser.add_argument("--target", nargs="+", default=TARGETS)
    parser.add_argument("--dtype", nargs="+", default=list(dtypes.ALL))
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    pairs = [(arch, target) for arch in given.arch for target in given.target if runs_on(target, arch)]
    with ThreadPoolExecutor(given.jobs) as threads:
        for text in threads.map(lambda pair: report(*pair, given.dtype), pairs):
            print(text, flush=True)


if __name__ == "__main__":
    main()
