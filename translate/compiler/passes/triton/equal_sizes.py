"""Reads each size once, where the host code sees to it that several axes have it. Equal masks then read alike."""

from collections import Counter
from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer

_SIZE = ir.Tile(dtypes.INT32)


def share_sizes(program: ir.Program) -> ir.Program:
    return walk.map_kernels(program, _shared)


def _shared(kernel: ir.Function) -> ir.Function:
    words = _words(kernel)
    if not words:
        return kernel
    namer = Namer.of(kernel)
    variables = _variables(kernel.body, words)
    existing = set(variables.values())

    def without_definition(statement: ir.Stmt) -> list[ir.Stmt]:
        return [] if isinstance(statement, ir.Assign) and statement.target in existing else [statement]

    def in_mask(node: Any) -> Any:
        word = words.get(node.args) if _is_size(node) and node.option("raw") else None
        if not word:
            return node
        if word.isdigit():
            return static.const(int(word))
        if word not in variables:
            variables[word] = ir.Name(namer.fresh(word, f"{word}_size"), _SIZE)
        return variables[word]

    body = walk.rewrite(walk.map_statements(kernel.body, without_definition), in_mask)
    sources = _sources(kernel, words)
    definitions = [
        ir.Assign(variables[word], build.op("shape", sources[word], _SIZE, raw=True))
        for word in dict.fromkeys(words.values())
        if word in variables
    ]
    start = next((at for at, each in enumerate(body) if not isinstance(each, ir.Comment)), 0)
    return replace(kernel, body=(*body[:start], *definitions, *body[start:]))


def _is_size(node: Any) -> bool:
    return isinstance(node, ir.Op) and node.name == "shape"


def _words(kernel: ir.Function) -> dict[tuple[ir.Expr, ...], str]:
    """The word for each size that has one, by its array and axis."""
    assigned = walk.assigned(kernel.body)
    return {
        (each.name, static.const(axis)): word
        for each in kernel.parameters
        if getattr(each.name.type, "index_dtype", "") == "int32" and each.name.id not in assigned
        for axis, word in enumerate(each.sizes)
        if word
    }


def _variables(body: ir.Block, words: dict[tuple[ir.Expr, ...], str]) -> dict[str, ir.Name]:
    """The variables that hold one of the sizes already, and never anything else."""
    counts = Counter(name for statement in walk.statements(body) for name in walk.targets(statement))
    found: dict[str, ir.Name] = {}
    for statement in walk.statements(body):
        match statement:
            case ir.Assign(ir.Name() as name, ir.Op("shape", args)) if args in words and counts[name] == 1:
                found.setdefault(words[args], name)
    return found


def _sources(kernel: ir.Function, words: dict[tuple[ir.Expr, ...], str]) -> dict[str, tuple[ir.Expr, ...]]:
    """Where to read each size: from the last array that has it, which is most often a new and aligned one.

    A last axis comes before any other, since only the length of a row has a hint that allows vectors.
    """
    last_axes = [(each.name, static.const(len(each.sizes) - 1)) for each in kernel.parameters]
    return {words[axis]: axis for axis in (*words, *last_axes) if axis in words}
