"""Which lanes of a tile lie inside one of Tile IR's views, as a z3 term."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import z3
from terms import Term, wide

from translate.simulators.ssa import Op

_PADDINGS = {"zero": 0.0, "pos_inf": float("inf"), "neg_inf": float("-inf")}


@dataclass(frozen=True)
class View:
    sizes: list[Term]
    tile: tuple[int, ...] = ()
    steps: tuple[int, ...] = ()
    padding: float | None = None

    @classmethod
    def of_tensor(cls, op: Op, scalars: Mapping[str, Term]) -> "View":
        sizes = re.findall(r"[^\s,]+", op.attribute(r"shape = \[([^\]]*)\]", ""))
        return cls([wide(scalars[each]) if each in scalars else z3.BitVecVal(int(each), 64) for each in sizes])

    def tiled(self, op: Op) -> "View | None":
        """None if its axes are permuted or gathered."""
        tile = tuple(op.numbers(r"tile=\(([^)]*)\)"))
        steps = tuple(op.numbers(r"traversal_strides=\[([^\]]*)\]")) or tile
        padding = _PADDINGS.get(op.attribute(r"padding_value = (\w+)", ""))
        is_plain = len(tile) == len(self.sizes) and not re.search("dim_map|sparse_dim", op.text)
        return replace(self, tile=tile, steps=steps, padding=padding) if is_plain else None

    def holds(self, index: list[Term], lane: tuple[Term, ...]) -> Term:
        """A tile starts inside its view, or else the access is undefined."""
        axes = zip(index, self.steps, lane, self.sizes, strict=True)
        return z3.And([wide(at) * step + wide(own) < size for at, step, own, size in axes])

    def padding_as(self, sort: z3.SortRef) -> Term | None:
        if self.padding is None:
            return None
        return z3.FPVal(self.padding, sort) if z3.is_fp_sort(sort) else None if self.padding else z3.BitVecVal(0, sort)
