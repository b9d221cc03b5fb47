"""Everything that device code can call in a library, by name."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from translate.compiler.frontends.cutile import api_math, api_memory, api_reductions, api_shapes
from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python import constants
from translate.compiler.frontends.python.evaluator.operands import as_constant, as_literal, as_operand, as_tile, misread
from translate.compiler.frontends.python.evaluator.values import Extents, RawMemory, TiledView, Value
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.core.resources import rules

Handlers = dict[str, Callable[..., Any]]


def _grid(name: str) -> Callable[..., Value]:
    def along(axis: Value) -> Value:
        which = as_constant(axis)
        known = static.resolve(which)
        if isinstance(known, ir.Const) and not (isinstance(known.value, int) and 0 <= known.value < 3):
            raise Unsupported(f"a grid's axes are 0, 1 and 2, and this is {known.value!r}", "T104")
        return build.op(name, (which,), ir.Tile(dtypes.INT32))

    return along


def _is_text(value: Value) -> bool:
    return isinstance(value, ir.Const) and isinstance(value.value, str)


def _print(*args: Any, sep: Any = " ", end: Any = "\n") -> Value:
    flat = [part for arg in args for part in (arg if isinstance(arg, tuple) else (arg,))]
    text = " ".join(part.value for part in flat if _is_text(part)).strip().encode("ascii", "replace").decode()
    tiles = [as_tile(part) for part in flat if not _is_text(part)]
    return build.op("print", (static.const(text.replace("%", "")), *tiles), ir.Static())


def _message(message: Any) -> tuple[ir.Expr, ...]:
    if isinstance(message, tuple):  # an f-string
        return (static.const("...".join(part.value for part in message if _is_text(part))),)
    return (message,) if _is_text(message) else ()


def _assert(cond: Value, /, message: Any = None) -> Value:
    return build.op("assert", (build.cast(as_tile(cond), dtypes.BOOL), *_message(message)), ir.Static())


def static_assert(condition: Value, message: Any = None, /) -> ir.Expr:
    return build.op("static_assert", (as_constant(condition), *_message(message)), ir.Static())


def _extreme(name: str) -> Callable[..., Value]:
    return lambda first, /, *rest: reduce(lambda a, b: api_math.apply(name, a, b), rest, first)


def _length(value: Value, /) -> Value:
    if isinstance(value, tuple):
        return static.const(len(value))
    if isinstance(value, Extents):
        return build.op("rank", (value.array,), ir.Number("int"))
    if isinstance(value, ir.Expr) and isinstance(value.type, ir.ArrayList):
        return build.op("list_length", (value,), ir.Tile(dtypes.INT32))
    if isinstance(value, ir.Expr) and (isinstance(value.type, ir.Tuple) or value.type == ir.Number("any")):
        return build.op("length", (value,), ir.Number("int"))
    raise misread(value, "list", "a tuple or a list of arrays")


def _conversion(kind: str, dtype: ir.Expr) -> Callable[..., Value]:
    def handler(value: Value, /) -> Value:
        if isinstance(value, ir.Const):
            return _on_literals(f"builtins.{kind}")(value)
        number = as_operand(value)
        if not static.is_static(number):
            return build.cast(number, dtype)
        if kind == "bool":
            return build.elementwise("ne", number, static.ZERO)
        return build.op(f"to_{kind}", (number,), ir.Number(kind))

    return handler


def _on_literals(path: str) -> Callable[..., Value]:
    def handler(*args: Value) -> Value:
        try:
            return static.const(constants.call(path, [as_literal(arg) for arg in args]))
        except constants.Unknown:
            raise Unsupported(f"`{path}` cannot be called in a kernel", "T104") from None

    return handler


TOOLKIT: Handlers = {
    **api_math.API,
    **api_memory.API,
    **api_reductions.API,
    **api_shapes.API,
    "bid": _grid("block_id"),
    "num_blocks": _grid("num_blocks"),
    "print": _print,
    "printf": lambda format, *args: _print(format, *args),
    "assert_": _assert,
    "static_assert": static_assert,
    "static_eval": lambda value, /: value,
    "ensure_constant": lambda value, /: value,
    # Emitted launches are in stream order, which is all that these two ask for.
    "grid_dependency_control_wait": lambda: static.NONE,
    "grid_dependency_control_launch_dependents": lambda: static.NONE,
}
# These are read where they stand, as part of a statement or with the caller's help.
SYNTAX = ("static_iter", "static_exception", "reduce", "scan", "function")

_IN_OPERATOR = {"and": "and_", "or": "or_"}
PYTHON: Handlers = {
    "builtins.min": _extreme("min"),
    "builtins.max": _extreme("max"),
    "builtins.abs": TOOLKIT["abs"],
    "builtins.pow": TOOLKIT["pow"],
    "builtins.divmod": TOOLKIT["divmod"],
    "builtins.print": _print,
    "builtins.len": _length,
    "builtins.tuple": lambda value, /: value,
    "builtins.int": _conversion("int", dtypes.INT32),
    "builtins.float": _conversion("float", dtypes.FLOAT32),
    "builtins.bool": _conversion("bool", dtypes.BOOL),
    **{f"math.{name}": _on_literals(f"math.{name}") for name in ("log", "log2", "sqrt", "exp", "ceil", "floor")},
    **{
        f"operator.{_IN_OPERATOR.get(name, name)}": TOOLKIT[rules("ops")[name]["cutile"]]
        for name in (*static.COMPARISONS, "add", "sub", "mul", "truediv", "floordiv", "mod", "and", "or", "xor", "neg")
    },
}
_TILE_METHODS: Handlers = {
    **{name: TOOLKIT[name] for name in ("astype", "extract", "insert", "permute", "reshape", "transpose")},
    "item": api_shapes.item,
}


def methods(owner: Value) -> Handlers:
    if isinstance(owner, TiledView):
        return api_memory.VIEW_METHODS
    if isinstance(owner, RawMemory):
        return api_memory.RAW_METHODS
    kind = owner.type if isinstance(owner, ir.Expr) else None
    if isinstance(kind, ir.Array):
        return api_memory.ARRAY_METHODS
    return _TILE_METHODS if isinstance(kind, ir.Tile | ir.Number) else {}


def is_tile_method(name: str) -> bool:
    return name in _TILE_METHODS


def public_names() -> set[str]:
    """Every name that `from cuda.tile import *` binds."""
    table = rules("cutile")
    listed = (*table["dtypes"], *table["enums"], *table["host"], *table["refused"], "DType")
    return {*TOOLKIT, *SYNTAX, *(name.split(".")[0] for name in listed)}
