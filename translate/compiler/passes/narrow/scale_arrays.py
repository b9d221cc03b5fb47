"""Decides how a launch passes an array whose dtype is open, and may be float8_e8m0fnu.

A kernel cannot tell such an array from one of uint8, so its uses decide which of the two it may be.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from translate.compiler.ir import dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.ops import is_elementwise

# scale: only a scale could be used so. number: no scale could. value, bits: these are read. asked: so is its dtype.
Use = Literal["scale", "number", "value", "bits", "asked", "written"]
Symbol = tuple[str, ir.Expr]  # an open dtype, with the name of its function
OF_NUMBERS = ("dot", "from_bytes", "sum", "reduce_max", "reduce_min", "argmax", "argmin", "cumsum", "directed")


def alternatives(dtype: ir.Expr) -> Iterator[ir.Expr]:
    """The dtypes and symbols that it may be. A promotion is of numbers, and has none."""
    dtype = static.resolve(dtype)
    if isinstance(dtype, ir.Op) and dtype.name == "select":
        for side in dtype.args[1:]:
            yield from alternatives(side)
    elif not (isinstance(dtype, ir.Op) and dtype.name == "promote"):
        yield dtype


def dtype_in(value: ir.Expr) -> ir.Expr | None:
    kind = value.type.element if isinstance(value.type, ir.ArrayList) else value.type
    if isinstance(kind, ir.Tile | ir.Array):
        return kind.dtype
    return value if isinstance(kind, ir.DType) else None


class ScaleArrays:
    """Groups the symbols that stand for one dtype, across calls and copies, and collects each group's uses."""

    def __init__(self, program: ir.Program) -> None:
        self._program = program
        self._leaders: dict[Symbol, Symbol] = {}
        self._uses: dict[Symbol, set[Use]] = defaultdict(set)
        self._tested: set[Symbol] = set()
        for function in program.functions:
            for node in walk.walk(function.body):
                self._note(function.name, node)

    def holds_scales(self, function: str, dtype: ir.Expr) -> bool:
        """Whether bytes of this open dtype are scales. Code that asks makes the launch reject an array of uint8."""
        leader = self._leader((function, dtype))
        self._tested.add(leader)
        return self._view(leader) == "bytes"

    def with_views(self, kernel: ir.Function) -> ir.Function:
        return replace(kernel, parameters=tuple(self._with_view(kernel, each) for each in kernel.parameters))

    def _with_view(self, kernel: ir.Function, parameter: ir.Parameter) -> ir.Parameter:
        dtype = dtype_in(parameter.name)
        if not (isinstance(parameter.name.type, ir.Array | ir.ArrayList) and isinstance(dtype, ir.Op)):
            return parameter
        leader = self._leader((kernel.name, dtype))
        view = self._view(leader)
        if not view or not (dtypes.may_be(dtype, dtypes.SCALE) or "scale" in self._uses[leader]):
            return parameter
        if view == "values":
            return replace(parameter, taken_through="scales_as_floats")
        return replace(parameter, taken_through="only_scales_as_bytes" if leader in self._tested else "scales_as_bytes")

    def _view(self, leader: Symbol) -> str:
        uses = self._uses[leader]
        if "number" in uses and "scale" not in uses:
            return ""
        return "values" if uses == {"value"} else "bytes"

    def _leader(self, symbol: Symbol) -> Symbol:
        while symbol in self._leaders:
            symbol = self._leaders[symbol]
        return symbol

    def _use(self, function: str, value: ir.Expr, use: Use) -> None:
        dtype = dtype_in(value)
        for each in alternatives(dtype) if dtype else ():
            self._uses[self._leader((function, each))].add(use)

    def _join(self, function: str, value: ir.Expr, other_function: str, other: ir.Expr) -> None:
        """The two have one dtype, if either is a scale."""
        dtype = dtype_in(value)
        if dtype is None:
            return
        if not dtypes.may_be(dtype, dtypes.SCALE):
            self._use(other_function, other, "number")
            return
        for each in alternatives(dtype):
            if isinstance(each, ir.Const):
                self._use(other_function, other, "scale" if each.value == dtypes.SCALE else "number")
                continue
            for partner in alternatives(dtype_in(other) or dtypes.BOOL):
                first, second = self._leader((function, each)), self._leader((other_function, partner))
                if first != second and not isinstance(partner, ir.Const):
                    self._leaders[second] = first
                    self._uses[first] |= self._uses.pop(second, set())

    def _note(self, function: str, node: ir.Node) -> None:
        match node:
            case ir.Load(padding=ir.Expr() as padding) if static.literal(padding) != 0:
                self._use(function, node, "asked")
            case ir.Store():
                self._use(function, node.access.array, "written")
            case ir.Atomic():
                self._use(function, node.access.array, "number")
            case ir.Assign(target=ir.Name(type=ir.DType(), definition=None)):
                self._join(function, node.value, function, node.target)
            case ir.Call():
                for callee in map(self._program.function, walk.callees(node)):
                    self._note_call(function, node, callee)
            case ir.Op():
                self._note_op(function, node)

    def _note_call(self, function: str, call: ir.Call, callee: ir.Function) -> None:
        """A helper that never asks what its bytes are serves each caller apart."""
        given: dict[Symbol, ir.Expr] = {}
        for parameter, argument in zip(callee.parameters, call.args, strict=False):
            for value, holder in zip(_parts(argument), _parts(parameter.name), strict=False):
                for symbol in alternatives(dtype_in(holder) or dtypes.BOOL):
                    leader = self._leader((callee.name, symbol))
                    if isinstance(symbol, ir.Const):
                        continue
                    if self._uses[leader] & {"value", "asked"}:
                        self._join(function, value, callee.name, holder)
                        continue
                    for use in list(self._uses[leader]):
                        self._use(function, value, use)
                    if leader in given:
                        self._join(function, value, function, given[leader])
                    given[leader] = value

    def _note_op(self, function: str, op: ir.Op) -> None:
        if op.name == "scaled":
            self._use(function, op.args[0], "number")
            self._use(function, op.args[1], "scale")
        elif op.name == "cast" and op.option("implicit") == "widening":
            self._join(function, op.args[0], function, op)
        elif op.name == "cast":
            self._use(function, op.args[0], "value")
            self._use(function, op, "asked")
            if not op.option("rounding"):  # a conversion to a scale has to name one
                self._use(function, op, "number")
        elif op.name in ("eq", "ne") and isinstance(op.args[0].type, ir.DType):
            for subject, other in (op.args, op.args[::-1]):
                self._use(function, subject, "asked")
                if dtypes.always(other, dtypes.SCALE):
                    self._use(function, subject, "scale")
        elif op.name == "full":
            self._use(function, op, "asked")
        elif op.name in ("bitcast", "to_bytes", "attribute"):
            is_size = op.name == "attribute" and not isinstance(op.args[0].type, ir.DType)
            for each in () if is_size else op.args:
                self._use(function, each, "bits")
        elif op.name in OF_NUMBERS or is_elementwise(op.name):
            for each in op.args[:1] if op.name == "from_bytes" else op.args:
                self._use(function, each, "number")


def _parts(value: ir.Expr) -> list[ir.Expr]:
    """A tuple's items, as far as their types go."""
    if not isinstance(value.type, ir.Tuple):
        return [value]
    return [part for kind in value.type.items for part in _parts(ir.Name("", kind))]
