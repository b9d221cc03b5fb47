"""Reads an `if`, whose condition is known now, at compile time or at run time."""

from collections.abc import Callable

import libcst as cst

from translate.compiler.frontends.python import comments
from translate.compiler.frontends.python.evaluator import merging
from translate.compiler.frontends.python.evaluator.assignments import store_changing_parameters
from translate.compiler.frontends.python.evaluator.expressions import condition
from translate.compiler.frontends.python.evaluator.frame import Frame
from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir


def read_if(frame: Frame, node: cst.If, read_then: Callable[[], None], read_else: Callable[[], None]) -> None:
    location = frame.source.location(node)
    frame.emit_comments(comments.within(node.test))
    test = condition(frame, node.test)
    known = frame.decide(test)
    if known is not None:
        read = read_then if known else read_else
        read()
        return

    store_changing_parameters(frame, node)
    before = frame.env
    blocks = []
    envs = []  # at the end of each branch that goes on to the next statement
    for holds, read in ((test, read_then), (build.negate(test), read_else)):
        frame.env = dict(before)
        block = frame.collect(read, under=holds if static.is_static(test) else None)
        blocks.append(block)
        if not walk.always_jumps(block):
            envs.append(frame.env)
    if len(envs) == 2:
        frame.env = merging.merge(frame, node, test, *envs)
    else:
        frame.env = envs[0] if envs else before
    then, otherwise = blocks
    frame.emit(ir.If(test, then, otherwise, location=location, comment=comments.after_colon(node.body)))
