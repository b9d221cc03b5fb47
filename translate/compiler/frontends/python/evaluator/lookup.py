"""Reads names, attributes and subscripts."""

import libcst as cst

from translate.compiler.frontends.cutile import api
from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python import constants, places
from translate.compiler.frontends.python.evaluator import settings
from translate.compiler.frontends.python.evaluator.frame import AlreadyReported, Frame, Restart
from translate.compiler.frontends.python.evaluator.operands import misread
from translate.compiler.frontends.python.evaluator.values import (
    Extents,
    HostValue,
    Method,
    RawMemory,
    TiledView,
    Unusable,
    Value,
    describe,
    from_symbol,
)
from translate.compiler.frontends.python.names import Symbol
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir


def local(frame: Frame, name: str) -> Value:
    value = frame.env.get(name, Unusable(f"`{name}` may have no value here"))
    if not isinstance(value, Unusable):
        return value
    if value.split and value.split not in frame.lessons.splits:
        frame.lessons.splits.add(value.split)
        raise Restart
    raise Unsupported(value.reason, "T104") if value.reason else AlreadyReported()


def is_local(frame: Frame, node: cst.BaseExpression) -> bool:
    """Whether a name, or the first name of a dotted one, belongs to the function."""
    while isinstance(node, cst.Attribute):
        node = node.value
    return not isinstance(node, cst.Name) or node.value in frame.env or node.value in frame.assignments


def outer(frame: Frame, node: cst.Name | cst.Attribute) -> Value:
    """A name or dotted name from outside the function."""
    resolver, source = frame.reader.resolver, frame.source
    meaning = resolver.meaning(source, node)
    if places.is_library(resolver, source, node) and isinstance(meaning, Symbol):
        value = constants.value_of(resolver, meaning)
        return from_symbol(value) if isinstance(value, Symbol) else static.const(value)
    first = places.dotted(node)[0]
    if meaning is None and not source.scope(node)[first]:
        raise Unsupported(f"`{first}` is not defined", "T104")
    if meaning is None and isinstance(node, cst.Attribute) and resolver.meaning(source, node.value) is not None:
        owner = outer(frame, node.value)  # type: ignore[arg-type]
        if not isinstance(owner, HostValue | Symbol):
            return attribute(owner, node.attr.value)
    return settings.read(frame, node, meaning)


def attribute(owner: Value, name: str) -> Value:
    if isinstance(owner, HostValue):
        return owner.extended(f".{name}")
    if isinstance(owner, Symbol):
        return from_symbol(Symbol(f"{owner.path}.{name}"))
    if name in api.methods(owner):
        return Method(owner, name)
    if isinstance(owner, TiledView | RawMemory) and name == "dtype":
        return dtypes.of(owner.array)
    if isinstance(owner, TiledView) and name in ("tile_shape", "traversal_steps"):
        return owner.shape if name == "tile_shape" else owner.steps
    if isinstance(owner, ir.Expr) and (found := _property(owner, name)) is not None:
        return found
    if api.is_tile_method(name):
        raise misread(owner, "scalar", "a tile")
    if name in ("foreign_pointer", "from_foreign"):
        raise Unsupported("foreign pointers are for calls into other languages, which are not translated", "T102")
    raise Unsupported(f"{describe(owner)} has no attribute `{name}` that can be translated")


def _property(owner: ir.Expr, name: str) -> "Value | None":
    match owner.type, name:
        case ir.Array() | ir.Tile() | ir.Number(), "dtype":
            return dtypes.of(owner)
        case ir.Array(), "shape" | "strides":
            return Extents(owner, name.removesuffix("s"))
        case ir.Array(), "ndim":
            return build.op("rank", (owner,), ir.Number("int"))
        case ir.Tile(shape=shape), "shape":
            return shape
        case ir.Tile(shape=shape), "ndim":
            return static.const(len(shape))
        case ir.DType(), "bitwidth":
            return build.op("attribute", (owner,), ir.Number("int"), attribute="bits")
        case ir.Number(kind="any"), _:  # a field of a constant dataclass
            return build.op("attribute", (owner,), ir.Number("any"), attribute=name)
    return None
