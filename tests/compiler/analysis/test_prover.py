"""What the prover claims holds of the values that a kernel computes."""

import random
from collections import Counter

from integer_programs import EDGES, INT32, SMALL, Undefined, evaluate, op, random_expression

from translate.compiler.analysis.extremes import extreme
from translate.compiler.analysis.prover import Prover
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

n, block, shift = (ir.Name(name, ir.Number("int")) for name in ("n", "block", "shift"))
tile, lane, row, x = (ir.Name(name, INT32) for name in ("tile", "lane", "row", "x"))
OPS = ("add", "add", "sub", "mul", "mul", "neg", "floordiv", "cdiv", "mod", "min", "max", "where")


def tiled():
    """`row` counts through `n` in tiles of `block`."""
    prover = Prover(["n"])
    prover.add_count("block", is_positive=True)
    prover.ranges["tile"] = static.ZERO, op("cdiv", n, block)
    prover.ranges["lane"] = static.ZERO, block
    prover.meanings["row"] = op("add", op("mul", tile, block), lane)
    return prover


def test_a_tile_starts_inside_and_may_end_outside():
    prover = tiled()
    assert prover.below(op("mul", tile, block), n)
    assert prover.non_negative(row)
    assert not prover.below(row, n)
    assert not prover.non_negative(op("add", row, shift))


def test_differences_and_quotients_see_through_names():
    prover = tiled()
    assert prover.difference(op("add", row, block), row) == block
    assert prover.quotient(op("sub", row, lane), block) == tile
    assert prover.quotient(row, block) is None


def test_arithmetic_that_wraps_has_no_bounds():
    prover = tiled()
    assert not prover.non_negative(op("add", lane, n, wrapping=True))
    unsigned = build.cast(x, dtypes.named("uint8"))
    assert not prover.at_most(op("neg", unsigned), static.ZERO)
    assert not prover.below(op("floordiv", -5, unsigned), static.ZERO)


def test_counts_and_ranges_last_for_their_scope():
    prover = tiled()
    with prover.local_counts():
        prover.add_count("shift", is_positive=False)
        assert prover.non_negative(shift)
    assert not prover.non_negative(shift)
    with prover.with_ranges({"lane": (static.const(-1), block)}):
        assert not prover.non_negative(lane)
    assert prover.non_negative(lane)


def test_a_condition_narrows_a_counter():
    prover = tiled()
    previous = op("mul", op("sub", tile, 1), 4)
    assert not prover.non_negative(previous)
    assert prover.implies_non_negative(op("gt", tile, 0), previous)
    assert not prover.implies_non_negative(op("ne", tile, 5), previous)


def random_call(rng):
    size = rng.choice((1, 2, 3, 8, 9, 2**30))
    length = rng.choice((1, 2, 3, 8))
    tiles = -(-size // length)
    env = {"n": size, "block": length, "shift": rng.choice(SMALL), "x": rng.choice(SMALL + EDGES)}
    env["tile"] = rng.choice((0, tiles - 1, rng.randrange(tiles)))
    env["lane"] = rng.randrange(length)
    env["row"] = env["tile"] * length + env["lane"]
    return env


def exactly(value, env):
    """Evaluates with wrapping, in a call where only the ops that are marked overflow."""

    def note(part, exact, result):
        is_marked = isinstance(part, ir.Op) and part.option("wrapping")
        if not (dtypes.fits_int32(exact) or is_marked):
            raise Undefined

    return evaluate(value, env, note)


def test_random_claims_hold():
    rng = random.Random(0)
    leaves = [n, block, shift, tile, lane, row, x, *map(static.const, (-1, 1, 2, 3))]
    calls = [random_call(rng) for _ in range(10)]
    checked = Counter()
    for _ in range(200):
        prover = tiled()
        a, b = (random_expression(rng, leaves, OPS, depth, marks=0.2) for depth in (3, 1))
        condition = op(rng.choice(("lt", "ge", "eq")), rng.choice((tile, lane, x)), b)
        claims = {
            "natural": prover.non_negative(a),
            "negative": prover.negative(a),
            "at most": prover.at_most(a, b),
            "below": prover.below(b, a),
            "implied": prover.implies_non_negative(condition, a),
        }
        normal = prover.expr(prover.poly(a))
        least, greatest = (extreme(prover, a, is_upper) for is_upper in (False, True))
        for env in calls:
            try:
                p, q, holds, same = (exactly(each, env) for each in (a, b, condition, normal))
                low, high = (p if end is None else evaluate(end, env) for end in (least, greatest))
            except Undefined:
                continue
            assert same == p and low <= p <= high, (a, env)
            truths = {"natural": p >= 0, "negative": p < 0, "at most": p <= q, "below": q < p}
            truths["implied"] = p >= 0 or not holds
            for name in filter(claims.get, claims):
                assert truths[name], (name, a, b, condition, env)
                checked[name] += 1
    assert len(checked) == len(claims) and min(checked.values()) > 20
