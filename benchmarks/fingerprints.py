"""Loaded into the gate's workers, where it keeps each kernel that is read for simulation, with a fingerprint."""

import hashlib
import re
from collections import Counter
from typing import Any, NamedTuple

from translate.simulators import machine, ssa
from translate.workers import remote


class Code(NamedTuple):
    fingerprint: str
    ir: ssa.Op | str  # TIR comes as JSON
    launch: dict[str, Any]  # its kernel's name, its integers, and for cuTile the names of its arrays
    ranks: set[int]  # of its arrays, where the IR tells


_SEEN: list[Code] = []
_LAUNCH: dict[str, Any] = {}  # the latest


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
        return [own, *found] if op.regions or not op.results or re.search("load|store|atomic|_tko", op.name) else []

    return " ".join(effects(entry))


def watch(language: str) -> None:
    kind: Any = machine.Program
    if language == "tilelang":
        from tilelang import tvm

        from translate.simulators.tilelang import TileLangProgram as kind
        from translate.simulators.tilelang import scope
    read = kind.__init__

    def reading(program: Any, code: Any, *args: Any) -> None:
        read(program, code, *args)
        if isinstance(code, ssa.Op):
            ranks = Counter(re.findall(r"%(\w+)_shape[._\d]*:", code.text)).values()
            _SEEN.append(Code(_fingerprint(code), code, dict(_LAUNCH), set(ranks)))
        else:
            ranks = [len(each.shape) for each in scope.parameters(code).values() if hasattr(each, "shape")]
            _SEEN.append(Code(code.script(), tvm.ir.save_json(code), {}, set(ranks)))

    kind.__init__ = reading
    if language == "triton":
        _watch_triton()
    elif language == "cutile":
        _watch_cutile()


def _watch_cutile() -> None:
    from translate.gate.toolkits.launches import Toolkits

    launched = Toolkits.launched

    def launching(toolkits: Any, launch: Any) -> None:
        given = launch.arguments
        integers = {name: value for name, value in given.items() if type(value) is int}
        has_lists = any(isinstance(value, list | tuple) for value in given.values())
        arrays = [name for name, value in given.items() if hasattr(value, "data_ptr") and not has_lists]
        _LAUNCH.update(kernel=launch.name, integers=integers, arrays=arrays)
        launched(toolkits, launch)

    Toolkits.launched = launching


def _watch_triton() -> None:
    from triton.compiler import ASTSource

    make_ir = ASTSource.make_ir

    def making(source: Any, *args: Any) -> Any:
        numbers = {path[0]: value for path, value in source.constants.items() if len(path) == 1 and type(value) is int}
        integers = {source.fn.arg_names[position]: value for position, value in numbers.items()}
        _LAUNCH.update(kernel=source.fn.__name__, integers=integers, arrays=())
        return make_ir(source, *args)

    ASTSource.make_ir = making


def taken_from(side: Any) -> list[Code]:
    return [Code(*each) for each in remote.call(remote.worker_of(side), take)]


def take() -> list[tuple[Any, ...]]:
    """Those since the last call, as plain tuples: a worker seals the classes of this folder."""
    seen = list(map(tuple, _SEEN))
    _SEEN.clear()
    return seen
