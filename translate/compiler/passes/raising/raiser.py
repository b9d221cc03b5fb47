"""Raises the accesses of one function, where that is sound."""

from collections.abc import Callable
from typing import Any

from translate.compiler.ir import dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.flattening import is_strided
from translate.compiler.passes.raising.editing import Editor
from translate.compiler.passes.raising.layouts import Layout
from translate.compiler.passes.raising.scopes import entry_scope, is_partly_skipped, scopes_at_statements
from translate.compiler.passes.raising.unused_lanes import is_never_stored
from translate.compiler.passes.raising.views import Case, cases_of, raised_load, raised_store, refined

Suits = Callable[[ir.Function, Layout], bool]  # whether a target has any use for such a box
Offer = Callable[[ir.Load, ir.Expr], ir.Expr | None]  # what takes a load's place, given its raised form


def _is_flat(access: ir.Access) -> bool:
    return isinstance(access, ir.Gather) and access.flat and isinstance(access.array, ir.Name)


class Raiser:
    def __init__(
        self, program: ir.Program, function: ir.Function, suits: Suits | None, offer: Offer | None = None
    ) -> None:
        """Without `suits` it raises nothing. With an `offer`, it raises only the loads that this takes."""
        self.offer = offer
        self.program = program
        self.function = function
        self.suits = suits
        self.scopes = scopes_at_statements(program, function.body, entry_scope(function))
        self.editor = Editor(function, self.scopes)
        self.whole_numbers = _dtypes_of_indices(function.body)
        self.has_dot = bool(walk.ops(function.body, "dot"))  # only then is a better array worth an assertion

    def body(self) -> ir.Block:
        self.editor.headers = [self._statement(header, place) for place, header in enumerate(self.editor.headers)]
        return self.editor.result()

    def _statement(self, header: ir.Stmt, place: int) -> ir.Stmt:
        copies = self.editor.copies
        may_assert = self.has_dot and not isinstance(header, ir.While) and not is_partly_skipped(header)

        def raised(node: Any) -> Any:
            if isinstance(node, tuple):
                return tuple(map(raised, node))
            if not isinstance(node, ir.Node):
                return node
            cases = self._cases(node, place, may_assert) if isinstance(node, ir.Load | ir.Store) else []
            result: ir.Node | None
            if self.offer and isinstance(node, ir.Load | ir.Store):
                result = (
                    self.offer(node, raised_load(node, cases, copies)) if isinstance(node, ir.Load) and cases else None
                )
                if result is None:
                    return walk.map_children(node, raised)
            else:
                result = self._raised(walk.map_children(node, raised), cases, place)
            for value in cases[0].layout.unproved if cases else ():
                self.editor.assert_natural(value, place)
            return result

        return raised(header)

    def _raised(self, node: ir.Node, cases: list[Case], place: int) -> ir.Node:
        copies = self.editor.copies
        if isinstance(node, ir.View) and is_strided(node.array):
            return refined(node, self.scopes[place], copies, counts_tiles=self.suits is not None)
        if isinstance(node, ir.Load) and cases:
            return raised_load(node, cases, copies)
        return raised_store(node, cases, copies) if isinstance(node, ir.Store) and cases else node

    def _cases(self, node: ir.Load | ir.Store, place: int, may_assert: bool) -> list[Case]:
        if self.suits is None or not _is_flat(node.access):
            return []
        cases = cases_of(node, self.scopes[place], may_assert)
        if isinstance(node, ir.Store) and any(case.scalars for case in cases) and walk.has_effects(node.value):
            return []  # under an `if`, they would be skipped
        return (
            cases
            if all(self.suits(self.function, case.layout) and self._is_sound(node, case) for case in cases)
            else []
        )

    def _is_sound(self, node: ir.Load | ir.Store, case: Case) -> bool:
        bounds = [bound for axis in case.layout.axes for bound in (*axis.limits, axis.start)]
        if not all(self._is_whole(atom) for bound in bounds for atom in bound.atoms()):
            return False
        return all(
            isinstance(node, ir.Load)
            and is_never_stored(self.program, self.function.body, self.scopes, node, lane, case.scope)
            for lane in case.layout.unused
        )

    def _is_whole(self, value: ir.Expr) -> bool:
        """A mask may compare with a float, where the caller picks the dtype."""
        if isinstance(value.type, ir.Number):
            return value.type.kind != "float"
        dtype = static.resolve(dtypes.of(value))
        return not dtypes.may_be(dtype, *dtypes.FLOATS) or set(walk.ops(dtype, "dtype_of")) <= self.whole_numbers


def _dtypes_of_indices(body: ir.Block) -> set[ir.Op]:
    """The caller's dtypes that have to be integers, since they reach an address or a range."""
    indices: list[ir.Expr] = [end for loop in walk.find(body, ir.For) for end in (loop.start, loop.stop)]
    indices += [index for gather in walk.find(body, ir.Gather) for index in gather.indices]
    found = (
        static.resolve(dtypes.of(each)) for each in walk.find(tuple(indices), ir.Name) if isinstance(each.type, ir.Tile)
    )
    return {symbol for dtype in found for symbol in walk.ops(dtype, "dtype_of")}
