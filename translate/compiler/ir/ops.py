"""The signatures and effects of ops, and the ops that each stage allows. rules/ops.toml describes the notation."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

from translate.compiler.ir import nodes as ir
from translate.core.resources import rules, unmerged_rules

Effect = Literal["read", "write", "atomic", "overwrite", "accumulate", "barrier", "print", "assert", "marker"]


def is_compile_time(kind: ir.Type) -> bool:
    if isinstance(kind, ir.Tuple):
        return all(map(is_compile_time, kind.items))
    return isinstance(kind, ir.Number | ir.DType | ir.Static)


_KINDS: dict[str, Callable[[ir.Type], bool]] = {
    "any": lambda kind: True,
    "array": lambda kind: isinstance(kind, ir.Array),
    "dtype": lambda kind: isinstance(kind, ir.DType | ir.Static),
    "handle": lambda kind: isinstance(kind, ir.Handle),
    "list": lambda kind: isinstance(kind, ir.ArrayList),
    "none": lambda kind: isinstance(kind, ir.Static),
    "number": lambda kind: isinstance(kind, ir.Number),
    "static": is_compile_time,
    "tile": lambda kind: isinstance(kind, ir.Tile),
    "tuple": lambda kind: isinstance(kind, ir.Tuple),
    "value": lambda kind: isinstance(kind, ir.Tile | ir.Number),
}


def _is_of(kind: ir.Type, allowed: str) -> bool:
    return any(_KINDS[name](kind) for name in allowed.split("|"))


@dataclass(frozen=True)
class Signature:
    operands: tuple[str, ...]  # the kind of each
    required: int  # how many of them
    is_variadic: bool  # the last may be repeated
    options: frozenset[str]
    required_options: frozenset[str]
    result: str

    @classmethod
    def parse(cls, text: str) -> "Signature":
        match = re.fullmatch(r"\(([^;]*);?(.*)\) -> (\S+)", text)
        if not match:
            raise ValueError(f"`{text}` is not a signature")
        operands = match[1].replace(",", " ").split()
        options = match[2].replace(",", " ").split()
        return cls(
            operands=tuple(operand.rstrip("?*") for operand in operands),
            required=sum(not operand.endswith(("?", "*")) for operand in operands),
            is_variadic=match[1].endswith("*"),
            options=frozenset(option.rstrip("?") for option in options),
            required_options=frozenset(option for option in options if not option.endswith("?")),
            result=match[3],
        )

    def problem(self, op: ir.Op) -> str:
        """What is wrong with the op, or nothing."""
        count = len(op.args)
        if count < self.required or (count > len(self.operands) and not self.is_variadic):
            return f"`{op.name}` cannot take {count} operands"
        for position, operand in enumerate(op.args):
            kind = self.operands[min(position, len(self.operands) - 1)]
            if not _is_of(operand.type, kind):
                return f"operand {position} of `{op.name}` must be {kind}, and is {type(operand.type).__name__}"
        given = {name for name, _ in op.options}
        if unknown := given - self.options:
            return f"`{op.name}` has no option `{min(unknown)}`"
        if missing := self.required_options - given:
            return f"`{op.name}` needs the option `{min(missing)}`"
        if not _is_of(op.type, self.result):
            return f"the result of `{op.name}` must be {self.result}, and is {type(op.type).__name__}"
        return ""


@dataclass(frozen=True)
class Stage:
    """What a program may hold at some point on its way. An op has to match one of its signatures."""

    title: str
    signatures: Mapping[str, tuple[Signature, ...]]
    is_final: bool = False  # loads, stores and atomics are ops by then, and everything stands where it is printed

    def problem(self, op: ir.Op) -> str:
        if op.name not in self.signatures:
            return f"`{op.name}` is not allowed in {self.title}"
        problems = [signature.problem(op) for signature in self.signatures[op.name]]
        return problems[-1] if all(problems) else ""


def _signature(row: Mapping[str, Any]) -> Signature | None:
    """None for a row that only spells its op."""
    if "signature" in row:
        return Signature.parse(row["signature"])
    if "result" not in row:
        return None
    operands = ", ".join(["value"] * row["arity"])
    options = ", ".join(f"{option}?" for option in row.get("options", ()))
    return Signature.parse(f"({operands}; {options}) -> value")


def _signatures(table: Mapping[str, Any]) -> dict[str, Signature]:
    return {name: signature for name, row in table.items() if (signature := _signature(row))}


@cache
def source_stage() -> Stage:
    """What a front end gives."""
    signatures = _signatures(unmerged_rules("ops"))
    return Stage("a front end's output", {name: (signature,) for name, signature in signatures.items()})


@cache
def lowering_stage(target: str) -> Stage:
    """What lies between two of a target's passes: the source's ops, and the target's own."""
    signatures = dict(source_stage().signatures)
    for name, signature in _signatures(rules(f"to_{target}")["ops"]).items():
        signatures[name] = (*signatures.get(name, ()), signature)
    added = frozenset(rules(f"to_{target}")["stages"]["elementwise_options"])
    for name in filter(is_elementwise, signatures):
        signatures[name] = tuple(replace(each, options=each.options | added) for each in signatures[name])
    return Stage(f"the passes for {target}", signatures)


@cache
def final_stage(target: str) -> Stage:
    """What a target's back end prints. Where the target gives an op a signature of its own, only that one holds."""
    lowered = rules(f"to_{target}")["stages"]["lowered"]
    during = lowering_stage(target).signatures
    signatures = {name: each[-1:] for name, each in during.items() if name not in lowered}
    return Stage(f"what is printed as {target}", signatures, is_final=True)


def is_elementwise(name: str) -> bool:
    """Whether the op's operands are broadcast and promoted."""
    return "result" in rules("ops")[name]


@cache
def effect(name: str) -> Effect | None:
    """None for an op whose result depends on its operands alone."""
    return rules("ops")[name].get("effect")
