"""Turns TileLang's expressions into Python functions."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from translate.simulators import numbers
from translate.simulators.arithmetic import INSTRUCTIONS, STEP_FUNCTIONS, directed
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Unreadable
from translate.simulators.tilelang import pointers, scalars, warps
from translate.simulators.tilelang.buffers import Access
from translate.simulators.tilelang.scalars import element_of
from translate.simulators.tilelang.scope import Node, Scope, Value, call_name, fixed, kind_of
from translate.simulators.tilelang.state import Threads
from translate.simulators.tilelang.threads import agreed

_ARITHMETIC = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul}
_RELATIONS = {name: getattr(operator, name.lower()) for name in ("EQ", "NE", "LT", "LE", "GT", "GE")}
# A C++ lambda that is one instruction of PTX.
_C_CAST = re.compile(r"extern (u?int\d+_t|/\* \d+ \*/)")  # a conversion between integers, or a mere comment
_FLUSHING = re.compile(
    r'extern \[\]\(float a(?:, float b)?\) \{ asm\("(\w+)(?:\.approx|\.rn)?\.ftz\.f32 %0, %0(?:, %1)?;"'
    r' : "\+f"\(a\)(?: : "f"\(b\))?\); return a; \}'
)
_FAST_DIVISION = 'extern [](float a, float b) { asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }'
_C_FUNCTIONS = {f"extern {name}{single}": name for name in ("expm1", "cbrt") for single in ("", "f")}
_C_FUNCTIONS |= dict.fromkeys(("extern __clz", "extern __clzll"), "clz")
_IDLE = Threads.idle()  # computes what is the same in every run


def expression(scope: Scope, node: Node) -> Value:
    kind = kind_of(node)
    if kind not in _READERS:
        raise Unreadable(f"a `{kind}` expression is not simulated")
    return scope.own_expression(node) or _READERS[kind](scope, node)


def _composed(function: Callable[..., Tile], runs: list[Callable[[Threads], Tile]]) -> Callable[[Threads], Tile]:
    if len(runs) == 2:  # the commonest case, which is faster without a list
        first, second = runs
        return lambda threads: function(threads, first(threads), second(threads))
    return lambda threads: function(threads, *[run(threads) for run in runs])


def applied(function: Callable[..., Tile], operands: Sequence[Value], element: str, is_guarded: bool = False) -> Value:
    """`function` takes the threads and the operands' values. An integer that is the same in every run is folded."""
    run = _composed(function, [operand.run for operand in operands])
    varies = any(operand.varies for operand in operands)
    if not numbers.is_float(element) and all(operand.is_fixed for operand in operands):
        _IDLE.trace.met_unspecified = False
        _IDLE.memory.lenient = True
        with np.errstate(all="ignore"):
            value = run(_IDLE)
        if not _IDLE.trace.met_unspecified:
            return fixed(value if varies else np.asarray(value).item(), varies)
    return Value(run, varies, is_guarded=is_guarded or any(operand.is_guarded for operand in operands))


def under(threads: Threads, condition: Tile, run: Callable[[Threads], Tile]) -> Tile:
    """Runs something in those lanes only."""
    before = threads.mask
    threads.mask = before & condition
    result = run(threads)
    threads.mask = before
    return result


def _operands(scope: Scope, node: Node) -> list[Value]:
    read = expression if kind_of(node) in _ARITHMETIC else _examined
    return [read(scope, node.a), read(scope, node.b)]


def _is_narrow(element: str) -> bool:
    return element[0] in "iu" and 1 < numbers.width(element) < 32


def _computed_in(scope: Scope, node: Node) -> str:
    element = element_of(node.dtype)
    return "i32" if scope.is_like_c and _is_narrow(element) else element


def _examined(scope: Scope, node: Node) -> Value:
    """An operand whose high bits matter. Generated code wraps a narrow integer in vectors, and not in scalars."""
    value = expression(scope, node)
    if scope.is_like_c or kind_of(node) not in (*_ARITHMETIC, "Call") or not _is_narrow(element_of(node.dtype)):
        return value
    scope.is_like_c = True
    wide = expression(scope, node)
    scope.is_like_c = False

    def run(threads: Threads) -> Tile:
        found = value.run(threads)
        return threads.open_where((wide.run(threads) != found) & threads.mask, found) if threads.is_strict else found

    return Value(run, value.varies, is_guarded=True)


def _variable(scope: Scope, node: Node) -> Value:
    key = hash(node)
    if key in scope.deferred:
        return expression(scope, scope.deferred[key])
    if key not in scope.variables:
        raise Unreadable(f"no argument gives `{node.name}` its value")
    return agreed(scope.variables[key]) if scope.is_together and key in scope.per_thread else scope.variables[key]


def _literal(scope: Scope, node: Node) -> Value:
    element, value = element_of(node.dtype), node.value
    if not numbers.is_float(element):
        return fixed(bool(value) if element == "i1" else int(value))
    # Generated code has the literal in its own type, and the float64 run starts from the same number.
    with np.errstate(all="ignore"):
        rounded = np.float64(numbers.rounded(value, element))
    scope.literals |= numbers.sizes_of_singles([rounded], element)
    return Value(lambda threads: rounded)


def _arithmetic(scope: Scope, node: Node) -> Value:
    element, function = _computed_in(scope, node), _ARITHMETIC[kind_of(node)]
    if numbers.is_float(element):
        return applied(lambda threads, a, b: threads.round(function(a, b), element), _operands(scope, node), element)
    wrap = scalars.wrapper(element)
    if element == "i1":
        return applied(lambda threads, a, b: wrap(function(a * 1, b * 1)), _operands(scope, node), element)
    return applied(lambda threads, a, b: wrap(function(a, b)), _operands(scope, node), element)


def _with_reduced_factor(node: Node) -> Node:
    """The compiler turns `x * a % b` into `x * (a % b) % b`, which shows if the product overflows."""
    if kind_of(node) != "FloorMod" or kind_of(node.a) != "Mul" or str(node.dtype) not in ("int32", "int64"):
        return node
    value, factor = sorted((node.a.a, node.a.b), key=lambda each: kind_of(each) == "IntImm")
    if kind_of(factor) != "IntImm" or kind_of(node.b) != "IntImm" or not node.b.value:
        return node
    return type(node)(type(node.a)(value, type(factor)(node.dtype, factor.value % node.b.value)), node.b)


def _division(scope: Scope, node: Node) -> Value:
    node = _with_reduced_factor(node)
    element, operands = element_of(node.dtype), _operands(scope, node)
    floors, remainder = kind_of(node).startswith("Floor"), kind_of(node).endswith("Mod")
    if numbers.is_float(element):
        if floors:
            raise Unreadable("a floored division of floats is not simulated")
        function = np.fmod if remainder else np.divide
        return applied(lambda threads, a, b: threads.round(function(a, b), element), operands, element)

    def divide(threads: Threads, a: Tile, b: Tile) -> Tile:
        return scalars.divided(threads, a, b, element, floors, remainder, threads.mask)

    return applied(divide, operands, element, is_guarded=not operands[1].is_fixed)


def _extreme(scope: Scope, node: Node) -> Value:
    element = element_of(node.dtype)
    plain = max if kind_of(node) == "Max" else min
    function = scalars.combiner(plain.__name__, element)

    def pick(threads: Threads, a: Tile, b: Tile) -> Tile:
        return plain(a, b) if type(a) is int is type(b) and element != "u64" else function(a, b)

    return applied(pick, _operands(scope, node), element)


def _comparison(scope: Scope, node: Node) -> Value:
    element, relation = element_of(node.a.dtype), _RELATIONS[kind_of(node)]
    operands = _operands(scope, node)
    is_scalar = not any(operand.varies for operand in operands)

    def compare(threads: Threads, a: Tile, b: Tile) -> Tile:
        if is_scalar:
            threads.note_comparison(a, b)
        return relation(scalars.ordered(a, element), scalars.ordered(b, element))

    return applied(compare, operands, "i1")


def _logical(scope: Scope, node: Node) -> Value:
    """The second operand is computed only where it decides, as in C."""
    first, second = _operands(scope, node)
    if kind_of(node) == "And":
        return _choice(first, second, fixed(False), "i1")
    return _choice(first, fixed(True), second, "i1")


def _choice(condition: Value, then: Value, other: Value, element: str) -> Value:
    parts = [condition, then, other]
    is_guarded = then.is_guarded or other.is_guarded
    if condition.varies and not is_guarded:
        return applied(lambda threads, *values: np.where(*values), parts, element)

    def run(threads: Threads) -> Tile:
        holds = np.asarray(condition.run(threads), bool)
        if holds.ndim == 0:
            return (then if holds else other).run(threads)
        return np.where(holds, under(threads, holds, then.run), under(threads, ~holds, other.run))

    return Value(run, any(part.varies for part in parts), is_guarded=is_guarded or condition.is_guarded)


def _conditional(scope: Scope, condition: Node, then: Node, other: Node) -> Value:
    test = expression(scope, condition)
    branches = []
    for branch, holds in ((then, True), (other, False)):
        with scope.given(condition, holds):
            branches.append(expression(scope, branch))
    return _choice(test, branches[0], branches[1], element_of(then.dtype))


def cast(value: Value, source: str, target: str) -> Value:
    if source == target:
        return value
    may_overflow = numbers.is_float(source) and not numbers.is_float(target)
    return applied(
        lambda threads, a: scalars.converted(threads, a, source, target, threads.mask), [value], target, may_overflow
    )


def _is_linear(node: Node) -> bool:
    """Whether it is a sum, or a product, quotient or remainder with a literal."""
    if kind_of(node) == "Mul":
        return "IntImm" in (kind_of(node.a), kind_of(node.b))
    if kind_of(node) in ("FloorDiv", "FloorMod"):
        return kind_of(node.b) == "IntImm"
    return kind_of(node) in ("Add", "Sub")


def _cast(scope: Scope, node: Node) -> Value:
    if getattr(node, "annotations", None):
        raise Unreadable("a cast with its own rounding or saturation is not simulated")
    source, target = element_of(node.value.dtype), element_of(node.dtype)
    if (source, target) == ("i32", "i64") and _is_linear(node.value):  # the compiler converts the terms instead
        operands = (each.astype("int64") for each in (node.value.a, node.value.b))
        return expression(scope, type(node.value)(*operands))
    drops_high_bits = _is_narrow(target) and numbers.width(target) <= numbers.width(source)
    read = expression if drops_high_bits else _examined
    return cast(read(scope, node.value), source, target)


def _load(scope: Scope, node: Node) -> Value:
    if node.predicate is not None:
        raise Unreadable("a load with a predicate is not simulated")
    access = Access(scope, node.buffer, node.indices, "load", expression)
    if scope.nest and access.key in scope.nest.private and access.varies:
        raise Unreadable(f"each thread indexes its own `{access.name}` differently, which is not simulated")
    return Value(access.load, access.varies or bool(scope.nest and access.key in scope.nest.private), is_guarded=True)


def _ramp(scope: Scope, node: Node) -> Value:
    parts = [expression(scope, node.base), expression(scope, node.stride), Value(lambda threads: threads.lane)]
    return applied(lambda threads, base, stride, lane: base + stride * lane, parts, "i32")


def _let(scope: Scope, node: Node) -> Value:
    scope.deferred[hash(node.var)] = node.value
    return expression(scope, node.body)


def _call(scope: Scope, node: Node) -> Value:
    name, args = call_name(node), list(node.args)
    if name == "if_then_else":
        return _conditional(scope, *args)
    if name in ("likely", "ldg"):
        return expression(scope, args[0])
    if name in ("any_of", "all_of"):
        return pointers.vote(scope, node, expression)
    if name.startswith("atomic_") and name.endswith("_elem_op"):
        return pointers.atomic(scope, node, expression)
    if name in pointers.CUDA_ATOMICS:
        return pointers.cuda_atomic(scope, node, expression)
    if name == "infinity":
        return Value(lambda threads: np.float64(np.inf))
    if name in warps.EXCHANGES:
        return warps.exchange(scope, node, expression)
    if name.startswith("ieee_") and kind_of(args[-1]) == "StringImm":
        rounding = args.pop().value
        if rounding != "rn":
            element = element_of(node.dtype)
            step = directed(scalars.OF_FLOATS[name], element, {"rz": "zero", "ru": "up", "rd": "down"}[rounding])
            return applied(step, [expression(scope, arg) for arg in args], element)
    if (found := _FLUSHING.fullmatch(name)) and found[1] in INSTRUCTIONS:
        return applied(_flushing(INSTRUCTIONS[found[1]]), [expression(scope, arg) for arg in args[1:]], "f32")
    if name == _FAST_DIVISION:
        operands = [expression(scope, arg) for arg in args[1:]]
        return applied(lambda threads, a, b: threads.round(np.divide(a, b), "f32"), operands, "f32")
    if _C_CAST.fullmatch(name) and len(args) == 2:
        return cast(expression(scope, args[1]), element_of(args[1].dtype), element_of(node.dtype))
    if name in _C_FUNCTIONS:
        name, args = _C_FUNCTIONS[name], args[1:]
    if name.startswith("extern") or any(str(each.dtype) in ("handle", "void", "") for each in (node, *args)):
        raise Unreadable(f"`{name}` is not simulated")
    element = _computed_in(scope, node) if name in ("shift_left", "bitwise_not") else element_of(node.dtype)
    read = _examined if name == "shift_right" else expression
    function = _function(name, element_of(args[0].dtype) if args else element, element, node)
    return applied(function, [read(scope, arg) for arg in args], element, name.startswith("shift"))


def _flushing(function: Callable[..., Tile]) -> Callable[..., Tile]:
    return lambda threads, *values: numbers.flushed(threads.round(function(*map(numbers.flushed, values)), "f32"))


def _function(name: str, source: str, element: str, node: Node) -> Callable[..., Tile]:
    if numbers.is_float(element) and name in scalars.OF_FLOATS:
        function = scalars.OF_FLOATS[name]
        if function in STEP_FUNCTIONS:
            return lambda threads, value: threads.round(function(threads.at_step(value, element)), element)
        return lambda threads, *values: threads.round(function(*values), element)
    if name in ("isnan", "isinf", "isfinite"):
        return lambda threads, value: getattr(np, name)(value)
    if name.removeprefix("bitwise_") in scalars.BITWISE:
        combine = scalars.BITWISE[name.removeprefix("bitwise_")]
        return lambda threads, a, b: combine(a, b)
    if name == "bitwise_not":
        return lambda threads, a: np.logical_not(a) if element == "i1" else scalars.wrapper(element)(~a)
    if name in ("shift_left", "shift_right"):
        return lambda threads, a, b: scalars.shifted(threads, a, b, element, name == "shift_left", threads.mask)
    if name in ("popcount", "clz"):
        return lambda threads, a: scalars.count_bits(a, source, name == "clz")
    if name == "large_uint_imm":
        return lambda threads, low, high: scalars.wrapper(element)(low + (high << 32))
    if name == "pow_of_int":
        return lambda threads, a, n: scalars.wrapper(element)(np.power(a, n))
    if name == "reinterpret" and node.dtype.lanes == node.args[0].dtype.lanes:
        return lambda threads, a: scalars.reinterpreted(threads.as_bits(a, source), source, element)
    raise Unreadable(f"`{name}` is not simulated")


_READERS: dict[str, Callable[[Scope, Any], Value]] = {
    **dict.fromkeys(("Var", "SizeVar"), _variable),
    **dict.fromkeys(("IntImm", "FloatImm"), _literal),
    **dict.fromkeys(_ARITHMETIC, _arithmetic),
    **dict.fromkeys(("Div", "Mod", "FloorDiv", "FloorMod"), _division),
    **dict.fromkeys(("Min", "Max"), _extreme),
    **dict.fromkeys(_RELATIONS, _comparison),
    **dict.fromkeys(("And", "Or"), _logical),
    "Not": lambda scope, node: applied(lambda threads, a: np.logical_not(a), [expression(scope, node.a)], "i1"),
    "Select": lambda scope, node: _conditional(scope, node.condition, node.true_value, node.false_value),
    "Cast": _cast,
    "BufferLoad": _load,
    "Ramp": _ramp,
    "Broadcast": lambda scope, node: expression(scope, node.value),
    "Let": _let,
    "Call": _call,
}
