"""Calls a function that its module defines in several ways, under `if`s that only the running program can decide."""

import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import libcst as cst
from libcst.metadata import Assignment

from translate.compiler.frontends.errors import NeverCompiles, Unsupported
from translate.compiler.frontends.python import places
from translate.compiler.frontends.python.evaluator import merging
from translate.compiler.frontends.python.evaluator.expressions import condition
from translate.compiler.frontends.python.evaluator.frame import Frame, Inferred, Located
from translate.compiler.frontends.python.evaluator.values import HostValue, Value
from translate.compiler.frontends.python.names import Definition, Symbol, assigned_value
from translate.compiler.frontends.python.source import SourceFile, descendants
from translate.compiler.frontends.python.toolkit import is_read
from translate.compiler.ir import build, renaming, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.core.diagnostics import Refusal


@dataclass(frozen=True)
class Alternative:
    source: SourceFile
    binding: cst.CSTNode
    function: Definition | Symbol


def of(frame: Frame, callee: HostValue) -> list[Alternative]:
    """In the order of the text. Empty unless each binding of the name is a function."""
    resolver, home = frame.context.resolver, callee.home
    if not isinstance(home, Frame) or not places.is_global(home.source, callee.node):
        return []
    place = places.place_of(resolver, home.source, callee.node)
    if place is None or len((place := places.origin_of(resolver, place)).names) > 1:
        return []
    source = place.source
    found = []
    for binding in source.scope(source.module)[place.names[0]]:
        node = binding.node if isinstance(binding, Assignment) else None
        value = assigned_value(source, node) if node else None
        meaning = Definition(source, node) if isinstance(node, cst.FunctionDef) else None
        function = resolver.meaning(source, value) if value else meaning
        if node is None or not isinstance(function, Definition | Symbol):
            return []
        found.append(Alternative(source, node, function))
    return sorted(found, key=lambda each: source.span(each.binding))


def call(frame: Frame, alternatives: list[Alternative], call_one: Callable[[Definition | Symbol], Any]) -> Value:
    """Functions that compute the same need no choice. One that cannot be called is left to fail to compile."""
    results, failures = [], []
    for each in (each for each in alternatives if _may_be_chosen(frame, each)):
        were_open, frame.context.left_open = frame.context.left_open, set()
        try:
            results.append((each, call_one(each.function)))
        except (Unsupported, Refusal) as error:
            if _needs_literal(error) and frame.context.left_open:
                raise  # the kernel is read again, with the module's values that this function reads
            failures.append((each, error))
        finally:
            frame.context.left_open |= were_open
    if len(results) > 1:  # one that returns nothing stands in for what a toolkit's older versions lack
        results = [pair for pair in results if not _gives_nothing(frame, pair[1])] or results
    if not results:
        raise failures[0][1] if failures else NeverCompiles("this function is never defined", "T104")
    for each, failure in failures:
        try:
            test = _condition(frame, each)
        except (Unsupported, Located):
            raise failure from None
        frame.require(build.negate(test), "this definition of the function was not translated")
    result = results[-1][1]
    if len({_meaning(frame, value) for _, value in results}) > 1:
        for each, value in reversed(results[:-1]):
            result = merging.select(_condition(frame, each), value, result)
    return result


def _needs_literal(error: Unsupported | Refusal) -> bool:
    return any(each.code == "T103" for each in (error.diagnostics if isinstance(error, Refusal) else [error]))


def _gives_nothing(frame: Frame, value: Any) -> bool:
    return isinstance(value, ir.Call) and value.type == ir.Static() and not walk.has_effects(_callee(frame, value).body)


def _callee(frame: Frame, call: ir.Call) -> ir.Function:
    return next(each for each in frame.context.functions if each.name == walk.callees(call)[0])


def _meaning(frame: Frame, value: Any) -> object:
    """The same for two calls that differ only in how closely they approximate."""

    def exact(node: Any) -> Any:
        if not isinstance(node, ir.Op):
            return node
        return replace(node, options=tuple(each for each in node.options if each[0] != "approximate"))

    if not isinstance(value, ir.Call):
        return walk.rewrite(value, exact)
    function = _callee(frame, value)
    names = renaming.variables(function)
    function = renaming.renamed(function, {name: f"v{position}" for position, name in enumerate(names)})
    return value.args, tuple(each for each in walk.rewrite(function.body, exact) if not isinstance(each, ir.Comment))


def _tests(alternative: Alternative) -> Iterator[tuple[cst.BaseExpression, bool]]:
    """The conditions of the `if`s around a binding, each with the value that leads to it."""
    inner = alternative.binding
    for outer in alternative.source.ancestors(inner):
        if isinstance(outer, cst.If):
            yield outer.test, inner is outer.body
        elif isinstance(outer, cst.Try):
            yield cst.Name("True"), inner is outer.body
        inner = outer


def _may_be_chosen(frame: Frame, alternative: Alternative) -> bool:
    """By what is known without the program. What a `try` imports is taken to be there."""
    for test, wanted in _tests(alternative):
        try:
            known = static.literal(_evaluate(frame, alternative, test)[0])
        except (Unsupported, Located):
            continue
        if known is not None and bool(known) != wanted:
            return False
    return True


def _evaluate(frame: Frame, alternative: Alternative, test: cst.BaseExpression) -> tuple[ir.Expr, Frame]:
    outside = Frame(frame.context, frame.helper_calls, Definition(frame.source, frame.node), "", Inferred())
    outside.source = alternative.source
    outside.assignments.clear()
    try:
        return condition(outside, test), outside
    except Located:
        text = _library_code(frame, alternative.source, test)
        return outside.add_capture(ir.Parameter(ir.Name("is_defined_so", ir.Number("bool")), captured=text)), outside


def _library_code(frame: Frame, source: SourceFile, test: cst.BaseExpression) -> str:
    """Host code for a test that names only Python's own modules, as one of an environment variable does."""
    resolver, text = frame.context.resolver, source.code(test)
    for name in {each.value for each in descendants(test) if isinstance(each, cst.Name) and is_read(source, each)}:
        module = resolver.imported(source, name, source.scope(source.module))
        if module != name or module not in sys.stdlib_module_names:
            raise Unsupported(f"this file does not show what `{text}` is")
        text = re.sub(rf"(?<![\w.'\"]){name}(?=\.)", f'{use("importlib.import_module")}("{name}")', text)
    return f"bool({' '.join(text.split())})"


def _condition(frame: Frame, alternative: Alternative) -> ir.Expr:
    result: ir.Expr = static.TRUE
    for test, wanted in _tests(alternative):
        value, outside = _evaluate(frame, alternative, test)
        frame.uses.add(outside.uses)
        value = walk.substitute(value, {each.name.id: frame.add_capture(each) for each in outside.captures.values()})
        value = value if wanted else build.negate(value)
        result = value if result == static.TRUE else build.elementwise("logical_and", value, result)
    return result
