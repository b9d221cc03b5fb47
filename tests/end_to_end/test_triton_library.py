"""Random numbers, sorts, block-scaled products and inline assembly, from Triton to every target."""

import contextlib
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from harness import Pair
from numpy.testing import assert_allclose, assert_array_equal

from translate.compiler.convert import convert
from translate.core.diagnostics import Refusal

SOURCE = Path(__file__).with_name("triton_library.py")


@pytest.fixture(scope="module", params=["cutile", "tilelang", "triton"])
def pair(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("draft")
    with contextlib.closing(Pair(SOURCE, folder, target=request.param, source="triton", examples=("",))) as made:
        yield made


def test_random_numbers_keep_their_bits(pair):
    for seed in (12345, -(2**40) - 7):
        (floats, words), (want_floats, want_words) = (pair.evaluate(f"random({seed})", s) for s in ("target", "source"))
        assert_array_equal(words, want_words)
        assert_array_equal(floats[[0, 1, 3]], want_floats[[0, 1, 3]])
        assert_allclose(floats[2], want_floats[2], atol=1e-5)
        assert len(set(floats[0])) == 64


def test_pairs_are_split_joined_and_flipped(pair):
    x, rotated, doubled = pair.evaluate("pairs(torch.float16)")
    assert_array_equal(rotated, np.stack([-x[:, 1::2], x[:, ::2]], -1).reshape(4, 16))
    assert_array_equal(doubled, np.stack([x[::-1], x[:, ::-1]], -1))


@pytest.mark.parametrize(("dtype", "n", "k", "descending"), [("int32", 32, 4, False), ("float16", 8, 8, True)])
def test_rows_are_sorted(pair, dtype, n, k, descending):
    x, ordered, best = pair.evaluate(f"order(torch.{dtype}, {n}, {k}, {descending})")
    assert_array_equal(ordered, np.sort(x)[:, :: -1 if descending else 1])
    assert_array_equal(best, np.sort(x)[:, ::-1][:, :k])


def test_a_sort_treats_nan_as_its_source_does(pair):
    call = "order(torch.float32, 16, 2, True, with_nan=True)"
    for got, want in zip(pair.evaluate(call), pair.evaluate(call, "source"), strict=True):
        assert_array_equal(got, want)


@pytest.mark.parametrize(("size", "bins"), [(8, 32), (512, 2048)])
def test_values_and_bits_are_counted(pair, size, bins):
    x, counts, bits = pair.evaluate(f"count({size}, {bins})")
    assert_array_equal(counts, np.bincount(x[:-3] % bins, minlength=bins))
    assert bits.tolist() == [np.bitwise_xor.reduce(x), np.bitwise_or.reduce(x & 0x5A)]


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_atomic_extremes(pair, dtype):
    x, largest, least = pair.evaluate(f"extremes(torch.{dtype})")
    assert_array_equal(largest, x[:40].reshape(-1, 4).max(0))
    assert least[0] == x.min()


def test_sizes_and_strides_may_come_as_tuples(pair):
    assert_array_equal(*pair.evaluate("strided()"))


def decoded(pairs, scales):
    codes = np.stack([pairs & 15, pairs >> 4], -1).reshape(32, 64)
    return codes.view(ml_dtypes.float4_e2m1fn).astype(float) * np.repeat(2.0 ** (scales - 127.0), 32, 1)


@pytest.mark.parametrize("a_per_byte", [1, 2])
def test_scaled_products(pair, a_per_byte):
    a, b, scales, out = pair.evaluate(f"scaled({a_per_byte})")
    left = decoded(a.astype(np.uint8), scales[0]) if a_per_byte == 2 else a
    assert_array_equal(out, left @ decoded(b, scales[1]).T)


def test_inline_assembly(pair):
    x, softplus, codes = pair.evaluate("assembly()")
    assert_allclose(softplus, np.where(x > 15, x, np.log2(1 + np.exp2(x))), atol=1e-5)
    large = x * np.float32(1e8)
    assert_array_equal(codes[0], np.clip(large.astype(float), -(2**31), 2**31 - 1))
    high, low = (np.clip(each, -448, 448).astype(ml_dtypes.float8_e4m3fn).view(np.uint8) for each in (large, x))
    assert_array_equal(codes[1], 256 * high.astype(int) + low)
    assert_array_equal(codes[2], low << 4 | low >> 4)


def test_axes_of_one_element_are_added_and_dropped(write, tmp_path):
    if not hasattr(pytest.importorskip("triton.language"), "squeeze"):
        pytest.skip("tl.squeeze came with Triton 3.7")
    source = """
        import torch
        import triton
        import triton.language as tl

        @triton.jit
        def kernel(out):
            at = tl.arange(0, 4)
            products = tl.unsqueeze(at, 1) * tl.unsqueeze(at + 1, -1)
            tl.store(out + at, tl.squeeze(tl.sum(products, 1, keep_dims=True), 1))

        def run():
            out = torch.zeros(4, device="cuda")
            kernel[(1,)](out)
            return out
    """
    (folder := tmp_path / "draft").mkdir()
    with contextlib.closing(Pair(write(source), folder, target="cutile", source="triton", examples=("",))) as made:
        assert_array_equal(made.evaluate("run()"), [[0, 10, 20, 30]])
        assert_array_equal(made.evaluate("run()", "source"), [[0, 10, 20, 30]])


def test_a_folded_hash_and_a_flushed_power_pass_the_gate(write, tmp_path):
    source = """
        import triton
        import triton.language as tl

        @triton.jit
        def hashed(x, out, SALT: tl.constexpr):
            key = tl.full((), SALT, tl.uint32) * 0x9E3779B1
            tl.store(out, tl.load(x).to(tl.uint32) ^ (key * 77) ^ (tl.full((), 3, tl.uint32) - 9))

        @triton.jit
        def power(x, out):
            at = tl.arange(0, 256)
            tl.store(out + at, tl.exp2(tl.load(x + at).to(tl.float32) - 135 * (at % 2)))
    """
    (folder := tmp_path / "draft").mkdir()
    with contextlib.closing(Pair(write(source), folder, target="cutile", source="triton")) as made:
        for name in ("hashed", "power"):
            made.validate(name)  # which raises if the gate refuses it


def test_assembly_that_the_module_picks_reads_the_module_s_constants(write, tmp_path):
    source = """
        import os

        import torch
        import triton
        import triton.language as tl

        PACK = tl.constexpr(1)

        @triton.jit
        def by_assembly(x):
            return tl.inline_asm_elementwise("add.s32 $0, $1, 5;", "=r,r", [x], tl.int32, True, PACK)

        @triton.jit
        def by_operator(x):
            return x + 6

        HAS_PTX = os.getpid() > 0
        if HAS_PTX:
            raised = by_assembly
        else:
            raised = by_operator

        @triton.jit
        def kernel(out):
            tl.store(out + tl.arange(0, 4), raised(tl.arange(0, 4)))

        def run():
            out = torch.zeros(4, device="cuda")
            kernel[(1,)](out)
            return out
    """
    (folder := tmp_path / "draft").mkdir()
    with contextlib.closing(Pair(write(source), folder, target="cutile", source="triton", examples=("",))) as made:
        assert_array_equal(made.evaluate("run()"), [[5, 6, 7, 8]])


def test_a_wait_for_the_last_launch_is_dropped_only_where_launches_cannot_overlap(write):
    source = write("""
        import triton
        import triton.language as tl

        @triton.jit
        def kernel(x):
            tl.inline_asm_elementwise("griddepcontrol.wait; // dummy $0", "=r", [], tl.int32, False, 1)
            tl.store(x, 1)
    """)
    assert "griddepcontrol" not in convert(source, "triton", "cutile").text
    with pytest.raises(Refusal, match="orders launches"):
        convert(source, "triton", "triton")


def test_triton_keeps_its_own_calls():
    text = convert(SOURCE, "triton", "triton").text
    calls = ["rand4x", "philox", "split", "join", "interleave", "flip", "sort", "topk", "histogram", "dot_scaled"]
    assert [name for name in calls if f"tl.{name}(" not in text] == []


@pytest.mark.parametrize(
    ("text", "pack", "reason"),
    [
        ("shfl.sync.up.b32 $0, $1, 1, 0, -1;", 1, "`shfl.sync.up.b32` is not supported"),
        ("cvt.sat.f32.f32 $0, $1;", 1, "`cvt.sat.f32.f32` is not supported"),
        ("mov.u32 $0, %laneid;", 1, "this form of `mov.u32`"),
        ("shl.b32 $0, $1, $1;", 1, "this form of `shl.b32`"),
        ("griddepcontrol.wait; mov.b32 $0, $1;", 1, "cannot also compute"),
        ("mov.b32 $0, $1;", 2, "one constraint for each register"),
    ],
)
def test_other_assembly_is_refused_by_name(write, text, pack, reason):
    source = f"""
        import triton
        import triton.language as tl

        @triton.jit
        def kernel(x):
            at = tl.arange(0, 8)
            tl.store(x + at, tl.inline_asm_elementwise("{text}", "=r,r", [tl.load(x + at)], tl.int32, True, {pack}))
    """
    with pytest.raises(Refusal) as refusal:
        convert(write(source), "triton", "cutile")
    (problem,) = refusal.value.diagnostics
    assert reason in problem.message and problem.location.line == 7
