"""Branches, loops and calls. Inside a combining function they work on whole tiles at once."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from translate.simulators import arithmetic as common
from translate.simulators import numbers, ssa
from translate.simulators.arithmetic import Builder
from translate.simulators.machine import Jump, Machine, Progress, Step, tagged
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Block, Op

_YIELDS = ("scf.yield", "scf.condition", "tt.reduce.return", "tt.scan.return", "tt.map_elementwise.return")


def parameters_of(function: Op) -> list[tuple[str, str]]:
    """Each one's name, and the text from its type on."""
    return [part.partition(": ")[::2] for part in re.split(r"[(,] ?(?=%)", function.text)[1:]]


def ops_for(functions: Sequence[Op]) -> dict[str, Builder]:
    by_name = {_symbol(function): function for function in functions}
    regions = (region for function in functions for op in function.walk() for region in op.regions)
    homes = {block.ops[-1]: region for region in regions for block in region if block.ops}
    return {
        "scf.if": common.branch,
        "scf.for": _for,
        "scf.while": _while,
        **dict.fromkeys(("cf.br", "cf.cond_br"), lambda op: _go_to(op, homes[op])),
        **dict.fromkeys(_YIELDS, common.jump("yield")),
        "tt.return": common.jump("return"),
        "tt.call": lambda op: _call(op, by_name),
        "tt.map_elementwise": _map,
    }


def _symbol(op: Op) -> str:
    return op.attribute(r'@("[^"]*"|[^(]*)\(')


def _for(op: Op) -> Step:
    return common.counted_loop(op, op.operands[0], op.operands[1:4], op.carried[1:])


def _while(op: Op) -> Step:
    names = [name for name, _ in op.carried]

    def step(machine: Machine, *values: Tile) -> list[Tile]:
        progress = Progress(machine.memory)
        while (passed := machine.region(op.regions[0], values, names).values)[0]:
            machine.reach(("loop", op.line))
            values = tuple(machine.region(op.regions[1], passed[1:]).values)
            progress.require(values)
        return list(passed[1:])

    return tagged(step, goals={("loop", op.line)}, operands=[first for _, first in op.carried])


def _go_to(op: Op, region: list[Block]) -> Step:
    targets = [(label, ssa.values_in(values)) for label, values in re.findall(r"(\^\w+)(\([^)]*\))?", op.text)]
    goals = [(name, op.line) for name in ("true branch", "false branch")] if len(targets) > 1 else []

    def jump(machine: Machine, branch: int) -> Jump:
        machine.reach(*goals[branch : branch + 1])
        return Jump(targets[branch][0], [machine.values[name] for name in targets[branch][1]])

    def to_the_end(machine: Machine, start: Jump) -> Jump:
        first = next(block for block in region if block.label == start.kind)
        return machine.region([first, *region], start.values)

    def step(machine: Machine, condition: Tile = True) -> Jump:
        if not np.ndim(condition):
            return jump(machine, 0 if condition else 1)
        starts = [jump(machine, branch) for branch in range(2)]
        then, other = (to_the_end(machine, start) for start in starts)
        return Jump(then.kind, [np.where(condition, a, b) for a, b in zip(then.values, other.values, strict=True)])

    return tagged(step, goals=set(goals), operands=op.operands[: len(targets) - 1])


def _call(op: Op, functions: Mapping[str, Op]) -> Step:
    callee = functions[_symbol(op)]
    names = [name for name, _ in parameters_of(callee)]

    def step(machine: Machine, *args: Tile) -> list[Tile]:
        of_caller = machine.values
        machine.values = {}
        results = machine.region(callee.regions[0], args, names).values
        machine.values = of_caller
        return list(results)

    return step


def _map(op: Op) -> Step:
    """A function of scalars, on every element. It takes `pack` neighbours of each operand at a time."""
    pack = int(op.attribute(r"pack = (\d+)"))
    shape = op.types[-1].shape
    has_loops = any(each.name in ("scf.for", "scf.while", "tt.call") for each in op.walk())

    def step(machine: Machine, *tiles: Tile) -> list[Tile]:
        columns = [column for tile in tiles for column in np.reshape(tile, (-1, pack)).T]
        if has_loops:  # each element makes its own number of trips
            rows = [machine.region(op.regions[0], row).values for row in zip(*columns, strict=True)]
            results = [np.array(column) for column in zip(*rows, strict=True)]
        else:
            results = [numbers.spread(each, columns[0].shape) for each in machine.region(op.regions[0], columns).values]
        return [np.stack(results[first : first + pack], -1).reshape(shape) for first in range(0, len(results), pack)]

    return step
