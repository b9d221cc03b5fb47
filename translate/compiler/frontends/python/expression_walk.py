"""The walk over an expression. It reads what Python fixes, and hands each other node to the front end's rule for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, TypeAlias, TypeVar

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python import constants
from translate.compiler.ir import static

Frame = TypeVar("Frame")  # a front end's state, which the walk only hands on
Node = TypeVar("Node")
Rule: TypeAlias = Callable[[Frame, Node], Any]

_OPERATORS = constants.OPERATORS | {cst.Plus: "pos", cst.MatrixMultiply: "matmul"}


@dataclass(frozen=True, kw_only=True)
class ExpressionWalk(Generic[Frame]):
    """A front end's rules. A literal comes out as an `ir.Const`, and a tuple or a list as a tuple of values."""

    operand: Rule[Frame, cst.BaseExpression]  # evaluates what an operator is applied to
    item: Rule[Frame, cst.BaseExpression]  # evaluates an item of a tuple
    starred: Rule[Frame, cst.BaseExpression]  # evaluates `*items` to a tuple
    unary: Callable[[Frame, str, Any], Any]  # by the op's name, or "pos"
    binary: Callable[[Frame, str, Any, Any], Any]  # by the op's name, or "matmul"
    has_matmul: bool
    name: Rule[Frame, cst.Name]
    attribute: Rule[Frame, cst.Attribute]
    subscript: Rule[Frame, cst.Subscript]
    comparison: Rule[Frame, cst.Comparison]
    boolean: Rule[Frame, cst.BooleanOperation]
    conditional: Rule[Frame, cst.IfExp]
    call: Rule[Frame, cst.Call]
    function: Rule[Frame, cst.Lambda]
    string: Rule[Frame, cst.ConcatenatedString | cst.FormattedString]
    refuse: Callable[[Frame, cst.BaseExpression], NoReturn]  # any other kind of expression

    def evaluate(self, frame: Frame, node: cst.BaseExpression) -> Any:
        match node:
            case cst.Name(value=keyword) if keyword in constants.KEYWORDS:
                return static.const(constants.KEYWORDS[keyword])
            case cst.Name():
                return self.name(frame, node)
            case cst.Attribute():
                return self.attribute(frame, node)
            case cst.Integer() | cst.Float() | cst.SimpleString():
                return static.const(node.evaluated_value)
            case cst.ConcatenatedString() | cst.FormattedString():
                return self.string(frame, node)
            case cst.Tuple() | cst.List():
                return self._items(frame, node.elements)
            case cst.Subscript():
                return self.subscript(frame, node)
            case cst.Call():
                return self.call(frame, node)
            case cst.UnaryOperation():
                return self.unary(frame, _OPERATORS[type(node.operator)], self.operand(frame, node.expression))
            case cst.BinaryOperation() if self.has_matmul or not isinstance(node.operator, cst.MatrixMultiply):
                left = self.operand(frame, node.left)
                right = self.operand(frame, node.right)
                return self.binary(frame, _OPERATORS[type(node.operator)], left, right)
            case cst.Comparison():
                return self.comparison(frame, node)
            case cst.BooleanOperation():
                return self.boolean(frame, node)
            case cst.IfExp():
                return self.conditional(frame, node)
            case cst.Lambda():
                return self.function(frame, node)
        self.refuse(frame, node)

    def augmented(self, frame: Frame, node: cst.AugAssign) -> Any:
        """The value that `target += change`, or the like, assigns."""
        operator = getattr(cst, type(node.operator).__name__.removesuffix("Assign"))
        old = self.operand(frame, node.target)
        change = self.operand(frame, node.value)
        return self.binary(frame, _OPERATORS[operator], old, change)

    def _items(self, frame: Frame, elements: Sequence[cst.BaseElement]) -> tuple[Any, ...]:
        items = []
        for element in elements:
            if isinstance(element, cst.StarredElement):
                items.extend(self.starred(frame, element.value))
            else:
                items.append(self.item(frame, element.value))
        return tuple(items)


def string_parts(node: cst.FormattedString, evaluate: Callable[[cst.BaseExpression], Any]) -> tuple[Any, ...]:
    """An f-string's text, as constants, and its values."""
    parts = []
    for part in node.parts:
        if isinstance(part, cst.FormattedStringExpression):
            parts.append(evaluate(part.expression))
        else:
            parts.append(static.const(cst.ensure_type(part, cst.FormattedStringText).value))
    return tuple(parts)


def slice_of(node: cst.Slice, literal: Callable[[cst.BaseExpression], Any]) -> slice:
    start, stop, step = (literal(end) if end else None for end in (node.lower, node.upper, node.step))
    if step == 0 or not all(isinstance(end, int | None) for end in (start, stop, step)):
        raise Unsupported("a slice takes whole numbers, and a step that is not 0", "T104")
    return slice(start, stop, step)
