"""Stands a symbol in for each of a call's numbers, so that the kernels take it at run time.

A number that turns out to shape the code is fixed instead, as any other setting is.
"""

import math
from collections.abc import Collection, Iterable
from typing import Any

import sympy
import torch
from torch._dynamo.source import ConstantSource
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils import _pytree as pytree

from translate.compiler.frontends.torch.tracing.steps import Number

SYMBOLIC = (torch.SymInt, torch.SymFloat)
_LARGEST_INTEGER = 2**30
# These run the same ops whatever their numbers are.
_ARITHMETIC = ("add", "sub", "mul", "div", "truediv", "true_divide", "lerp", "addcmul", "addcdiv")
_TAKE_NUMBERS = {
    *_ARITHMETIC,
    *(f"{prefix}{name}" for name in _ARITHMETIC for prefix in ("r", "i", "foreach_")),
    *("lt", "le", "gt", "ge", "eq", "ne", "clamp", "clip", "clamp_min", "clamp_max", "leaky_relu", "where"),
    *("masked_fill", "fill", "full", "full_like", "new_full", "arange", "tril", "triu"),
    *("getitem", "setitem", "narrow", "select", "scaled_dot_product_attention"),
    *("zeros", "ones", "new_zeros", "new_ones"),
}
# These take only a plain `eps`, and hand it to one of their ops as it is.
_NORMS = ("layer_norm", "rms_norm", "group_norm", "batch_norm", "instance_norm")


def symbols_in(value: Any) -> set[sympy.Symbol]:
    numbers = (each for each in pytree.tree_leaves(value) if isinstance(each, SYMBOLIC))
    return {symbol for each in numbers for symbol in each.node.expr.free_symbols}


def is_instance(value: Any, kinds: Any) -> bool:
    """`isinstance`, for which a symbol is the number that it stands for."""
    return isinstance(value.node.hint if isinstance(value, SYMBOLIC) else value, kinds)


class Numbers:
    def __init__(self, env: ShapeEnv, plain: Collection[str] | None, counters: Collection[str]) -> None:
        """The paths in `plain` get no symbol, and with None no path does. `counters` are attributes' integers."""
        self.read: dict[sympy.Symbol, Number] = {}
        self.are_inspected = False  # the call may have asked a symbol for its class or its text
        self._env, self._plain, self._counters = env, plain, counters
        self._made: dict[Any, Any] = {}  # by its path, or by the name and value that attributes share
        self._numbers: dict[sympy.Symbol, Number] = {}
        self._fixed: set[sympy.Symbol] = set()
        self._markers: dict[float, torch.SymFloat] = {}
        self._free_index: torch.SymInt | None = None
        self._unseen: set[float] = set()

    def of_argument(self, path: str, value: Any) -> Any:
        return self._symbol(path, path, value)

    def of_attribute(self, path: str, name: str, value: Any) -> Any:
        """The layers of a model have equal settings, which one argument serves. Integers are mostly sizes."""
        if path in self._counters:
            return self._symbol(path, path, value)
        return self._symbol((name, repr(value)), path, value) if type(value) is float else value

    def _symbol(self, key: Any, path: str, value: Any) -> Any:
        is_float = type(value) is float and math.isfinite(value)
        is_count = type(value) is int and 0 <= value < _LARGEST_INTEGER
        if self._plain is None or path in self._plain or not (is_float or is_count):
            return value
        if key not in self._made:
            source = ConstantSource(f"number_{len(self._made)}")
            symbol = self._env.create_unspecified_symbol(value, source, DimDynamic.DYNAMIC)
            make = self._env.create_symfloatnode if is_float else self._env.create_symintnode
            self._made[key] = make(symbol, hint=value, source=source)
            self._numbers[symbol] = Number(symbol, value, [])
        paths = self._numbers[self._made[key].node._expr].paths
        if path not in paths:
            paths.append(path)
        return self._made[key]

    def note_read(self, value: Any) -> None:
        self.read |= {each: self._numbers[each] for each in value.node._expr.free_symbols if each in self._numbers}

    def as_index(self, index: torch.SymInt) -> str:
        """Its path, if it is just one of the numbers. Its next use as an index then does not fix it."""
        number = self._numbers.get(index.node._expr)
        self._free_index = index if number else None
        return number.paths[0] if number else ""

    def index(self, number: torch.SymInt) -> int:
        """Stands in for `SymInt.__index__`."""
        is_free, self._free_index = number is self._free_index, None
        return number.node.hint if is_free else number.node.int_()

    def for_function(self, name: str, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The arguments that one of torch's functions is given in place of these."""
        if not self.read or name.strip("_") in _TAKE_NUMBERS:
            return args, kwargs
        tensors = (each for each in pytree.tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor))
        sizes = symbols_in([tuple(each.shape) for each in tensors])

        def fixed(number: Any) -> Any:
            symbols = symbols_in(number)
            own = (symbols & self._numbers.keys()) - sizes
            self._fixed |= own
            return number.node.hint if own and own == symbols else number

        if name in _NORMS and isinstance(kwargs.get("eps"), torch.SymFloat) and kwargs["eps"] > 0:
            kwargs = kwargs | {"eps": self._marker(kwargs["eps"])}
        return pytree.tree_map_only(SYMBOLIC, fixed, (args, kwargs))

    def _marker(self, number: torch.SymFloat) -> float:
        """A plain number that nothing else is, by which the symbol is found again among an op's arguments."""
        marker = (2**23 + 1237 + len(self._markers)) * 2.0**-43  # float32 holds it exactly
        self._markers[marker] = number
        self._unseen.add(marker)
        return marker

    def for_op(self, argument: float) -> Any:
        self._unseen.discard(argument)
        return self._markers.get(argument, argument)

    def fixed(self, conditions: Iterable[Any]) -> set[sympy.Symbol]:
        """Those that the trace holds for at one value alone."""
        if self.are_inspected:
            return set(self.read)
        equations = (each.free_symbols for each in conditions if isinstance(each, sympy.Eq))
        pinned = {symbol for symbols in equations if len(symbols) == 1 for symbol in symbols}
        replaced = {symbol for symbol in self.read if self._env.replace(symbol).is_number}
        lost = symbols_in([self._markers[each] for each in self._unseen])
        return (self._fixed | pinned | replaced | lost) & self.read.keys()
