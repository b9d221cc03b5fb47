"""--arch ascend950: kernels in TileLang's Ascend dialect are simulated, and lowered to Ascend C."""

import contextlib
import re
from pathlib import Path

import cuda.tile as ct
import numpy as np
import pytest
from harness import Pair, normal, zeros
from numpy.testing import assert_allclose, assert_array_equal

from translate import translate_file
from translate.compiler.convert import convert
from translate.core.diagnostics import Refusal

HERE = Path(__file__)
ARCH = "ascend950"
Size = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO
DOUBLE = """
    import cuda.tile as ct
    import torch

    @ct.kernel
    def double(x, y):
        ct.store(y, (ct.bid(0),), ct.load(x, (ct.bid(0),), (64,)) * 2)

    def run(x):
        assert x.is_cuda
        y = torch.empty(x.shape, device="cuda")
        ct.launch(torch.cuda.current_stream(), (ct.cdiv(len(x), 64),), double, (x, y))
        return y
"""


@ct.kernel
def matmul(a, b, out, M: Size, N: Size, K: Size):
    total = ct.zeros((M, N), ct.float32)
    for k in range(ct.num_tiles(a, 1, (M, K))):
        left = ct.load(a, (ct.bid(0), k), (M, K), padding_mode=ZERO)
        total = ct.mma(left, ct.load(b, (k, ct.bid(1)), (K, N), padding_mode=ZERO), total)
    ct.store(out, (ct.bid(0), ct.bid(1)), total)


@ct.kernel
def matmul_in_dtype_of_out(a, b, out):
    total = ct.zeros((16, 16), out.dtype)
    for k in range(ct.num_tiles(a, 1, (16, 256))):
        total = ct.mma(ct.load(a, (0, k), (16, 256)), ct.load(b, (k, 0), (256, 16)), total)
    ct.store(out, (0, 0), total)


@ct.kernel
def row_sums(x, y, doubled):
    tile = ct.load(x, (ct.bid(0), ct.bid(1)), (8, 16), padding_mode=ZERO)
    ct.store(y, (ct.bid(0), ct.bid(1)), ct.sum(tile, 1, keepdims=True))
    ct.store(doubled, (ct.bid(0), ct.bid(1)), tile * 2)


@ct.kernel
def softmax(x, y, N: Size):
    row = ct.load(x, (ct.bid(0), 0), (1, N), padding_mode=ct.PaddingMode.NEG_INF)
    powers = ct.exp(row - ct.max(row))
    ct.store(y, (ct.bid(0), 0), powers / ct.sum(powers))


@ct.kernel
def edge_values(x, y):
    values = ct.load(x, (0,), (8,))
    ct.store(y, (0,), ct.maximum(values, 1.0))
    ct.store(y, (1,), ct.full((8,), 0.0, ct.float32) + ct.min(values))
    ct.store(y, (2,), values % 2.0)
    ct.store(y, (3,), ct.cumsum(ct.where(ct.isnan(values), 0.0, values), 0))


@ct.kernel
def halve_until_small(x, y, limit: float):
    values = ct.load(x, (0,), (32,))
    for _ in range(8):
        if ct.sqrt(ct.sum(values * values)) > limit:
            values = values / 2
    ct.store(y, (0,), values)


@ct.kernel
def reverse_through(scratch, y):
    ct.store(scratch, (0,), ct.arange(64, dtype=ct.int32))
    ct.store(y, (0,), ct.gather(scratch, 63 - ct.arange(64, dtype=ct.int32)))


@pytest.fixture(autouse=True)
def no_cann(monkeypatch):
    monkeypatch.delenv("BISHENG_HOME", raising=False)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with contextlib.closing(Pair(HERE, tmp_path_factory.mktemp("draft"), target="tilelang", arch=ARCH)) as made:
        yield made


def kernel_text(pair, name):
    return re.search(rf"(?ms)^def _{name}\(.*?^@launcher", pair.text)[0]


def run_matmul(pair, tiles=(16, 16, 16), dtype=np.float16):
    a, b, out = normal(20, 40, dtype=dtype), normal(40, 24, dtype=dtype, seed=1), zeros(20, 24)
    pair.run(matmul, (-(-20 // tiles[0]), -(-24 // tiles[1])), a, b, out, *tiles)
    assert_allclose(out, a.astype(float) @ b.astype(float), atol=1e-5)


def test_a_product_goes_from_memory_through_l1_and_stays_in_l0c(pair):
    run_matmul(pair)
    text = kernel_text(pair, "matmul")
    loop = text[text.index("for k in") : text.index("move_product")]
    assert "load_operand" in loop and "T.gemm" in loop and "SimtVF" not in loop


def test_tiles_smaller_than_the_cubes_blocks_are_padded_and_float32_is_exact(pair):
    run_matmul(pair, (8, 8, 8), np.float32)


def test_sums_of_bytes_are_exact_past_what_float32_holds(pair):
    a, b, out = np.full((16, 1280), 127, np.int8), np.full((1280, 16), 127, np.int8), zeros(16, 16, dtype=np.int32)
    a[:, 0] = 2
    pair.run(matmul_in_dtype_of_out, 1, a, b, out)
    assert_array_equal(out, a.astype(int) @ b.astype(int))


def test_a_float16_total_is_rounded_at_each_step(pair):
    a, b, out = zeros(16, 768, dtype=np.float16), np.ones((768, 16), np.float16), zeros(16, 16, dtype=np.float16)
    a[:, ::256] = 2048, 0.75, 0.75
    pair.run(matmul_in_dtype_of_out, 1, a, b, out)
    assert_array_equal(out, 2048)


@pytest.mark.parametrize("step", [1, 2], ids=["dma", "threads"])
def test_whole_boxes_and_those_at_an_edge_are_moved(pair, step):
    x, y, doubled = normal(20, 37 * step)[:, ::step], zeros(20, 3), zeros(20, 37 * step)[:, ::step]
    pair.run(row_sums, (3, 3), x, y, doubled)
    assert_allclose(y, np.pad(x, [(0, 0), (0, 11)]).reshape(20, 3, 16).sum(2), atol=1e-5)
    assert_array_equal(doubled, 2 * x)


def test_cores_take_more_blocks_than_there_are_cores(pair):
    x, y = normal(150, 50), zeros(150, 50)
    pair.run(softmax, 150, x, y, 64)
    sampled = y.any(1)
    assert sampled[-1] and sampled[64:128].any()
    assert_allclose(y[sampled], (np.exp(x) / np.exp(x).sum(1, keepdims=True))[sampled], rtol=1e-5)


def test_nan_and_the_functions_that_ascend_lacks(pair):
    x, y = np.array([3, np.nan, -2.5, 0.5, 7, -1, 2, 4.25], np.float32), zeros(32)
    pair.run(edge_values, 1, x, y)
    assert_array_equal(y.reshape(4, 8), [np.fmax(x, 1), np.full(8, -2.5), x % 2, np.nancumsum(x)])


def test_a_scalar_from_the_vector_unit_steers_a_branch(pair):
    x, y = np.full(32, 8, np.float32), zeros(32)
    pair.run(halve_until_small, 1, x, y, 6.0)
    assert_array_equal(y, 1)


def test_an_array_that_is_read_back_is_left_to_the_threads(pair):
    scratch, y = zeros(64, dtype=np.int32), zeros(64, dtype=np.int32)
    pair.run(reverse_through, 1, scratch, y)
    assert_array_equal(y, np.arange(64)[::-1])
    assert not re.search(r"store_tile\(\w+, scratch", kernel_text(pair, "reverse_through"))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("sids=1", "sids=2"), ("clear_accum=k == 0", "clear_accum=False"), ("grid_z - core", "grid_z - core - 1")],
)
def test_a_planted_fault_is_caught(tmp_path, right, wrong):
    def plant(text):
        assert right in text
        return text.replace(right, wrong)

    faulty = Pair(HERE, tmp_path, plant, target="tilelang", arch=ARCH)
    with contextlib.closing(faulty), pytest.raises(Refusal) as refusal:
        run_matmul(faulty)
    assert refusal.value.diagnostics[0].code == "G202"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("ct.atomic_cas(x, 0, 0, 1)", "no atomic `cas`"),
        ("ct.scatter(x, 1, ct.atomic_add(x, 0, 1))", "orders no other access"),
        ("ct.scatter(x, 1, ct.gather(x, 0).astype(ct.float64).astype(x.dtype))", "no float64"),
    ],
)
def test_what_ascend_lacks_is_refused_at_its_line(write, body, reason):
    path = write(f"import cuda.tile as ct\n\n@ct.kernel\ndef kernel(x):\n    {body}\n")
    with pytest.raises(Refusal) as refusal:
        convert(path, "cutile", "tilelang", arch=ARCH)
    (found,) = refusal.value.diagnostics
    assert (found.code, found.location.line) == ("T110", 5) and reason in found.message


def test_host_code_moves_to_the_npu_and_the_header_says_how_far_it_was_checked(write):
    result = translate_file(write(DOUBLE), target="tilelang", arch=ARCH, examples=["run(f32[200])"])
    assert (result["status"], result["checked"]["compiled_to"]) == ("passed_untimed", "Ascend C")
    text = Path(result["output"]).read_text()
    assert "lowered to Ascend C for ascend950, which was not compiled.\n# Not timed. Host code run" in text
    assert "x.is_npu" in text and 'device="npu"' in text and "torch.cuda" not in text


@pytest.mark.parametrize("is_accepted", [True, False])
def test_where_cann_is_installed_its_compiler_has_the_last_word(write, tmp_path, monkeypatch, is_accepted):
    """With a stand-in, which may reject a kernel that has a vector function."""
    verdict = "true" if is_accepted else "echo 'k.asc:1: error: no such intrinsic' && exit 1"
    compiler = f"""
        #!/bin/sh
        [ "$1" = --version ] && exec echo "clang version 15 (a stand-in: {is_accepted})"
        for output; do case "$output" in *.asc) grep -q __simt_vf__ "$output" && {verdict};; esac; done
        echo object > "$output"
    """
    for name in ("bisheng", "ld.lld"):
        write(compiler, f"cann/bin/{name}").chmod(0o755)
    monkeypatch.setenv("BISHENG_HOME", str(tmp_path / "cann"))
    monkeypatch.setenv("TILELANG_DISABLE_CACHE", "1")
    result = translate_file(write(DOUBLE), target="tilelang", arch=ARCH)
    if is_accepted:
        assert "compiled for ascend950.\n# Not timed." in Path(result["output"]).read_text()
    else:
        assert result["exit_code"] and "bisheng: no such intrinsic" in result["diagnostics"][0]["message"]


def test_a_gpu_kernel_in_tilelang_moves_to_ascend(tmp_path):
    source = HERE.parents[1] / "corpus/tilelang/rms_norm.py"
    result = translate_file(source, source="tilelang", target="tilelang", arch=ARCH, output=tmp_path / "out.py")
    assert result["status"] == "passed_untimed", result["diagnostics"]
    text = (tmp_path / "out.py").read_text()
    assert "import tilelang.ascend.language as T" in text and "import tilelang.language" not in text
