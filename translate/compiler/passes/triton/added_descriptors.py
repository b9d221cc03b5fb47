"""Gives the loads of a pointer kernel's products a second form, through a descriptor that the launcher makes and times.

The host has to know the whole array, so its offset, bounds and strides may depend only on the kernel's arguments. The
pointers stay, for the calls and the cards that have no descriptor.
"""

from dataclasses import replace

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.ir.schedule import TIMED, Context
from translate.compiler.passes.boxes import quotient
from translate.compiler.passes.flattening import parts_of
from translate.compiler.passes.raising import offer_boxes
from translate.compiler.passes.raising.layouts import Layout
from translate.compiler.passes.triton.descriptors import TMA

_ON_HOST = ("add", "sub", "mul", "min")


def add_descriptors(program: ir.Program, context: Context) -> ir.Program:
    def add(kernel: ir.Function) -> ir.Function:
        assert kernel.launch
        has_own = any(walk.ops(each.body, "as_descriptor") for each in walk.reachable(program, kernel))
        if has_own or not kernel.launch.dot or kernel.launch.untimed:
            return kernel
        planner = _Planner(kernel)
        body = offer_boxes(program, kernel, _is_matrix, planner.with_descriptor)
        if not planner.descriptors or context.choose(TMA, kernel.name) != TIMED:
            return kernel
        descriptors = tuple(planner.descriptors.values())
        kernel = walk.with_parameters(replace(kernel, body=body), [ir.Name(d.name, ir.Handle()) for d in descriptors])
        assert kernel.launch
        checks = kernel.launch.checks or bool(walk.ops(body, "assert"))
        return replace(kernel, launch=replace(kernel.launch, descriptors=descriptors, checks=checks))

    return walk.map_kernels(program, add) if context.card.is_nvidia else program


def _is_matrix(_: ir.Function, layout: Layout) -> bool:
    return len(layout.axes) == 2 and layout.is_steady and all(axis.bounds for axis in layout.axes)


class _Planner:
    def __init__(self, kernel: ir.Function) -> None:
        assert kernel.launch
        self.namer = Namer.of(kernel)
        self.given = {each.name.id for each in kernel.parameters} - walk.assigned(kernel.body)
        self.written = set(kernel.launch.writes)  # bulk copies are not ordered with the kernel's own stores
        self.in_loops = {id(load) for loop in walk.find(kernel.body, ir.For) for load in walk.find(loop.body, ir.Load)}
        self.descriptors: dict[tuple[ir.Expr, ...], ir.Descriptor] = {}

    def with_descriptor(self, load: ir.Load, raised: ir.Expr) -> ir.Expr | None:
        if not (
            isinstance(raised, ir.Load) and isinstance(view := raised.access, ir.View) and id(load) in self.in_loops
        ):
            return None
        memory, offset, shape, strides = parts_of(view.array)
        layout = tuple(filter(None, map(self._on_host, (offset, *shape, *strides, *view.shape))))
        is_zero = raised.padding is None or static.literal(raised.padding) == 0
        if len(layout) < 7 or not is_zero or walk.names(memory) & self.written or not walk.names(memory) <= self.given:
            return None
        # A row has to start on 16 bytes. The launcher sees to it that a tile's length is a multiple of that.
        if len(build.shape_of(load)) != 2 or not all(map(quotient, view.offsets, view.shape)):
            return None
        if any(not dtypes.always(dtypes.of(start), "int32") for start in view.offsets):
            return None
        array = min(walk.names(memory))
        if (memory, *layout) not in self.descriptors:
            name = self.namer.fresh(f"{array.removesuffix('_ptr')}_desc")
            self.descriptors[memory, *layout] = ir.Descriptor(name, array, layout[5:], layout=layout[:5])
        descriptor = ir.Name(self.descriptors[memory, *layout].name, ir.Handle())
        tile = build.op("load_matrix", (descriptor, static.pack(view.offsets), static.pack(view.shape)), load.type)
        is_absent = build.op("is_none", (descriptor,), ir.Number("bool"))
        return ir.Op("select", (is_absent, load, tile), load.type)

    def _on_host(self, value: ir.Expr) -> ir.Expr | None:
        """Python's arithmetic is exact, so the descriptor is made only where the result fits 32 bits."""
        value = static.resolve(value)
        match value:
            case ir.Const(int()):
                return value
            case ir.Name(name) if name in self.given:
                return value
            case ir.Op("cast", (inner, dtypes.INT64)):
                return self._on_host(inner)
            case ir.Op(name, args) if name in _ON_HOST:
                operands = tuple(filter(None, map(self._on_host, args)))
                return ir.Op(name, operands, ir.Number("int")) if len(operands) == len(args) else None
        return None
