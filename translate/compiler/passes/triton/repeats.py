"""Names each mask, tile of pointers and computed dtype that would be spelled out more than once."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer


def name_repeats(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, lambda function: _Naming(function).block(function.body, is_unrolled=False))


class _Naming:
    def __init__(self, function: ir.Function) -> None:
        self.namer = Namer.of(function)
        headers = map(walk.header, walk.statements(function.body))
        candidates = [each for header in headers for each in _candidates(header)]
        counts = Counter(value for value, _ in candidates)
        self.repeated = {value for value, count in counts.items() if count > 1}
        # A mask of several arrays is named after none of them, and has the same name wherever it is set.
        users = Counter(value for value, (word,) in set(candidates) if word.endswith("_mask"))
        self.shared = {value for value, count in users.items() if count > 1 and not static.is_static(value)}
        self.shared_names: dict[ir.Expr, str] = {}

    def block(self, block: ir.Block, is_unrolled: bool) -> ir.Block:
        rest = list(block)
        result: list[ir.Stmt] = []
        while rest:
            if definition := self._name_one(rest, is_unrolled):
                rest.insert(0, definition)
            else:
                result.append(self._inside(rest.pop(0), is_unrolled))
        return tuple(result)

    def _inside(self, statement: ir.Stmt, is_unrolled: bool) -> ir.Stmt:
        is_unrolled |= isinstance(statement, ir.For) and static.is_static(statement.counter)
        return walk.map_blocks(statement, lambda body: self.block(body, is_unrolled))

    def _name_one(self, rest: list[ir.Stmt], is_unrolled: bool) -> ir.Stmt | None:
        """Puts a name in the place of one value of the first statement, and returns its definition."""
        for value, words in _candidates(walk.header(rest[0])):
            # A constexpr cannot be assigned again, as an unrolled loop would.
            if value not in self.repeated or (is_unrolled and static.is_static(value)):
                continue
            reach = _reach(rest, walk.names(value))
            if walk.walk(tuple(rest[:reach])).count(value) > 1:
                name = ir.Name(self._word(value, words), value.type, value if static.is_static(value) else None)
                rest[:reach] = _replaced(tuple(rest[:reach]), value, name)
                return ir.Assign(name, value, location=rest[0].location)
        return None

    def _word(self, value: ir.Expr, words: tuple[str, ...]) -> str:
        if value not in self.shared:
            return self.namer.fresh(*words)
        if value not in self.shared_names:
            self.shared_names[value] = self.namer.fresh("mask", *words)
        return self.shared_names[value]


def _replaced(block: ir.Block, value: ir.Expr, name: ir.Name) -> ir.Block:
    return walk.rewrite(block, lambda node: name if node == value else node)


def _reach(statements: list[ir.Stmt], names: set[str]) -> int:
    """How many of the statements read these variables as the first one does."""
    for position, statement in enumerate(statements):
        if walk.assigned((statement,)) & names:
            return position if walk.blocks(statement) else position + 1
    return len(statements)


def _candidates(node: Any) -> Iterator[tuple[ir.Expr, tuple[str, ...]]]:
    """What is worth a name and is sure to be computed, outermost first, each with the names to try."""
    if isinstance(node, tuple):
        for item in node:
            yield from _candidates(item)
    if not isinstance(node, ir.Node) or (isinstance(node, ir.Op) and node.name in walk.LAZY_OPS):
        return
    if isinstance(node, ir.Op) and node.name in ("pointer_load", "pointer_store"):
        pointer = node.args[0]
        first = next((name.id.lower() for name in walk.find(pointer, ir.Name)), "array")
        array = first.partition("_ptrs")[0]  # the pointers may have their name already
        for value, word in ((pointer, "ptrs"), (node.option("mask"), "mask")):
            if _is_plain_tile(value):
                yield value, (f"{array}_{word}",)
    if isinstance(node, ir.Op) and node.name == "promote":
        yield node, ("float_dtype" if node.args[1] == static.const(0.0) else "compute_dtype",)
    # A dtype that has a name already needs no other.
    is_named = isinstance(node, ir.Assign) and isinstance(node.target.type, ir.DType)
    yield from () if is_named else _candidates(walk.children(node))


def _is_plain_tile(value: Any) -> bool:
    if not isinstance(value, ir.Op) or walk.has_effects(value) or walk.ops_with(value, "read"):
        return False
    if value.name == "expand" and isinstance(value.args[0], ir.Name):
        return False
    return any(map(build.shape_of, walk.find(value, ir.Expr)))
