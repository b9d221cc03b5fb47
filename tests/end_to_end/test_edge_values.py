"""What single ops compute at their edges. benchmarks/edge_values.py runs all of these probes on a GPU."""

import contextlib
import random
from dataclasses import replace
from pathlib import Path

import cuda.tile as ct
import numpy as np
import probes
import probing
import pytest
from harness import Pair, bfloat16, zeros
from numpy.testing import assert_array_equal

from translate.compiler.convert import convert

# Each has the probes that match its pattern, and a seeded few of the others.
KERNELS = [
    ("cutile", "triton", "elementwise", "float32", r"flush|negative|0\.0|1e-40|mod|R[ZMP]"),
    ("cutile", "triton", "elementwise", "bfloat16", r"e-7|SCALE|== v_int"),
    ("cutile", "triton", "elementwise", "float64", r"0\.1|0\.3|SCALE|1e300"),
    ("cutile", "triton", "tiles", "float32", r"flush|0\.0|NEG_ZERO"),
    ("cutile", "triton", "atomics", "float32", r"ACQUIRE|RELEASE"),
    ("cutile", "triton", "atomics", "uint8", r"ACQUIRE|RELEASE"),
    ("cutile", "tilelang", "elementwise", "float32", r"exp2.*flush|add.*flush|x != x|~|- x|\* 0$"),
    ("cutile", "tilelang", "atomics", "float64", r"ACQUIRE.*DEVICE|cas|xchg"),
    ("tilelang", "cutile", "elementwise", "uint8", r"abs|max|min|v_int|300|100"),
    ("tilelang", "cutile", "elementwise", "float64", r"0\.1|0\.0|SCALE|round"),
    ("tilelang", "triton", "elementwise", "uint32", r"v_int|div|>>"),
    ("tilelang", "triton", "atomics", "float32", r"max|min"),
    ("triton", "cutile", "elementwise", "float32", r"libdevice|asm"),
    ("triton", "cutile", "elementwise", "int64", r"libdevice|umulhi|uniform|//|%"),
    ("triton", "tilelang", "elementwise", "int32", r"libdevice|umulhi|asm"),
]


def test_a_float32_constant_is_rounded_before_tilelang_widens_it(tmp_path):
    kernel = probing.Kernel.of("cutile", "tiles", "float32", is_fixed=True, pattern=r"0\.1, DTYPE")
    want, got = probing.in_workers(kernel, tmp_path, "tilelang")
    assert list(probing.differences(kernel, "tilelang", want, got)) == []


def test_every_op_has_a_probe():
    assert probes.unprobed() == []


@pytest.mark.parametrize(("source", "target", "family", "dtype", "pattern"), KERNELS)
def test_probes_agree_with_their_translations(tmp_path, source, target, family, dtype, pattern):
    kernel = probing.Kernel.of(source, family, dtype, is_fixed=False, pattern=pattern)
    others = random.Random(dtype).sample(probing.Kernel.of(source, family, dtype, is_fixed=False).probes, 3)
    kernel = replace(kernel, probes=tuple(dict.fromkeys([*kernel.probes, *others])))
    want, got = probing.in_workers(kernel, tmp_path, target)
    assert list(probing.differences(kernel, target, want, got)) == []


@pytest.mark.gpu
@pytest.mark.parametrize("target", ["triton", "tilelang"])
def test_functions_keep_subnormals_on_the_gpu(tmp_path, target):
    kernel = probing.Kernel.of(
        "cutile", "elementwise", "float32", is_fixed=True, pattern=r"sqrt|ceil|floor|log|exp|div"
    )
    want, got = probing.on_gpu(kernel, tmp_path), probing.on_gpu(kernel, tmp_path, target)
    assert list(probing.differences(kernel, target, want, got)) == []


@ct.kernel
def halved(x, out, FLUSH: ct.Constant[bool]):
    ct.store(out, (0,), ct.mul(ct.load(x, (0,), (4,)), 0.5, flush_to_zero=FLUSH))


@pytest.mark.parametrize("flush", [False, True])
def test_a_constant_can_decide_whether_to_flush(run, flush):
    x, out = np.float32([2**-126, -(2**-126), 2**-140, 1]), zeros(4)
    run(halved, 1, x, out, flush)
    assert out.tobytes() == np.float32([0.0, -0.0, 0.0, 0.5] if flush else x / 2).tobytes()


@ct.kernel
def quantised(x, scale, out):
    quotient = ct.load(x, (0,), (256,)) / ct.load(scale, (0,), (256,))
    ct.store(out, (0,), quotient.astype(out.dtype))


def test_a_whole_quotient_survives_a_cast_to_the_callers_integers(run):
    scale, out = np.arange(1, 257, dtype=np.float32), zeros(256, dtype=np.int8)
    run(quantised, 1, 127 * scale, scale, out)
    assert_array_equal(out, 127)
    # The simulators divide exactly, so without a GPU only the text shows it.
    assert (
        "out.dtype.element_ty,\n" in convert(Path(__file__), "cutile", "triton").text.partition("quotient = divide(")[2]
    )


@ct.kernel
def dequantised(x, weights, scale, out):
    w = ct.load(weights, (0, 0), (16, 16)) * ct.load(scale, (0, 0), (1, 16))
    ct.store(out, (0, 0), ct.mma(ct.load(x, (0, 0), (16, 16)), w, ct.zeros((16, 16), ct.float32)))


def test_integers_times_bfloat16_make_a_bfloat16_operand(run):
    weights, scale, out = np.full((16, 16), 101, np.int8), np.full((1, 16), 3, bfloat16), zeros(16, 16)
    run(dequantised, 1, np.eye(16, dtype=bfloat16), weights, scale, out)
    assert_array_equal(out, 304)


BLEND = """
import tilelang
import tilelang.language as T

@tilelang.jit
def blend(beta):
    @T.prim_func
    def main(X: T.Tensor((32,), "float32"), C: T.Tensor((32,), "float32")):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(32):
                C[i] = X[i] + beta * C[i]

    return main

def blended(beta, x, c):
    blend(beta)(x, c)
    return c
"""


def test_a_zero_factor_hides_an_uninitialised_output(write, tmp_path_factory):
    pair = Pair(write(BLEND), tmp_path_factory.mktemp("draft"), source="tilelang", examples=("",))
    call = "blended({}, torch.ones(32, device=device), torch.full((32,), {}, device=device))"
    with contextlib.closing(pair):
        assert_array_equal(pair.evaluate(call.format(0.0, "torch.nan"))[0], 1)
        assert_array_equal(pair.evaluate(call.format(0.5, 4.0))[0], 3)


SCALED = """
import tilelang
import tilelang.language as T

@tilelang.jit(out_idx=[1])
def scaled(dtype, scale):
    @T.prim_func
    def main(X: T.Tensor((32,), dtype), Y: T.Tensor((32,), dtype)):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(32):
                Y[i] = X[i] * FACTOR

    return main
"""
ON_DOUBLES = "scaled('float64', 0.3)(torch.ones(32, dtype=torch.float64, device=device))"


def scaled_by(factor, write, folder):
    source = write(SCALED.replace("FACTOR", factor))
    return contextlib.closing(Pair(source, folder, target="cutile", source="tilelang", examples=("",)))


def test_a_constant_that_the_dtype_chooses_reaches_cutile_in_full(write, tmp_path_factory):
    factor = "(0.7 if X.dtype == T.float64 else scale)"
    with scaled_by(factor, write, tmp_path_factory.mktemp("draft")) as pair:
        assert_array_equal(pair.evaluate(ON_DOUBLES), pair.evaluate(ON_DOUBLES, "source"))


def test_a_constant_that_cutile_would_round_does_not_compile_for_float64(write, tmp_path_factory):
    factor = "(scale * (0.7 if X.dtype == T.float64 else 1.0))"
    with scaled_by(factor, write, tmp_path_factory.mktemp("draft")) as pair:
        assert_array_equal(pair.evaluate(ON_DOUBLES.replace("float64", "float32")), np.float32(0.3))
        with pytest.raises(Exception, match="cannot be passed as float64"):
            pair.evaluate(ON_DOUBLES)


POWERS = """
import tilelang
import tilelang.language as T

FAST = {tilelang.PassConfigKey.TL_ENABLE_FAST_MATH: True}

@tilelang.jit(out_idx=[1], pass_configs=FAST)
def fast():
    @T.prim_func
    def main(X: T.Tensor((32,), "float32"), Y: T.Tensor((32,), "float32")):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(32):
                Y[i] = T.exp2(X[i])

    return main

@tilelang.jit(out_idx=[1])
def careful():
    @T.prim_func
    def main(X: T.Tensor((32,), "float32"), Y: T.Tensor((32,), "float32")):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(32):
                Y[i] = T.exp2(X[i])

    return main
"""


@pytest.mark.parametrize("target", ["triton", "cutile"])
def test_exp2_flushes_only_under_fast_math(write, tmp_path_factory, target):
    pair = Pair(write(POWERS), tmp_path_factory.mktemp("draft"), target=target, source="tilelang", examples=("",))
    with contextlib.closing(pair):
        fast, careful = pair.evaluate("[f()(torch.full((32,), -140.0, device=device)) for f in (fast, careful)]")
    assert_array_equal(fast, 0)
    assert_array_equal(careful, np.float32(2**-140))
