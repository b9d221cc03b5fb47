"""Turns inline PTX into ordinary ops. rules/ptx.toml has the instructions."""

import math
import re
import struct
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, pairwise

from translate.compiler.ir import build, dtypes, ptx, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.library.writing import Helper, Helpers, apply, bitcast, cast, scalar
from translate.core.diagnostics import refuse
from translate.core.resources import rules

_KINDS = {"floats": (*dtypes.HALVES, "float32", "float64"), "integers": dtypes.INTEGERS, "predicates": ("bool",)}


class _Untranslated(Exception):
    """An instruction has a form that is not known."""


def spell_out(helpers: Helpers, op: ir.Op) -> ir.Expr:
    """Triton leaves open which elements share a pack. Here each has one to itself, of which the rest is zero."""
    text, constraints, operands, _, _, packed = op.args
    assert isinstance(operands, ir.Op)
    pack = static.literal(packed)
    kinds = op.type.items if isinstance(op.type, ir.Tuple) else (op.type,)
    helper = helpers.begin("from_ptx")
    registers = _Registers(helper)
    letters = static.literal(constraints).replace(" ", "").split(",")
    elements = [static.literal(kind.dtype) for kind in kinds if isinstance(kind, ir.Tile)]
    counts = _register_counts([*elements, *map(static.literal, map(dtypes.of, operands.args))], pack, len(letters))
    if sum(counts) != len(letters) or not all(counts):
        raise refuse("T110", "inline assembly needs one constraint for each register", helpers.location)
    firsts = [0, *accumulate(counts)]
    for number, (operand, (first, end)) in enumerate(zip(operands.args, pairwise(firsts[len(kinds) :]), strict=True)):
        held = rules("ptx")["constraints"].get(letters[first], "uint32")
        if not isinstance(static.literal(dtypes.of(operand)), str):  # another width fails to compile
            bits = max(dtypes.bits(held) * (end - first) // pack, 8)
            operand = bitcast(operand, held if bits == dtypes.bits(held) else f"uint{bits}")
        registers.values[f"${first}"] = helper.parameter(registers.namer.fresh("xyz"[number % 3]), operand)
        registers.values |= {f"${other}": scalar(0, held) for other in range(first + 1, end)}
    shape = build.broadcast_shape(*map(build.shape_of, registers.values.values()))
    for instruction in ptx.parse(static.literal(text)):
        try:
            registers.run(instruction)
        except _Untranslated:
            message = f"this form of `{instruction.spelling}` in inline assembly is not translated"
            raise refuse("T110", message, helpers.location) from None
    results = [build.broadcast(registers.result(f"${firsts[n]}", dtype), shape) for n, dtype in enumerate(elements)]
    return helper.call(static.pack(results) if isinstance(op.type, ir.Tuple) else results[0], op.type)


def _register_counts(elements: Sequence[object], pack: int, total: int) -> list[int]:
    """Narrow elements share a register of 32 bits. The operands whose dtype is open divide the registers left over."""
    known = [math.ceil(pack * min(dtypes.bits(each), 32) / 32) if isinstance(each, str) else 0 for each in elements]
    return [count or min(max(total - sum(known), 0) // known.count(0), pack) for count in known]


def _as(value: ir.Expr, dtype: str) -> ir.Expr:
    """The low bits of a value, as that dtype."""
    held = static.literal(dtypes.of(value))
    if held == dtype or "bool" in (held, dtype):
        return cast(value, dtype)
    if dtypes.bits(held) != dtypes.bits(dtype):
        value = cast(bitcast(value, f"uint{max(dtypes.bits(held), 8)}"), f"uint{max(dtypes.bits(dtype), 8)}")
    return bitcast(value, dtype)


def _joined(parts: Sequence[ir.Expr]) -> ir.Expr:
    """The first is the lowest."""
    if len(parts) == 1:
        return parts[0]
    bits = dtypes.bits(static.literal(dtypes.of(parts[0])))
    fields = [_as(part, f"uint{bits * len(parts)}") for part in parts]
    shifted = (apply("lshift", field, bits * n) for n, field in enumerate(fields) if n)
    return reduce(lambda a, b: apply("or", a, b), shifted, fields[0])


def _parts(whole: ir.Expr, count: int, dtype: str) -> list[ir.Expr]:
    bits = dtypes.bits(dtype)
    word = _as(whole, f"uint{bits * count}")
    return [_as(apply("rshift", word, bits * n) if n else word, dtype) for n in range(count)]


def _permuted(words: Sequence[ir.Expr], selector: int) -> ir.Expr:
    """Each nibble of the selector picks one of the eight bytes. Its top bit asks for that byte's sign instead."""
    picked = []
    for nibble in (selector >> 4 * place & 15 for place in range(4)):
        byte = _parts(words[nibble >> 2 & 1], 4, "uint8")[nibble & 3]
        picked.append(apply("rshift", _as(byte, "int8"), 7) if nibble & 8 else byte)
    return _joined(picked)


def _by_table(words: Sequence[ir.Expr], table: int) -> ir.Expr:
    """Each bit of the result is the table's bit at the place that the words' bits spell, highest first."""
    if not words:
        return scalar(table * 0xFFFFFFFF, "uint32")
    half = 2 ** (len(words) - 1)
    high, low = divmod(table, 2**half)
    if high == low:
        return _by_table(words[1:], low)
    sides = ((words[0], high), (apply("invert", words[0]), low))
    terms = [
        bit if rest == 2**half - 1 else apply("and", bit, _by_table(words[1:], rest)) for bit, rest in sides if rest
    ]
    return reduce(lambda a, b: apply("or", a, b), terms)


def _funnel_shifted(low: ir.Expr, high: ir.Expr, count: int, is_left: bool) -> ir.Expr:
    """32 bits out of the 64 of both words."""
    if count == 0:
        return high if is_left else low
    dropped = 32 - count if is_left else count
    return apply("or", apply("rshift", low, dropped), apply("lshift", high, 32 - dropped))


def _flushed(value: ir.Expr) -> ir.Expr:
    return build.where(apply("lt", apply("abs", value), static.LEAST_NORMAL), apply("mul", value, 0.0), value)


def _literal(text: str, dtype: str) -> ir.Expr:
    if re.fullmatch(r"0[fF][0-9a-fA-F]{8}", text):
        return _as(scalar(struct.unpack(">f", bytes.fromhex(text[2:]))[0], "float32"), dtype)
    if re.fullmatch(r"-?\d+\.\d*([eE][-+]?\d+)?", text) and dtype == "float32":
        return scalar(float(text), dtype)
    if not re.fullmatch(r"(-?[1-9]\d*|0|0[xX][0-9a-fA-F]+|0[bB][01]+)U?", text) or dtype not in dtypes.INTEGERS:
        raise _Untranslated
    least = -(2 ** (dtypes.bits(dtype) - 1)) if dtype in dtypes.SIGNED else 0
    return scalar((int(text.rstrip("U"), 0) - least) % 2 ** dtypes.bits(dtype) + least, dtype)


class _Registers:
    """Each holds a value of the dtype that it was last written as."""

    def __init__(self, helper: Helper) -> None:
        self.helper = helper
        self.namer = Namer(())
        self.values: dict[str, ir.Expr] = {}

    def result(self, register: str, dtype: str) -> ir.Expr:
        return _as(self.values[register], dtype) if register in self.values else scalar(0, dtype)

    def run(self, instruction: ptx.Instruction) -> None:
        value = self._compute(instruction)
        targets = ptx.registers_in(instruction.operands[0])
        values = [value]
        if len(targets) > 1:
            values = _parts(value, len(targets), f"uint{dtypes.bits(instruction.dtypes[0]) // len(targets)}")
        for target, new in zip(targets, values, strict=True):
            if instruction.guard and target in self.values:
                sides = [new, _as(self.values[target], static.literal(dtypes.of(new)))]
                new = build.where(self._read(instruction.guard, "bool"), *sides[:: -1 if instruction.is_negated else 1])
            self.values[target] = self._hold("result" if target.startswith("$") else f"r_{target}", new)

    def _hold(self, name: str, value: ir.Expr) -> ir.Expr:
        if isinstance(value, ir.Name):
            return value
        return self.helper.let(self.namer.fresh(re.sub(r"\W", "", name)), value)

    def _read(self, operand: str, dtype: str) -> ir.Expr:
        if operand in self.values:
            return _as(self.values[operand], dtype)
        parts = ptx.registers_in(operand)
        if len(parts) == 1:
            return _literal(operand, dtype)
        return _as(_joined([self._read(part, f"uint{dtypes.bits(dtype) // len(parts)}") for part in parts]), dtype)

    def _compute(self, instruction: ptx.Instruction) -> ir.Expr:
        name, operands = instruction.name, instruction.operands[1:]
        row = rules("ptx")["instructions"][name]
        if not operands or len(instruction.dtypes) != 1 + (name == "cvt"):
            raise _Untranslated
        dtype = instruction.dtypes[-1]
        if name == "cvt":
            return self._convert(instruction)
        if instruction.pairs or not any(dtype in _KINDS[kind] for kind in row["kinds"]):
            raise _Untranslated
        if name == "mov":
            held = self.values.get(operands[0])
            is_whole = held is not None and dtypes.bits(static.literal(dtypes.of(held))) == dtypes.bits(dtype)
            return self.values[operands[0]] if is_whole else self._read(operands[0], dtype)
        if name == "selp" and len(operands) == 3:
            return build.where(self._read(operands[2], "bool"), *(self._read(each, dtype) for each in operands[:2]))
        args = [self._read(each, dtype) for each in operands]
        if name in ("prmt", "lop3", "shf") and operands[-1] not in self.values and dtype == "uint32":
            return _rearranged(instruction, args[:-1], int(operands[-1].rstrip("U"), 0))
        if name == "setp" and len(args) == 2 and len(instruction.modifiers) == 1:
            return _comparison(instruction.modifiers[0], *args)
        if name in ("shl", "shr") and not (operands[-1].isdigit() and int(operands[-1]) < dtypes.bits(dtype)):
            raise _Untranslated  # PTX defines a longer shift, and the IR does not
        if "op" not in row:
            raise _Untranslated
        return self._arithmetic(row["op"], [scalar(1, dtype), *args] if name == "rcp" else args, instruction.modifiers)

    def _arithmetic(self, name: str, args: list[ir.Expr], modifiers: Sequence[str]) -> ir.Expr:
        row = rules("ops")[name]
        if len(args) != row.get("arity"):
            raise _Untranslated
        dtype = static.literal(dtypes.of(args[0]))
        takes = row.get("options", ())
        options = {"wrapping": "wrapping" in takes and dtype in dtypes.INTEGERS}
        options |= {"propagate_nan": "NaN" in modifiers, "approximate": "approx" in modifiers and name == "tanh"}
        if direction := next(filter(None, map(rules("ptx")["directions"].get, modifiers)), None):
            head = (static.const(name.removeprefix("true")), static.const(direction))
            return build.op("directed", (*head, *args), apply(name, *args).type, flush="ftz" in modifiers)
        if "ftz" not in modifiers or "flush" in takes:
            return apply(name, *args, **options, flush="ftz" in modifiers)
        result = apply(name, *map(_flushed, args), **options)
        return result if name == "log2" else _flushed(self._hold("unflushed", result))

    def _convert(self, instruction: ptx.Instruction) -> ir.Expr:
        target, source = instruction.dtypes
        operands = instruction.operands[1:]
        if 1 in instruction.pairs:
            values = _parts(self._read(operands[0], f"uint{2 * dtypes.bits(source)}"), 2, source)
        else:  # of two, the first goes to the upper half
            values = [self._read(each, source) for each in reversed(operands)]
        if len(values) != 1 + (0 in instruction.pairs):
            raise _Untranslated
        return _joined([self._converted(value, target, instruction.modifiers) for value in values])

    def _converted(self, value: ir.Expr, target: str, modifiers: Sequence[str]) -> ir.Expr:
        source = static.literal(dtypes.of(value))
        whole = next(filter(None, map(rules("ptx")["to_whole"].get, modifiers)), None)
        if ("satfinite" in modifiers) != (target in dtypes.SMALL_FLOATS):
            raise _Untranslated
        if not whole:
            return cast(cast(value, "float32") if source in dtypes.SMALL_FLOATS else value, target)
        if target == source:
            return apply(whole, value)
        if source != "float32" or target not in dtypes.INTEGERS or dtypes.bits(target) > 32:
            raise _Untranslated
        return ptx.saturated(self._hold("whole", apply(whole, value)), target)


def _rearranged(instruction: ptx.Instruction, words: Sequence[ir.Expr], literal: int) -> ir.Expr:
    match instruction.name, instruction.modifiers, words:
        case "prmt", _, [_, _]:
            return _permuted(words, literal)
        case "lop3", _, [_, _, _]:
            return _by_table(words, literal % 256)
        case "shf", [side, "wrap"], [low, high]:
            return _funnel_shifted(low, high, literal % 32, side == "l")
    raise _Untranslated


def _comparison(word: str, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """With a NaN, each relation is false, and each that ends in `u` is true."""
    if word == "neu" or (word == "ne" and dtypes.always(dtypes.of(a), *dtypes.INTEGERS)):
        return apply("ne", a, b)
    if word == "ne":
        return apply("or", apply("lt", a, b), apply("gt", a, b))
    if word.endswith("u"):
        opposite = {"equ": "ne", "ltu": "ge", "leu": "gt", "gtu": "le", "geu": "lt"}[word]
        return apply("invert", _comparison(opposite, a, b))
    return apply(word, a, b)
