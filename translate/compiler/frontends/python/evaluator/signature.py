"""A helper's parameters, as one call types them."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator import absence, records
from translate.compiler.frontends.python.evaluator.operands import as_expression
from translate.compiler.frontends.python.evaluator.parameters import OPEN_TUPLE, array_type, initial_value
from translate.compiler.frontends.python.evaluator.values import Closure, HostValue, Record, Value, definition_of
from translate.compiler.frontends.python.names import Definition, Symbol
from translate.compiler.frontends.python.variables import assignment_counts
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir


class Signature:
    """A helper's view of one call: types that say no more than the helper needs, and the way back from them."""

    def __init__(
        self, node: cst.CSTNode, values: dict[str, Value], literals: bool, like: Sequence[ir.Parameter] = ()
    ) -> None:
        """With `literals`, the helper is read for the very values of its literal arguments.

        A tile may have any dtype that its namesake in `like` may have, if that covers its own.
        """
        self.env: dict[str, Value] = {}
        self.parameters: list[ir.Name] = []
        self.arguments: list[ir.Expr] = []
        self.prologue: list[ir.Stmt] = []
        self._actual: dict[ir.Expr, ir.Expr] = {}  # each symbol of the helper's, and what it is for this caller
        self._reassigned = set(assignment_counts(getattr(node, "body", node)))
        self._wider = {each.name.id: each.name.type.dtype for each in like if isinstance(each.name.type, ir.Tile)}

        given = absence.spread(values)
        values = self._in_parts(node, given)
        passed = {name: as_expression(value) for name, value in values.items() if _is_passed(value)}
        constants = {}
        for name, argument in passed.items():  # constants first, so that shapes can be said in their terms
            if isinstance(argument.type, ir.Number | ir.DType):
                constants[name] = self._constant(name, argument, literals)
        for name, value in values.items():
            if name not in passed:
                self.env[name] = value
                continue
            parameter = constants[name] if name in constants else self._variable(name, passed[name], value)
            self.parameters.append(parameter)
            self.arguments.append(passed[name])
        self._from_parts(node, given)

    def _in_parts(self, node: cst.CSTNode, values: dict[str, Value]) -> dict[str, Value]:
        """A record is passed part by part, but for its literals."""
        result: dict[str, Value] = {}
        for name, value in values.items():
            if isinstance(value, Record):
                parts = {records.part_name(node, name, word): part for word, part in value.parts.items()}
                result |= {each: part for each, part in parts.items() if not isinstance(part, ir.Const)}
                self._reassigned |= parts.keys() if name in self._reassigned and value.main else set()
            else:
                result[_flag_name(node, name) or name] = value
        return result

    def _from_parts(self, node: cst.CSTNode, values: dict[str, Value]) -> None:
        for name, value in values.items():
            if isinstance(value, Record):
                parts = {word: self.env.pop(records.part_name(node, name, word), None) for word in value.parts}
                self.env[name] = value.with_parts({word: x for word, x in parts.items() if isinstance(x, ir.Expr)})
                self._mark_offsets(self.env[name], parts)
            elif flag := _flag_name(node, name):
                self.env[name] = self.env.pop(flag)

    def _mark_offsets(self, record: Value, parts: Mapping[str, object]) -> None:
        for word, part in parts.items():
            if isinstance(record, Record) and isinstance(part, ir.Name) and isinstance(part.type, ir.Tile):
                marked = replace(part, offset_in=record.counted_in(word))
                self.parameters = [marked if each == part else each for each in self.parameters]

    def _constant(self, name: str, argument: ir.Expr, literals: bool) -> ir.Name:
        known = static.resolve(argument) if literals and static.literal(argument) is not None else None
        kind = ir.DType(_choices(argument)) if isinstance(argument.type, ir.DType) else argument.type
        parameter = ir.Name(name, kind, known)
        self._actual[parameter] = argument
        self.env[name] = parameter
        return parameter

    def _variable(self, name: str, argument: ir.Expr, value: Value) -> ir.Name:
        holder = ir.Name(name, argument.type)
        parameter = replace(holder, type=self._generalise(holder, argument.type, name))
        self._actual[holder] = argument
        self.env[name] = _with_literals(initial_value(parameter), value)
        return parameter

    @property
    def key(self) -> str:
        """Calls with the same key can share one variant of the helper."""
        return repr({name: _identity(value) for name, value in self.env.items()})

    def stands_for(self, captured: ir.Name, value: ir.Name) -> None:
        """The caller may have another name for a value that both capture."""
        self._actual[captured] = value

    def for_caller(self, value: ir.Expr) -> ir.Expr:
        """A compile-time expression of the helper's, in the caller's terms."""

        def swap(node: object) -> object:
            if isinstance(node, tuple):
                return tuple(map(swap, node))
            if not isinstance(node, ir.Expr):
                return node
            if node in self._actual:
                return self._actual[node]
            swapped = walk.map_children(node, swap)
            # A slice or a list's item has the dtype of what it comes from, which is known before it is made.
            if isinstance(swapped, ir.Op) and swapped.name == "dtype_of" and isinstance(swapped.args[0].type, ir.Array):
                return swapped.args[0].type.dtype
            return swapped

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
        """The type with its dtype and sizes said in terms of `holder`, which is the parameter or an item of it."""
        match kind:
            case ir.Array():
                return array_type(name, _choices(kind.dtype), kind.index_dtype)
            case ir.ArrayList(element=element):
                return ir.ArrayList(array_type(name, _choices(element.dtype), element.index_dtype))
            case ir.Tuple() if kind != OPEN_TUPLE:
                items = [build.item(holder, position, item) for position, item in enumerate(kind.items)]
                return ir.Tuple(tuple(self._generalise(item, item.type, name) for item in items))
            case ir.Tile():
                return self._generalise_tile(holder, kind, name)
        return kind

    def _generalise_tile(self, holder: ir.Expr, kind: ir.Tile, name: str) -> ir.Tile:
        wider = self._wider.get(name, kind.dtype)
        choices = _choices(wider if dtypes.choices(kind.dtype) <= dtypes.choices(wider) else kind.dtype)
        dtype = self._symbol(dtypes.symbol(holder, choices), kind.dtype, name, "dtype")
        sizes = build.op("attribute", (holder,), ir.Static(), attribute="shape")
        shape = []
        for axis, size in enumerate(kind.shape):
            if static.is_one(size):
                shape.append(size)
            else:
                shape.append(self._symbol(build.item(sizes, axis, size.type), size, name, "size"))
        return ir.Tile(dtype, tuple(shape))

    def _symbol(self, symbol: ir.Expr, actual: ir.Expr, name: str, what: str) -> ir.Expr:
        """The helper's term for one of the caller's dtypes or sizes: one that it has already, or else `symbol`."""
        if isinstance(symbol, ir.Const):
            return symbol
        for known, value in self._actual.items():
            if static.is_static(value) and static.same(value, actual):
                return known
        if name in self._reassigned:  # `x.dtype` would follow the variable
            stem = f"{name}_{what}"
            taken = sum(walk.targets(statement)[0].id.startswith(stem) for statement in self.prologue)
            saved = ir.Name(f"{stem}{taken or ''}", symbol.type)
            self.prologue.append(ir.Assign(saved, symbol))
            symbol = saved
        self._actual[symbol] = actual
        return symbol


def _flag_name(node: cst.CSTNode, key: str) -> str:
    """The parameter that says whether another is None. Empty for the key of a variable."""
    name = absence.name_in(key)
    return name and records.part_name(node, name, "is_none")


def _choices(dtype: ir.Expr) -> tuple[str, ...]:
    """The dtypes that it may be, in a fixed order."""
    choices = dtypes.choices(dtype)
    if {"float32", "tfloat32"} <= choices:
        raise Unsupported("a helper's argument may be float32 or tfloat32; convert to tfloat32 inside the helper")
    return tuple(name for name in dtypes.ALL if name in choices)


def _is_passed(value: Value) -> bool:
    """Functions, strings and None are not passed: the helper is translated for the one it is given."""
    if isinstance(value, Definition | Closure | Symbol):
        return False
    if isinstance(value, tuple | HostValue):
        kind = as_expression(value).type
        if isinstance(kind, ir.Tuple) and any(isinstance(item, ir.Array) for item in kind.items):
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
    if isinstance(value, Definition | Closure):
        return id(definition_of(value).node)
    if isinstance(value, Record):
        return type(value).__name__, _outline(value.items)
    return _outline(value)


def _outline(item: object, is_in_type: bool = False) -> object:
    """All that a value says. A variable in a type counts by its name alone, since its own type is the caller's."""
    if isinstance(item, tuple):
        return tuple(_outline(each, is_in_type) for each in item)
    if is_in_type and isinstance(item, ir.Name | ir.Op) and not static.is_static(item):
        return item.id if isinstance(item, ir.Name) else (item.name, _outline(item.args, is_in_type))
    if not (isinstance(item, ir.Node | ir.Type) and is_dataclass(item)):
        return item
    is_in_type |= isinstance(item, ir.Type)
    parts = [_outline(getattr(item, each.name), is_in_type) for each in fields(item)]
    return type(item).__name__, *parts
