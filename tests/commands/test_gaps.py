"""A draft keeps the variables that its gaps read."""

import ast

import pytest

from translate import translate_file

CUTILE = """
import cuda.tile as ct

@ct.kernel
def add_down(p, q, out, SIZE: ct.Constant[int]):
    i = ct.bid(0)
    left = ct.load(p, (i,), (SIZE,))
    right = ct.load(q, (i,), (SIZE,))
    doubled = 2 * right
    bias = ct.load(q, (0,), ())
    total = ct.cumsum(left + doubled, 0, rounding_mode=ct.RoundingMode.RZ)
    if i > 0:
        ct.no_such_op(bias)
    ct.store(out, (i,), total)
"""
TILELANG = """
import tilelang
import tilelang.language as T

@tilelang.jit(out_idx=[-1])
def add_down(N, distance, block=32):
    @T.prim_func
    def main(P: T.Tensor((N,), "float32"), Q: T.Tensor((N,), "float32"), Y: T.Tensor((N,), "float32")):
        with T.Kernel(T.ceildiv(N, block), threads=32) as bx:
            doubled = T.alloc_fragment((block,), "float32")
            T.copy(P[bx * block], doubled)
            bias = P[0]
            for i in T.Parallel(block):
                Y[bx * block + i] = T.shfl_down(bias, distance, doubled[i] + Q[i])

    return main
"""


@pytest.mark.parametrize(
    ("source", "target"), [("cutile", "triton"), ("cutile", "tilelang"), ("tilelang", "triton"), ("tilelang", "cutile")]
)
def test_what_only_a_gap_reads_is_still_there(write, source, target):
    result = translate_file(write(CUTILE if source == "cutile" else TILELANG), source=source, target=target, draft=True)
    assert "# GAP" in result["text"] and "__keep" not in result["text"]
    kernel = next(each for each in ast.parse(result["text"]).body if getattr(each, "name", "").startswith("_add_down"))
    bound = {each.arg for each in kernel.args.args}
    bound |= {each.id for each in ast.walk(kernel) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    assert {"doubled", "bias", *(("Q", "distance", "i") if source == "tilelang" else ())} <= bound
