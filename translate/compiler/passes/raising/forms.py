"""Reads a tile of integers as a polynomial in its lanes, and a mask as a conjunction of bounds."""

import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from translate.compiler.analysis.algebra import IndexPoly
from translate.compiler.analysis.polynomials import Poly
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.raising.integers import Context, Integers, Switch, switch, unwrapped

_MAX_CASES = 4
_MAX_TERMS = 32
_NARROW = ("bool", "int8", "int16", "uint8", "uint16")


@dataclass(frozen=True)
class Lane(ir.Expr):
    """An element's position along one axis, which is counted from the end, as broadcasting does."""

    axis: int
    size: ir.Expr
    # An index that is wrapped or clamped follows its position only below `limit`, and only if `start` is not negative.
    limit: IndexPoly | None = None
    start: IndexPoly | None = None
    type: ir.Type = field(default=ir.Tile(dtypes.INT32), compare=False)


@dataclass(frozen=True)
class Mask:
    positives: tuple[IndexPoly, ...] = ()  # it holds where all of these are positive,
    scalars: tuple[ir.Expr, ...] = ()  # if all of these are true
    is_complete: bool = True  # otherwise it has further terms, of other kinds


Form = IndexPoly | Mask | None  # None: any other tile
Cases = Mapping[frozenset[Switch], Form]  # the form under each choice of compile-time conditions
ALWAYS: frozenset[Switch] = frozenset()
UNKNOWN: Cases = {ALWAYS: None}


def lanes_of(poly: IndexPoly) -> list[Lane]:
    return sorted((atom for atom in poly.atoms() if isinstance(atom, Lane)), key=lambda lane: lane.axis)


def substituted(poly: IndexPoly, value_of: Callable[[ir.Expr], IndexPoly]) -> IndexPoly:
    total: IndexPoly = Poly()
    for monomial, coefficient in poly.terms.items():
        term: IndexPoly = Poly.of(coefficient)
        for atom in monomial.factors():
            term *= value_of(atom)
        total += term
    return total


def is_possible(switches: frozenset[Switch]) -> bool:
    return len(dict(switches)) == len(switches)


def combined_cases(*operands: Cases) -> dict[frozenset[Switch], Sequence[Form]]:
    found: dict[frozenset[Switch], Sequence[Form]] = {}
    for cases in itertools.product(*(operand.items() for operand in operands)):
        when = ALWAYS.union(*(when for when, _ in cases))
        if is_possible(when):
            found[when] = [form for _, form in cases]
    return found


def combined(rule: Callable[..., Form], *operands: Cases) -> Cases:
    return _simplest({when: rule(*forms) for when, forms in combined_cases(*operands).items()})


def chosen(condition: ir.Expr, then: Cases, otherwise: Cases) -> Cases:
    if then == otherwise:
        return then
    sides = ((switch(condition, True), then), (switch(condition, False), otherwise))
    found = {when | {side}: form for side, cases in sides for when, form in cases.items()}
    return _simplest({when: form for when, form in found.items() if is_possible(when)})


def _simplest(cases: Cases) -> Cases:
    forms = set(cases.values())
    if len(forms) == 1:
        return {ALWAYS: forms.pop()}
    return cases if 0 < len(cases) <= _MAX_CASES else UNKNOWN


@dataclass(frozen=True)
class Scope:
    """What each variable holds at one point of a function."""

    integers: Integers
    scalars: Mapping[str, ir.Name]
    tiles: Mapping[str, Cases]
    context: Context = field(default_factory=Context)
    loops: tuple[int, ...] = ()

    def scalar(self, value: ir.Expr) -> ir.Expr | None:
        """In terms of values, so that it means the same anywhere. None if it cannot be computed a second time."""
        nodes = walk.walk(value)
        if any(isinstance(node, ir.Load | ir.Atomic | ir.Call) for node in nodes) or walk.has_effects(value):
            return None
        if any(isinstance(node, ir.Expr) and build.shape_of(node) for node in nodes):
            return None
        variables = {node.id for node in nodes if isinstance(node, ir.Name) and not isinstance(node.type, ir.Array)}
        return walk.substitute(value, self.scalars) if variables <= self.scalars.keys() else None

    def size(self, size: ir.Expr) -> ir.Expr | None:
        """A size in a type may name a constant that is out of scope."""
        return self.scalar(size) or self.scalar(static.resolve(size))

    def are_equal(self, a: ir.Expr, b: ir.Expr) -> bool:
        return self.integers.difference_in(a, b, self.context) == 0

    def of(self, value: ir.Expr) -> Cases:
        if not build.shape_of(value):
            return {ALWAYS: self._of_scalar(value)}
        if isinstance(value, ir.Name):
            return self._here(self.tiles.get(value.id, UNKNOWN))
        if not isinstance(value, ir.Op) or dtypes.always(dtypes.of(value), *dtypes.FLOATS):
            return UNKNOWN
        if inner := _same_values(value):
            return self.of(inner)
        if value.name == "select" and static.is_static(value.args[0]):
            test = self.scalar(value.args[0])
            return self._here(chosen(test, *map(self.of, value.args[1:]))) if test else UNKNOWN
        if value.name == "arange":
            return combined(lambda start: self._run(start, value), self.of(value.args[0]))
        if value.name in ("expand", "reshape", "permute"):
            return combined(lambda form: _moved(form, new_axes(value)), self.of(value.args[0]))
        if value.name in RULES and _keeps_values(value) and not value.option("wrapping"):
            return combined(RULES[value.name], *map(self.of, value.args))
        return UNKNOWN

    def _here(self, cases: Cases) -> Cases:
        known = self.context.switches
        return _simplest({when - known: form for when, form in cases.items() if is_possible(when | known)})

    def _of_scalar(self, value: ir.Expr) -> Form:
        known = self.scalar(value)
        if known is None or not isinstance(value.type, ir.Tile | ir.Number):
            return None
        if dtypes.always(dtypes.of(value), "bool"):
            return Mask() if static.literal(value) is True else Mask(scalars=(known,))
        return (
            self.integers.opened(known, lambda _: False) if dtypes.may_be(dtypes.of(value), "int32", "int64") else None
        )

    def _run(self, start: Form, arange: ir.Op) -> Form:
        (length,) = build.shape_of(arange)
        size = self.size(length)
        if not isinstance(start, Poly) or size is None:
            return None
        return start if static.is_one(length) else start + Poly.of(Lane(-1, size))


def _same_values(op: ir.Op) -> ir.Expr | None:
    """The operand of an op that only widens or repeats it, or spells a mask anew."""
    match op:
        case ir.Op("cast", (ir.Op("where", (test, a, b)), dtypes.BOOL)) if dtypes.always(dtypes.of(test), "bool"):
            if [static.literal(build.number_in(each)) for each in (a, b)] == [1, 0]:
                return test
    if op.name == "broadcast":
        return op.args[0]
    if op.name == "cast" and dtypes.always(op.args[1], "int64") and _keeps_values(op.args[0]):
        return op.args[0]
    if op.name == "full" and dtypes.always(op.args[2], "bool") and dtypes.always(dtypes.of(op.args[1]), "bool"):
        return op.args[1]
    return unwrapped(op)


def _keeps_values(value: ir.Expr) -> bool:
    """Whether it is a mask, or has room for an index. A dtype that the caller picks may be any that has."""
    is_comparison = isinstance(value, ir.Op) and value.name in static.COMPARISONS
    dtype = build.operand_dtype(*value.args) if isinstance(value, ir.Op) and is_comparison else dtypes.of(value)
    if isinstance(value, ir.Op) and value.name in ("and", "logical_and", "invert", "not"):
        return dtypes.always(dtype, "bool")
    return dtypes.may_be(dtype, "int32", "int64") and not dtypes.may_be(dtype, *_NARROW)


def new_axes(op: ir.Op) -> dict[int, int] | None:
    """Where each axis goes."""
    old = build.shape_of(op.args[0])
    new = build.shape_of(op)
    if op.name == "permute":
        assert isinstance(op.args[1], ir.Op)
        return {static.literal(axis) - len(old): at - len(new) for at, axis in enumerate(op.args[1].args)}
    if not static.same_shape(static.squeezed(old), static.squeezed(new)):
        return None
    return dict(zip(long_axes(old), long_axes(new), strict=True))


def long_axes(shape: Sequence[ir.Expr]) -> list[int]:
    return [axis - len(shape) for axis, size in enumerate(shape) if not static.is_one(size)]


def _moved(form: Form, axes: Mapping[int, int] | None) -> Form:
    if form is None or axes is None:
        return None

    def move(atom: ir.Expr) -> IndexPoly:
        return Poly.of(replace(atom, axis=axes[atom.axis]) if isinstance(atom, Lane) else atom)

    if isinstance(form, Mask):
        return replace(form, positives=tuple(substituted(each, move) for each in form.positives))
    return substituted(form, move)


def _of_integers(rule: Callable[..., Form]) -> Callable[..., Form]:
    def apply(*forms: Form) -> Form:
        result = rule(*forms) if all(isinstance(form, Poly) for form in forms) else None
        return None if isinstance(result, Poly) and len(result.terms) > _MAX_TERMS else result

    return apply


def _both(a: Form, b: Form) -> Form:
    left, right = (form if isinstance(form, Mask) else Mask(is_complete=False) for form in (a, b))
    positives = tuple(dict.fromkeys(left.positives + right.positives))
    return Mask(positives, tuple(dict.fromkeys(left.scalars + right.scalars)), left.is_complete and right.is_complete)


def _opposite(form: Form) -> Form:
    match form:
        case Mask((positive,), (), True):
            return Mask((-positive + 1,))
    return None


def _limited(index: IndexPoly, bound: IndexPoly, needs_sign: bool) -> Form:
    """An index that equals this run of consecutive numbers below the bound, and is something else from there on."""
    match lanes_of(index), lanes_of(bound):
        case [Lane(limit=None) as lane], [] if index.coefficient_of(lane).literal == 1:
            start = index.without(lane)
            return start + Poly.of(replace(lane, limit=bound - start, start=start if needs_sign else None))
    return None


def _where(test: Form, a: Form, _: Form) -> Form:
    match test:
        case Mask((positive,), (), True) if isinstance(a, Poly):
            return _limited(a, positive + a, needs_sign=False)
    return None


def _least(a: IndexPoly, b: IndexPoly) -> Form:
    return _limited(a, b + 1, needs_sign=False) or _limited(b, a + 1, needs_sign=False)


RULES: dict[str, Callable[..., Form]] = {
    "add": _of_integers(operator.add),
    "sub": _of_integers(operator.sub),
    "mul": _of_integers(operator.mul),
    "neg": _of_integers(operator.neg),
    "lt": _of_integers(lambda a, b: Mask((b - a,))),
    "le": _of_integers(lambda a, b: Mask((b - a + 1,))),
    "gt": _of_integers(lambda a, b: Mask((a - b,))),
    "ge": _of_integers(lambda a, b: Mask((a - b + 1,))),
    "and": _both,
    "logical_and": _both,
    "invert": _opposite,
    "not": _opposite,
    "trunc_mod": _of_integers(lambda a, b: _limited(a, b, needs_sign=True)),
    "min": _of_integers(_least),
    "where": _where,
}
