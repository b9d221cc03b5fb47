"""Follows a kernel's text with some of its constants known, to see which branches of its `if`s they select."""

import ast
import contextlib
import operator
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

from translate.source.emitted import kernels_in
from translate.source.python_files import syntax_tree

Values = dict[Any, Any]  # by name; and by `_Question`, the answers that hold on the way here
_FUNCTIONS = {"min": min, "max": max, "abs": abs, "cdiv": lambda a, b: -(-a // b), "constexpr": lambda a: a}
_RANGES = ("range", "static_range", "serial", "Pipelined")
_MAX_DEPTH = 24
_UNKNOWN = object()
_COMPUTED = object()  # unknown too, but not None


@dataclass(frozen=True)
class _Argument:
    """One of the kernel's, whose value is not known."""

    name: str


_Question = tuple[_Argument, str]  # a test of one argument, as text


@dataclass(frozen=True)
class _Parts:
    """What a piece of code holds."""

    stored: set[str]  # the names that it binds
    calls: list[ast.Call]  # of plain names
    lines: range


@dataclass
class Route:
    taken: set[tuple[int, bool]] = field(default_factory=set)  # each `if` that the constants decide: its line, and how
    live: dict[int, None] = field(default_factory=dict)  # the lines that may run, in the order of a compiler's reading
    skipped: set[int] = field(default_factory=set)  # those of the other branches, which another call may make live
    entered: dict[str, int] = field(default_factory=dict)  # each call that was followed, with its least depth
    counts_trips: bool = False  # the body of a loop that is known to make no trip is not live


@lru_cache(4)  # each kernel of a file asks
def _functions_in(text: str | bytes) -> tuple[dict[str, ast.FunctionDef], list[ast.FunctionDef], dict[Any, Any]]:
    """Those at the top level, by name; all; and the kernel behind each launch function."""
    tree = syntax_tree(text)
    outermost = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    return outermost, [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)], dict(kernels_in(tree))


class StaticBranches:
    def __init__(self, text: str | bytes, kernel: str | Set[str], constants: Mapping[str, Any] | None = None) -> None:
        """`constants` are the module's."""
        self._helpers, functions, behind = _functions_in(text)
        names = {kernel} if isinstance(kernel, str) else kernel
        named = [behind.get(node, node) for node in functions if node.name in names]
        self._kernels = [node for node in named if not any(node in other.body for other in named)]
        self._constants = {
            name: value for name, value in (constants or {}).items() if type(value) in (bool, int, float, str)
        }
        self._parts = cache(_parts)

    def follow(self, values: Values, counts_trips: bool = False) -> Route:
        path = Route(counts_trips=counts_trips)
        for kernel in self._kernels:
            self._enter(kernel, values, path, 0)
        return path

    def dead_lines(self, fixed: Mapping[str, Any] | None = None) -> set[int]:
        """Lines that no argument can reach: a literal given to a helper rules them out, or an earlier test does.

        `fixed` are arguments that have one value.
        """
        arguments = {each.arg: _Argument(each.arg) for kernel in self._kernels for each in kernel.args.args}
        path = self.follow(arguments | dict(fixed or {}))
        return path.skipped - path.live.keys()

    def _enter(self, function: ast.FunctionDef, values: Values, path: Route, depth: int) -> None:
        call = repr((function.lineno, values))
        if path.entered.get(call, depth + 1) <= depth:  # a helper that calls itself would cost exponential time
            return
        path.entered[call] = depth
        required = function.args.args[: len(function.args.args) - len(function.args.defaults)]
        local = self._parts(function).stored | {each.arg for each in required}
        visible = {name: value for name, value in self._constants.items() if name not in local}
        self._block(function.body, visible | values, path, depth)

    def _block(self, block: list[ast.stmt], known: Values, path: Route, depth: int) -> None:
        for statement in block:
            if isinstance(statement, ast.If):
                self._if(statement, known, path, depth)
            elif isinstance(statement, ast.With | ast.FunctionDef):  # a function that builds a kernel holds it so
                path.live |= dict.fromkeys(range(statement.lineno, statement.body[0].lineno))
                self._block(statement.body, known if isinstance(statement, ast.With) else dict(known), path, depth)
            elif isinstance(statement, ast.For | ast.While):
                self._loop(statement, known, path, depth)
            else:
                self._simple(statement, known, path, depth)

    def _loop(self, loop: ast.For | ast.While, known: Values, path: Route, depth: int) -> None:
        if path.counts_trips and isinstance(loop, ast.For) and _is_empty(loop.iter, known):
            return
        for name in self._parts(loop).stored:  # it may differ from trip to trip
            known.pop(name, None)
        path.live[loop.lineno] = None
        for call in self._parts(loop.iter if isinstance(loop, ast.For) else loop.test).calls:
            self._call(call, known, path, depth)
        self._block(loop.body, dict(known), path, depth)

    def _simple(self, statement: ast.stmt, known: Values, path: Route, depth: int) -> None:
        parts = self._parts(statement)
        value = _UNKNOWN
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            value = _value(statement.value, known)
        elif isinstance(statement, ast.AugAssign):
            value = _COMPUTED
        path.live |= dict.fromkeys(parts.lines)
        for call in parts.calls:
            self._call(call, known, path, depth)
        for name in parts.stored:
            known.pop(name, None)
        target = statement.targets[0] if isinstance(statement, ast.Assign) else getattr(statement, "target", None)
        if value is not _UNKNOWN and isinstance(target, ast.Name):
            known[target.id] = value

    def _if(self, statement: ast.If, known: Values, path: Route, depth: int) -> None:
        path.live[statement.lineno] = None
        for call in self._parts(statement.test).calls:
            self._call(call, known, path, depth)
        test = _truth(statement.test, known)
        if _is_known(test):
            taken, skipped = (statement.body, statement.orelse) if test else (statement.orelse, statement.body)
            path.taken.add((statement.lineno, bool(test)))
            path.skipped.update(line for each in skipped for line in self._parts(each).lines)
            self._block(taken, known, path, depth)
            return
        for branch, answer in ((statement.body, True), (statement.orelse, False)):
            self._block(branch, known | _answers(statement.test, answer, known), path, depth)
        for name in self._parts(statement).stored:
            known.pop(name, None)

    def _call(self, call: ast.Call, known: Values, path: Route, depth: int) -> None:
        if depth < _MAX_DEPTH and (helper := self._helpers.get(getattr(call.func, "id", ""))):
            is_plain = not any(isinstance(each, ast.Starred) for each in call.args)
            given = dict(zip((each.arg for each in helper.args.args), call.args if is_plain else (), strict=False))
            values = {
                name: _value(node, known)
                for name, node in (given | {str(k.arg): k.value for k in call.keywords}).items()
            }
            values = (_defaults(helper) if is_plain and all(each.arg for each in call.keywords) else {}) | values
            answers = {question: answer for question, answer in known.items() if isinstance(question, tuple)}
            self._enter(helper, answers | values, path, depth + 1)


def exits(lines: list[str], only_bounds: bool = False) -> set[tuple[str, int]]:
    """The branches that only return, as goals. With `only_bounds`, those that say no more than a mask could."""
    tests = (node for node in ast.walk(syntax_tree("\n".join(lines))) if isinstance(node, ast.If))
    found = [test for test in tests if len(test.body) == 1 and isinstance(test.body[0], ast.Return)]
    found = [test for test in found if not only_bounds or _is_past_bound(test.test)]
    return {("true branch", line) for test in found for line in range(test.lineno, test.body[0].lineno + 1)}


def _is_past_bound(test: ast.expr) -> bool:
    match test:
        case ast.BoolOp(op=ast.Or(), values=parts):
            return all(map(_is_past_bound, parts))
        case ast.Compare(ops=[ast.GtE()], comparators=[bound]):
            return not any(isinstance(each, ast.Constant) for each in ast.walk(bound))
        case ast.Compare(ops=[ast.LtE()], comparators=[ast.Constant(value=0)]):
            return True
    return False


def _defaults(function: ast.FunctionDef) -> Values:
    pairs = zip(reversed(function.args.args), reversed(function.args.defaults), strict=False)
    return {parameter.arg: default.value for parameter, default in pairs if isinstance(default, ast.Constant)}


def _is_known(value: Any) -> bool:
    return value is not _UNKNOWN and value is not _COMPUTED and not isinstance(value, _Argument)


def _is_empty(counted: ast.expr, known: Values) -> bool:
    """Whether it is a range, in any language's spelling, whose bounds are known and hold no number."""
    if not isinstance(counted, ast.Call) or _called(counted) not in _RANGES:
        return False
    bounds = [_value(each, known) for each in counted.args[:2]]
    start, stop = [0, 0, *bounds][-2:]
    return bool(bounds) and type(start) is type(stop) is int and stop <= start


def _called(call: ast.Call) -> str:
    return getattr(call.func, "attr", getattr(call.func, "id", ""))


def _truth(test: ast.expr, known: Values) -> Any:
    """The value of a test, where the constants or the earlier tests settle it."""
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            inner = _truth(operand, known)
            return not inner if _is_known(inner) else _UNKNOWN
        case ast.BoolOp(values=operands):
            return _combined(test, [_truth(each, known) for each in operands])
        case ast.Compare(ops=[ast.NotEq()]) if _question(test, known):
            return _truth(_as_negation(test), known)
    return known.get(_question(test, known), _value(test, known))


def _answers(test: ast.expr, outcome: bool, known: Values) -> Values:
    """What a test's outcome tells of single arguments."""
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return _answers(operand, not outcome, known)
        case ast.BoolOp(op=op, values=operands) if outcome == isinstance(op, ast.And):
            return {key: answer for each in operands for key, answer in _answers(each, outcome, known).items()}
        case ast.Compare(ops=[ast.NotEq()]):
            return _answers(_as_negation(test), outcome, known)
    question = _question(test, known)
    return {question: outcome} if question else {}


def _as_negation(unequal: ast.Compare) -> ast.expr:
    return ast.UnaryOp(ast.Not(), ast.Compare(unequal.left, [ast.Eq()], unequal.comparators))


def _combined(test: ast.BoolOp, values: list[Any]) -> Any:
    decisive = isinstance(test.op, ast.Or)  # one true operand settles an `or`, and one false one an `and`
    if any(_is_known(each) and bool(each) == decisive for each in values):
        return decisive
    return not decisive if all(map(_is_known, values)) else _UNKNOWN


def _question(test: ast.expr, known: Values) -> _Question | None:
    match test:
        case ast.Name(id=name) if isinstance(known.get(name), _Argument):
            return known[name], ""
        case ast.Compare(left=ast.Name(id=name), ops=[relation], comparators=[ast.Constant(value=literal)]):
            if isinstance(known.get(name), _Argument):
                return known[name], f"{type(relation).__name__} {literal!r}"
    return None


def _parts(node: ast.AST) -> _Parts:
    inner = list(ast.walk(node))
    stored = {each.id for each in inner if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    calls = [each for each in inner if isinstance(each, ast.Call) and isinstance(each.func, ast.Name)]
    return _Parts(stored, calls, range(getattr(node, "lineno", 0), getattr(node, "end_lineno", 0) + 1))


_UNARY = {ast.Not: lambda a: not a, ast.USub: lambda a: -a}
_BINARY: dict[type, Any] = {
    ast.Add: int.__add__,
    ast.Sub: int.__sub__,
    ast.Mult: int.__mul__,
    ast.FloorDiv: int.__floordiv__,
    ast.Mod: int.__mod__,
    ast.BitAnd: int.__and__,
    ast.BitOr: int.__or__,
    ast.In: lambda a, b: a in b,
    ast.NotIn: lambda a, b: a not in b,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def _value(node: ast.expr, known: Values) -> Any:
    """What an expression evaluates to, or `_UNKNOWN`."""
    function: Any = None
    match node:
        case ast.Constant():
            return node.value
        case ast.Name():
            return known.get(node.id, _UNKNOWN)
        case ast.Attribute(value=ast.Name(id=owner), attr=attribute):
            return known.get(f"{owner}.{attribute}", _UNKNOWN)
        case ast.BoolOp():
            return _combined(node, [_value(each, known) for each in node.values])
        case ast.IfExp() if _is_known(test := _value(node.test, known)):
            return _value(node.body if test else node.orelse, known)
        case ast.Tuple() | ast.List():
            function, operands = lambda *items: items, node.elts
        case ast.UnaryOp():
            function, operands = _UNARY.get(type(node.op)), [node.operand]
        case ast.BinOp():
            function, operands = _BINARY.get(type(node.op)), [node.left, node.right]
        case ast.Compare(ops=[ast.Is() | ast.IsNot() as relation], comparators=[ast.Constant(value=None)]) if (
            _value(node.left, known) is _COMPUTED
        ):
            return isinstance(relation, ast.IsNot)
        case ast.Compare(ops=[relation]):
            function, operands = _BINARY.get(type(relation)), [node.left, *node.comparators]
        case ast.Call(keywords=[]):
            function, operands = _FUNCTIONS.get(_called(node)), node.args
    if function and all(map(_is_known, values := [_value(each, known) for each in operands])):
        with contextlib.suppress(ArithmeticError, TypeError):
            return _UNKNOWN if (result := function(*values)) is NotImplemented else result
    return _COMPUTED if isinstance(node, ast.BinOp) else _UNKNOWN
