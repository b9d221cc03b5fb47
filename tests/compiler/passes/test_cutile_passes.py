"""The passes that only cuTile needs."""

from dataclasses import replace

import pytest
from small_ir import body, kernel, op_names, through

from translate.compiler.ir import dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.cutile.doubles import keep_doubles
from translate.compiler.passes.cutile.latency import hint_latency
from translate.compiler.passes.cutile.memory import lower_accesses
from translate.compiler.passes.cutile.refusals import refuse_what_is_missing
from translate.compiler.passes.cutile.tma import make_tma_optional
from translate.core.diagnostics import Refusal

COPY = "ct.store(y, (n,), ct.load(x, (n,), (TILE,)))"


def changed(program, kind, **fields):
    return walk.rewrite_program(program, lambda node: replace(node, **fields) if isinstance(node, kind) else node)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, ["tile_load", "tile_store"]),
        ({"aligned": False, "offsets": (static.ONE,)}, ["method", "writing_method"]),
        ({"may_miss": frozenset([0])}, ["gather", "scatter"]),
    ],
    ids=["aligned", "unaligned", "may start outside"],
)
def test_a_box_takes_the_fastest_access_that_is_defined_for_it(fields, expected):
    after = body(through(lower_accesses, changed(kernel(COPY), ir.View, **fields), "cutile"))
    assert [op.name for op in walk.ops_with(after, "read", "write")] == expected
    assert not walk.accesses(after)


@pytest.mark.parametrize(("choices", "values"), [({}, (False, True)), ({"tma": False}, (False,))])
def test_tma_is_optional_without_a_product(choices, values):
    after = through(make_tma_optional, kernel(COPY), "cutile", **choices)
    assert after.kernels[0].launch.tuned == (("ALLOW_TMA", values),)


@pytest.mark.parametrize(("choices", "is_hinted"), [({}, True), ({"latency": False}, False)])
def test_the_sources_stages_become_a_latency(choices, is_hinted):
    before = kernel("""
        total = ct.zeros((TILE, TILE), ct.float32)
        for k in range(n):
            a = ct.load(x, (k, 0), (TILE, TILE))
            total = ct.mma(a, a, total)
    """)
    after = through(hint_latency, changed(before, ir.For, stages=static.const(3)), "cutile", **choices)
    assert dict(after.kernels[0].launch.hints).get("latency") == (static.const(3) if is_hinted else None)
    assert bool(walk.find(body(after), ir.For)[0].stages) == is_hinted


@pytest.mark.parametrize(("number", "is_spelled"), [(0.1, True), (0.5, False)])
def test_a_double_that_float32_cannot_hold_is_spelled_in_full(number, is_spelled):
    before = kernel("result = ct.gather(x, 0).astype(ct.float64) * 0.25")
    before = walk.rewrite_program(before, lambda node: static.const(number) if node == static.const(0.25) else node)
    assert ("double" in op_names(keep_doubles(before))) == is_spelled


def test_an_atomic_maximum_of_halves_is_refused():
    before = kernel("ct.atomic_max(y, 0, 1)")
    before = changed(before, ir.Atomic, type=ir.Tile(dtypes.named("float16")))
    with pytest.raises(Refusal, match="no atomic max"):
        refuse_what_is_missing(before)
