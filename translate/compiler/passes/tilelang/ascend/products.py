"""Gives products to the cube, which reads its operands from L1 and sums in L0C.

An operand that is only loaded goes straight to L1. A total stays in L0C while a loop does nothing else with it.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from translate.compiler.ir import buffers, build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.tilelang.ascend import steps
from translate.compiler.passes.tilelang.cleaning import whole_buffer
from translate.compiler.passes.tilelang.ops import widened


def use_cube(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, lambda function: _Products(function.body).result())


def _product_of(statement: ir.Stmt) -> ir.Op | None:
    return buffers.step_of(statement, *buffers.PRODUCTS)


def _flag(product: ir.Op, name: str) -> ir.Expr:
    return dict(product.options).get(name, static.FALSE)


def _clearing(buffer: ir.Expr, block: list[ir.Stmt]) -> int | None:
    """The place of the block's last statement on the buffer, if that sets it to zero."""
    last = next((at for at in reversed(range(len(block))) if buffer in walk.walk(block[at])), None)
    match None if last is None else block[last]:
        case buffers.Parallel(body=(ir.Assign(target, ir.Op("full", (_, ir.Const(value), _))),)) as loop:
            return last if whole_buffer(target, loop) == buffer and repr(value) in ("0", "0.0") else None
    return None


@dataclass(frozen=True)
class _Form:
    """What happens to an operand on its way to L1."""

    transpose: ir.Expr
    tf32: ir.Expr

    def options(self) -> dict[str, Any]:
        flags = {name: static.resolve(flag) for name, flag in vars(self).items()}
        return {name: flag.value if isinstance(flag, ir.Const) else flag for name, flag in flags.items()}


class _Products:
    def __init__(self, body: ir.Block) -> None:
        self.body = body
        self.names = steps.Names("cube")
        self.allocations: list[ir.Stmt] = []
        self.operands: dict[tuple[ir.Name, _Form], ir.Name] = {}  # in L1
        self.writers: Counter[str] = Counter()
        for statement in walk.statements(body):
            self.writers.update(buffers.writes((walk.header(statement),)))

    def result(self) -> ir.Block:
        body = self._with_operands(self._block(self.body))
        return (*self.allocations, *body)

    def _block(self, block: ir.Block) -> ir.Block:
        result: list[ir.Stmt] = []
        for statement in block:
            if product := _product_of(statement):
                sums = self._sums_for(product.args[2], widened(dtypes.of(product.args[2])))
                unload = self._unload(sums, product.args[2], result)
                result += steps.in_place_of(statement, *self._multiply(product, sums, static.TRUE), *unload)
            elif isinstance(statement, ir.For) and not static.is_static(statement.counter):
                self._loop(statement, result)
            else:
                result.append(walk.map_blocks(statement, self._block))
        return tuple(result)

    def _loop(self, loop: ir.For, result: list[ir.Stmt]) -> None:
        """It counts from 0."""
        updates = Counter(product.args[2] for each in loop.body if (product := _product_of(each)))
        mentions = walk.mentions(loop)
        kept = [total for total, count in updates.items() if mentions[getattr(total, "id", "")] == count]
        # A narrower total is rounded in each turn, so its sums have to start from the same value.
        kept = [
            each for each in kept if dtypes.always(dtypes.of(each), "float32") or _clearing(each, result) is not None
        ]
        sums = {total: self._sums_for(total, dtypes.of(total)) for total in kept}
        starts = dict.fromkeys(kept, build.elementwise("eq", loop.counter, static.ZERO))
        body: list[ir.Stmt] = []
        for statement in loop.body:
            product = _product_of(statement)
            if product and (total := product.args[2]) in sums:
                body += steps.in_place_of(statement, *self._multiply(product, sums[total], starts.pop(total, None)))
            else:
                body.append(statement)
        unloads = [each for total in kept for each in self._unload(sums[total], total, result, loop.stop)]
        after = [replace(each, location=loop.location) for each in unloads]
        result += [replace(loop, body=self._block(tuple(body))), *after]

    def _sums_for(self, total: ir.Expr, dtype: ir.Expr) -> ir.Name:
        sums = self.names.like(total, "_l0c", dtype)
        self.allocations.append(steps.allocation(sums, place="l0c"))
        return sums

    def _unload(
        self, sums: ir.Name, total: ir.Expr, before: list[ir.Stmt], turns: ir.Expr | None = None
    ) -> list[ir.Stmt]:
        """Adds the sums to the total. If that was just cleared, they replace it, and the clearing leaves `before`."""
        if (last := _clearing(total, before)) is not None:
            clearing = before[last]
            before[last : last + 1] = [ir.Comment(clearing.comment)] if clearing.comment else []
            return [buffers.step("move_product", sums, total, turns=turns)]
        term = self.names.like(total, "_term", widened(dtypes.of(total)))
        added = build.cast(build.elementwise("add", steps.element(total), steps.element(term)), dtypes.of(total))
        return [buffers.step("move_product", sums, term, turns=turns), steps.for_each(total, added, augmented=True)]

    def _multiply(self, product: ir.Op, sums: ir.Name, starts: ir.Expr | None) -> list[ir.Stmt]:
        """The cube takes both operands with the summed axis last."""
        moves: list[ir.Stmt] = []
        rounds = static.FALSE if product.option("truncates") else _flag(product, "tf32")
        left = self._in_l1(product.args[0], _Form(_flag(product, "transpose_A"), rounds), moves)
        right = self._in_l1(product.args[1], _Form(build.negate(_flag(product, "transpose_B")), rounds), moves)
        return [*moves, buffers.step("cube_product", left, right, sums, clear_accum=starts)]

    def _in_l1(self, operand: ir.Expr, form: _Form, moves: list[ir.Stmt]) -> ir.Expr:
        """A buffer that is written in several places is moved here, and any other where it is written."""
        if isinstance(operand, ir.Op):  # a flag's choice
            test, *sides = operand.args
            branches: list[list[ir.Stmt]] = [[], []]
            chosen = [self._in_l1(side, form, branch) for side, branch in zip(sides, branches, strict=True)]
            moves += [ir.If(test, *map(tuple, branches))] if any(branches) else []
            return replace(operand, args=(test, *chosen))
        assert isinstance(operand, ir.Name)
        if (operand, form) not in self.operands:
            copy = self.operands[operand, form] = self.names.like(operand, "_l1")
            self.allocations.append(steps.allocation(copy, place="l1", transpose=form.options()["transpose"]))
        copy = self.operands[operand, form]
        if self.writers[operand.id] != 1:
            moves.append(buffers.step("move_operand", operand, copy, **form.options()))
        return copy

    def _with_operands(self, block: ir.Block) -> ir.Block:
        """Follows the only writer of an operand with its way to L1. A load that nothing else needs is dropped later."""
        result: list[ir.Stmt] = []
        for statement in block:
            if walk.blocks(statement) and not isinstance(statement, buffers.Parallel):
                result.append(walk.map_blocks(statement, self._with_operands))
            else:
                result += [statement, *self._moves_after(statement)]
        return tuple(result)

    def _moves_after(self, statement: ir.Stmt) -> list[ir.Stmt]:
        written = buffers.writes((statement,))
        load = buffers.step_of(statement, "dma_load")
        moves: list[ir.Stmt] = []
        for (operand, form), copy in self.operands.items():
            if operand.id in written and self.writers[operand.id] == 1:
                move = buffers.step("move_operand", operand, copy, **form.options())
                if load:
                    move = buffers.step("load_operand", load.args[0], copy, **form.options(), **dict(load.options))
                moves.append(replace(move, location=statement.location))
        return moves
