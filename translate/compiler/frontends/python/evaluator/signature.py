"""A helper's parameters, as one call types them."""

from dataclasses import fields, is_dataclass, replace

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator import merging
from translate.compiler.frontends.python.evaluator.operands import as_expression
from translate.compiler.frontends.python.evaluator.values import Closure, HostValue, Value
from translate.compiler.frontends.python.names import Definition, Symbol
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

_OPEN_TUPLE = ir.Tuple((ir.Handle(),))  # of unknown length; `subscript` types its items


def _array(name: str, choices: tuple[str, ...], index_dtype: str) -> ir.Array:
    plain = ir.Array(dtypes.INT32, frozenset({name}), index_dtype)
    return replace(plain, dtype=dtypes.symbol(ir.Name(name, plain), choices))


def initial_value(name: ir.Name) -> Value:
    return name if name.type == _OPEN_TUPLE else merging.items_of(name)


class Signature:
    """A helper's view of one call: types that say no more than the helper needs, and the way back from them."""

    def __init__(self, values: dict[str, Value], reassigned: set[str], literals: bool) -> None:
        self.env: dict[str, Value] = {}
        self.parameters: list[ir.Name] = []
        self.arguments: list[ir.Expr] = []
        self.prologue: list[ir.Stmt] = []
        self._actual: dict[ir.Expr, ir.Expr] = {}  # each symbol of the helper's, and what it is for this caller
        self._reassigned = reassigned
        passed = {name: as_expression(value) for name, value in values.items() if _is_passed(value)}
        for name, value in passed.items():  # constants first, so that shapes can be said in their terms
            if isinstance(value.type, ir.Number | ir.DType):
                known = static.resolve(value) if literals and static.literal(value) is not None else None
                kind = ir.DType(_ordered(value)) if isinstance(value.type, ir.DType) else value.type
                self.env[name] = constant = ir.Name(name, kind, known)
                self._actual[constant] = value
        for name, original in values.items():
            if name not in passed:
                self.env[name] = original
                continue
            if name not in self.env:
                holder = ir.Name(name, passed[name].type)
                parameter = replace(holder, type=self._generalise(holder, passed[name].type, name))
                self._actual[holder] = passed[name]
                self.env[name] = _with_literals(initial_value(parameter), original)
                self.parameters.append(parameter)
            else:
                self.parameters.append(self.env[name])  # type: ignore[arg-type]
            self.arguments.append(passed[name])

    @property
    def key(self) -> str:
        return repr({name: _identity(value) for name, value in self.env.items()})

    def stands_for(self, captured: ir.Name, value: ir.Name) -> None:
        """The caller may have another name for a value that both capture."""
        self._actual[captured] = value

    def for_caller(self, value: ir.Expr) -> ir.Expr:
        def swap(node: object) -> object:
            if isinstance(node, tuple):
                return tuple(map(swap, node))
            if not isinstance(node, ir.Expr):
                return node
            return self._actual[node] if node in self._actual else walk.map_children(node, swap)

        result = swap(static.resolve(value))
        assert isinstance(result, ir.Expr)
        return static.fold(result)

    def type_for_caller(self, kind: ir.Type) -> ir.Type:
        if isinstance(kind, ir.Tuple):
            return ir.Tuple(tuple(map(self.type_for_caller, kind.items)))
        if isinstance(kind, ir.Tile):
            return ir.Tile(self.for_caller(kind.dtype), tuple(map(self.for_caller, kind.shape)))
        return kind

    def _generalise(self, holder: ir.Expr, kind: ir.Type, name: str) -> ir.Type:
        match kind:
            case ir.Array():
                return _array(name, _ordered(kind.dtype), kind.index_dtype)
            case ir.ArrayList():
                return ir.ArrayList(_array(name, _ordered(kind.element.dtype), kind.element.index_dtype))
            case ir.Tuple() if kind != _OPEN_TUPLE:
                holders = [build.item(holder, position, item) for position, item in enumerate(kind.items)]
                return ir.Tuple(tuple(self._generalise(item, item.type, name) for item in holders))
            case ir.Tile():
                dtype = self._symbol(dtypes.symbol(holder, _ordered(kind.dtype)), kind.dtype, name, "dtype")
                sizes = build.op("attribute", (holder,), ir.Static(), attribute="shape")
                shape = [
                    size
                    if static.is_one(size)
                    else self._symbol(build.item(sizes, axis, size.type), size, name, "size")
                    for axis, size in enumerate(kind.shape)
                ]
                return ir.Tile(dtype, tuple(shape))
        return kind

    def _symbol(self, symbol: ir.Expr, actual: ir.Expr, name: str, what: str) -> ir.Expr:
        if isinstance(symbol, ir.Const):
            return symbol
        for known, value in self._actual.items():
            if static.is_static(value) and static.same(value, actual):
                return known
        if name in self._reassigned:  # `x.dtype` would follow the variable
            taken = sum(walk.targets(statement)[0].id.startswith(f"{name}_{what}") for statement in self.prologue)
            saved = ir.Name(f"{name}_{what}{taken or ''}", symbol.type)
            self.prologue.append(ir.Assign(saved, symbol))
            symbol = saved
        self._actual[symbol] = actual
        return symbol


def _ordered(dtype: ir.Expr) -> tuple[str, ...]:
    choices = dtypes.choices(dtype)
    if {"float32", "tfloat32"} <= choices:
        raise Unsupported("a helper's argument may be float32 or tfloat32; convert to tfloat32 inside the helper")
    return tuple(name for name in dtypes.ALL if name in choices)


def _is_passed(value: Value) -> bool:
    """Functions, strings and None are not passed: the helper is translated for the one it is given."""
    if isinstance(value, Definition | Closure | Symbol):
        return False
    if isinstance(value, tuple | HostValue):
        kinds = [item.type for item in walk.find(as_expression(value), ir.Expr)[-1:]]
        if any(isinstance(item, ir.Array) for kind in kinds for item in getattr(kind, "items", ())):
            raise Unsupported("a tuple of arrays cannot be passed to a helper; pass them one by one")
        return True
    if not isinstance(value, ir.Expr):
        raise Unsupported("a view cannot be passed to a helper; pass the array, and make the view there")
    return not isinstance(value.type, ir.Static)


def _with_literals(inner: Value, outer: Value) -> Value:
    """Literal items of a tuple stay literal, as they are often axes or sizes of 1."""
    if isinstance(inner, tuple) and isinstance(outer, tuple):
        return tuple(map(_with_literals, inner, outer))
    return outer if isinstance(outer, ir.Const) else inner


def _identity(value: Value) -> object:
    if isinstance(value, Closure):
        value = value.definition
    return id(value.node) if isinstance(value, Definition) else _outline(value)


def _outline(item: object, is_in_type: bool = False) -> object:
    """All that a value says. A variable in a type counts by its name alone, since its own type is the caller's."""
    if isinstance(item, tuple):
        return tuple(_outline(each, is_in_type) for each in item)
    if is_in_type and isinstance(item, ir.Name | ir.Op) and not static.is_static(item):
        return item.id if isinstance(item, ir.Name) else (item.name, _outline(item.args, is_in_type))
    if not (isinstance(item, ir.Node | ir.Type) and is_dataclass(item)):
        return item
    is_in_type |= isinstance(item, ir.Type)
    return type(item).__name__, *(_outline(getattr(item, each.name), is_in_type) for each in fields(item))
