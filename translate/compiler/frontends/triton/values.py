"""Triton's own kinds of value, and its names that stand for constants."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from translate.compiler.frontends.errors import NeverCompiles, Unsupported
from translate.compiler.frontends.python.evaluator.values import DialectValue, Record, Value
from translate.compiler.frontends.python.names import Symbol
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.core.resources import rules

_LIBDEVICE = re.compile(r"extra\.(?:\w+\.)?libdevice\b")


class Pointer(Record):
    """One pointer or a tile of them: the memory of an argument, and how many elements past its start.

    Where its part `is_first` is false, it points into the memory `second` instead.
    """

    main = "offset"
    title = "a pointer"

    @classmethod
    def into(cls, memory: ir.Expr, offset: ir.Expr = static.ZERO) -> "Pointer":
        return cls((("memory", memory), ("offset", offset)))

    @property
    def memory(self) -> ir.Expr:
        return self.parts["memory"]

    @property
    def offset(self) -> ir.Expr:
        return self.parts["offset"]

    def at(self, offset: ir.Expr) -> "Pointer":
        return self.with_parts({"offset": offset})

    def choices(self) -> list[tuple["Pointer", ir.Expr | None]]:
        """The pointer into each memory, with the condition under which it is that one."""
        if "second" not in self.parts:
            return [(self, None)]
        is_first, second = self.parts["is_first"], Pointer.into(self.parts["second"], self.offset)
        return [(Pointer.into(self.memory, self.offset), is_first), (second, build.elementwise("invert", is_first))]

    def or_else(self, test: ir.Expr, other: Value) -> "Pointer | None":
        if not isinstance(other, Pointer) or other.memory == self.memory or "second" in self.parts | other.parts:
            return None
        offsets = [build.cast(each.offset, dtypes.INT64) for each in (self, other)]
        offset = self.offset if self.offset == other.offset else build.where(test, *offsets)
        if build.shape_of(test):
            offset = build.broadcast(build.as_tile(offset), build.broadcast_shape(*map(build.shape_of, (test, offset))))
        return self.with_parts({"offset": offset, "second": other.memory, "is_first": test})

    def stored_as(self, word: str) -> ir.Expr | None:
        return {"offset": dtypes.INT64, "is_first": dtypes.BOOL}.get(word)


class Boxes(Record):
    """Memory with a shape and strides, which is read and written in boxes of one size."""

    @staticmethod
    def numbered(**lists: Sequence[ir.Expr]) -> tuple[tuple[str, ir.Expr], ...]:
        return tuple((f"{word}{axis}", item) for word, items in lists.items() for axis, item in enumerate(items))

    @property
    def base(self) -> Pointer:
        return Pointer.into(self.parts["memory"], self.parts["offset"])

    def along_axes(self, word: str) -> build.Shape:
        """Of `size`, `stride`, `block` or `start`."""
        return tuple(part for each, part in self.items if each.rstrip("0123456789") == word)

    def stored_as(self, word: str) -> ir.Expr | None:
        if word.startswith(("offset", "size", "stride")):
            return dtypes.INT64
        return dtypes.INT32 if word.startswith("start") else None


class BlockPointer(Boxes):
    title = "a block pointer"


class Descriptor(Boxes):
    """Its part `is_descriptor` is false where a parameter is given a tensor instead."""

    title = "a descriptor"


class Items(Record):
    """A parameter that is a tuple of numbers, such as a tensor's strides. Only the caller knows its length."""

    title = "a tuple of unknown length"

    @staticmethod
    def word(position: int) -> str:
        return str(position) if position >= 0 else f"back{-position}"

    def item(self, position: Any) -> ir.Expr:
        if not isinstance(position, int) or self.word(position) not in self.parts:
            raise Unsupported(f"index {position} of a tuple that the kernel is given cannot be translated")
        return self.parts[self.word(position)]

    def stored_as(self, word: str) -> ir.Expr | None:
        return None


@dataclass(frozen=True)
class PointerType(DialectValue):
    element: ir.Expr


@dataclass(frozen=True)
class TileType(DialectValue):
    """What `x.type` is."""

    dtype: ir.Expr
    shape: build.Shape


def as_pointer(value: Value) -> Pointer | None:
    if isinstance(value, Descriptor) and value.parts["is_descriptor"] != static.TRUE:
        return value.base
    return value if isinstance(value, Pointer) else None


def language_name(path: str) -> str | None:
    """`exp` for triton.language.exp, wherever in the package it was imported from. `libdevice.exp` for libdevice's."""
    if not path.startswith("triton.language."):
        return None
    name = _LIBDEVICE.sub("libdevice", path.removeprefix("triton.language."))
    return re.sub(r"^(?:core|math|standard|random)\.", "", name)


def from_symbol(symbol: Symbol) -> Value:
    """Dtypes and enumeration members are values; other symbols stay symbols."""
    name, table = language_name(symbol.path), rules("triton")
    if name is None:
        return symbol
    if reason := table["refused"].get(name):
        raise Unsupported(f"`tl.{name}` is not supported: {reason}", "T102")
    if name in table["other_cards"]:
        raise NeverCompiles(f"`tl.{name}` is not supported: only some of AMD's cards have this dtype", "T102")
    if name in table["dtypes"]:
        return dtypes.named(table["dtypes"][name])
    if name.startswith("PropagateNan."):
        return static.const(name.endswith("ALL"))
    owner, _, attribute = name.partition(".")
    if owner in table["dtypes"] and attribute == "primitive_bitwidth":
        return static.const(dtypes.bits(table["dtypes"][owner]))
    return symbol
