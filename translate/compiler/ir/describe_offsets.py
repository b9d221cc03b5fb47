"""Reads off a kernel's offsets and masks which integers are strides, sizes and counts, and what its tables hold."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.core.facts import KernelFacts, ParameterFacts

# An integer is seen as a sum of terms, each a product. A factor is a parameter's name, or one of these marks.
Term = tuple[str, ...]
Terms = frozenset[Term]
_BLOCK = "@"  # a block's index, or a loop's counter
_LANES = "|"  # and the length of an `arange`
_LOADED = "*"  # and the array's name
_LITERAL = "#"  # and its digits
_DERIVED = "~"  # and a parameter that the value depends on in some other way
_NOTHING: Terms = frozenset({()})
_MOST_TERMS = 48
_LEAST_TILE = 8  # of those that are literals
_QUOTIENTS = ("floordiv", "cdiv", "positive_cdiv", "trunc_div")
_REMAINDERS = ("mod", "trunc_mod")
_ORDERS = ("lt", "le", "gt", "ge")
_KEEPS_FIRST = ("cast", "reshape", "expand", "broadcast", "permute", "multiple_of", "neg", "to_int", "abs", "item")
_KEEPS_ALL = ("add", "sub", "min", "max", "minimum", "maximum", "tuple")


def note_offsets(program: ir.Program, kernel: ir.Function, facts: KernelFacts, names: dict[str, str]) -> None:
    """`names` gives the facts' name for each of the kernel's own."""
    survey = _Survey(program, facts)
    survey.block(kernel.body, {own: frozenset({(name,)}) for own, name in names.items()}, in_loop=False)
    survey.conclude()
    nodes = walk.walk(tuple(each.body for each in walk.reachable(program, kernel)))
    facts.has_float_math = any(map(_is_float_math, nodes))


def _is_float_math(node: ir.Node) -> bool:
    if isinstance(node, ir.Const):
        return isinstance(node.value, float)
    return isinstance(node, ir.Op) and isinstance(node.type, ir.Tile) and dtypes.always(node.type.dtype, *dtypes.FLOATS)


def _factors(terms: Iterable[Term]) -> set[str]:
    return {factor for term in terms for factor in term}


def _marked(terms: Iterable[Term], mark: str) -> list[str]:
    return sorted(factor[1:] for factor in _factors(terms) if factor[0] == mark)


def _is_index(factor: str) -> bool:
    return factor[0] in (_BLOCK, _LANES, _LOADED)


def _is_argument(terms: Terms) -> bool:
    """Or a product of such, or a literal."""
    return len(terms) == 1 and not any(map(_is_index, _factors(terms)))


def _limited(terms: Iterable[Term]) -> Terms:
    return frozenset(sorted(set(terms), key=lambda term: (len(term), term))[:_MOST_TERMS]) or _NOTHING


def _blurred(terms: Iterable[Term]) -> Terms:
    """After an op that is not linear, only the kinds of index are known, and what the value depends on."""
    factors = sorted(_factors(terms))
    indices = [(factor,) for factor in factors if _is_index(factor)]
    others = tuple(_DERIVED + each.lstrip(_DERIVED) for each in factors if not _is_index(each) and each[0] != _LITERAL)
    return _limited(indices or [others])


class _Survey:
    def __init__(self, program: ir.Program, facts: KernelFacts) -> None:
        self._program = program
        self._parameters = {each.name: each for each in facts.parameters}
        self._offsets = defaultdict[str, set[Term]](set)  # by array
        self._reached_by = defaultdict[str, set[str]](set)  # the arrays that a variable holds offsets into
        self._places = defaultdict[str, set[tuple[ir.Expr, ...]]](set)  # at which an array is accessed
        self._not_strides: set[str] = set()
        self._lengths: set[str] = set()  # arrays whose values bound something

    def _named(self, terms: Iterable[Term]) -> list[ParameterFacts]:
        return [self._parameters[name] for name in sorted(_factors(terms)) if name in self._parameters]

    def _loaded(self, terms: Iterable[Term]) -> list[ParameterFacts]:
        return [self._parameters[name] for name in _marked(terms, _LOADED)]

    def block(self, block: ir.Block, known: dict[str, Terms], in_loop: bool) -> list[Terms]:
        """Returns the items of what it returns."""
        result: list[Terms] = []
        for statement in block:
            match statement:
                case ir.Assign():
                    self._assign(statement, known, in_loop)
                case ir.Return(value=value) if value is not None:
                    result = self._items(value, known)
                case ir.For():
                    self._loop(statement, known)
                case _:
                    for child in walk.children(walk.header(statement)):
                        self._terms(child, known)
            ends = [dict(known) for _ in walk.blocks(statement)]
            for inner, end in zip(walk.blocks(statement), ends, strict=True):
                result = self.block(inner, end, in_loop or not isinstance(statement, ir.If)) or result
            for name in {name for end in ends for name in end if end[name] is not known.get(name)}:
                known[name] = _limited(term for end in ends for term in end.get(name, ()))
        return result

    def _assign(self, statement: ir.Assign, known: dict[str, Terms], in_loop: bool) -> None:
        names = [each.id for each in walk.targets(statement)]
        items = self._items(statement.value, known)
        if len(items) != len(names):
            items = [_limited(itertools.chain(*items))] * len(names)
        for name, terms in zip(names, items, strict=True):
            if in_loop and name in walk.names(statement.value):  # each trip adds to it
                before = known.get(name, _NOTHING)
                terms = _limited(term if term in before else (_BLOCK, *term) for term in terms)
                for array in self._reached_by[name]:
                    self._offsets[array] |= terms
            known[name] = terms

    def _items(self, value: ir.Expr, known: dict[str, Terms]) -> list[Terms]:
        if isinstance(value, ir.Op) and value.name == "tuple":
            return [self._terms(each, known) for each in value.args]
        if not isinstance(value, ir.Call):
            return [self._terms(value, known)]
        result: list[Terms] = []
        for callee in map(self._program.function, walk.callees(value)):
            given = {name: self._terms(each, known) for name, each in walk.arguments(value, callee).items()}
            result = self.block(callee.body, given, in_loop=False)
        return result

    def _loop(self, loop: ir.For, known: dict[str, Terms]) -> None:
        start, stop, step = (self._terms(each, known) for each in (loop.start, loop.stop, loop.step))
        self._not_strides |= _factors(start | stop | step)
        self._bounds(stop, self._tiles(step), spans_tiles=True)
        self._difference(stop, start)
        known[loop.counter.id] = _limited({(_BLOCK,), *start})

    def _terms(self, tree: Any, known: dict[str, Terms]) -> Terms:
        match tree:
            case ir.Name():
                return known.get(tree.id, _NOTHING)
            case ir.Const(value=int(number)) if number > 1:
                return frozenset({(f"{_LITERAL}{number}",)})
            case ir.Gather() | ir.View():
                return self._access(tree, known)
            case ir.Call():
                return _limited(itertools.chain(*self._items(tree, known)))
            case ir.Op():
                return self._op(tree, known)
            case tuple():
                return _limited(term for each in tree for term in self._terms(each, known))
            case ir.Load() | ir.Atomic():
                self._terms(getattr(tree, "values", None) or getattr(tree, "padding", None), known)
                return self._access(tree.access, known)
        return _NOTHING

    def _access(self, access: ir.Access, known: dict[str, Terms]) -> Terms:
        """Returns the terms of what it loads."""
        array, base = access.array, access.array
        if isinstance(access, ir.Gather):
            self._terms(access.mask, known)
        places = access.indices if isinstance(access, ir.Gather) else access.offsets
        indices = [self._terms(each, known) for each in places]
        offsets = set(itertools.chain(*indices))
        if isinstance(access, ir.View) and isinstance(array, ir.Op) and array.name == "strided":
            base = array.args[0]
            offsets = self._box(access, array, indices, known)
        arrays = [each.name for each in self._named(self._terms(base, known)) if each.kind == "array"]
        for name in arrays:
            self._offsets[name] |= offsets
            self._places[name].add(places)
            for variable in (each.id for each in places if isinstance(each, ir.Name)):
                self._reached_by[variable].add(name)
            if isinstance(access, ir.Gather) and not any(map(build.shape_of, places)):
                self._note_pairs(name, offsets)
        return _limited((_LOADED + name,) for name in arrays)

    def _note_pairs(self, name: str, offsets: set[Term]) -> None:
        if any(f"{_LITERAL}2" in term and _BLOCK in term for term in offsets):
            self._parameters[name].holds = "pairs"

    def _box(self, view: ir.View, array: ir.Op, starts: list[Terms], known: dict[str, Terms]) -> set[Term]:
        _, offset, shape, strides = array.args
        offsets = set(self._terms(offset, known))
        sizes, steps = self._items(shape, known), self._items(strides, known)
        self._not_strides |= _factors(itertools.chain(*sizes))
        for axis, start, side in zip(view.order, starts, view.shape, strict=True):
            lanes = self._lanes(side, known)
            if axis < min(len(sizes), len(steps)):
                self._compare(_limited(start | lanes), sizes[axis])
                offsets |= {(*index, *step) for index in start | lanes for step in steps[axis]}
        return offsets

    def _lanes(self, length: ir.Expr, known: dict[str, Terms]) -> Terms:
        sizes = self._tiles(self._terms(length, known)) or [_LEAST_TILE]
        return _limited((f"{_LANES}{size}",) for size in sizes)

    def _tiles(self, terms: Terms) -> list[str | int]:
        names = [each.lstrip(_DERIVED) for each in sorted(_factors(terms))]
        found: list[str | int] = [
            name for name in names if name in self._parameters and self._parameters[name].tile_size
        ]
        return found or [size for size in map(int, _marked(terms, _LITERAL)) if size >= _LEAST_TILE]

    def _op(self, op: ir.Op, known: dict[str, Terms]) -> Terms:
        if op.name == "block_id":
            return frozenset({(_BLOCK,)})
        if op.name == "arange":
            return self._lanes(build.shape_of(op)[0], known)
        if op.name in ("assume", "assert", "static_assert"):
            return _NOTHING
        args = [self._terms(each, known) for each in op.args]
        if op.name in ("dtype_of", "attribute", "shape", "is_none") or not args:
            return _NOTHING
        if op.name == "cast" and dtypes.always(op.args[1], "int32", "int64") and isinstance(op.args[0], ir.Load):
            for each in self._loaded(args[0]):
                each.integer = True
        if op.name == "sub":
            self._difference(*args)
        if op.name == "mul":
            return _limited((*a, *b)[-6:] for a, b in itertools.product(*args))
        if op.name in ("min", "max") and build.shape_of(op):
            for each in self._named(term for terms in args for term in terms if len(term) == 1):
                each.clamps = "above" if op.name == "min" else "below"
        if op.name in _KEEPS_FIRST:
            return args[0]
        if op.name in _KEEPS_ALL or op.name in ("where", "select"):
            return _limited(itertools.chain(*args[op.name in ("where", "select") :]))
        if op.name == "full":
            return args[1]
        is_special_case = op.name in static.COMPARISONS and all(map(_is_argument, args))  # such as a stride of 1
        if not is_special_case:
            self._not_strides |= _factors(itertools.chain(*args))
        if op.name in _ORDERS and not static.is_static(op):
            self._compare(*args)
            self._compare(*reversed(args))
        elif op.name in _QUOTIENTS and (tiles := self._tiles(args[1])):
            self._bounds(args[0], tiles, spans_tiles=True)
        elif op.name in _REMAINDERS and _marked(args[0], _LANES) and not self._tiles(args[1]):
            for each in self._named(args[1]):  # lanes are divided into rows of this length
                each.is_factor = True
        if op.name in static.COMPARISONS:
            return _NOTHING
        result = _blurred(itertools.chain(*args))
        return result if build.shape_of(op) else _limited(term for term in result if not _marked([term], _LANES))

    def _difference(self, end: Terms, start: Terms) -> None:
        for each in self._loaded(end):
            has_both_ends = (_LOADED + each.name,) in start and len(self._places[each.name]) > 1
            if has_both_ends and each.integer and each.holds != "pairs":
                each.holds = "starts"

    def _compare(self, index: Terms, limit: Terms) -> None:
        if _marked(limit, _LANES):
            return
        if lanes := _marked(index, _LANES):
            tiles: list[str | int] = [int(each) if each.isdigit() else each for each in lanes]
            self._bounds(limit, tiles, spans_tiles=_BLOCK in _factors(index | limit) or bool(self._loaded(index)))
        elif any(map(_is_index, _factors(index))):
            for each in self._named(term for term in limit if len(term) == 1):
                each.is_limit = True
            self._bounds(frozenset(term for term in limit if _marked([term], _LOADED)), [], spans_tiles=False)

    def _bounds(self, terms: Terms, tiles: list[str | int], spans_tiles: bool) -> None:
        """Notes what these tiles run up to. Where that is a product of sizes, each may stay small."""
        alone = [term for term in terms if len(term) == 1]
        self._lengths |= {each.name for each in self._loaded(alone)}
        for each in (*self._named(alone), *self._loaded(alone)):
            if not each.tile_size and (others := [tile for tile in tiles if tile != each.name]):
                each.tiles += [tile for tile in others if tile not in each.tiles]
                each.spans_tiles |= spans_tiles

    def conclude(self) -> None:
        for name, offsets in self._offsets.items():
            for term in sorted(offsets):
                self._note_term(self._parameters[name], term)
        for name, offsets in self._offsets.items():
            array = self._parameters[name]
            indices = (term for term in offsets if any(factor[0] != _LITERAL for factor in term))
            array.has_own_row = any(not set(term) & set(array.strides) for term in indices)
        for each in self._parameters.values():
            each.landmarks = [mark for mark in each.landmarks if math.isfinite(mark) or not each.integer]
            each.is_offset &= not (each.is_factor or each.tiles or each.divisor)
            each.holds = each.holds if each.integer or each.holds in ("bytes", "exponents") else ""
            if each.integer and each.name in self._lengths and each.holds in ("", "indices"):
                each.holds = "lengths" if each.tiles or not each.holds else each.holds

    def _note_term(self, array: ParameterFacts, term: Term) -> None:
        for each in self._loaded([term]):
            each.holds = each.holds or "indices"
        numbers = [self._parameters[name] for name in term if name in self._parameters]
        numbers = [each for each in numbers if not each.tile_size and each.kind != "array"]
        has_index = any(map(_is_index, term))
        for each in numbers:
            each.is_factor |= has_index
            each.is_offset |= len(term) == 1
        last = next((self._parameters[name] for name in reversed(term) if name in self._parameters), None)
        if has_index and last and last in numbers and last.name not in self._not_strides and last.number != "bool":
            last.is_stride = True
            array.strides += [] if last.name in array.strides else [last.name]
