"""Reads a file's kernels, and the helpers that they call, into an IR program."""

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator import combiners, helpers, integers
from translate.compiler.frontends.python.evaluator.context import Context
from translate.compiler.frontends.python.evaluator.dialect import Dialect
from translate.compiler.frontends.python.evaluator.frame import Frame, HelperCalls, Inferred, Located
from translate.compiler.frontends.python.evaluator.functions import read_function
from translate.compiler.frontends.python.evaluator.operands import WrongKind
from translate.compiler.frontends.python.evaluator.parameters import (
    declared_parameters,
    initial_value,
    parameter_comments,
)
from translate.compiler.frontends.python.names import Definition, Resolver
from translate.compiler.frontends.python.variables import bound_around
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk
from translate.core.diagnostics import Location, Refusal

_HELPER_CALLS = HelperCalls(helpers.call, combiners.combiner)


class Evaluator:
    def __init__(
        self,
        dialect: Dialect,
        resolver: Resolver,
        kernels: Iterable[cst.FunctionDef],
        imports_relatively: bool = False,
    ) -> None:
        """`imports_relatively` says how launchers name the file's neighbours."""
        self.context = Context(dialect, resolver, bound_around(resolver.main, kernels), imports_relatively)

    def read_kernel(self, node: cst.FunctionDef) -> None:
        """Adds a kernel to the program, or raises a `Refusal` with all its problems.

        Leaves open each module-level value that it can. The launcher checks the others.
        """
        context = self.context
        try:
            _read_kernel(context, node)
        except Refusal as refusal:
            is_too_large = any(each.code == "T114" for each in refusal.diagnostics)
            if is_too_large or context.left_open <= context.assumed:
                raise
            context.assumed |= _values_needed(context, node)
            context.variants.clear()
            _read_kernel(context, node)

    def program(self) -> ir.Program:
        """The kernels that were read, without the helpers that only abandoned attempts called."""
        everything = ir.Program(tuple(self.context.functions))
        used = {function.name for kernel in everything.kernels for function in walk.reachable(everything, kernel)}
        return ir.Program(tuple(function for function in everything.functions if function.name in used))


def _values_needed(context: Context, node: cst.FunctionDef) -> set[str]:
    """Module-level values that the kernel cannot leave open. It is refused if it fails even with all of them known."""

    def assuming(keys: set[str]) -> Context:
        trial = Context(context.dialect, context.resolver, context.hidden, context.imports_relatively)
        trial.assumed = context.assumed | keys
        return trial

    needed = context.left_open - context.assumed
    while True:
        trial = assuming(needed)
        try:
            _read_kernel(trial, node)
            break
        except Refusal:
            if trial.left_open <= trial.assumed:
                raise
            needed |= trial.left_open - trial.assumed  # those that the first problem had kept from being read
    needed &= trial.met
    for key in sorted(needed):
        with contextlib.suppress(Refusal):
            _read_kernel(assuming(needed - {key}), node)
            needed.remove(key)
    return needed


def _read_kernel(context: Context, node: cst.FunctionDef) -> None:
    inferred = Inferred()
    new_frame = partial(Frame, context, _HELPER_CALLS, Definition(context.source, node), node.name.value, inferred)
    while True:
        try:
            variant = read_function(new_frame, _enter)
            break
        except WrongKind as error:
            _note_kind(inferred, error, context.source.location(node))
    context.functions.append(replace(variant.function, launch=ir.Launch()))
    is_nested = context.source.top_statement(node) is not node
    context.uses[variant.function.origin] = replace(variant.uses, is_nested=is_nested)


def _enter(frame: Frame) -> list[ir.Parameter]:
    kernel = cst.ensure_type(frame.node, cst.FunctionDef)
    frame.is_kernel = True
    declared, remarks = [], parameter_comments(kernel)
    for parameter in declared_parameters(kernel):
        name = parameter.name.value
        used_as = frame.inferred.kinds.get(name, "")
        kind = frame.dialect.parameter_type(frame.context.resolver, kernel, parameter, used_as)
        if name in frame.inferred.integers:
            kind = integers.narrowed(name, kind)
        values, taken = frame.dialect.declare(kernel, ir.Parameter(ir.Name(name, kind), remarks[name]))
        frame.env |= {key: initial_value(each) if isinstance(each, ir.Name) else each for key, each in values.items()}
        declared += taken
    return sorted(declared, key=lambda each: bool(each.computed))


def _note_kind(inferred: Inferred, error: WrongKind, location: Location) -> None:
    """A list whose items are used as scalars is a tuple. A use that teaches nothing new is a conflict."""
    before = inferred.kinds.get(error.parameter)
    kind = "tuple" if (before, error.kind) == ("list", "scalar") else error.kind
    if before in (kind, "tuple"):
        problem = Unsupported(f"`{error.parameter}` is used both as an array and as something else", "T104")
        raise Located(problem, location)
    inferred.kinds[error.parameter] = kind
