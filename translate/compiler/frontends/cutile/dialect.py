"""What the evaluator has to know of cuTile."""

import re
from collections.abc import Callable, Mapping

import libcst as cst

from translate.compiler.frontends.cutile import api, api_math, api_reductions, attributes, parameters, support_code
from translate.compiler.frontends.cutile.values import from_symbol, toolkit_name
from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.dialect import Caller, Dialect, Handler, LibraryFunction, LoopForm
from translate.compiler.frontends.python.evaluator.operands import as_condition
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.frontends.python.names import Resolver, Symbol
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.ir import build, static
from translate.compiler.ir import nodes as ir

_TOOLKIT_IMPORT = re.compile(r"(?m)^\s*(?:import|from) +cuda\b.*\btile\b")


class CuTile(Dialect):
    hints = ("latency", "allow_tma")
    support = support_code.HELPERS

    def library_value(self, symbol: Symbol) -> Value:
        return from_symbol(symbol)

    def library_function(self, symbol: Symbol, caller: Caller) -> LibraryFunction | None:
        name = toolkit_name(symbol.path)
        if not name:
            handler = api.PYTHON.get(symbol.path)
            return LibraryFunction(symbol.path, handler) if handler else None
        if name in ("reduce", "scan"):
            return LibraryFunction(name, api_reductions.custom(caller.combiner)[name])
        if name in api.TOOLKIT:
            return LibraryFunction(name, api.TOOLKIT[name])
        if name not in api.public_names():
            raise Unsupported(f"cuda.tile has no `{name}`", "T105")
        return None

    def imports_toolkit(self, source: SourceFile) -> bool:
        return bool(_TOOLKIT_IMPORT.search(source.text))

    def apply_operator(self, name: str, *operands: Value) -> Value:
        if name == "matmul":
            return api_math.matmul(*operands)
        return api_math.apply(name, *operands)

    def logical_operand(self, value: Value) -> ir.Expr:
        """Unlike Python's, cuTile's `and` and `or` always give a boolean."""
        test = as_condition(value)
        if test.type == ir.Number("bool") or not static.is_static(test):
            return test
        return build.elementwise("ne", test, static.ZERO)

    def methods(self, owner: Value) -> Mapping[str, Handler]:
        return attributes.methods(owner)

    def attribute(self, owner: Value, name: str) -> "Value | None":
        return attributes.attribute(owner, name)

    def parameter_type(self, resolver: Resolver, kernel: cst.FunctionDef, parameter: cst.Param, use: str) -> ir.Type:
        return parameters.parameter_type(resolver, kernel, parameter, use)

    def loop_form(self, iterable: cst.BaseExpression, callee: Callable[[cst.BaseExpression], str]) -> LoopForm:
        is_unrolled = toolkit_name(callee(iterable)) == "static_iter"
        if is_unrolled:
            args = cst.ensure_type(iterable, cst.Call).args
            if len(args) != 1:
                raise Unsupported("`static_iter` takes one argument", "T104")
            iterable = args[0].value
        if callee(iterable) != "builtins.range":
            return LoopForm(iterable)
        bounds = [arg.value for arg in cst.ensure_type(iterable, cst.Call).args]
        return LoopForm(iterable, bounds, is_unrolled)
