"""Writes the winners of tuning into the support code of a file that we emitted. Nothing else in it changes."""

import ast
import io
import json
import math
import re
from collections.abc import Iterator
from typing import Any

from translate.source.emitted import support_in, usual_name
from translate.source.python_files import lines_of, syntax_tree

Winners = dict[str, dict[str, dict[str, dict[str, Any]]]]  # settings, by kernel, card and kind of call


def merged(*tables: object) -> Winners:
    """Later tables win. They come from workers and from disk, so whatever is not plain data is left out."""
    result: Winners = {}
    for table in tables:
        for kernel, cards in _entries(table):
            for card, kinds in _entries(cards):
                for kind, settings in _entries(kinds):
                    plain = {name: value for name, value in _entries(settings) if _is_plain(value)}
                    result.setdefault(kernel, {}).setdefault(card, {})[kind] = plain
    return result


def _is_plain(value: object) -> bool:
    return math.isfinite(value) if type(value) is float else type(value) in (bool, int, str, type(None))


def _entries(table: object) -> Iterator[tuple[str, Any]]:
    return ((key, value) for key, value in (table.items() if isinstance(table, dict) else ()) if type(key) is str)


def of_file(table: object, path: str) -> Winners:
    """For a support module that several files share. `path` leads from its folder to the kernels' file."""
    return {f"{path}/{kernel}": cards for kernel, cards in merged(table).items()}


def has_table(text: str) -> bool:
    return _value_of(text, "WINNERS") is not None


def written_in(text: str) -> Winners:
    try:
        return merged(ast.literal_eval(_value_of(text, "WINNERS") or "{}"))
    except (ValueError, TypeError):  # someone has put code there
        return {}


def with_winners(text: str, winners: object) -> str:
    """Adds these to the file's table, if it has one."""
    added = merged(winners)
    if not added:
        return text
    newline = next(iter(re.findall(r"\r\n?|\n", text)), "\n")
    indent = next(iter(re.findall(r"(?m)^def .*:\s*?^([ \t]+)\S", text)), "    ")
    lines = ["{"]
    for kernel, cards in sorted(merged(written_in(text), added).items()):
        lines.append(f"{indent}{_literal(kernel)}: {{")
        for card, kinds in cards.items():
            lines.append(f"{indent * 2}{_literal(card)}: {{")
            for kind, settings in kinds.items():
                listed = ", ".join(f"{_literal(name)}: {_literal(value)}" for name, value in settings.items())
                lines.append(f"{indent * 3}{_literal(kind)}: {{{listed}}},")
            lines.append(f"{indent * 2}}},")
        lines.append(f"{indent}}},")
    return _with_value(text, "WINNERS", newline.join([*lines, "}"]))


def with_pin(text: str, is_pinned: bool) -> str:
    return _with_value(text, "IS_PINNED", str(is_pinned))


def _literal(value: object) -> str:
    """In ASCII, which suits a file of any encoding."""
    return json.dumps(value) if isinstance(value, str) and value.isascii() else ascii(value)


def _value_of(text: str, name: str) -> ast.expr | None:
    """What the support code assigns to this name."""
    support = support_in(lines_of(text))
    for statement in syntax_tree(text).body if support else ():
        match statement:
            case ast.Assign(targets=[ast.Name(found)], value=value) | ast.AnnAssign(ast.Name(found), value=value):
                if statement.lineno in support and usual_name(found) == name:
                    return value
    return None


def _with_value(text: str, name: str, value: str) -> str:
    old = _value_of(text, name)
    if not old:
        return text
    lines = io.StringIO(text, newline="").readlines()
    last = old.end_lineno or old.lineno
    before = lines[old.lineno - 1].encode()[: old.col_offset].decode()  # Python counts columns in bytes
    after = lines[last - 1].encode()[old.end_col_offset :].decode()
    return "".join([*lines[: old.lineno - 1], before, value, after, *lines[last:]])
