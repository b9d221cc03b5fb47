"""Lowers the boxes of `strided` arrays to the support code that moves each as a tile or as a gather."""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.boxes import placement
from translate.compiler.passes.cutile.tiles import beside_products
from translate.compiler.passes.cutile.versions import AllInside, StridedView, version_loops
from translate.compiler.passes.flattening import parts_of
from translate.compiler.passes.hoisting import hoisted
from translate.compiler.passes.narrow.saturation import unsaturated
from translate.compiler.passes.statements import with_blocks


def lower_strided(program: ir.Program) -> ir.Program:
    with_dot = beside_products(program)

    def lowered(function: ir.Function) -> ir.Block:
        if not walk.find(function.body, StridedView):
            return function.body
        has_dot = function.name in with_dot
        body = _Lowering(has_dot).block(version_loops(function) if has_dot else function.body, None)
        return hoisted(replace(function, body=body), _names)

    return walk.map_bodies(program, lowered)


def _names(op: ir.Op) -> list[str]:
    if op.name != "strided_view":
        return []
    array = min(walk.names(op.args[0])).removesuffix("_ptr").removesuffix("_memory")
    return [f"{array}_view"]


class _Lowering:
    def __init__(self, has_dot: bool) -> None:
        self.has_dot = has_dot

    def block(self, block: ir.Block, latency: ir.Expr | None) -> ir.Block:
        result = []
        for statement in block:
            inner = (statement.stages if isinstance(statement, ir.For) else None) or latency
            bodies = [self.block(body, inner) for body in walk.blocks(statement)]
            header = walk.rewrite(walk.header(statement), lambda node: self._lower(node, latency))
            result.append(with_blocks(header, bodies))
        return tuple(result)

    def _lower(self, node: Any, latency: ir.Expr | None) -> Any:
        match node:
            case AllInside(first, last):
                array, index, shape = self._place(first)
                ends = (array, index, self._place(last)[1], shape)
                return build.op("all_inside", ends, node.type, steps=self._steps(first))
            case ir.Load(StridedView() as view, padding):
                number = unsaturated(build.number_in(padding or static.ZERO))  # the support code sees to that
                options = {"padding": None if static.literal(number) == 0 else number, "latency": latency}
                options |= self._options(view)
                kind = ir.Tile(dtypes.of(node), view.shape)
                tile = build.op("load_strided", (*self._place(view), view.flag), kind, **options)
                return (
                    build.reshape(tile, build.shape_of(node)) if len(build.shape_of(node)) != len(view.shape) else tile
                )
            case ir.Store(StridedView() as view, value):
                args = (*self._place(view)[:2], _as_box(value, view), view.flag)
                store = build.op("store_strided", args, ir.Static(), **self._options(view))
                return ir.Evaluate(store, location=node.location, comment=node.comment)
        return node

    def _place(self, view: ir.View) -> tuple[ir.Expr, ...]:
        memory, offset, shape, strides = parts_of(view.array)
        bounds = (static.NONE if at in view.whole else bound for at, bound in enumerate(shape))
        array = build.op(
            "strided_view", (memory, offset, static.pack(bounds), static.pack(map(_plain, strides))), ir.Handle()
        )
        return array, static.pack(map(_plain, placement(view)[0])), static.pack(view.shape)

    def _steps(self, view: ir.View) -> ir.Expr | None:
        """They also tell the support code that an index may be negative."""
        steps = placement(view)[1]
        return None if steps == view.shape and len(view.non_negative) == len(steps) else static.pack(steps)

    def _options(self, view: StridedView) -> dict[str, Any]:
        return {"steps": self._steps(view), "may_miss": self.has_dot and not view.is_sure, "allow_tma": self.has_dot}


def _as_box(value: ir.Expr, view: ir.View) -> ir.Expr:
    """A tile may have further axes of size 1."""
    if not build.shape_of(value):
        return build.broadcast(build.as_tile(value), view.shape)
    return build.reshape(value, view.shape) if len(build.shape_of(value)) != len(view.shape) else value


def _plain(index: ir.Expr) -> ir.Expr:
    """The support code widens it as far as its memory needs."""
    match index:
        case ir.Op("cast", (inner, dtypes.INT64)) if dtypes.always(dtypes.of(inner), "int32", "int64"):
            return inner
    return index
