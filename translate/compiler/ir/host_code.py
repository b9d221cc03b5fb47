"""Host code as text. Names of support code are marked, since the file may need to spell them otherwise."""

import re
from collections.abc import Collection

from translate.compiler.ir.module import MARK

_WIDTH = 120


def use(piece: str) -> str:
    return f"{MARK}{piece}{MARK}"


def with_builtins(text: str, names: Collection[str]) -> str:
    """Marks its calls of these builtins."""
    return re.sub(r"(?<![\w.])(?<!def )\w+(?=\()", lambda call: use(call[0]) if call[0] in names else call[0], text)


def call(before: str, arguments: list[str], indent: str, unit: str, ends: tuple[str, str] = ("(", ")")) -> str:
    """A statement that ends in a call, on as few lines as fit."""

    def fits(line: str) -> bool:
        return len(line.replace(MARK, "").expandtabs(4)) <= _WIDTH

    if fits(line := f"{indent}{before}{ends[0]}{', '.join(arguments)}{ends[1]}"):
        return line
    rows: list[str] = []
    for argument in arguments:
        if rows and fits(f"{rows[-1]} {argument},"):
            rows[-1] += f" {argument},"
        else:
            rows.append(f"{indent}{unit}{argument},")
    return "\n".join([f"{indent}{before}{ends[0]}", *rows, f"{indent}{ends[1]}"])
