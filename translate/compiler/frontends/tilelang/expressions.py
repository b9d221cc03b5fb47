"""Evaluates expressions. What the IR cannot compute from the host's values, the launch computes."""

import textwrap
from functools import reduce

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python import constants
from translate.compiler.frontends.python.names import Symbol
from translate.compiler.frontends.tilelang import (
    api,
    arithmetic,
    buffers,
    calls,
    generated_code,
    host_text,
    lookup,
    negative_indices,
    settings,
    tensors,
)
from translate.compiler.frontends.tilelang.frame import Frame, Reported
from translate.compiler.frontends.tilelang.values import (
    Buffer,
    Function,
    Host,
    Memory,
    Method,
    Region,
    Tensor,
    Unusable,
    Value,
    as_dtype,
    as_literal,
    as_number,
    as_sequence,
    describe,
    dtype_named,
    is_dtype,
    is_number,
    meaning_of,
)
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.core.resources import rules

_MAX_DEPTH = 48
_TESTS: dict[type, str] = {cst.Is: "is", cst.IsNot: "is not", cst.In: "in", cst.NotIn: "not in"}


def evaluate(frame: Frame, node: cst.BaseExpression) -> Value:
    """An element of a buffer is left unread, since it may be the corner of a box."""
    if frame.depth > _MAX_DEPTH:
        raise Unsupported("functions or definitions are nested too deeply here")
    match node:
        case cst.Integer() | cst.Float() | cst.SimpleString() | cst.ConcatenatedString() if (
            node.evaluated_value is not None
        ):
            return static.const(node.evaluated_value)
        case cst.Name(value=keyword) if keyword in constants.KEYWORDS:
            return static.const(constants.KEYWORDS[keyword])
        case cst.Name():
            return lookup.look_up(frame, node)
        case cst.Attribute():
            return _attribute(frame, node)
        case cst.Tuple() | cst.List():
            return tuple(item for element in node.elements for item in _items(frame, element))
        case cst.Subscript():
            return _subscript(frame, node)
        case cst.BinaryOperation() if type(node.operator) in constants.OPERATORS:
            return binary(frame, node.operator, operand(frame, node.left), operand(frame, node.right))
        case cst.UnaryOperation():
            value = operand(frame, node.expression)
            name = constants.OPERATORS.get(type(node.operator))
            return arithmetic.unary(name, value) if name else as_number(value)
        case cst.Comparison():
            sides = [operand(frame, node.left), *(operand(frame, each.comparator) for each in node.comparisons)]
            tests = (_compare(frame, each.operator, *sides[n : n + 2]) for n, each in enumerate(node.comparisons))
            return reduce(lambda a, b: _logical("and", a, b), tests)
        case cst.BooleanOperation():
            return _boolean(frame, node)
        case cst.IfExp():
            return _conditional(frame, node)
        case cst.Call():
            return calls.call(frame, node)
        case cst.Lambda():
            return Function(frame.source, node, frame)
        case cst.FormattedString():
            return _formatted(frame, node)
    raise Unsupported(f"`{textwrap.shorten(frame.source.code(node), 60)}` cannot be translated in a kernel")


def operand(frame: Frame, node: cst.BaseExpression) -> Value:
    return api.operand(frame.w, evaluate(frame, node))


def operand_if(frame: Frame, node: cst.BaseExpression, test: ir.Expr) -> Value:
    """An operand that counts only where a test holds."""
    with frame.w.given(test):
        return operand(frame, node)


def condition(frame: Frame, node: cst.BaseExpression) -> ir.Expr:
    value = operand(frame, node)
    if not is_number(value):
        value = meaning_of(value)
        return static.const(bool(value.value if isinstance(value, ir.Const) else value))
    test = arithmetic.condition(value)
    return frame.reading.assumption(test) if static.is_static(test) else test


def _items(frame: Frame, element: cst.BaseElement) -> tuple[Value, ...]:
    if isinstance(element, cst.StarredElement):
        return as_sequence(evaluate(frame, element.value))
    try:
        return (evaluate(frame, element.value),)
    except Unsupported as error:
        if frame.on_host:  # the rest of a shape is still worth having
            return (Unusable(error),)
        raise


def _attribute(frame: Frame, node: cst.Attribute) -> Value:
    w, name, owner = frame.w, node.attr.value, evaluate(frame, node.value)
    if isinstance(known := meaning_of(owner), Symbol) and not dtype_named(known):
        path = f"{known.path}.{name}"
        meaning = frame.reading.resolver.member(path)
        if meaning != Symbol(path) or path in constants.LIBRARY_NUMBERS:
            member = lookup.of_member(frame, known.path, name, meaning, getattr(owner, "text", ""))
            return settings.as_defined(frame, node, member)
        return Symbol(path, owner.text and f"{owner.text}.{name}")
    whole = owner.buffer if isinstance(owner, Region) else owner
    if name == "dtype" and isinstance(whole, Buffer):
        return whole.dtype
    if name == "dtype" and isinstance(whole, Tensor | ir.Expr):
        return dtypes.of(whole.array if isinstance(whole, Tensor) else whole)
    if isinstance(owner, Tensor | Buffer) and name == "data":
        return Memory(owner)
    if isinstance(owner, Tensor | Buffer) and name == "shape" and owner.shape is not None:
        return owner.shape
    if name == "astype":
        return Method(lambda dtype: api.cast(w, owner, dtype))
    if name in ("bits", "bytes") and is_dtype(known) and isinstance(dtype := as_dtype(known), ir.Const):
        return static.const(dtypes.bits(dtype.value) // (8 if name == "bytes" else 1))
    text = w.parameters.text(owner)
    text = f"{use('DTypeName')}({text})" if name in ("bits", "bytes") else host_text.operand(text)
    if text.isdigit():  # Python would read the dot as the number's
        text = f"({text})"
    return calls.on_host(frame, f"{text}.{name}", is_given=getattr(owner, "is_given", False))


def _subscript(frame: Frame, node: cst.Subscript) -> Value:
    owner, parts = evaluate(frame, node.value), [each.slice for each in node.slice]
    if isinstance(owner, Tensor | Buffer):
        return _region(frame, owner, parts)
    indices = [each.value for each in parts if isinstance(each, cst.Index)]
    if isinstance(owner, Symbol) and len(indices) == len(parts):  # T.Tensor[shape, dtype]
        return calls.apply(frame, owner, [evaluate(frame, each) for each in indices], {})
    if isinstance(owner, Symbol) or len(parts) != 1:
        raise Unsupported(f"{describe(owner)} cannot be subscripted like this")
    items, part = meaning_of(owner), parts[0]
    if isinstance(part, cst.Slice):
        ends = (part.lower, part.upper, part.step)
        start, stop, step = (as_literal(evaluate(frame, each), "this slice") if each else None for each in ends)
        if step == 0 or not all(isinstance(each, int | None) for each in (start, stop, step)):
            raise Unsupported("a slice takes whole numbers, and a step that is not 0", "T104")
        return as_sequence(items)[start:stop:step]
    index = operand(frame, indices[0])
    position = isinstance(index, ir.Expr) and static.literal(index)
    if isinstance(items, tuple) and type(position) is int and -len(items) <= position < len(items):
        if not isinstance(items[position], Unusable):
            return items[position]
    elif isinstance(items, tuple) and items and isinstance(index, ir.Expr) and not static.is_static(index):
        options = [api.operand(frame.w, lookup.usable(each)) for each in items]
        tests = [arithmetic.binary("eq", index, static.const(n)) for n in range(len(items))]
        return reduce(lambda rest, n: arithmetic.choose(tests[n], options[n], rest), range(len(items) - 1), options[-1])
    text = frame.w.parameters.text
    return calls.on_host(frame, f"{host_text.operand(text(owner))}[{text(index)}]")


def _region(frame: Frame, buffer: Tensor | Buffer, parts: list[cst.BaseSlice]) -> Region:
    w, starts, extents = frame.w, list[ir.Expr](), list[ir.Expr | None]()

    def index(value: Value) -> ir.Expr:
        return w.index(as_number(api.operand(w, value)))

    def size() -> ir.Expr:
        if buffer.shape is not None and len(starts) >= len(buffer.shape):
            raise Unsupported(f"this buffer has only {len(buffer.shape)} axes", "T104")
        return tensors.extent(w, buffer, len(starts)) if isinstance(buffer, Tensor) else buffer.shape[len(starts)]

    def add(start: ir.Expr, extent: ir.Expr | None) -> None:
        has_axis = buffer.shape is None or len(starts) < len(buffer.shape)
        if has_axis and not negative_indices.is_natural(w, start):
            name = buffer.array.id if isinstance(buffer, Tensor) else buffers.whole_name(buffer)
            start = negative_indices.from_start(w, start, size(), name)
        starts.append(start)
        extents.append(extent)

    for part in parts:
        if isinstance(part, cst.Index):
            value = evaluate(frame, part.value)
            for each in meaning_of(value) if isinstance(meaning_of(value), tuple) else (value,):
                add(index(each), None)
            continue
        assert isinstance(part, cst.Slice)
        if part.step and as_literal(evaluate(frame, part.step), "a slice's step") != 1:
            raise Unsupported("a slice with a step has no translation")
        start = index(evaluate(frame, part.lower)) if part.lower else static.ZERO
        stop = index(evaluate(frame, part.upper)) if part.upper else size()
        add(start, w.algebra.difference(stop, start))
    return Region(buffer, tuple(starts), tuple(extents))


def binary(frame: Frame, operator: cst.CSTNode, a: Value, b: Value) -> Value:
    name = constants.OPERATORS[type(operator)]
    if is_number(a) and is_number(b):
        if name not in arithmetic.BITWISE:
            a, b = api.beside_large_numbers(frame.w, [a, b])
        return arithmetic.API["pow"](a, b) if name == "pow" else generated_code.binary(frame.w, name, a, b)
    x, y = meaning_of(a), meaning_of(b)
    if name == "add" and isinstance(x, tuple) and isinstance(y, tuple):
        return x + y
    if name == "add" and all(isinstance(getattr(each, "value", None), str) for each in (x, y)):
        return static.const(x.value + y.value)
    return _by_host(frame, a, rules("ops")[name].get("operator", "**"), b)


def _by_host(frame: Frame, a: Value, symbol: str, b: Value, **known: Value) -> Host:
    left, right = (host_text.operand(frame.w.parameters.text(each)) for each in (a, b))
    return calls.on_host(frame, f"{left} {symbol} {right}", **known)


def _compare(frame: Frame, operator: cst.CSTNode, a: Value, b: Value) -> ir.Expr:
    x, y, name = meaning_of(a), meaning_of(b), constants.OPERATORS.get(type(operator), "")
    symbol = _TESTS.get(type(operator)) or rules("ops")[name]["operator"]
    is_negated = symbol in ("is not", "not in", "!=")
    if y == static.NONE and "in" not in symbol:
        found: ir.Expr = (
            ir.Op("is_none", (as_number(a),), ir.Number("bool"))
            if isinstance(x, Host) and not x.is_dynamic
            else static.const(x == static.NONE)
        )
        return build.negate(found) if is_negated else found
    if "in" in symbol and isinstance(y, tuple) and y and not isinstance(x, Host):
        found = reduce(lambda p, q: _logical("or", p, q), (_compare(frame, cst.Equal(), a, each) for each in y))
        return arithmetic.unary("not", found) if is_negated else found
    is_open = isinstance(x, Host) and isinstance(y, Host) and name in ("eq", "ne") and x.kind == y.kind == "any"
    if name and is_number(a) and is_number(b) and not is_open:  # two open values may be dtypes
        return generated_code.binary(frame.w, name, *api.beside_large_numbers(frame.w, [a, b]))
    literals: list[Value] = [as_dtype(each) if is_dtype(each) else each for each in (x, y)]
    if "in" not in symbol and all(isinstance(each, ir.Const) for each in literals):
        return static.const((literals[0].value == literals[1].value) != is_negated)
    if all(isinstance(getattr(each, "type", None), ir.DType) for each in literals):
        return ir.Op("ne" if is_negated else "eq", tuple(literals), ir.Number("bool"))
    return as_number(_by_host(frame, a, symbol, b, kind="bool"))


def _logical(name: str, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """The right side is left alone where a compile-time left side decides, as it may be invalid there."""
    if static.is_static(a) and static.is_static(b):
        return static.fold(build.elementwise(f"logical_{name}", a, b))
    if static.is_static(a) or static.is_static(b):
        flag, test = (a, b) if static.is_static(a) else (b, a)
        if name == "and":
            return arithmetic.choose(flag, test, static.FALSE)
        return arithmetic.choose(flag, static.TRUE, test)
    return build.elementwise(name if build.shape_of(a) or build.shape_of(b) else f"logical_{name}", a, b)


def _boolean(frame: Frame, node: cst.BooleanOperation) -> Value:
    name = "and" if isinstance(node.operator, cst.And) else "or"
    left = condition(frame, node.left)
    if isinstance(left, ir.Const):
        is_decided = bool(left.value) == (name == "or")
        return evaluate(frame, node.left if is_decided else node.right)
    right = operand_if(frame, node.right, left if name == "and" else build.negate(left))
    if not is_number(right):
        return _by_host(frame, operand(frame, node.left), name, right)
    if static.is_static(left) and getattr(as_number(right).type, "kind", "") in ("int", "float"):  # `size or 64`
        return arithmetic.choose(left, right, left) if name == "and" else arithmetic.choose(left, left, right)
    return _logical(name, left, arithmetic.condition(right))


def _conditional(frame: Frame, node: cst.IfExp) -> Value:
    test = condition(frame, node.test)
    if isinstance(test, ir.Const):
        return evaluate(frame, node.body if test.value else node.orelse)
    sides = (node.body, test), (node.orelse, build.negate(test))
    if not static.is_static(test):
        return arithmetic.choose(test, *(operand_if(frame, *side) for side in sides))
    first = len(frame.w.block)
    try:
        a, b = (operand_if(frame, *side) for side in sides)
        is_plain = len(frame.w.block) == first
        if is_plain and is_number(a) and is_number(b):
            return arithmetic.choose(test, a, b)
        if is_plain and all(is_dtype(meaning_of(each)) or isinstance(each, Host) for each in (a, b)):
            return static.choose(test, as_dtype(a), as_dtype(b))
    except (Unsupported, Reported):
        pass  # the other side may serve
    del frame.w.block[first:]
    return evaluate(frame, node.body if frame.reading.decide(test) else node.orelse)


def _formatted(frame: Frame, node: cst.FormattedString) -> Value:
    """It names a dtype, as a rule."""
    parts = [
        static.const(part.value) if isinstance(part, cst.FormattedStringText) else operand(frame, part.expression)  # type: ignore[attr-defined]
        for part in node.parts
    ]
    if all(isinstance(meaning_of(part), ir.Const) for part in parts):
        return static.const("".join(str(meaning_of(part).value) for part in parts))
    return calls.on_host(frame, f'"".join(map(str, {frame.w.parameters.text(tuple(parts))}))')
