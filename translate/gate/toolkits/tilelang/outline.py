"""Measures a TileLang function from its TIR: its tensors, its tiles, its work, and how it uses its integers."""

import math
import operator
from collections.abc import Iterator
from typing import Any

from translate.core.failure import Failure
from translate.gate.case import packed_strides
from translate.gate.finders.factory.outline import PADDING, Accesses, Outline, Parameter, Setting, Use
from translate.simulators.tilelang.scope import parameters

_DTYPES = {"float8_e4m3": "float8_e4m3fn", "tfloat32": "float32", "custom[tfloat32]": "float32", "uint1": "bool"}
_IN_PAIRS = {"float4_e2m1fn": "uint8", "int4": "int8", "uint4": "uint8"}  # the gate has such a tensor's bytes
_ARITHMETIC: dict[str, Any] = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Min": min, "Max": max}
_ARITHMETIC |= {"FloorDiv": operator.floordiv, "Div": operator.floordiv, "FloorMod": operator.mod, "Mod": operator.mod}
_COMPARISONS = ("LT", "LE", "GT", "GE", "EQ", "NE")
_PARALLEL, _VECTORIZED = 1, 2  # TIR's kinds of loop
_OPEN_TRIPS = 3  # taken for a loop whose length depends on the block or on data
_SMALL_TILE = 8192
Taint = dict[str, float]  # the integer tensors that a value depends on, and its change for one unit of each


def dtype_name(dtype: Any) -> str:
    return _DTYPES.get(str(dtype), str(dtype))


def open_values(function: Any) -> dict[str, str]:
    """What a call decides: each `size`, `stride` and `scalar`."""
    found = {}
    for name, each in parameters(function).items():
        if not hasattr(each, "shape"):
            found[name] = "scalar"
        for kind, field in (("size", "shape"), ("stride", "strides")):
            for node in (node for extent in getattr(each, field, ()) for node in _nodes(extent)):
                if type(node).__name__.endswith("Var"):
                    found.setdefault(str(node.name), kind)
    return found


def _nodes(node: Any) -> Iterator[Any]:
    yield node
    for operand in _operands(node):
        yield from _nodes(operand)


def _operands(node: Any) -> list[Any]:
    kind = type(node).__name__
    if kind in _ARITHMETIC or kind in (*_COMPARISONS, "And", "Or"):
        return [node.a, node.b]
    fields = {"Cast": ["value"], "Not": ["a"], "Select": ["condition", "true_value", "false_value"]}.get(kind, [])
    return list(node.args) if kind == "Call" else [getattr(node, field) for field in fields]


def _value(node: Any, known: Setting) -> int | None:
    kind = type(node).__name__
    if kind == "IntImm":
        return node.value
    if kind.endswith("Var"):
        return known.get(node.name)
    values = [_value(each, known) for each in _operands(node)] if kind in (*_ARITHMETIC, "Cast") else [None]
    if None in values or (kind.endswith(("Div", "Mod")) and not values[1]):
        return None
    return _ARITHMETIC[kind](*values) if kind in _ARITHMETIC else values[0]


def _children(node: Any) -> list[Any]:
    fields = ("block", "body", "then_case", "else_case")
    return list(getattr(node, "seq", None) or filter(None, (getattr(node, field, None) for field in fields)))


def _is_region(node: Any) -> bool:
    return type(node).__name__ == "Call" and getattr(node.op, "name", "").endswith(".region")


def _regions(call: Any) -> list[Any]:
    """What a tile op touches. im2col names its whole image, of which it reads one tile's worth."""
    found = [each for each in getattr(call, "args", ()) if _is_region(each)]
    return found[1:] if found and "im2col" in call.op.name else found


def _parameter(each: Any, known: Setting) -> Parameter:
    if not hasattr(each, "shape"):
        return Parameter(dtype_name(each.dtype))
    shape = tuple(_value(size, known) or 0 for size in each.shape)
    if min(shape, default=1) < 1:
        raise Failure("rejected", f"`{each.name}` would have no elements")
    strides = list(packed_strides(shape))
    reach = 1  # how many elements the later axes span
    for axis in reversed(range(len(each.strides))):
        padding = known.get(PADDING, 0) if reach > 1 else known.get(PADDING, 0) % 2
        stride = _value(each.strides[axis], known)
        strides[axis] = stride or int(known.setdefault(str(each.strides[axis]), reach + padding) or 0)
        reach = max(reach, strides[axis] * shape[axis])
    if str(each.dtype) not in _IN_PAIRS:
        return Parameter(dtype_name(each.dtype), shape, tuple(strides))
    if any(count % 2 for count in (shape[-1], *strides[:-1])) or strides[-1] != 1:
        raise Failure("rejected", f"the rows of `{each.name}` would not fill whole bytes")
    in_bytes = (*(stride // 2 for stride in strides[:-1]), 1)
    return Parameter(_IN_PAIRS[str(each.dtype)], (*shape[:-1], shape[-1] // 2), in_bytes)


def outline(function: Any, values: Setting) -> Outline:
    known = dict(values)
    found = Outline({name: _parameter(each, known) for name, each in parameters(function).items()})

    def visit(node: Any, times: int, lanes: int, is_launched: bool) -> None:
        kind = type(node).__name__
        if kind == "For":
            extent = _value(node.extent, known)
            known.pop(node.loop_var.name, None)
            if int(node.kind) in (_PARALLEL, _VECTORIZED):
                lanes *= extent or 1
            else:
                found.counts.append(extent or 0)
                times *= max(extent or _OPEN_TRIPS, 1)
        elif kind == "SBlock":
            buffers = (each for each in node.alloc_buffers if each.scope() != "global")
            found.tiles += [tuple(_value(size, known) or 0 for size in each.shape) for each in buffers]
            threads = math.prod(map(int, node.annotations.get("tl.launch_threads", ())))
            for each in (each for each in node.alloc_buffers if each.scope() != "global"):
                copies = threads if each.scope() == "local" else 1
                found.on_chip += copies * math.prod(_value(size, known) or 0 for size in each.shape)
            if not is_launched and ("tl.launch_threads" in node.annotations or node.name_hint == "tilelang_root"):
                found.grids.append(times)
                is_launched = True
        elif kind == "Bind":
            known[node.var.name] = _value(node.value, known)
        elif kind in ("Evaluate", "BufferStore"):
            regions = _regions(node.value) if kind == "Evaluate" else []
            spans = [math.prod(_value(size, known) or 1 for size in list(each.args)[2:]) for each in regions]
            found.work += times * (1 + lanes * (sum(spans) or 2) / _SMALL_TILE)
            found.has_dot |= bool(regions) and "gemm" in node.value.op.name
        for child in _children(node):
            visit(child, times, lanes, is_launched)

    visit(function.body, 1, 1, False)
    return found


class _Follower:
    """Follows the values of integer tensors to where they index, and Parallel variables to the axes that they span."""

    def __init__(self, function: Any) -> None:
        self.found = Accesses()
        self._tensors = {each.name: name for name, each in parameters(function).items() if hasattr(each, "shape")}
        self._taints: dict[str, Taint] = {}  # of variables and buffers
        self._spans: dict[str, int] = {}
        for name, each in parameters(function).items():
            if each.name in self._tensors and ("float" not in str(each.dtype) or str(each.dtype) in _IN_PAIRS):
                self.found.uses[name] = Use()
                self._taints[each.name] = {name: 1}

    def statement(self, node: Any) -> None:
        kind = type(node).__name__
        if kind == "For":
            self._steer(self.expression(node.extent) | self.expression(node.min))
            is_wide = int(node.kind) in (_PARALLEL, _VECTORIZED)
            self._spans[node.loop_var.name] = (_value(node.extent, {}) or 1) if is_wide else 1
        elif kind == "Bind":
            self._taints[node.var.name] = self.expression(node.value)
            self._spans[node.var.name] = self._span(node.value)
        elif kind == "BufferStore":
            self._access(node, [])
            self._stain(node.buffer, self.expression(node.value))
        elif kind == "Evaluate":
            regions = _regions(node.value)
            taint = {name: scale for each in regions or [node.value] for name, scale in self.expression(each).items()}
            for region in regions[1:]:
                self._stain(region.args[0].buffer, taint)
        elif kind in ("IfThenElse", "While"):
            self._steer(self.expression(node.condition))
        for child in _children(node):
            self.statement(child)

    def expression(self, node: Any) -> Taint:
        kind = type(node).__name__
        if kind.endswith("Var"):
            return self._taints.get(node.name, {})
        if kind == "BufferLoad" or _is_region(node):
            load, extents = (node, []) if kind == "BufferLoad" else (node.args[0], list(node.args)[2:])
            self._access(load, extents)
            return self._taints.get(load.buffer.name, {})
        operands = _operands(node)
        taint = {name: scale for each in operands for name, scale in self.expression(each).items()}
        if taint and kind in ("Mul", "FloorDiv"):
            factor = abs(_value(node.b, {}) or _value(node.a, {}) or 1)
            return {name: scale * factor if kind == "Mul" else scale / factor for name, scale in taint.items()}
        if kind in _COMPARISONS:
            self._steer(taint)
        return {} if not taint or kind in _COMPARISONS or "float" in str(node.dtype) else taint

    def _span(self, node: Any) -> int:
        names = (each.name for each in _nodes(node) if type(each).__name__.endswith("Var"))
        return max((self._spans.get(name, 1) for name in names), default=1)

    def _access(self, node: Any, extents: list[Any]) -> None:
        name = self._tensors.get(node.buffer.name)
        taints = [self.expression(each) for each in node.indices]
        if not name:
            return
        if name in self.found.uses:
            self.found.uses[name].places.add(str(node.indices))
        spans = [1] * (len(taints) - len(extents)) + [_value(each, {}) or 1 for each in extents]
        for axis, (index, taint, span) in enumerate(zip(node.indices, taints, spans, strict=False)):
            self.found.steps[name, axis] = max(self.found.steps.get((name, axis), 1), span, self._span(index))
            for source, scale in taint.items():
                self.found.uses[source].indexes[name, axis] = scale

    def _stain(self, buffer: Any, taint: Taint) -> None:
        if buffer.name not in self._tensors and "float" not in str(buffer.dtype):
            self._taints[buffer.name] = self._taints.get(buffer.name, {}) | taint

    def _steer(self, taint: Taint) -> None:
        for name in taint:
            self.found.uses[name].steers = True


def accesses(function: Any) -> Accesses:
    follower = _Follower(function)
    follower.statement(function.body)
    return follower.found
