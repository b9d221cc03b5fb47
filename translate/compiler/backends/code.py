"""Python expressions as trees that know their precedence, and can be laid out within a line length."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

WIDTH = 120
_LEVELS = (
    ("lambda",), ("if",), ("or",), ("and",), ("not",), ("<", "<=", ">", ">=", "==", "!=", "is", "is not"),
    ("|",), ("^",), ("&",), ("<<", ">>"), ("+", "-"), ("*", "/", "//", "%"), ("unary",), ("**",), ("atom",),
)  # fmt: skip
PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols}


@dataclass(frozen=True)
class Group:
    """Comma-separated items in brackets, after a head such as a function's name."""

    head: "Code"
    brackets: str
    items: tuple["Code", ...]
    is_tuple: bool = False
    is_filled: bool = False  # if it is broken, its items share lines


@dataclass(frozen=True)
class Chain:
    """Operands of one precedence, each but the first after its operator."""

    level: int
    parts: tuple[tuple[str, "Code"], ...]


@dataclass(frozen=True)
class Affix:
    """Code with fixed text before or after it."""

    before: str
    inner: "Code"
    after: str = ""
    level: int = PRECEDENCE["atom"]


Code = str | Group | Chain | Affix


def literal(value: object) -> Code:
    if isinstance(value, str):
        return json.dumps(value)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    text = repr(value).replace("e-0", "e-").replace("e+", "e")
    return Affix("-", text[1:], level=PRECEDENCE["unary"]) if text.startswith("-") else text


def level_of(code: Code) -> int:
    return code.level if isinstance(code, Chain | Affix) else PRECEDENCE["atom"]


def at_least(level: int, code: Code) -> Code:
    """The code, in parentheses if it binds less tightly than this level."""
    return code if level_of(code) >= level else Group("", "()", (code,))


def infix(symbol: str, left: Code, right: Code) -> Code:
    level = PRECEDENCE[symbol]
    if symbol == "**":
        return Chain(level, (("", at_least(level + 1, left)), (symbol, at_least(level - 1, right))))
    # Python would chain comparisons; and few readers know how shifts, & and | rank, or `and` against `or`.
    if symbol in ("<<", ">>", "&", "|", "^"):
        strict = PRECEDENCE["*"]
    elif symbol == "or":
        strict = PRECEDENCE["not"]
    else:
        strict = level + 1
    if isinstance(left, Chain) and left.level == level and level != PRECEDENCE["<"]:
        return Chain(level, (*left.parts, (symbol, at_least(strict, right))))
    return Chain(level, (("", at_least(strict, left)), (symbol, at_least(strict, right))))


def prefix(symbol: str, operand: Code) -> Code:
    level = PRECEDENCE["not" if symbol == "not" else "unary"]
    return Affix("not " if symbol == "not" else symbol, at_least(level + 1, operand), level=level)


def conditional(test: Code, a: Code, b: Code) -> Code:
    level = PRECEDENCE["if"]
    return Chain(level, (("", at_least(level + 1, a)), ("if", at_least(level + 1, test)), ("else", at_least(level, b))))


def call(head: Code, args: Sequence[Code], keywords: Sequence[tuple[str, Code]] = ()) -> Code:
    return Group(head, "()", (*args, *(Affix(f"{name}=", value) for name, value in keywords)))


def listing(head: Code, brackets: str, items: Sequence[Code]) -> Code:
    """Short items, which share lines."""
    return Group(head, brackets, tuple(items), is_filled=True)


def names(values: Sequence[str]) -> Code:
    return listing("", "[]", list(map(literal, values)))


def table(entries: Sequence[tuple[str, Code]]) -> Code:
    return Group("", "{}", tuple(Affix(f'"{name}": ', value) for name, value in entries))


def member(owner: Code, name: str) -> Code:
    return Affix("", at_least(PRECEDENCE["atom"], owner), f".{name}")


def flat(code: Code) -> str:
    match code:
        case Group():
            comma = "," if code.is_tuple and len(code.items) == 1 else ""
            return f"{flat(code.head)}{code.brackets[0]}{', '.join(map(flat, code.items))}{comma}{code.brackets[1]}"
        case Chain():
            return " ".join(f"{symbol} {flat(part)}".lstrip() for symbol, part in code.parts)
        case Affix():
            return f"{code.before}{flat(code.inner)}{code.after}"
    return code


def lines(code: Code, indent: str, unit: str, before: str = "", after: str = "", enclosed: bool = False) -> list[str]:
    """Breaks at the outermost brackets or operators first. `enclosed` says that brackets are open already."""
    text = f"{indent}{before}{flat(code)}{after}"
    if fits(text) or isinstance(code, str):
        return [text]
    if isinstance(code, Affix):
        return lines(code.inner, indent, unit, before + code.before, code.after + after, enclosed)
    if isinstance(code, Chain):
        if enclosed:
            return _chain_lines(code, indent, unit, before, after)
        return [f"{indent}{before}(", *lines(code, indent + unit, unit, enclosed=True), f"{indent}){after}"]
    if len(flat(code.head)) > len(flat(code)) // 2 and not isinstance(code.head, str):  # a method of something long
        tail = flat(Group("", code.brackets, code.items, code.is_tuple))
        return lines(code.head, indent, unit, before, tail + after, enclosed)
    inside = indent + unit
    together = inside + ", ".join(map(flat, code.items))
    if len(code.items) == 1 and not code.is_tuple:
        body = lines(code.items[0], inside, unit, enclosed=True)
    elif fits(together) and code.brackets == "()" and not code.is_tuple:
        body = [together]
    elif code.is_filled:
        body = _filled_lines(code, inside, unit)
    else:
        body = [line for item in code.items for line in lines(item, inside, unit, after=",", enclosed=True)]
    return [f"{indent}{before}{flat(code.head)}{code.brackets[0]}", *body, f"{indent}{code.brackets[1]}{after}"]


def _filled_lines(group: Group, indent: str, unit: str) -> list[str]:
    result: list[str] = []
    for item in group.items:
        if result and fits(joined := f"{result[-1]} {flat(item)},"):
            result[-1] = joined
        else:
            result += lines(item, indent, unit, after=",", enclosed=True)
    return result


def _chain_lines(chain: Chain, indent: str, unit: str, before: str, after: str) -> list[str]:
    """One operand a line, except that sums and products fill their lines."""
    result: list[str] = []
    for at, (symbol, part) in enumerate(chain.parts):
        start = f"{symbol} " if at else before
        end = after if at == len(chain.parts) - 1 else ""
        joined = f"{result[-1]} {start}{flat(part)}{end}" if result else ""
        if joined and fits(joined) and chain.level >= PRECEDENCE["+"]:
            result[-1] = joined
        else:
            result += lines(part, indent, unit, start, end, enclosed=True)
    return result


def fits(line: str) -> bool:
    return len(line.expandtabs(4)) <= WIDTH
