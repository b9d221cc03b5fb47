"""The scalars of one function, with a name for each value that a variable takes, and what can be proved of them.

Proofs take the arithmetic on indices to be exact, as docs/architecture.md says of addresses.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from translate.compiler.analysis.algebra import IndexPoly, Inlines, is_exact
from translate.compiler.analysis.polynomials import Poly
from translate.compiler.analysis.prover import Prover
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.raising.hashes import is_narrow

Switch = tuple[ir.Expr, bool]  # a compile-time condition, and its value
_FLOORING = {"trunc_div": "floordiv", "trunc_mod": "mod"}
_MAX_SPLITS = 2  # how many compile-time conditions one proof may take both ways


@dataclass(frozen=True)
class Origin:
    """Where a value comes from. A copy of it can be made just after that statement, or at the top of its body."""

    variable: ir.Name
    statement: int | None  # its place in `walk.statements`; None for a parameter
    is_inside: bool = False
    loops: tuple[int, ...] = ()  # those around it


@dataclass(frozen=True)
class Context:
    """What holds at one point."""

    switches: frozenset[Switch] = frozenset()
    conditions: tuple[ir.Expr, ...] = ()
    sizes: frozenset[ir.Expr] = frozenset()  # of tiles, so they are positive


def switch(condition: ir.Expr, holds: bool) -> Switch:
    match condition:
        case ir.Op("not", (inner,)):
            return switch(inner, not holds)
    return condition, holds


def unwrapped(value: ir.Expr) -> ir.Expr | None:
    """The operand of an op that leaves an integer's value as it is."""
    match value:
        case ir.Op("multiple_of", (inner, _)):
            return inner
        case ir.Op("full", (_, inner, dtype)) if inner.type == ir.Number("int"):
            return inner if dtypes.always(dtype, "int32", "int64") else None
        case ir.Op("cast", (inner, dtype)) | ir.Op("full", (_, inner, dtype)) if is_exact(inner):
            is_wider = dtypes.always(dtype, "int64") or dtypes.equal(dtype, dtypes.of(inner))
            return inner if is_wider else None
    return None


def _is_product(value: ir.Expr) -> bool:
    return isinstance(value, ir.Op) and value.name == "mul"


class Integers(Prover):
    terms_tried = 5  # many are of loaded values, which have no bounds to try

    def __init__(self) -> None:
        super().__init__()
        self.origins: dict[str, Origin] = {}
        self.counters: dict[str, tuple[ir.Name, ir.Expr, ir.Expr]] = {}  # of each count, with its start and step
        self.trips: dict[str, ir.Expr | None] = {}  # counts of iterations, spelled out unless they are the counter
        self.loaded: set[str] = set()  # the values that may come from memory
        self.widened: set[ir.Expr] = set()  # the atoms that the source takes to 64 bits before it computes with them
        self._switches: Mapping[ir.Expr, bool] = {}
        self._open: list[ir.Expr] = []  # the conditions that a proof has met, whose values it did not know
        self._answers: dict[tuple[IndexPoly, Context], bool] = {}
        self._normal: dict[ir.Expr, IndexPoly] = {}

    def new(self, origin: Origin, meaning: ir.Expr | None = None) -> ir.Name:
        name = ir.Name(f"{origin.variable.id}@{len(self.origins)}", origin.variable.type)
        self.origins[name.id] = origin
        if meaning is not None:
            self.meanings[name.id] = meaning
            self.loaded |= {name.id} if self.is_from_memory(meaning) else set()
        return name

    def poly(self, value: ir.Expr, inlines: Inlines | None = None) -> IndexPoly:
        if inlines is not None:
            return super().poly(value, inlines)
        if value not in self._normal:
            self._normal[value] = self._normal_form(value)
        return self._normal[value]

    def _normal_form(self, value: ir.Expr) -> IndexPoly:
        if inner := unwrapped(value):
            return self.poly(inner)
        match value:
            case ir.Op("select", (test, a, b)) if static.is_static(test):
                condition, holds = switch(test, True)
                if condition in self._switches:
                    return self.poly(a if self._switches[condition] == holds else b)
                self._open.append(condition)
            case ir.Op(name, operands) if name in _FLOORING and is_exact(value):
                if all(map(self.non_negative, operands)) and not (name == "trunc_mod" and self._may_wrap(operands[0])):
                    return self.poly(replace(value, name=_FLOORING[name]))
                return self._atom(replace(value, args=tuple(self.expr(self.poly(each)) for each in operands)))
            case ir.Op("max", (a, b)) if static.is_static(value) and self.poly(a) == self.poly(b):
                return self.poly(a)
            case ir.Op("positive_part", (inner,)):
                return self._positive_part(inner)
        return super().poly(value)

    def _positive_part(self, value: ir.Expr) -> IndexPoly:
        """A value that equals this one wherever either is positive. There a truncated quotient is a floored one."""
        poly = self.poly(value)
        match list(poly.atoms()):
            case [ir.Op("trunc_div", (_, divisor)) as atom] if poly == Poly.of(atom) and self.non_negative(divisor):
                return self.poly(replace(atom, name="floordiv"))
        return poly

    def _is_natural(self, atom: ir.Expr) -> bool:
        match atom:
            case ir.Op("block_id"):
                return True
            case ir.Op("trunc_mod", (dividend, _)):
                return Poly.of(atom) in self._naturals or (self.non_negative(dividend) and not self._may_wrap(dividend))
        return Poly.of(atom) in self._naturals or super()._is_natural(atom)

    def _may_wrap(self, dividend: ir.Expr) -> bool:
        """A remainder is small whatever went into it, so even a valid index may come from an overflow."""
        meanings = (self.meanings[name] for name in walk.names(dividend) & self.meanings.keys())
        return any(map(is_narrow, walk.walk(dividend))) or any(map(self._may_wrap, meanings))

    def difference_in(self, a: ir.Expr, b: ir.Expr, context: Context) -> int | None:
        """`a - b`, if that is a literal."""
        if a == b:
            return 0
        self._switches = dict(context.switches)
        self._normal = {}
        self._proven.clear()
        return (self.poly(a) - self.poly(b)).literal

    def proves(self, goal: IndexPoly, context: Context) -> bool:
        """Whether it is never negative."""
        if goal.literal is not None:
            return goal.literal >= 0
        atoms = self.in_order(goal.atoms())
        is_product = len(goal.terms) == 1 and len(atoms) > 1 and min(goal.terms.values()) > 0
        if is_product and all(self.proves(Poly.of(atom), context) for atom in atoms):
            return True
        if (goal, context) not in self._answers:
            self._answers[goal, context] = self._in_each_case(self.expr(goal), context, _MAX_SPLITS)
        return self._answers[goal, context]

    def _in_each_case(self, value: ir.Expr, context: Context, splits: int) -> bool:
        self._switches = dict(context.switches)
        with self.local_counts():
            self._normal = {}
            self._assume(context)
            self._normal = {}
            self._proven.clear()
            self._open = []
            if self.non_negative(value):
                return True
            condition = self._open[0] if self._open else None
            if any(self.implies_non_negative(each, value) for each in context.conditions):
                return True
        if condition is None or not splits:
            return False
        cases = (replace(context, switches=context.switches | {(condition, holds)}) for holds in (True, False))
        return all(self._in_each_case(value, case, splits - 1) for case in cases)

    def _assume(self, context: Context) -> None:
        for size in context.sizes:
            self.add_natural(size)
            if isinstance(atom := self.expr(self.poly(size)), ir.Name):
                self.add_count(atom.id, is_positive=True)
        for condition in context.conditions:
            match condition:
                case ir.Op("ge" | "gt", (value, ir.Const(0))):
                    self.add_natural(value)

    def opened(self, value: ir.Expr, opens: Callable[[ir.Expr], bool]) -> IndexPoly:
        """As a polynomial of the source's own expressions, of which only those that `opens` accepts are taken apart."""
        if isinstance(value, ir.Const) and type(value.value) is int:
            return Poly.of(value.value)
        if inner := unwrapped(value):
            poly = self.opened(inner, opens)
            if dtypes.always(dtypes.of(value), "int64") and not _is_product(inner):
                self.widened |= poly.atoms()
            return poly
        match value:
            case ir.Name(name) if name in self.meanings and opens(value):
                poly = self.opened(self.meanings[name], opens)
                is_other_op = any(poly == Poly.of(atom) and isinstance(atom, ir.Op) for atom in poly.atoms())
                if not is_other_op:
                    return poly
            case ir.Op("neg", (operand,)) if is_exact(value) and opens(value):
                return -self.opened(operand, opens)
            case ir.Op("add" | "sub" | "mul" as name, operands) if is_exact(value) and opens(value):
                a, b = (self.opened(operand, opens) for operand in operands)
                return static.FOLDERS[name](a, b)
        return self._atom(value)

    def is_from_memory(self, value: ir.Expr) -> bool:
        return bool(walk.names(value) & self.loaded)

    def count_trips(self, counter: ir.Name, start: ir.Expr, stop: ir.Expr, step: ir.Expr) -> ir.Name:
        """How many iterations come before this one, in a loop that counts upwards."""
        if self.opened(start, lambda _: False).literal == 0 and step == static.ONE:
            self.trips[counter.id] = None
            trip = counter
            count: ir.Expr = ir.Op("positive_part", (stop,), stop.type)
        else:
            trip = self.new(self.origins[counter.id])
            passed = counter if start == static.ZERO else build.elementwise("sub", counter, start)
            self.trips[trip.id] = passed if step == static.ONE else build.elementwise("floordiv", passed, step)
            self.counters[trip.id] = counter, start, step
            self.meanings[counter.id] = build.index("add", start, build.index("mul", trip, step))
            count = build.elementwise("cdiv", build.elementwise("sub", stop, start), step)
        self.ranges[trip.id] = (static.ZERO, count)
        return trip
