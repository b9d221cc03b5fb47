"""The launcher's bounds are exact, so it may vouch for a box only where the kernel's wrapping cannot matter."""

from integer_programs import INT32, kernel, op

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.cutile.ranges import check_ranges_at_launch

ARRAY = ir.Name("a", ir.Array(dtypes.FLOAT32, frozenset({"a"})))
BLOCK = build.op("block_id", (static.ZERO,), INT32)
shift, row = ir.Name("shift", INT32), ir.Name("row", INT32)
FITS, MAY_WRAP = op("add", BLOCK, 1), op("add", BLOCK, shift, wrapping=True)


def host_test(offset, *before):
    """The host code that says whether a box at this offset starts inside, or None if it is always gathered."""
    shape = (static.const(16),) * 2
    view = ir.View(ARRAY, (0, 1), (offset, static.ZERO), shape, static.TRUE, may_miss=frozenset({0}))
    load = ir.Evaluate(ir.Load(view, None, ir.Tile(dtypes.FLOAT32, shape)))
    function = kernel((ARRAY, shift), (*before, load), launch=ir.Launch(dot=True), indices_fit=True)
    (flagged,) = check_ranges_at_launch(ir.Program((function,))).functions
    return dict(flagged.launch.hints).get("a_inside")


def checks_for_overflow(offset, *before):
    test = host_test(offset, *before)
    assert test
    return static.const("Span.exact") in walk.walk(test)


def test_a_value_that_may_wrap_is_checked_before_it_is_divided():
    half = op("floordiv", row, 2)
    assert checks_for_overflow(half, ir.Assign(row, MAY_WRAP))
    assert not checks_for_overflow(half, ir.Assign(row, FITS))


def test_a_value_that_may_wrap_is_checked_before_it_is_widened():
    assert checks_for_overflow(build.cast(MAY_WRAP, dtypes.INT64))
    assert not checks_for_overflow(build.cast(FITS, dtypes.INT64))


def test_sums_and_products_need_no_check_on_the_way():
    assert not checks_for_overflow(op("mul", MAY_WRAP, 16, wrapping=True))


def test_a_variable_that_a_loop_changes_is_not_bounded():
    step = ir.Assign(row, op("add", row, 1))
    loop = ir.For(ir.Name("i", INT32), static.ZERO, shift, static.ONE, (step,))
    assert host_test(row, ir.Assign(row, BLOCK), step)
    assert not host_test(row, ir.Assign(row, BLOCK), loop)
