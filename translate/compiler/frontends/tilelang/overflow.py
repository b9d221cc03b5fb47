"""Says which of a kernel's integer ops can overflow, and keeps the checks that this makes necessary.

Arithmetic on counters and sizes fits: `wide_indices` sees to that, or else TileLang takes it for granted too.
Arithmetic on data does not, so the prover's word on its sign does not count.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from translate.compiler.frontends.tilelang.magnitudes import Magnitudes
from translate.compiler.ir import dtypes, static, walk
from translate.compiler.ir import nodes as ir

_GROWING = ("add", "sub", "mul", "lshift", "neg")


class Overflow:
    def __init__(self, magnitudes: Magnitudes, fits: Callable[[ir.Expr], bool]) -> None:
        """`fits` says whether a value that depends on no data is sure to fit its dtype."""
        self._magnitudes = magnitudes
        self._fits = fits
        self.boxes_fit = True  # no box can overflow between its first position and its last

    def marked(self, block: ir.Block) -> ir.Block:
        return walk.rewrite(walk.rewrite(block, self._with_checks), self._mark)

    def _mark(self, node: Any) -> Any:
        if isinstance(node, ir.Op) and self._may_overflow(node):
            return replace(node, options=(*node.options, ("wrapping", static.TRUE)))
        return node

    def _with_checks(self, node: Any) -> Any:
        if isinstance(node, ir.Gather):
            doubtful = {axis for axis, index in enumerate(node.indices) if self._may_have_overflowed(index)}
            return replace(node, non_negative=node.non_negative - doubtful)
        if not isinstance(node, ir.View):
            return node
        doubtful = {axis for axis in node.may_miss if self._may_have_overflowed(node.offsets[axis])}
        for axis in node.may_miss:
            if not node.aligned and not static.is_one(node.shape[axis]) and self._is_data(node.offsets[axis]):
                doubtful.add(axis)
                self.boxes_fit = False
        return replace(node, non_negative=node.non_negative - doubtful)

    def _may_overflow(self, op: ir.Op) -> bool:
        is_integer = isinstance(op.type, ir.Tile) and dtypes.may_be(op.type.dtype, "int32", "int64")
        if op.name not in _GROWING or not is_integer or dtypes.may_be(dtypes.of(op), *dtypes.FLOATS):
            return False
        return self._is_data(op) or not self._fits(op)

    def _may_have_overflowed(self, index: ir.Expr) -> bool:
        return any(isinstance(each, ir.Op) and self._may_overflow(each) for each in self._sources(index, set()))

    def _is_data(self, value: ir.Expr) -> bool:
        """Whether it depends on what is in memory, on a variable, or on a scalar argument."""
        return any(
            not isinstance(each, ir.Op) and not self._magnitudes.is_counted(each)
            for each in self._sources(value, set())
        )

    def _sources(self, value: ir.Expr, seen: set[str]) -> list[ir.Expr]:
        """The value and all that it is computed from, up to what has a known bound or is a loop's counter."""
        if static.is_static(value):
            return []
        if isinstance(value, ir.Op):
            is_remainder = value.name == "mod" and self._magnitudes.of(value) is not None
            operands = () if is_remainder else value.args
        elif isinstance(value, ir.Name) and value.id not in seen | self._magnitudes.counters:
            seen.add(value.id)
            operands = tuple(self._magnitudes.definitions.get(value.id, ()))
        else:
            operands = ()
        return [value, *(source for operand in operands for source in self._sources(operand, seen))]
