"""Digests of Python code that formatting leaves alone, and that any other edit changes."""

import ast
import io
import re
import tokenize
import warnings
from pathlib import Path
from typing import NamedTuple

from translate.source.emitted import support_in, usual_name
from translate.source.output import key_of
from translate.source.python_files import lines_of

_TUNING_RESULTS = ("WINNERS", "IS_PINNED")


class Meaning(NamedTuple):
    code: str  # with its comments
    tuning: str  # the measured choices in its support code, which differ from run to run


def of(data: bytes) -> Meaning | None:
    """None for what is not Python."""
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        lines = lines_of(data.decode(encoding))
        text = "\n".join(lines)
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(text).body
        support = support_in(lines)
        tuning = [each for each in statements if each.lineno in support and _is_tuning_result(each)]
        code = [each for each in statements if each not in tuning]
        comments = _comments(text)
        tuned_lines = {line for each in tuning for line in range(each.lineno, (each.end_lineno or 0) + 1)}
        of_code = sorted(words for line, words in comments.items() if line not in tuned_lines)
        of_tuning = sorted(words for line, words in comments.items() if line in tuned_lines)
        return Meaning(key_of(_outline(code), of_code), key_of(_outline(tuning), of_tuning))
    except (SyntaxError, ValueError, LookupError, RecursionError, MemoryError, tokenize.TokenError):
        return None


def at(path: Path) -> Meaning | None:
    """None for anything but a plain file of Python."""
    try:
        is_python = path.suffix in (".py", ".pyi") and path.is_file() and not path.is_symlink()
        return of(path.read_bytes()) if is_python else None
    except OSError:
        return None


def _is_tuning_result(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
            return usual_name(name) in _TUNING_RESULTS
    return False


def _comments(text: str) -> dict[int, str]:
    """By line, without their spaces."""
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    return {token.start[0]: "".join(token.string.split()) for token in tokens if token.type == tokenize.COMMENT}


def _outline(node: object) -> object:
    """Empty fields are left out, since each release of Python adds some."""
    match node:
        case list():
            return [_outline(item) for item in node]
        case ast.Expr(ast.Constant(str(docstring))):  # formatters indent it, and may format the code in it
            return ["docstring", re.sub(r"[\s'\"(),\\]|\.\.\.", "", docstring)]
        case ast.Constant(value):
            return ascii(value)
        case ast.Delete([ast.Tuple(targets)]):  # formatters add or drop these brackets
            return _outline(ast.Delete(targets))
        case ast.AST():
            fields = {name: _outline(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
            return [type(node).__name__, fields]
    return node
