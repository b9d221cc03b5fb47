"""Variables whose types change in the first iteration of an unrolled loop, as a total's does."""

from typing import NoReturn

import libcst as cst

from translate.compiler.frontends.python.evaluator import merging
from translate.compiler.frontends.python.evaluator.frame import Frame, Restart
from translate.compiler.frontends.python.evaluator.operands import NeedsLiteral, as_expression
from translate.compiler.frontends.python.evaluator.values import Unusable, Value
from translate.compiler.ir import dtypes, static, walk
from translate.compiler.ir import nodes as ir

_MAX_RETYPINGS = 4  # of one variable by one loop, which outer loops may copy


def _type_of(value: Value) -> ir.Type:
    return merging.run_time_type(as_expression(value))


def keeps_type(before: Value, after: Value) -> bool:
    if isinstance(before, Unusable) or isinstance(after, Unusable):
        return False
    old, new = _type_of(before), _type_of(after)
    if isinstance(old, ir.Tile) and isinstance(new, ir.Tile):
        return dtypes.equal(old.dtype, new.dtype) and static.same_shape(old.shape, new.shape)
    return old == new


def note_change(frame: Frame, node: cst.For, name: str, before: Value, after: Value) -> NoReturn:
    """Notes that an unrolled loop changes a variable's type. Only its first iteration may do that."""
    retyped = frame.inferred.retyped
    if not frame.context.may_retry and not isinstance(before, Unusable) and not isinstance(after, Unusable):
        change = node, name, _type_of(before), _type_of(after)
        count = sum(loop is node and variable == name for loop, variable, _, _ in retyped)
        if change not in retyped and count < _MAX_RETYPINGS:
            retyped.add(change)
            raise Restart
    raise NeedsLiteral(f"`{name}` changes type in this loop, so its bounds must be known from the file")


def changed_by(frame: Frame, node: cst.For) -> dict[str, tuple[ir.Type, ir.Type]]:
    """The variables whose present types the loop's first iteration changes, each with both types."""
    found = {}
    for loop, name, old, new in frame.inferred.retyped:
        value = frame.env.get(name)
        if loop is node and isinstance(value, ir.Expr | tuple) and _type_of(value) == old:
            found[name] = old, new
    return dict(sorted(found.items()))


def is_wider_float(frame: Frame, old: ir.Type, new: ir.Type) -> bool:
    """Whether a variable can have the new type from the start, at no cost but that it is rounded less."""
    if not (isinstance(old, ir.Tile) and isinstance(new, ir.Tile) and static.same_shape(old.shape, new.shape)):
        return False
    is_nameable = walk.names(new.dtype) <= frame.parameters - frame.assignments.keys()
    is_wider = dtypes.equal(dtypes.promote(old.dtype, new.dtype), new.dtype)
    return is_nameable and is_wider and dtypes.always(old.dtype, *dtypes.FLOATS)
