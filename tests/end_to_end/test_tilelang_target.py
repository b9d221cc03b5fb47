"""The TileLang back end. `TEST_TARGET=tilelang` gives it the other tests' kernels too."""

import contextlib
import math
import re
from pathlib import Path

import cuda.tile as ct
import library
import numpy as np
import pytest
import torch
from harness import Pair, normal, zeros
from numpy.testing import assert_allclose, assert_array_equal

from translate import translate_folder
from translate.core.failure import Failure
from translate.gate.toolkits.tilelang import compiler as tilelang_compiler
from translate.workers import loading

Size = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with contextlib.closing(Pair(Path(__file__), tmp_path_factory.mktemp("draft"), target="tilelang")) as pair:
        yield pair


@pytest.fixture(scope="module")
def module(pair, tmp_path_factory):
    path = tmp_path_factory.mktemp("emitted") / "kernels.py"
    path.write_text(pair.text)
    kernels = ("matmul", "attention", "peaks", "width_of")
    return loading.load(loading.Subject("tilelang", path, Path(__file__), kernels), False, 2)


@pytest.fixture(scope="module")
def lower(module):
    """Lowers an emitted kernel for an H100, as its launcher would with these settings."""

    def lower(name, shapes, *constants, arch="sm_90", tma=False, reuse=False, prove=False, **settings):
        factory, names = getattr(module, f"_{name}"), getattr(module, name).names
        arrays = (torch.empty(shape, dtype=torch.float16, device="meta") for shape in shapes)
        function = factory(
            *module.build_arguments(factory, dict(zip(names, arrays, strict=False)), constants), **settings
        )
        options = module.pass_configs({"vectorize": True, "wide": False, "tma": tma, "reuse": reuse, "prove": prove})
        return tilelang_compiler.lower(function, arch, options, must_fit=False)

    return lower


@ct.kernel
def matmul(a, b, c, M: Size, N: Size, K: Size):
    total = ct.zeros((M, N), ct.float32)
    for k in range(ct.cdiv(a.shape[1], K)):
        x = ct.load(a, (ct.bid(0), k), (M, K), padding_mode=ZERO)
        total = ct.mma(x, ct.load(b, (k, ct.bid(1)), (K, N), padding_mode=ZERO), total)
    ct.store(c, (ct.bid(0), ct.bid(1)), total.astype(c.dtype))


@ct.kernel
def attention(q, k, v, out, M: Size, N: Size, D: Size):
    query = ct.load(q, (ct.bid(0), 0), (M, D), padding_mode=ZERO)
    best, weight = ct.full((M, 1), -math.inf, ct.float32), ct.zeros((M, 1), ct.float32)
    total = ct.zeros((M, D), ct.float32)
    for n in range(ct.cdiv(k.shape[0], N)):
        keys = ct.load(k, (n, 0), (N, D), padding_mode=ZERO)
        scores = ct.mma(query, ct.transpose(keys), ct.zeros((M, N), ct.float32))
        scores = ct.where(n * N + ct.arange(N, dtype=ct.int32)[None, :] < k.shape[0], scores, -math.inf)
        new_best = ct.maximum(best, ct.max(scores, 1, keepdims=True))
        shares, decay = ct.exp2(scores - new_best), ct.exp2(best - new_best)
        weight = weight * decay + ct.sum(shares, 1, keepdims=True)
        total = ct.mma(shares.astype(v.dtype), ct.load(v, (n, 0), (N, D), padding_mode=ZERO), total * decay)
        best = new_best
    ct.store(out, (ct.bid(0), 0), (total / weight).astype(out.dtype))


def test_attention_on_ragged_lengths(pair):
    q, k, v = (normal(n, 16, dtype=np.float16, seed=seed) for seed, n in enumerate((20, 37, 37)))
    out = zeros(20, 16)
    pair.run(attention, 2, q, k, v, out, 16, 16, 16)
    shares = np.exp2(q.astype(float) @ k.T)
    assert_allclose(out, shares / shares.sum(1, keepdims=True) @ v, atol=2e-3)


@pytest.mark.parametrize(
    ("name", "shapes", "tile_bytes"),
    [("matmul", [(1024, 1024)] * 3, 2 * 64 * 64 * 2), ("attention", [(1024, 64)] * 4, 2 * 64 * 64 * 2)],
)
def test_cuda_has_tensor_cores_a_pipeline_and_swizzled_tiles(lower, name, shapes, tile_bytes):
    lowered = lower(name, shapes, 64, 64, 64, tma=True, stages=3)
    assert "tl::wgmma_ss" in lowered.source
    assert "tl::tma_load" in lowered.source
    assert lowered.shared >= 3 * tile_bytes
    assert re.search(r"mbarrier\[.* % 3\).*\.wait", lowered.source)
    swizzles = re.findall(r"initialize_wgmma_descriptor<(\d+)", lowered.source)
    assert set(swizzles) == {"1"}  # that of 128 bytes; 0 is none
    assert ("tl::wgmma_rs" in lowered.source) == (name == "attention")  # its weights stay in registers


def test_an_older_card_gets_asynchronous_copies(lower):
    source = lower("matmul", [(1024, 1024)] * 3, 64, 64, 32, arch="sm_80", stages=2).source
    assert all(word in source for word in ("mma_sync", "cp_async_gs", "ldmatrix"))


def test_tiles_that_do_not_fit_together_take_turns(lower):
    needs = [lower("attention", [(1024, 64)] * 4, 64, 64, 64, stages=0, reuse=flag).shared for flag in (False, True)]
    assert needs[0] - needs[1] == 64 * 64 * 2


@ct.kernel
def peaks(a, b, out, M: Size, N: Size, K: Size):
    product = ct.mma(ct.load(a, (0, 0), (M, K)), ct.load(b, (0, 0), (K, N)), ct.zeros((M, N), ct.float32))
    ct.store(out, (0,), ct.max(product, 0).astype(out.dtype))


def test_a_reduction_down_a_product_keeps_its_threads(pair, module, lower, monkeypatch):
    a, b, out = normal(128, 32, dtype=np.float16), normal(32, 16, dtype=np.float16, seed=1), zeros(16)
    pair.run(peaks, 1, a, b, out, 128, 16, 32)
    assert_allclose(out, (a.astype(float) @ b).max(0), rtol=1e-5)
    monkeypatch.setattr(module, "warp_size", lambda: 32)
    call = "peaks", [a.shape, b.shape, out.shape], 128, 16, 32
    with pytest.raises(Failure) as capped:
        lower(*call, threads=128)
    assert "__launch_bounds__(128" in lower(*call, **module.simpler({"threads": 128}, str(capped.value))).source


@ct.kernel
def shuffles(x, ids, out, counts):
    tile = ct.load(x, (0, 0), (8, 8), padding_mode=ct.PaddingMode.NEG_INF)
    tile = ct.maximum(tile, ct.transpose(tile))
    halves = ct.extract(tile, (0, 1), (8, 4)) - ct.extract(tile, (0, 0), (8, 4))
    ct.store(out, (0, 0), ct.cumsum(halves, 1))
    ct.atomic_add(counts, ct.load(ids, 0, 8), 1)
    ct.atomic_add(counts, 0, 10)


def test_elements_that_cross_threads_and_atomics_that_run_once(pair):
    x, out, counts = normal(8, 7), zeros(7, 4), zeros(4, dtype=np.int32)
    pair.run(shuffles, 1, x, np.array([0, 3, 3, -1, 4, 1, 0, 9], np.int32), out, counts)
    padded = np.pad(x, ((0, 0), (0, 1)), constant_values=-np.inf)
    tile = np.maximum(padded, padded.T)
    assert_allclose(out, (tile[:, 4:] - tile[:, :4]).cumsum(1)[:7], atol=1e-6)
    assert_array_equal(counts, [12, 1, 0, 2])


_CALL_ON_THE_CPU = """
import sys, tilelang, torch
from translate.workers import fake_cuda
from translate.gate.toolkits import Mode
from translate.gate.toolkits.tilelang import simulator as tilelang_simulator

def compile(function, **options):
    names = [each.name for each in tilelang_simulator.program_of(function, "").parameters]
    arrays = lambda args: {name: a.numpy() if torch.is_tensor(a) else a for name, a in zip(names, args)}
    return lambda *args: tilelang_simulator.simulate(function, arrays(args), Mode(), "")

fake_cuda.install("sm_90")
tilelang.compile, sys.modules["cuda.tile"] = compile, None
import lib
print(*lib.OPS["cutile"]["double"](torch.arange(-5.0, 6.0)).tolist())
"""


def test_a_migrated_folder_shares_its_macros_and_runs(tmp_path, monkeypatch):
    files = {name: text for name, text in library.FILES.items() if "shift" not in name}
    source, out = library.make(tmp_path / "src", files), tmp_path / "out"
    result = translate_folder(source, output=out, target="tilelang", min_speed=0)
    assert (result["exit_code"], result["import_check"]) == (0, "passed")
    written = library.contents(out)
    assert written.keys() - files.keys() == {"lib/tilelang_support.py"}
    assert b"@T.macro\ndef softsign(v):" in written["lib/common.py"]
    monkeypatch.setenv("DISABLE_AUTOTUNE", "1")
    found = library.python(_CALL_ON_THE_CPU, out).splitlines()[-1].split()
    assert list(map(float, found)) == pytest.approx(library.expected("double"))


def pages_as_rows(pages, COUNT):
    ROWS = COUNT * 8
    return ct.load(pages, (0, 0, 0), (COUNT, 8, 16)).reshape((ROWS, 16))


@ct.kernel
def product_of_either(a, b, pages, out, COUNT: Size):
    if COUNT == 1:  # noqa: SIM108
        right = ct.load(b, (0, 0), (16, 16))
    else:
        right = pages_as_rows(pages, COUNT)
    ct.store(out, (0, 0), ct.mma(ct.load(a, (0, 0), (16, 16)), right, ct.zeros((16, 16), ct.float32)))


@pytest.mark.parametrize("count", [1, 2])
def test_only_the_operand_that_a_flag_chooses_is_rearranged(pair, count):
    a, b = normal(16, 16, dtype=np.float16), normal(16, 16, dtype=np.float16, seed=1)
    pages, out = normal(2, 8, 16, dtype=np.float16, seed=2), zeros(16, 16)
    pair.run(product_of_either, 1, a, b, pages, out, count)
    assert_allclose(out, a.astype(float) @ (b if count == 1 else pages.reshape(16, 16)), atol=1e-3)


def scaled(tile, factor):
    return tile * factor


@ct.kernel
def two_factors(x, out, first, second):
    tile = ct.load(x, (0,), (8,))
    ct.store(out, (0,), scaled(tile, first) + scaled(tile + 1, second))


def test_numbers_that_go_to_one_helper_stay_apart(pair):
    """TileLang renames each after the macro's parameter."""
    x, out = normal(8), zeros(8)
    pair.run(two_factors, 1, x, out, 2.0, 8.0)
    assert_allclose(out, x * 2 + (x + 1) * 8, rtol=1e-6)


@ct.kernel
def width_of(x, out):
    width = x.shape[1]
    ct.store(out, (0,), ct.full((1,), width, ct.float32))


def test_a_build_for_open_sizes_is_found_again(module, monkeypatch):
    """TileLang renames a symbol after the variable that it is assigned to."""
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    for width in (5, 7):
        arrays = {"x": torch.empty(3, width), "out": torch.empty(1)}
        built_from = module.build_arguments(module._width_of, arrays, [])
    search = module.BuildSearch(module._width_of, built_from, (1,), 2, list(arrays.values()), [], [])
    settings = {"threads": 32, "vectorize": True, "wide": False}
    key = search.key(settings)
    module._width_of(*built_from)
    assert "width" in str(built_from)
    assert search.key(settings) == key


@ct.kernel
def whole_tiles(x, out, TILE: Size):
    count = x.shape[0] // TILE
    for turn in range(ct.bid(0), 2 * count):
        ct.store(out, (turn % count,), ct.load(x, (turn % count,), (TILE,)))


def test_a_count_of_zero_may_divide_in_a_loop_that_never_runs(pair):
    x, out = normal(8), zeros(8)
    pair.run(whole_tiles, 1, x, out, 16)
    assert not out.any()
    pair.run(whole_tiles, 1, x, out, 4)
    assert_array_equal(out, x)


@ct.kernel
def maybe_summed(x, out, SUMS: Size):
    total = ct.zeros((16,), ct.float32)
    for turn in range(x.shape[0] // 16):
        tile = ct.load(x, (turn,), (16,))
        if SUMS:
            total += tile
        else:
            ct.store(out, (turn,), tile)
    if SUMS:
        ct.store(out, (0,), total)


def test_a_fragment_that_is_only_filled_gets_a_layout(pair):
    x, out = normal(32), zeros(32)
    pair.run(maybe_summed, 1, x, out, 0)
    assert_array_equal(out, x)


def either_way(tile, TURNED: Size):
    if TURNED == 1:
        tile = ct.transpose(tile)
    return tile + ct.sum(tile)


@ct.kernel
def turned(x, out):
    ct.store(out, (0, 0), either_way(ct.load(x, (0, 0), (8, 16)), 1))


def test_a_helpers_branch_on_a_literal_is_dropped(pair):
    x, out = normal(8, 16), zeros(16, 8)
    pair.run(turned, 1, x, out)
    assert_allclose(out, x.T + x.sum(), atol=1e-5)
    assert not re.search(r"if 1 == \d", pair.text)


@ct.kernel
def swizzled_batches(x, out, rows: int, columns: int, group: int):
    within = ct.bid(0) % (rows * columns)
    first = within // (group * columns) * group
    height = min(rows - first, group)
    row, column = first + within % height, within % (group * columns) // height
    ct.store(out, (row, column), ct.load(x, (row, column), (4, 4)))


def test_an_index_of_many_divisions_is_kept_in_a_variable(pair):
    x, out = normal(12, 8), zeros(12, 8)
    pair.run(swizzled_batches, 6, x, out, 3, 2, 2)
    assert_array_equal(out, x)
    assert re.search(r"row = T\.alloc_var", pair.text)


@ct.kernel
def many_ways(x, out, STEP: Size):
    tile = ct.load(x, (0,), (8,))
    if STEP == 0:
        ct.store(out, (0,), tile)
    elif STEP == 1:
        ct.store(out, (0,), tile + 1)
    elif STEP == 2:
        ct.store(out, (0,), tile + 2)
    elif STEP == 3:
        ct.store(out, (0,), tile + 3)
    elif STEP == 4:
        ct.store(out, (0,), tile + 4)
    elif STEP == 5:
        ct.store(out, (0,), tile + 5)
    elif STEP == 6:
        ct.store(out, (0,), tile + 6)
    elif STEP == 7:
        ct.store(out, (0,), tile + 7)
    elif STEP == 8:
        ct.store(out, (0,), tile + 8)
    elif STEP == 9:
        ct.store(out, (0,), tile + 9)
    elif STEP == 10:
        ct.store(out, (0,), tile + 10)


@pytest.mark.parametrize("step", [1, 10])
def test_branches_may_nest_deeper_than_pythons_loops(pair, step):
    x, out = normal(8), zeros(8)
    pair.run(many_ways, 1, x, out, step)
    assert_array_equal(out, x + step)
