"""The steps that both compilers' dialects have in common: arithmetic, conversions, reductions and branches."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from translate.simulators import narrow, numbers
from translate.simulators.machine import Device, Jump, Machine, Step, pure, tagged
from translate.simulators.memory import Fault
from translate.simulators.numbers import Tile
from translate.simulators.rounding import USUAL
from translate.simulators.ssa import Block, Op

Builder = Callable[[Op], Step]
FLOAT_FUNCTIONS: dict[str, Callable[..., Tile]] = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "log", "log2", "sqrt", "floor", "ceil", "fmod")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "log1p", "rint")},
    "round": lambda x: np.trunc(x) + np.copysign(np.abs(x - np.trunc(x)) >= 0.5, x),  # as in C: ties leave zero
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "pow": np.power,
    "atan2": np.arctan2,
    "erf": np.vectorize(math.erf, otypes=[float]),
    "fma": lambda a, b, c: a * b + c,
}
STEP_FUNCTIONS = (np.floor, np.ceil, np.trunc, np.rint, FLOAT_FUNCTIONS["round"])
# PTX's, on float32.
INSTRUCTIONS: dict[str, Callable[..., Tile]] = {
    **{name: FLOAT_FUNCTIONS[name] for name in ("sqrt", "rsqrt", "tanh")},
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "ex2": np.exp2,
    "rcp": lambda x: 1 / x,
}
_DIRECTIONS = {
    "zero": r'rounding<zero>|_rz"',
    "up": r'rounding<positive_inf>|_ru"',
    "down": r'rounding<negative_inf>|_rd"',
    "away": r"rounding<nearest_away>",
}
RELATIONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_LARGEST_IN_ORDER = 2**19  # multiplications. BLAS is far faster, but its order of summing varies.


def direction_of(op: Op) -> str:
    """That of its rounding, as Tile IR or libdevice names it. None is "", for rounding to nearest."""
    return next((direction for direction, pattern in _DIRECTIONS.items() if re.search(pattern, op.text)), "")


def of_floats(function: Callable[..., Tile]) -> Builder:
    def build(op: Op) -> Step:
        element = op.types[-1].element if " -> " in op.text else op.types[0].element
        return float_step(function, element, direction_of(op), op.says("flush_to_zero"))

    return build


def float_step(function: Callable[..., Tile], element: str, direction: str, flushes: bool) -> Step:
    if direction:
        return directed(function, element, direction, flushes)
    if flushes:
        return pure(
            lambda machine, *args: numbers.flushed(machine.round(function(*map(numbers.flushed, args)), element))
        )
    if function in STEP_FUNCTIONS:
        return pure(lambda machine, value: machine.round(function(machine.at_step(value, element)), element))
    return pure(lambda machine, *args: machine.round(function(*args), element))


def directed(function: Callable[..., Tile], element: str, direction: str, flushes: bool = False) -> Step:
    """A function of floats that rounds in a direction."""

    def step(machine: Device, *args: Tile) -> Tile:
        args = tuple(map(numbers.flushed, args)) if flushes else args
        if function in (np.add, np.subtract):
            value = _sum_to_round(args[0], args[1] if function is np.add else -args[1], direction)
        else:
            value = function(*args)
        result = machine.round_towards(value, element, direction)
        return result * (np.abs(result) >= 2.0**-126) if flushes else result

    return step


def _sum_to_round(a: Tile, b: Tile, direction: str) -> Tile:
    """A sum in float64 that rounds to a narrower float as the exact one does."""
    total = -(-a - b) if direction == "down" else a + b  # rounded down, x - x is -0.0
    taken = total - a
    lost = (a - (total - taken)) + (b - taken)
    looks_exact = (total == np.asarray(total).astype(np.float32)) & (np.abs(lost) > 0)
    return np.where(looks_exact, np.nextafter(total, lost * np.inf), total)


def of_integers(function: Callable[..., Tile], is_signed: bool = True) -> Builder:
    def build(op: Op) -> Step:
        bits = numbers.width(op.types[-1].element)
        if is_signed:
            return pure(lambda machine, *args: numbers.wrap(function(*args), bits))
        return pure(lambda machine, *args: _as_signed(function(*(numbers.unsigned(arg, bits) for arg in args)), bits))

    return build


def _as_signed(value: Tile, bits: int) -> Tile:
    return numbers.wrap(np.asarray(value).astype(np.int64), bits)


def division(op: Op, is_signed: bool, rounding: str, remainder: bool = False) -> Step:
    """`rounding` is up, down or zero."""
    bits = numbers.width(op.types[-1].element)

    def step(machine: Machine, a: Tile, b: Tile) -> Tile:
        by_zero = b == 0
        if np.ndim(by_zero) == 0 and by_zero and not machine.memory.lenient:
            raise Fault("it divides an integer by zero")
        b = np.where(by_zero, 1, b)
        if not is_signed:
            a, b = numbers.unsigned(a, bits), numbers.unsigned(b, bits)
        quotient, inexact = a // b, a % b != 0
        if rounding == "up":
            quotient = quotient + inexact
        elif rounding == "zero":
            quotient = quotient + (inexact & (quotient < 0))
        return machine.open_where(by_zero, _as_signed(a - quotient * b if remainder else quotient, bits))

    return pure(step)


def shift(op: Op, direction: str) -> Step:
    bits = numbers.width(op.types[-1].element)

    def step(machine: Machine, value: Tile, count: Tile) -> Tile:
        too_far = (count < 0) | (count >= bits)
        count = np.where(too_far, 0, count)
        if direction == "logical":
            value = numbers.unsigned(value, bits)
            count = count.astype(np.asarray(value).dtype)
        return machine.open_where(too_far, _as_signed(value << count if direction == "left" else value >> count, bits))

    return pure(step)


def compare_integers(op: Op, relation: str, is_signed: bool) -> Step:
    bits = numbers.width(op.types[0].element)
    read = numbers.signed if is_signed else numbers.unsigned
    return pure(lambda machine, a, b: RELATIONS[relation](read(a, bits), read(b, bits)).astype(np.int64))


def compare_floats(relation: str, ordered: bool) -> Step:
    def step(machine: Machine, a: Tile, b: Tile) -> Tile:
        has_nan = np.isnan(a) | np.isnan(b)
        holds = RELATIONS[relation](a, b) if relation in RELATIONS else np.bool_(ordered)
        return np.where(has_nan, not ordered, holds).astype(np.int64)

    return step


def convert(op: Op, is_signed: bool = True, direction: str = "") -> Step:
    source, target = op.types[0].element, op.types[-1].element
    old, new = numbers.width(source), numbers.width(target)

    def step(machine: Machine, value: Tile) -> Tile:
        if not numbers.is_float(source):
            value = numbers.signed(value, old) if is_signed else numbers.unsigned(value, old)
        if numbers.is_float(target):
            value = np.asarray(value, np.float64)
            if direction:
                return machine.round_towards(machine.at_step(value, source), target, direction)
            return (
                machine.cast_float(value, source, target) if numbers.is_float(source) else machine.round(value, target)
            )
        if not numbers.is_float(source):
            return _as_signed(value, new)
        if new == 1:  # cuTile's compiler makes a comparison of this, so that 0.5 and NaN are true
            return _as_signed(value != 0, new)
        low, high = (-(2.0 ** (new - 1)), 2.0 ** (new - 1)) if is_signed else (0.0, 2.0**new)
        whole = np.trunc(machine.at_step(value, source))
        fits = (whole >= low) & (whole < high)
        integers = np.where(fits, whole, 0).astype(np.int64 if is_signed else np.uint64)
        return machine.open_where(~fits, _as_signed(integers, new))

    return pure(step)


def bitcast(op: Op) -> Step:
    source, target = op.types[0].element, op.types[-1].element
    if source.startswith("ptr"):
        return unchanged(op)
    shape = op.types[-1].shape

    def step(machine: Machine, value: Tile) -> Tile:
        raw = numbers.encode(machine.as_bits(value, source), source)
        stored = numbers.storage(target)
        if source == numbers.FP4 != target:
            raw = narrow.packed(raw.view(np.uint8))
        elif target == numbers.FP4 != source:
            raw = narrow.unpacked(raw.view(np.uint8))
        if raw.itemsize != stored.itemsize:
            return numbers.decode(np.ascontiguousarray(raw).reshape(-1).view(stored), target).reshape(shape)
        return numbers.decode(raw.view(stored), target)

    return step


def unchanged(op: Op) -> Step:
    return lambda machine, value: value


def nothing(op: Op) -> Step:
    return tagged(lambda machine: None, operands=[])


def constant(op: Op, text: str) -> Step:
    kind = op.types[-1]
    items = [numbers.literal(item.strip("[] "), kind.element) for item in text.split(",")]
    value = np.array(items).reshape(kind.shape) if len(items) > 1 else np.broadcast_to(items[0], kind.shape)
    return tagged(lambda machine: value, literals=numbers.sizes_of_singles(items, kind.element))


def reshape(op: Op) -> Step:
    shape = op.types[-1].shape
    return pure(lambda machine, value: np.asarray(value).reshape(shape) if shape or np.size(value) == 1 else value)


def broadcast(op: Op) -> Step:
    shape = op.types[-1].shape
    return pure(lambda machine, value: numbers.spread(value, shape))


def select(op: Op) -> Step:
    return pure(lambda machine, condition, a, b: np.where(condition, a, b))


def advance_pointer(op: Op) -> Step:
    size = numbers.storage(op.types[0].pointee).itemsize
    return pure(lambda machine, pointer, offset: pointer + offset * size)


def matmul(machine: Device, a: Tile, b: Tile, total: Tile, element: str) -> Tile:
    machine.trace.product_flops += 2 * np.size(total) * np.shape(a)[-1]
    if not numbers.is_float(element):
        is_small = max(np.abs(a).max(), np.abs(b).max()) < 2**16  # exact as floats, which multiply far faster
        product = (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64) if is_small else a @ b
        return numbers.wrap(product + total, numbers.width(element))
    kind = np.float64 if machine.precise or element == "f64" else np.float32
    machine.trace.nearly_overflowed |= _nearly_overflows(a, b)
    a, b = np.ascontiguousarray(a, kind), np.asarray(b, kind)
    if np.size(total) * a.shape[-1] <= _LARGEST_IN_ORDER:
        # A GPU sums each element in one order, wherever in a tile it lies, and attention's gradients count on that.
        product = np.einsum("...mk,...nk->...mn", a, np.ascontiguousarray(b.mT))
    else:
        product = a @ b
    return machine.round(product.astype(np.float64) + total, element)


def _nearly_overflows(a: Tile, b: Tile) -> bool:
    if np.vdot(a, a) * np.vdot(b, b) < 1e70:  # a bound that is far quicker to find
        return False
    largest_a, largest_b = (np.abs(each).max(initial=0, where=np.isfinite(each)) for each in (a, b))
    return bool(largest_a * largest_b > 1e36)


def check(op: Op) -> Step:
    def step(machine: Machine, condition: Tile) -> None:
        if not np.all(condition) and not machine.memory.lenient:
            raise Fault("an assertion fails")

    return step


def jump(kind: str) -> Builder:
    return lambda op: lambda machine, *values: Jump(kind, values)


def _does_something(region: list[Block]) -> bool:
    return any(not op.name.endswith("yield") for op in region[0].ops)


def branch(op: Op) -> Step:
    goals = [(name, op.line) for name in ("true branch", "false branch")]

    def step(machine: Machine, condition: Tile) -> Any:
        if np.ndim(condition):  # inside a combiner, which runs on whole tiles at once
            machine.reach(*goals)
            then, other = (machine.region(region).values for region in op.regions)
            return [np.where(condition, a, b) for a, b in zip(then, other, strict=True)]
        branch = 0 if condition else 1
        machine.reach(goals[branch])
        end = machine.region(op.regions[branch]) if branch < len(op.regions) else Jump("yield")
        return list(end.values) if end.kind == "yield" else end

    wanted = {goal for goal, region in zip(goals, op.regions, strict=False) if _does_something(region)}
    return tagged(step, goals=wanted, operands=op.operands[:1])


def counted_loop(op: Op, counter: str, bounds: list[str], carried: list[tuple[str, str]]) -> Step:
    names = [counter, *(name for name, _ in carried)]

    def step(machine: Machine, start: Tile, stop: Tile, stride: Tile, *values: Tile) -> Any:
        if stride <= 0:
            raise Fault("a loop's step is not positive")
        for number in range(int(start), int(stop), int(stride)):
            machine.reach(("loop", op.line))
            end = machine.region(op.regions[0], (np.int64(number), *values), names)
            if end.kind == "return":
                return end
            values = tuple(end.values)
        return list(values)

    return tagged(step, goals={("loop", op.line)}, operands=[*bounds, *(first for _, first in carried)])


Arrange = Callable[[Sequence[Tile], Sequence[Tile]], Sequence[Tile]]  # a combiner's arguments, from its two sides


def reduction(op: Op, axis: int, arrange: Arrange) -> Step:
    """Combines neighbours, then their results, so that a combiner need not commute."""
    sums_halves = any(each.name.endswith("addf") and each.types[-1].element in ("f16", "bf16") for each in op.walk())
    is_plain_sum = _adds_float32(op.regions[0][0])

    def step(machine: Machine, *tiles: Tile) -> Any:
        machine.trace.summed_halves |= sums_halves
        order = axis, *(other for other in range(np.ndim(tiles[0])) if other != axis)
        values = [tile.transpose(order) for tile in tiles]
        if is_plain_sum and machine.rounding is USUAL:  # the same bits, several times as fast
            return [_pairwise_sum(values[0] if machine.precise else values[0].astype(np.float32))]
        while (size := len(values[0])) > 1:
            arguments = arrange([v[0::2] for v in values], [v[1::2] for v in values])
            results = machine.region(op.regions[0], arguments).values
            values = [numbers.spread(result, (size // 2, *values[0].shape[1:])) for result in results]
        return [value[0] for value in values]

    return step


def _adds_float32(combiner: Block) -> bool:
    first = combiner.ops[0]
    is_sum = len(combiner.ops) == 2 and first.name.endswith("addf") and first.types[-1].element == "f32"
    is_of_both = sorted(first.operands) == sorted(combiner.arguments) and combiner.ops[-1].operands == first.results
    return is_sum and is_of_both and not direction_of(first) and not first.says("flush_to_zero")


def _pairwise_sum(terms: Tile) -> Tile:
    while len(terms) > 1:
        terms = terms[0::2] + terms[1::2]
    return terms[0].astype(np.float64)


def scan(op: Op, axis: int, reverse: bool, arrange: Arrange) -> Step:
    """Each round combines every element with the one at twice the last round's distance."""
    direction = -1 if reverse else 1

    def step(machine: Machine, *tiles: Tile) -> Any:
        values = [np.moveaxis(tile, axis, 0)[::direction] for tile in tiles]
        gap = 1
        while gap < len(values[0]):
            arguments = arrange([v[:-gap] for v in values], [v[gap:] for v in values])
            results = machine.region(op.regions[0], arguments).values
            values = [
                np.concatenate([v[:gap], np.broadcast_to(r, v[gap:].shape)])
                for v, r in zip(values, results, strict=True)
            ]
            gap *= 2
        return [np.moveaxis(value[::direction], 0, axis) for value in values]

    return step


def atomic(
    machine: Device, name: str, element: str, addresses: Tile, mask: Tile, values: Sequence[Tile], ordered: bool
) -> Tile:
    flat = [np.broadcast_to(value, np.shape(addresses)).reshape(-1) for value in values]
    bits = numbers.width(element)
    word = f"u{numbers.storage(element).itemsize}"

    def combine(old: Tile, lanes: Tile) -> Tile:
        if name == "load":
            return old
        if name in ("and", "or", "xor") and numbers.is_float(element):
            raise Fault(f"an atomic `{name}` is given floats")
        new = flat[-1][lanes]
        if name == "cas":
            is_expected = numbers.encode(old, element).view(word) == numbers.encode(flat[0][lanes], element).view(word)
            return np.where(is_expected, new, old)
        if name in ("umax", "umin"):
            return np.where((numbers.unsigned(new, bits) > numbers.unsigned(old, bits)) == (name == "umax"), new, old)
        return new if name in ("xchg", "exch") else _UPDATES[name](old, new)

    machine.trace.used_atomics = True
    machine.trace.synchronised |= ordered and np.size(addresses) == 1
    if name in ("cas", "xchg", "exch") and np.size(addresses) == 1:
        _overtake(machine, np.asarray(addresses), mask, combine, element)
    old = machine.memory.update(np.asarray(addresses), mask, combine, element, machine.who, 0)
    return np.where(mask, old, values[0]) if name == "cas" else machine.open_where(np.logical_not(mask), old)


def _overtake(machine: Device, addresses: Tile, mask: Tile, combine: Callable[..., Tile], element: str) -> None:
    """In a contended array, another block makes the same swap first, once for each element. It may so take a lock."""
    memory, address = machine.memory, int(addresses.item())
    if address not in machine.overtaken and memory.is_contended(address):
        before = memory.changes
        memory.update(addresses, mask, combine, element, machine.who, 0)
        if memory.changes != before:
            machine.overtaken.add(address)


_UPDATES: dict[str, Callable[..., Tile]] = {
    **dict.fromkeys(("add", "addf", "fadd"), np.add),
    "max": lambda old, new: np.where(old < new, new, old),  # which passes over a NaN
    "min": lambda old, new: np.where(old > new, new, old),
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
