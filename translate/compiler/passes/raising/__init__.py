"""Raises flat gathers to boxes, where the offset is a sum of strides and the mask a conjunction of bounds.

A box needs no tensor's shape: its array has the offset's strides, and the mask's bounds for a shape. So it touches just
the elements that the gather did. Any other access stays as it is.
"""

from collections.abc import Callable
from typing import Any

from translate.compiler.analysis.liveness import without_dead_stores
from translate.compiler.ir import dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.flattening import is_strided
from translate.compiler.passes.raising.editing import Editor
from translate.compiler.passes.raising.helpers import pass_scalars
from translate.compiler.passes.raising.layouts import Layout
from translate.compiler.passes.raising.scopes import entry_scope, scopes_at_statements
from translate.compiler.passes.raising.unused_lanes import is_never_stored
from translate.compiler.passes.raising.views import Case, cases_of, raised_load, raised_store, refined
from translate.compiler.passes.statements import comment_of

Suits = Callable[[ir.Function, Layout], bool]  # whether a target has any use for such a box


def raise_boxes(program: ir.Program) -> ir.Program:
    return raise_where(program, lambda *_: True)


def refine_boxes(program: ir.Program) -> ir.Program:
    """Raises nothing, and proves what it can of the boxes that the source has."""
    has_boxes = any(is_strided(access.array) for each in program.functions for access, _ in walk.accesses(each.body))
    return raise_where(program, None) if has_boxes else program


def raise_where(program: ir.Program, suits: Suits | None) -> ir.Program:
    if not program.takes_pointers:
        return program
    before = {function.name: function.body for function in program.functions}
    program = walk.map_all_statements(program, _without_self_copy)
    program = pass_scalars(program) if suits else program

    def raised(function: ir.Function) -> ir.Block:
        body = _Raiser(program, function, suits).body() if walk.accesses(function.body) else function.body
        return body if body == before[function.name] else without_dead_stores(body, keeps_constants=True)

    return walk.map_bodies(program, raised)


def _without_self_copy(statement: ir.Stmt) -> ir.Block:
    """Such a line is left of a hint, and would seem to change a loop's counter."""
    is_idle = isinstance(statement, ir.Assign) and statement.target == statement.value
    return comment_of(statement) if is_idle else (statement,)


def _is_flat(access: ir.Access) -> bool:
    return isinstance(access, ir.Gather) and access.flat and isinstance(access.array, ir.Name)


class _Raiser:
    def __init__(self, program: ir.Program, function: ir.Function, suits: Suits | None) -> None:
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
        may_assert = self.has_dot and not isinstance(header, ir.While) and not walk.ops(header, *walk.LAZY_OPS)

        def raised(node: Any) -> Any:
            if isinstance(node, tuple):
                return tuple(map(raised, node))
            if not isinstance(node, ir.Node):
                return node
            cases = self._cases(node, place, may_assert) if isinstance(node, ir.Load | ir.Store) else []
            node = walk.map_children(node, raised)
            if isinstance(node, ir.View) and is_strided(node.array):
                return refined(node, self.scopes[place], copies, counts_tiles=self.suits is not None)
            for value in cases[0].layout.unproved if cases else ():
                self.editor.assert_natural(value, place)
            if isinstance(node, ir.Load) and cases:
                return raised_load(node, cases, copies)
            return raised_store(node, cases, copies) if isinstance(node, ir.Store) and cases else node

        return raised(header)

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
