"""Puts a function's raised statements in place of the old ones, with the copies and assertions that they need."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from translate.compiler.analysis.algebra import IndexPoly
from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.raising.forms import Scope
from translate.compiler.passes.raising.spelling import Copies, Speller
from translate.compiler.passes.statements import insert_above_comments, with_blocks

Path = tuple[tuple[int, int], ...]  # each statement around another, and which of its blocks that one is in
_MESSAGE = static.const("a tile starts at a negative index")


class Editor:
    def __init__(self, function: ir.Function, scopes: Sequence[Scope]) -> None:
        self.body = function.body
        self.scopes = scopes
        self.statements = list(walk.statements(function.body))
        self.headers = list(map(walk.header, self.statements))
        self.copies = Copies(Namer.of(function))
        self._paths: list[Path] = []
        self._find_paths(function.body, ())
        self._inserted: dict[int, list[ir.Stmt]] = defaultdict(list)
        self._asserted: dict[int, list[IndexPoly]] = defaultdict(list)  # by the statement that they go before

    def _find_paths(self, block: ir.Block, path: Path) -> None:
        for statement in block:
            place = len(self._paths)
            self._paths.append(path)
            for number, inner in enumerate(walk.blocks(statement)):
                self._find_paths(inner, (*path, (place, number)))

    def assert_natural(self, value: IndexPoly, place: int) -> None:
        """Before this statement, or ahead of the loops around it that leave the value as it is."""
        origins = self.scopes[place].integers.origins
        changing = {loop for atom in value.atoms() for name in walk.names(atom) for loop in origins[name].loops}
        for outer, _ in reversed(self._paths[place]):
            if isinstance(self.statements[outer], ir.If) or outer in changing:
                break
            place = outer
        path = self._paths[place]
        earlier = (at for at, values in self._asserted.items() if value in values and at <= place)
        if not any(path[: len(self._paths[at])] == self._paths[at] for at in earlier):
            self._asserted[place].append(value)

    def first_place_after(self, value: IndexPoly) -> int | None:
        """The first statement of the function's own block that can read the value. None if there is none."""
        origins = [self.scopes[0].integers.origins[name] for atom in value.atoms() for name in walk.names(atom)]
        made = [origin.statement for origin in origins if origin.statement is not None]
        if any(origin.is_inside for origin in origins) or any(self._paths[place] for place in made):
            return None
        return next((at for at, path in enumerate(self._paths) if not path and at > max(made, default=-1)), None)

    def insert(self, statement: ir.Stmt, place: int) -> None:
        self._inserted[place].append(statement)

    def result(self) -> ir.Block:
        before = {place: list(self._assertions(place)) for place in self._asserted}
        copies: dict[tuple[int | None, bool], list[ir.Stmt]] = defaultdict(list)
        for value, copy in self.copies.names.items():
            origin = self.scopes[0].integers.origins[value]
            copies[origin.statement, origin.is_inside].append(ir.Assign(copy, origin.variable))
        headers = iter(enumerate(self.headers))

        def rebuilt(block: ir.Block) -> ir.Block:
            result: list[ir.Stmt] = []
            for statement in block:
                place, header = next(headers)
                if bodies := list(map(rebuilt, walk.blocks(statement))):
                    bodies[0] = (*copies[place, True], *bodies[0])
                    header = with_blocks(header, bodies)
                insert_above_comments(result, [*self._inserted[place], *before.get(place, ())])
                result += [header, *copies[place, False]]
            return tuple(result)

        return (*copies[None, False], *rebuilt(self.body))

    def _assertions(self, place: int) -> Iterator[ir.Stmt]:
        speller = Speller(self.scopes[place], self.copies)
        tests = (build.elementwise("ge", speller.index(value), static.ZERO) for value in self._asserted[place])
        if test := build.all_of(map(build.as_tile, tests)):
            yield ir.Evaluate(
                build.op("assert", (test, _MESSAGE), ir.Static()), location=self.statements[place].location
            )
