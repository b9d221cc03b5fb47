"""TTIR as a source: what its author may count on, what they promise the compiler, and what cases have to reach."""

import re
from typing import Any

import numpy as np

from translate.simulators.arithmetic import float_step
from translate.simulators.machine import Goal, Machine, Step, Trace, tagged
from translate.simulators.memory import Fault
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Op
from translate.simulators.triton import TritonProgram

_HELD, _FAILED = 1, 2
_SAYS_LITTLE = re.compile("constant|splat|broadcast|yield|[sui]i$|addptr|expand|range")
_DIVISOR = re.compile(r"tt\.divisibility = dense<(\d+)>")


class SourceProgram(TritonProgram):
    def __init__(self, text: str, file: str, flushes_exp2: bool = False) -> None:
        """On NVIDIA's cards tl.exp2 flushes float32's subnormals, unless the launch says otherwise."""
        super().__init__(text, file)
        ops = list(self.steps)
        self.grid_axes = _axes(ops, "tt.get_program_id")
        self.is_persistent = bool(_axes(ops, "tt.get_num_programs"))
        self.used = {name for op in ops for name in op.operands}
        self.marks = {(op.line, op.name) for op in ops if not _SAYS_LITTLE.search(op.name)}  # tell its variants apart
        for op in ops:
            step, operands = self.steps[op]
            if op.name == "llvm.intr.assume":
                step, operands = _require, op.operands
            elif op.name == "math.exp2" and op.types[-1].element == "f32":
                step = float_step(np.exp2, "f32", "", flushes_exp2)
            elif op.name in ("arith.cmpi", "arith.cmpf") or (op.name == "arith.andi" and op.types[-1].element == "i1"):
                step = _watched(op, step)
            elif op.name == "tt.reduce" and _picks_blindly(op):
                step = _open_on_nan(op, step)
            if op.name != "arith.constant" and re.search(r"tt\.(divisibility|contiguity|constancy)", op.text):
                step = _with_promise(op, step)
            self.steps[op] = step, operands
        self.goals |= {("mask edge", op.line) for op in ops if _is_bound(op) and op.line}


def edges_met(trace: Trace) -> set[Goal]:
    """A line's edge is met once each of its comparisons has gone both ways. It is tried once they have run."""
    bounds = {op: outcomes for op, outcomes in trace.outcomes.items() if _is_bound(op)}
    tried = {op.line for op in bounds}
    one_sided = {op.line for op, outcomes in bounds.items() if outcomes != _HELD | _FAILED}
    return {("ragged", line) for line in tried} | {("mask edge", line) for line in tried - one_sided}


def progress(trace: Trace) -> int:
    """How many ways the conditions went. One that joins others counts for more if it held, which is harder."""
    return sum(ways.bit_count() + 2 * (op.name == "arith.andi" and ways & _HELD) for op, ways in trace.outcomes.items())


def _axes(ops: list[Op], name: str) -> list[int]:
    return sorted({"xyz".index(op.attribute(r"^ (\w)")) for op in ops if op.name == name})


def _is_bound(op: Op) -> bool:
    return op.name == "arith.cmpi" and op.attribute(r"^ (\w+),") not in ("eq", "ne")


def _like(step: Step, wrapper: Step) -> Step:
    return tagged(wrapper, is_pure=getattr(step, "is_pure", False))


def _require(machine: Machine, condition: Tile, complaint: str = "an assumption does not hold") -> None:
    if not np.all(condition) and not machine.memory.lenient:
        raise Fault(complaint, "promise")


def _watched(op: Op, compare: Step) -> Step:
    compares = op.name != "arith.andi"

    def step(machine: Machine, a: Tile, b: Tile) -> Tile:
        result = compare(machine, a, b)
        if compares:
            machine.note_comparison(a, b)
        outcomes = machine.trace.outcomes
        if outcomes.get(op) != _HELD | _FAILED:
            outcomes[op] = outcomes.get(op, 0) | _HELD * bool(result.any()) | _FAILED * (not result.all())
        return result

    return _like(compare, step)


def _picks_blindly(op: Op) -> bool:
    """Whether a reduction picks among several tiles by comparing floats, and never asks which are NaN."""
    relations = {each.attribute(r"^ (\w+),") for each in op.walk() if each.name == "arith.cmpf"}
    return len(op.results) > 1 and bool(relations) and not relations & {"une", "uno", "ord"}


def _open_on_nan(op: Op, reduce: Step) -> Step:
    """As in `tl.argmax`, where the place of a NaN decides the result only by the order of the reduction."""
    axis = int(op.attribute(r"axis = (\d+)"))

    def step(machine: Machine, *tiles: Tile) -> Any:
        has_nan = np.any([np.isnan(tile).any(axis) for tile in tiles], 0)
        return [machine.open_where(has_nan, each) for each in reduce(machine, *tiles)]

    return step


def _with_promise(op: Op, compute: Step) -> Step:
    """For a value under `tl.multiple_of` or its like."""
    divisor = _DIVISOR.search(op.text)

    def step(machine: Machine, *operands: Tile) -> Any:
        result = compute(machine, *operands)
        if type(result) is list or np.ndim(result):
            # Kernels often make such a promise of lanes that a mask drops. A GPU may then differ from the language.
            machine.trace.met_open_padding = True
        elif divisor and isinstance(result, np.integer | np.ndarray) and result % int(divisor[1]):
            _require(machine, False, f"a value that is promised to be a multiple of {divisor[1]} is not")
        return result

    return _like(compute, step)
