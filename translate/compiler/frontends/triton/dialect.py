"""What the evaluator has to know of Triton."""

import re
from collections.abc import Callable, Mapping
from functools import partial

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.dialect import Caller, Dialect, Handler, LibraryFunction, LoopForm
from translate.compiler.frontends.python.evaluator.operands import as_operand
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.frontends.python.names import Resolver, Symbol
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.frontends.triton import (
    api,
    api_arrangements,
    api_products,
    api_reductions,
    arithmetic,
    attributes,
    support_code,
)
from translate.compiler.frontends.triton.parameters import Parameters
from translate.compiler.frontends.triton.values import from_symbol, language_name
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

_TOOLKIT_IMPORT = re.compile(r"(?m)^\s*(?:import|from) +triton\b")
_BOUNDS = ("arg1", "arg2", "step")


class Triton(Dialect):
    hints = ("cache_modifier", "eviction_policy")
    support = support_code.HELPERS
    has_optional_arguments = True
    optional_keywords = ("mask", "other")
    reads_alternatives = True
    checks_assertions = False  # Triton does only in its debug mode
    constant_markers = ("triton.language.constexpr", "triton.language.core.constexpr")

    def __init__(self, resolver: Resolver, keeps_language: bool) -> None:
        self._keeps_language = keeps_language
        self._parameters = Parameters(resolver)
        # Each of these makes every product's dtype open, so they are looked for only in a file that speaks of them.
        self._named = tuple(
            name for name in api_products.OWN_ACCUMULATORS if re.search(rf"(?<!u){name}", resolver.main.text)
        )

    def library_value(self, symbol: Symbol) -> Value:
        return from_symbol(symbol)

    def library_function(self, symbol: Symbol, caller: Caller) -> LibraryFunction | None:
        name = language_name(symbol.path)
        if name is None:
            handler = api.PYTHON.get(symbol.path)
            return LibraryFunction(symbol.path, handler) if handler else None

        def defaults_to_tf32() -> ir.Expr:
            return static.TRUE if self._keeps_language else caller.capture(api_products.DEFAULT_IS_TF32)

        dot = partial(api_products.dot, self._named, defaults_to_tf32)
        handlers: dict[str, Handler] = {**api.LANGUAGE, **api_reductions.custom(caller.combiner), "dot": dot}
        handlers["interleave"] = partial(api_arrangements.interleave, caller.require)
        if self._keeps_language:
            handlers |= api.WITHIN_TRITON
        if name not in handlers:
            raise Unsupported(f"`tl.{name}` is not supported", "T102")
        return LibraryFunction(f"tl.{name}", handlers[name])

    def library_symbol(self, name: str) -> Symbol | None:
        return Symbol(f"triton.language.extra.libdevice.{name}") if f"libdevice.{name}" in api.LANGUAGE else None

    def imports_toolkit(self, source: SourceFile) -> bool:
        return bool(_TOOLKIT_IMPORT.search(source.text))

    def apply_operator(self, name: str, *operands: Value) -> Value:
        if name == "matmul":
            raise Unsupported("Triton has no `@`; use `tl.dot`", "T104")
        return arithmetic.operator(name, *operands)

    def logical_operand(self, value: Value) -> ir.Expr:
        if isinstance(value, ir.Const):
            return static.const(bool(value.value))
        test = arithmetic.untyped(as_operand(value))
        return test if static.is_static(test) else build.cast(test, dtypes.BOOL)

    def methods(self, owner: Value) -> Mapping[str, Handler]:
        return attributes.methods(owner)

    def attribute(self, owner: Value, name: str) -> "Value | None":
        return attributes.attribute(owner, name)

    def parameter_type(self, resolver: Resolver, kernel: cst.FunctionDef, parameter: cst.Param, use: str) -> ir.Type:
        return self._parameters.type_of(kernel, parameter, use)

    def declare(self, kernel: cst.FunctionDef, parameter: ir.Parameter) -> tuple[dict[str, Value], list[ir.Parameter]]:
        return self._parameters.declare(kernel, parameter)

    def as_read(self, node: cst.Name, value: Value, require: Callable[[ir.Expr, str], None]) -> Value:
        if (test := self._parameters.tests.get(node)) and value == test[0]:
            return test[1]
        found = self._parameters.numbers.get(node)
        if found is None or value != found.pointer:
            return value
        require(found.is_number, f"`{node.value}` was translated as a number here, and is a tensor")
        return found.number

    def as_variable(self, number: ir.Expr) -> ir.Expr:
        """Triton makes a scalar of it. A flag stays a constant, since its dtype can never show."""
        return number if number.type == ir.Number("bool") else arithmetic.typed(number)

    def as_number(self, value: Value) -> Value:
        return arithmetic.untyped(value) if isinstance(value, ir.Expr) else value

    def loop_form(self, iterable: cst.BaseExpression, callee: Callable[[cst.BaseExpression], str]) -> LoopForm:
        path = callee(iterable)
        if path != "builtins.range" and language_name(path) not in ("range", "static_range"):
            return LoopForm(iterable)
        args = cst.ensure_type(iterable, cst.Call).args
        given = dict(zip((*_BOUNDS, "num_stages"), (arg.value for arg in args if not arg.keyword), strict=False))
        given |= {arg.keyword.value: arg.value for arg in args if arg.keyword}
        if "step" in given and "arg2" not in given:
            given |= {"arg1": cst.Integer("0"), "arg2": given["arg1"]}
        bounds = [given[name] for name in _BOUNDS if name in given]
        is_unrolled = language_name(path) == "static_range"
        return LoopForm(iterable, bounds, is_unrolled, may_count_down=not is_unrolled, stages=given.get("num_stages"))
