"""`with` inside a kernel: roles, branches, the op of an allreduce, and labels."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang import calls, scatters, syntax, threads
from translate.compiler.frontends.tilelang.frame import Frame
from translate.compiler.frontends.tilelang.values import as_literal
from translate.compiler.ir import dtypes
from translate.compiler.ir import nodes as ir


@contextmanager
def entered(frame: Frame, node: cst.With) -> Iterator[None]:
    with ExitStack() as stack:
        for each in node.items:
            stack.enter_context(_context(frame, each))
        yield


def as_if(frame: Frame, node: cst.With) -> cst.If | None:
    """`with T.If(test)`, around a `with T.Then()` and perhaps a `with T.Else()`."""

    def name_of(statement: cst.CSTNode) -> str:
        if not isinstance(statement, cst.With) or len(statement.items) > 1:
            return ""
        return syntax.name_of(frame.reading.resolver, frame.source, statement.items[0].item)

    call, names = node.items[0].item, [name_of(each) for each in (node, *node.body.body)]
    if names not in (["T.If", "T.Then"], ["T.If", "T.Then", "T.Else"]) or len(getattr(call, "args", ())) != 1:
        return None
    then, *others = (cst.ensure_type(each, cst.With).body for each in node.body.body)
    return cst.If(cst.ensure_type(call, cst.Call).args[0].value, then, cst.Else(others[0]) if others else None)


def _context(frame: Frame, item: cst.WithItem) -> AbstractContextManager[None]:
    call = item.item
    name = syntax.name_of(frame.reading.resolver, frame.source, call)
    if isinstance(call, cst.Call) and not item.asname:
        operands = [arg.value for arg in call.args if not arg.keyword and not arg.star]
        if syntax.is_hint(name):
            return nullcontext()
        if name in ("T.ws", "T.WarpSpecialize") and len(operands) == len(call.args):
            return threads.warpgroups(frame.w, [frame.evaluate(each) for each in operands])
        if (
            name == "T.attr"
            and len(operands) == 3
            and as_literal(frame.evaluate(operands[1]), "its key") == "reduce_scope"
        ):
            return _combining(frame, operands[0])
    frame.evaluate(call)  # which may have a better reason
    raise Unsupported("a `with` inside a kernel cannot be translated")


@contextmanager
def _combining(frame: Frame, reducer: cst.BaseExpression) -> Iterator[None]:
    name = syntax.name_of(frame.reading.resolver, frame.source, reducer)
    if not (isinstance(reducer, cst.Call) and name == "T.comm_reducer" and reducer.args):
        raise Unsupported("the op of an allreduce has to be written out here, as a `T.comm_reducer`", "T109")
    a, b = (ir.Name(each, ir.Tile(dtypes.FLOAT32)) for each in ("#a", "#b"))
    combined = calls.apply(frame, frame.evaluate(reducer.args[0].value), [a, b], {})
    if not (isinstance(combined, ir.Op) and combined.name in scatters.REDUCIBLE and set(combined.args) == {a, b}):
        raise Unsupported("an allreduce can be a sum, a maximum or a minimum", "T109")
    frame.w.combiner = combined.name
    try:
        yield
    finally:
        frame.w.combiner = ""
