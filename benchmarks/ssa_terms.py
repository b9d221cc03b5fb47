"""Reads Triton's TTIR or cuTile's Tile IR as z3 terms. An op that is not listed here is a step with unknown results."""

import functools
import math
import operator
import re
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import z3
from declared_shapes import GRID, Size
from laws import block_count
from terms import Step, Term, Trace, resized, sort_of, wide
from view_terms import View

from translate.simulators import ssa
from translate.simulators.ssa import Op

Index = tuple[Term, ...]
_ZERO = z3.BitVecVal(0, 32)
_MOST_BLOCKS = {"x": 2**31 - 1, "y": 65535, "z": 65535}
_ALIASES = {"addptr": "offset", "splat": "broadcast", "expand_dims": "reshape", "unsplat": "reshape"}
_ALIASES |= {"trans": "permute", "make_range": "iota", "load_ptr_tko": "load", "store_ptr_tko": "store"}
_ALIASES |= dict.fromkeys(("extsi", "extui", "exti", "trunci"), "resize")
_ALIASES |= dict.fromkeys(("extf", "truncf", "ftof"), "round")
_ALIASES |= {"divsi": "divi", "remsi": "remi", "maxsi": "maxi", "minsi": "mini"}
_ALIASES |= {"mulf": "mul", "divf": "div", "precise_divf": "div", "precise_sqrt": "sqrt"}
_ALIASES |= dict.fromkeys(("sitofp", "uitofp", "itof"), "from integer")
_ALIASES |= dict.fromkeys(("fptosi", "ftoi"), "to integer")
_ALIASES |= {"maxnumf": "maxf", "minnumf": "minf"}

_EXACT = {"addi": operator.add, "subi": operator.sub, "andi": operator.and_, "ori": operator.or_, "xori": operator.xor}
_EXACT |= {"absi": lambda a: z3.If(a < 0, -a, a), "select": lambda test, a, b: z3.If(test == 1, a, b)}
_SHIFTS = {"shli": operator.lshift, "shri": operator.rshift, "shrsi": operator.rshift, "shrui": z3.LShR}
_SIGNED = {"maxi": lambda a, b: z3.If(a > b, a, b), "mini": lambda a, b: z3.If(a < b, a, b)}
_OF_FLOATS = {"absf": z3.fpAbs, "negf": z3.fpNeg, "maxf": z3.fpMax, "minf": z3.fpMin}
_ELEMENTWISE = re.compile(
    r"(arith|math)\.\w+|tt\.(addptr|bitcast|fp_to_fp|precise_\w+|clampf|extern_elementwise|elementwise_inline_asm)"
    r"|(add|sub|mul|div|rem|max|min|abs|neg|cmp)[if]|(and|or|xor|shl|shr|ext|trunc)i|[if]to[if]|select|offset|bitcast"
    r"|fma|exp2?|log2?|r?sqrt|tanh"
)
_ROUNDINGS = {"zero": "zero", "positive_inf": "up", "negative_inf": "down"}
_WORDS = {"equal": "eq", "not_equal": "ne", "less_than": "lt", "greater_than": "gt"}
_WORDS |= {"less_than_or_equal": "le", "greater_than_or_equal": "ge"}
_UNSIGNED = {"lt": z3.ULT, "le": z3.ULE, "gt": z3.UGT, "ge": z3.UGE, "eq": operator.eq, "ne": operator.ne}
_ORDERED = {"lt": z3.fpLT, "le": z3.fpLEQ, "gt": z3.fpGT, "ge": z3.fpGEQ, "eq": z3.fpEQ, "ne": z3.fpNEQ}


@dataclass
class Tile:
    shape: tuple[int, ...]
    element: Callable[[Index], Term]

    def __post_init__(self) -> None:
        self._known: dict[tuple[int, ...], tuple[Index, Term]] = {}  # the index is kept, so that its ids stay its own

    def at(self, index: Index) -> Term:
        """A scalar, or an axis of size 1, is broadcast."""
        index = tuple(_ZERO if size == 1 else each for size, each in zip(self.shape, index, strict=False))
        if (key := tuple(each.get_id() for each in index)) not in self._known:
            self._known[key] = index, self.element(index)
        return self._known[key][1]


def trace_of(entry: Op, shapes: dict[str, list[Size]], arrays: Sequence[str] = (), limits_grid: bool = True) -> Trace:
    """`shapes` are those that the host code makes sure of. Tile IR has no names, so it needs its `arrays` in order.

    Where constants multiply a block's index, a proof that `limits_grid` would hold for the gate's small ones alone.
    """
    reader, arrays_left = _Reader(limits_grid), iter(arrays)
    sizes = {array: list(shape) for array, shape in shapes.items()}
    array = ""  # in Tile IR, its sizes follow its pointer
    for position, (name, kind) in enumerate(re.findall(r"(%[\w.$\-]+): (?:tile<)?([^ ,)]+)", entry.text)):
        value = z3.Const(f"argument {position}", sort_of(kind.rstrip(">")))
        reader.values[name] = _scalar(value)
        if kind.startswith("ptr"):
            array = next(arrays_left, "")
            continue
        if kind.rstrip(">") in ("i32", "i64"):
            reader.trace.integers.append(value)
        if (part := re.fullmatch(r"%(\w+)_(shape|stride)([._]\d+)*", name)) and kind in ("i32", "i64"):
            reader.trace.facts.append(value >= 0)
        if left := sizes.get(part[1] if part and part[2] == "shape" else array):
            reader.trace.facts.append(_is_size(value, left.pop(0)))
    reader.trace.facts += map(_is_size, map(block_count, "xyz"), shapes.get(GRID, ()))
    reader.region(entry.regions[0], z3.BoolVal(True))
    return reader.trace


def _is_size(value: Term, size: Size) -> Term:
    return value == (z3.Const(size, value.sort()) if isinstance(size, str) else size)


def _scalar(value: Term) -> Tile:
    return Tile((), lambda index: value)


def _label(op: Op) -> str:
    """The op without the names of its values."""
    return op.name + re.sub(r"%[\w.$\-]+(#\d+)?", "%", op.text)


class _Reader:
    def __init__(self, limits_grid: bool) -> None:
        self.trace = Trace()
        self._most_blocks = _MOST_BLOCKS if limits_grid else dict.fromkeys("xyz", _MOST_BLOCKS["x"])
        self.values = ChainMap[str, Tile]()
        self._views: dict[str, View | None] = {}
        self._loops = 0  # around the op that is being read
        self._is_running: Term = z3.BoolVal(True)  # the block has not returned

    def region(self, blocks: list[ssa.Block], when: Term, given: dict[str, Tile] | None = None) -> list[Tile] | None:
        """Returns what it yields."""
        self.values = self.values.new_child(given)
        yielded = None
        for block in blocks:
            if block is not blocks[0]:
                self._step(block.label, when, [])
            for op in block.ops:
                if op.name in ("scf.yield", "yield", "scf.condition"):
                    yielded = self._operands(op)
                else:
                    self.values.update(zip(op.results, self._results(op, when), strict=False))
        self.values = self.values.parents
        return yielded

    def _operands(self, op: Op) -> list[Tile]:
        return [self.values[name] for name in op.operands]

    def _results(self, op: Op, when: Term) -> list[Tile]:
        name = op.name.rpartition(".")[2]
        name = _ALIASES.get(name, name)
        if name == "if":
            return self._branch(op, when)
        if name in ("for", "while", "loop"):
            self._loops += 1
            results = self._loop(op, name, when)
            self._loops -= 1
            return results
        if name in ("load", "store") and op.types[0].element.startswith("ptr") and "boundary" not in op.text:
            return self._access(op, name, when)
        if name in ("load_view_tko", "store_view_tko") and self._views.get(op.operands[name == "store_view_tko"]):
            return self._view_access(op, when)
        if name.startswith("make_") and name.endswith("_view"):
            self._note_view(op)
        if name in ("get_program_id", "get_num_programs", "get_tile_block_id", "get_num_tile_blocks"):
            return self._from_grid(op)
        if name == "constant" and (value := _constant(op)) is not None:
            return [Tile(op.types[-1].shape if op.types else (), lambda index: value)]
        if name == "assume":
            (tile,) = self._operands(op)
            if "bounded<0," in op.text and not tile.shape:
                self.trace.facts.append(z3.Implies(when, tile.at(()) >= 0))
            return [tile]
        if name in ("iota", "broadcast", "reshape", "permute"):
            return [_arranged(op, name, *self._operands(op))]
        is_pure = "pure = false" not in op.text
        if is_pure and op.operands and len(op.results) == 1 and _ELEMENTWISE.fullmatch(op.name):
            return [self._elementwise(op, name)]
        results = self._opaque(op, when)
        if op.name == "return" and not self._loops:
            self._is_running = z3.And(self._is_running, z3.Not(when))
        return results

    def _any(self, tile: Tile) -> Term:
        return tile.at(self.trace.lane(tile.shape, 32))

    def _step(self, label: str, when: Term, tiles: Sequence[Tile]) -> None:
        shapes = [tile.shape for tile in tiles]
        self._add(f"{label} {shapes}", when, list(map(self._any, tiles)))

    def _add(self, label: str, when: Term, operands: list[Term], stored: Sequence[Term] = ()) -> None:
        self.trace.steps.append(Step(label, z3.And(when, self._is_running), operands, stored))

    def _unknown(self, position: int, shape: tuple[int, ...], sort: z3.SortRef) -> Tile:
        """A result of the last step."""
        name = f"result {position} of step {len(self.trace.steps)}"
        return Tile(shape, lambda index: self.trace.unknown(name, sort, *index))

    def _unknown_like(self, tiles: Sequence[Tile]) -> list[Tile]:
        return [self._unknown(n, tile.shape, self._any(tile).sort()) for n, tile in enumerate(tiles)]

    def _opaque(self, op: Op, when: Term) -> list[Tile]:
        """A region, such as a reduction's, is compared as text. Its values are numbered as they come up."""
        inner = list(op.walk())[1:]
        own = [name for region in op.regions for block in region for name in block.arguments]
        own += [name for each in inner for name in each.results]
        outer = list(dict.fromkeys(name for each in inner for name in each.operands if name not in own))
        body = [(_label(each), [(own + outer).index(name) for name in each.operands]) for each in inner]
        self._step(f"{_label(op)} {body}", when, self._operands(op) + [self.values[name] for name in outer])
        count = len(op.results) - op.text.rstrip().endswith("token")
        is_view = op.name.startswith("make_") or op.name.endswith("descriptor")
        kinds = op.types[len(op.types) - count :] if len(op.types) >= count and not is_view else []
        kinds += [ssa.ValueType((), "i32")] * (len(op.results) - len(kinds))
        return [self._unknown(n, kind.shape, sort_of(kind.element)) for n, kind in enumerate(kinds)]

    def _branch(self, op: Op, when: Term) -> list[Tile]:
        test = self.values[op.operands[0]].at(()) == 1
        ways = zip(op.regions, (test, z3.Not(test)), strict=False)
        arms = [tiles for region, way in ways if (tiles := self.region(region, z3.And(when, way)))]
        if len(arms) < 2:  # the other has left a loop
            return arms[0] if arms else []

        def either(a: Tile, b: Tile) -> Tile:
            return Tile(a.shape, lambda index: z3.If(test, a.at(index), b.at(index)))

        return list(map(either, *arms))

    def _loop(self, op: Op, kind: str, when: Term) -> list[Tile]:
        """Its variables may hold anything at the start of a turn, but for the counter, which stays in its range."""
        carried = op.carried[1:] if op.name == "scf.for" else op.carried
        firsts = [self.values[first] for _, first in carried]
        bounds = [self.values[name] for name in op.operands[1:4]] if kind == "for" else []
        self._step(_label(op), when, firsts + bounds)
        *variables, counter = self._unknown_like([*firsts, bounds[0] if bounds else _scalar(_ZERO)])
        given, inside = dict(zip((name for name, _ in carried), variables, strict=True)), when
        if bounds and "unsigned" not in op.text:
            start, stop, step = (each.at(()) for each in bounds)
            inside = z3.And(when, z3.Implies(step == 1, z3.And(start <= counter.at(()), counter.at(()) < stop)))
        given |= {op.operands[0]: counter} if bounds else {}
        passed = self.region(op.regions[0], inside, given) or []
        self._step("the end of a turn", inside, passed)
        if kind == "while":
            firsts = passed[1:]
            inside = z3.And(when, passed[0].at(()) == 1)
            given = dict(zip(op.regions[1][0].arguments, firsts, strict=False))
            self._step("the end of a turn", inside, self.region(op.regions[1], inside, given) or [])
        if kind == "loop":
            results = op.types[len(op.types) - len(op.results) :]
            return [self._unknown(n, each.shape, sort_of(each.element)) for n, each in enumerate(results)]
        return self._unknown_like(firsts)

    def _access(self, op: Op, kind: str, when: Term) -> list[Tile]:
        """Only the lanes that its mask lets through count."""
        addresses, *rest = self._operands(op)
        lane = self.trace.lane(addresses.shape, 32)
        stored = [rest.pop(0).at(lane)] if kind == "store" else []
        mask = rest.pop(0) if rest and self._any(rest[0]).sort() == sort_of("i1") else _scalar(z3.BitVecVal(1, 1))
        options = re.sub(r"token ?= ?%\S+|%[\w.$#\-]+|,| : .*", "", op.text).split()
        label = f"{kind} {op.types[0]} {options}"
        self._add(label, z3.And(when, mask.at(lane) == 1), [addresses.at(lane)], stored)
        if kind == "store":
            return [_scalar(_ZERO)]
        loaded, junk = (self._unknown(n, addresses.shape, sort_of(op.types[0].pointee)) for n in range(2))
        self.trace.loaded += [loaded.at(())] if not addresses.shape and op.types[0].pointee == "i32" else []
        padding = rest[0] if rest else junk
        tile = Tile(addresses.shape, lambda index: z3.If(mask.at(index) == 1, loaded.at(index), padding.at(index)))
        return [tile, _scalar(_ZERO)]

    def _note_view(self, op: Op) -> None:
        if op.name == "make_tensor_view":
            self._views[op.results[0]] = View.of_tensor(
                op, {name: self._any(self.values[name]) for name in op.operands}
            )
        else:
            tensor = self._views.get(op.operands[0])
            self._views[op.results[0]] = tensor and tensor.tiled(op)

    def _view_access(self, op: Op, when: Term) -> list[Tile]:
        """Only the lanes inside the view count."""
        operands = self._operands(op)
        stored = [operands.pop(0)] if op.name == "store_view_tko" else []
        view, (handle, *index) = self._views[op.operands[len(stored)]], map(self._any, operands)
        assert view
        lane = self.trace.lane(view.tile, 32)
        self._add(_label(op), when, [handle, *index])
        if stored:
            self._add("its lanes", z3.And(when, view.holds(index, lane)), [], [stored[0].at(lane)])
            return [_scalar(_ZERO)]
        sort = sort_of(op.attribute(r"tensor_view<(?:[?\d]+x)*(\w+)"))
        loaded, padding = self._unknown(0, view.tile, sort), view.padding_as(sort)
        padded = Tile(view.tile, lambda lane: z3.If(view.holds(index, lane), loaded.at(lane), padding))
        return [loaded if padding is None else padded, _scalar(_ZERO)]

    def _from_grid(self, op: Op) -> list[Tile]:
        tiles = []
        for axis in op.attribute(r"^ (\w)") if op.name.startswith("tt.") else "xyz":
            block, count = z3.BitVec(f"block {axis}", 32), block_count(axis)
            self.trace.facts += [block >= 0, block < count, count <= self._most_blocks[axis]]
            self.trace.ranges += [(block, 0, self._most_blocks[axis] - 1), (count, 1, self._most_blocks[axis])]
            tiles.append(_scalar(count if "num" in op.name else block))
        return tiles

    def _elementwise(self, op: Op, name: str) -> Tile:
        operands = self._operands(op)
        shape = max((each.shape for each in operands), key=len)
        compute = functools.partial(self._computed, op, name)
        return Tile(shape, lambda index: compute(*(each.at(index) for each in operands)))

    def _computed(self, op: Op, name: str, *values: Term) -> Term:
        a, b = values[0], values[-1]
        is_signed = "unsigned" not in op.text and not op.name.endswith("ui")
        has_options = bool(re.search(r"flush|propagate|rounding<(?!nearest_even)|rtz|_inf", op.text))
        if name in _EXACT:
            return _EXACT[name](*values)
        if name == "offset":
            return a + resized(b, 64, True)
        if name == "muli":
            return self.trace.product(a, b)
        if name in _SHIFTS:  # by the width or more, the result is open
            shifted = _SHIFTS[name if is_signed or name == "shli" else "shrui"](a, b)
            return z3.If(z3.ULT(b, b.size()), shifted, self.trace.unknown(name, a.sort(), a, b))
        if name in _SIGNED and is_signed:
            return _SIGNED[name](a, b)
        if name in ("divi", "remi") and is_signed:
            rounding = _ROUNDINGS[op.attribute(r"rounding<(\w+)>", "zero")]
            return self.trace.quotient(a, b, rounding) if name == "divi" else self.trace.remainder(a, b)
        if name == "cmpi" or (name == "cmpf" and z3.is_fp(a)):
            return z3.If(_compared(op, a, b), z3.BitVecVal(1, 1), z3.BitVecVal(0, 1))
        sort = sort_of("i1" if name == "cmpf" else op.types[-1].element)
        if name == "resize":
            return resized(a, sort.size(), is_signed)
        if name == "bitcast" and z3.is_bv(a) and z3.is_fp_sort(sort):
            return z3.fpBVToFP(a, sort)
        if z3.is_fp(a) and z3.is_fp_sort(sort) and not has_options:
            if name == "round":
                return z3.fpToFP(z3.RNE(), a, sort)
            if name in _OF_FLOATS:
                return _OF_FLOATS[name](*values)
        if name == "round" and z3.is_fp(a) and a.sort().sbits() <= 24 and not has_options:  # float32 holds each exactly
            single = z3.fpToFP(z3.RNE(), a, z3.Float32()) if a.sort() != z3.Float32() else a
            return self.trace.unknown(f"round to {op.types[-1].element}", sort, single)
        if name == "to integer" and is_signed and a.sort() == z3.Float16() and sort.size() >= 32:  # any fits
            return resized(self.trace.unknown(name, z3.BitVecSort(32), a), sort.size(), True)
        if name == "from integer" and is_signed:  # of any width
            return self.trace.float_function(name, f"integer to {sort}", sort, wide(a))
        if library := re.search(r'"__nv_f?(r?sqrt)', op.text):
            name = library[1]
        label = re.sub(r"(tile|tensor)<(\d+x)*([^>]*)>", r"\3", _label(op))
        return self.trace.float_function(name, label, sort, *values)


def _compared(op: Op, a: Term, b: Term) -> Term:
    word = op.attribute(r"^ (\w+)")
    is_unusual = bool(re.search(r"unsigned|unordered", op.text)) or word.startswith("u")
    relation = _WORDS.get(word, word[-2:])
    if not z3.is_fp(a):
        return (_UNSIGNED[relation] if is_unusual else getattr(operator, relation))(a, b)
    return z3.If(z3.Or(z3.fpIsNaN(a), z3.fpIsNaN(b)), is_unusual, _ORDERED[relation](a, b))


def _constant(op: Op) -> Term | None:
    """None for a tile of several values."""
    text = op.attribute(r"^ (?:dense<|<\w+: )?([^>:]*?)>?(?: :|$)").strip()
    if text in ("true", "false"):
        return z3.BitVecVal(text == "true", 1)
    if not re.fullmatch(r"0x\w+|[-+\d.eE]+", text):
        return None
    sort = sort_of(op.types[-1].element)
    if not z3.is_fp_sort(sort):
        return z3.BitVecVal(int(text), sort) if re.fullmatch(r"-?\d+", text) else z3.Const(_label(op), sort)
    if text.startswith("0x"):
        return z3.fpBVToFP(z3.BitVecVal(int(text, 16), sort.ebits() + sort.sbits()), sort)
    return z3.simplify(z3.fpToFP(z3.RNE(), z3.FPVal(float(text), z3.Float64()), sort))


def _arranged(op: Op, name: str, source: Tile | None = None) -> Tile:
    shape, element = op.types[-1].shape, op.types[-1].element
    if source is None:
        start = int(op.attribute(r"start = (-?\d+)", "0"))
        return Tile(shape, lambda index: resized(index[0] + start, sort_of(element).size(), True))
    if name == "broadcast":
        return Tile(shape, source.at)
    if name == "permute":
        order = op.numbers(r"(?:array<i32: |\[)([^>\]]*)")
        return Tile(shape, lambda index: source.at(tuple(index[order.index(axis)] for axis in range(len(shape)))))
    return Tile(shape, lambda index: source.at(_reshaped(index, shape, source.shape)))


def _reshaped(index: Index, shape: tuple[int, ...], other: tuple[int, ...]) -> Index:
    """The same element's index in the other shape."""
    if [size for size in shape if size > 1] == [size for size in other if size > 1]:
        kept = (each for each, size in zip(index, shape, strict=True) if size > 1)
        return tuple(next(kept) if size > 1 else _ZERO for size in other)
    flat = sum(each * math.prod(shape[axis + 1 :]) for axis, each in enumerate(index))
    return tuple(z3.URem(z3.UDiv(flat, math.prod(other[axis + 1 :])), size) for axis, size in enumerate(other))
