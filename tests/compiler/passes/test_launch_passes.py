"""The shared passes that plan a launch, order accesses, and leave settings for the launcher to time."""

import numpy as np
import pytest
from small_ir import body, kernel, op_names, program, run, through

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk
from translate.compiler.passes.barriers import insert_barriers
from translate.compiler.passes.block_order import order_blocks
from translate.compiler.passes.launch import plan_launch
from translate.compiler.passes.parts import allow_parts
from translate.compiler.passes.triton.in_place import insert_triton_barriers
from translate.compiler.passes.waves import allow_waves

MATRICES = "a, b, c, TM: ct.Constant[int], TN: ct.Constant[int], TK: ct.Constant[int]"
MATMUL = """
    total = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.cdiv(a.shape[1], TK)):
        total = ct.mma(ct.load(a, (ct.bid(0), k), (TM, TK)), ct.load(b, (k, ct.bid(1)), (TK, TN)), total)
    ct.store(c, (ct.bid(0), ct.bid(1)), {})
"""
PERSISTENT = """
    count = n
    for i in range(ct.bid(0), n, ct.num_blocks(0)):
        {}
"""


def tuned(program):
    return dict(program.kernels[0].launch.tuned)


def test_a_launch_knows_what_helpers_write():
    before = program("""
        def put(array, value):
            ct.store(array, (0,), value)

        @ct.kernel
        def kernel(x, y, TILE: ct.Constant[int]):
            put(y, ct.load(x, (0,), (TILE,)))
    """)
    launch = plan_launch(before).kernels[0].launch
    assert (launch.arrays, launch.writes, launch.dot, launch.untimed) == (("x", "y"), ("y",), False, False)
    assert launch.tile.id == "TILE"


def test_a_kernel_that_waits_for_another_is_never_timed():
    before = kernel("""
        while ct.atomic_add(x, 0, 0) == 0:
            pass
        ct.scatter(y, 0, 1)
    """)
    assert plan_launch(before).kernels[0].launch.untimed


@pytest.mark.parametrize(
    ("second", "has_barrier"),
    [
        ("ct.store(x, (0,), ct.load(y, (1,), (TILE,)))", True),
        ("ct.store(y, (1,), tile)", False),  # the same lanes, or apart
        ("ct.store(y, (1,), ct.zeros((8,), y.dtype))", True),
        ("other = ct.load(x, (1,), (TILE,))", False),
    ],
)
def test_a_barrier_goes_between_accesses_that_may_meet(second, has_barrier):
    before = kernel(f"tile = ct.load(x, (0,), (TILE,))\nct.store(y, (0,), tile)\n{second}\n")
    assert bool(walk.ops(body(insert_barriers(before)), "barrier")) == has_barrier


def reasons(program):
    return [each.comment for each in walk.find(body(program), ir.Evaluate) if walk.ops(each, "barrier")]


def test_a_barrier_says_why_it_is_there():
    before = kernel("ct.scatter(y, n, 1)\na = ct.gather(y, 1) + ct.gather(x, 0)\nct.scatter(x, 1, a)")
    assert reasons(insert_barriers(before)) == [
        "# other threads may still be writing y",
        "# other threads may still be reading x",
    ]


@pytest.mark.parametrize(
    ("loop", "index", "has_barrier"),
    [
        ("range(n)", "lanes + i * TILE", False),
        ("range(n)", "n + TILE * i + ct.arange(TILE, dtype=ct.int32)", False),
        ("range(0, n, TILE)", "i + lanes", False),
        ("range(n)", "(i, lanes)", False),
        ("range(n)", "i + lanes", True),
        ("range(n)", "i * 8 + lanes", True),
        ("range(n)", "i * TILE + 2 * lanes", True),
        ("range(n)", "i // 2 * TILE + lanes", True),
        ("range(n)", "i * TILE + lanes - i", True),
        ("range(n)", "i * TILE + lanes + ct.gather(x, i).astype(ct.int32)", True),
        ("range(n)", "(i * TILE + lanes).astype(ct.int8)", True),
        ("range(n)", "i * TILE + lanes + shift", True),
    ],
)
def test_iterations_that_never_meet_need_no_barrier(loop, index, has_barrier):
    before = kernel(f"""
        lanes = ct.arange(TILE, dtype=ct.int32)
        shift = n
        for i in {loop}:
            shift = shift - 1
            at = {index}
            ct.scatter(y, at, ct.gather(y, at) * 2)
    """)
    assert bool(reasons(insert_barriers(before))) == has_barrier


def test_a_loop_that_runs_again_meets_its_own_stores():
    before = kernel("""
        for sweep in range(2):
            for i in range(n):
                ct.store(y, (i,), ct.load(y, (i,), (TILE,)) * 2)
    """)
    assert reasons(insert_barriers(before))


@pytest.mark.parametrize(
    ("shape", "rest", "has_barrier"),
    [
        ("1, TILE", "ct.store(x, at, a * b)", False),
        ("1, TILE", "ct.store(x, at, a * b); ct.store(y, at, a + 1)", False),
        ("1, TILE", "ct.store(y, at, a + 1)", True),  # nothing waits for b
        ("1, TILE", "ct.store(x, at, a - ct.sum(a))", True),
        ("1, TILE", "ct.store(x, at, a * 2); ct.scatter(z, 0, ct.sum(a))", True),
        ("1, TILE", "ct.store(x, (n, 1), a * 2)", True),
        ("1, TILE", "n = n + 1; ct.store(x, (n, 0), a * 2)", True),
        ("TILE, TILE", "ct.store(x, at, a * b)", True),
    ],
)
def test_triton_needs_no_barrier_where_a_store_waits_for_the_load(shape, rest, has_barrier):
    loads = f"a = ct.load(x, (n, 0), ({shape}))\nb = ct.load(y, (n, 0), ({shape}))\n"
    before = kernel(loads + rest.replace(" at,", " (n, 0),"), "x, y, z, n: int, TILE: ct.Constant[int]")
    assert bool(reasons(insert_triton_barriers(before))) == has_barrier


def test_a_barrier_parts_one_iteration_from_the_next():
    before = kernel("""
        for i in range(n):
            tile = ct.load(y, (i,), (TILE,))
            ct.store(y, (i + 1,), tile)
    """)
    (loop,) = walk.find(body(insert_barriers(before)), ir.For)
    code = [each for each in loop.body if not isinstance(each, ir.Comment)]
    assert [bool(walk.ops(each, "barrier")) for each in code] == [True, False, True, False]


@pytest.mark.parametrize(("choices", "waves"), [({}, (1, 16, 64)), ({"waves": 16}, (16,)), ({"waves": 1}, None)])
def test_a_persistent_kernel_may_take_a_larger_grid(choices, waves):
    before = kernel(PERSISTENT.format("ct.scatter(y, i, ct.gather(x, i))"))
    assert tuned(through(allow_waves, before, **choices)).get("waves") == waves


@pytest.mark.parametrize(
    "step",
    [
        "ct.scatter(y, i, ct.bid(0))",
        "ct.scatter(y, i, ct.gather(y, i - 1))",
        "count += 1; ct.scatter(y, i, count)",
        "ct.scatter(y, 0, i)",
    ],
)
def test_work_that_depends_on_the_grid_keeps_it_under_any_schedule(step):
    assert "waves" not in tuned(through(allow_waves, kernel(PERSISTENT.format(step)), waves=16))


@pytest.mark.parametrize(("choices", "rows"), [({}, (0, 8)), ({"panel": 4}, (4,)), ({"panel": 0}, None)])
def test_a_products_blocks_may_start_in_panels(choices, rows):
    after = through(order_blocks, kernel(MATMUL.format("total"), MATRICES), **choices)
    assert tuned(after).get("GRID_ROWS") == rows
    assert ("in_panels" in op_names(after)) == bool(rows)


@pytest.mark.parametrize("parts", [1, 2, 4])
def test_a_block_that_is_split_by_rows_gives_the_product(parts):
    after = through(allow_parts, kernel(MATMUL.format("total"), MATRICES))
    a, b = np.random.default_rng(0).integers(-4, 4, (2, 8, 8)).astype(np.float32)
    found = run(after, (2, 2, parts), a=a, b=b, c=np.zeros_like(a), TM=4, TN=4, TK=2, PARTS=parts)
    assert "PARTS" in tuned(after)
    np.testing.assert_equal(found["c"], a @ b)


def test_a_block_whose_rows_meet_is_not_split():
    before = kernel(MATMUL.format("total - ct.sum(total, 0, keepdims=True)"), MATRICES)
    assert "PARTS" not in tuned(through(allow_parts, before))
