"""Random integer expressions in the IR, and a plain evaluator that wraps as the IR says."""

import operator

from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.core.diagnostics import Location

INT32 = ir.Tile(dtypes.INT32)
SMALL = (-3, -1, 0, 1, 2, 3, 4, 7)
EDGES = (-(2**31), -(2**31) + 1, -(2**30), 2**16, 2**30, 2**31 - 4, 2**31 - 1)


class Undefined(Exception):
    """The program did what no valid one does."""


def _truncated_quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_OPS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "floordiv", "mod", "xor")},
    **{name: getattr(operator, name) for name in ("lshift", "rshift", "lt", "le", "gt", "ge", "eq", "ne")},
    "and": operator.and_,
    "or": operator.or_,
    "min": min,
    "max": max,
    "cdiv": lambda a, b: -(-a // b),
    "trunc_div": _truncated_quotient,
    "trunc_mod": lambda a, b: a - b * _truncated_quotient(a, b),
}


def wrap(number, dtype):
    name = static.literal(dtype)
    if name == "bool":
        return int(number != 0)
    size = 2 ** dtypes.bits(name)
    low = -size // 2 if name in dtypes.SIGNED else 0
    return (number - low) % size + low


def evaluate(value, env, note=lambda value, exact, result: None):
    """`env` has the names' values, and "lane" and "block". `note` sees each result before and after it wraps."""
    exact = _unlimited(value, env, note)
    result = exact if static.is_static(value) else wrap(exact, dtypes.of(value))
    note(value, exact, result)
    return result


def _unlimited(value, env, note):
    match value:
        case ir.Const(number):
            return number
        case ir.Name(name):
            return env[name]
        case ir.Op("arange", (_, size)):
            return env["lane"] % evaluate(size, env, note)
        case ir.Op("block_id"):
            return env["block"]
        case ir.Op("cast", (inner, _)) | ir.Op("full", (_, inner, _)):
            return evaluate(inner, env, note)
        case ir.Op("where", (condition, a, b)):
            return wrap(evaluate(a if evaluate(condition, env, note) else b, env, note), dtypes.of(value))
    operands = [evaluate(operand, env, note) for operand in value.args]
    if not static.is_static(value):
        dtype = build.operand_dtype(*value.args)
        operands = [wrap(operand, dtype) for operand in operands]
    if value.name in ("lshift", "rshift") and not 0 <= operands[1] < 32:
        raise Undefined
    try:
        return int(_OPS[value.name](*operands))
    except ZeroDivisionError:
        raise Undefined from None


def op(name, *operands, **options):
    operands = [static.const(each) if isinstance(each, int) else each for each in operands]
    return build.elementwise(name, *operands, **options)


def random_expression(rng, leaves, names, depth, marks=0.0, narrow=()):
    """`marks` is the share of ops that are marked `wrapping`. Values pass through the dtypes of `narrow`."""

    def operand():
        return random_expression(rng, leaves, names, depth - 1, marks, narrow)

    if depth == 0 or rng.random() < 0.2:
        return rng.choice(leaves)
    if narrow and rng.random() < 0.15:
        inner = build.cast(operand(), dtypes.named(rng.choice(narrow)))
        if rng.random() < 0.5 and dtypes.of(inner) != dtypes.BOOL:
            inner = op(rng.choice(("add", "sub", "mul")), inner, rng.choice(SMALL))
        return build.cast(inner, dtypes.INT32)
    name = rng.choice(names)
    if name == "where":
        return build.where(build.as_tile(op("lt", operand(), operand())), build.as_tile(operand()), operand())
    operands = [operand()] if name == "neg" else [operand(), operand()]
    return op(name, *operands, wrapping=name in ("add", "sub", "mul", "neg") and rng.random() < marks)


def kernel(parameters, body, counts=(), **fields):
    declared = tuple(ir.Parameter(name, is_count=name in counts) for name in parameters)
    return ir.Function("kernel", declared, tuple(body), Location(""), "kernel", **fields)
