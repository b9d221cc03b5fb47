"""Inline assembly: straight-line PTX on registers, with predicates. Each instruction runs on a whole tile at once."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from translate.simulators import numbers
from translate.simulators.machine import Machine, Step
from translate.simulators.memory import Fault
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Op, Unreadable
from translate.simulators.triton import instructions
from translate.simulators.triton.registers import Register, parts, read, whole

_STATEMENT = re.compile(r"(?:@(!?)([\w%$]+) )?([\w.:]+) ?(.*)")
_OPERAND = re.compile(r"\{[^}]*\}|[^,\s][^,]*")
_NUMBER = re.compile(r"-?\d")
# They order or prefetch memory, and change no value.
_IDLE = ("fence", "membar", "griddepcontrol", "prefetch", "cp.async.bulk.prefetch", "s_waitcnt")


@dataclass(frozen=True)
class _Statement:
    guard: str  # a predicate, or nothing
    is_negated: bool
    run: instructions.Run | None  # None for `trap`
    operands: list[str]  # the result comes first


def assembly(op: Op) -> Step:
    text = re.sub(r"\\([0-9A-F]{2})", lambda match: chr(int(match[1], 16)), op.attribute(r'^ "([^"]*)"'))
    if text == "cvt.rn.bf16x2.f32 $0, $1, $2;" and op.types[-1].element == "f32":
        return _upper_half
    statements = [statement for line in _lines(text) if (statement := _statement(line))]
    pack = int(op.attribute(r"packed_element = (\d+)"))
    outputs = re.findall(r"(?:tensor<((?:\d+x)*))?([a-z]+\d\w*)", op.text.rpartition("->")[2])
    declared = tuple(map(int, outputs[0][0].split("x")[:-1]))
    inputs = ["i64" if "ptr" in kind.element else kind.element for kind in op.types[: len(op.operands)]]
    counts = [pack // _per_register(element, pack) for _, element in outputs]
    if op.attribute(r'constraints = "([^"]*)"').count("=") != sum(counts):
        raise Unreadable("inline assembly whose constraints do not match its results is not simulated")

    def step(machine: Machine, *args: Tile) -> list[Tile]:
        shape = np.broadcast_shapes(declared, *map(np.shape, args))  # a reduction combines many scalars at once
        tiles = (np.broadcast_to(each, shape) for each in args)
        given = [each for tile, kind in zip(tiles, inputs, strict=True) for each in _packed(machine, tile, kind, pack)]
        registers = {f"${sum(counts) + number}": each for number, each in enumerate(given)}
        for statement in statements:
            _execute(machine, statement, registers)
        found = iter([registers.get(f"${number}", Register(np.int64(0), "i64")) for number in range(sum(counts))])
        return [
            _unpacked(machine, [next(found) for _ in range(count)], element, pack, shape)
            for (_, element), count in zip(outputs, counts, strict=True)
        ]

    return step


def _upper_half(machine: Machine, high: Tile, low: Tile) -> Tile:
    """A pair of bfloat16, read as one float32. Its value is kept, so that a run in float64 need not round it."""
    if numbers.encode(low, "f32").any():
        raise Unreadable("a pair of bfloat16 is simulated only with zero for its second")
    return machine.round(high, "bf16")


def _lines(text: str) -> list[str]:
    """The statements, without comments, declarations and the braces of scopes."""
    lines = (" ".join(line.split()).lstrip("{} ") for line in re.sub(r"//.*|/\*.*?\*/", "", text).split(";"))
    return [line for line in lines if line and not line.startswith(".reg")]


def _statement(line: str) -> _Statement | None:
    found = _STATEMENT.fullmatch(line)
    if not found:
        raise Unreadable("inline assembly is not simulated")
    negation, guard, name, operands = found.groups("")
    if name.startswith(_IDLE):
        return None
    run = None if name == "trap" else instructions.find(name)
    return _Statement(guard, bool(negation), run, [each.strip() for each in _OPERAND.findall(operands)])


def _per_register(element: str, pack: int) -> int:
    return min(max(32 // numbers.width(element), 1), pack)


def _packed(machine: Machine, tile: Tile, element: str, pack: int) -> list[Register]:
    """Triton does not say which elements go together. Here they are neighbours."""
    columns = [Register(column, element) for column in np.reshape(tile, (-1, pack)).T]
    count = _per_register(element, pack)
    return [whole(machine, columns[first : first + count], numbers.width(element)) for first in range(0, pack, count)]


def _unpacked(machine: Machine, found: Sequence[Register], element: str, pack: int, shape: tuple[int, ...]) -> Tile:
    count = _per_register(element, pack)
    pieces = [piece for register in found for piece in parts(machine, register, count, numbers.width(element))]
    columns = [numbers.spread(read(machine, piece, element), (int(np.prod(shape)) // pack,)) for piece in pieces]
    return np.stack(columns, -1).reshape(shape)


def _execute(machine: Machine, statement: _Statement, registers: dict[str, Register]) -> None:
    is_active: Tile = True
    if statement.guard:
        is_active = (_operand(machine, statement.guard, registers, 1).value != 0) != statement.is_negated
    if statement.run is None:
        if np.any(is_active) and not machine.memory.lenient:
            raise Fault("its inline assembly traps")
        return
    bits = statement.run.bits
    result = statement.run(machine, *(_operand(machine, each, registers, bits) for each in statement.operands[1:]))
    names = _names(statement.operands[0])
    for name, new in zip(names, parts(machine, result, len(names), bits // len(names)), strict=True):
        if statement.guard and name in registers:
            new = Register(np.where(is_active, new.value, read(machine, registers[name], new.element)), new.element)
        registers[name] = new


def _names(operand: str) -> list[str]:
    return [name.strip() for name in operand.strip("{}").split(",")]


def _operand(machine: Machine, text: str, registers: dict[str, Register], bits: int) -> Register:
    if text.startswith("{"):
        names = _names(text)
        return whole(machine, [_operand(machine, name, registers, bits) for name in names], bits // len(names))
    if text in registers:
        return registers[text]
    if not _NUMBER.match(text):
        raise Unreadable(f"inline assembly that reads `{text}` is not simulated")
    if text[:2].lower() in ("0f", "0d"):
        element = "f32" if text[1] in "fF" else "f64"
        return Register(numbers.literal(f"0x{text[2:]}", element), element)
    if not text.lower().startswith("0x") and re.search("[.eE]", text):
        return Register(np.float64(text), "number")
    return Register(numbers.literal(re.sub(r"^0(?=\d)", "0o", text.rstrip("U")), "i64"), "i64")
