"""Finds which lines of a source and of its translation belong together, from their text alone."""

import ast
import contextlib
import difflib
import re
from collections import defaultdict
from collections.abc import Iterator

from translate import scanning
from translate.python_files import lines_of

_MOST_LINES = 20_000  # comparing is quadratic at worst


def link(source: str, output: str) -> tuple[dict[int, int], dict[int, int]]:
    """For the lines of each side, the number of their group."""
    left, right = lines_of(source), lines_of(output)
    groups: tuple[dict[int, int], dict[int, int]] = {}, {}

    def join(ours: list[int], theirs: list[int]) -> None:
        free = [
            [line for line in lines if line not in known] for lines, known in zip((ours, theirs), groups, strict=True)
        ]
        for lines, known in zip(free, groups, strict=True) if all(free) else ():
            known |= dict.fromkeys(lines, free[0][0])

    if max(len(left), len(right)) > _MOST_LINES:
        return groups
    for number, text in enumerate(right, 1):  # a kernel that came of torch quotes the lines that it replaces
        if (quoted := re.match(r"\s*# (\d+): (.{1,20})", text)) and quoted[2].strip() in "".join(
            left[int(quoted[1]) - 1 :][:1]
        ):
            groups[0][int(quoted[1])] = groups[1][number] = int(quoted[1])
    statements = _statements(source), _statements(output)
    for key in (key for key in statements[0] if key in statements[1]):
        ours, theirs = statements[0][key], statements[1][key]
        for at, lines in enumerate(ours):
            join(
                lines,
                [
                    n
                    for each in theirs[at * len(theirs) // len(ours) : (at + 1) * len(theirs) // len(ours)]
                    for n in each
                ],
            )
    for a, b, size in difflib.SequenceMatcher(
        None, [*map(str.strip, left)], [*map(str.strip, right)]
    ).get_matching_blocks():
        for n in (n for n in range(size) if left[a + n].strip()):
            join([a + n + 1], [b + n + 1])
    return groups


def _statements(text: str) -> dict[tuple[str, str], list[list[int]]]:
    """The lines of each, by its function and by what it assigns, loops over or stores into."""
    found = defaultdict(list)
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):
        for function in (each for each in ast.parse(text).body if isinstance(each, ast.FunctionDef | ast.ClassDef)):
            owner = re.sub(r"_kernel(_\d+)?$", "", function.name)
            nodes = sorted(
                (each for each in ast.walk(function) if isinstance(each, ast.stmt)), key=lambda each: each.lineno
            )
            for node in nodes:
                body = getattr(node, "body", None)
                last = max(body[0].lineno - 1, node.lineno) if body else node.end_lineno or node.lineno
                lines = (
                    [node.lineno] if body and not isinstance(node, ast.FunctionDef) else [*range(node.lineno, last + 1)]
                )
                for key in _keys(node):
                    found[owner, key].append(lines)
    return found


def _keys(node: ast.stmt) -> Iterator[str]:
    match node:
        case ast.FunctionDef():
            yield "def"
        case ast.Assign(targets=[target]) | ast.AugAssign(target=target) | ast.For(target=target):
            yield ast.unparse(getattr(target, "value", target))
        case ast.Expr(value=ast.Call(args=[*arguments]) as call) if arguments:
            name = scanning.last_name(call)
            written = arguments[1] if name.endswith("copy") and len(arguments) > 1 else arguments[0]
            yield "launch" if "launch" in name else next(iter(re.findall(r"\w+", ast.unparse(written))), "")
