"""The conditions on sizes under which a trace holds. What torch asks only to choose strides is left out."""

import re
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

import sympy
import torch
from sympy.core.relational import Relational
from torch._dynamo.source import ConstantSource
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils._sympy.functions import FloorDiv, TruncToInt

from translate.compiler.frontends.torch.tracing.functions import Watcher

# Like the elementwise functions, these compute the same whichever of two sizes is the larger.
_FOR_ANY_SIZES = {
    *("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "contiguous", "clone", "detach", "alias"),
    *("transpose", "permute", "t", "unsqueeze", "expand", "expand_as", "repeat", "repeat_interleave", "cat", "stack"),
    *("to", "type", "type_as", "float", "half", "bfloat16", "double", "where", "masked_fill", "dropout", "embedding"),
    *("matmul", "mm", "bmm", "linear", "einsum", "attention", "softmax", "log_softmax", "logsumexp"),
    *("sum", "mean", "prod", "amax", "amin", "max", "min", "argmax", "argmin", "norm", "cumsum", "cumprod"),
    *("layer_norm", "rms_norm", "group_norm", "batch_norm", "instance_norm", "normalize"),
}
_ABOUT_STRIDES = re.compile("stride|contiguous|memory_format|physical_perm|overlapping")


class SizeEnv(ShapeEnv):
    """It answers a comparison of strides from the example, and neither requires that answer nor learns from it."""

    def __init__(self, watcher: Watcher) -> None:
        super().__init__(duck_shape=False, specialize_zero_one=False)
        self._watcher = watcher
        self.hints: dict[sympy.Symbol, int] = {}  # of the sizes' symbols

    def new_size(self, hint: int) -> torch.SymInt:
        source = ConstantSource(f"size_{len(self.hints)}")
        symbol = self.create_symbol(hint, source, DimDynamic.DYNAMIC)
        self.hints[symbol] = hint
        return self.create_symintnode(symbol, hint=hint, source=source)

    def before_reshape(self, old: Sequence[Any], new: Sequence[Any]) -> None:
        """Takes apart a size that the reshape divides. Quotients of quotients would get ever slower and longer."""
        known = [each for each in new if not (isinstance(each, int) and each == -1)]
        whole, part = (sympy.Mul(*(getattr(getattr(n, "node", n), "expr", n) for n in each)) for each in (old, known))
        if whole != part:
            for quotient in (
                sorted((whole * part).atoms(FloorDiv), key=sympy.count_ops) if len(known) == len(new) else ()
            ):
                self._take_apart(*quotient.args)
            if len(known) < len(new):
                self._take_apart(whole, part)

    def _take_apart(self, dividend: Any, divisor: Any) -> None:
        dividend, divisor = sympy.fraction(self.replace(dividend) / self.replace(divisor))
        symbol = dividend.as_coeff_Mul()[1]
        is_plain = all(each.is_Integer or each in self.hints for each in sympy.Mul.make_args(divisor))
        if divisor == 1 or symbol not in self.hints or not is_plain:
            return
        quotient, rest = divmod(self.hints[symbol], int(divisor.xreplace(self.hints)) or 1)
        if not rest:
            factor = self.new_size(quotient).node.expr if quotient > 1 else 1
            self._set_replacement(symbol, divisor * factor, "a reshape divides it")

    def evaluate_expr(self, orig_expr: Any, hint: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(orig_expr, TruncToInt):  # `int(size / 64.0)`: torch would learn nothing about the size from it
            for symbol in sorted(self.replace(orig_expr).free_symbols & self.hints.keys(), key=str):
                super().evaluate_expr(symbol, self.hints[symbol])
        is_ordering = isinstance(orig_expr, Relational) and orig_expr.rel_op not in ("==", "!=")
        if is_ordering and hint is not None and self._watcher.is_inside and self._is_choosing_strides():
            return sympy.true if hint else sympy.false
        # The answer would not be required anyway, and proving it can take sympy seconds.
        if isinstance(hint, bool) and self._watcher.is_inside and _is_about_layout(orig_expr if hint else ~orig_expr):
            return sympy.true if hint else sympy.false
        return super().evaluate_expr(orig_expr, hint, *args, **kwargs)

    def _get_user_frame(self) -> None:
        """torch wants it only for its logs, and imports all of `torch.export` to find it."""

    def _is_choosing_strides(self) -> bool:
        op = self._watcher.origin().op
        if op in _FOR_ANY_SIZES or is_elementwise(op):
            return True
        frame: FrameType | None = sys._getframe()
        while frame:
            is_torch = frame.f_globals.get("__name__", "").startswith("torch._prims_common")
            if is_torch and _ABOUT_STRIDES.search(frame.f_code.co_name):
                return True
            frame = frame.f_back
        return False


def is_elementwise(op: str) -> bool:
    packet = getattr(torch.ops.aten, op, None) if op else None
    overloads = [getattr(packet, name, None) for name in ("default", "Tensor", "Tensor_Tensor")]
    return any(torch.Tag.pointwise in each.tags for each in overloads if each is not None)


def required_conditions(asked: Sequence[Any], env: ShapeEnv) -> list[Any]:
    """All that the user's code `asked`, and what torch's own code asked other than to choose strides and broadcasts."""
    guards = (guard.expr for guard in env.guards)
    return [*asked, *(each for each in guards if not _is_about_layout(each))]


def _is_about_layout(condition: Any) -> bool:
    """Whether it only says that sizes differ, or that one is more than 1."""
    if not all(symbol.is_integer for symbol in condition.free_symbols):
        return False
    kind = type(condition).__name__
    is_not_one = (kind, *condition.args[1:]) in (("StrictGreaterThan", 1), ("GreaterThan", 2))
    is_not_one |= (kind, *condition.args[:1]) in (("StrictLessThan", 1), ("LessThan", 2))
    return kind == "Unequality" or is_not_one or (kind in ("And", "Or") and all(map(_is_about_layout, condition.args)))
