"""Reads a running function's instructions, to tell what it is about to do with a value."""

import dis
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

_PADDING = ("EXTENDED_ARG", "NOP", "PUSH_NULL", "PRECALL")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")


@dataclass(frozen=True)
class Instruction:
    name: str
    argument: Any

    @property
    def is_constant(self) -> bool:
        return self.name in _CONSTANTS

    def loads_attribute(self, name: str) -> bool:
        return self.name in ATTRIBUTE_LOADS and self.argument == name


@dataclass(frozen=True)
class Place:
    """An instruction among its neighbours."""

    instructions: Sequence[Instruction] = ()
    index: int = 0

    def __getitem__(self, distance: int) -> Instruction:
        index = self.index + distance
        return self.instructions[index] if 0 <= index < len(self.instructions) else Instruction("", None)

    def after(self, distance: int) -> "Place":
        return Place(self.instructions, self.index + distance)

    def is_returned(self) -> bool:
        """Whether the value goes straight into the function's result."""
        distance = 1
        while self[distance].name in ("LOAD_FAST", "BUILD_TUPLE"):
            distance += 1
        return self[distance].name == "RETURN_VALUE"

    def constant_arguments(self) -> list[Any] | None:
        """The arguments of the call that follows, if there is one and they are all constants."""
        arguments: list[Any] = []
        while self[len(arguments) + 1].is_constant:
            arguments.append(self[len(arguments) + 1].argument)
        return arguments if self[len(arguments) + 1] == Instruction("CALL", len(arguments)) else None


@functools.cache
def places(code: CodeType) -> dict[int, Place]:
    """By their offsets. An instruction with a long argument runs at the offset of its prefix."""
    instructions: list[Instruction] = []
    found = {}
    prefix = None
    for each in dis.get_instructions(code):
        if each.opname == "EXTENDED_ARG" and prefix is None:
            prefix = each.offset
        if each.opname not in _PADDING:
            found[each.offset if prefix is None else prefix] = Place(instructions, len(instructions))
            instructions.append(Instruction(each.opname, each.argval))
            prefix = None
    return found


def running(frame: FrameType) -> Place:
    known = places(frame.f_code)
    return known[max(offset for offset in known if offset <= frame.f_lasti)]


@functools.cache
def lists_only_stacked(code: CodeType) -> set[str]:
    """The variables that are given `[]`, and are only appended to and passed to `stack` or `cat`."""
    made, others = set(), {*code.co_cellvars, *code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]}
    for place in places(code).values():
        kind, name = place[0].name, place[0].argument
        if kind == "STORE_FAST" and place[-1] == Instruction("BUILD_LIST", 0):
            made.add(name)
        elif "FAST" in kind:
            is_joined = place[-1].loads_attribute("stack") or place[-1].loads_attribute("cat")
            is_joined &= place[-2] == Instruction("LOAD_GLOBAL", "torch") and _is_whole_argument(place)
            if kind != "LOAD_FAST" or not (is_joined or place[1].loads_attribute("append")):
                others.update(name if isinstance(name, tuple) else [name])
    return made - others


def _is_whole_argument(place: Place) -> bool:
    """Whether the call follows, with at most a constant between."""
    return place[2 if place[1].is_constant else 1].name in ("CALL", "KW_NAMES") or (
        place[1].is_constant and place[3].name == "CALL_KW"
    )


def nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of the functions and comprehensions in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)
