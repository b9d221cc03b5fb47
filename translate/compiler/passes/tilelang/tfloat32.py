"""Takes the float32 arrays of a product that may truncate them for tfloat32, which has the same bits.

TileLang gives Hopper's widest instructions to that dtype alone. A view of the tiles would not do: with bulk copies,
its pipeline then fills only the first stage.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import buffers, build, dtypes, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.schedule import Context


def declare_tfloat32(program: ir.Program, context: Context) -> ir.Program:
    return walk.map_kernels(program, _declare) if context.card.is_nvidia else program


def _declare(kernel: ir.Function) -> ir.Function:
    assert isinstance(kernel.launch, buffers.FactoryLaunch)
    products = walk.ops(kernel.body, *buffers.PRODUCTS)
    if not products or not all(map(_suits, products)):
        return kernel
    tiles = walk.names(tuple(op.args[:2] for op in products))
    fetches = [
        each for each in walk.statements(kernel.body) if _fetched(each) and walk.names(buffers.places(each)) & tiles
    ]
    arrays = {name for each in fetches for name in walk.names(_fetched(each))}
    # Nothing else may read or write their elements, since that would convert them.
    rest = walk.map_statements(kernel.body, lambda each: [] if each in fetches else [each])
    copied = walk.names(tuple(op.args for op in walk.ops(rest, "copy")))
    touched = walk.names(tuple(op.args[0] for op in walk.ops(rest, "at", "region")))
    filled = {name for each in fetches for name in buffers.writes((each,))}
    if filled != tiles or (copied | touched) & (tiles | arrays) or not arrays <= set(kernel.launch.arrays):
        return kernel
    declared = build.op("tfloat32_dtype", (), ir.Static())

    def rule(node: Any) -> Any:
        if buffers.is_allocation(node) and walk.names(node.target) <= tiles:
            return replace(node, value=replace(node.value, args=(node.value.args[0], declared)))
        return node

    launch = replace(kernel.launch, truncated=tuple(name for name in kernel.launch.arrays if name in arrays))
    return replace(kernel, body=walk.rewrite(kernel.body, rule), launch=launch)


def _suits(product: ir.Op) -> bool:
    """Those instructions need both operands' rows along the inner axis."""
    is_single = all(
        isinstance(each, ir.Name) and dtypes.always(dtypes.of(each), "float32") for each in product.args[:2]
    )
    has_rows = product.option("transpose_B") and not product.option("transpose_A")
    return bool(product.name == "gemm" and product.option("truncates") and is_single and has_rows)


def _fetched(statement: ir.Stmt) -> ir.Expr | None:
    """The float32 array, if it only moves a box or an element of one."""
    copy = buffers.step_of(statement, "copy")
    source = copy.args[0] if copy else statement.value if isinstance(statement, ir.Assign) else None
    array = buffers.holder(source) if source and buffers.is_op(source, "at", "region") else None
    is_array = isinstance(array, ir.Name) and isinstance(array.type, ir.Array)
    return array if array and is_array and dtypes.always(dtypes.of(array), "float32") else None
