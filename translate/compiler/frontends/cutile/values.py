"""cuTile's own kinds of value, and its names that stand for constants."""

from dataclasses import dataclass

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.values import DialectValue, Member, Value
from translate.compiler.frontends.python.names import Symbol
from translate.compiler.ir import dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.core.resources import rules

TOOLKIT = "cuda.tile"
_DTYPE_ALIASES = {  # torch's and NumPy's
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "int": "int32",
    "long": "int64",
    "bool_": "bool",
}


@dataclass(frozen=True)
class TiledView(DialectValue):
    array: ir.Expr
    shape: tuple[ir.Expr, ...]
    steps: tuple[ir.Expr, ...]
    padding: ir.Expr | None


@dataclass(frozen=True)
class RawMemory(DialectValue):
    array: ir.Expr


@dataclass(frozen=True)
class DenseRange(DialectValue):
    """`ct.Slice(start, length)`."""

    start: ir.Expr
    length: ir.Expr


class Padding(Member, float):
    pass


class Mode(Member, str):
    pass


def toolkit_name(path: str) -> str | None:
    """`load` for cuda.tile.load, wherever in the package it was imported from. Empty for the package itself."""
    if path != TOOLKIT and not path.startswith(TOOLKIT + "."):
        return None
    parts = path.split(".")[2:]
    if query := rules("cutile")["queries"].get(".".join(parts)):
        return query
    return ".".join(part for part in parts if part.startswith("__") or not part.startswith("_"))


def from_symbol(symbol: Symbol) -> Value:
    """Dtypes and enumeration members are values; other symbols stay symbols."""
    library, _, member = symbol.path.rpartition(".")
    if library in ("torch", "numpy"):
        dtype = _DTYPE_ALIASES.get(member, member)
        return dtypes.named(dtype) if dtype in (*dtypes.OF_ARRAYS, dtypes.SCALE) else symbol
    name = toolkit_name(symbol.path)
    if name is None:
        return symbol
    table = rules("cutile")
    first = name.partition(".")[0]
    if reason := table["refused"].get(first):
        raise Unsupported(f"`{name}` is not supported: {reason}", "T102")
    if name in table["dtypes"]:
        return dtypes.named(table["dtypes"][name])
    members = table["enums"].get(first, {})
    return _member(name, members[member]) if member in members else symbol


def _member(name: str, plain: float | str) -> ir.Const:
    value = Padding(plain) if isinstance(plain, float) else Mode(plain)
    value.name = name
    if isinstance(value, Padding):
        value.host_code = f'{use("Padding")}("{name}")'
    return ir.Const(value, static.const(plain).type)
