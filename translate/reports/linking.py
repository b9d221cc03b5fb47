"""Finds which lines of a source and of its translation belong together, from their text alone."""

import ast
import contextlib
import difflib
import re
from collections import defaultdict
from collections.abc import Iterator

from translate.source import scanning
from translate.source.emitted import kernels_in
from translate.source.python_files import lines_of

_MOST_LINES = 20_000  # comparing is quadratic at worst
Groups = tuple[dict[int, int], dict[int, int]]
_Match = tuple[list[int], list[int]]  # lines of the source, and of the output


def link(source: str, output: str) -> Groups:
    """For the lines of each side, the number of their group. A line stays in the first group that it joins."""
    left, right = lines_of(source), lines_of(output)
    if max(len(left), len(right)) > _MOST_LINES:
        return {}, {}
    left_groups: dict[int, int] = {}
    right_groups: dict[int, int] = {}
    for quoted, quoting in _quotations(left, right):
        left_groups[quoted] = right_groups[quoting] = quoted
    for left_lines, right_lines in (*_like_statements(source, output), *_equal_lines(left, right)):
        free_left = [line for line in left_lines if line not in left_groups]
        free_right = [line for line in right_lines if line not in right_groups]
        if free_left and free_right:
            left_groups |= dict.fromkeys(free_left, free_left[0])
            right_groups |= dict.fromkeys(free_right, free_left[0])
    return left_groups, right_groups


def _quotations(left: list[str], right: list[str]) -> Iterator[tuple[int, int]]:
    """A kernel that came of torch quotes the lines that it replaces, with their numbers."""
    for number, text in enumerate(right, 1):
        if quote := re.match(r"\s*# (\d+): (.{1,20})", text):
            line = int(quote[1])
            if 0 < line <= len(left) and quote[2].strip() in left[line - 1]:
                yield line, number


def _like_statements(source: str, output: str) -> Iterator[_Match]:
    """The output's statements with a key are shared out, in order, among the source's with that key."""
    in_output = _statements(output)
    for key, ours in _statements(source).items():
        theirs = in_output.get(key, [])
        for at, lines in enumerate(ours):
            share = theirs[at * len(theirs) // len(ours) : (at + 1) * len(theirs) // len(ours)]
            yield lines, [line for statement in share for line in statement]


def _equal_lines(left: list[str], right: list[str]) -> Iterator[_Match]:
    matcher = difflib.SequenceMatcher(None, [line.strip() for line in left], [line.strip() for line in right])
    for left_start, right_start, size in matcher.get_matching_blocks():
        for offset in range(size):
            if left[left_start + offset].strip():
                yield [left_start + offset + 1], [right_start + offset + 1]


def _statements(text: str) -> dict[tuple[str, str], list[list[int]]]:
    """The lines of each, by its function and by what it assigns, loops over or stores into."""
    found = defaultdict(list)
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):
        tree = ast.parse(text)
        public_names: dict[ast.AST, str] = {kernel: function.name for function, kernel in kernels_in(tree)}
        for function in (each for each in tree.body if isinstance(each, ast.FunctionDef | ast.ClassDef)):
            owner = re.sub(r"_kernel(_\d+)?$", "", public_names.get(function, function.name))
            nodes = sorted(
                (each for each in ast.walk(function) if isinstance(each, ast.stmt)), key=lambda each: each.lineno
            )
            for node in nodes:
                for key in _keys(node):
                    found[owner, key].append(_own_lines(node))
    return found


def _own_lines(node: ast.stmt) -> list[int]:
    """Without those of its body."""
    if isinstance(node, ast.FunctionDef):
        last = max(node.body[0].lineno - 1, node.lineno)
    elif hasattr(node, "body"):
        last = node.lineno
    else:
        last = node.end_lineno or node.lineno
    return list(range(node.lineno, last + 1))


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
