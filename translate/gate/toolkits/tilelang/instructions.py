"""Finds the instructions of a TileLang program that only some cards have."""

import re
from functools import lru_cache
from typing import Any

from tilelang import tvm

from translate.core.failure import Failure
from translate.core.resources import rules
from translate.core.vendors import is_ascend
from translate.gate.toolkits import OTHER_CARD
from translate.simulators.tilelang import ascend


@lru_cache(64)
def lacking(function: Any, arch: str) -> str:
    """The name of one that the card lacks, or ""."""
    if is_ascend(arch) != ascend.is_in_dialect(function):
        return "blocks of threads" if is_ascend(arch) else "vector regions or cube"
    return next((kind["name"] for kind in _used_by(function) if not re.fullmatch(kind["cards"], arch)), "")


def require(function: Any, arch: str) -> None:
    """Before the program is compiled for a card. TileLang may take it, and leave the failure to the GPU."""
    if name := lacking(function, arch):
        raise Failure("rejected", f"it uses {name}, which {arch} lacks", raised=OTHER_CARD)


def card_for(function: Any, arch: str) -> str:
    """That card if it has all that the program uses, or else the one with the most shared memory that does."""
    cards = rules("architectures")
    by_room = sorted(cards, key=lambda each: -cards[each]["shared"])
    return next((each for each in (arch, *by_room) if not lacking(function, each)), arch)


@lru_cache(64)
def _used_by(function: Any) -> list[dict[str, str]]:
    names: set[str] = set()

    def note(node: Any) -> None:
        if isinstance(node, tvm.tirx.Call):
            names.add(str(getattr(node.op, "name", "")))
        elif isinstance(node, tvm.tirx.SBlock):
            names.update(buffer.scope() for buffer in node.alloc_buffers)
            names.update(map(str, node.annotations))

    tvm.tirx.stmt_functor.post_order_visit(function.body, note)
    return [kind for kind in rules("toolkits")["instructions"] if any(re.search(kind["ops"], each) for each in names)]
