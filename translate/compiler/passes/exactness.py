"""Marks as `exact` the ops whose last bit matters, because a step function follows them.

The fast forms of division, square root and exponential are off by a bit or two, which no tolerance notices until a
floor, a comparison or a cast to an integer turns that bit into a whole unit. So is a result that is left in too wide a
dtype.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from translate.compiler.ir import dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.core.resources import rules

Steps = Callable[[ir.Op], tuple[ir.Expr, ...]]  # the operands of an op that have to be exact

_HAVE_FAST_FORMS = ("truediv", "sqrt", "exp")
_ROUNDINGS = ("floor", "ceil", "round", "round_away")
_NARROWINGS = ("to_e2m1", "to_e8m0")
_STEPS = (*_ROUNDINGS, *_NARROWINGS, "bitcast", "to_bytes", "argmax", "argmin", "floordiv", "mod", *static.COMPARISONS)
_WHOLE = ("bool", *dtypes.INTEGERS)


def require_exact_math(program: ir.Program) -> ir.Program:
    program = _mark_feeding(program, _stepped, _has_fast_form)
    program = _mark_feeding(program, _stepped_or_multiplied, mixes_bfloat16)
    return _mark_before_open_casts(program)


def mixes_bfloat16(op: ir.Op) -> bool:
    """Whether the caller can make one operand bfloat16 and the other an integer, which Triton takes to float32."""
    if op.name != "where" and rules("ops")[op.name].get("arity") != 2:
        return False
    operands = op.args[-2:]
    if any(map(static.is_static, operands)):
        return False
    cases = dtypes.outcomes(*map(dtypes.of, operands))
    return any("bfloat16" in case and not set(case).isdisjoint(_WHOLE) for case in cases)


def _has_fast_form(op: ir.Op) -> bool:
    return op.name in _HAVE_FAST_FORMS and not op.option("approximate") and not static.is_static(op)


def _stepped(op: ir.Op) -> tuple[ir.Expr, ...]:
    if op.name == "cast":
        return (op,) if dtypes.always(op.args[1], *_WHOLE, *dtypes.FP8) else ()
    # Rounding does not move a value across zero.
    is_sign_test = op.name in static.COMPARISONS and 0 in map(static.literal, op.args)
    return (op,) if op.name in _STEPS and not is_sign_test else ()


def _stepped_or_multiplied(op: ir.Op) -> tuple[ir.Expr, ...]:
    """The operands of a product need one dtype."""
    return op.args[:2] if op.name == "dot" else _stepped(op)


def _mark_feeding(program: ir.Program, steps: Steps, is_wanted: Callable[[ir.Op], bool]) -> ir.Program:
    exact_results: set[str] = set()
    result = []
    for function in reversed(program.functions):  # callers first
        sensitive = _sensitive(program, function, steps, function.name in exact_results)
        exact_results |= _called(sensitive)
        marks: dict[ir.Op, ir.Expr] = {op: static.TRUE for op in walk.find(sensitive, ir.Op) if is_wanted(op)}
        result.append(replace(function, body=_mark(function.body, marks)))
    return ir.Program(tuple(reversed(result)))


def _mark_before_open_casts(program: ir.Program) -> ir.Program:
    """The caller decides whether a cast to an array's dtype is a step. So a division is marked with that dtype."""
    exact_results: set[str] = set()
    result = []
    for function in reversed(program.functions):
        casts = filter(_may_truncate, walk.ops(function.body, "cast"))
        sinks: list[tuple[ir.Expr, ir.Expr]] = [(op.args[0], static.resolve(op.args[1])) for op in casts]
        if function.name in exact_results:
            sinks += [(each.value, static.TRUE) for each in walk.find(function.body, ir.Return) if each.value]
        parameters = {each.name.id for each in function.parameters}
        marks: dict[ir.Op, ir.Expr] = {}
        for dtype in dict.fromkeys(dtype for _, dtype in sinks):
            feeding = _feeding(function, [value for value, other in sinks if other == dtype])
            if any(map(_is_inexact, walk.find(feeding, ir.Op))):
                continue  # the source's own last bit is its compiler's choice
            exact_results |= _called(feeding)
            for op in filter(_has_fast_form, walk.ops(feeding, "truediv", "sqrt")):
                is_known = op.name == "truediv" and op not in marks and walk.names(dtype) <= parameters
                marks[op] = dtype if is_known else static.TRUE
        result.append(replace(function, body=_mark(function.body, marks)))
    return ir.Program(tuple(reversed(result)))


def _may_truncate(cast: ir.Op) -> bool:
    value, dtype = cast.args
    is_open = dtypes.may_be(dtype, *dtypes.INTEGERS) and dtypes.may_be(dtypes.of(value), *dtypes.FLOATS)
    return is_open and cast.option("implicit") != "widening"


def _is_inexact(op: ir.Op) -> bool:
    """Whether no language promises that it is correctly rounded."""
    is_function = rules("ops")[op.name].get("result") == "float" and op.name not in ("truediv", "sqrt", *_ROUNDINGS)
    return not static.is_static(op) and (is_function or bool(op.option("approximate")))


def _called(values: tuple[ir.Expr, ...]) -> set[str]:
    return {name for call in walk.find(values, ir.Call) for name in walk.callees(call)}


def _mark(tree: Any, marks: dict[ir.Op, ir.Expr]) -> Any:
    if isinstance(tree, tuple):
        return tuple(_mark(item, marks) for item in tree)
    if not marks or not isinstance(tree, ir.Node):
        return tree
    new = walk.map_children(tree, lambda child: _mark(child, marks))
    if isinstance(new, ir.Op) and tree in marks and not new.option("exact"):
        return replace(new, options=(*new.options, ("exact", marks[tree])))
    return new


def _sensitive(program: ir.Program, function: ir.Function, steps: Steps, returns: bool) -> tuple[ir.Expr, ...]:
    """The expressions whose values reach a step. `returns` says that the function's result reaches one."""
    found = [value for op in walk.find(function.body, ir.Op) for value in steps(op)]
    found += [each.value for each in walk.find(function.body, ir.Return) if returns and each.value]
    for call in walk.find(function.body, ir.Call):
        for callee in map(program.function, walk.callees(call)):
            inside = walk.names(_sensitive(program, callee, steps, returns=False))
            found += [value for name, value in walk.arguments(call, callee).items() if name in inside]
    return _feeding(function, found)


def _feeding(function: ir.Function, values: list[ir.Expr]) -> tuple[ir.Expr, ...]:
    """These values, and all that is assigned on the way to them."""
    found = list(values)
    names = walk.names(tuple(values))
    pending = walk.find(function.body, ir.Assign)
    while feeding := [each for each in pending if walk.names(each.target) & names]:
        pending = [each for each in pending if not any(each is other for other in feeding)]
        found += [each.value for each in feeding]
        names |= walk.names(tuple(each.value for each in feeding))
    return tuple(found)
