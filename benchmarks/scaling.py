"""Translates a generated file, and one with ten times the kernels or statements, and prints the ratio of their costs.

Usage: scaling.py [--gate] [--count N] [DIRECTION...]

The cost is the time of a draft or, with --gate, of a checked translation. A first run, which is not counted, loads the
translator.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from translate import translate_file
from translate.core.languages import DIRECTIONS

HEADS = {
    "cutile": "import cuda.tile as ct\n",
    "tilelang": "import tilelang\nimport tilelang.language as T\n",
    "torch": "import torch\n",
}
CUTILE = """

@ct.kernel
def kernel_{number}(x, out, TILE: ct.Constant[int]):
    v = ct.load(x, (ct.bid(0),), (TILE,))
{body}    ct.store(out, (ct.bid(0),), v)
"""
TILELANG = """

@tilelang.jit
def kernel_{number}(n, block=128):
    @T.prim_func
    def main(x: T.Tensor((n,), "float32"), out: T.Tensor((n,), "float32")):
        with T.Kernel(T.ceildiv(n, block), threads=128) as b:
            for i in T.Parallel(block):
                v = x[b * block + i]
{body}                out[b * block + i] = v

    return main
"""


def statements(count: int, indent: int) -> str:
    # The factor is near 1 so that the input still reaches the result, or the gate would be inconclusive.
    return "".join(f"{' ' * indent}v = {number} - v * 0.999\n" for number in range(count))


def generated(source: str, kernels: int, length: int) -> str:
    if source == "torch":
        # A reduction along the other axis starts a new kernel.
        steps = (f"{statements(length, 4)}    v = v.softmax({number % 2})\n" for number in range(kernels))
        return f"{HEADS[source]}\n\ndef f(v):\n{''.join(steps)}    return v\n"
    form, indent = (CUTILE, 4) if source == "cutile" else (TILELANG, 16)
    body = statements(length, indent)
    return HEADS[source] + "".join(form.format(number=number, body=body) for number in range(kernels))


def seconds(direction: str, kernels: int, length: int, is_draft: bool) -> float:
    source, _, target = direction.partition("-to-")
    examples = ["f(f32[64, 96])"] if source == "torch" else []
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "generated.py")
        file.write_text(generated(source, kernels, length))
        began = time.monotonic()
        result = translate_file(file, source=source, target=target, examples=examples, draft=is_draft, min_speed=0)
    if result["exit_code"]:
        sys.exit(f"{direction}, {kernels} kernels of {length} statements: {result['diagnostics'][-1]['message']}")
    return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directions", nargs="*", default=["-to-".join(each) for each in DIRECTIONS])
    parser.add_argument("--count", type=int, default=20, help="the kernels of the smaller file")
    parser.add_argument("--gate", action="store_true")
    args = parser.parse_args()
    count, is_draft = args.count, not args.gate
    sizes = {"kernels": [(count, 3), (10 * count, 3)], "statements": [(1, 5 * count), (1, 50 * count)]}
    for direction in args.directions:
        seconds(direction, 1, 1, is_draft)
        for what, pair in sizes.items():
            small, large = (seconds(direction, kernels, length, is_draft) for kernels, length in pair)
            print(f"{direction}, ten times the {what}: {small:.2f} s, {large:.2f} s, {large / small:.1f}x", flush=True)


if __name__ == "__main__":
    main()
