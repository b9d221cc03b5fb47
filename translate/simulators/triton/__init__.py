"""Runs the TTIR that Triton's own front end makes of a kernel. Unlike Triton's interpreter, it has the true types."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from translate.simulators import arithmetic as common
from translate.simulators import numbers, ssa
from translate.simulators.arithmetic import Builder, of_floats, of_integers
from translate.simulators.machine import Machine, Program, Step, pure
from translate.simulators.memory import Fault
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Op
from translate.simulators.triton import control, libdevice, memory, products, ptx
from translate.simulators.triton.memory import Descriptor

__all__ = ["Descriptor", "TritonProgram"]


class TritonProgram(Program):
    @ssa.reading()
    def __init__(self, text: str, file: str, skipped: range = range(0)) -> None:
        functions = [op for op in ssa.parse(text, file, skipped).walk() if op.name == "tt.func"]
        kernel = next((function for function in functions if function.text.startswith(" public ")), None)
        if kernel is None:
            raise ssa.Unreadable("there is no kernel in the TTIR")
        self.parameters = control.parameters_of(kernel)
        # A launch runs the first region. The others are the functions that were not inlined.
        callees = [function.regions[0] for function in functions if function is not kernel]
        entry = replace(kernel, regions=[*kernel.regions, *callees])
        super().__init__(entry, _DIALECT | control.ops_for(functions) | memory.ops_for(functions))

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
                bound[name] = numbers.literal(str(int(value)), "i64" if "ptr" in element else element)[()]
        return bound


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


def _histogram(op: Op) -> Step:
    """Values outside the bins are not counted."""
    (bins,) = op.types[-1].shape

    def step(machine: Machine, values: Tile, mask: Tile = 1) -> Tile:
        return np.bincount(values[(values >= 0) & (values < bins) & (mask != 0)], minlength=bins)

    return step


def _high_product(op: Op) -> Step:
    bits = numbers.width(op.types[-1].element)
    return pure(lambda machine, a, b: libdevice.high_product(a, b, bits, is_signed=False))


def _poison(op: Op) -> Step:
    kind = op.types[-1]
    return lambda machine: np.full(kind.shape, memory.junk(kind.element))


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
    **products.OPS,
    **{f"math.{name}": of_floats(function) for name, function in common.FLOAT_FUNCTIONS.items()},
    **{f"arith.{name}": of_floats(function) for name, function in _OF_FLOATS.items()},
    **{f"arith.{name}": of_integers(function) for name, function in _OF_INTEGERS.items()},
    "math.absf": of_floats(np.abs),
    "math.absi": of_integers(np.abs),
    "tt.precise_divf": of_floats(np.divide),
    "tt.precise_sqrt": of_floats(np.sqrt),
    "tt.clampf": lambda op: of_floats(np.clip if "= all" in op.text else _clamp)(op),
    "tt.mulhiui": _high_product,
    "tt.extern_elementwise": libdevice.call,
    "tt.elementwise_inline_asm": ptx.assembly,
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
    "tt.fp_to_fp": lambda op: common.convert(op, direction="zero" if op.says("rtz") else ""),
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
    "tt.cat": lambda op: lambda machine, a, b: np.concatenate([a, b]),
    "tt.gather": _gather,
    "tt.histogram": _histogram,
    "tt.reduce": lambda op: common.reduction(op, _axis(op), _in_order),
    "tt.scan": lambda op: common.scan(op, _axis(op), "reverse = true" in op.text, _in_order),
    "tt.get_program_id": _from_grid("block"),
    "tt.get_num_programs": _from_grid("grid"),
    "tt.assert": common.check,
    **dict.fromkeys(("tt.print", "llvm.intr.assume"), common.nothing),
}
