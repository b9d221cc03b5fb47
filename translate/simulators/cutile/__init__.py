"""Runs the Tile IR that cuTile's own front end makes of a kernel, as `tileirdisasm` prints it."""

import functools
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from translate.simulators import arithmetic as common
from translate.simulators import narrow, numbers, ssa
from translate.simulators.arithmetic import Builder, of_floats, of_integers
from translate.simulators.cutile import memory
from translate.simulators.machine import Machine, Program, Progress, Step, pure, tagged
from translate.simulators.memory import Fault
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Op

_RELATIONS = {"equal": "eq", "not_equal": "ne", "less_than": "lt", "greater_than": "gt"}
_RELATIONS |= {"less_than_or_equal": "le", "greater_than_or_equal": "ge"}
_COSTLY = ("reduce", "scan", "mmaf", "mmaf_scaled", "ftof", "fma", *common.FLOAT_FUNCTIONS)


class TileProgram(Program):
    @ssa.reading()
    def __init__(self, text: str, file: str, strides: dict[int, tuple[str, int]]) -> None:
        """`strides` gives the array and axis for each position in the kernel's flat arguments that holds a stride."""
        entry = next((op for op in ssa.parse(text, file).walk() if op.name == "entry"), None)
        if entry is None:
            raise ssa.Unreadable("there is no kernel in the Tile IR")
        self.parameters = re.findall(r"(%[\w.$\-]+): tile<([\w<>]+)>", entry.text)
        _mark_hoisted(entry)
        pointers = memory.PointerOps(entry, {self.parameters[at][0]: axis for at, axis in strides.items()})
        pointer_ops = {
            "load_ptr_tko": pointers.load,
            "store_ptr_tko": pointers.store,
            "atomic_rmw_tko": pointers.atomic,
            "atomic_cas_tko": pointers.atomic,
        }
        super().__init__(entry, _DIALECT | pointer_ops)
        self._cheapen()
        used = {name for op in entry.walk() for name in op.operands}
        ids = [op.results for op in entry.walk() if op.name == "get_tile_block_id"]
        self.grid_axes = [axis for axis in range(3) if any(results[axis] in used for results in ids)]
        self.is_persistent = any(op.name == "get_num_tile_blocks" for op in entry.walk())

    def _cheapen(self) -> None:
        """Where no float can steer an access, a run that only looks for the accesses need not compute floats."""
        scalar_tests = (op for op in self.steps if op.name == "cmpf" and math.prod(op.types[0].shape) == 1)
        in_combiners = {inner for op in self.steps if op.name in ("reduce", "scan") for inner in op.walk()}
        if set(scalar_tests) - in_combiners or any(op.name == "ftoi" for op in self.steps):
            return
        for op in self.steps:
            is_costly = op.name in _COSTLY or op.name.endswith("f")
            if is_costly and op.name != "if" and len(op.results) == 1 and numbers.is_float(op.types[-1].element):
                self.skipping[op] = functools.partial(_known, np.ones(_result_shape(op))), []
        self._drop_unread()

    def _drop_unread(self) -> None:
        """Nor need it work out what only those floats were made of."""
        read: set[str] = set()
        for op, (step, operands) in reversed((self.steps | self.skipping).items()):
            is_pure = op in self.skipping or getattr(step, "is_pure", False)
            if is_pure and read.isdisjoint(op.results):
                self.dropped.add(op)
                continue
            if hasattr(step, "if_unread") and op.results[0] not in read:
                self.skipping[op] = step.if_unread, operands
            read.update(operands)

    def bind(self, values: Sequence[int | float]) -> dict[str, Tile]:
        return {
            name: numbers.rounded(value, element) if numbers.is_float(element) else np.int64(value)
            for (name, element), value in zip(self.parameters, values, strict=True)
        }


def _result_shape(op: Op) -> tuple[int, ...]:
    """A scaled product lists only its operands' types, of which the accumulator's is the third."""
    return op.types[2 if op.name == "mmaf_scaled" else -1].shape


def _known(value: Tile, machine: Machine) -> Tile:
    return value


def _mark_hoisted(entry: Op) -> None:
    """A helper with an early `return` becomes a loop that runs once, and cuTile moves its loads out of that loop."""
    blocks = (block for op in entry.walk() for region in op.regions for block in region)
    for block in blocks:
        for position, loop in enumerate(block.ops):
            if loop.name != "loop":
                continue
            inside = loop.regions[0][0].ops
            guard = next((op.line for op in inside if op.name == "if"), 0)
            if inside[-1].name == "break" and guard:
                last = max(op.line for op in inside)
                for op in block.ops[:position]:
                    op.is_hoisted |= guard < op.line <= last


def _is_signed(op: Op) -> bool:
    return "unsigned" not in op.text


def _for(op: Op) -> Step:
    return common.counted_loop(op, op.operands[0], op.operands[1:4], op.carried)


def _loop(op: Op) -> Step:
    names = [name for name, _ in op.carried]
    goals = {("retry", poll.line) for poll in _polls(op)}

    def step(machine: Machine, *values: Tile) -> Any:
        progress = Progress(machine.memory)
        while (end := machine.region(op.regions[0], values, names)).kind not in ("break", "return"):
            values = tuple(end.values)
            machine.reach(*goals)
            progress.require(values)
        return list(end.values) if end.kind == "break" else end

    return tagged(step, goals=goals, operands=[first for _, first in op.carried])


def _polls(loop: Op) -> list[Op]:
    """The accesses by which a loop that can go round looks at one element that other blocks write."""
    own = list(_outside_inner_loops(loop))
    if not any(op.name == "continue" for op in own) and loop.regions[0][0].ops[-1].name == "break":
        return []
    used = {name for op in own for name in op.operands}
    shared = (op for op in own if op.name.startswith("atomic_") or re.search(" (acquire|relaxed) ", op.text))
    read = (op for op in shared if op.line and len(op.results) > 1 and op.results[0] in used)
    return [op for op in read if all(math.prod(kind.shape) == 1 for kind in op.types)]


def _outside_inner_loops(outer: Op) -> Iterator[Op]:
    for op in (op for region in outer.regions for block in region for op in block.ops):
        yield op
        if op.name not in ("loop", "for"):
            yield from _outside_inner_loops(op)


def _interleaved(left: Sequence[Tile], right: Sequence[Tile]) -> list[Tile]:
    return list(itertools.chain.from_iterable(zip(left, right, strict=True)))


def _window(machine: Machine, whole: Tile, indices: Sequence[Tile], shape: Sequence[int]) -> tuple[slice, ...]:
    counts = [size // part for size, part in zip(np.shape(whole), shape, strict=True)]
    if not all(0 <= index < count for index, count in zip(indices, counts, strict=True)) and not machine.memory.lenient:
        raise Fault("a sub-tile's index is out of range")
    starts = [int(index) % count * part for index, count, part in zip(indices, counts, shape, strict=True)]
    return tuple(slice(start, start + part) for start, part in zip(starts, shape, strict=True))


def _extract(op: Op) -> Step:
    shape = op.types[-1].shape
    return lambda machine, whole, *indices: np.asarray(whole)[_window(machine, whole, indices, shape)]


def _insert(op: Op) -> Step:
    def step(machine: Machine, part: Tile, whole: Tile, *indices: Tile) -> Tile:
        result = np.array(whole)
        result[_window(machine, whole, indices, np.shape(part))] = part
        return result

    return step


def _assume(op: Op) -> Step:
    divisor = int(op.attribute(r"div_by<(\d+)>", "1"))
    is_integer = "ptr" not in op.text

    def step(machine: Machine, value: Tile) -> Tile:
        if divisor > 1 and is_integer and np.any(value % divisor) and not machine.memory.lenient:
            raise Fault(f"a value that is assumed to be a multiple of {divisor} is not")
        return value

    return pure(step)


def _mma(op: Op) -> Step:
    element = op.types[-1].element
    signs = re.findall(r"\b(?:un)?signed\b", op.text) or ["signed"] * 2

    def step(machine: Machine, a: Tile, b: Tile, total: Tile) -> Tile:
        a, b = (
            value if sign == "signed" else numbers.unsigned(value, 8) for value, sign in zip((a, b), signs, strict=True)
        )
        return common.matmul(machine, a, b, total, element)

    return step


def _scaled_mma(op: Op) -> Step:
    def step(machine: Machine, a: Tile, b: Tile, total: Tile, a_scales: Tile, b_scales: Tile) -> Tile:
        return common.matmul(machine, narrow.scaled(a, a_scales, -1), narrow.scaled(b, b_scales, -2), total, "f32")

    return step


def _multiply_add(op: Op) -> Step:
    """Rounds twice, as the source is written. Which products get fused is up to each compiler."""
    element = op.types[0].element
    if common.direction_of(op):
        return of_floats(lambda a, b, c: a * b + c)(op)
    if "flush_to_zero" in op.text:
        multiply, add = of_floats(np.multiply)(op), of_floats(np.add)(op)
        return lambda machine, a, b, c: add(machine, multiply(machine, a, b), c)
    return lambda machine, a, b, c: machine.round(machine.round(a * b, element) + c, element)


def _divide(op: Op) -> Step:
    rounding = {"negative_inf": "down", "positive_inf": "up"}.get(op.attribute(r"rounding<(\w+)>", ""), "zero")
    return common.division(op, _is_signed(op), rounding)


def _compare(op: Op) -> Step:
    relation = _RELATIONS[op.text.split()[0]]
    if op.name == "cmpi":
        compare = common.compare_integers(op, relation, _is_signed(op))
    else:
        compare = common.compare_floats(relation, "unordered" not in op.text)

    def step(machine: Machine, a: Tile, b: Tile) -> Tile:
        machine.note_comparison(a, b)
        return compare(machine, a, b)

    is_of_tiles = math.prod(op.types[0].shape) > 1  # only scalars are noted
    return pure(compare) if is_of_tiles else step


def _extreme(ignoring_nan: Any, keeping_nan: Any) -> Builder:
    return lambda op: of_floats(keeping_nan if "propagate_nan" in op.text else ignoring_nan)(op)


def _permute(op: Op) -> Step:
    order = op.numbers(r"\[([^\]]*)\]")
    return pure(lambda machine, value: np.transpose(value, order))


def _cat(op: Op) -> Step:
    axis = int(op.attribute(r"dim = (\d+)"))
    return lambda machine, a, b: np.concatenate([a, b], axis)


def _constant(op: Op) -> Step:
    """cuTile rounds even a float64 constant to float32. The precise run shows how much that rounding can matter."""
    step = common.constant(op, op.attribute(r"<\w+: ([^>]*)>"))
    if op.types[-1].element != "f64":
        return step
    value = step(None)
    was_rounded = np.frexp(np.nan_to_num(value))[0] * 2**16 % 1 != 0
    return lambda machine: value * (1 + 2.0**-24 * (was_rounded & machine.precise))


def _iota(op: Op) -> Step:
    values = numbers.wrap(np.arange(op.types[-1].shape[0]), numbers.width(op.types[-1].element))
    return lambda machine: values


def _axis(op: Op) -> int:
    return int(op.attribute(r"dim=(\d+)"))


def _without_identities(build: Builder) -> Builder:
    return lambda op: tagged(build(op), operands=ssa.values_in(op.text.partition(" dim=")[0]))


_OF_FLOATS: dict[str, Any] = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide}
_OF_FLOATS |= {"negf": np.negative, "absf": np.abs, "remf": np.fmod, "fpowf": np.power, "fpowi": np.power}
_OF_INTEGERS: dict[str, Any] = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "negi": np.negative,
    "absi": np.abs,
}
_OF_INTEGERS |= {"andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor}
_DIALECT: dict[str, Builder] = {
    **{name: of_floats(function) for name, function in common.FLOAT_FUNCTIONS.items()},
    **{name: of_floats(function) for name, function in _OF_FLOATS.items()},
    **{name: of_integers(function) for name, function in _OF_INTEGERS.items()},
    "fma": _multiply_add,
    "maxf": _extreme(np.fmax, np.maximum),
    "minf": _extreme(np.fmin, np.minimum),
    "maxi": lambda op: of_integers(np.maximum, _is_signed(op))(op),
    "mini": lambda op: of_integers(np.minimum, _is_signed(op))(op),
    "divi": _divide,
    "remi": lambda op: common.division(op, _is_signed(op), "zero", remainder=True),
    "shli": lambda op: common.shift(op, "left"),
    "shri": lambda op: common.shift(op, "arithmetic" if _is_signed(op) else "logical"),
    **dict.fromkeys(("cmpi", "cmpf"), _compare),
    **dict.fromkeys(("exti", "trunci", "itof", "ftoi"), lambda op: common.convert(op, _is_signed(op))),
    "ftof": lambda op: common.convert(op, direction=common.direction_of(op)),
    **dict.fromkeys(("bitcast", "pack", "unpack"), common.bitcast),
    **dict.fromkeys(("int_to_ptr", "ptr_to_int", "ptr_to_ptr"), common.unchanged),
    **dict.fromkeys(
        ("make_token", "join_tokens", "print_tko", "gdc_wait_tko", "gdc_launch_dependents_tko"), common.nothing
    ),
    "assume": _assume,
    "assert": common.check,
    "constant": _constant,
    "iota": _iota,
    "select": common.select,
    "reshape": common.reshape,
    "broadcast": common.broadcast,
    "permute": _permute,
    "cat": _cat,
    "extract": _extract,
    "insert": _insert,
    **dict.fromkeys(("mmaf", "mmai"), _mma),
    "mmaf_scaled": _scaled_mma,
    "reduce": _without_identities(lambda op: common.reduction(op, _axis(op), _interleaved)),
    "scan": _without_identities(lambda op: common.scan(op, _axis(op), "reverse=true" in op.text, _interleaved)),
    "get_tile_block_id": lambda op: lambda machine: list(map(np.int64, machine.block)),
    "get_num_tile_blocks": lambda op: lambda machine: list(map(np.int64, machine.grid)),
    "if": common.branch,
    "for": _for,
    "loop": _loop,
    **{kind: common.jump(kind) for kind in ("yield", "continue", "break", "return")},
    "offset": common.advance_pointer,
    "make_tensor_view": memory.make_tensor_view,
    **dict.fromkeys(("make_partition_view", "make_strided_view", "make_gather_scatter_view"), memory.make_tiling),
    "get_index_space_shape": memory.index_space,
    "get_tensor_shape": lambda op: lambda machine, tensor: list(map(np.int64, tensor.shape)),
    "load_view_tko": memory.load_view,
    "store_view_tko": memory.store_view,
    "atomic_red_view_tko": memory.atomic_view,
}
