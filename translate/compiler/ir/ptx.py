"""Reads the text of an `assembly` op: straight-line PTX. rules/ptx.toml has the instructions that it may have."""

import re
from dataclasses import dataclass

from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.core.resources import rules

_STATEMENT = re.compile(r"(?:@(!?)(\S+) )?(\S+) ?(.*)")


@dataclass(frozen=True)
class Instruction:
    spelling: str  # such as cvt.rn.f16x2.f32
    operands: tuple[str, ...]  # the result comes first
    guard: str = ""  # the predicate under which it runs
    is_negated: bool = False

    @property
    def name(self) -> str:
        return self.spelling.partition(".")[0]

    @property
    def _types(self) -> list[str]:
        return [word for word in self.spelling.split(".")[1:] if word.removesuffix("x2") in rules("ptx")["types"]]

    @property
    def dtypes(self) -> list[str]:
        return [rules("ptx")["types"][word.removesuffix("x2")] for word in self._types]

    @property
    def pairs(self) -> list[int]:
        """Which of its types stand for two elements in one register."""
        return [position for position, word in enumerate(self._types) if word.endswith("x2")]

    @property
    def modifiers(self) -> list[str]:
        return [word for word in self.spelling.split(".")[1:] if word not in self._types]

    @property
    def is_hint(self) -> bool:
        return self.spelling.startswith(tuple(rules("ptx")["hints"]))

    @property
    def is_known(self) -> bool:
        """Whether it only computes with registers, in a way that the table has."""
        row = rules("ptx")["instructions"].get(self.name)
        return row is not None and set(self.modifiers) <= set(row.get("modifiers", ()))


def parse(text: str) -> list[Instruction]:
    """Leaves out comments, declarations and the braces of scopes."""
    instructions = []
    for statement in re.sub(r"//.*|/\*(?s:.*?)\*/", "", text).split(";"):
        found = _STATEMENT.fullmatch(" ".join(statement.split()).lstrip("{} "))
        if found and not found[3].startswith(".reg"):
            negation, guard, spelling, rest = found.groups("")
            operands = tuple(each.strip() for each in re.findall(r"\{[^}]*\}|[^,\s][^,]*", rest))
            instructions.append(Instruction(spelling, operands, guard, bool(negation)))
    return instructions


def registers_in(operand: str) -> list[str]:
    """An operand such as `{a, b}` has several, of which the first is the lowest."""
    return [name.strip() for name in operand.strip("{}").split(",")]


def saturated(whole: ir.Expr, dtype: str) -> ir.Expr:
    """A whole float32 as an integer of up to 32 bits, as `cvt` gives it: the nearest that fits, and 0 for NaN."""
    target = dtypes.named(dtype)
    least = -(2 ** (dtypes.bits(dtype) - 1)) if dtype in dtypes.SIGNED else 0
    end = least + 2 ** dtypes.bits(dtype)
    fits = build.elementwise("lt", whole, static.const(float(end)))
    inside = build.where(fits, build.elementwise("max", whole, static.const(float(least))), static.const(0.0))
    is_large = build.elementwise("ge", whole, static.const(float(end)))
    return build.where(is_large, build.full((), static.const(end - 1), target), build.cast(inside, target))
