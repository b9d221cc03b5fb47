"""The calls that take the address of an element: atomics and votes."""

import numpy as np

from translate.simulators.memory import Fault
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Unreadable
from translate.simulators.tilelang import scalars
from translate.simulators.tilelang.buffers import Access, Reader
from translate.simulators.tilelang.scope import Node, Scope, Value, call_name, fixed, kind_of
from translate.simulators.tilelang.state import Threads

CUDA_ATOMICS = {
    f"extern atomic{name}{reach}": name.lower()
    for name in ("CAS", "Exch", "And", "Or", "Xor", "Add", "Max", "Min")
    for reach in ("", "_system")
}


def _pointee(scope: Scope, pointer: Node, kind: str, read: Reader) -> Access:
    is_address = kind_of(pointer) == "Call" and call_name(pointer) in ("access_ptr", "address_of")
    if not is_address or kind_of(pointer.args[0]) != "BufferLoad":
        raise Unreadable("a bare pointer is not simulated")
    return Access(scope, pointer.args[0].buffer, pointer.args[0].indices, kind, read)


def _further(indices: list[Tile], step: int) -> list[Tile]:
    return [*indices[:-1], indices[-1] + step]


def vote(scope: Scope, node: Node, read: Reader) -> Value:
    access = _pointee(scope, node.args[0], "load", read)
    count = read(scope, node.args[1])
    function = np.any if call_name(node) == "any_of" else np.all

    def run(threads: Threads) -> Tile:
        at, steps = access.at(threads), range(int(count.run(threads)))
        if access.is_global:
            return function([access.load(threads, _further(at, step)) for step in steps], 0)
        storage, start = access.storage(threads), access.offsets(threads, at)
        if np.any((start + len(steps) > storage.data.size) & threads.mask):
            raise Fault(f"a vote reads past the end of `{access.name}`", "on-chip")
        return function([storage.read((start + step) % storage.data.size, threads.mask) for step in steps], 0)

    return Value(run, access.varies, is_guarded=True)


def atomic(scope: Scope, node: Node, read: Reader) -> Value:
    """Of one element, or of a few neighbours. Outside T.Parallel every thread of the block does it."""
    word = call_name(node).split("_")[1]  # such as add, addx4, max or load
    access = _pointee(scope, node.args[0], "atomic", read)
    name = {"load": "load", "store": "xchg"}.get(word, word[:3])
    width = int(word[4:]) if "addx" in word else 1
    operands = list(node.args)[1:]
    source = _pointee(scope, operands.pop(0), "load", read) if width > 1 else None
    operand = fixed(0)
    element = source.element if source else "i32"
    if word != "load" and not source:
        element = scalars.element_of(operands[0].dtype)
        operand = read(scope, operands.pop(0))
    is_ordered = bool(operands and scope.constant(operands[0]))
    is_repeated = not (scope.nest or scope.has_threads) and word != "load"
    if "_ret_" in call_name(node) and (source or is_repeated or not access.is_global):
        raise Unreadable("an atomic that gives each thread its own result is not simulated")
    if word in ("load", "store") and not access.is_global:
        raise Unreadable("an atomic load or store on the chip is not simulated")
    if scope.nest and word != "load":
        scope.nest.has_atomics |= name == "add" or "_ret_" in call_name(node)

    def run(threads: Threads) -> Tile:
        shape, old = threads.shape, None
        for step in range(width):
            value = source.load(threads, _further(source.at(threads), step)) if source else operand.run(threads)
            value = scalars.converted(threads, value, element, access.element, threads.mask)
            at = _further(access.at(threads), step)
            threads.shape = (threads.threads,) if is_repeated and name == "add" else shape
            old = access.update(threads, name, [value], is_ordered, at)
            threads.shape = shape
        return old

    return Value(run, scope.nest is not None or scope.has_threads, is_guarded=True)


def cuda_atomic(scope: Scope, node: Node, read: Reader) -> Value:
    """Through a cast pointer, its operands and its result are the element's bits."""
    pointer = node.args[1]
    is_cast = kind_of(pointer) == "Call" and call_name(pointer).startswith("extern reinterpret_cast")
    access = _pointee(scope, pointer.args[1] if is_cast else pointer, "atomic", read)
    word = scalars.element_of(node.dtype)
    values = [read(scope, arg) for arg in list(node.args)[2:]]
    if not (scope.nest and access.is_global):
        raise Unreadable("CUDA's own atomics are simulated only on global memory, in T.Parallel")
    name = CUDA_ATOMICS[call_name(node)]
    scope.nest.has_atomics = True

    def run(threads: Threads) -> Tile:
        access.require_inside(threads)
        operands = [value.run(threads) for value in values]
        if is_cast:
            operands = [scalars.reinterpreted(each, word, access.element) for each in operands]
        old = access.update(threads, name, operands, is_ordered=True)
        return scalars.reinterpreted(old, access.element, word) if is_cast else old

    return Value(run, varies=True, is_guarded=True)
