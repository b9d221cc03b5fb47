"""Raises flat gathers to boxes, where the offset is a sum of strides and the mask a conjunction of bounds.

A box needs no tensor's shape: its array has the offset's strides, and the mask's bounds for a shape. So it touches just
the elements that the gather did. Any other access stays as it is.
"""

from translate.compiler.analysis.liveness import without_dead_stores
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk
from translate.compiler.passes.flattening import is_strided
from translate.compiler.passes.raising.helpers import pass_scalars
from translate.compiler.passes.raising.raiser import Offer, Raiser, Suits
from translate.compiler.passes.statements import comment_of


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
        body = Raiser(program, function, suits).body() if walk.accesses(function.body) else function.body
        return body if body == before[function.name] else without_dead_stores(body, keeps_constants=True)

    return walk.map_bodies(program, raised)


def offer_boxes(program: ir.Program, function: ir.Function, suits: Suits, offer: Offer) -> ir.Block:
    """The function's body, with what `offer` makes of each load that is a box."""
    return Raiser(program, function, suits, offer).body()


def _without_self_copy(statement: ir.Stmt) -> ir.Block:
    """Such a line is left of a hint, and would seem to change a loop's counter."""
    is_idle = isinstance(statement, ir.Assign) and statement.target == statement.value
    return comment_of(statement) if is_idle else (statement,)
