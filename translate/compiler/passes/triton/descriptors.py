"""Gives the loads of matrix kernels a second form, through a bulk-copy (TMA) descriptor.

Whether a descriptor is legal depends on the real tensor, and whether it is faster on the card. So `load_tile` has
both forms, and the launcher passes None for a descriptor that it does not use.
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
from translate.compiler.passes.triton.pointers import checks_unit_axis

_MAX_RANK = 5
_LAST_TWO = (-2, -1)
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
        # Shared memory is full of the next iteration's operands while a flattened loop ends this one.
        flattened = (loop for loop in walk.find(function.body, ir.For) if loop.is_flattened)
        endings = tuple(each for loop in flattened for each in loop.body if not isinstance(each, ir.For))
        self.in_endings = walk.find(endings, ir.Load)
        self.descriptors: dict[tuple[str, build.Shape], ir.Descriptor] = {}
        arrays = {parameter.name.id for parameter in function.parameters if isinstance(parameter.name.type, ir.Array)}
        self.scales = {each.name.id for each in function.parameters if "scales_as_bytes" in each.taken_through}
        # Bulk copies are not ordered with the kernel's own stores.
        self.arrays = arrays - walk.assigned(function.body) - written(program, function) if wanted else set()

    def statement(self, statement: ir.Stmt) -> list[ir.Stmt]:
        head = walk.rewrite(walk.header(statement), self._pass_on)
        statement = with_blocks(head, walk.blocks(statement))
        if not isinstance(statement, ir.Assign) or walk.ops(statement.value, *walk.LAZY_OPS):
            return [statement]
        loads = [(load, name) for load in walk.find(statement.value, ir.Load) if (name := self._for_load(load))]
        if len(loads) == 1 and not walk.ops(statement.value, "dot") and not static.is_static(statement.target):
            return [_swap(statement, loads[0][0], _load_tile(*loads[0]))]
        hoisted: list[ir.Stmt] = []
        for load, descriptor in loads:
            name = ir.Name(self.namer.fresh(f"{min(walk.roots(load.access.array)).lower()}_tile"), load.type)
            hoisted.append(ir.Assign(name, _load_tile(load, descriptor), location=statement.location))
            statement = _swap(statement, load, name)
        return [*hoisted, statement]

    def _descriptor(self, array: ir.Expr, block: build.Shape, unless: list[ir.Expr]) -> ir.Name | None:
        if not (isinstance(array, ir.Name) and array.id in self.arrays):
            return None
        if not all(known_at_launch(each, self.function) for each in (*block, *unless)):
            return None
        if array.id in self.scales and static.literal(block[-1]) is None:  # a tile's few scales are short of 16 bytes
            return None
        if (array.id, block) not in self.descriptors:
            suffix = "".join(size_word(size) for size in static.squeezed(block))
            name = self.namer.fresh(f"{array.id}_desc", f"{array.id}_desc_{suffix}".rstrip("_"))
            self.descriptors[array.id, block] = ir.Descriptor(name, array.id, block)
        known = self.descriptors[array.id, block]
        self.descriptors[array.id, block] = replace(known, unless=tuple(dict.fromkeys((*known.unless, *unless))))
        return ir.Name(known.name, ir.Handle())

    def _for_load(self, load: ir.Load) -> ir.Name | None:
        view = load.access
        if not (isinstance(view, ir.View) and 2 <= len(view.shape) <= _MAX_RANK) or load in self.in_endings:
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
        return self._descriptor(view.array, block, list(filter(None, map(_wide_flag, view.offsets))))

    def _pass_on(self, node: Any) -> Any:
        """Adds to a call the descriptors that its callee needs."""
        if not (isinstance(node, ir.Call) and isinstance(node.callee, ir.FunctionRef)):
            return node
        callee = self.program.function(node.callee.name)
        arguments = walk.arguments(node, callee)
        extra = []
        for need in self.needs.get(callee.name, ()):
            block = tuple(for_caller(size, node, callee) for size in need.block)
            unless = [for_caller(flag, node, callee) for flag in need.unless]
            extra.append(self._descriptor(arguments[need.array], block, unless) or static.NONE)
        return replace(node, args=(*node.args, *extra)) if extra else node


def _wide_flag(offset: ir.Expr) -> ir.Expr | None:
    """The flag that makes an offset int64 in the calls that need that. A descriptor takes 32 bits."""
    match static.resolve(dtypes.of(offset)):
        case ir.Op(name="select", args=(flag, dtypes.INT64, dtypes.INT32)):
            return flag
    return None


def _swap(statement: ir.Assign, old: ir.Expr, new: ir.Expr) -> ir.Assign:
    return walk.rewrite(statement, lambda node: new if node == old else node)


def _load_tile(load: ir.Load, descriptor: ir.Name) -> ir.Expr:
    view = load.access
    assert isinstance(view, ir.View)
    from_end = [axis - len(view.order) for axis in view.order]
    sizes = {axis: size for axis, size in zip(from_end, view.shape, strict=True) if not static.is_one(size)}
    axes = tuple(sizes if len(sizes) == 2 else sorted(sizes))  # the helper transposes only matrices
    guarded = [axis for box_axis, axis in enumerate(from_end) if _is_guarded(load, view, box_axis)]
    size = tuple(sizes[axis] for axis in axes)
    whole = sorted(from_end[box_axis] for box_axis in view.whole)
    checked = view.checked if guarded or len(whole) < len(sizes) else static.FALSE
    tile = build.op(
        "load_tile",
        (view.array, descriptor, static.pack(in_array_order(view, view.offsets)), static.pack(size)),
        ir.Tile(dtypes.of(load), size),
        axes=None if axes == _LAST_TWO else static.pack(map(static.const, axes)),
        guarded=static.pack(map(static.const, sorted(guarded))) if guarded else None,
        masked=None if static.literal(checked) is True else checked,
        whole=static.pack(map(static.const, whole)) if whole and checked != static.FALSE else None,
    )
    return build.reshape(build.permute(tile, [axes.index(axis) for axis in sizes]), build.shape_of(load))


def _is_guarded(load: ir.Load, view: ir.View, box_axis: int) -> bool:
    """Whether the axis needs more than a test of the tile's far end."""
    if static.is_one(view.shape[box_axis]):
        return checks_unit_axis(view, box_axis, padded=load.padding is not None)
    return box_axis in view.may_miss - view.non_negative
