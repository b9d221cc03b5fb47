"""Has a block return at once where its tile lies past a bound that masks all of its stores.

Such a block changes nothing. After that test, every other box with the same bound is known to start inside its array.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

from translate.compiler.analysis.algebra import IndexPoly
from translate.compiler.analysis.polynomials import Poly
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.raising.editing import Editor
from translate.compiler.passes.raising.forms import Mask, Scope, lanes_of
from translate.compiler.passes.raising.scopes import entry_scope, scopes_at_statements
from translate.compiler.passes.raising.spelling import Speller


def skip_idle_blocks(program: ir.Program) -> ir.Program:
    if not program.takes_pointers:
        return program
    return walk.map_kernels(program, lambda kernel: replace(kernel, body=_with_return(program, kernel)))


def _with_return(program: ir.Program, kernel: ir.Function) -> ir.Block:
    helpers = tuple(each.body for each in walk.reachable(program, kernel)[1:])
    code = (kernel.body, helpers)
    if walk.ops_with(code, "print", "assert") or any(
        not isinstance(node, ir.Load) for _, node in walk.accesses(helpers)
    ):
        return kernel.body
    scopes = scopes_at_statements(program, kernel.body, entry_scope(kernel))
    editor = Editor(kernel, scopes)
    writes = [
        list(_limits(access, scope))
        for header, scope in zip(editor.headers, scopes, strict=True)
        for access, node in walk.accesses(header)
        if not isinstance(node, ir.Load)
    ]
    shared = [each for each in dict.fromkeys(writes[0] if writes else ()) if _bounds_all(each, writes, scopes[0])]
    places = {limit: place for limit in shared if (place := editor.first_place_after(limit)) is not None}
    if places:
        place = max(places.values())
        speller = Speller(scopes[place], editor.copies)
        test = reduce(lambda a, b: build.elementwise("logical_or", a, b), (_is_spent(each, speller) for each in places))
        editor.insert(ir.If(test, (ir.Return(),), comment="# it would store nothing"), place)
    return editor.result()


def _limits(access: ir.Access, scope: Scope) -> Iterator[IndexPoly]:
    """Values that are positive if the access touches anything."""
    masks = list(scope.of(access.mask).values()) if isinstance(access, ir.Gather) and access.mask else [None]
    for positive in masks[0].positives if isinstance(masks[0], Mask) else ():
        limit = _limit(positive)
        if limit and all(isinstance(mask, Mask) and limit in map(_limit, mask.positives) for mask in masks):
            yield limit


def _limit(positive: IndexPoly) -> IndexPoly | None:
    lanes = lanes_of(positive)
    if len(lanes) != 1 or lanes[0].limit or positive.coefficient_of(lanes[0]).literal != -1:
        return None
    limit = positive.without(lanes[0])
    return None if all(map(static.is_static, limit.atoms())) else limit


def _bounds_all(limit: IndexPoly, writes: Sequence[Sequence[IndexPoly]], scope: Scope) -> bool:
    """An unsigned comparison would not be that of the difference."""
    is_signed = all(static.is_static(atom) or dtypes.always(dtypes.of(atom), *dtypes.SIGNED) for atom in limit.atoms())
    return is_signed and all(limit in limits for limits in writes)


def _is_spent(limit: IndexPoly, speller: Speller) -> ir.Expr:
    bound = Poly.sum(term for term in limit.terms.items() if term[1] > 0)
    start = bound - limit
    if not start.terms:
        return build.elementwise("le", speller.wide(bound), static.ZERO)
    return build.elementwise("ge", speller.wide(start), speller.wide(bound))
