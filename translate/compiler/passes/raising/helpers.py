"""Passes a helper the scalars that make up a tile of offsets or a mask, so that it can tell its own boxes.

The helper builds the tile again in its first statement. Once its accesses are raised, that is mostly dead code.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from translate.compiler.analysis.algebra import IndexPoly
from translate.compiler.analysis.polynomials import Poly
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.raising.editing import Editor
from translate.compiler.passes.raising.forms import ALWAYS, Form, Mask, Scope, lanes_of, long_axes
from translate.compiler.passes.raising.scopes import entry_scope, scopes_at_statements
from translate.compiler.passes.raising.spelling import Speller

Parts = dict[tuple[str, int], IndexPoly]  # `start`, and each axis's `stride` or `limit`


@dataclass(frozen=True)
class _Site:
    call: ir.Call
    caller: str
    scope: Scope
    editor: Editor


def pass_scalars(program: ir.Program) -> ir.Program:
    for name in reversed([function.name for function in program.functions if not function.launch]):  # callers first
        if tiles := _tiles_in_addresses(program.function(name)):
            program = _with_scalars(program, program.function(name), tiles)
    return program


def _tiles_in_addresses(helper: ir.Function) -> list[ir.Name]:
    used = walk.names((tuple(walk.find(helper.body, ir.Gather)), tuple(walk.find(helper.body, ir.Call))))
    assignments = [each for each in walk.find(helper.body, ir.Assign) if _is_index(each.target)]
    for statement in [*reversed(assignments)] * 2:  # a loop may carry one back
        used |= walk.names(statement.value) if walk.names(statement.target) & used else set()
    names = (each.name for each in helper.parameters if each.name.id in used and _is_index(each.name))
    constants = {each.name.id for each in helper.parameters if static.is_static(each.name)}
    return [name for name in names if build.shape_of(name) and walk.names(build.shape_of(name)) <= constants]


def _is_index(value: ir.Expr) -> bool:
    return isinstance(value.type, ir.Tile) and value.type.dtype in (dtypes.BOOL, dtypes.INT32, dtypes.INT64)


def _sites(program: ir.Program, helper: ir.Function) -> Iterator[_Site]:
    for caller in program.functions:
        if ir.FunctionRef(helper.name) not in walk.find(caller.body, ir.FunctionRef):
            continue
        editor = Editor(caller, scopes_at_statements(program, caller.body, entry_scope(caller)))
        for header, scope in zip(editor.headers, editor.scopes, strict=True):
            calls = [call for call in walk.find(header, ir.Call) if call.callee == ir.FunctionRef(helper.name)]
            yield from (_Site(call, caller.name, scope, editor) for call in calls)


def _with_scalars(program: ir.Program, helper: ir.Function, tiles: Sequence[ir.Name]) -> ir.Program:
    sites = list(_sites(program, helper))
    references = [each for function in program.functions for each in walk.find(function.body, ir.FunctionRef)]
    if not sites or references.count(ir.FunctionRef(helper.name)) != len(sites):
        return program
    signature = _Signature(helper, sites)
    rebuilt = tuple(filter(None, map(signature.rebuilt, tiles)))
    if not rebuilt:
        return program
    parameters = tuple(new for each in helper.parameters for new in signature.parameters.get(each.name.id, [each]))
    changed = {helper.name: replace(helper, parameters=parameters, body=(*rebuilt, *helper.body))}
    calls = {id(site.call): signature.arguments(number) for number, site in enumerate(sites)}

    def with_scalars(node: Any) -> Any:
        return replace(node, args=calls[id(node)]) if id(node) in calls else node

    for caller, editor in {site.caller: site.editor for site in sites}.items():
        editor.headers = [walk.rewrite(header, with_scalars) for header in editor.headers]
        changed[caller] = replace(program.function(caller), body=editor.result())
    return ir.Program(tuple(changed.get(function.name, function) for function in program.functions))


def _parts(form: Form, value: ir.Expr, scope: Scope) -> Parts | None:
    """Of a tile whose lanes are all of its own sizes."""
    polys = form.positives if isinstance(form, Mask) else [form] if form is not None else []
    lanes = [lane for poly in polys for lane in lanes_of(poly)]
    sizes = [scope.size(size) for size in build.shape_of(value)]
    if not lanes or any(
        lane.limit or not (size := sizes[lane.axis]) or not scope.are_equal(size, lane.size) for lane in lanes
    ):
        return None
    if isinstance(form, Mask):
        are_bounds = len(lanes) == len(polys) == len({lane.axis for lane in lanes})
        if not (are_bounds and form.is_complete) or form.scalars:
            return None
        pairs = list(zip(polys, lanes, strict=True))
        limits = {("limit", lane.axis): poly.without(lane) for poly, lane in pairs}
        is_whole = all(
            dtypes.always(dtypes.of(atom), *dtypes.SIGNED) for each in limits.values() for atom in each.atoms()
        )
        return limits if is_whole and all(poly.coefficient_of(lane).literal == -1 for poly, lane in pairs) else None
    (poly,) = polys
    strides = {("stride", lane.axis): poly.coefficient_of(lane) for lane in lanes}
    if [lane.axis for lane in lanes] != long_axes(build.shape_of(value)) or any(map(lanes_of, strides.values())):
        return None
    return {("start", 0): Poly.sum(term for term in poly.terms.items() if not term[0].atoms() & set(lanes)), **strides}


class _Signature:
    def __init__(self, helper: ir.Function, sites: Sequence[_Site]) -> None:
        self.helper = helper
        self.sites = sites
        self.namer = Namer.of(helper)
        self.given = [walk.arguments(site.call, helper) for site in sites]
        self.parameters: dict[str, list[ir.Parameter]] = {}  # those that take a tile's place
        self.values: dict[str, list[ir.Expr]] = {}  # of each of those, in each call

    def arguments(self, number: int) -> tuple[ir.Expr, ...]:
        result = []
        for name, value in self.given[number].items():
            added = self.parameters.get(name)
            result += [value] if added is None else [self.values[each.name.id][number] for each in added]
        return tuple(result)

    def rebuilt(self, tile: ir.Name) -> ir.Stmt | None:
        found: list[Parts] = []
        for site, given in zip(self.sites, self.given, strict=True):
            form = site.scope.of(given[tile.id]).get(ALWAYS) if tile.id in given else None
            parts = form and _parts(form, given[tile.id], site.scope)
            if not parts or (found and parts.keys() != found[0].keys()):
                return None
            found.append(parts)
        self.parameters[tile.id] = []
        scalars = {key: self._scalar(tile, key, [parts[key] for parts in found]) for key in found[0]}
        return ir.Assign(tile, _tile(tile, scalars), location=self.helper.location)

    def _scalar(self, tile: ir.Name, key: tuple[str, int], polys: Sequence[IndexPoly]) -> ir.Expr:
        """In terms of the helper's own parameters, if it is the same in every call. Otherwise a new parameter."""
        spellings = {self._in_parameters(poly, number) for number, poly in enumerate(polys)}
        if len(spellings) == 1 and (known := spellings.pop()):
            return known
        values = [
            Speller(site.scope, site.editor.copies).wide(poly) for site, poly in zip(self.sites, polys, strict=True)
        ]
        kind: ir.Type = ir.Number("int")
        if not all(map(static.is_static, values)):
            is_narrow = all(dtypes.of(value) == dtypes.INT32 for value in values)
            kind = ir.Tile(dtypes.INT32 if is_narrow else dtypes.INT64)
            values = [build.cast(value, kind.dtype) for value in values]
        name = ir.Name(self.namer.fresh(f"{tile.id}_{key[0]}"), kind)
        self.parameters[tile.id].append(ir.Parameter(name))
        self.values[name.id] = values
        return name

    def _in_parameters(self, poly: IndexPoly, number: int) -> ir.Expr | None:
        scope = self.sites[number].scope
        names = {each.name.id: each.name for each in self.helper.parameters}
        known = {
            scope.scalar(value): names[name] for name, value in self.given[number].items() if not build.shape_of(value)
        }
        spelled = scope.integers.expr(poly)
        if spelled in known:
            return known[spelled]
        opened = scope.integers.opened(spelled, lambda value: static.is_static(value) and value not in known)
        if not all(static.is_static(atom) and atom in known for atom in opened.atoms()):
            return None
        return walk.rewrite(scope.integers.expr(opened), lambda node: known.get(node, node))


def _tile(tile: ir.Name, scalars: dict[tuple[str, int], ir.Expr]) -> ir.Expr:
    shape = build.shape_of(tile)
    dtype = dtypes.of(tile)

    def lanes(axis: int) -> ir.Expr:
        return build.along(build.arange(shape[axis]), axis + len(shape), len(shape))

    if ("start", 0) not in scalars:
        mask = build.all_of(build.elementwise("lt", lanes(axis), limit) for (_, axis), limit in scalars.items())
        assert mask
        return build.broadcast(mask, shape)
    scalars = {
        key: each if static.is_static(each) or dtype == dtypes.INT64 else build.cast(each, dtype)
        for key, each in scalars.items()
    }
    total = scalars["start", 0]
    for (word, axis), stride in scalars.items():
        if word == "stride":
            positions = build.cast(lanes(axis), dtype)
            total = build.index("add", total, build.index("mul", positions, stride))
    return total
