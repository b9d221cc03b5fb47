"""The attributes and methods of Triton's values."""

from collections.abc import Mapping
from functools import partial

from translate.compiler.frontends.python.evaluator.dialect import Handler
from translate.compiler.frontends.python.evaluator.operands import as_dtype
from translate.compiler.frontends.python.evaluator.values import Record, Value, has_type
from translate.compiler.frontends.triton import api, api_math, api_memory, api_shapes, arithmetic
from translate.compiler.frontends.triton.values import BlockPointer, Descriptor, Pointer, PointerType, TileType
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.core.resources import rules

_TILE_METHODS: dict[str, Handler] = {
    **api.LANGUAGE,
    "to": api_math.cast,
    "logical_and": partial(arithmetic.apply, "and"),
    "logical_or": partial(arithmetic.apply, "or"),
}


def _predicate(names: list[str]) -> Handler:
    def handler(owner: Value, /) -> Value:
        if isinstance(owner, PointerType):
            return static.const(not names)
        return arithmetic.is_among(api_math.as_element_type(owner), names)

    return handler


_DTYPE_METHODS = {name: _predicate(names) for name, names in rules("triton")["predicates"].items()}


def methods(owner: Value) -> Mapping[str, Handler]:
    if isinstance(owner, Descriptor):
        return api_memory.DESCRIPTOR_METHODS
    if isinstance(owner, PointerType | TileType) or has_type(owner, ir.DType):
        return _DTYPE_METHODS
    if has_type(owner, ir.Number):  # it may turn out to be a dtype
        return _TILE_METHODS | _DTYPE_METHODS
    return _TILE_METHODS if isinstance(owner, Record) or has_type(owner, ir.Tile) else {}


def attribute(owner: Value, name: str) -> "Value | None":
    match owner, name:
        case Descriptor(), "dtype":
            return dtypes.of(owner.base.memory)
        case Descriptor(), "type" | "block_type":
            return TileType(dtypes.of(owner.base.memory), owner.along_axes("block"))
        case TileType(), "block_type":
            return owner
        case Descriptor(), "shape" | "strides" | "block_shape":
            return owner.along_axes({"shape": "size", "strides": "stride", "block_shape": "block"}[name])
        case Pointer() | BlockPointer(), "dtype" | "type":
            return PointerType(dtypes.of(owner.parts["memory"]))
        case Pointer(), "shape":
            return build.shape_of(owner.offset)
        case Pointer(), "T":
            return api_shapes.API["trans"](owner)
        case PointerType(), "element_ty":
            return owner.element
        case PointerType(), "scalar":
            return owner
        case TileType(), "shape":
            return owner.shape
        case TileType(), _:
            return _of_expression(owner.dtype, name)
    return _of_expression(owner, name) if isinstance(owner, ir.Expr) else None


def _of_expression(owner: ir.Expr, name: str) -> "Value | None":
    match owner.type, name:
        case ir.Tile() | ir.Number(), "dtype":
            return dtypes.of(owner)
        case ir.Tile(dtype=dtype, shape=shape), "type":
            return TileType(dtype, shape) if shape else dtype
        case ir.Tile(shape=shape), "shape":
            return shape
        case ir.Tile(shape=shape), "numel":
            return static.product(shape)
        case ir.Tile(), "T":
            return api_shapes.permute(owner)
        case ir.DType(), "scalar" | "element_ty":
            return owner
        case ir.DType() | ir.Number(), "primitive_bitwidth" | "int_bitwidth" | "itemsize":
            return _width(as_dtype(owner), name)
        case _, "value" if static.is_static(owner):
            return owner
    return None


def _width(dtype: ir.Expr, name: str) -> ir.Expr:
    if isinstance(known := static.literal(dtype), str):
        return static.const(dtypes.bits(known) // (8 if name == "itemsize" else 1))
    return build.op("attribute", (dtype,), ir.Number("int"), attribute="itemsize" if name == "itemsize" else "bits")
