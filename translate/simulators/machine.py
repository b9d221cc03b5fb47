"""Runs parsed SSA ops, block by block. A dialect supplies what each op does."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from translate.core import limits
from translate.core.failure import Failure
from translate.simulators import numbers
from translate.simulators.memory import Fault, Memory, Visitor
from translate.simulators.numbers import Tile
from translate.simulators.rounding import USUAL
from translate.simulators.ssa import Block, Op, Unreadable

Goal = tuple[str, int]  # something that ought to have run, such as ("store", line)
Grid = tuple[int, int, int]
MAX_STEPS = 3_000_000
_GRID_LIMITS = (2**31 - 1, 65535, 65535)
_COMPARISONS_KEPT = 16  # of each line


@dataclass
class Jump:
    """Ends a region. `kind` is the terminator's meaning: yield, continue, break, return, or a block's label."""

    kind: str
    values: Sequence[Tile] = ()


_FALLS_THROUGH = Jump("yield")


@dataclass
class Trace:
    """What a launch did."""

    reached: set[Goal] = field(default_factory=set)
    used_atomics: bool = False
    synchronised: bool = False  # blocks wait for each other, so their sharing of memory is no race
    met_unspecified: bool = False  # some lane held a value that the language leaves open
    met_open_padding: bool = False
    summed_halves: bool = False  # a sum rounded to 16 bits as it went, in an order that the language leaves open
    cut_operands: bool = False  # a product cut float32 to tfloat32
    met_step: bool = False  # a float32 went through an op whose result jumps
    met_bits_of_nan: bool = False
    narrowed: bool = False  # it cast a float to one of 16 bits or fewer
    met_directed_rounding: bool = False
    nearly_overflowed: bool = False  # in a matrix product, whose order of summation is open
    outcomes: dict[Op, int] = field(default_factory=dict)  # which ways each condition went, as bits
    steps: int = 0
    product_flops: int = 0
    compared: dict[int, list[tuple[Any, Any]]] = field(
        default_factory=dict
    )  # the first scalars that each line compared


Step = Callable[..., Any]  # called with the machine and the operands' values
Dialect = Mapping[str, Callable[[Op], Step]]


class _Instruction(NamedTuple):
    """An op with all that running it needs, since looking things up would cost more than most steps do."""

    op: Op
    step: Step
    fetch: Callable[[dict[str, Tile]], Sequence[Tile]]  # its operands, from all values
    line: int
    is_pure: bool


def _fetcher(names: list[str]) -> Callable[[dict[str, Tile]], Sequence[Tile]]:
    if len(names) > 1:
        return operator.itemgetter(*names)
    if not names:
        return lambda values: ()
    (name,) = names
    return lambda values: (values[name],)


class Program:
    """A kernel, with every op turned into a Python function once."""

    def __init__(self, entry: Op, dialect: Dialect) -> None:
        self.entry = entry
        self.goals: set[Goal] = set()
        self.literals: set[float] = set()  # the magnitudes of its constants in float32
        self.steps: dict[Op, tuple[Step, list[str]]] = {}
        self.skipping: dict[Op, tuple[Step, list[str]]] = {}  # cheaper steps, for a run whose results do not matter
        self.dropped: set[Op] = set()  # those that such a run leaves out
        self._code: dict[bool, dict[Block, list[_Instruction]]] = {}
        self.largest_tile = max((math.prod(kind.shape) for op in entry.walk() for kind in op.types), default=1)
        check_tile(self.largest_tile)
        for op in itertools.islice(entry.walk(), 1, None):
            if op.name not in dialect:
                raise Unreadable(f"the op `{op.name}` is not simulated")
            step = dialect[op.name](op)
            self.steps[op] = step, getattr(step, "operands", op.operands)
            self.goals |= getattr(step, "goals", set())
            self.literals |= getattr(step, "literals", set())

    def code(self, skips: bool) -> dict[Block, list[_Instruction]]:
        """Each block's instructions. If it `skips`, they have the cheaper steps."""
        if skips not in self._code:
            steps = self.steps | self.skipping if skips else self.steps

            def instruction(op: Op) -> _Instruction:
                step, operands = steps[op]
                return _Instruction(op, step, _fetcher(operands), op.line, getattr(step, "is_pure", False))

            dropped = self.dropped if skips else set()
            blocks = (block for op in self.entry.walk() for region in op.regions for block in region)
            self._code[skips] = {block: [instruction(op) for op in block.ops if op not in dropped] for block in blocks}
        return self._code[skips]


def check_tile(elements: int) -> None:
    if elements > limits.TILE_ELEMENTS:
        raise Failure("rejected", f"it has a tile of {elements} elements, and the limit is {limits.TILE_ELEMENTS}")


def tagged(step: Step, **notes: Any) -> Step:
    """Gives a step its `goals` or `literals`, other `operands` than its text lists, or a cheaper step `if_unread`."""
    vars(step).update(notes)
    return step


def pure(step: Step) -> Step:
    """Marks a step that need not run again on the same operands in one launch. Much is the same for every block."""
    return tagged(step, is_pure=True)


class Device:
    """What every simulator keeps while it runs a grid."""

    def __init__(self, memory: Memory, precise: bool = False, unspecified: int = 0) -> None:
        """`precise` computes in float64 throughout. `unspecified` is what open values read as."""
        self.memory, self.precise, self.unspecified = memory, precise, unspecified
        self.rounding = USUAL
        self.trace = Trace()
        self.who = Visitor()
        self.max_steps = MAX_STEPS
        self.grid: Grid = (1, 1, 1)
        self.block: Grid = (0, 0, 0)
        self.overtaken: set[int] = set()  # the addresses at which another block has got ahead of this one

    def run_blocks(self, grid: Grid, blocks: Iterable[Grid], run: Callable[[], object]) -> None:
        self.grid = grid
        with np.errstate(all="ignore"):
            for block in blocks:
                self.block = block
                self.who.block += 1
                self.who.phase += 1
                self.overtaken = set()
                try:
                    run()
                    if self.memory.race and not self.trace.synchronised:
                        raise self.memory.race
                except Fault as fault:
                    if fault.kind == "waits" and self.memory.contended:
                        continue  # the block is left waiting, and the others run
                    fault.line, fault.block = fault.line or self.who.line, self.block
                    raise

    def count_steps(self, steps: int) -> None:
        self.trace.steps += steps
        if self.trace.steps > self.max_steps:
            raise Fault("it runs on for too long to simulate", "steps")

    def round(self, value: Tile, element: str) -> Tile:
        result = value if self.precise or element == "f64" else numbers.rounded(value, element)
        return result if self.rounding is USUAL else self.rounding.of_result(value, result, element)

    def at_step(self, value: Tile, element: str) -> Tile:
        """The operand of an op whose result jumps, such as a cast to an integer."""
        if element != "f32":
            return value
        self.trace.met_step = True
        return self.rounding.leaned(value) if self.rounding.lean else value

    def cast_float(self, value: Tile, source: str, target: str) -> Tile:
        """From one float type to another."""
        if numbers.width(target) >= min(numbers.width(source), 32):
            return self.round(value, target)
        self.trace.narrowed = True
        value = self.at_step(value, source)
        return numbers.rounded(value, target) if self.rounding.keeps_casts else self.round(value, target)

    def as_bits(self, value: Tile, element: str) -> Tile:
        """The operand of a bitcast."""
        if numbers.is_float(element):
            self.trace.met_bits_of_nan |= bool(np.isnan(value).any())
        return self.at_step(value, element)

    def round_towards(self, value: Tile, element: str, direction: str) -> Tile:
        self.trace.met_directed_rounding = True
        if element == "f64" or (self.rounding.to_nearest and element != numbers.SCALE):
            return self.round(value, element)
        return numbers.rounded_towards(value, element, direction)

    def open_where(self, condition: Tile, value: Tile) -> Tile:
        """Marks lanes whose value the language does not define."""
        if not np.any(condition):
            return value
        self.trace.met_unspecified = True
        return np.where(condition, self.unspecified, value)

    def note_comparison(self, a: Tile, b: Tile) -> None:
        if np.size(a) == 1 == np.size(b):
            seen = self.trace.compared.setdefault(self.who.line, [])
            if len(seen) < _COMPARISONS_KEPT:
                seen.append((np.asarray(a).item(), np.asarray(b).item()))

    def reach(self, *goals: Goal) -> None:
        self.trace.reached.update(goals)


class Progress:
    """Notices that a trip of a loop has changed nothing, so that the block would go round until another one acts."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._changes = -1
        self._variables: Sequence[Tile] = ()

    def require(self, variables: Sequence[Tile]) -> None:
        """To be called before each trip, with all that the loop can change outside memory."""
        if self._changes == self._memory.changes and all(map(_is_same, variables, self._variables)):
            raise Fault("it waits for a value that no earlier block has written", "waits")
        self._changes, self._variables = self._memory.changes, variables


def _is_same(a: Tile, b: Tile) -> bool:
    return a is b or np.asarray(a).tobytes() == np.asarray(b).tobytes()


class Machine(Device):
    def __init__(self, program: Program, memory: Memory, precise: bool = False, unspecified: int = 0) -> None:
        super().__init__(memory, precise, unspecified)
        self.program = program
        self.values: dict[str, Tile] = {}
        self._code: dict[Block, list[_Instruction]] = {}
        self._latest: dict[Op, tuple[Sequence[Tile], Any]] = {}  # each pure op's operands and result
        self.poisons = False  # padding that the language leaves open reads as junk, and not as zero
        self.observer: Any = None  # told of each access's indices, by dialects that can see them

    def launch(self, grid: Grid, arguments: Mapping[str, Tile], blocks: Iterable[Grid]) -> Trace:
        def run() -> None:
            self.values = dict(arguments)
            self.region(self.program.entry.regions[0])

        self._code = self.program.code(skips=self.observer is not None)
        self.run_blocks(grid, blocks, run)
        return self.trace

    def region(self, blocks: list[Block], arguments: Sequence[Tile] = (), names: Sequence[str] = ()) -> Jump:
        """Runs a region until it jumps out. `names` take the arguments, where its first block does not list them."""
        block, values, latest, who = blocks[0], self.values, self._latest, self.who
        values.update(zip(names or block.arguments, arguments, strict=False))
        while True:
            self.count_steps(len(block.ops) + 1)
            jump = _FALLS_THROUGH
            for op, step, fetch, line, is_pure in self._code[block]:
                who.line = line or who.line
                operands = fetch(values)
                if not is_pure:
                    result = step(self, *operands)
                elif (known := latest.get(op)) and all(map(operator.is_, operands, known[0])):
                    result = known[1]
                else:
                    result = step(self, *operands)
                    latest[op] = operands, result
                if type(result) is Jump:
                    jump = result
                    break
                if type(result) is list:
                    values.update(zip(op.results, itertools.chain(result, itertools.repeat(None)), strict=False))
                elif op.results:
                    values[op.results[0]] = result
            if not jump.kind.startswith("^"):
                return jump
            block = next(other for other in blocks if other.label == jump.kind)
            values.update(zip(block.arguments, jump.values, strict=True))


def can_launch(grid: Grid) -> bool:
    return all(0 <= size <= limit for size, limit in zip(grid, _GRID_LIMITS, strict=True))


def all_blocks(grid: Grid) -> list[Grid]:
    return [(x, y, z) for z in range(grid[2]) for y in range(grid[1]) for x in range(grid[0])]


def sampled_blocks(grid: Grid, limit: int) -> list[Grid]:
    """Every block of a small grid; of a large one the first, the last and some between."""
    total = math.prod(grid)
    if total <= limit:
        return all_blocks(grid)
    between = np.random.default_rng(total).integers(0, total, max(limit - 2, 0))
    picks = sorted({0, total - 1, *map(int, between)})
    return [(n % grid[0], n // grid[0] % grid[1], n // (grid[0] * grid[1])) for n in picks]
