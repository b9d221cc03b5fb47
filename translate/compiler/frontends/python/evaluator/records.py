"""Keeps a `Record` in variables, part by part.

A part that is a constant or another variable stays as it is, until reading shows that it needs a variable of its own.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TypeAlias

import libcst as cst

from translate.compiler.frontends.python.evaluator.frame import Frame, Restart
from translate.compiler.frontends.python.evaluator.values import Record, Unusable, Value
from translate.compiler.frontends.python.source import descendants
from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir

Stored: TypeAlias = list[tuple[ir.Expr, ir.Expr]]  # variables, each with the value that it gets
Join: TypeAlias = Callable[[ir.Expr | None, ir.Type, ir.Type], ir.Type | None]


@lru_cache(maxsize=256)
def _identifiers(function: cst.CSTNode) -> frozenset[str]:
    return frozenset(node.value for node in descendants(function) if isinstance(node, cst.Name))


def part_name(function: cst.CSTNode, name: str, word: str) -> str:
    """A name that the function does not have."""
    result = f"{name}_{word}"
    while result in _identifiers(function):
        result += "_"
    return result


def _variable(frame: Frame, name: str, record: Record, word: str) -> str:
    is_own = word == record.main and name not in frame.parameters
    return name if is_own else part_name(frame.node, name, word)


def _is_in_variable(frame: Frame, name: str, record: Record, word: str) -> bool:
    part = record.parts[word]
    is_named = isinstance(part, ir.Name) and part.id == _variable(frame, name, record, word)
    return is_named and isinstance(part.type, ir.Tile) and part.type.dtype == record.stored_as(word)


def variables_of(frame: Frame, names: Iterable[str]) -> set[str]:
    """Those that may hold the parts of these names' records."""
    records = ((name, record) for name in names if isinstance(record := frame.env.get(name), Record))
    return {
        _variable(frame, name, record, word)
        for name, record in records
        for word in record.parts
        if record.stored_as(word)
    }


def bind(frame: Frame, name: str, record: Record, stored: Stored) -> Record:
    """Adds to `stored` the parts that need a variable."""
    parts = record.parts
    for word, part in record.parts.items():
        dtype = record.stored_as(word)
        is_plain = static.is_static(part) or (isinstance(part, ir.Name) and word != record.main)
        is_needed = (name, word) in frame.inferred.parts or not is_plain
        if dtype and is_needed and not _is_in_variable(frame, name, record, word):
            value = build.cast(part, dtype)
            parts[word] = ir.Name(_variable(frame, name, record, word), value.type, offset_in=record.counted_in(word))
            stored.append((parts[word], value))
    return record.with_parts(parts)


def if_stale(frame: Frame, name: str, record: Record, changed: set[str]) -> Value:
    """The record, unless it has parts that are variables of others, and those have changed."""
    stale = [
        word
        for word, part in record.parts.items()
        if walk.names(part) & changed and getattr(part, "id", "") != _variable(frame, name, record, word)
    ]
    if not stale:
        return record
    reason = f"`{name}` was made from a variable that has changed since; make it again"
    return Unusable(reason, parts=frozenset((name, word) for word in stale if record.stored_as(word)))


def merge(frame: Frame, name: str, test: ir.Expr, a: Record, b: Record, join: Join) -> Record | None:
    """The record after an `if`. None if no one record can stand for both."""
    if not a.is_like(b):
        return None
    is_static = static.is_static(test)
    parts: dict[str, ir.Expr] = {}
    needed = set()
    for word, x in a.parts.items():
        y = b.parts[word]
        if all(_is_in_variable(frame, name, each, word) for each in (a, b)):
            kind = join(test if is_static else None, x.type, y.type)
            if kind is None:
                return None
            parts[word] = ir.Name(_variable(frame, name, a, word), kind)
        elif x == y and x.type == y.type:
            parts[word] = x
        elif is_static and static.is_static(x) and static.is_static(y):
            parts[word] = static.choose(test, x, y)
        elif a.stored_as(word):
            needed.add((name, word))
        elif is_static and (kind := join(test, x.type, y.type)):
            parts[word] = ir.Op("select", (test, x, y), kind)
        else:
            return None
    _require(frame, needed)
    return None if needed else a.with_parts(parts)


def enter_loop(frame: Frame, loop: cst.CSTNode, name: str, record: Record) -> Value:
    if (loop, name) in frame.inferred.replaced:
        return Unusable(f"`{name}` is not the same kind of value in each iteration of the loop")
    return record


def leave_loop(frame: Frame, loop: cst.CSTNode, before: dict[str, Value], names: Iterable[str]) -> None:
    """Starts again unless each part that the loop changes is in a variable."""
    needed, replaced = set(), set()
    for name in names:
        old, new = before[name], frame.env[name]
        if not isinstance(old, Record):
            continue
        if not (isinstance(new, Record) and old.is_like(new)):
            replaced.add((loop, name))
            continue
        for word, part in old.parts.items():
            if part != new.parts[word] or build.shape_of(part) != build.shape_of(new.parts[word]):
                is_new = old.stored_as(word) and (name, word) not in frame.inferred.parts
                if is_new:
                    needed.add((name, word))
                elif part != new.parts[word] or len(build.shape_of(part)) != len(build.shape_of(new.parts[word])):
                    replaced.add((loop, name))
    if replaced:
        frame.inferred.replaced |= replaced
        frame.inferred.parts |= needed
        raise Restart
    _require(frame, needed)


def _require(frame: Frame, parts: set[tuple[str, str]]) -> None:
    if not parts <= frame.inferred.parts:
        frame.inferred.parts |= parts
        raise Restart


def has_record(value: Value) -> bool:
    return any(map(has_record, value)) if isinstance(value, tuple) else isinstance(value, Record)


def packed(value: Value) -> Value:
    """What a function returns for the value: a record's parts that variables can hold, as items of one flat tuple."""
    if isinstance(value, Record):
        return tuple(build.cast(part, dtype) for word, part in value.parts.items() if (dtype := value.stored_as(word)))
    if not isinstance(value, tuple):
        return (value,)
    return tuple(item for each in map(packed, value) if isinstance(each, tuple) for item in each)


def unpacked(form: Value, items: list[Value], for_caller: Callable[[ir.Expr], ir.Expr]) -> Value:
    """The inverse of `packed`, for the caller. It takes the items off the list."""
    if isinstance(form, tuple):
        return tuple(unpacked(each, items, for_caller) for each in form)
    if not isinstance(form, Record):
        return items.pop(0)
    parts = {word: items.pop(0) if form.stored_as(word) else for_caller(part) for word, part in form.parts.items()}
    return form.with_parts({word: part for word, part in parts.items() if isinstance(part, ir.Expr)})
