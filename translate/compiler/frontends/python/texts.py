"""Works out a string that the file's own functions put together, such as the text of inline assembly.

It follows assignments, loops and branches over strings, numbers and sequences, and can reach nothing else.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

_MAX_STEPS = 20_000
_MAX_SIZE = 2**16  # of a sequence, and the most bits of a number
_MAX_PRODUCT = 2**24  # of the sizes of two operands, which bounds what one step can allocate
_BUILTINS: dict[str, Any] = {each.__name__: each for each in (range, len, str, int, list, tuple)}
_METHODS = ("format", "join", "split", "splitlines", "replace", "strip", "lower", "upper")
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    **{getattr(ast, name): getattr(operator, name.lower()) for name in ("Add", "Sub", "FloorDiv", "Eq", "Lt", "Gt")},
    ast.Mult: operator.mul,
    ast.NotEq: operator.ne,
    ast.LtE: operator.le,
    ast.GtE: operator.ge,
}
_FIELD = re.compile(r"\{[^{}]*[.\[:!][^{}]*\}")  # in a format, one that does more than name a value


class NotPlain(Exception):
    """The code does more than put a string together."""


@dataclass
class _Returned(Exception):
    value: Any


def text_of(code: str, outer: Callable[[str], Any]) -> str:
    """`outer` gives a global's value, or its `ast.FunctionDef`, or None if the file does not bind the name."""
    try:
        value = _Reader(outer).value(ast.parse(f"({code})", mode="eval").body, {})
    except (ArithmeticError, LookupError, TypeError, ValueError, RecursionError, SyntaxError):
        raise NotPlain from None
    if not isinstance(value, str):
        raise NotPlain
    return value


def _size(value: Any) -> int:
    if isinstance(value, list | tuple):
        return len(value) + sum(map(_size, value))
    return len(value) if isinstance(value, str | range) else int(value).bit_length()


def _checked(value: Any) -> Any:
    if not isinstance(value, str | int | range | list | tuple) or _size(value) > _MAX_SIZE:
        raise NotPlain
    return value


def _operation(kind: ast.AST, a: Any, b: Any) -> Any:
    for count, items in ((a, b), (b, a)):
        if isinstance(kind, ast.Mult) and isinstance(count, int) and count * _size(items) > _MAX_PRODUCT:
            raise NotPlain
    return _OPERATORS[type(kind)](a, b)


class _Reader:
    def __init__(self, outer: Callable[[str], Any]) -> None:
        self._outer = outer
        self._steps = 0

    def value(self, node: ast.expr, names: dict[str, Any]) -> Any:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise NotPlain
        return _checked(self._value(node, names))

    def _value(self, node: ast.expr, names: dict[str, Any]) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return names[node.id] if node.id in names else self._outer(node.id)
            case ast.JoinedStr():
                return "".join(self.value(part, names) for part in node.values)
            case ast.FormattedValue(conversion=-1, format_spec=None):
                return str(self.value(node.value, names))
            case ast.List() | ast.Tuple():
                items = [self.value(item, names) for item in node.elts]
                return items if isinstance(node, ast.List) else tuple(items)
            case ast.BinOp():
                return _operation(node.op, self.value(node.left, names), self.value(node.right, names))
            case ast.Compare(ops=[relation], comparators=[other]):
                return _operation(relation, self.value(node.left, names), self.value(other, names))
            case ast.IfExp():
                return self.value(node.body if self.value(node.test, names) else node.orelse, names)
            case ast.ListComp(generators=[loop]) | ast.GeneratorExp(generators=[loop]) if not loop.ifs:
                inner = dict(names)
                return [self.value(node.elt, inner) for _ in self._trips(loop.target, loop.iter, inner)]
            case ast.Call():
                args = [self.value(arg, names) for arg in node.args]
                keywords = {str(each.arg): self.value(each.value, names) for each in node.keywords}
                return self._call(node.func, args, keywords, names)
        raise NotPlain

    def _trips(self, target: ast.expr, iterable: ast.expr, names: dict[str, Any]) -> Iterator[None]:
        if not isinstance(target, ast.Name):
            raise NotPlain
        for item in self.value(iterable, names):
            names[target.id] = item
            yield

    def _call(self, callee: ast.expr, args: list[Any], keywords: dict[str, Any], names: dict[str, Any]) -> Any:
        if isinstance(callee, ast.Attribute) and callee.attr in _METHODS:
            owner = self.value(callee.value, names)
            is_too_long = _size(owner) * _size([*args, *keywords.values()]) > _MAX_PRODUCT
            if not isinstance(owner, str) or is_too_long or (callee.attr == "format" and _FIELD.search(owner)):
                raise NotPlain
            return getattr(owner, callee.attr)(*args, **keywords)
        if not isinstance(callee, ast.Name) or callee.id in names:
            raise NotPlain
        function = self._outer(callee.id)
        if function is None:
            return _BUILTINS[callee.id](*args, **keywords)
        if not isinstance(function, ast.FunctionDef) or function.decorator_list:
            raise NotPlain
        parameters = [each.arg for each in function.args.args]
        given = dict(zip(parameters, args, strict=False)) | keywords
        if len(given) != len(args) + len(keywords) or given.keys() != set(parameters):
            raise NotPlain
        try:
            self._run(function.body, given)
        except _Returned as returned:
            return returned.value
        raise NotPlain

    def _run(self, body: list[ast.stmt], names: dict[str, Any]) -> None:
        for statement in body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)]):
                    names[name] = self.value(statement.value, names)
                case ast.AugAssign(target=ast.Name(id=name)) if not isinstance(names[name], list):
                    names[name] = _checked(_operation(statement.op, names[name], self.value(statement.value, names)))
                case ast.For(orelse=[]):
                    for _ in self._trips(statement.target, statement.iter, names):
                        self._run(statement.body, names)
                case ast.If():
                    self._run(statement.body if self.value(statement.test, names) else statement.orelse, names)
                case ast.Return(value=ast.expr() as result):
                    raise _Returned(self.value(result, names))
                case ast.Expr(value=ast.Constant()):
                    self.value(statement.value, names)
                case _:
                    raise NotPlain
