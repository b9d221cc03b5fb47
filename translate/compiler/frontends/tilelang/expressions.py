"""Evaluates expressions. What the IR cannot compute from the host's values, the launch computes."""

import textwrap
from functools import partial, reduce
from typing import NoReturn

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python import constants
from translate.compiler.frontends.python.expression_walk import ExpressionWalk, slice_of, string_parts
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

_TESTS: dict[type, str] = {cst.Is: "is", cst.IsNot: "is not", cst.In: "in", cst.NotIn: "not in"}


def operand(frame: Frame, node: cst.BaseExpression) -> Value:
    """Reads an element of a buffer, which `Frame.evaluate` leaves unread."""
    return api.operand(frame.w, WALK.evaluate(frame, node))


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


def _item(frame: Frame, node: cst.BaseExpression) -> Value:
    try:
        return WALK.evaluate(frame, node)
    except Unsupported as error:
        if frame.on_host:  # the rest of a shape is still worth having
            return Unusable(error)
        raise


def attribute(frame: Frame, node: cst.Attribute) -> Value:
    owner = frame.evaluate(node.value)
    known, name = meaning_of(owner), node.attr.value
    if isinstance(known, Symbol) and not dtype_named(known):
        return _of_module(frame, node, known, getattr(owner, "text", ""))
    whole = owner.buffer if isinstance(owner, Region) else owner
    if name == "dtype" and isinstance(whole, Buffer):
        return whole.dtype
    if name == "dtype" and isinstance(whole, Tensor | ir.Expr):
        return dtypes.of(whole.array if isinstance(whole, Tensor) else whole)
    if name == "data" and isinstance(owner, Tensor | Buffer):
        return Memory(owner)
    if name == "shape" and isinstance(owner, Tensor | Buffer) and owner.shape is not None:
        return owner.shape
    if name == "astype":
        return Method(lambda dtype: api.cast(frame.w, owner, dtype))
    if name in ("bits", "bytes") and is_dtype(known) and isinstance(dtype := as_dtype(known), ir.Const):
        bits = dtypes.bits(dtype.value)
        return static.const(bits if name == "bits" else bits // 8)
    return _read_by_host(frame, owner, name)


def _of_module(frame: Frame, node: cst.Attribute, module: Symbol, spelled: str) -> Value:
    """`spelled` is the file's own name for the module, if it has one."""
    name = node.attr.value
    path = f"{module.path}.{name}"
    meaning = frame.reading.resolver.member(path)
    if meaning == Symbol(path) and path not in constants.LIBRARY_NUMBERS:
        return Symbol(path, spelled and f"{spelled}.{name}")
    member = lookup.of_member(frame, module.path, name, meaning, spelled)
    return settings.as_defined(frame, node, member)


def _read_by_host(frame: Frame, owner: Value, name: str) -> Value:
    text = frame.w.parameters.text(owner)
    text = f"{use('DTypeName')}({text})" if name in ("bits", "bytes") else host_text.operand(text)
    if text.isdigit():  # Python would read the dot as the number's
        text = f"({text})"
    return calls.on_host(frame, f"{text}.{name}", is_given=getattr(owner, "is_given", False))


def subscript(frame: Frame, node: cst.Subscript) -> Value:
    owner = frame.evaluate(node.value)
    parts = [each.slice for each in node.slice]
    if isinstance(owner, Tensor | Buffer):
        return _region(frame, owner, parts)
    indices = [each.value for each in parts if isinstance(each, cst.Index)]
    if isinstance(owner, Symbol) and len(indices) == len(parts):  # T.Tensor[shape, dtype]
        return calls.apply(frame, owner, [frame.evaluate(each) for each in indices], {})
    if isinstance(owner, Symbol) or len(parts) != 1:
        raise Unsupported(f"{describe(owner)} cannot be subscripted like this")
    if isinstance(parts[0], cst.Slice):
        return _sliced(frame, owner, parts[0])
    return _indexed(frame, owner, api.operand(frame.w, frame.evaluate(indices[0])))


def _sliced(frame: Frame, owner: Value, node: cst.Slice) -> Value:
    part = slice_of(node, lambda end: as_literal(frame.evaluate(end), "this slice"))
    if part.step == 0 or not all(isinstance(end, int | None) for end in (part.start, part.stop, part.step)):
        raise Unsupported("a slice takes whole numbers, and a step that is not 0", "T104")
    return as_sequence(owner)[part]


def _indexed(frame: Frame, owner: Value, index: Value) -> Value:
    """An item of a sequence. The host looks it up, unless the file shows it or the index is a run-time value."""
    items = meaning_of(owner)
    if isinstance(items, tuple) and items and isinstance(index, ir.Expr):
        if not static.is_static(index):
            return _chosen(frame, items, index)
        position = static.literal(index)
        is_inside = type(position) is int and -len(items) <= position < len(items)
        if is_inside and not isinstance(items[position], Unusable):
            return items[position]
    text = frame.w.parameters.text
    return calls.on_host(frame, f"{host_text.operand(text(owner))}[{text(index)}]")


def _chosen(frame: Frame, items: tuple[Value, ...], index: ir.Expr) -> Value:
    """The item at a run-time index, as a chain of choices."""
    options = [api.operand(frame.w, lookup.usable(each)) for each in items]
    tests = [arithmetic.binary("eq", index, static.const(n)) for n in range(len(items))]
    result = options[-1]
    for test, option in zip(tests, options[:-1], strict=False):
        result = arithmetic.choose(test, option, result)
    return result


def _region(frame: Frame, buffer: Tensor | Buffer, parts: list[cst.BaseSlice]) -> Region:
    w = frame.w
    starts: list[ir.Expr] = []
    extents: list[ir.Expr | None] = []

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
            value = frame.evaluate(part.value)
            for each in meaning_of(value) if isinstance(meaning_of(value), tuple) else (value,):
                add(index(each), None)
            continue
        assert isinstance(part, cst.Slice)
        if part.step and as_literal(frame.evaluate(part.step), "a slice's step") != 1:
            raise Unsupported("a slice with a step has no translation")
        start = index(frame.evaluate(part.lower)) if part.lower else static.ZERO
        stop = index(frame.evaluate(part.upper)) if part.upper else size()
        add(start, w.algebra.difference(stop, start))
    return Region(buffer, tuple(starts), tuple(extents))


def unary(frame: Frame, name: str, value: Value) -> Value:
    return as_number(value) if name == "pos" else arithmetic.unary(name, value)


def binary(frame: Frame, name: str, a: Value, b: Value) -> Value:
    if is_number(a) and is_number(b):
        if name not in arithmetic.BITWISE:
            a, b = api.beside_large_numbers(frame.w, [a, b])
        return arithmetic.API["pow"](a, b) if name == "pow" else generated_code.binary(frame.w, name, a, b)
    x, y = meaning_of(a), meaning_of(b)
    if name == "add" and isinstance(x, tuple) and isinstance(y, tuple):
        return x + y
    if name == "add" and all(isinstance(getattr(each, "value", None), str) for each in (x, y)):
        return static.const(x.value + y.value)
    return by_host(frame, a, rules("ops")[name].get("operator", "**"), b)


def by_host(frame: Frame, a: Value, symbol: str, b: Value, **known: Value) -> Host:
    left, right = (host_text.operand(frame.w.parameters.text(each)) for each in (a, b))
    return calls.on_host(frame, f"{left} {symbol} {right}", **known)


def compare(frame: Frame, operator: cst.CSTNode, a: Value, b: Value) -> ir.Expr:
    x, y = meaning_of(a), meaning_of(b)
    name = constants.OPERATORS.get(type(operator), "")
    symbol = _TESTS.get(type(operator)) or rules("ops")[name]["operator"]
    is_membership = symbol in ("in", "not in")
    is_negated = symbol in ("is not", "not in", "!=")
    if y == static.NONE and not is_membership:
        found = _is_none(a)
        return build.negate(found) if is_negated else found
    if is_membership and isinstance(y, tuple) and y and not isinstance(x, Host):
        found = reduce(partial(logical, "or"), (compare(frame, cst.Equal(), a, each) for each in y))
        return arithmetic.unary("not", found) if is_negated else found
    is_open = isinstance(x, Host) and isinstance(y, Host) and name in ("eq", "ne") and x.kind == y.kind == "any"
    if name and is_number(a) and is_number(b) and not is_open:  # two open values may be dtypes
        return generated_code.binary(frame.w, name, *api.beside_large_numbers(frame.w, [a, b]))
    literals: list[Value] = [as_dtype(each) if is_dtype(each) else each for each in (x, y)]
    if not is_membership and all(isinstance(each, ir.Const) for each in literals):
        return static.const((literals[0].value == literals[1].value) != is_negated)
    if all(isinstance(getattr(each, "type", None), ir.DType) for each in literals):
        return ir.Op("ne" if is_negated else "eq", tuple(literals), ir.Number("bool"))
    return as_number(by_host(frame, a, symbol, b, kind="bool"))


def _is_none(value: Value) -> ir.Expr:
    known = meaning_of(value)
    if isinstance(known, Host) and not known.is_dynamic:
        return ir.Op("is_none", (as_number(value),), ir.Number("bool"))
    return static.const(known == static.NONE)


def logical(name: str, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """The right side is left alone where a compile-time left side decides, as it may be invalid there."""
    if static.is_static(a) and static.is_static(b):
        return static.fold(build.elementwise(f"logical_{name}", a, b))
    if static.is_static(a) or static.is_static(b):
        flag, test = (a, b) if static.is_static(a) else (b, a)
        if name == "and":
            return arithmetic.choose(flag, test, static.FALSE)
        return arithmetic.choose(flag, static.TRUE, test)
    return build.elementwise(name if build.shape_of(a) or build.shape_of(b) else f"logical_{name}", a, b)


def _comparison(frame: Frame, node: cst.Comparison) -> Value:
    sides = [operand(frame, node.left), *(operand(frame, each.comparator) for each in node.comparisons)]
    links = zip(node.comparisons, sides, sides[1:], strict=False)
    tests = (compare(frame, link.operator, left, right) for link, left, right in links)
    return reduce(partial(logical, "and"), tests)


def _boolean(frame: Frame, node: cst.BooleanOperation) -> Value:
    name = "and" if isinstance(node.operator, cst.And) else "or"
    left = condition(frame, node.left)
    if isinstance(left, ir.Const):
        is_decided = bool(left.value) == (name == "or")
        return WALK.evaluate(frame, node.left if is_decided else node.right)
    right = operand_if(frame, node.right, left if name == "and" else build.negate(left))
    if not is_number(right):
        return by_host(frame, operand(frame, node.left), name, right)
    if static.is_static(left) and getattr(as_number(right).type, "kind", "") in ("int", "float"):  # `size or 64`
        return arithmetic.choose(left, right, left) if name == "and" else arithmetic.choose(left, left, right)
    return logical(name, left, arithmetic.condition(right))


def _conditional(frame: Frame, node: cst.IfExp) -> Value:
    test = condition(frame, node.test)
    if isinstance(test, ir.Const):
        return WALK.evaluate(frame, node.body if test.value else node.orelse)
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
    return WALK.evaluate(frame, node.body if frame.reading.decide(test) else node.orelse)


def _string(frame: Frame, node: cst.ConcatenatedString | cst.FormattedString) -> Value:
    """An f-string names a dtype, as a rule."""
    if isinstance(node, cst.ConcatenatedString):
        if node.evaluated_value is None:
            _refuse(frame, node)
        return static.const(node.evaluated_value)
    parts = string_parts(node, partial(operand, frame))
    if all(isinstance(meaning_of(part), ir.Const) for part in parts):
        return static.const("".join(str(meaning_of(part).value) for part in parts))
    return calls.on_host(frame, f'"".join(map(str, {frame.w.parameters.text(parts)}))')


def _lambda(frame: Frame, node: cst.Lambda) -> Value:
    return Function(frame.source, node, frame)


def _refuse(frame: Frame, node: cst.BaseExpression) -> NoReturn:
    raise Unsupported(f"`{textwrap.shorten(frame.source.code(node), 60)}` cannot be translated in a kernel")


WALK: ExpressionWalk[Frame] = ExpressionWalk(
    operand=operand,
    item=_item,
    starred=Frame.evaluate_items,
    unary=unary,
    binary=binary,
    has_matmul=False,
    name=lookup.look_up,
    attribute=attribute,
    subscript=subscript,
    comparison=_comparison,
    boolean=_boolean,
    conditional=_conditional,
    call=calls.call,
    function=_lambda,
    string=_string,
    refuse=_refuse,
)
