"""Runs TTIR, and notes how large each op's integers get. That shows where 32 bits would not do, and where they wrap."""

import functools
from collections.abc import Callable

import numpy as np

from translate.simulators import numbers
from translate.simulators.machine import Machine, Program, Step, tagged
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Op

_Exact = Callable[..., Tile]  # an op's value before it wraps, from its result and its operands
_ARITHMETIC: dict[str, Callable[[Tile, Tile], Tile]] = {
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.shli": lambda a, b: a << np.clip(b, 0, 63),
}
_APART = 2**48  # arrays in open memory start at multiples of this


class MeasuredProgram(Program):
    """Another program, with its ops watched. A pointer counts as its offset, in elements."""

    def __init__(self, program: Program) -> None:
        self.largest: dict[Op, int] = {}  # since the caller last replaced it
        self._original = program.steps
        super().__init__(program.entry, dict.fromkeys((op.name for op in program.steps), self._watched))

    def _watched(self, op: Op) -> Step:
        step, operands = self._original[op]
        exact = _exact_value(op)

        def watched(machine: Machine, *args: Tile) -> Tile:
            result = step(machine, *args)
            assert exact
            self.largest[op] = max(self.largest.get(op, 0), int(np.abs(exact(result, *args)).max()))
            return result

        is_pure = getattr(step, "is_pure", False)
        return tagged(watched if exact else functools.partial(step), operands=operands, is_pure=is_pure)


def is_wide(op: Op) -> bool:
    """Whether it computes an address, or in 64 bits."""
    return op.name == "tt.addptr" or (op.name in _ARITHMETIC and op.types[-1].element == "i64")


def products_and_sums(program: Program) -> set[Op]:
    """The products in 64 bits, and the ops that add to a pointer which has been moved already."""
    moved: set[str] = set()
    found = set()
    for op in program.steps:
        has_moved = bool(op.operands) and op.operands[0] in moved
        if is_wide(op) and (op.name == "arith.muli" or has_moved):
            found.add(op)
        if op.name == "tt.addptr" or (has_moved and op.name in ("tt.splat", "tt.broadcast", "tt.expand_dims")):
            moved.update(op.results)
    return found


def _exact_value(op: Op) -> _Exact | None:
    if op.name in _ARITHMETIC and op.types[-1].element in ("i32", "i64"):
        return lambda result, a, b: _ARITHMETIC[op.name](a, b)
    if op.name == "arith.trunci" and op.types[-1].element == "i32":
        return lambda result, value: value
    if op.name == "tt.load" and op.types[0].pointee == "i32":
        return lambda result, *operands: result
    if op.name == "tt.addptr":
        size = numbers.storage(op.types[0].pointee).itemsize
        return lambda result, *operands: ((result + _APART // 2) % _APART - _APART // 2) // size
    return None
