"""For targets where tfloat32 is no dtype, but a precision that a product of float32 tiles is asked for."""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

_TF32 = dtypes.named("tfloat32")


def choose_dot_precision(program: ir.Program) -> ir.Program:
    """Reads the precision off the operands' dtype, while that still shows it."""

    def rule(node: Any) -> Any:
        if not isinstance(node, ir.Op) or node.name not in ("dot", "cast"):
            return node
        dtype = dtypes.of(node.args[0])
        if not dtypes.may_be(dtype, "tfloat32"):
            return node
        if node.name == "dot":
            allowed = _is_tf32(dtype) if dtypes.may_be(dtype, "float32") else static.TRUE  # other dtypes ignore it
            options = (*node.options, ("tf32", allowed))
            if all(isinstance(arg, ir.Op) and arg.option("approximate") for arg in node.args[:2]):
                options += (("truncates", static.TRUE),)
            return replace(node, options=options)
        # A product rounds its own operands; a conversion back has to round as well.
        value = node.args[0]
        rounded: ir.Expr = build.op("round_tf32", (value,), value.type)
        if not dtypes.always(dtype, "tfloat32"):
            rounded = ir.Op("select", (_is_tf32(dtype), rounded, value), value.type)
        return replace(node, args=(rounded, node.args[1]))

    return walk.rewrite_program(program, rule)


def erase_tf32(program: ir.Program) -> ir.Program:
    """Writes float32 for tfloat32, and keeps what comparisons of dtypes would have said."""

    def compare(node: Any) -> Any:
        if not (isinstance(node, ir.Op) and node.name in ("eq", "ne") and isinstance(node.args[0].type, ir.DType)):
            return node
        if not any(dtypes.may_be(side, "tfloat32") for side in node.args):
            return node
        agree = build.elementwise("eq", *map(_is_tf32, node.args))
        equal = build.elementwise("logical_and", agree, replace(node, name="eq"))
        return equal if node.name == "eq" else build.negate(equal)

    def erase(node: Any) -> Any:
        if isinstance(node, ir.Op) and node.name in ("cast", "scalar_cast"):
            before, after = (_stored(static.resolve(dtype)) for dtype in (dtypes.of(node.args[0]), dtypes.of(node)))
            if dtypes.may_be(dtypes.of(node), "tfloat32") or dtypes.may_be(dtypes.of(node.args[0]), "tfloat32"):
                return node.args[0] if dtypes.equal(before, after) else node
        return _stored_node(node)

    return walk.rewrite_program(walk.rewrite_program(program, compare), erase)


def _is_tf32(dtype: ir.Expr) -> ir.Expr:
    resolved = static.resolve(dtype)
    if isinstance(resolved, ir.Op) and resolved.name == "select":
        test = resolved.args[0]
        a, b = map(_is_tf32, resolved.args[1:])
        return test if (a, b) == (static.TRUE, static.FALSE) else static.choose(test, a, b)
    # A helper's parameter is never both float32 and tfloat32.
    if dtypes.may_be(resolved, "tfloat32") and not dtypes.always(resolved, "tfloat32"):
        return build.elementwise("eq", resolved, dtypes.FLOAT32)
    return static.const(dtypes.may_be(resolved, "tfloat32"))


def _stored(dtype: ir.Expr) -> ir.Expr:
    return walk.rewrite(dtype, _stored_node)


def _stored_node(node: Any) -> Any:
    if node == _TF32:
        return dtypes.FLOAT32
    if isinstance(node, ir.Op) and node.name == "select" and isinstance(node.type, ir.DType):
        test, then, otherwise = node.args
        if ir.Op("eq", (otherwise, then), test.type) in _conjuncts(test):  # `float32 if dtype == float32 else dtype`
            return otherwise
        return next((side for side in node.args[1:] if dtypes.equal(node, side)), node)
    return node


def _conjuncts(test: ir.Expr) -> list[ir.Expr]:
    if isinstance(test, ir.Op) and test.name == "logical_and":
        return [each for side in test.args for each in _conjuncts(side)]
    return [test]
