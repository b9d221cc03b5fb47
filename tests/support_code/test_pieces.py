"""Support code is copied a definition at a time, under names that the file leaves free."""

import ast
import builtins
from collections import Counter

import pytest

from translate.compiler.backends.pieces import read_support
from translate.core.resources import rules, support_text

REPLACED = {"current_handle", "took_shortcut", "launcher", "launch", "with_hints", "next_power_of_2", "with_copies"}


def modules_for(source, target):
    names = [*rules(f"to_{target}")["support"], *rules(source).get("support", ()), *rules(source).get("bridge", ())]
    return [read_support(support_text(name)) for name in names]


DIRECTIONS = [
    (source, target)
    for source in ("cutile", "tilelang", "torch", "triton")
    for target in ("triton", "cutile", "tilelang")
    if source != target or source == "triton"
]


@pytest.mark.parametrize(("source", "target"), DIRECTIONS)
def test_no_definition_replaces_another_by_accident(source, target):
    counts = Counter(name for module in modules_for(source, target) for name in module.pieces)
    assert {name for name, count in counts.items() if count > 1} <= REPLACED


@pytest.mark.parametrize(("source", "target"), DIRECTIONS)
def test_every_global_name_can_be_provided(source, target):
    modules = modules_for(source, target)
    known = {name for module in modules for name in (*module.pieces, *module.imports)}
    known |= {*rules(f"to_{target}")["imports"], *dir(builtins), "__file__"}
    used = set()
    for piece in (piece for module in modules for piece in module.pieces.values()):
        ast.parse(piece.renamed(lambda name: used.add(name) or f"_{name}"))
    assert used <= known


@pytest.mark.parametrize(("source", "target"), DIRECTIONS)
def test_no_string_spans_lines(source, target):
    """It would change with the indentation of the file that it is copied into."""
    nodes = (node for each in modules_for(source, target) for p in each.pieces.values() for node in ast.walk(p.node))
    assert not [node.value for node in nodes if isinstance(node, ast.Constant) and "\n    " in str(node.value)]


def test_only_global_names_are_renamed():
    text = """
# Why.
def span(keep, size: Size = LIMIT):
    total = [keep for keep in split(size, keep=keep)]
    return f"{span(total).span}", lambda split: split


class Size:
    LIMIT = 3
    TWICE = 2 * LIMIT

    def limit(self):
        return LIMIT
"""
    function, kind = (piece.renamed(str.swapcase) for piece in read_support(text).pieces.values())
    assert function.splitlines() == [
        "# Why.",
        "def SPAN(keep, size: sIZE = limit):",
        "    total = [keep for keep in SPLIT(size, keep=keep)]",
        '    return f"{SPAN(total).span}", lambda split: split',
    ]
    assert ("class sIZE:" in kind, "TWICE = 2 * LIMIT" in kind, "return limit" in kind) == (True, True, True)
