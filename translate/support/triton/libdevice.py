"""Triton's `libdevice`. Its interpreter has none, so there torch stands in."""

import functools
import importlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
import triton
import triton.language as tl


def round_away(x: torch.Tensor) -> torch.Tensor:
    return torch.where(x.frac().abs() < 0.5, x.trunc(), x.trunc() + x.sign())


def interpreted_call(function: Callable[..., torch.Tensor], *operands: Any) -> Any:
    """`tl.where` makes new tiles of one shape and dtype, whose elements the interpreter keeps in an array."""
    tiles = [tl.where(place == 0, operands[0], operands[-1]) for place in range(len(operands))]
    tiles[0].handle.data = function(*(torch.tensor(tile.handle.data) for tile in tiles)).numpy()
    return tiles[0]


def load_libdevice() -> Any:
    """Triton's interpreter has none, so there torch stands in."""
    if not triton.knobs.runtime.interpret:
        return importlib.import_module("triton.language.extra.libdevice")
    alike = ["atan2", "cosh", "exp", "fmod", "log1p", "pow", "sinh", "tan", "tanh"]
    alike += ["acos", "acosh", "asin", "asinh", "atan", "atanh", "copysign", "expm1", "hypot", "log10", "trunc"]
    functions = {name: getattr(torch, name) for name in alike} | {"rint": torch.round, "round": round_away}
    return SimpleNamespace(**{name: functools.partial(interpreted_call, each) for name, each in functions.items()})


libdevice = load_libdevice()
