"""Reads a user's file as Python does, and refuses one that is no Python or is over a limit."""

import ast
import io
import re
import stat
import threading
import tokenize
import warnings
from pathlib import Path

from translate.core import limits
from translate.core.diagnostics import Location, refuse

_PARSING = threading.RLock()


def lines_of(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text)


def location(path: Path, text: str, line: int, column: int = 0) -> Location:
    """With no column, that of the line's first word."""
    lines = lines_of(text)
    if not 0 < line <= len(lines):
        return Location(str(path))
    own = lines[line - 1][:2000]
    return Location(str(path), line, column or len(own) - len(own.lstrip()) + 1, own)


def read(path: Path) -> tuple[str, str]:
    """Its encoding, and its text."""
    where = Location(str(path))
    try:
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise refuse("T001", "this is not a file", where)
        if status.st_size > limits.FILE_BYTES:
            raise refuse("T114", f"the file has {status.st_size} bytes, and the limit is {limits.FILE_BYTES}", where)
        data = path.read_bytes()
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        return encoding, data.decode(encoding)
    except OSError as error:
        raise refuse("T001", f"cannot read the file: {error.strerror}", where) from None
    except (SyntaxError, ValueError, LookupError) as error:
        raise refuse("T101", f"the file is not text in its stated encoding: {error}", where) from None


def syntax_tree(text: str | bytes, name: str = "<unknown>") -> ast.Module:
    """Before Python 3.11.8, two threads that parse at once can fail each other."""
    with _PARSING:
        return ast.parse(text, name)


def parse(path: Path, text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = syntax_tree(text, str(path))
            _check_nesting(path, text, tree)
            compile(tree, str(path), "exec", dont_inherit=True)  # some errors show only here
    except SyntaxError as error:
        line = min(error.lineno or 1, len(lines_of(text)))
        raise refuse("T101", error.msg, location(path, text, line, error.offset or 1)) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise refuse("T101", f"Python cannot parse this file: {error}", Location(str(path))) from None
    return tree


def _check_nesting(path: Path, text: str, tree: ast.Module) -> None:
    level: list[ast.AST] = [tree]
    for _ in range(limits.NESTING):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if lines := [line for node in level if (line := getattr(node, "lineno", 0))]:
        message = f"this is nested more than {limits.NESTING} levels deep; each operator of a chain is a level"
        raise refuse("T114", message, location(path, text, lines[0]))
