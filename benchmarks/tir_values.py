"""Reads the expressions of TileLang's TIR as z3 terms."""

import operator
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import z3
from terms import Term, Trace, resized, sort_of, wide

Node = Any
_TRUE, _FALSE = z3.BitVecVal(1, 1), z3.BitVecVal(0, 1)
_ELEMENTS = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64", "bool": "i1"}
_SIGNED = {"EQ": operator.eq, "NE": operator.ne, "LT": operator.lt, "LE": operator.le}
_SIGNED |= {"GT": operator.gt, "GE": operator.ge}
_UNSIGNED = _SIGNED | {"LT": z3.ULT, "LE": z3.ULE, "GT": z3.UGT, "GE": z3.UGE}
_ORDERED = {"EQ": z3.fpEQ, "NE": z3.fpNEQ, "LT": z3.fpLT, "LE": z3.fpLEQ, "GT": z3.fpGT, "GE": z3.fpGEQ}
_OF_BITS = {"bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor}
_OF_BITS |= {"bitwise_not": operator.invert}
_FLOAT_NAMES = {"Mul": "mul", "Sub": "subf", "Div": "div"}
_PURE = ("call_pure_extern", "reinterpret", "shift_left", "shift_right", "launch_thread_idx", "infinity", "isnan")
_PURE += ("fabs", "exp", "exp2", "log", "log2", "sqrt", "rsqrt", "floor", "ceil", "sin", "cos", "erf", "tanh")


def kind_of(node: Node) -> str:
    return type(node).__name__


def sort_for(dtype: Any) -> z3.SortRef:
    if "x" in str(dtype):
        raise LookupError("vectors are not modelled")
    bits = re.search(r"\d+", str(dtype))
    return sort_of(_ELEMENTS.get(str(dtype), f"i{bits[0] if bits else 64}"))


def _is_signed(dtype: Any) -> bool:
    return str(dtype).startswith("int")


def _is_integer(dtype: Any) -> bool:
    return str(dtype).startswith(("int", "uint", "bool"))


def _bit(condition: Term) -> Term:
    return z3.If(condition, _TRUE, _FALSE)


class ValueReader(ABC):
    def __init__(self) -> None:
        self.trace = Trace()
        self.values: dict[Node, Term] = {}
        self.is_running: Term = z3.BoolVal(True)  # the block has not returned
        self._memories: dict[Node, int] = {}

    @abstractmethod
    def load(self, node: Node, when: Term) -> Term: ...

    @abstractmethod
    def act(self, call: Node, name: str, when: Term) -> Term:
        """For a call that may have an effect."""

    def number_of(self, memory: Node) -> int:
        """They are numbered as they come up."""
        return self._memories.setdefault(memory, len(self._memories))

    def value(self, node: Node, when: Term) -> Term:
        match kind := kind_of(node):
            case "Var" if node in self.values:
                return self.values[node]
            case "Var" if str(node.dtype) == "handle" and node.type_annotation.storage_scope in ("", "global"):
                return z3.BitVecVal(self.number_of(node), 64)
            case "IntImm":
                return z3.BitVecVal(int(node.value), sort_for(node.dtype))
            case "FloatImm" if z3.is_fp_sort(sort_for(node.dtype)):
                return z3.simplify(z3.fpToFP(z3.RNE(), z3.FPVal(node.value, z3.Float64()), sort_for(node.dtype)))
            case "FloatImm" | "StringImm":
                return z3.Const(f"{node.dtype} {node.value}", sort_for(node.dtype))
            case "BufferLoad":
                return self.load(node, when)
            case "Cast":
                return self.cast(self.value(node.value, when), node.value.dtype, node.dtype)
            case "Not":
                return ~self.value(node.a, when)
            case "Select":
                test, a, b = (self.value(each, when) for each in (node.condition, node.true_value, node.false_value))
                return z3.If(test == 1, a, b)
            case "Call":
                return self._call(node, when)
        if not hasattr(node, "b"):
            raise LookupError(f"a {kind} is not modelled")
        return self._binary(node, self.value(node.a, when), self.value(node.b, when), when)

    def cast(self, value: Term, old: Any, new: Any) -> Term:
        sort = sort_for(new)
        if str(old) == str(new):
            return value
        if _is_integer(new) and _is_integer(old):
            return _bit(value != 0) if sort.size() == 1 else resized(value, sort.size(), _is_signed(old))
        if z3.is_fp(value) and z3.is_fp_sort(sort):
            return z3.fpToFP(z3.RNE(), value, sort)
        if _is_signed(old) and z3.is_fp_sort(sort):  # of any width
            return self.trace.float_function("from integer", f"integer to {new}", sort, wide(value))
        return self.trace.unknown(f"{old} to {new}", sort, value)

    def indices(self, nodes: Iterable[Node], when: Term) -> list[Term]:
        return [resized(self.value(each, when), 64, _is_signed(each.dtype)) for each in nodes]

    def _binary(self, node: Node, a: Term, b: Term, when: Term) -> Term:
        kind, trace = kind_of(node), self.trace
        if kind in _ORDERED and z3.is_fp(a):
            return _bit(_ORDERED[kind](a, b))
        if not _is_integer(node.a.dtype):
            return trace.float_function(
                _FLOAT_NAMES.get(kind, kind), f"{kind} {node.a.dtype}", sort_for(node.dtype), a, b
            )
        relations = _SIGNED if _is_signed(node.a.dtype) else _UNSIGNED
        if kind in relations:
            return _bit(relations[kind](a, b))
        if kind in ("And", "Or"):
            return a & b if kind == "And" else a | b
        if kind in ("Min", "Max"):
            return z3.If(relations["LT" if kind == "Min" else "GT"](a, b), a, b)
        if kind in ("Add", "Sub", "Mul"):
            result = trace.product(a, b) if kind == "Mul" else a + b if kind == "Add" else a - b
            if _is_signed(node.dtype):
                trace.note_signed(kind, a, b, result, z3.And(when, self.is_running))
            return result
        if not _is_signed(node.dtype):
            return trace.unknown(f"unsigned {kind}", a.sort(), a, b)
        rounding = "down" if kind.startswith("Floor") else "zero"
        return {"Div": trace.quotient, "Mod": trace.remainder}[kind[-3:]](a, b, rounding)

    def _call(self, node: Node, when: Term) -> Term:
        name, sort = str(node.op.name).rpartition(".")[2], sort_for(node.dtype)
        if name == "if_then_else":
            test = self.value(node.args[0], when) == 1
            a, b = (self.value(node.args[at], z3.And(when, way)) for at, way in ((1, test), (2, z3.Not(test))))
            return z3.If(test, a, b)
        if name == "call_pure_extern" and re.fullmatch(r"u?int\d+_t", node.args[0].value):
            return self.cast(self.value(node.args[1], when), node.args[1].dtype, node.dtype)
        if name not in (*_OF_BITS, *_PURE):
            return self.act(node, name, when)
        operands = [self.value(each, when) for each in node.args]
        if name in _OF_BITS:
            return _OF_BITS[name](*operands)
        label = f"{name} {node.dtype} {[str(each.dtype) for each in node.args]}"
        return self.trace.float_function(name, label, sort, *operands)
