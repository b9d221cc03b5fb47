"""Gives the loads of matrix kernels a second form, through a bulk-copy (TMA) descriptor.

Whether a descriptor is legal depends on the real tensor, and whether it is faster on the card. So the kernel keeps both
forms, and the launcher passes None for a descriptor that it does not use.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer, size_word
from translate.compiler.ir.schedule import TIMED, Choice, Context
from translate.compiler.passes.boxes import in_array_order, quotient
from translate.compiler.passes.launch import for_caller, known_at_launch, written
from translate.compiler.passes.statements import with_blocks

_MAX_RANK = 5
TMA = Choice("tma", (TIMED, False), default=TIMED)


def use_descriptors(program: ir.Program, context: Context) -> ir.Program:
    if not context.card.is_nvidia:
        return program
    with_dot: set[str] = set()
    for kernel in program.kernels:
        if kernel.launch and kernel.launch.dot and context.choose(TMA, kernel.name) == TIMED:
            with_dot |= {function.name for function in walk.reachable(program, kernel)}
    needs: dict[str, list[ir.Descriptor]] = {}
    result = []
    for function in program.functions:
        if function.name in with_dot or walk.find(function.body, ir.Call):
            planner = _Planner(program, function, needs, function.name in with_dot)
            function = replace(function, body=walk.map_statements(function.body, planner.statement))
            needs[function.name] = list(planner.descriptors.values())
            function = walk.with_parameters(function, [ir.Name(d.name, ir.Handle()) for d in needs[function.name]])
            if function.launch:
                function = replace(function, launch=replace(function.launch, descriptors=tuple(needs[function.name])))
        result.append(function)
    return ir.Program(tuple(result))


class _Planner:
    def __init__(
        self, program: ir.Program, function: ir.Function, needs: dict[str, list[ir.Descriptor]], wanted: bool
    ) -> None:
        self.program = program
        self.function = function
        self.needs = needs
        self.namer = Namer.of(function)
        self.descriptors: dict[tuple[str, build.Shape], ir.Descriptor] = {}
        arrays = {parameter.name.id for parameter in function.parameters if isinstance(parameter.name.type, ir.Array)}
        # Bulk copies are not ordered with the kernel's own stores.
        self.arrays = arrays - walk.assigned(function.body) - written(program, function) if wanted else set()

    def statement(self, statement: ir.Stmt) -> list[ir.Stmt]:
        head = walk.rewrite(walk.header(statement), self._pass_on)
        statement = with_blocks(head, walk.blocks(statement))
        if not isinstance(statement, ir.Assign) or walk.ops(statement.value, *walk.LAZY_OPS):
            return [statement]
        loads = [(load, name) for load in walk.find(statement.value, ir.Load) if (name := self._for_load(load))]
        if len(loads) == 1 and not walk.ops(statement.value, "dot") and not static.is_static(statement.target):
            return [_both_forms(statement, *loads[0])]
        hoisted: list[ir.Stmt] = []
        for load, descriptor in loads:
            name = ir.Name(self.namer.fresh(f"{min(walk.roots(load.access.array)).lower()}_tile"), load.type)
            hoisted.append(_both_forms(ir.Assign(name, load, location=statement.location), load, descriptor))
            statement = _swap(statement, load, name)
        return [*hoisted, statement]

    def _descriptor(self, array: ir.Expr, block: build.Shape) -> ir.Name | None:
        if not (isinstance(array, ir.Name) and array.id in self.arrays):
            return None
        if not all(known_at_launch(size, self.function) for size in block):
            return None
        if (array.id, block) not in self.descriptors:
            suffix = "".join(size_word(size) for size in static.squeezed(block))
            name = self.namer.fresh(f"{array.id}_desc", f"{array.id}_desc_{suffix}".rstrip("_"))
            self.descriptors[array.id, block] = ir.Descriptor(name, array.id, block)
        return ir.Name(self.descriptors[array.id, block].name, ir.Handle())

    def _for_load(self, load: ir.Load) -> ir.Name | None:
        view = load.access
        if not (isinstance(view, ir.View) and 2 <= len(view.shape) <= _MAX_RANK):
            return None
        # A row of the box has to start on 16 bytes. The launcher sees to it that its length is a multiple of that.
        row_start = in_array_order(view, view.offsets)[-1]
        row_length = in_array_order(view, view.shape)[-1]
        if not (view.aligned or quotient(row_start, row_length)):
            return None
        block = tuple(static.resolve(size) for size in in_array_order(view, view.shape))
        pads_with_zero = load.padding is None or repr(static.literal(load.padding)) in ("0", "0.0")
        has_small_offsets = getattr(view.array.type, "index_dtype", "") == "int32"
        if len(static.squeezed(block)) < 2 or static.is_one(block[-1]) or not pads_with_zero or not has_small_offsets:
            return None
        return self._descriptor(view.array, block)

    def _pass_on(self, node: Any) -> Any:
        """Adds to a call the descriptors that its callee needs."""
        if not (isinstance(node, ir.Call) and isinstance(node.callee, ir.FunctionRef)):
            return node
        callee = self.program.function(node.callee.name)
        arguments = walk.arguments(node, callee)
        extra = []
        for need in self.needs.get(callee.name, ()):
            block = tuple(for_caller(size, node, callee) for size in need.block)
            extra.append(self._descriptor(arguments[need.array], block) or static.NONE)
        return replace(node, args=(*node.args, *extra)) if extra else node


def _chosen_width(offset: ir.Expr) -> ir.Expr | None:
    """An offset's dtype, if that is int64 only in the calls whose offsets need it."""
    dtype = dtypes.of(offset)
    is_chosen = isinstance(dtype, ir.Name) and dtype.definition and dtypes.choices(dtype) == {"int32", "int64"}
    return dtype if is_chosen else None


def _as_int32(offset: ir.Expr) -> ir.Expr:
    if static.is_static(offset) or dtypes.always(dtypes.of(offset), "int32") or _chosen_width(offset):
        return offset
    return build.op("scalar_cast", (offset, dtypes.INT32), ir.Tile(dtypes.INT32))


def _swap(statement: ir.Assign, old: ir.Expr, new: ir.Expr) -> ir.Assign:
    return walk.rewrite(statement, lambda node: new if node == old else node)


def _both_forms(statement: ir.Assign, load: ir.Load, descriptor: ir.Name) -> ir.Stmt:
    view = load.access
    assert isinstance(view, ir.View)
    offsets = build.op("list", map(_as_int32, in_array_order(view, view.offsets)), ir.Handle())
    block = in_array_order(view, view.shape)
    value: ir.Expr = build.op("descriptor_load", (descriptor, offsets), ir.Tile(dtypes.of(load), block))
    kept = [axis for axis, size in zip(view.order, view.shape, strict=True) if not static.is_one(size)]
    if kept != sorted(kept):
        value = build.permute(build.reshape(value, static.squeezed(block)), [sorted(kept).index(axis) for axis in kept])
        if isinstance(value, ir.Op) and len(kept) == 2:
            value = build.op("transpose", value.args[:1], value.type)
    bulk = _swap(statement, load, build.reshape(value, build.shape_of(load)))
    is_there = build.negate(build.op("is_none", (descriptor,), ir.Number("bool")))
    for dtype in dict.fromkeys(filter(None, map(_chosen_width, view.offsets))):  # a descriptor takes 32 bits
        is_there = build.elementwise("logical_and", is_there, static.integer("eq", dtype, dtypes.INT32))
    return ir.If(is_there, (bulk,), (replace(statement, comment=""),), location=statement.location)
