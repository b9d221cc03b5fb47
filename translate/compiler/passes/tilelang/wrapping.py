"""Marks the integer ops that may overflow, and has them wrap.

The IR's integers wrap. TileLang's simplifier and nvcc take them never to, and C keeps the high bits of narrow ones.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.analysis.integers import IntegerFacts, rewrite_with_integers
from translate.compiler.ir import buffers, dtypes, static, walk
from translate.compiler.ir import nodes as ir

_POLYNOMIAL = ("add", "sub", "mul", "neg")  # the low bits of their results depend on low bits alone
_MOVES = ("reshape", "expand", "broadcast", "permute", "cat")
_NARROW = ("int8", "int16", "uint8", "uint16")


def mark_wrapping(program: ir.Program) -> ir.Program:
    return walk.map_bodies(rewrite_with_integers(program, _mark), _unmark_stored)


def marked(op: ir.Op, wraps: bool) -> ir.Op:
    options = tuple(option for option in op.options if option[0] != "wrapping")
    return replace(op, options=(*options, ("wrapping", static.TRUE)) if wraps else options)


def _mark(statement: ir.Stmt, known: IntegerFacts) -> ir.Stmt:
    def visit(node: Any) -> Any:
        if isinstance(node, tuple):
            return tuple(map(visit, node))
        if isinstance(node, ir.View):
            return replace(node, array=visit(node.array), offsets=tuple(map(visit_offset, node.offsets)))
        if not isinstance(node, ir.Node):
            return node
        new = walk.map_children(node, visit)
        if isinstance(node, ir.Op) and isinstance(new, ir.Op) and isinstance(node.type, ir.Tile):
            return marked(new, _may_wrap(node, known))
        return new

    def visit_offset(offset: ir.Expr) -> ir.Expr:
        """A box starts inside its array or is undefined, so scaling its index by its size cannot overflow."""
        is_scaled = isinstance(offset, ir.Op) and offset.name == "mul" and static.is_static(offset.args[1])
        return walk.map_children(offset, visit) if is_scaled else visit(offset)

    return visit(statement)


def _may_wrap(op: ir.Op, known: IntegerFacts) -> bool:
    dtype = dtypes.of(op)
    if not dtypes.may_be(dtype, *dtypes.INTEGERS):
        return False
    match op.name:
        case "cast":
            is_lossy = any(_loses_bits(*pair) for pair in dtypes.outcomes(dtypes.of(op.args[0]), dtype))
            return is_lossy and dtypes.always(dtype, *dtypes.INTEGERS) and known.may_wrap(op)
        case "cdiv":  # TileLang's adds the divisor first
            return known.may_wrap(replace(op, name="add"))
        case "abs":  # the least integer stays negative
            is_signed = dtypes.always(dtype, *dtypes.INTEGERS) and dtypes.may_be(dtype, *dtypes.SIGNED)
            return is_signed and known.may_wrap(replace(op, name="neg"))
        case "invert":
            return dtypes.may_be(dtype, *_NARROW)
    return op.name in (*_POLYNOMIAL, "lshift") and known.may_wrap(op)


def _loses_bits(source: str, target: str) -> bool:
    if source not in dtypes.INTEGERS or source == target:
        return False
    return dtypes.bits(source) >= dtypes.bits(target) or (source in dtypes.SIGNED and target in dtypes.UNSIGNED)


def _unmark_stored(function: ir.Function) -> ir.Block:
    """Data of open dtype is usually float. Where it is only added, multiplied and stored, no high bit is ever read."""
    inspected = _inspected_names(function.body)

    def unmark(value: ir.Expr) -> ir.Expr:
        if not _passes_bits_on(value):
            return value
        assert isinstance(value, ir.Op)
        args = tuple(arg if _may_be_promoted(arg, value) else unmark(arg) for arg in value.args)
        return marked(replace(value, args=args), wraps=False)

    def change(statement: ir.Stmt) -> list[ir.Stmt]:
        if isinstance(statement, ir.Assign | ir.Store) and not _is_inspected(statement, inspected):
            return [replace(statement, value=unmark(statement.value))]
        return [statement]

    return walk.map_statements(function.body, change)


def _passes_bits_on(value: ir.Expr) -> bool:
    """Whether it is a sum, a product, a move or a store's conversion, of operands whose dtype is open."""
    if not isinstance(value, ir.Op) or not isinstance(value.type, ir.Tile) or not _is_open(value):
        return False
    is_plain = value.name in (*_POLYNOMIAL, *_MOVES) or (value.name == "cast" and value.option("implicit"))
    return bool(is_plain) and all(_is_open(arg) for arg in value.args if isinstance(arg.type, ir.Tile))


def _may_be_promoted(operand: ir.Expr, op: ir.Op) -> bool:
    """Whether the op may widen it, which reads its high bits. `keeps_high_bits` sees to a cast's operand."""
    return (
        op.name != "cast" and isinstance(operand.type, ir.Tile) and not dtypes.equal(dtypes.of(operand), dtypes.of(op))
    )


def _is_open(value: ir.Expr) -> bool:
    return dtypes.may_be(dtypes.of(value), *dtypes.FLOATS) and dtypes.may_be(dtypes.of(value), *dtypes.INTEGERS)


def _is_inspected(statement: ir.Assign | ir.Store, inspected: set[str]) -> bool:
    return any(name.id in inspected for name in walk.targets(statement))


def _inspected_names(body: ir.Block) -> set[str]:
    """The variables whose values reach anything but sums, products and stores."""

    def read_by(value: ir.Expr) -> set[str]:
        if isinstance(value, ir.Op) and _passes_bits_on(value):
            return {name for arg in value.args for name in read_by(arg)}
        return set() if isinstance(value, ir.Name) or static.is_static(value) else _values_in(value)

    inspected: set[str] = set()
    while True:
        count = len(inspected)
        for statement in reversed(list(walk.statements(body))):
            if isinstance(statement, ir.Assign | ir.Store) and not _is_inspected(statement, inspected):
                inspected |= read_by(statement.value) | _values_in(getattr(statement, "access", ()))
            elif isinstance(statement, ir.Assign):
                inspected |= _values_in(statement.value)
            else:
                inspected |= _values_in(walk.header(statement))
        if len(inspected) == count:
            return inspected


def _values_in(tree: Any) -> set[str]:
    """The variables that are read, and not merely asked for their dtype."""
    return walk.names(walk.rewrite(tree, lambda node: static.NONE if buffers.is_op(node, "dtype_of") else node))


def keeps_high_bits(value: ir.Expr) -> bool:
    """Whether it is unmarked arithmetic of open dtype, which C does not cut back to a narrow integer."""
    return buffers.is_op(value, *_POLYNOMIAL) and not static.is_static(value) and _is_open(value)


def wrap(value: ir.Expr) -> ir.Expr:
    """One call of the helper serves a whole polynomial."""

    def bare(operand: ir.Expr) -> ir.Expr:
        if isinstance(operand, ir.Op) and operand.name == "wrap" and buffers.is_op(operand.args[0], *_POLYNOMIAL):
            return operand.args[0] if dtypes.equal(dtypes.of(operand), dtypes.of(value)) else operand
        return operand

    if isinstance(value, ir.Op) and value.name == "abs":
        return replace(value, name="integer_abs")
    if isinstance(value, ir.Op) and value.name in _POLYNOMIAL:
        return ir.Op("wrap", (replace(value, args=tuple(map(bare, value.args))),), value.type)
    return ir.Op("wrap", (value,), value.type)
