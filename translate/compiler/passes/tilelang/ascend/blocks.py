"""Has each core take one of the grid's blocks after another. Ascend launches along one axis, and 65535 at most."""

import itertools
from dataclasses import replace

from translate.compiler.ir import buffers, build, cores, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.ir.schedule import Context
from translate.compiler.passes.tilelang.ascend import steps
from translate.compiler.passes.tilelang.pipelining import PIPELINE, STAGES

_GRID = [buffers.Given(f"#grid{axis}") for axis in range(3)]
_BLOCK = [buffers.Given(f"#block{axis}") for axis in range(3)]


def walk_blocks(program: ir.Program, context: Context) -> ir.Program:
    return walk.map_kernels(program, lambda kernel: _on_cores(kernel, context))


def _on_cores(kernel: ir.Function, context: Context) -> ir.Function:
    launch = kernel.launch
    assert isinstance(launch, buffers.FactoryLaunch)
    setup, body = kernel.body[: launch.setup], kernel.body[launch.setup :]
    declarations = tuple(itertools.takewhile(_is_declaration, body))
    body = body[len(declarations) :]
    with_cube = bool(walk.ops(body, *steps.CUBE_STEPS))
    namer = Namer.of(kernel)
    core = buffers.Given(namer.fresh("core", "core_index"))
    count = ir.Name(namer.fresh("cores", "core_total"), ir.Number("int"))
    setup += (ir.Assign(count, build.op("core_count", (), count.type, with_cube=with_cube)),)

    names = steps.Names("block")
    turn, block = names.fresh("turn", buffers.INDEX), names.fresh("block", buffers.INDEX)
    head = [ir.Assign(block, _integer("add", _integer("mul", turn, count), core)), *_indices(block, body)]
    blocks = _integer("mul", _integer("mul", _GRID[0], _GRID[1]), _GRID[2])
    turns = _integer("positive_cdiv", _integer("sub", blocks, core), count)
    has_inner_pipeline = any(loop.stages for loop in walk.find(body, ir.For))
    overlaps = not has_inner_pipeline and walk.ops(body, *steps.LOADS) and context.choose(PIPELINE, kernel.name)
    loop = ir.For(turn, static.ZERO, turns, static.ONE, (*head, *body), STAGES if overlaps else None)
    positive = build.all_of(build.elementwise("gt", size, static.ZERO) for size in _GRID)
    assert positive
    known = buffers.step("assume", walk.rewrite(positive, _as_logical))
    plan = cores.CoreLaunch(**vars(launch), core=core.id, cores=count.id, with_cube=with_cube)
    return replace(kernel, body=(*setup, *declarations, known, loop), launch=replace(plan, setup=len(setup)))


def _is_declaration(statement: ir.Stmt) -> bool:
    return (
        buffers.is_allocation(statement) or statement == ir.Comment("") or bool(buffers.step_of(statement, "may_alias"))
    )


def _as_logical(node: ir.Node) -> ir.Node:
    return replace(node, name="logical_and") if isinstance(node, ir.Op) and node.name == "and" else node


def _integer(name: str, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return ir.Op(name, (a, b), buffers.INDEX)


def _indices(block: ir.Name, body: ir.Block) -> list[ir.Stmt]:
    """The block's place along each axis that the kernel asks for."""
    row = _integer("floordiv", block, _GRID[0])
    values = [_integer("mod", block, _GRID[0]), _integer("mod", row, _GRID[1]), _integer("floordiv", row, _GRID[1])]
    used = walk.find(body, buffers.Given)
    hidden = (ir.Op("block_index", (value,), buffers.INDEX) for value in values)
    return [ir.Assign(index, value) for index, value in zip(_BLOCK, hidden, strict=True) if index in used]
