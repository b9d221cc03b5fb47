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
from translate.core.diagnostics import Refusal
from translate.core.failure import Failure
from translate.core.languages import TARGETS
from translate.core.resources import rules
from translate.gate import toolchain
from translate.gate.case import ArrayInput, Case
from translate.gate.finders.kernel.finder import KernelFinder
from translate.gate.pool import WorkerPool
from translate.gate.toolkits import runs_on

SIDE = 128
IN_CUTILE = [dtype for dtype in dtypes.ALL if dtype not in dtypes.INT4]
TOTALS = dict.fromkeys((*dtypes.HALVES, *dtypes.FP8, "tfloat32", "float32"), "float32")
TOTALS |= {"float64": "float64", "int8": "int32"}
IMPORT = "import cuda.tile as ct"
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
SCALED = """
@ct.kernel
def product_{name}(a, b, scales, out):
    x = ct.load(a, (0, 0), ({side}, 64)).astype(ct.{elements})
    y = ct.load(b, (0, 0), (64, {side})).astype(ct.{elements})
    s = ct.load(scales, (0, 0), ({side}, 64 // {run}))
    ct.store(out, (0, 0), ct.mma_scaled(x, s, y, s.transpose(), ct.zeros(({side}, {side}), ct.float32)))
"""
FORMATS = rules("dtypes_on_cards")["formats"]


def kernel_for(use: str, dtype: str, arch: str) -> str:
    if dtype in FORMATS:
        side = 32 if arch.startswith(("ascend", "gfx11")) else 128  # a card's own instruction may need that many rows
        return SCALED.format(name=dtype, side=side, **FORMATS[dtype])
    return KERNELS[use].format(name=dtype, dtype=dtype.replace("bool", "bool_"))


def has_use(use: str, dtype: str) -> bool:
    return dtype in (*TOTALS, *FORMATS) if use == "product" else dtype not in FORMATS


def case_for(use: str, dtype: str) -> Case:
    held = dtype if dtype in dtypes.OF_ARRAYS else "float32"
    names = {"a": held, "b": held} | ({"scales": FORMATS[dtype]["scales"]} if dtype in FORMATS else {})
    names["out"] = TOTALS.get(dtype, held) if use == "product" else held
    arrays = {name: ArrayInput(each, (SIDE, SIDE), (SIDE, 1), None) for name, each in names.items()}
    return Case(f"{use}_{dtype}", 0, (1, 1, 1), arrays)


def refusal(source: Path, kernel: str, arch: str, target: str) -> str:
    """Why it has no draft, or ""."""
    source.write_text(f"{IMPORT}\n{kernel}")
    try:
        convert(source, "cutile", target, arch=arch)
    except Refusal as refused:
        return refused.diagnostics[0].message
    return ""


def failures(arch: str, target: str, wanted: list[str]) -> dict[tuple[str, str], str]:
    """What the compiler said, by use and dtype."""
    uses = [(use, dtype) for use in KERNELS for dtype in wanted if has_use(use, dtype)]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernels.py")
        found = {each: said for each in uses if (said := refusal(source, kernel_for(*each, arch), arch, target))}
        uses = [each for each in uses if each not in found]
        source.write_text("\n".join([IMPORT, *(kernel_for(*each, arch) for each in uses)]))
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
    parser.add_argument("--dtype", nargs="+", default=[*IN_CUTILE, *FORMATS])
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    pairs = [(arch, target) for arch in given.arch for target in given.target if runs_on(target, arch)]
    with ThreadPoolExecutor(given.jobs) as threads:
        for text in threads.map(lambda pair: report(*pair, given.dtype), pairs):
            print(text, flush=True)


if __name__ == "__main__":
    main()
