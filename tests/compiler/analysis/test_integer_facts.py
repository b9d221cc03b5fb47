"""The bounds and divisors of the forward walk hold of every value that a kernel computes, overflow included."""

import contextlib
import random
from collections import Counter
from dataclasses import replace

from integer_programs import EDGES, INT32, SMALL, Undefined, evaluate, kernel, op, random_expression, wrap

from translate.compiler.analysis.dataflow import facts_at_statements
from translate.compiler.analysis.integers import IntegerFacts, rewrite_with_integers
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

TILE, FLAG = ir.Name("TILE", ir.Number("int")), ir.Name("FLAG", ir.Number("bool"))
x, y, z, n, i = (ir.Name(name, INT32) for name in "xyzni")
BLOCK = build.op("block_id", (static.ZERO,), INT32)
LANES = build.arange(TILE)
OPS = ("add", "add", "sub", "mul", "mul", "neg", "min", "max", "where", "and", "or", "xor", "lshift", "rshift")
DIVISIONS = ("floordiv", "cdiv", "mod", "trunc_div", "trunc_mod")


def at_end(*body, **fields):
    function = kernel((x, n, TILE, FLAG), (*body, ir.Return()), counts=[n], **fields)
    return facts_at_statements(function.body, IntegerFacts.at_entry(ir.Program((function,)), function))[-1]


def number(value):
    return build.as_tile(static.const(value))


def repeat(*body):
    return ir.For(i, static.ZERO, n, static.ONE, body)


def test_a_product_may_overflow_unless_the_host_guards_it():
    start = op("mul", BLOCK, 64)
    assert not at_end().is_natural(start)
    assert at_end(indices_fit=True).is_natural(start)
    assert not at_end(indices_fit=True).is_natural(op("mul", BLOCK, 64, wrapping=True))


def test_positions_added_to_a_multiple_of_their_tile_do_not_overflow():
    facts = at_end(ir.Assign(y, op("mul", x, TILE)))
    assert not facts.may_wrap(op("add", y, LANES))
    assert facts.may_wrap(op("add", x, LANES))


def test_a_boolean_keeps_no_divisor():
    flag = build.cast(op("mul", x, TILE), dtypes.BOOL)
    start = op("mul", build.cast(flag, dtypes.INT32), x)
    assert at_end().may_wrap(op("add", start, LANES))


def test_a_tile_size_is_positive_only_where_the_tile_is_compiled():
    use = ir.Evaluate(LANES)
    assert at_end(use).of(TILE).low == 1
    assert not at_end(ir.If(FLAG, (use,))).is_natural(TILE)
    half = op("floordiv", TILE, 2)
    assert at_end(ir.Evaluate(build.arange(half))).of(half).low == 1


def test_a_loop_keeps_a_sign_only_on_every_way_round():
    start = ir.Assign(y, number(0))
    step = ir.Assign(y, op("mod", op("add", y, 1), 8))
    leave = ir.If(op("lt", x, i), (ir.Assign(y, number(-1)), ir.Break()))
    assert at_end(start, repeat(step)).is_natural(y)
    assert not at_end(start, repeat(leave, step)).is_natural(y)
    assert not at_end(start, repeat(ir.Assign(y, op("add", y, 1)))).is_natural(y)


def test_a_helper_gets_what_holds_in_every_call():
    helper = replace(kernel((x, y), [ir.Return(x)]), name="helper")
    calls = [ir.Evaluate(ir.Call(ir.FunctionRef("helper"), args, INT32)) for args in ((n, n), (BLOCK, z))]
    signs = []

    def note(statement, facts):
        if isinstance(statement, ir.Return):
            signs.append((facts.is_natural(x), facts.is_natural(y)))
        return statement

    rewrite_with_integers(ir.Program((helper, kernel((n, z), calls, counts=[n]))), note)
    assert signs == [(True, False)]


def random_block(rng, depth, in_loop=False):
    leaves = [x, y, z, n, i, BLOCK, TILE, LANES, op("mul", x, TILE), *map(static.const, (-1, 1, 2, 7, 2**30))]

    def value(depth=2):
        narrow = ("bool", "int8", "uint8", "uint32", "int64")
        return build.as_tile(random_expression(rng, leaves, OPS + DIVISIONS, depth, narrow=narrow))

    block = []
    for _ in range(rng.randint(1, 3)):
        kind = rng.choice(("assign", "assign", "swap", *(("if", "for", "while") if depth else ())))
        if kind == "assign":
            block.append(ir.Assign(rng.choice((x, y, z)), build.cast(value(), dtypes.INT32)))
        elif kind == "swap":
            block.append(ir.Assign(static.pack((y, z)), static.pack((z, y))))
        elif kind == "if":
            then, otherwise = (random_block(rng, depth - 1, in_loop) for _ in range(2))
            jump = rng.choice([(), (ir.Break(),), (ir.Continue(),)]) if in_loop else ()
            block.append(ir.If(op("lt", value(1), value(0)), then + jump, otherwise))
        elif kind == "for":
            start, step = rng.choice((static.ZERO, value(1))), rng.choice((static.ONE, TILE))
            block.append(ir.For(i, start, value(1), step, random_block(rng, depth - 1, True)))
        else:
            block.append(ir.While(op("lt", value(0), value(1)), random_block(rng, depth - 1, True)))
    return tuple(block)


class Run:
    """Runs a function for a few iterations of each loop, and holds every value against what was claimed of it."""

    def __init__(self, function):
        entry = IntegerFacts.at_entry(ir.Program((function,)), function)
        found = facts_at_statements(function.body, entry)
        self.facts = dict(zip(map(id, walk.statements(function.body)), found, strict=True))
        self.claims = {}
        self.seen = Counter()

    def value(self, value, statement, env):
        facts = self.facts[id(statement)]

        def check(part, exact, result):
            key = id(statement), id(part)
            if key not in self.claims:
                self.claims[key] = facts.of(part), isinstance(part, ir.Op) and facts.may_wrap(part)
            interval, may_wrap = self.claims[key]
            assert interval.low <= result <= interval.high, (part, env)
            assert may_wrap or exact == result, (part, env)
            for divisor in (evaluate(each, env) for each in interval.divisors):
                assert divisor <= 0 or divisor.bit_count() > 1 or result % divisor == 0, (part, env)
            if not static.is_static(part):
                self.seen.update(wrapped=exact != result, natural=interval.low >= 0, divisible=bool(interval.divisors))

        return evaluate(value, env, check)

    def block(self, block, env):
        """Returns the jump that ended it, if any."""
        for statement in block:
            match statement:
                case ir.Assign(ir.Op("tuple", targets), ir.Op("tuple", values)):
                    results = [self.value(value, statement, env) for value in values]
                    env |= zip((target.id for target in targets), results, strict=True)
                case ir.Assign(target, value):
                    env[target.id] = self.value(value, statement, env)
                case ir.If(condition, then, otherwise):
                    if jump := self.block(then if self.value(condition, statement, env) else otherwise, env):
                        return jump
                case ir.For() | ir.While():
                    self.loop(statement, env)
                case ir.Break() | ir.Continue():
                    return statement
        return None

    def loop(self, loop, env):
        if isinstance(loop, ir.For):
            bounds = [self.value(each, loop, env) for each in (loop.start, loop.stop, loop.step)]
            counts = range(*(wrap(bound, dtypes.INT32) for bound in bounds))
            for count in [*counts[:2], *counts[2:][-1:]]:
                env[loop.counter.id] = count
                if isinstance(self.block(loop.body, env), ir.Break):
                    return
            return
        for _ in range(3):
            if not self.value(loop.condition, loop, env) or isinstance(self.block(loop.body, env), ir.Break):
                return


def test_random_claims_hold():
    rng = random.Random(0)
    seen = Counter()
    for _ in range(80):
        opening = (ir.Evaluate(LANES), ir.Assign(y, number(0)), ir.Assign(z, BLOCK))
        function = kernel((x, n, i, TILE), (*opening, *random_block(rng, 2), *random_block(rng, 0)), counts=[n])
        run = Run(function)
        for _ in range(8):
            env = {name: rng.choice(SMALL + EDGES) for name in "xi"}
            env |= {name: rng.choice((0, 1, 5, 2**31 - 2)) for name in ("n", "block")}
            env |= {"TILE": rng.choice((1, 4, 1024)), "lane": rng.choice((0, 1, 1023))}
            with contextlib.suppress(Undefined):
                run.block(function.body, env)
        seen += run.seen
    assert min(seen[kind] for kind in ("wrapped", "natural", "divisible")) > 300
