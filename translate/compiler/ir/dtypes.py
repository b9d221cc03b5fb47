"""Dtypes, the IR's promotion rule, and what a symbolic dtype can turn out to be."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static

SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = (*SIGNED, *UNSIGNED)
HALVES = ("float16", "bfloat16")
FP8 = ("float8_e4m3fn", "float8_e5m2")
FP4 = "float4_e2m1fn"
SCALE = "float8_e8m0fnu"  # a power of two
INT4 = ("int4", "uint4")
NIBBLES = (FP4, *INT4)
NARROW = (*NIBBLES, SCALE)  # no target sees these: passes/narrow/ holds each in a byte
SMALL_FLOATS = (*FP8, FP4, SCALE)
STORAGE_ONLY = (*FP8, "tfloat32", *NARROW)  # they convert and multiply as matrices, and have no arithmetic
FLOATS = (*HALVES, "float32", "float64", *FP8, "tfloat32", FP4, SCALE)
ALL = ("bool", *INTEGERS, *FLOATS, *INT4)
OF_ARRAYS = tuple(name for name in ALL if name not in ("tfloat32", *NARROW))
OF_SCALARS = ("bool", "int32", "float32")
_MAX_CASES = 4096


def named(name: str) -> ir.Const:
    return ir.Const(name, ir.DType((name,)))


BOOL = named("bool")
INT32 = named("int32")
INT64 = named("int64")
FLOAT32 = named("float32")


def bits(name: str) -> int:
    return next((n for n in (8, 16, 32, 64, 4) if name.split("_")[0].endswith(str(n))), 1)


def fits_int32(number: int) -> bool:
    return -(2**31) <= number < 2**31


def category(operand: Any) -> int:
    """0 for booleans, 1 for integers, 2 for floats; of a dtype's name or of a number."""
    if isinstance(operand, str):
        is_bool = operand == "bool"
        is_integer = operand in (*INTEGERS, *INT4)
    else:
        is_bool = isinstance(operand, bool)
        is_integer = isinstance(operand, int)
    if is_bool:
        return 0
    return 1 if is_integer else 2


@lru_cache(maxsize=1024, typed=True)
def promoted(a: Any, b: Any) -> str | None:
    """The dtype that two operands, dtype names or plain numbers, are converted to. None if they do not mix."""
    if not isinstance(a, str):
        a, b = b, a
    if not isinstance(a, str):
        return OF_SCALARS[max(category(a), category(b))]
    if not isinstance(b, str):
        return a if category(a) >= category(b) else OF_SCALARS[category(b)]
    if a == b:
        return a
    if {a, b} & set(STORAGE_ONLY) or {a, b} == set(HALVES) or ({a, b} & set(SIGNED) and {a, b} & set(UNSIGNED)):
        return None
    return max(a, b, key=lambda name: (category(name), bits(name)))


@lru_cache(maxsize=1024, typed=True)
def mixed(a: Any, b: Any) -> str | None:
    """As `promoted`, but signed and unsigned mix, and so do the 16-bit floats. A tie goes to unsigned, or float16."""
    if not (isinstance(a, str) and isinstance(b, str)) or {a, b} & set(STORAGE_ONLY):
        return promoted(a, b)
    return max(a, b, key=lambda name: (category(name), bits(name), name in UNSIGNED, name == "float16"))


def common(a: Any, b: Any) -> str | None:
    """As `mixed`, but bfloat16 and an integer give float32."""
    is_widened = any(x == "bfloat16" and y in ("bool", *INTEGERS) for x, y in ((a, b), (b, a)))
    return "float32" if is_widened else mixed(a, b)


def symbol(holder: ir.Expr, choices: tuple[str, ...]) -> ir.Expr:
    """The dtype of a parameter, which its caller decides."""
    return named(choices[0]) if len(choices) == 1 else ir.Op("dtype_of", (holder,), ir.DType(choices))


def mix(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """The symbolic form of `mixed`. Where `may_mix` holds, operands have to be cast to it."""
    return promote(a, b, options=(("mixes", static.TRUE),) if may_mix(a, b) else ())


def may_mix(a: ir.Expr, b: ir.Expr) -> bool:
    return any(mixed(*case) != promoted(*case) for case in outcomes(a, b))


def widen(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """The symbolic form of `common`. Where `may_widen` holds, an operand has to be cast to it."""
    return promote(a, b, options=(("widens", static.TRUE),)) if may_widen(a, b) else mix(a, b)


def may_widen(a: ir.Expr, b: ir.Expr) -> bool:
    return any(common(*case) != mixed(*case) for case in outcomes(a, b))


def promote(a: ir.Expr, b: ir.Expr, options: tuple[tuple[str, ir.Expr], ...] = ()) -> ir.Expr:
    """The symbolic form of `promoted`, in its simplest spelling."""
    if isinstance(a.type, ir.Number):
        a, b = b, a
    a = _stand_in(a)
    b = _stand_in(b)
    for wider, other in ((a, b), (b, a)):  # or the spelling would double with each op that mixes the same arrays
        if isinstance(wider.type, ir.DType) and _joined(other) <= _joined(wider):
            return wider
    result = ir.Op("promote", (a, b), ir.DType(), options)
    cases = outcomes(result, a, b)
    if len({case[0] for case in cases}) == 1:
        return named(next(iter(cases))[0])
    for position, operand in ((1, a), (2, b)):
        if isinstance(operand.type, ir.DType) and all(case[0] == case[position] for case in cases):
            return operand
    return result


def _joined(dtype: ir.Expr) -> set[ir.Expr]:
    """The dtypes that this one is the promotion of. A number's effect depends on when it is met, so it stays inside."""
    if isinstance(dtype, ir.Op) and dtype.name == "promote" and isinstance(dtype.args[1].type, ir.DType):
        return _joined(dtype.args[0]) | _joined(dtype.args[1])
    return {dtype}


def with_arithmetic(dtype: ir.Expr) -> ir.Expr:
    """A dtype that has all the values of one which is only for storage. Any other stays as it is."""
    if always(dtype, *SMALL_FLOATS):
        return FLOAT32
    return INT32 if always(dtype, *INT4) else dtype


def to_float(dtype: ir.Expr) -> ir.Expr:
    return promote(dtype, static.const(0.0))


def of(value: ir.Expr) -> ir.Expr:
    """The dtype of a tile or array; for a number, the dtype that it has on its own."""
    if isinstance(value.type, ir.Tile | ir.Array):
        return value.type.dtype
    number = static.literal(value)
    if type(number) is int and not fits_int32(number):
        return INT64
    return promote(BOOL, value)


def operand(value: ir.Expr) -> ir.Expr:
    """What a value brings to a promotion: its dtype, or itself if it is a plain number."""
    return value if isinstance(value.type, ir.Number) else of(value)


def choices(dtype: ir.Expr) -> set[str]:
    return {case[0] for case in outcomes(dtype)}


def always(dtype: ir.Expr, *names: str) -> bool:
    return choices(dtype) <= set(names)


def may_be(dtype: ir.Expr, *names: str) -> bool:
    return bool(choices(dtype) & set(names))


def equal(a: ir.Expr, b: ir.Expr) -> bool:
    return a == b or ({(x == y) for x, y in outcomes(a, b)} == {True})


def outcomes(*terms: ir.Expr) -> list[tuple[Any, ...]]:
    """Every combination of values that the dtypes and numbers can take together in a valid program."""
    resolved = tuple(static.resolve(_stand_in(term)) for term in terms)
    unknowns = dict(pair for term in resolved for pair in _unknowns(term))
    return _outcomes(resolved, tuple(unknowns.items()))


@lru_cache(maxsize=8192)
def _outcomes(terms: tuple[ir.Expr, ...], unknowns: tuple[tuple[ir.Expr, tuple[Any, ...]], ...]) -> list[Any]:
    if math.prod(len(values) for _, values in unknowns) > _MAX_CASES:
        return list(itertools.product(*(_apart(term) for term in terms)))  # a superset, which is safe
    cases = list(itertools.product(*(values for _, values in unknowns)))
    columns = {unknown: [case[n] for case in cases] for n, (unknown, _) in enumerate(unknowns)}
    results = zip(*(_evaluate(term, columns, len(cases)) for term in terms), strict=True)
    return list({repr(each): each for each in results if None not in each}.values())  # by text: 0 == 0.0 == False


def _apart(term: ir.Expr) -> list[Any]:
    """The term's values, with its operands taken as unrelated."""
    if isinstance(term, ir.Op) and term.name == "promote":
        pairs = itertools.product(*map(_apart, term.args))
        return list({_promotion(term)(a, b) for a, b in pairs} - {None})
    if isinstance(term, ir.Op) and term.name == "select":
        return _apart(term.args[1]) + _apart(term.args[2])
    return [term.value] if isinstance(term, ir.Const) else list(_domain(term))


def _promotion(term: ir.Op) -> Callable[[Any, Any], str | None]:
    if term.option("widens"):
        return common
    return mixed if term.option("mixes") else promoted


def _stand_in(term: ir.Expr) -> ir.Expr:
    """Only a number's kind matters to promotion."""
    if isinstance(term.type, ir.Number) and term.type.kind != "any":
        return static.const({"bool": False, "int": 0, "float": 0.0}[term.type.kind])
    return term


def _is_evaluated(term: ir.Expr) -> bool:
    if not isinstance(term, ir.Op):
        return False
    if term.name in ("eq", "ne"):
        return isinstance(term.args[0].type, ir.DType)
    return term.name in ("promote", "select", "not", "logical_and", "logical_or")


def _domain(term: ir.Expr) -> tuple[Any, ...]:
    if isinstance(term.type, ir.DType):
        return term.type.choices or OF_ARRAYS
    return (0, 1, 0.5) if term.type == ir.Number("any") else (False, True)


def _unknowns(term: ir.Expr) -> Iterator[tuple[ir.Expr, tuple[Any, ...]]]:
    if isinstance(term, ir.Op) and _is_evaluated(term):
        for arg in term.args:
            yield from _unknowns(arg)
    elif not isinstance(term, ir.Const):
        yield term, _domain(term)


def _evaluate(term: ir.Expr, columns: dict[ir.Expr, list[Any]], count: int) -> list[Any]:
    """The term's value in each of `count` cases, or None where it has none."""
    if isinstance(term, ir.Const):
        return [term.value] * count
    if not (isinstance(term, ir.Op) and _is_evaluated(term)):
        return columns[term]
    rows = zip(*(_evaluate(arg, columns, count) for arg in term.args), strict=True)
    if term.name == "select":
        return [then if condition else otherwise for condition, then, otherwise in rows]
    apply: Any = _promotion(term) if term.name == "promote" else static.FOLDERS[term.name]
    return [None if None in row else apply(*row) for row in rows]
