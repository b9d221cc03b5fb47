"""Casts of pointers. No target has them, so the launch function views the tensor with the other dtype."""

from dataclasses import replace
from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.operands import as_literal
from translate.compiler.frontends.triton.values import Pointer
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.compiler.ir.naming import Namer

_VIEW = "viewed_as"  # an op that does not outlive the front end


def cast(pointer: Pointer, dtype: ir.Expr) -> Pointer:
    """The address has to be aligned for its new dtype, so the offset divides."""
    memory, before = pointer.memory, dtypes.of(pointer.memory)
    if dtypes.equal(before, dtype):
        return pointer
    whole = memory.args[0] if isinstance(memory, ir.Op) and memory.name == _VIEW else memory
    if not isinstance(whole, ir.Name) or len(pointer.choices()) > 1:
        raise Unsupported("a pointer into one of several tensors cannot be cast", "T102")
    dtype = dtypes.named(as_literal(dtype))
    offset = pointer.offset
    if offset != static.ZERO:
        in_bytes = build.index("mul", build.cast(offset, dtypes.INT64), _itemsize(before))
        offset = (
            in_bytes if _itemsize(dtype) == static.ONE else build.elementwise("floordiv", in_bytes, _itemsize(dtype))
        )
    return Pointer.into(build.op(_VIEW, (whole, dtype), ir.Array(dtype, walk.roots(whole))), offset)


def _itemsize(dtype: ir.Expr) -> ir.Expr:
    if isinstance(known := static.literal(dtype), str):
        return static.const(max(dtypes.bits(known) // 8, 1))
    return build.op("attribute", (dtype,), ir.Number("int"), attribute="itemsize")


def pass_views(program: ir.Program) -> ir.Program:
    """Makes each view a parameter: one that a helper's callers pass, or that the launch function computes."""
    wanted: dict[str, list[tuple[int, ir.Expr]]] = {}  # by helper: the position of an array, and a dtype

    def pass_on(node: Any) -> Any:
        if not isinstance(node, ir.Call) or not (views := wanted.get(walk.callees(node)[0])):
            return node
        added = (cast(Pointer.into(node.args[position]), dtype).memory for position, dtype in views)
        return replace(node, args=(*added, *node.args))

    functions = []
    for function in program.functions:
        function = replace(function, body=walk.rewrite(function.body, pass_on))
        views = list(dict.fromkeys(walk.ops(function.body, _VIEW)))
        declared: list[ir.Expr] = [each.name for each in function.parameters]
        wanted[function.name] = [(declared.index(view.args[0]), view.args[1]) for view in views]
        functions.append(_with_views(function, views) if views else function)
    return ir.Program(tuple(functions))


def _with_views(function: ir.Function, views: list[ir.Op]) -> ir.Function:
    namer = Namer.of(function)
    declared: dict[ir.Expr, ir.Parameter] = {each.name: each for each in function.parameters}
    added = {}
    for view in views:
        array, dtype = declared[view.args[0]], static.literal(view.args[1])
        name = namer.fresh(f"{array.known_as or array.name.id.removesuffix('_memory')}_as_{dtype}")
        added[view] = ir.Parameter(ir.Name(name, ir.Array(view.args[1], frozenset({name}))))
        if function.launch:
            code = f"{use('viewed_as')}({array.known_as}, {use(f'torch.{dtype}')})"
            added[view] = replace(added[view], known_as=name, computed=code, may_alias=True)

    def by_name(node: Any) -> Any:
        return added[node].name if isinstance(node, ir.Op) and node.name == _VIEW else node

    before, after = ((), added.values()) if function.launch else (added.values(), ())
    return replace(
        function, parameters=(*before, *function.parameters, *after), body=walk.rewrite(function.body, by_name)
    )
