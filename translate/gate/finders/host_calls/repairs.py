"""Changes a call so that it gets past what stopped it: an assert, a `raise`, an early `return`, or any other error.

The frames that stopped are still there, so the two sides of a failed comparison can be evaluated, and made equal.
"""

import ast
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from translate.gate.case import DTypeInput
from translate.gate.finders.factory.asserts import alternatives
from translate.gate.finders.host_calls import guesses
from translate.gate.finders.host_calls.calls import HostCall, Size, Tensor
from translate.gate.finders.host_calls.hints import Entry, literal
from translate.source.scanning import last_name, names_in

_QUERIES = {"size", "dim", "numel", "stride", "element_size", "len", "min", "max", "tuple", "cdiv", "next_power_of_2"}
_DTYPES = ("float32", "int64", "int32", "uint8", "bool", "float8_e4m3fn", "int8")
_RANKS = (2, 3, 4, 1, 5)
_VALUES_TRIED = 5  # for each number
_UNKNOWN = object()


@dataclass(frozen=True)
class Stop:
    """Where one frame was when the call stopped."""

    file: str
    line: int
    instruction: int
    scope: dict[str, Any]  # its globals
    variables: dict[str, Any]
    is_missed: bool = False  # the line is one that the frame should have reached, and did not

    def value(self, node: ast.expr) -> Any:
        try:
            return eval(compile(ast.Expression(node), self.file, "eval"), self.scope | self.variables)
        except Exception:
            return _UNKNOWN

    def is_true(self, node: ast.expr) -> bool | None:
        value = self.value(node)
        return None if value is _UNKNOWN or isinstance(value, torch.Tensor) else bool(value)

    @functools.cached_property
    def _around(self) -> list[Any]:
        """The statements that hold its line, outermost first."""
        statements = (node for node in ast.walk(_tree(self.file)) if isinstance(node, ast.stmt))
        return [node for node in statements if node.lineno <= self.line <= (node.end_lineno or 0)]

    @functools.cached_property
    def unmet(self) -> list[tuple[ast.expr, bool]]:
        """The simple conditions that stopped it, each with the value that it should have had."""
        *outer, statement = self._around or [ast.Pass()]
        if isinstance(statement, ast.Assert):
            return self._unmet(statement.test, True)
        if self.is_missed:
            branches = (each for each in outer if isinstance(each, ast.If))
            return [found for each in branches for found in self._unmet(each.test, self.line <= _end_of_body(each))]
        if isinstance(statement, ast.Raise | ast.Return) and outer and isinstance(outer[-1], ast.If):
            return self._unmet(outer[-1].test, statement not in outer[-1].body)
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call) and statement.value.args:
            first = statement.value.args[0]  # as in `torch._check(...)`
            return self._unmet(first, True) if isinstance(first, ast.Compare | ast.BoolOp) else []
        return []

    def _unmet(self, test: ast.expr, wanted: bool) -> list[tuple[ast.expr, bool]]:
        if self.is_true(test) == wanted:
            return []
        match test:
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self._unmet(operand, not wanted)
            case ast.BoolOp(values=values):
                return [each for value in values for each in self._unmet(value, wanted)]
            case ast.Compare(left=left, ops=ops, comparators=rights) if len(ops) > 1:
                steps = zip([left, *rights], ops, rights, strict=False)
                links = (ast.copy_location(ast.Compare(a, [op], [b]), test) for a, op, b in steps)
                return [each for link in links for each in self._unmet(link, wanted)]
        return [(test, wanted)]

    def expressions(self) -> list[ast.expr]:
        """Those that stopped it and can be evaluated again, and then those from which their variables were computed."""
        statement = self._around[-1] if self._around else ast.Pass()
        own = [each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.expr)]
        roots = [test for test, _ in self.unmet] or own
        functions = [each for each in self._around if isinstance(each, ast.FunctionDef)]
        earlier = (each for each in ast.walk(functions[-1] if functions else statement) if isinstance(each, ast.Assign))
        for assignment in sorted((each for each in earlier if each.lineno < self.line), key=lambda each: -each.lineno):
            if any(names_in(assignment.targets[0]) & names_in(root) for root in roots):
                roots.append(assignment.value)
        return [node for root in roots for node in ast.walk(root) if isinstance(node, ast.expr) and _is_query(node)]


@functools.cache
def _tree(file: str) -> ast.Module:
    return ast.parse(Path(file).read_bytes())


def _end_of_body(branch: ast.If) -> int:
    return branch.body[-1].end_lineno or 0


def _is_query(node: ast.expr) -> bool:
    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
    is_read = not isinstance(node, ast.Starred | ast.Slice) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
    return is_read and all(last_name(call) in _QUERIES for call in calls)


class Repairs:
    def __init__(self, entry: Entry, call: HostCall, made: dict[str, Any], stop: Stop) -> None:
        """`made` are the call's arguments."""
        self._entry, self._call, self._made, self._stop = entry, call, made, stop

    def __iter__(self) -> Iterator[HostCall]:
        """The likeliest first."""
        for test, wanted in self._stop.unmet:
            yield from self._meeting(test, wanted)
        if not self._stop.unmet:
            yield guesses.aligned(self._call)
        nodes = self._stop.expressions()
        values = [self._stop.value(node) for node in nodes]
        named = dict.fromkeys(filter(None, map(self._argument, nodes)))
        groups = [self._other_values(name, [*named], values) for name in named]
        numbers = [each for each in values if type(each) is int]
        sizes = [name for name in self._call.size_names() if self._call.size(name) in numbers]
        sizes.sort(key=lambda name: name not in map(last_name, nodes))
        groups += [self._other_sizes(name, numbers) for name in sizes]
        for turn in itertools.zip_longest(*groups):
            yield from filter(None, turn)

    def _argument(self, node: ast.expr) -> str:
        """The name of the argument that an expression stands for. Empty if none."""
        if not isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            return ""
        value = self._stop.value(node)
        for name, made in self._made.items():
            if isinstance(made, torch.Tensor) and isinstance(value, torch.Tensor) and _storage(made) == _storage(value):
                return name
        return next((name for name in (ast.unparse(node), f"*{ast.unparse(node)}") if name in self._entry.hints), "")

    def _meeting(self, test: ast.expr, wanted: bool) -> Iterator[HostCall]:
        if not isinstance(test, ast.Compare):
            if last_name(test) == "is_complex" and wanted:
                yield guesses.with_floats(self._call, "complex64")
            name = self._argument(test)
            yield from [self._call.given(**{name: wanted})] if type(self._call.arguments.get(name)) is bool else ()
            return
        left, op, right = test.left, type(test.ops[0]), test.comparators[0]
        if op in ((ast.In,) if wanted else (ast.NotIn,)):
            items = self._stop.value(right)
            for item in sorted(items, key=repr) if isinstance(items, tuple | list | set | frozenset | dict) else ():
                yield from self._making(left, item)
        elif op in ((ast.Eq, ast.Is, ast.LtE, ast.GtE) if wanted else (ast.NotEq, ast.IsNot, ast.Lt, ast.Gt)):
            if isinstance(left, ast.BinOp) and isinstance(left.op, ast.Mod):
                right = left.right
                left = left.left
            yield from self._making(left, self._stop.value(right))
            yield from self._making(right, self._stop.value(left))
        elif op in (ast.Lt, ast.LtE, ast.Gt, ast.GtE):
            small, large = (left, right) if (op in (ast.Lt, ast.LtE)) == wanted else (right, left)
            if type(bound := self._stop.value(small)) is int:
                yield from self._making(large, bound + 16)
            if type(bound := self._stop.value(large)) is int:
                yield from self._making(small, bound // 2)

    def _making(self, node: ast.expr, value: Any) -> Iterator[HostCall]:
        """Calls in which the expression has this value."""
        call = self._call
        if value is _UNKNOWN:
            return
        for inner in ast.walk(node):
            name = self._argument(inner) if isinstance(inner, ast.expr) and inner is not node else ""
            if name in call.tensors() and (tensor := self._with_property(call.tensors()[name], node, value)):
                twins = [other for other, each in call.tensors().items() if each == call.tensors()[name]]
                yield call.given(**{name: tensor})
                yield call.given(**dict.fromkeys(twins, tensor))  # an earlier check may tie them together
        if isinstance(value, torch.dtype) and value.is_floating_point:
            yield guesses.with_floats(call, _dtype_name(value))
        if type(value) is int and last_name(node) in call.size_names():
            yield call.sized({last_name(node): value})
        elif (name := self._argument(node)) and isinstance(value, bool | int | float | str | torch.dtype | None):
            yield call.given(**{name: DTypeInput(_dtype_name(value)) if isinstance(value, torch.dtype) else value})
        elif type(value) is int and type(now := self._stop.value(node)) is int and now > 1:
            yield call.sized({name: value for name in call.size_names() if call.size(name) == now})

    def _with_property(self, tensor: Tensor, node: ast.expr, value: Any) -> Tensor | None:
        text, axes = ast.unparse(node), list(tensor.axes)
        if isinstance(value, torch.dtype):
            return replace(tensor, dtype=_dtype_name(value))
        if "stride" in text:
            return replace(tensor, is_transposed=not tensor.is_transposed)
        if isinstance(value, tuple | list) and all(type(each) is int for each in value):
            part = getattr(node, "slice", None)
            ends = [literal(each or ast.Constant(None)) for each in (part.lower, part.upper)] if part else [None]
            axes[slice(*ends)] = map(self._axis_of, value)
        elif type(value) is not int or isinstance(node, ast.BinOp):
            return None
        elif last_name(node) in ("ndim", "dim") or (text.startswith("len(") and "shape" in text):
            return self._with_rank(tensor, value) if 0 <= value <= len(_RANKS) else None
        elif last_name(node) == "numel":
            axes = [self._axis_of(value)]
        else:
            index = node.slice if isinstance(node, ast.Subscript) else getattr(node, "args", [None])[-1:]
            axis = self._stop.value(index) if isinstance(index, ast.expr) else literal(index[0]) if index else None
            axis = 0 if last_name(node) == "len" else axis
            if type(axis) is not int or not -len(axes) <= axis < len(axes):
                return None
            axes[axis] = self._axis_of(value)
        return replace(tensor, axes=tuple(axes))

    def _axis_of(self, size: int) -> str:
        """A size that has a name goes on agreeing when the call is varied."""
        names = self._call.size_names()
        axes = itertools.chain(names, map(" * ".join, itertools.combinations(names, 2)))
        return next((axis for axis in axes if self._call.size(axis) == size), str(size))

    def _with_rank(self, tensor: Tensor, rank: int) -> Tensor:
        """It keeps its last axis, and any first one."""
        axes = list(guesses.axes_for(rank))
        if rank and tensor.axes:
            axes[0], axes[-1] = tensor.axes[0] if len(tensor.axes) > 1 else axes[0], tensor.axes[-1]
        return replace(tensor, axes=tuple(axes))

    def _other_values(self, name: str, neighbours: list[str], mentioned: list[Any]) -> Iterator[HostCall]:
        call, value = self._call, self._call.arguments.get(name)
        guess = functools.partial(guesses.value_for, self._entry, name)
        others: list[Any]
        if name == "self":
            others = []
        elif isinstance(value, Tensor):
            shapes = [each.axes for other, each in call.tensors().items() if other in neighbours]
            reshaped = [replace(value, axes=axes) for axes in shapes]
            reshaped += [self._with_rank(value, rank) for rank in _RANKS if rank != len(value.axes)]
            retyped = [replace(value, dtype=dtype) for dtype in _DTYPES]
            is_about_dtype = any(isinstance(each, torch.dtype) for each in mentioned)
            others = [*retyped, *reshaped] if is_about_dtype else [*reshaped, *retyped[:2]]
            others += [None] if self._entry.hints[name].may_be_none else []
            others += [] if self._entry.hints[name].kind else [guess("int"), guess("tuple")]
        elif type(value) is tuple:
            others = [value[:1] * count for count in (1, 2, 3, 4)]
            others += [guess("tensors"), (*value[:1], guess("float"))]
        elif value is None:
            others = [guess()]
        else:
            others = alternatives(value, mentioned)[:_VALUES_TRIED] + ([0, 1] if isinstance(value, int | Size) else [])
            others = [None, *others] if self._entry.hints[name].may_be_none else others
            others += [] if self._entry.hints[name].kind not in ("", "bool") else [guess("tensor"), guess("tuple")]
        return (call.given(**{name: each}) for each in others if each != value)

    def _other_sizes(self, name: str, mentioned: list[int]) -> Iterator[HostCall]:
        others = alternatives(self._call.size(name), mentioned)[:_VALUES_TRIED]
        return (self._call.sized({name: each}) for each in others)


def _storage(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage()._cdata


def _dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
