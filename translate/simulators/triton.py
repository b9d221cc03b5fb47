"""Runs the TTIR that Triton's own front end makes of a kernel. Unlike Triton's interpreter, it has the true types."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from translate.simulators import arithmetic as common
from translate.simulators import boxes, narrow, numbers, ssa
from translate.simulators.arithmetic import Builder, of_floats, of_integers
from translate.simulators.machine import Jump, Machine, Program, Progress, Step, pure, tagged
from translate.simulators.memory import Fault
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Op

# Two float32 to a byte of two 4-bit floats, which is then widened.
_TO_FP4 = re.compile(r"\{ ?\.reg \.b8 (\w+); cvt\.rn\.satfinite\.e2m1x2\.f32 \1, \$1, \$2; cvt\.u32\.u8 \$0, \1; ?\}")


@dataclass(frozen=True)
class Descriptor:
    address: int
    shape: Sequence[int]
    strides: Sequence[int]
    pads_with_nan: bool = False


class TritonProgram(Program):
    @ssa.reading()
    def __init__(self, text: str, file: str, skipped: range = range(0)) -> None:
        ops = ssa.parse(text, file, skipped).walk()
        entry = next((op for op in ops if op.name == "tt.func" and " public " in op.text), None)
        if entry is None:
            raise ssa.Unreadable("there is no kernel in the TTIR")
        self.parameters = [part.partition(": ")[::2] for part in re.split(r"[(,] ?(?=%)", entry.text)[1:]]
        super().__init__(entry, _DIALECT)

    def bind(self, values: Sequence[int | float | Descriptor]) -> dict[str, Any]:
        """Checks what the kernel was compiled to assume of its arguments, which the launcher has to keep true."""
        bound: dict[str, Any] = {}
        for (name, kind), value in zip(self.parameters, values, strict=True):
            element = re.split(r"[ )]", kind)[0]
            if isinstance(value, Descriptor):
                bound[name] = value
            elif numbers.is_float(element):
                bound[name] = numbers.rounded(value, element)
            elif (hint := re.search(r"tt.divisibility = (\d+)", kind)) and value % int(hint[1]):
                raise Fault(f"the kernel was compiled for `{name[1:]}` a multiple of {hint[1]}, and it is not")
            else:
                bound[name] = numbers.wrap(np.int64(value), 64 if "ptr" in element else numbers.width(element))
        return bound


def _junk(element: str) -> float:
    return np.nan if numbers.is_float(element) else numbers.JUNK


def _masked(op: Op, kind: str, mask_at: int, act: Any) -> Step:
    """An access through a tile of pointers, whose operand `mask_at` is its mask if it has one."""
    element = op.types[0].pointee

    def step(machine: Machine, *args: Tile) -> Tile:
        mask = np.asarray(args[mask_at] != 0) if len(args) > mask_at else np.True_
        if mask.any():
            machine.reach((kind, op.line))
        return act(machine, np.asarray(args[0]), mask, element, args)

    return tagged(step, goals={(kind, op.line)})


def _load(op: Op) -> Step:
    def act(machine: Machine, addresses: Tile, mask: Tile, element: str, args: Sequence[Tile]) -> Tile:
        # With no `other`, masked lanes hold anything.
        other = args[2] if len(args) > 2 else _junk(element)
        return machine.memory.load(addresses, mask, other, element, machine.who)

    return _masked(op, "load", 1, act)


def _store(op: Op) -> Step:
    def act(machine: Machine, addresses: Tile, mask: Tile, element: str, args: Sequence[Tile]) -> None:
        machine.memory.store(addresses, mask, args[1], element, machine.who)

    return _masked(op, "store", 2, act)


def _atomic(op: Op) -> Step:
    name = "cas" if op.name.endswith("cas") else op.attribute(r"^ (\w+),")
    count = 2 if name == "cas" else 1

    def act(machine: Machine, addresses: Tile, mask: Tile, element: str, args: Sequence[Tile]) -> Tile:
        return common.atomic(machine, name, element, addresses, mask, args[1 : 1 + count], "relaxed" not in op.text)

    return _masked(op, "atomic", 1 + count, act)


def _descriptor(op: Op) -> Step:
    def step(machine: Machine, address: Tile, *sizes: Tile) -> Descriptor:
        rank = len(sizes) // 2
        shape, strides = list(map(int, sizes[:rank])), list(map(int, sizes[rank:]))
        return Descriptor(int(address), shape, strides, "padding = 2" in op.text or "nan" in op.text)

    return step


def _descriptor_access(op: Op) -> Step:
    result = op.types[-1]
    kind = op.name.rpartition("_")[2]
    goal = (f"descriptor {kind}", op.line)  # one line may load both ways
    block = op.numbers(r"tensordesc<(?:tensor<)?((?:\d+x)+)")
    size = numbers.storage(result.element).itemsize

    def step(machine: Machine, source: Descriptor, *rest: Tile) -> Tile:
        starts = rest[: len(block)]
        in_bytes = [source.address, *(n * size for n in (*source.strides[:-1], block[-1], int(starts[-1])))]
        if any(n % 16 for n in in_bytes) or source.strides[-1] != 1:
            raise Fault(f"a descriptor {kind} is not 16-byte aligned")
        machine.reach(goal)
        firsts = list(map(int, starts))
        spans = tuple(map(boxes.span_inside, firsts, block, source.shape))
        offsets, mask = boxes.layout(tuple(block), tuple(stride * size for stride in source.strides), spans)
        addresses = offsets + (source.address + sum(map(operator.mul, firsts, source.strides)) * size)
        padding = np.nan if source.pads_with_nan else 0
        if kind == "store":
            return machine.memory.store(addresses, mask, np.reshape(rest[-1], block), result.element, machine.who)
        return machine.memory.load(addresses, mask, padding, result.element, machine.who).reshape(result.shape)

    return tagged(step, goals={goal})


def _barrier(op: Op) -> Step:
    def step(machine: Machine) -> None:
        machine.who.phase += 1

    return step


def _dot(op: Op) -> Step:
    element = op.types[-1].element
    truncates = op.types[0].element == "f32" and op.attribute(r"inputPrecision = (\w+)", "ieee") == "tf32"

    def step(machine: Machine, a: Tile, b: Tile, total: Tile) -> Tile:
        if truncates and not machine.precise:
            a, b = (numbers.rounded(value, "tf32", towards_zero=True) for value in (a, b))
        return common.matmul(machine, a, b, total, element)

    return step


def _scaled_dot(op: Op) -> Step:
    """Either side may have no scales. Those of the right one have a row for each of its columns."""
    sides = op.text.partition(" lhs = ")[0].split(",")
    has_scales = [" scale " in side for side in sides[:2]]
    formats = [op.attribute(rf"\b{side} = (\w+)") for side in ("lhs", "rhs")]
    inner_axes = (-1, -2)
    packed_axes = [-2 if "lhs_k_pack = false" in op.text else -1, -1 if "rhs_k_pack = false" in op.text else -2]

    def step(machine: Machine, *args: Tile) -> Tile:
        rest = iter(args)
        operands = []
        for side in range(2):
            values = next(rest)
            if formats[side] == "e2m1":
                values = narrow.from_bits(narrow.unpacked(values, packed_axes[side]), numbers.FP4)
            if has_scales[side]:
                scales = next(rest)
                if scales.dtype.kind == "i":
                    scales = narrow.from_bits(scales, numbers.SCALE)
                values = narrow.scaled(values, scales.mT if side else scales, inner_axes[side])
            operands.append(values)
        return common.matmul(machine, operands[0], operands[1], next(rest), "f32")

    return step


def _library_call(op: Op) -> Step:
    symbol = re.sub(r"_f(32|64)$", "", op.attribute(r'symbol = "__(?:nv|ocml)_(\w+)"'))
    if (basic := re.fullmatch(r"[fd](add|sub|mul|div|sqrt)_r[nzud]", symbol)) is not None:
        return of_floats(common.INSTRUCTIONS[basic[1]])(op)
    names = (symbol, symbol.removesuffix("f"), symbol[1:].removesuffix("_rn"))  # as in exp, expf and fsqrt_rn
    function = next((common.FLOAT_FUNCTIONS[name] for name in names if name in common.FLOAT_FUNCTIONS), None)
    if function is None and symbol not in ("powi", "powif", "pown"):
        raise ssa.Unreadable(f"libdevice's `{symbol}` is not simulated")
    return of_floats(function or np.power)(op)


def _assembly(op: Op) -> Step:
    text = op.attribute(r'^ "([^"]*)"')
    if re.fullmatch(r"fence\.acq_rel\.\w+; mov\.u32 \$0, 0;", text):
        return lambda machine: np.int64(0)
    if text == "cvt.rn.bf16x2.f32 $0, $1, $2;" and op.types[-1].element == "f32":
        return _upper_half
    if _TO_FP4.fullmatch(" ".join(text.replace("\\0A", " ").split())):
        return _pair_of_fp4
    found = re.fullmatch(r"(\w+)(?:\.(?:approx|full|r[nzpm]))?(?:\.ftz)?\.f(?:32|64) \$0, \$1(?:, \$2)?;", text)
    if not found or found[1] not in common.INSTRUCTIONS:
        raise ssa.Unreadable("inline assembly is not simulated")
    return of_floats(common.INSTRUCTIONS[found[1]])(op)


def _upper_half(machine: Machine, high: Tile, low: Tile) -> Tile:
    """A pair of bfloat16, read as one float32."""
    if numbers.encode(low, "f32").any():
        raise ssa.Unreadable("a pair of bfloat16 is simulated only with zero for its second")
    return machine.round(high, "bf16")


def _pair_of_fp4(machine: Machine, high: Tile, low: Tile) -> Tile:
    codes = [numbers.encode(machine.at_step(each, "f32"), numbers.FP4).view(np.uint8) for each in (high, low)]
    return codes[0].astype(np.int64) << 4 | codes[1]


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


def _go_to(op: Op) -> Step:
    targets = [(label, ssa.values_in(values)) for label, values in re.findall(r"(\^\w+)(\([^)]*\))?", op.text)]
    goals = [(name, op.line) for name in ("true branch", "false branch")] if len(targets) > 1 else []

    def step(machine: Machine, condition: Tile = True) -> Jump:
        branch = 0 if condition else 1
        machine.reach(*goals[branch : branch + 1])
        return Jump(targets[branch][0], [machine.values[name] for name in targets[branch][1]])

    return tagged(step, goals=set(goals), operands=op.operands[: len(targets) - 1])


def _compare_integers(op: Op) -> Step:
    word = op.attribute(r"^ (\w+),")
    return common.compare_integers(op, word[-2:], not word.startswith("u"))


def _compare_floats(op: Op) -> Step:
    word = op.attribute(r"^ (\w+),")
    return common.compare_floats(word[1:], word.startswith("o"))


def _constant(op: Op) -> Step:
    if op.text.strip() in ("true", "false"):
        value = np.int64(op.text.strip() == "true")
        return lambda machine: value
    return common.constant(op, op.attribute(r"^ (?:dense<)?([^>:]*?)>? :"))


def _from_grid(what: str) -> Builder:
    def build(op: Op) -> Step:
        axis = "xyz".index(op.attribute(r"^ (\w)"))
        return lambda machine: np.int64(getattr(machine, what)[axis])

    return build


def _range(op: Op) -> Step:
    values = np.arange(int(op.attribute(r"start = (-?\d+)")), int(op.attribute(r"end = (-?\d+)")))
    return lambda machine: values


def _transpose(op: Op) -> Step:
    order = op.numbers(r"array<i32: ([^>]*)>")
    return lambda machine, value: np.transpose(value, order)


def _axis(op: Op) -> int:
    return int(op.attribute(r"axis = (\d+)"))


def _gather(op: Op) -> Step:
    axis = _axis(op)

    def step(machine: Machine, source: Tile, indices: Tile) -> Tile:
        if np.any((indices < 0) | (indices >= source.shape[axis])):
            raise Fault("it gathers from outside a tile")
        return np.take_along_axis(source, indices, axis)

    return step


def _poison(op: Op) -> Step:
    kind = op.types[-1]
    return lambda machine: np.full(kind.shape, _junk(kind.element))


def _clamp(value: Tile, low: Tile, high: Tile) -> Tile:
    return np.fmin(np.fmax(value, low), high)


def _in_order(left: Sequence[Tile], right: Sequence[Tile]) -> list[Tile]:
    return [*left, *right]


_OF_FLOATS = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide, "negf": np.negative}
_OF_FLOATS |= {"remf": np.fmod, "maxnumf": np.fmax, "minnumf": np.fmin, "maximumf": np.maximum, "minimumf": np.minimum}
_OF_INTEGERS: dict[str, Any] = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "maxsi": np.maximum,
    "minsi": np.minimum,
}
_OF_INTEGERS |= {"andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor}
_DIALECT: dict[str, Builder] = {
    **{f"math.{name}": of_floats(function) for name, function in common.FLOAT_FUNCTIONS.items()},
    **{f"arith.{name}": of_floats(function) for name, function in _OF_FLOATS.items()},
    **{f"arith.{name}": of_integers(function) for name, function in _OF_INTEGERS.items()},
    "math.absf": of_floats(np.abs),
    "math.absi": of_integers(np.abs),
    "tt.precise_divf": of_floats(np.divide),
    "tt.precise_sqrt": of_floats(np.sqrt),
    "tt.clampf": lambda op: of_floats(np.clip if "= all" in op.text else _clamp)(op),
    "tt.mulhiui": of_integers(lambda a, b: a * b >> np.uint64(32), is_signed=False),
    "tt.extern_elementwise": _library_call,
    "tt.elementwise_inline_asm": _assembly,
    "arith.maxui": of_integers(np.maximum, is_signed=False),
    "arith.minui": of_integers(np.minimum, is_signed=False),
    "arith.divsi": lambda op: common.division(op, True, "zero"),
    "arith.divui": lambda op: common.division(op, False, "zero"),
    "arith.remsi": lambda op: common.division(op, True, "zero", remainder=True),
    "arith.remui": lambda op: common.division(op, False, "zero", remainder=True),
    "arith.shli": lambda op: common.shift(op, "left"),
    "arith.shrsi": lambda op: common.shift(op, "arithmetic"),
    "arith.shrui": lambda op: common.shift(op, "logical"),
    "arith.cmpi": _compare_integers,
    "arith.cmpf": _compare_floats,
    **dict.fromkeys(
        ("arith.extsi", "arith.trunci", "arith.extf", "arith.truncf", "arith.sitofp", "arith.fptosi"), common.convert
    ),
    **dict.fromkeys(("arith.extui", "arith.uitofp", "arith.fptoui"), lambda op: common.convert(op, is_signed=False)),
    "tt.fp_to_fp": lambda op: common.convert(op, direction="zero" if "rtz" in op.text else ""),
    **dict.fromkeys(("tt.bitcast", "arith.bitcast"), common.bitcast),
    **dict.fromkeys(("tt.int_to_ptr", "tt.ptr_to_int"), common.unchanged),
    "arith.constant": _constant,
    "arith.select": common.select,
    "ub.poison": _poison,
    "tt.make_range": _range,
    **dict.fromkeys(("tt.splat", "tt.broadcast"), common.broadcast),
    **dict.fromkeys(("tt.reshape", "tt.expand_dims"), common.reshape),
    "tt.unsplat": lambda op: pure(lambda machine, value: np.asarray(value).reshape(())),  # its text has no result type
    "tt.trans": _transpose,
    "tt.join": lambda op: lambda machine, a, b: np.stack([a, b], -1),
    "tt.split": lambda op: lambda machine, value: [value[..., 0], value[..., 1]],
    "tt.gather": _gather,
    "tt.dot": _dot,
    "tt.dot_scaled": _scaled_dot,
    "tt.reduce": lambda op: common.reduction(op, _axis(op), _in_order),
    "tt.scan": lambda op: common.scan(op, _axis(op), "reverse = true" in op.text, _in_order),
    "tt.get_program_id": _from_grid("block"),
    "tt.get_num_programs": _from_grid("grid"),
    "scf.if": common.branch,
    "scf.for": _for,
    "scf.while": _while,
    **dict.fromkeys(("cf.br", "cf.cond_br"), _go_to),
    **dict.fromkeys(("scf.yield", "scf.condition", "tt.reduce.return", "tt.scan.return"), common.jump("yield")),
    "tt.return": common.jump("return"),
    "tt.addptr": common.advance_pointer,
    "tt.load": _load,
    "tt.store": _store,
    **dict.fromkeys(("tt.atomic_rmw", "tt.atomic_cas"), _atomic),
    "tt.make_tensor_descriptor": _descriptor,
    **dict.fromkeys(("tt.descriptor_load", "tt.descriptor_store"), _descriptor_access),
    **dict.fromkeys(("gpu.barrier", "ttg.barrier"), _barrier),
    "tt.assert": common.check,
    **dict.fromkeys(("tt.print", "llvm.intr.assume"), common.nothing),
}
