"""What kernels that people write make of Triton's TTIR. With a GPU, each also has to agree with the real thing."""

import math

import ml_dtypes
import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from harness import has_gpu, normal, zeros
from triton.language.extra import libdevice
from ttir import run, simulate

from translate.gate.toolkits import Mode
from translate.simulators.memory import Fault
from translate.simulators.ssa import Unreadable

pytestmark = pytest.mark.filterwarnings("ignore:tl.make_block_ptr is deprecated")


@triton.jit(noinline=True)
def doubled_if_small(out, n):
    if n > 3:
        return n, n
    tl.store(out, -n)
    return n + 1, n * 2


@triton.jit
def calling(out):
    n = tl.program_id(0)
    if n == 1:
        return
    a, b = doubled_if_small(out + 3 * n, n)
    tl.store(out + 3 * n + 1, a)
    tl.store(out + 3 * n + 2, b + n)


def test_calls_and_early_returns():
    out = zeros(5, 3, dtype=np.int32)
    run(calling, out, blocks=5)
    assert out.tolist() == [[0, 1, 0], [0, 0, 0], [-2, 3, 6], [-3, 4, 9], [0, 4, 8]]


@triton.jit
def larger(a, b):
    if a > b:
        return a
    return b


@triton.jit
def halvings(n):
    count = 0
    while n > 1:
        n //= 2
        count += 1
    return count


@triton.jit
def linear(a, b, c, d):
    return a * c, b * c + d


@triton.jit
def combining(x, out):
    at = tl.arange(0, 8)
    v = tl.load(x + at)
    tl.store(out + at, tl.reduce(v, 0, larger))
    tl.store(out + 8 + at, tl.map_elementwise(larger, v, 9 - v))
    tl.store(out + 16 + at, tl.map_elementwise(halvings, v))
    tl.store(out + 24 + at, tl.associative_scan((v % 3, v), 0, linear)[1])
    tl.store(out + 32 + at, tl.histogram(v % 8, 8, mask=v > 1))
    tl.store(out + 40 + at, tl.gather(v, 7 - at, 0))


def test_functions_of_scalars_that_branch():
    x, out = np.int32([3, 1, 17, 4, 9, 2, 4, 8]), zeros(6, 8, dtype=np.int32)
    run(combining, x, out)
    states = [0]
    for value in x:
        states.append(states[-1] * (value % 3) + value)
    counts = np.bincount(x[x > 1] % 8, minlength=8)
    np.testing.assert_array_equal(out, [[17] * 8, np.maximum(x, 9 - x), np.log2(x) // 1, states[1:], counts, x[::-1]])


@triton.jit
def open_padding(x, out, n):
    block = tl.make_block_ptr(x, (n,), (1,), (0,), (8,), (0,))
    tl.store(out, tl.sum(tl.load(block, boundary_check=(0,))))


def test_open_padding_is_zero_unless_it_is_poisoned():
    x, out = np.float32([1, 2, 3]), zeros(1)
    run(open_padding, x, out, 3)
    assert out[0] == 6
    assert simulate(open_padding, x, out, 3, mode=Mode(poisons=True)).trace.met_open_padding
    assert np.isnan(out[0])


@triton.jit
def from_either(a, b, out):
    at = tl.arange(0, 8)
    pointers = tl.where(at % 2 == 0, a + at, b + at)
    tl.store(out + at, tl.load(pointers, at < 7, other=-1.0))
    tl.debug_barrier()
    tl.store(pointers, 0.0)


def test_one_tile_may_point_into_two_arrays():
    a, b, out = np.full(8, 1, np.float32), np.full(8, 2, np.float32), zeros(8)
    run(from_either, a, b, out)
    assert out.tolist() == [1, 2, 1, 2, 1, 2, 1, -1]
    assert (a + b).tolist() == [2, 1] * 4
    with pytest.raises(Fault, match="outside"):
        simulate(from_either, a[:5], b, out)


@triton.jit
def adding_boxes(x, out, rows):
    source = tl.make_tensor_descriptor(x, [rows, 8], [8, 1], [4, 8], padding_option="nan")
    target = tl.make_tensor_descriptor(out, [3, 8], [8, 1], [4, 8])
    box = source.load([4 * tl.program_id(0), 0])
    target.atomic_add([0, 0], tl.where(box == box, box, 100.0))


def test_descriptors_pad_and_reduce():
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    x, out = normal(6, 8), zeros(4, 8)
    is_real = has_gpu() and torch.cuda.get_device_capability() >= (9, 0)
    (run if is_real else simulate)(adding_boxes, x, out, 6, blocks=2)
    np.testing.assert_array_equal(out, [x[0] + x[4], x[1] + x[5], x[2] + 100, np.zeros(8)])


@triton.jit
def moving_rows(x, rows, out):
    source = tl.make_tensor_descriptor(x, [6, 8], [8, 1], [1, 8])
    target = tl.make_tensor_descriptor(out, [7, 8], [8, 1], [1, 8])
    at = tl.arange(0, 8)
    target.scatter(source.gather(tl.load(rows + at), 0), 7 - at, 0)


def test_descriptors_gather_and_scatter():
    x, out = normal(6, 8), np.ones((8, 8), np.float32)
    simulate(moving_rows, x, np.int32([0, 5, 9, -1, 2, 2, 1, 0]), out)
    np.testing.assert_array_equal(out, [x[0], x[1], x[2], x[2], np.zeros(8), np.zeros(8), x[5], np.ones(8)])


@triton.jit
def product(a, b, out, PRECISION: tl.constexpr):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
    tl.store(out + at, tl.dot(tl.load(a + at), tl.load(b + at), input_precision=PRECISION))


@pytest.mark.parametrize(("precision", "expected"), [("tf32", 1), ("tf32x3", 1 + 3 * 2**-12), ("ieee", 1 + 3 * 2**-12)])
def test_only_tf32_cuts_its_operands(precision, expected):
    out = zeros(16, 16)
    run(product, np.full((16, 16), 1 + 3 * 2**-12, np.float32), np.eye(16, dtype=np.float32), out, PRECISION=precision)
    assert (out == expected).all()


@triton.jit
def of_library(x, y, out, NAME: tl.constexpr, ARITY: tl.constexpr):
    at = tl.arange(0, 8)
    function: tl.constexpr = getattr(libdevice, NAME)
    tl.store(out + at, function(tl.load(x + at)) if ARITY == 1 else function(tl.load(x + at), tl.load(y + at)))


FLOATS = np.float32([0.25, -0.5, 0.75, 0.999, 2.5, -3.5, 1e-4, 30])
INTEGERS = np.int32([0, 1, -1, 96, -(2**31), 2**31 - 1, 12345, -77])


def in_torch(function):
    return lambda x: function(torch.tensor(x, dtype=torch.float64)).numpy()


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("asin", np.arcsin),
        ("expm1", np.expm1),
        ("fast_logf", np.log),
        ("erfc", in_torch(torch.erfc)),
        ("erfinv", in_torch(torch.erfinv)),
        ("lgamma", in_torch(torch.lgamma)),
        ("cospi", lambda x: np.cos(math.pi * x.astype(float))),
        ("rcp_rn", np.reciprocal),
        ("float2int_rn", np.rint),
        ("signbit", np.signbit),
    ],
)
def test_library_of_floats(name, function):
    out = zeros(8)
    run(of_library, FLOATS, FLOATS, out, NAME=name, ARITY=1, tolerance=1e-5)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(out, function(FLOATS), rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("popc", lambda bits: bits.count("1")),
        ("clz", lambda bits: len(bits) - len(bits.lstrip("0"))),
        ("ffs", lambda bits: bits[::-1].find("1") + 1),
    ],
)
def test_library_of_bits(name, function, dtype):
    x, out = INTEGERS.astype(dtype), zeros(8, dtype=np.int32)
    run(of_library, x, x, out, NAME=name, ARITY=1)
    assert out.tolist() == [function(np.binary_repr(each, 8 * x.itemsize)) for each in x]


@triton.jit
def high_half(x, out):
    at = tl.arange(0, 8)
    tl.store(out + at, tl.umulhi(tl.load(x + at), tl.load(x + 7 - at)))


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_high_half_of_a_product(dtype):
    x, out = INTEGERS.astype(dtype), zeros(8, dtype=dtype)
    run(high_half, x, out)
    assert out.tolist() == [a * b >> 8 * x.itemsize for a, b in zip(x.tolist(), x.tolist()[::-1], strict=True)]


@triton.jit
def assembled(x, out, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr, PACK: tl.constexpr):
    at = tl.arange(0, 1024)
    tl.store(
        out + at, tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [tl.load(x + at)], out.dtype.element_ty, True, PACK)
    )


def assemble(x, dtype, text, constraints="=r,r", pack=1, how=run):
    out = zeros(1024, dtype=dtype)
    tolerance = {"tolerance": 1e-5} if how is run else {}
    how(assembled, np.resize(x, 1024), out, TEXT=text, CONSTRAINTS=constraints, PACK=pack, **tolerance)
    return out[: len(x)]


def test_assembly_with_predicates():
    text = """{
        .reg .pred small;  // 1 / x for what is under 1
        setp.lt.f32 small, $1, 1.0;
        @!small mul.rn.f32 $0, $1, 0f40000000;
        @small rcp.approx.ftz.f32 $0, $1;
    }"""
    np.testing.assert_allclose(assemble(FLOATS, np.float32, text), np.where(FLOATS < 1, 1 / FLOATS, 2 * FLOATS))


def test_assembly_converts_and_saturates():
    x = np.float32([0.5, 1.5, -2.5, 1e20, -1e20, np.nan])
    assert assemble(x, np.int32, "cvt.rni.s32.f32 $0, $1;", "=r,f").tolist() == [0, 2, -2, 2**31 - 1, -(2**31), 0]
    text = "{.reg .b16 pair; cvt.rn.satfinite.e4m3x2.f32 pair, 0f3F800000, $1; cvt.u32.u16 $0, pair;}"
    codes = np.clip(x[:5], -448, 448).astype(ml_dtypes.float8_e4m3fn).view(np.uint8)
    assert assemble(x[:5], np.int32, text, "=r,f").tolist() == [0x3800 + int(code) for code in codes]


def test_assembly_on_packed_elements():
    text = "{.reg .b32 t; prmt.b32 $0, $2, 0, 0x4140; prmt.b32 t, $2, 0, 0x4342; lop3.b32 $1, t, t, 0, 0xC0;}"
    x = np.uint8([1, 200, 3, 255, 5, 0, 128, 8])
    assert assemble(x, np.int16, text, "=r,=r,r", pack=4).tolist() == x.tolist()
    halves = FLOATS.astype(np.float16)
    np.testing.assert_array_equal(assemble(halves, np.float16, "mul.f16x2 $0, $1, $1;", pack=2), halves * halves)


def test_assembly_that_traps_or_is_unknown():
    with pytest.raises(Fault, match="traps"):
        assemble(INTEGERS, np.int32, "{.reg .pred p; setp.eq.s32 p, $1, 96; @p trap; mov.b32 $0, 0;}", how=simulate)
    with pytest.raises(Unreadable, match=r"`shfl\.sync\.up\.b32`"):
        assemble(INTEGERS, np.int32, "shfl.sync.up.b32 $0, $1, 1, 0, -1;", how=simulate)
    with pytest.raises(Unreadable, match="`%laneid`"):
        assemble(INTEGERS, np.int32, "mov.u32 $0, %laneid;", how=simulate)


@triton.jit
def dependent(x):
    tl.extra.cuda.gdc_wait()
    tl.store(x, tl.load(x) + 1)
    tl.extra.cuda.gdc_launch_dependents()


def test_dependent_launch_changes_nothing():
    x = zeros(1)
    simulate(dependent, x)
    assert x[0] == 1


@triton.jit
def with_telling_names(x, out):
    quartz = tl.load(x)
    flush_to_zero = tl.load(x + 1)
    for token in range(2):
        tl.store(out + token, flush_to_zero + flush_to_zero)
    tl.store(out + 2, quartz.to(tl.float8e5).to(tl.float32))


def test_names_of_variables_mean_nothing():
    out = zeros(3)
    run(with_telling_names, np.float32([1.24, 2.0**-140]), out)
    assert out.tolist() == [2.0**-139, 2.0**-139, 1.25]
