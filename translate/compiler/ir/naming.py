"""Picks names that collide with nothing."""

import itertools
from collections.abc import Iterable

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk


class Namer:
    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(taken)

    @classmethod
    def of(cls, function: ir.Function) -> "Namer":
        declared = tuple((parameter.name, parameter.parts) for parameter in function.parameters)
        called = {reference.name for reference in walk.find(function.body, ir.FunctionRef)}
        return cls(walk.names((declared, function.body)) | called)

    def fresh(self, *candidates: str) -> str:
        """The first candidate that is free; failing that, the first with a number."""
        numbered = (f"{candidates[0]}_{n}" for n in itertools.count(2))
        name = next(name for name in itertools.chain(candidates, numbered) if name not in self.taken)
        self.taken.add(name)
        return name


def size_word(size: ir.Expr) -> str:
    """What tells a tile size from its siblings: `m` for TILE_SIZE_M, BLOCK_M or TM."""
    if not isinstance(size, ir.Name):
        return ""
    words = [word for word in size.id.lower().split("_") if word not in ("", "tile", "block", "size", "padded")]
    word = words[-1] if words else ""
    return word[1] if len(word) == 2 and word[0] in "tb" else word
