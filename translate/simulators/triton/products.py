"""Matrix products, plain and block-scaled."""

from translate.simulators import arithmetic as common
from translate.simulators import narrow, numbers
from translate.simulators.arithmetic import Builder
from translate.simulators.machine import Machine, Step
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Op


def _dot(op: Op) -> Step:
    """The precisions that add up several products, such as tf32x3, count as float32."""
    element = op.types[-1].element
    truncates = op.types[0].element == "f32" and op.attribute(r"inputPrecision = (\w+)", "ieee") == "tf32"

    def step(machine: Machine, a: Tile, b: Tile, total: Tile) -> Tile:
        if truncates and not machine.precise:
            a, b = (numbers.rounded(value, "tf32", towards_zero=True) for value in (a, b))
            machine.trace.cut_operands = True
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


OPS: dict[str, Builder] = {"tt.dot": _dot, "tt.dot_scaled": _scaled_dot}
