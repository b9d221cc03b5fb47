"""Reads one kernel or helper into an IR function."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

import libcst as cst

from translate.compiler.frontends.python import comments
from translate.compiler.frontends.python.evaluator import statements
from translate.compiler.frontends.python.evaluator.context import Variant, origin_of
from translate.compiler.frontends.python.evaluator.frame import Frame, Restart
from translate.compiler.frontends.python.names import Definition
from translate.compiler.ir import nodes as ir
from translate.core.diagnostics import Refusal


def read_function(new_frame: Callable[[], Frame], enter: Callable[[Frame], list[ir.Parameter]]) -> Variant:
    """`enter` binds the parameters in a new frame, and returns them. Reading starts again whenever it infers more."""
    while True:
        frame = new_frame()
        with contextlib.suppress(Restart), frame.at(frame.node):
            declared = enter(frame)
            frame.parameters = set(frame.env)
            if isinstance(frame.node, cst.Lambda):
                statements.read_return(frame, frame.node.body)
            else:
                statements.read_suite(frame, frame.node.body)
            break
    if frame.problems:
        raise Refusal(*dict.fromkeys(frame.problems))

    node = frame.node
    definition = Definition(frame.source, node)
    origin = origin_of(definition)
    frame.context.definitions[origin] = definition
    function = ir.Function(
        frame.context.function_name(frame.name),
        (*declared, *_captured_parameters(frame)),
        tuple(frame.output),
        frame.source.location(node),
        origin,
        comments.docstring(node),
        comments.after_colon(node.body) if isinstance(node, cst.FunctionDef) else "",
    )
    return Variant(function, frame.returns, frame.uses, frame.results)


def _captured_parameters(frame: Frame) -> list[ir.Parameter]:
    """Those with a default come last, and no caller passes them."""
    passed = [each for each in frame.captures.values() if each.default is None]
    with_default = [replace(each, captured="") for each in frame.captures.values() if each.default is not None]
    return passed + with_default
