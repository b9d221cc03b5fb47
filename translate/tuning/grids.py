"""Rewrites a launch's grid in terms of the tile sizes that it was computed from."""

import ast
import copy
from collections.abc import Callable, Iterator, Mapping

from translate.source.scanning import last_name
from translate.tuning.editing import Edit, Text

Binding = frozenset[ast.AST]  # the places where the grid uses one tile size


class Grid:
    def __init__(self, text: Text, node: ast.expr) -> None:
        self._text, self.node = text, node
        definition = self._local(node)
        is_own = definition and len(text.uses(getattr(node, "id", ""), text.owner(node))) == 1
        self.place = definition if definition and is_own else node  # what is rewritten
        self._value = definition or node
        self.nodes = list(self._reach(self._value, 0))

    def _local(self, node: ast.expr) -> ast.expr | None:
        found = self._text.definition(node)
        return found if found and self._text.owner(found) is self._text.owner(node) else None

    def _reach(self, node: ast.AST, depth: int) -> Iterator[ast.AST]:
        """The node's parts, and those of the local variables that it reads."""
        yield node
        if isinstance(node, ast.Name) and depth < 8 and (inner := self._local(node)):
            yield from self._reach(inner, depth + 1)
        for child in ast.iter_child_nodes(node):
            yield from self._reach(child, depth)

    def _is_divisor(self, node: ast.AST) -> bool:
        parent = self._text.parents.get(node)
        if isinstance(parent, ast.Call):
            return "div" in last_name(parent) and parent.args[1:] == [node]
        return isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.FloorDiv | ast.Div) and parent.right is node

    def bindings(self, argument: ast.expr | None, value: int) -> list[Binding]:
        """The ways in which the grid may depend on a launch's argument, the likeliest first. Only a trial can tell."""
        name = getattr(argument, "id", None)
        named = frozenset(each for each in self.nodes if name and getattr(each, "id", None) == name)
        divisors = [
            n for n in self.nodes if isinstance(n, ast.expr) and self._is_divisor(n) and self._text.constant(n) == value
        ]
        singles = [frozenset(self._with_rounding(each, value)) for each in divisors]
        by_name = [named] if named else []
        return list(dict.fromkeys([*by_name, *singles, frozenset()]))

    def _with_rounding(self, divisor: ast.expr, value: int) -> Iterator[ast.AST]:
        """`(n + 127) // 128` has the size twice."""
        yield divisor
        if isinstance(division := self._text.parents[divisor], ast.BinOp):
            terms = (each for each in ast.walk(division.left) if isinstance(each, ast.Name | ast.Constant))
            yield from (each for each in terms if self._text.constant(each) in (value, value - 1) and value > 2)

    def rewritten(
        self, bindings: Mapping[str, Binding], values: Mapping[str, int], spell: Callable[[str], str]
    ) -> ast.expr | None:
        """The grid with `spell(name)` wherever a size is bound, or None if none is. `values` are the old sizes."""
        names = {node: name for name, nodes in bindings.items() for node in nodes}

        def visit(node: ast.AST) -> ast.AST:
            if node in names:
                is_less = self._text.constant(node) != values[names[node]]  # type: ignore[arg-type]
                size = spell(names[node])
                return ast.parse(f"{size} - 1" if is_less else size, mode="eval").body
            if isinstance(node, ast.Name) and (inner := self._local(node)) and names.keys() & {*self._reach(inner, 0)}:
                return visit(inner)
            clone = copy.copy(node)
            for field, value in ast.iter_fields(node):
                if isinstance(value, list):
                    setattr(clone, field, [visit(each) if isinstance(each, ast.AST) else each for each in value])
                elif isinstance(value, ast.AST):
                    setattr(clone, field, visit(value))
            return clone

        return visit(self._value) if names else None  # type: ignore[return-value]

    @property
    def parameter(self) -> str:
        """Its own name for the settings, if it is a function of them already."""
        return self._value.args.args[0].arg if isinstance(self._value, ast.Lambda) and self._value.args.args else ""

    def edit(self, value: ast.expr | None, parameter: str = "") -> list[Edit]:
        """Puts `value` in the grid's place. With `parameter`, the grid becomes a function of that."""
        if value is None:
            return []
        lead = f"lambda {parameter}: " if parameter and not self.parameter else ""
        code = ast.unparse(value)
        if '"' not in code:
            code = code.replace("'", '"')
        return [self._text.replacing(self.place, lead + code)]
