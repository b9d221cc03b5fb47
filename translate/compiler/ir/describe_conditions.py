"""Reads off a kernel what its compiler will ask of the arguments, and which arguments let each line run."""

import itertools
from dataclasses import dataclass, field, replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.core.facts import Conditions

_UNKNOWN = 0  # the number of the step that has no value
_SPELLINGS = {"trunc_div": "floordiv", "trunc_mod": "mod", "positive_cdiv": "cdiv", "where": "select"}
_SAME_VALUE = ("cast", "to_int", "multiple_of", "to_float", "to_float32")
_BROADCASTING = (*static.COMPARISONS, "add", "sub", "mul", "truediv", "and", "or", "max", "min", "where")
_WIDE_ONLY = ("exp", "exp2", "log", "log2", "sqrt", "rsqrt", "sin", "cos", "erf", "floor", "ceil")
_LEAST_INNER = 16  # of a product
_LEAST_ROW = 16  # of a descriptor's block, in any dtype
_RUN = 32  # of values that share a scale
_MOST_WAYS = 4  # to reach one line


@dataclass(frozen=True)
class _Scope:
    values: dict[str, Any] = field(default_factory=dict)  # a step's number, or a tuple of them
    dtypes: dict[str, int] = field(default_factory=dict)  # of the parameters
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    compiled_if: tuple[int, ...] = ()
    runs_if: tuple[int, ...] = ()


def conditions_of(
    program: ir.Program, kernel: ir.Function, names: dict[str, str], blocks: list[list[str]]
) -> Conditions:
    """`names` gives the facts' name for each of the kernel's own. `blocks` names the sides of each descriptor's."""
    reader, scope = _Reader(program, kernel), _Scope()
    for parameter in kernel.parameters:
        own = parameter.name
        if own.id in names:
            scope.values[own.id] = reader.step("argument", names[own.id])
            if isinstance(own.type, ir.Array):
                scope.dtypes[own.id] = scope.values[own.id]
        elif parameter.default is not None:
            scope.values[own.id] = reader.value(parameter.default, scope)
    for block in blocks:
        sides = [reader.step("argument", side) for side in block]
        reader.block_sides.update(sides)
        reader.require_at_least(sides[-1], _LEAST_ROW, scope)
    for flag in (name for name in names.values() if name.endswith(".is_descriptor")):
        reader.may_be_descriptors[reader.step("argument", flag.partition(".")[0])] = reader.step("argument", flag)
    reader.block(kernel.body, scope)
    return Conditions(list(reader.steps), list(reader.required), reader.ways, list(reader.limits), list(reader.ties))


class _Reader:
    def __init__(self, program: ir.Program, kernel: ir.Function) -> None:
        self._program, self._file = program, kernel.location.file
        self.steps: dict[tuple[Any, ...], int] = {("unknown",): _UNKNOWN}
        self.required: dict[tuple[tuple[int, ...], int], None] = {}
        self.block_sides: set[int] = set()  # of the callers' descriptors
        self.limits: dict[tuple[tuple[int, ...], int], None] = {}
        self.may_be_descriptors: dict[int, int] = {}  # each such array, with whether it is one
        self.ties: dict[tuple[tuple[int, ...], int, int], None] = {}
        self.ways: dict[int, list[tuple[int, ...]]] = {}

    def step(self, name: str, *operands: Any) -> int:
        return self.steps.setdefault((name, *operands), len(self.steps))

    def _literal(self, value: Any) -> int:
        return self.step("literal", value, type(value).__name__)  # 1 is not True

    def _op(self, name: str, *operands: Any) -> int:
        if name in ("max", "min", "promote", "select") and operands[-1] == operands[-2]:
            return operands[-1]
        known = [each if isinstance(each, int) else _UNKNOWN for each in operands]
        is_lazy = name in ("select", "logical_and", "logical_or")
        return self.step(name, *known) if (any(known) if is_lazy else all(known)) else _UNKNOWN

    def value(self, expr: ir.Expr, scope: _Scope) -> Any:
        """Of what is the same for every block. An array stands for its dtype, or for None."""
        match expr:
            case ir.Const(value=None | bool() | int() | float() | str()):
                return self._literal(expr.value)
            case ir.Name(definition=definition) if definition is not None and expr.id not in scope.values:
                return self.value(definition, scope)
            case ir.Name():
                return scope.values.get(expr.id, _UNKNOWN)
            case ir.Op(name="dtype_of", args=(ir.Name() as holder,)) if holder.id in scope.dtypes:
                return scope.dtypes[holder.id]
            case ir.Op(name="attribute", args=(holder,)) if expr.option("attribute") == "shape":
                return scope.shapes.get(getattr(holder, "id", "")) or self._shape(holder, scope, through=expr)
            case ir.Op(name="dtype_of", args=(holder,)) if getattr(holder.type, "dtype", expr) != expr:
                return self.value(holder.type.dtype, scope)  # type: ignore[attr-defined]
            case ir.Op() if not build.shape_of(expr) and expr.name not in ("dtype_of", "attribute"):
                return self._computed(expr, [self.value(each, scope) for each in expr.args])
        return _UNKNOWN

    def _computed(self, op: ir.Op, args: list[Any]) -> Any:
        if op.name == "tuple":
            return tuple(args)
        if op.name == "item":
            at = static.literal(op.args[1])
            return args[0][at] if isinstance(args[0], tuple) and at in range(-len(args[0]), len(args[0])) else _UNKNOWN
        if op.name in (*_SAME_VALUE, "full"):
            return args[op.name == "full"]
        return self._op(_SPELLINGS.get(op.name, op.name), *args) if args else _UNKNOWN

    def _shape(self, expr: ir.Expr, scope: _Scope, through: ir.Op | None = None) -> Any:
        sizes = build.shape_of(expr)
        if through and through in walk.walk(sizes):
            return _UNKNOWN
        return tuple(self.value(size, scope) for size in sizes)

    def block(self, block: ir.Block, scope: _Scope) -> None:
        for statement in block:
            if statement.location and statement.location.file == self._file and scope.runs_if:
                ways = self.ways.setdefault(statement.location.line, [])
                ways += [scope.runs_if] if scope.runs_if not in ways and len(ways) < _MOST_WAYS else []
            for node in walk.walk(walk.header(statement)):
                self._note(node, scope)
            match statement:
                case ir.Assign():
                    value, names = self.value(statement.value, scope), [each.id for each in walk.targets(statement)]
                    items = (value,) if isinstance(statement.target, ir.Name) else value
                    scope.values.update(
                        zip(names, items if isinstance(items, tuple) else [0] * len(names), strict=False)
                    )
                case ir.If():
                    scope = self._if(statement, scope)
                case ir.For() | ir.While():
                    self._loop(statement, scope)

    def _if(self, statement: ir.If, scope: _Scope) -> _Scope:
        """Returns the scope of what follows it."""
        test, ends = self._op("truth", self.value(statement.condition, scope)), []
        for branch, holds in (statement.then, True), (statement.otherwise, False):
            terms = self._terms(statement.condition, holds, scope)
            fixed = terms if static.is_static(statement.condition) else ()
            ends.append(
                replace(
                    scope,
                    values=dict(scope.values),
                    compiled_if=scope.compiled_if + fixed,
                    runs_if=scope.runs_if + terms,
                )
            )
            self.block(branch, ends[-1])
        for name in ends[0].values.keys() | ends[1].values.keys():
            a, b = (end.values.get(name, other.values.get(name)) for end, other in (ends, ends[::-1]))
            scope.values[name] = self._op("select", test, a, b)
        for branch, other in zip((statement.then, statement.otherwise), ends[::-1], strict=True):
            if walk.always_jumps(branch):
                return replace(other, values=scope.values)
        return scope

    def _terms(self, test: ir.Expr, holds: bool, scope: _Scope) -> tuple[int, ...]:
        """What must all be true for a test to go one way."""
        if isinstance(test, ir.Op) and test.name == "not":
            return self._terms(test.args[0], not holds, scope)
        if isinstance(test, ir.Op) and test.name == ("logical_and" if holds else "logical_or"):
            return tuple(term for each in test.args for term in self._terms(each, holds, scope))
        if isinstance(test, ir.Op) and test.name == "select" and holds and static.literal(test.args[2]) is False:
            return self._terms(test.args[0], True, scope) + self._terms(test.args[1], True, scope)
        return (self._op("truth" if holds else "not", self.value(test, scope)),)

    def _loop(self, loop: ir.For | ir.While, scope: _Scope) -> None:
        terms: tuple[int, ...] = ()
        if isinstance(loop, ir.For):
            terms = (self._op("lt", self.value(loop.start, scope), self.value(loop.stop, scope)),)
            step = self.value(loop.step, scope)
            ascends = self._op("gt", step, self._literal(0))
            is_limit = (scope.compiled_if, self._op("truth", ascends)) in self.limits  # the source may descend
            self._require(self._op("truth", step) if is_limit else ascends, scope)
        changing = walk.assigned((loop,))
        scope.values.update(dict.fromkeys(changing, _UNKNOWN))
        self.block(
            loop.body, replace(scope, values=dict(scope.values), runs_if=scope.runs_if + tuple(filter(None, terms)))
        )

    def _require(self, condition: int, scope: _Scope) -> None:
        if condition:
            self.required[scope.compiled_if, condition] = None

    def require_at_least(self, size: int, least: int, scope: _Scope) -> None:
        self._require(self._op("ge", size, self._literal(least)), scope)

    def _equal(self, a: int, b: int, scope: _Scope, relation: str = "eq") -> None:
        if a != b:
            self._require(self._op(relation, a, b), scope)

    def _broadcast(self, shapes: list[tuple[int, ...]], scope: _Scope) -> None:
        for one, other in itertools.combinations(shapes, 2):
            for a, b in zip(reversed(one), reversed(other), strict=False):
                if self._literal(1) not in (a, b):
                    self._equal(a, b, scope, "broadcasts")

    def _note(self, node: ir.Node, scope: _Scope) -> None:
        match node:
            case ir.Call():
                self._call(node, scope)
            case ir.Gather(array=ir.Name() as array, flat=True) if self.value(array, scope) in self.may_be_descriptors:
                self._require(self._op("not", self.may_be_descriptors[self.value(array, scope)]), scope)
            case ir.View():
                for side in node.shape:
                    self._require(self._op("is_power_of_two", self.value(side, scope)), scope)
            case ir.Store(access=ir.View() as view) if len(view.shape) == len(build.shape_of(node.value)):
                for side, size in zip(view.shape, self._shape(node.value, scope), strict=True):
                    self._equal(self.value(side, scope), size, scope)
            case ir.Store(access=ir.Gather() as gather):
                self._broadcast([self._shape(each, scope) for each in (node.value, *gather.indices)], scope)
            case ir.Op(name="static_assert" | "assume" | "assert"):
                for term in self._terms(node.args[0], True, scope):
                    if not node.option("implicit"):
                        self._require(term, scope)
                    elif term:
                        self.limits[scope.compiled_if, term] = None
            case ir.Op(name="select", args=(_, ir.Name() as given, own)) if self._is_block_side(given, scope):
                # A kernel that takes a descriptor or a pointer says which block shape it means, where it makes its own.
                self.ties[scope.compiled_if, self.value(given, scope), self.value(own, scope)] = None
            case ir.Op(name="dot"):
                self._product(node, scope)
            case ir.Op(args=(ir.Expr(type=ir.Tile(dtype=dtype)),)) if node.name in _WIDE_ONLY:
                wide = (
                    self._op("eq", self.value(dtype, scope), self._literal(each)) for each in ("float32", "float64")
                )
                self._require(self._op("logical_or", *wide), scope)
            case ir.Op(name="assembly", args=(_, ir.Const(str(letters)), ir.Op(args=operands), *_, ir.Const(1))):
                # Only Triton's back end objects to an operand that does not fit its register.
                for letter, operand in zip(letters.split(",")[::-1], operands[::-1], strict=False):
                    if letter.strip() == "f":
                        self._equal(self.value(dtypes.of(operand), scope), self._literal("float32"), scope)
            case ir.Op(name="packed_dot"):
                self._packed_product(node, scope)
            case ir.Op(name="floordiv" | "mod" | "cdiv" | "trunc_div" | "trunc_mod"):
                self._require(self._op("truth", self.value(node.args[1], scope)), scope)
            case ir.Op(name="arange" | "full" | "reshape"):
                for size in self._shape(node, scope):
                    self._require(self._op("is_power_of_two", size), scope)
                if node.name == "reshape":
                    self._equal(self._elements(node, scope), self._elements(node.args[0], scope), scope)
            case ir.Op() if node.name in _BROADCASTING and build.shape_of(node):
                self._broadcast([self._shape(each, scope) for each in node.args], scope)

    def _is_block_side(self, name: ir.Name, scope: _Scope) -> bool:
        return self.value(name, scope) in self.block_sides

    def _elements(self, tile: ir.Expr, scope: _Scope) -> int:
        count = self._literal(1)
        for size in self._shape(tile, scope):
            count = self._op("mul", count, size)
        return count

    def _product(self, op: ir.Op, scope: _Scope) -> None:
        a, b, *total = (self._shape(each, scope) for each in op.args)
        if len(a) < 2 or len(b) < 2:
            return
        self._equal(a[-1], b[-2], scope)
        self.require_at_least(a[-1], _LEAST_INNER, scope)
        for rows, columns in (each[-2:] for each in total if len(each) > 1):
            self._equal(rows, a[-2], scope)
            self._equal(columns, b[-1], scope)
        kinds = [self.value(each.type.dtype, scope) for each in op.args[:2] if isinstance(each.type, ir.Tile)]
        if len(kinds) == 2 and not walk.ops(op.args[:2], "scaled"):
            self._equal(kinds[0], kinds[1], scope, "multiplies")

    def _packed_product(self, op: ir.Op, scope: _Scope) -> None:
        a, a_scales, _, b, b_scales, _, total = (self._shape(each, scope) for each in op.args)
        if not len(a) == len(b) == len(total) == 2:
            return
        per_byte = [self._literal(1 + (static.literal(op.args[at]) == "e2m1")) for at in (2, 5)]
        inner = self._op("mul", a[1], per_byte[0])
        pairs = [(inner, self._op("mul", b[0], per_byte[1])), (total[0], a[0]), (total[1], b[1])]
        for scales, rows in (a_scales, a[0]), (b_scales, b[1]):
            pairs += [(scales[0], rows), (self._op("mul", scales[1], self._literal(_RUN)), inner)] if scales else []
        for pair in pairs:
            self._equal(*pair, scope)

    def _call(self, call: ir.Call, scope: _Scope) -> None:
        for callee in map(self._program.function, walk.callees(call)):
            given = walk.arguments(call, callee)
            typed = {name: each.type for name, each in given.items() if isinstance(each.type, ir.Tile | ir.Array)}
            inner = replace(
                scope,
                values={name: self.value(each, scope) for name, each in given.items()},
                dtypes={name: self.value(kind.dtype, scope) for name, kind in typed.items()},
                shapes={name: self._shape(each, scope) for name, each in given.items()},
            )
            self.block(callee.body, inner)
