"""Pointers and boxes, from Triton to TileLang."""

import contextlib
import importlib.util
import re
from pathlib import Path

import pytest
from harness import Pair
from numpy.testing import assert_array_equal

from translate.compiler.convert import convert
from translate.core.diagnostics import Refusal
from translate.core.failure import Failure

SOURCE = Path(__file__).with_name("tilelang_pointers.py")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("draft")
    with contextlib.closing(Pair(SOURCE, folder, target="tilelang", source="triton", examples=("",))) as made:
        yield made


@pytest.mark.parametrize(
    "call",
    [
        "multiply(80, 96, 208)",
        "multiply(80, 33, 208)",
        "multiply(48, 80, 144, is_transposed=True)",
        "multiply(70, 33, 75, is_transposed=True)",
        "multiply(64, 64, 128, right=torch.int8)",
        "multiply(64, 64, 128, torch.int8, torch.int8)",
        "scan([0, 70, 70, 71, 200], is_ragged=True, is_transposed=False)",
        "scan([0, 112, 224], is_ragged=False, is_transposed=True)",
        "shift(100, -3, 32)",
        "shift(20, -5, 64)",
        "shift(96, -32, 32)",
        "shift(5, 2, 1)",
        "step(64, 320)",
        "step(64, 64)",
        "gather(24)",
        "gather(5)",
        "in_all_bits()",
        "in_place()",
        "added_in_place()",
        "described(16)",
        "times_zero()",
        "far_past_the_end()",
        "from_pages(40)",
        "from_pages(300)",
        "in_two_loops(5, 9)",
        "in_two_loops(1, 2)",
        "in_two_loops(3, 3)",
        "divided(torch.float32)",
        "divided(torch.float64)",
        "with_nan_rows(torch.float32)",
        "with_nan_rows(torch.int32)",
        "with_placeholder(0)",
        "with_placeholder(1)",
        "with_placeholder(2)",
    ],
)
def test_results_are_exact(pair, call):
    assert_array_equal(*pair.evaluate(call))


def test_an_update_through_shared_memory_waits_for_its_loads(pair):
    assert re.search(r"sync_threads.*still be reading c\n *store_box\(.*staged=staged", pair.text)


def test_a_descriptor_of_another_block_shape_is_an_error(pair):
    with pytest.raises(Failure, match="block shape differs"):
        pair.evaluate("described(1)")


def test_a_negative_constant_divisor_is_an_error(pair):
    with pytest.raises(Failure, match="has to be positive"):
        pair.evaluate("gather(-2)")


def test_one_build_serves_sizes_with_the_same_factors(pair):
    count = "torch.tensor(sum(map(len, COMPILED.values())))"
    pair.evaluate("shift(33, 1, 16)")
    (before,) = pair.evaluate(count)
    for size in (35, 47, 61):
        assert_array_equal(*pair.evaluate(f"shift({size}, 1, 16)"))
    assert pair.evaluate(count) == [before]


def test_pointers_are_refused_for_ascend():
    with pytest.raises(Refusal, match="takes pointers"):
        convert(SOURCE, "triton", "tilelang", arch="ascend950")


@pytest.mark.gpu
def test_rows_past_two_billion_elements(pair):
    assert_array_equal(*pair.evaluate("far_apart()"))


@pytest.fixture(scope="module")
def draft(pair, tmp_path_factory):
    path = tmp_path_factory.mktemp("imported") / "draft.py"
    path.write_text(pair.text)
    spec = importlib.util.spec_from_file_location("pointer_draft", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def cuda(draft, program, **settings):
    from translate.gate.toolkits.tilelang import compiler

    settings |= {"vectorize": True, "wide": False, "threads": 128}
    with draft.checked_passes(rewrites=draft.rewrites_for(settings)):
        return compiler.lower(program, "sm_90", draft.pass_configs(settings)).source


def test_a_load_that_converts_reads_nothing_outside_its_mask(draft):
    import tilelang.language as T

    source = cuda(draft, draft._squares(T.float16, T.float32, 2048, draft.factors_of(48), threads=128))
    assert re.search(r"load_global_\d+_conditional\(\(?&\(x\[", source)
    assert not re.search(r"\(x \+", source)


@pytest.mark.parametrize(
    ("stored", "size", "bits"), [("float16", 48, "128"), ("float32", 48, "64"), ("float32", 47, None)]
)
def test_a_thread_loads_as_many_neighbours_as_it_can_store_at_once(draft, capfd, stored, size, bits):
    import tilelang.language as T

    source = cuda(draft, draft._squares(T.float16, T.dtype(stored), 2048, draft.factors_of(size), threads=128))
    assert next(iter(re.findall(r"load_global_(\d+)_conditional", source)), None) == bits
    assert "coalesced_width" not in capfd.readouterr().err


def test_a_box_that_starts_at_a_remainder_checks_its_start(draft):
    import tilelang.language as T

    source = cuda(draft, draft._window(T.float32, T.float32, 2**30 + 1))
    assert re.search(r"load_global_32_conditional.*\(0 <= ", source)


def test_operands_are_fetched_ahead_in_the_widest_copies(draft):
    import tilelang.language as T

    factors = draft.factors_of(64, 64, strides=[64, 64, 1, 1, 64])
    program = draft._product(T.float16, T.float16, T.float32, 64, factors, TF32=True, by_tma=True)
    transposed = cuda(draft, program, tma=True)
    assert {"a", "b"} == set(re.findall(r"tma_load\(([ab])_desc", transposed))
    dtypes = T.float16, T.float16, T.float32, T.float32, T.int64
    ragged = cuda(draft, draft._states(*dtypes, 64, 32, False, False, draft.factors_of(0), TF32=True, staged=True))
    assert {"k", "v"} == set(re.findall(r"cp_async_gs\w*<16>.*?\(&\(([kv])\[", ragged))


def test_rows_from_a_table_of_pages_are_fetched_ahead(draft):
    import tilelang.language as T

    program = draft._paged(T.float16, T.float16, T.int32, T.float32, 16, 64, draft.factors_of(40), TF32=True)
    assert {"weights", "cache"} == set(
        re.findall(r"cp_async_gs\w*<16>.*?\(&\((weights|cache)\[", cuda(draft, program, stages=2))
    )


def test_each_of_two_loops_has_bulk_copies(draft):
    import tilelang.language as T

    dtypes = T.float16, T.float16, T.float32, T.float16, T.float16
    program = draft._two_loops(*dtypes, 64, draft.factors_of(3), TF32=True, staged=True, by_tma=True)
    source = cuda(draft, program, stages=2, by_tma=True)
    assert len(set(re.findall(r"tma_load\(b_desc\w*, (\w+)", source))) == 2
    assert "cp_async" not in source


def test_only_a_quotient_that_asks_for_it_is_rounded_correctly(draft):
    import tilelang.language as T

    source = cuda(draft, draft._shares(T.float32, T.float32, 128))
    assert source.count("div.full.f32") == 1
    assert "ex2.approx.ftz.f32" in source
