"""Reads TileLang's TIR as z3 terms. Each statement is a step, but for those that only name a value."""

import operator
import re
from typing import Any

import z3
from terms import Step, Term, Trace, resized, sort_of, wide
from tilelang import tvm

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


def trace_of(text: str) -> Trace:
    """Raises a LookupError for a form that is not modelled."""
    function, reader = tvm.ir.load_json(text), _Reader()
    buffers = [function.buffer_map[each] for each in function.params if each in function.buffer_map]
    sizes = [size for buffer in buffers for size in (*buffer.shape, *buffer.strides) if _kind(size) == "Var"]
    for position, each in enumerate([*function.params, *sizes]):
        reader.values[each] = z3.Const(f"argument {position}", _sort(each.dtype))
    reader.step(str(function.attrs), z3.BoolVal(True), [])
    reader.statement(function.body, z3.BoolVal(True))
    return reader.trace


def _kind(node: Node) -> str:
    return type(node).__name__


def _sort(dtype: Any) -> z3.SortRef:
    if "x" in str(dtype):
        raise LookupError("vectors are not modelled")
    bits = re.search(r"\d+", str(dtype))
    return sort_of(_ELEMENTS.get(str(dtype), f"i{bits[0] if bits else 64}"))


def _is_signed(node: Node) -> bool:
    return str(node.dtype).startswith("int")


def _is_integer(node: Node) -> bool:
    return str(node.dtype).startswith(("int", "uint", "bool"))


def _bit(condition: Term) -> Term:
    return z3.If(condition, _TRUE, _FALSE)


class _Reader:
    def __init__(self) -> None:
        self.trace = Trace()
        self.values: dict[Node, Term] = {}
        self._memories: dict[Node, int] = {}  # numbered as they come up
        self._version = 0  # of all memory
        self._loops = 0  # around the statement that is being read
        self._is_running: Term = z3.BoolVal(True)  # the block has not returned

    def step(self, label: str, when: Term, operands: list[Term], stored: tuple[Term, ...] = ()) -> None:
        self.trace.steps.append(Step(label, z3.And(when, self._is_running), operands, stored))
        self._version += not label.startswith("load")

    def statement(self, node: Node, when: Term) -> None:
        match _kind(node):
            case "SeqStmt":
                for each in node.seq:
                    self.statement(each, when)
            case "Bind":
                self.values[node.var] = self._value(node.value, when)
            case "SBlockRealize":
                self.step(f"block {node.block.annotations}", when, [self._value(node.predicate, when)])
                self.statement(node.block.body, when)
            case "AttrStmt":
                self.step(f"attribute {node.attr_key} {node.node}", when, [self._value(node.value, when)])
                self.statement(node.body, when)
            case "IfThenElse":
                test = self._value(node.condition, when) == 1
                for branch, way in (node.then_case, test), (node.else_case, z3.Not(test)):
                    if branch is not None:
                        self.statement(branch, z3.And(when, way))
            case "For" | "While":
                self._loop(node, when)
            case "BufferStore":
                value = self._value(node.value, when)
                name, place = self._place(node, when)
                is_result = node.buffer.scope() == "global"
                self.step(f"store {name}", when, place if is_result else [*place, value], (value,) * is_result)
            case "Evaluate":
                self._value(node.value, when)
            case "DeclBuffer" | "AllocBuffer":
                pass  # each access names its buffer's shape
            case kind:
                raise LookupError(f"a {kind} is not modelled")

    def _loop(self, node: Node, when: Term) -> None:
        """It is read for any one turn."""
        axis = str(node.thread_binding.thread_tag) if getattr(node, "thread_binding", None) is not None else ""
        if _kind(node) == "While":
            self.step("while", when, [])
            inside = z3.And(when, self._value(node.condition, when) == 1)
        else:
            first, count = self._value(node.min, when), self._value(node.extent, when)
            if getattr(node, "step", None) is not None and int(node.step) != 1:
                raise LookupError("a loop's own step is not modelled")
            self.step(f"for {node.kind} {axis} {node.annotations}", when, [wide(first), wide(count)])
            turn = z3.BitVec(f"turn of step {len(self.trace.steps)}", 64)
            inside = z3.And(when, turn >= 0, turn < wide(count))
            self.values[node.loop_var] = resized(wide(first) + turn, _sort(node.loop_var.dtype).size(), True)
        self._loops += not axis
        self.statement(node.body, inside)
        self._loops -= not axis
        self.step("the end of a turn", inside, [])

    def _place(self, access: Node, when: Term) -> tuple[str, list[Term]]:
        buffer = access.buffer
        number = self._memories.setdefault(buffer.data, len(self._memories))
        parts = (*access.indices, *buffer.shape, *buffer.strides, buffer.elem_offset)
        place = [resized(self._value(each, when), 64, _is_signed(each)) for each in parts]
        self.trace.addresses += place
        return f"{buffer.scope()} {number} {buffer.dtype} {len(access.indices)} {len(place)}", place

    def _value(self, node: Node, when: Term) -> Term:
        match kind := _kind(node):
            case "Var" if node in self.values:
                return self.values[node]
            case "Var" if str(node.dtype) == "handle":
                return z3.BitVecVal(self._memories.setdefault(node, len(self._memories)), 64)
            case "IntImm":
                return z3.BitVecVal(int(node.value), _sort(node.dtype))
            case "FloatImm" if z3.is_fp_sort(_sort(node.dtype)):
                return z3.simplify(z3.fpToFP(z3.RNE(), z3.FPVal(node.value, z3.Float64()), _sort(node.dtype)))
            case "FloatImm" | "StringImm":
                return z3.Const(f"{node.dtype} {node.value}", _sort(node.dtype))
            case "BufferLoad":
                name, place = self._place(node, when)
                if name.startswith("global"):
                    self.step(f"load {name}", when, place)
                return self.trace.unknown(f"{name} in version {self._version}", _sort(node.dtype), *place)
            case "Cast":
                return self._cast(node, node.value, when)
            case "Not":
                return ~self._value(node.a, when)
            case "Select":
                test, a, b = (self._value(each, when) for each in (node.condition, node.true_value, node.false_value))
                return z3.If(test == 1, a, b)
            case "Call":
                return self._call(node, when)
        if not hasattr(node, "b"):
            raise LookupError(f"a {kind} is not modelled")
        return self._binary(node, self._value(node.a, when), self._value(node.b, when), when)

    def _cast(self, node: Node, operand: Node, when: Term) -> Term:
        value, sort = self._value(operand, when), _sort(node.dtype)
        if _is_integer(node) and _is_integer(operand):
            return _bit(value != 0) if sort.size() == 1 else resized(value, sort.size(), _is_signed(operand))
        if z3.is_fp(value) and z3.is_fp_sort(sort):
            return z3.fpToFP(z3.RNE(), value, sort)
        if _is_signed(operand) and z3.is_fp_sort(sort):  # of any width
            return self.trace.float_function("from integer", f"integer to {node.dtype}", sort, wide(value))
        return self.trace.unknown(f"{operand.dtype} to {node.dtype}", sort, value)

    def _binary(self, node: Node, a: Term, b: Term, when: Term) -> Term:
        kind, trace = _kind(node), self.trace
        if kind in _ORDERED and z3.is_fp(a):
            return _bit(_ORDERED[kind](a, b))
        if not _is_integer(node.a):
            return trace.float_function(_FLOAT_NAMES.get(kind, kind), f"{kind} {node.a.dtype}", _sort(node.dtype), a, b)
        relations = _SIGNED if _is_signed(node.a) else _UNSIGNED
        if kind in relations:
            return _bit(relations[kind](a, b))
        if kind in ("And", "Or"):
            return a & b if kind == "And" else a | b
        if kind in ("Min", "Max"):
            return z3.If(relations["LT" if kind == "Min" else "GT"](a, b), a, b)
        if kind in ("Add", "Sub", "Mul"):
            result = trace.product(a, b) if kind == "Mul" else a + b if kind == "Add" else a - b
            if _is_signed(node):
                trace.note_signed(kind, a, b, result, z3.And(when, self._is_running))
            return result
        if not _is_signed(node):
            return trace.unknown(f"unsigned {kind}", a.sort(), a, b)
        rounding = "down" if kind.startswith("Floor") else "zero"
        return {"Div": trace.quotient, "Mod": trace.remainder}[kind[-3:]](a, b, rounding)

    def _call(self, node: Node, when: Term) -> Term:
        name, sort = str(node.op.name).rpartition(".")[2], _sort(node.dtype)
        if name == "if_then_else":
            test = self._value(node.args[0], when) == 1
            a, b = (self._value(node.args[at], z3.And(when, way)) for at, way in ((1, test), (2, z3.Not(test))))
            return z3.If(test, a, b)
        if name == "call_pure_extern" and re.fullmatch(r"u?int\d+_t", node.args[0].value):
            return self._cast(node, node.args[1], when)
        operands = [self._value(each, when) for each in node.args]
        if name in _OF_BITS and z3.is_bv_sort(sort):
            return _OF_BITS[name](*operands)
        label = f"{name} {node.dtype} {getattr(node, 'annotations', '')}"
        if name in _PURE:
            return self.trace.float_function(
                name, f"{label} {[str(each.dtype) for each in node.args]}", sort, *operands
            )
        if name == "region":  # its corner has been read, and names the buffer only in what is loaded there
            buffer, place = self._place(node.args[0], when)
            return self.trace.unknown(f"region of {buffer}", sort, *place, *operands[1:])
        self.step(label, when, operands)
        if name == "thread_return" and not self._loops:
            self._is_running = z3.And(self._is_running, z3.Not(when))
        return z3.Const(f"result of step {len(self.trace.steps)}", sort)
