"""Loaded into the gate's workers, where it keeps a fingerprint of each kernel that is read for simulation."""

import hashlib
import re
from typing import Any

from translate.simulators import machine, ssa

_SEEN: set[str] = set()


def _fingerprint(entry: ssa.Op) -> str:
    """What a kernel computes, whatever the names of its values and the order of its pure ops."""
    meanings: dict[str, str] = {}

    def digest(op: ssa.Op) -> str:
        text = re.sub(r"%[\w.$\-]+(#\d+)?", lambda m: meanings.setdefault(m[0], "argument " + m[0]), op.text)
        return hashlib.sha1(f"{op.name} {text}".encode()).hexdigest()

    def effects(op: ssa.Op) -> list[str]:
        own, found = digest(op), []
        for block in (block for region in op.regions for block in region):
            meanings.update({name: f"{own} {n}" for n, name in enumerate(block.arguments)})
            found += [effect for inner in block.ops for effect in effects(inner)]
        inside = hashlib.sha1(" ".join(found).encode()).hexdigest()
        meanings.update({name: f"{own} {inside} {n}" for n, name in enumerate(op.results)})
        return [own, *found] if op.regions or not op.results or re.search("load|atomic", op.name) else []

    return " ".join(effects(entry))


def watch(language: str) -> None:
    kind: Any = machine.Program
    if language == "tilelang":
        from translate.simulators.tilelang import TileLangProgram as kind
    read = kind.__init__

    def reading(program: Any, code: Any, *args: Any) -> None:
        read(program, code, *args)
        _SEEN.add(_fingerprint(code) if isinstance(code, ssa.Op) else code.script())

    kind.__init__ = reading


def take() -> set[str]:
    """Those since the last call."""
    seen = set(_SEEN)
    _SEEN.clear()
    return seen
