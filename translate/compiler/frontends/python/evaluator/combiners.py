"""Reads the function of a custom reduction or scan, which gets scalars and nothing else."""

from dataclasses import replace

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator import calls
from translate.compiler.frontends.python.evaluator.frame import Frame
from translate.compiler.frontends.python.evaluator.helpers import bind_parameters
from translate.compiler.frontends.python.evaluator.operands import as_tile
from translate.compiler.frontends.python.evaluator.signature import Signature
from translate.compiler.frontends.python.evaluator.values import Closure, Value
from translate.compiler.frontends.python.evaluator.variants import variant_for
from translate.compiler.frontends.python.names import Definition, Symbol
from translate.compiler.ir import nodes as ir


def combiner(frame: Frame, function: Value, operand_dtypes: list[ir.Expr]) -> ir.Expr:
    """A reference to a function that takes one scalar of each dtype, twice over."""
    if isinstance(function, Symbol):
        return _from_library(frame, function, ir.Tile(operand_dtypes[0]))
    if not isinstance(function, Definition | Closure):
        raise Unsupported("the combining function must be a lambda, a function or an operator")
    if isinstance(function, Closure) and not function.name:
        function = replace(function, name=f"{frame.name}_combine")
    args = [ir.Name(f"{side}{n}", ir.Tile(dtype)) for side in "ab" for n, dtype in enumerate(operand_dtypes)]
    _, variant = variant_for(frame, function, bind_parameters(frame, function, args, {}), given=len(args))
    required = [parameter for parameter in variant.function.parameters if parameter.default is None]
    if len(required) != len(args):
        raise Unsupported("a combining function cannot use the kernel's variables")
    return ir.FunctionRef(variant.function.name)


def _from_library(frame: Frame, symbol: Symbol, kind: ir.Tile) -> ir.Expr:
    """Wraps a library's function, such as `operator.add`, in one of our own."""
    signature = Signature(cst.Pass(), {name: ir.Name(name, kind) for name in "ab"}, literals=False)
    result = as_tile(calls.call(frame, symbol, signature.parameters, {}))
    name = f"combine_{symbol.path.rpartition('.')[2].strip('_')}"
    declared = tuple(map(ir.Parameter, signature.parameters))
    function = ir.Function(frame.context.function_name(name), declared, (ir.Return(result),), frame.location, name)
    frame.context.functions.append(function)
    return ir.FunctionRef(function.name)
