"""The shared passes that rewrite statements. Each program is run before and after."""

import numpy as np
import pytest
from small_ir import assert_same_results, body, kernel, op_names, program

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk
from translate.compiler.passes.counters import derive_counters
from translate.compiler.passes.dead_code import remove_dead_code
from translate.compiler.passes.inlining import inline_helpers
from translate.compiler.passes.jumps import remove_jumps
from translate.compiler.passes.loop_guards import fold_loop_guards
from translate.compiler.passes.masks import skip_whole_masks
from translate.compiler.passes.retyped import rename_retyped
from translate.compiler.passes.tuples import split_tuples
from translate.compiler.passes.unit_axes import fold_unit_axes


def rewritten(step, before, counts=(0, 3, 7), **arguments):
    """The pass's output, once it has given the input's results for each count."""
    after = step(before)
    arrays = {"x": np.arange(1, 33, dtype=np.int32), "y": np.zeros(32, np.int32)}
    for n in counts:
        assert_same_results(before, after, **arrays | {"n": n, "TILE": 4} | arguments)
    return after


@pytest.mark.parametrize("jump", ["break", "continue"])
def test_jumps_become_flags(jump):
    before = kernel(f"""
        i = 0
        while i < 6:
            i += 1
            ct.scatter(y, i, i)
            if i == n:
                {jump}
            ct.scatter(y, i + 8, i)
        ct.scatter(y, 20, i)
    """)
    after = rewritten(remove_jumps, before)
    assert not walk.find(body(after), ir.Break | ir.Continue)


def test_a_guard_at_the_end_of_a_loop_becomes_its_bound():
    before = kernel("""
        ct.scatter(y, 31, 1)
        for i in range(4):
            row = ct.bid(0) + 2 + i
            if row < n:
                ct.scatter(y, row, row)
    """)
    assert not walk.find(body(rewritten(fold_loop_guards, before)), ir.If)


def test_a_guard_whose_limit_is_loaded_stays():
    before = kernel("""
        for i in range(4):
            row = n + i
            if row < ct.gather(y, 0):
                ct.scatter(y, row, row)
    """)
    assert fold_loop_guards(before) == before


def test_a_stepped_variable_is_computed_from_the_count():
    before = kernel("""
        at = n
        for i in range(1, n, 2):
            ct.scatter(y, i, ct.gather(x, at))
            at += 3
        ct.scatter(y, 31, at + 1)
    """)
    (loop,) = walk.find(body(rewritten(derive_counters, before)), ir.For)
    assert walk.assigned(loop.body[:1]) == {"at"}
    assert "at" not in walk.reads(loop.body[0])


def test_a_swap_of_tuple_items_reads_before_it_writes():
    before = kernel("""
        a, b = n + 1, n + 2
        for i in range(n):
            a, b = b, a + b
        ct.scatter(y, 0, a)
        ct.scatter(y, 1, b)
    """)
    after = rewritten(split_tuples, before)
    assert all(isinstance(assign.target, ir.Name) for assign in walk.find(body(after), ir.Assign))


def test_an_inlined_helper_keeps_its_early_return_and_the_order_of_accesses():
    before = program("""
        def bump(y, at):
            ct.scatter(y, 0, ct.gather(y, 0) + 1)
            if at > 2:
                return at * 2
            at += 5
            return at

        @ct.kernel
        def kernel(x, y, n: int, TILE: ct.Constant[int]):
            ct.scatter(y, 1, ct.gather(y, 0) + bump(y, n) + n)
    """)
    after = rewritten(lambda p: inline_helpers(p, keeps=lambda call: False, is_heavy=lambda node: False), before)
    assert len(after.functions) == 1


def test_dead_code_goes_and_effects_stay():
    before = kernel("""
        unused = ct.gather(x, 0) * 2
        if n > 1:
            also_unused = unused + 1
        old = ct.atomic_add(y, 0, 1)
    """)
    (statement,) = (each for each in body(remove_dead_code(before)) if not isinstance(each, ir.Comment))
    assert walk.find(statement, ir.Atomic)


def test_a_variable_that_a_loop_retypes_gets_another_name_there():
    before = kernel("""
        value = ct.load(x, (0,), (TILE,))
        ct.store(y, (0,), value)
        for i in range(n):
            value = ct.gather(x, i)
            ct.scatter(y, 8 + i, value)
    """)
    (loop,) = walk.find(body(rewritten(rename_retyped, before)), ir.For)
    assert "value" not in walk.names(loop)


def test_unit_axes_fold_into_the_load_and_the_store():
    before = kernel("""
        row = ct.load(x, (n, 0), (1, TILE)).reshape((TILE,))
        ct.store(y, (0, 1), (row + 1).reshape((1, TILE)))
    """)
    matrices = {"x": np.arange(64).reshape(8, 8), "y": np.zeros((8, 8), np.int64)}
    assert "reshape" not in op_names(rewritten(fold_unit_axes, before, **matrices))


def test_a_mask_is_added_only_to_the_tiles_that_it_cuts():
    before = kernel("""
        a = ct.load(x, (0, 0), (TILE, TILE))
        for j in range(3):
            keys = j * TILE + ct.arange(TILE, dtype=ct.int32)[None, :]
            mask = ct.where(keys < n, ct.zeros((TILE, TILE), ct.float32), -1000.0)
            scores = ct.mma(a, a, mask)
            ct.store(y, (0, j), scores)
    """)
    matrices = {"x": np.ones((4, 4), np.float32), "y": np.zeros((4, 12), np.float32)}
    assert "add_mask" in op_names(rewritten(skip_whole_masks, before, counts=range(13), **matrices))
