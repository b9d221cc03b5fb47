"""What PTX's instructions compute, as NVIDIA's manual of it says."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from translate.simulators import arithmetic as common
from translate.simulators import numbers
from translate.simulators.machine import Machine
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Unreadable
from translate.simulators.triton import libdevice
from translate.simulators.triton.registers import Register, parts, read, whole

_TYPE = re.compile(r"[bsu](8|16|32|64)|pred|tf32|f32|f64|(b?f16|e4m3|e5m2|e2m1)(x2)?")
_ELEMENTS = {"e4m3": "f8E4M3FN", "e5m2": "f8E5M2", "e2m1": numbers.FP4, "pred": "i1"}
_DIRECTIONS = {"rz": "zero", "rp": "up", "rm": "down", "rna": "away"}
_WHOLE = {"rni": np.rint, "rzi": np.trunc, "rpi": np.ceil, "rmi": np.floor}
_OF_ARITHMETIC = {"rn", "rz", "rp", "rm", "approx", "full", "ftz"}
_Compute = Callable[..., Register]


@dataclass(frozen=True)
class Run:
    """An instruction, which takes the machine and its operands."""

    compute: _Compute
    bits: int  # of its first type

    def __call__(self, machine: Machine, *operands: Register) -> Register:
        return self.compute(machine, *operands)


@dataclass(frozen=True)
class _Type:
    element: str
    count: int  # of elements in one register
    is_signed: bool

    @classmethod
    def named(cls, name: str) -> "_Type":
        base = name.removesuffix("x2")
        element = re.sub(r"^[bsu](?=\d)", "i", _ELEMENTS.get(base, base))
        return cls(element, 1 if base == name else 2, name.startswith("s"))

    @property
    def bits(self) -> int:
        return numbers.width(self.element)

    def values(self, machine: Machine, register: Register) -> list[Tile]:
        return [read(machine, part, self.element) for part in parts(machine, register, self.count, self.bits)]

    def number(self, machine: Machine, register: Register) -> Tile:
        value = read(machine, register, self.element)
        return value if self.is_signed or numbers.is_float(self.element) else numbers.unsigned(value, self.bits)

    def register(self, machine: Machine, values: Sequence[Tile]) -> Register:
        return whole(machine, [Register(value, self.element) for value in values], self.bits)


def find(text: str) -> Run:
    name, *words = text.split(".")
    types = [_Type.named(word) for word in words if _TYPE.fullmatch(word)]
    options = {word for word in words if not _TYPE.fullmatch(word)}
    compute = None
    if name == "cvt" and len(types) == 2:
        compute = _conversion(types[1], types[0], options)
    elif len(types) == 1:
        families = (_move, _comparison, _of_floats if numbers.is_float(types[0].element) else _of_integers)
        compute = next(filter(None, (family(name, types[0], options) for family in families)), None)
    if not compute:
        raise Unreadable(f"inline assembly with `{text}` is not simulated")
    return Run(compute, types[0].bits * types[0].count)


def _move(name: str, kind: _Type, options: set[str]) -> _Compute | None:
    def move(machine: Machine, source: Register) -> Register:
        return Register(read(machine, source, kind.element), kind.element) if source.element == "number" else source

    def choose(machine: Machine, a: Register, b: Register, flag: Register) -> Register:
        element = a.element if a.element == b.element != "number" else kind.element
        return Register(np.where(flag.value, read(machine, a, element), read(machine, b, element)), element)

    choices: dict[str, _Compute] = {"mov": move, "selp": choose}
    return None if options else choices.get(name)


def _comparison(name: str, kind: _Type, options: set[str]) -> _Compute | None:
    word = next(iter(options), "")
    relation = word.removesuffix("u")  # with it, a NaN makes the relation true
    if name != "setp" or len(options) != 1 or relation not in common.RELATIONS or kind.count > 1:
        return None

    def compare(machine: Machine, *operands: Register) -> Register:
        a, b = (kind.number(machine, each) for each in operands)
        holds = np.where(np.isnan(a) | np.isnan(b), relation != word, common.RELATIONS[relation](a, b))
        return Register(holds.astype(np.int64), "i1")

    return compare


def _extreme(name: str, options: set[str]) -> Callable[..., Tile]:
    function = getattr(np, f"{name}imum" if "NaN" in options else f"f{name}")
    if "xorsign" not in options:
        return function
    return lambda a, b: np.where(np.signbit(a) != np.signbit(b), -1, 1) * function(np.abs(a), np.abs(b))


def _of_floats(name: str, kind: _Type, options: set[str]) -> _Compute | None:
    function = _FLOAT_FUNCTIONS.get(name) if options <= _OF_ARITHMETIC else None
    if name in ("min", "max") and options <= {"NaN", "xorsign", "abs"}:
        function = _extreme(name, options)
    if function is None:
        return None
    direction = next((_DIRECTIONS[each] for each in options if each in _DIRECTIONS), "")
    step = common.float_step(function, kind.element, direction, "ftz" in options)

    def compute(machine: Machine, *operands: Register) -> Register:
        lanes = zip(*(kind.values(machine, each) for each in operands), strict=True)
        return kind.register(machine, [step(machine, *lane) for lane in lanes])

    return compute


def _of_integers(name: str, kind: _Type, options: set[str]) -> _Compute | None:
    function = _INTEGER_FUNCTIONS.get(".".join([name, *sorted(options)]))
    if name in ("shl", "shr") and not options:
        return functools.partial(_shift, kind, name == "shl")
    if function is None:
        return None

    def compute(machine: Machine, *operands: Register) -> Register:
        result = function(*(kind.number(machine, each) for each in operands))
        return Register(numbers.wrap(np.asarray(result).astype(np.int64), kind.bits), kind.element)

    return compute


def _shift(kind: _Type, is_left: bool, machine: Machine, value: Register, count: Register) -> Register:
    """A count past the width shifts every bit out."""
    number = np.asarray(kind.number(machine, value))
    distance = np.minimum(numbers.unsigned(read(machine, count, "i32"), 32), kind.bits).astype(number.dtype)
    result = number << distance if is_left else number >> distance
    return Register(numbers.wrap(result.astype(np.int64), kind.bits), kind.element)


def _by_truth_table(a: Tile, b: Tile, c: Tile, table: Tile) -> Tile:
    rows = (row for row in range(8) if table >> row & 1)
    return sum((a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) for row in rows)


def _conversion(source: _Type, target: _Type, options: set[str]) -> _Compute | None:
    is_from_float, is_to_float = numbers.is_float(source.element), numbers.is_float(target.element)
    to_whole = next((_WHOLE[each] for each in options if each in _WHOLE), None)
    direction = next((_DIRECTIONS[each] for each in options if each in _DIRECTIONS), "")
    known = {"rn", *_DIRECTIONS, *_WHOLE, *(["satfinite"] if is_to_float and target.bits <= 8 else [])}
    if not options <= known or (is_from_float and not is_to_float and not to_whole):
        return None

    def one(machine: Machine, value: Tile) -> Tile:
        if not is_to_float and to_whole:
            return libdevice.to_integer(source.element, target.element, to_whole, target.is_signed)(machine, value)
        if not is_to_float:
            return numbers.wrap(np.asarray(value).astype(np.int64), target.bits)
        if to_whole:
            return to_whole(machine.at_step(value, source.element))
        value = np.asarray(value, np.float64)
        if direction:
            return machine.round_towards(machine.at_step(value, source.element), target.element, direction)
        if is_from_float:
            return machine.cast_float(value, source.element, target.element)
        return machine.round(value, target.element)

    def compute(machine: Machine, *operands: Register) -> Register:
        if source.count > 1:
            values = source.values(machine, operands[0])
        else:  # of two, the first goes to the upper half
            values = [source.number(machine, each) for each in reversed(operands)]
        return target.register(machine, [one(machine, value) for value in values])

    return compute


_FLOAT_FUNCTIONS: dict[str, Callable[..., Tile]] = {
    **common.INSTRUCTIONS,
    **dict.fromkeys(("fma", "mad"), common.FLOAT_FUNCTIONS["fma"]),
    "lg2": np.log2,
    "neg": np.negative,
    "abs": np.abs,
}
_INTEGER_FUNCTIONS: dict[str, Callable[..., Tile]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul.lo": np.multiply,
    "mad.lo": lambda a, b, c: a * b + c,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "prmt": libdevice.permuted_bytes,
    "lop3": _by_truth_table,
    "shf.l.wrap": lambda low, high, count: (high << 32 | low) << (count & 31) >> 32,
    "shf.r.wrap": lambda low, high, count: (high << 32 | low) >> (count & 31),
}
