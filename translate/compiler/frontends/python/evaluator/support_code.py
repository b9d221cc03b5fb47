"""Reads the device helpers of our own output by their meaning, so that an output can be a source again.

Their bodies work around a toolkit's compiler, with calls that no kernel can be translated from.
"""

from collections.abc import Mapping
from functools import lru_cache

import libcst as cst

from translate.compiler.frontends.python.evaluator.dialect import Handler, LibraryFunction
from translate.compiler.frontends.python.evaluator.operands import as_operand
from translate.compiler.frontends.python.evaluator.values import Value, has_type
from translate.compiler.frontends.python.names import Definition
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.ir import build, dtypes
from translate.compiler.ir import nodes as ir
from translate.source.emitted import support_in, usual_name
from translate.source.python_files import lines_of


def meaning(function: Definition, handlers: Mapping[str, Handler]) -> LibraryFunction | None:
    if not isinstance(function.node, cst.FunctionDef):
        return None
    name, source = usual_name(function.node.name.value), function.source
    if name not in handlers or source.location(function.node).line not in _support_lines(source):
        return None
    return LibraryFunction(name, handlers[name])


@lru_cache(maxsize=16)
def _support_lines(source: SourceFile) -> frozenset[int]:
    return support_in(lines_of(source.text))


def op(name: str, **options: bool) -> Handler:
    """For a helper that is one elementwise op, with the IR's own promotion."""
    return lambda *args: build.elementwise(name, *map(as_operand, args), **options)


def dtype_or_number(value: Value) -> ir.Expr:
    return value if isinstance(value, ir.Expr) and has_type(value, ir.DType) else as_operand(value)


def widen(x: Value) -> Value:
    value = as_operand(x)
    return build.cast(value, dtypes.promote(dtypes.of(value), dtypes.FLOAT32))
