"""Lets the launcher start a grid's blocks column by column, in panels of a few rows.

A GPU starts blocks in order. A panel of a product's tiles shares the cache, as a source's `swizzle` hint asks for.
And where a block's index decides how long its loop runs, as in causal attention, the longest can go first, so that none
is left to run alone. Blocks are independent, and so any one-to-one renumbering computes the same.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.ir.schedule import TIMED, Choice, Context
from translate.compiler.passes.launch import with_knob

_INDEX = ir.Tile(dtypes.INT32)
_PANEL = 8  # more rows even out the end better, and share the cache worse
PANEL = Choice("panel", (TIMED, 0, 2, 4, 8, 16), default=TIMED)  # its rows; 0 keeps the order of the grid


def order_blocks(program: ir.Program, context: Context) -> ir.Program:
    return walk.map_kernels(program, lambda kernel: _order(program, kernel, context))


def _axis(node: Any) -> int | None:
    """The grid's axis, if the node is a block index along a known one."""
    return static.literal(node.args[0]) if isinstance(node, ir.Op) and node.name == "block_id" else None


def _order(program: ir.Program, kernel: ir.Function, context: Context) -> ir.Function:
    assert kernel.launch
    code = tuple(function.body for function in walk.reachable(program, kernel))
    axes = set(map(_axis, walk.ops(kernel.body, "block_id")))
    panel = _panel(kernel.launch)
    bounds = _moving_bounds(program, kernel, set()) if kernel.launch.dot else set()
    may_gain = panel or bounds or (kernel.launch.dot and _shares_both_ways(kernel))
    if not may_gain or not {0, 1} <= axes or None in axes or walk.ops(code[1:], "block_id"):
        return kernel
    if not panel and (walk.find(code, ir.Atomic) or walk.ops(code, "num_blocks")):  # blocks may wait for each other
        return kernel
    rows = context.choose(PANEL, kernel.name)
    if rows == 0:
        return kernel
    candidates = (0, panel or _PANEL) if rows == TIMED else (rows,)
    namer = Namer.of(kernel)
    group = ir.Name(namer.fresh("GRID_ROWS"), ir.Number("int"))
    indices = [ir.Name(namer.fresh(base_name), _INDEX) for base_name in ("block_x", "block_y")]
    pair = static.pack(indices)
    call = build.op("in_panels", (group,), pair.type, reverse="stop" in bounds)

    def renumber(node: Any) -> Any:
        axis = _axis(node)
        return indices[axis] if axis in (0, 1) else node

    body = walk.rewrite(kernel.body, renumber)
    return with_knob(replace(kernel, body=(ir.Assign(pair, call), *body)), group, candidates)


def _panel(launch: ir.Launch) -> int:
    """How many rows the source asks for, or 0 if it asks for none."""
    rows = static.literal(dict(launch.hints).get("swizzle", static.ZERO))
    return _PANEL if rows is None else max(rows, 0)


def _shares_both_ways(kernel: ir.Function) -> bool:
    """Whether a loop loads one tile for each column of the grid and one for each row, as a matrix product does."""
    axes: dict[str, set[int | None]] = {}

    def follows(tree: Any) -> set[int | None]:
        followed: set[int | None] = set()
        for node in walk.walk(tree):
            followed |= axes.get(getattr(node, "id", ""), {_axis(node)})
        return followed & {0, 1}

    for statement in walk.find(kernel.body, ir.Assign):
        axes |= dict.fromkeys(walk.names(statement.target), follows(statement.value))
    loops = tuple(walk.find(kernel.body, ir.For))
    axes_of_loads = [follows(load) for load in walk.find(loops, ir.Load)]
    return {0} in axes_of_loads and {1} in axes_of_loads


def _moving_bounds(program: ir.Program, function: ir.Function, moving: set[str]) -> set[str]:
    """Which ends of a loop, `start` or `stop`, are computed from the block's first index."""

    def moves(tree: Any) -> bool:
        if walk.find(tree, ir.Load):
            return False
        return 0 in map(_axis, walk.walk(tree)) or bool(walk.names(tree) & moving)

    found = set[str]()
    for statement in walk.statements(function.body):
        for call in walk.find(walk.header(statement), ir.Call):
            for callee in map(program.function, walk.callees(call)):
                inside = {name for name, value in walk.arguments(call, callee).items() if moves(value)}
                found |= _moving_bounds(program, callee, inside)
        if isinstance(statement, ir.Assign) and not build.shape_of(statement.value) and moves(statement.value):
            moving |= walk.names(statement.target)
        elif isinstance(statement, ir.For) and static.is_static(statement.step):
            found |= {end for end in ("start", "stop") if moves(getattr(statement, end))}
    return found
