"""Reads the SSA text that MLIR-based compilers print: one op a line, with nested regions."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property

from translate.core.failure import Failure, Reportable

_VALUE = re.compile(r"%[\w.$\-]+(?:#\d+)?")
_RESULTS = re.compile(r"^((?:%[\w.$\-]+(?::\d+)?(?:, )?)+) = ")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_PLACE = re.compile(r'"((?:[^"\\]|\\.)*)":(\d+)|(#loc\d*)')
_TYPE = re.compile(
    r"(?:tile|tensor)<((?:\d+x)*)(!?(?:tt\.)?ptr<[^>]*>|\w+)>|(!tt\.ptr<[^>]*>|\b(?:[isu]|bf|tf|f)\d+\w*)"
)


class Unreadable(Reportable):
    """The compiler printed something that the simulator does not know."""

    def as_failure(self) -> Failure:
        return Failure("simulator", str(self))


@contextlib.contextmanager
def reading() -> Iterator[None]:
    """Text that lacks a part which the simulator looks for is a form that it does not know."""
    try:
        yield
    except (LookupError, ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise Unreadable(f"the compiler's text has a form that is not known: {error!r}") from None


@dataclass(frozen=True)
class ValueType:
    shape: tuple[int, ...]
    element: str  # as the compiler spells it: i32, bf16, ptr<f32>

    @property
    def pointee(self) -> str:
        return self.element[self.element.index("<") + 1 : -1].split(",")[0]


@dataclass(eq=False)
class Block:
    label: str = ""
    arguments: list[str] = field(default_factory=list)
    ops: list["Op"] = field(default_factory=list)


@dataclass(eq=False)
class Op:
    name: str
    results: list[str]
    text: str  # everything after the name
    regions: list[list[Block]] = field(default_factory=list)
    place: str = ""
    line: int = 0  # in the user's file
    is_hoisted: bool = False  # the compiler moved it ahead of a `return` that guards it

    @cached_property
    def operands(self) -> list[str]:
        return values_in(re.sub(r"(?<![\w%])token ?= ?%[\w.$#\-]+", "", _STRING.sub("", self.text)))

    def says(self, word: str) -> bool:
        """Triton names values after the user's variables, so their names do not count."""
        return word in _VALUE.sub("", self.text)

    @property
    def carried(self) -> list[tuple[str, str]]:
        """A loop's variables, each with its first value."""
        return re.findall(r"(%[\w.$\-]+) = (%[\w.$#\-]+)", self.text)

    @cached_property
    def types(self) -> list[ValueType]:
        """Those after the colon. The last is the result's."""
        signature = re.sub(r"<?\{[^}]*\}>?", "", _STRING.sub("", self.text)).partition(" : ")[2]
        return [
            ValueType(tuple(map(int, shape.split("x")[:-1])), (element or scalar).removeprefix("!tt."))
            for shape, element, scalar in _TYPE.findall(signature)
        ]

    def attribute(self, pattern: str, default: str | None = None) -> str:
        if match := re.search(pattern, self.text):
            return match[1]
        if default is None:
            raise Unreadable(f"cannot read `{self.name}{self.text[:200]}`")
        return default

    def numbers(self, pattern: str) -> list[int]:
        return [int(number) for number in re.findall(r"-?\d+", self.attribute(pattern, ""))]

    def walk(self) -> Iterator["Op"]:
        yield self
        for op in (op for region in self.regions for block in region for op in block.ops):
            yield from op.walk()


def values_in(text: str) -> list[str]:
    return _VALUE.findall(text)


def parse(text: str, file: str, skipped: range = range(0)) -> Op:
    """The whole text as one op, with each op's line in `file`. An op from the `skipped` lines has its caller's."""
    root = Op("root", [], "", [[Block()]])
    open_ops = [root]
    places: dict[str, str] = {}  # what each `#loc` alias stands for
    try:
        for raw in text.splitlines():
            line = raw.strip()
            if line.startswith("#"):
                alias, _, place = line.partition(" = ")
                places[alias] = place
            elif line:
                _read_line(*_without_places(line), open_ops)
    except IndexError:
        raise Unreadable("the regions do not nest") from None
    lines = {place: _line_of(place, places, file, skipped, 0) for place in {op.place for op in root.walk()}}
    for op in root.walk():
        op.line = lines[op.place]
    return root


def _read_line(line: str, place: str, open_ops: list[Op]) -> None:
    region = open_ops[-1].regions[-1]
    opens = line.endswith("{")
    if line.startswith("^"):
        block = Block(re.split(r"[(:]", line)[0], values_in(line))
        if region[-1].ops:
            region.append(block)
        else:  # the label of the block that the region opened with
            region[-1] = block
    elif line.startswith("}"):
        op = open_ops[-1]
        op.place = place or op.place
        if opens:
            op.regions.append([Block()])
        else:
            open_ops.pop().text += " " + line.lstrip("})")
    elif line.startswith("("):  # the arguments of the last op's region, on a line of their own
        open_ops.append(region[-1].ops[-1])
        open_ops[-1].regions.append([Block("", values_in(line))])
    else:
        op = _read_op(line, place)
        region[-1].ops.append(op)
        if opens:
            op.regions.append([Block()])
            open_ops.append(op)


def _read_op(line: str, place: str) -> Op:
    results: list[str] = []
    if match := _RESULTS.match(line):
        for result in match[1].split(", "):
            value, _, count = result.partition(":")  # `%x:2` stands for `%x#0` and `%x#1`
            results += [f"{value}#{n}" for n in range(int(count))] if count else [value]
        line = line[match.end() :]
    name = re.match(r'"?([\w.]*)"?', line)
    assert name
    return Op(name[1], results, line[name.end() :].removesuffix("{").removesuffix("("), place=place)


def _without_places(line: str) -> tuple[str, str]:
    """The line without its `loc(...)` notes, and the last of them."""
    place = ""
    while (start := line.find(" loc(")) >= 0:
        masked = _STRING.sub(lambda match: "_" * len(match[0]), line)  # a path may hold parentheses
        depth = 0
        end = len(line)
        for position in range(start + 4, len(line)):
            depth += {"(": 1, ")": -1}.get(masked[position], 0)
            if depth == 0:
                end = position + 1
                break
        line, place = line[:start] + line[end:], line[start:end]
    return re.sub(r"\s+//.*", "", line) if line.startswith("^") else line.rstrip(), place


def _line_of(place: str, places: dict[str, str], file: str, skipped: range, depth: int) -> int:
    """The innermost position that lies in the file."""
    if depth >= 64:  # aliases that refer to each other
        return 0
    for path, line, alias in _PLACE.findall(place):
        if alias:
            found = _line_of(places.get(alias, ""), places, file, skipped, depth + 1)
        else:
            found = int(line) if _is_file(path, file) and int(line) not in skipped else 0
        if found:
            return found
    return 0


@cache
def _is_file(escaped: str, file: str) -> bool:
    raw = re.sub(rb"\\([0-9A-F]{2})", lambda match: bytes.fromhex(match[1].decode()), escaped.encode())
    return raw.decode(errors="replace").rpartition("/")[2] == file.rpartition("/")[2]
