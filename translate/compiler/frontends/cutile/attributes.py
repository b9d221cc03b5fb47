"""The attributes and methods of cuTile's values."""

from collections.abc import Mapping

from translate.compiler.frontends.cutile import api, api_memory, api_shapes
from translate.compiler.frontends.cutile.values import RawMemory, TiledView
from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.dialect import Handler
from translate.compiler.frontends.python.evaluator.operands import wrong_kind
from translate.compiler.frontends.python.evaluator.values import Extents, Value, has_type
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

TILE_METHODS: dict[str, Handler] = {
    **{name: api.TOOLKIT[name] for name in ("astype", "extract", "insert", "permute", "reshape", "transpose")},
    "item": api_shapes.item,
}


def methods(owner: Value) -> Mapping[str, Handler]:
    if isinstance(owner, TiledView):
        return api_memory.VIEW_METHODS
    if isinstance(owner, RawMemory):
        return api_memory.RAW_METHODS
    if has_type(owner, ir.Array):
        return api_memory.ARRAY_METHODS
    return TILE_METHODS if has_type(owner, ir.Tile, ir.Number) else {}


def attribute(owner: Value, name: str) -> "Value | None":
    match owner, name:
        case TiledView() | RawMemory(), "dtype":
            return dtypes.of(owner.array)
        case TiledView(), "tile_shape":
            return owner.shape
        case TiledView(), "traversal_steps":
            return owner.steps
    if isinstance(owner, ir.Expr) and (found := _of_expression(owner, name)) is not None:
        return found
    if name in TILE_METHODS:
        raise wrong_kind(owner, "scalar", "a tile")
    if name in ("foreign_pointer", "from_foreign"):
        raise Unsupported("foreign pointers are for calls into other languages, which are not translated", "T102")
    return None


def _of_expression(owner: ir.Expr, name: str) -> "Value | None":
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
