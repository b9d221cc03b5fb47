"""The faults that can be planted in an emitted file."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from translate.source.emitted import kernels_in, support_in

_MARKS = r"^triton\.jit|^T\.macro"
_PADDING = "PADDING_"  # and then the number that stands there
Variants = Iterator[tuple[str, str]]  # the kind of each fault, and the expression that has it

# Each is a piece of the launcher, and what a careless one would say.
_SCRATCH = "|= stand_ins(", "and stand_ins("
_GRID = "self.function, tuple(grid),", "self.function, (max(grid[0] - 1, 1), *grid[1:]),"
_WAVES = "min(grid[0] * waves,", "min(max(grid[0] - 1, 1) * waves,"
LAUNCHER_FAULTS = {
    "triton": [
        ("tuple(array.shape), array.stride())", "tuple(array.shape), array.stride()[::-1])"),
        ("tuple(array.shape), array.stride())", "tuple(array.shape), array.contiguous().stride())"),
        ("tuple(array.shape), array.stride())", "tuple(n + 1 for n in array.shape), array.stride())"),
        ("+= (array, tuple(", "+= (array.contiguous(), tuple("),
        ("strides)) >= 2**31", "strides)) >= 2**41"),
        _SCRATCH,
        _GRID,
        ("each and each % 16 == 0", "each and each % 2 == 0"),
        (" or array.stride(-1) != 1", ""),
    ],
    "tilelang": [
        ("    strides = array.stride()", "    strides = array.stride()[::-1]"),
        ("    strides = array.stride()", "    strides = array.contiguous().stride()"),
        ("array.detach() if array.dim()", "array.detach().contiguous() if array.dim()"),
        ("math.gcd(array.data_ptr(), 32)", "32"),
        ("math.gcd(memory.data_ptr(), 32)", "32"),
        ("if strides[outer] == strides[inner] * shape[inner]:", "if True:"),
        ("layouts, repr(constants)", "layouts"),
        _SCRATCH,
        _WAVES,
    ],
    "cutile": [
        _SCRATCH,
        _GRID,
        _WAVES,
        ("grid if waves == 1 else", "(max(grid[0] - 1, 1), *grid[1:]) if waves == 1 else"),
        (
            "hinted, (*arguments, *rest))",
            "hinted, (*(a.clone() if torch.is_tensor(a) else a for a in arguments), *rest))",
        ),
        ("span.low >= 0 and ", ""),
        (" and span.high < min(size, 2**31)", ""),
    ],
}
# The same, for launchers that take Triton's pointers.
_FLAT = "value.as_strided((size if size > 0 else 0,), (1,))"
POINTER_FAULTS = [
    ("value.untyped_storage().nbytes() // value.itemsize - value.storage_offset()", "value.numel()"),
    (_FLAT, f"{_FLAT[:-1]}, 0)"),
    (_FLAT, "value.contiguous().view(-1)"),
]
# The same, for what moves tiles about on Ascend.
_TRANSFERS = [
    ("box.suits_dma() and box.is_whole()", "box.suits_dma()"),
    ("[size - 1 for size in self.shape]", "[0 for size in self.shape]"),
    ("step == 1 and ", ""),
    ("        if not is_in_blocks(shape):", "        if False:"),
    ("staged[(j, i) if transpose else (i, j)]", "staged[i, j]"),
    ("operand, transpose=transpose)", "operand)"),
]


@dataclass(frozen=True)
class Fault:
    kind: str
    function: str  # empty for the launcher
    line: int
    before: str
    after: str
    start: int  # offsets in the UTF-8 text
    end: int

    def planted(self, padding: str = r"\1") -> str:
        """A fault that changes a padding may be given another."""
        return re.sub(rf"{_PADDING}(\d)", padding, self.after)

    def plant(self, text: str, padding: str = r"\1") -> str:
        data = text.encode()
        return (data[: self.start] + self.planted(padding).encode() + data[self.end :]).decode()


def faults_in(text: str, target: str) -> list[Fault]:
    data = text.encode()
    starts = [0, *(match.end() for match in re.finditer(b"\n", data))]
    support, found = support_in(text.splitlines()), []
    pieces = [("launcher", *each) for each in LAUNCHER_FAULTS[target]] + [("transfer", *each) for each in _TRANSFERS]
    pieces += [("launcher", *each) for each in POINTER_FAULTS]
    for kind, old, new in pieces:
        if (at := data.find(old.encode())) >= 0:
            found.append(Fault(kind, "", data[:at].count(b"\n") + 1, old, new, at, at + len(old)))
    for function in _device_functions(ast.parse(text)):
        guards = _guards(function) if target == "tilelang" else []
        for node in _nodes(function) if function.lineno not in support else ():
            span = starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset
            unguarded = [("dropped mask", ast.unparse(rest)) for rest in (ast.Constant(True), *_terms(node))]
            for kind, after in (*_variants(node, target), *(unguarded if node in guards else ())):
                found.append(Fault(kind, function.name, node.lineno, ast.unparse(node), f"({after})", *span))
    return [fault for fault in found if fault.after != f"({fault.before})"]


def _device_functions(tree: ast.Module) -> list[ast.FunctionDef]:
    """Kernels, what is marked as device code, and what those call: cuTile has no mark for a helper."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    found = [f for f in functions if any(re.search(_MARKS, ast.unparse(each)) for each in f.decorator_list)]
    found += [kernel for _, kernel in kernels_in(tree) if kernel not in found]
    for function in found:
        called = {ast.unparse(node.func) for node in ast.walk(function) if isinstance(node, ast.Call)}
        found += [each for each in functions if each.name in called and each not in found]
    return found


def _guards(function: ast.FunctionDef) -> list[ast.expr]:
    """The tests of the `if`s that mask a store."""
    loops = (node for node in ast.walk(function) if isinstance(node, ast.For) and "Parallel" in ast.unparse(node.iter))
    return [node.test for loop in loops for node in loop.body if isinstance(node, ast.If)]


def _nodes(function: ast.FunctionDef) -> Iterator[ast.expr]:
    """The body's expressions. Assertions are left out, since they compute nothing."""
    pending: list[ast.AST] = list(function.body)
    while pending:
        node = pending.pop()
        if not (isinstance(node, ast.Call) and ast.unparse(node.func).endswith("_assert")):
            yield from [node] if isinstance(node, ast.expr) else []
            pending.extend(ast.iter_child_nodes(node))


def _call(node: ast.Call, args: list[ast.expr] | None = None, **changes: ast.expr | None) -> str:
    keywords = {each.arg: each.value for each in node.keywords} | changes
    return ast.unparse(ast.Call(node.func, args or node.args, [ast.keyword(k, v) for k, v in keywords.items() if v]))


def _variants(node: ast.expr, target: str) -> Variants:
    text = ast.unparse(node)
    if isinstance(node, ast.Call):
        name = ast.unparse(node.func).rpartition(".")[2]
        yield from _call_variants(node, name, text)
        yield from _numeric_variants(node, name, target)
        yield from _OWN_CALLS.get(target, lambda *_: ())(node, name)
    elif isinstance(node, ast.Subscript) and (match := re.fullmatch(r"(\w+_stride)\[(\d)\]", text)):
        yield "wrong stride", f"{match[1]}[{int(match[2]) - 1}]" if match[2] != "0" else "1"
    elif isinstance(node, ast.Subscript) and target == "tilelang" and isinstance(node.ctx, ast.Load):
        yield from _index_variants(node)
    elif isinstance(node, ast.Constant) and isinstance(node.value, float) and 1e-4 < abs(node.value) < 1e4:
        yield "coarse constant", repr(float(np.float16(node.value)))
    elif isinstance(node, ast.Compare) and type(node.ops[0]) in (ast.Lt, ast.LtE, ast.Gt, ast.GtE):
        other = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}[type(node.ops[0])]
        yield "off by one", ast.unparse(ast.Compare(node.left, [other(), *node.ops[1:]], node.comparators))
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub | ast.Div | ast.FloorDiv | ast.Mod | ast.RShift):
        yield "swapped operand", ast.unparse(ast.BinOp(node.right, node.op, node.left))


def _terms(mask: ast.expr) -> list[ast.expr]:
    """What is left of a conjunction without each of its terms."""
    if isinstance(mask, ast.BoolOp) and isinstance(mask.op, ast.And):
        return [ast.BoolOp(mask.op, [each for each in mask.values if each is not lost]) for lost in mask.values]
    return [mask.left, mask.right] if isinstance(mask, ast.BinOp) and isinstance(mask.op, ast.BitAnd) else []


def _other_than(padding: ast.expr) -> ast.expr:
    return ast.Name(_PADDING + ("0" if re.search(r"inf|\b1", ast.unparse(padding)) else "1"))


def _call_variants(node: ast.Call, name: str, text: str) -> Variants:
    keywords = {each.arg: each.value for each in node.keywords}
    if mask := keywords.get("mask"):
        yield "dropped mask", _call(node, mask=None, other=None)
        yield from (("dropped mask", _call(node, mask=rest)) for rest in _terms(mask))
    for keyword in sorted(keywords.keys() & {"other", "padding_value"}):
        yield "wrong padding", _call(node, **{keyword: _other_than(keywords[keyword])})
    yield from _box_variants(node, keywords)
    if name in ("to", "astype") and isinstance(node.func, ast.Attribute):
        yield "lost cast", ast.unparse(node.args[0] if len(node.args) == 2 else node.func.value)
    elif name in ("arange", "program_id", "bid"):
        yield "off by one", f"{text} + 1"
    elif name in ("cdiv", "ceil_div", "ceildiv"):
        yield "off by one", f"{text} - 1"
    elif name in ("where", "if_then_else"):
        yield "swapped operand", _call(node, [node.args[0], node.args[2], node.args[1]])
    elif name in ("floor_div", "floor_mod", "python_div", "python_mod", "trunc_div", "trunc_mod"):
        yield "swapped operand", _call(node, node.args[::-1])
    elif name in ("debug_barrier", "sync_threads"):
        yield "lost barrier", "None"


def _box_variants(node: ast.Call, keywords: dict[str | None, ast.expr]) -> Variants:
    """Of a call that makes a box within a pointer's memory."""
    for word, kind in ("shape", "dropped mask"), ("strides", "wrong stride"), ("start", "off by one"):
        items = keywords.get(word)
        if isinstance(items, ast.Tuple) and "strides" in keywords:
            for at, item in enumerate(items.elts):
                more = [*items.elts[:at], ast.BinOp(item, ast.Add(), ast.Constant(1)), *items.elts[at + 1 :]]
                yield kind, _call(node, **{word: ast.Tuple(more)})
            yield from [("wrong axis", _call(node, **{word: _swapped(items)}))] if len(items.elts) > 1 else []


def _numeric_variants(node: ast.Call, name: str, target: str) -> Variants:
    """What looks the same in another language, and differs only at the edges of a dtype."""
    text, operands = ast.unparse(node), [f"({ast.unparse(each)})" for each in node.args]
    if target == "triton" and name in ("floor_div", "floor_mod"):
        yield "truncating division", (" // " if name == "floor_div" else " % ").join(operands)
    elif name in ("trunc_div", "trunc_mod") and target != "triton":
        yield "truncating division", (" // " if name == "trunc_div" else " % ").join(operands)
    elif name in ("wrap", "as_float32"):
        yield "lost wrap or rounding", operands[0]
    elif any(each.arg == "propagate_nan" for each in node.keywords):
        yield "lost NaN", _call(node, propagate_nan=None)
    elif target == "triton" and text.startswith("tl.store("):
        # A GPU flushes only these two dtypes.
        dtype, value = f"{operands[0]}.dtype.element_ty", operands[1]
        is_flushable = f"{dtype}.is_fp32() or {dtype}.is_bf16()"
        is_tiny = f"({value} < 2**-126) & ({value} > -(2**-126))"
        flushed = ast.Name(f"tl.where({is_tiny}, 0, {value}) if {is_flushable} else {value}")
        yield "flushed subnormals", _call(node, [node.args[0], flushed, *node.args[2:]])


def _swapped(indices: ast.Tuple) -> ast.Tuple:
    return ast.Tuple([*indices.elts[:-2], *indices.elts[:-3:-1]])


def _index_variants(node: ast.Subscript) -> Variants:
    indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    if isinstance(last := indices[-1], ast.Slice) and last.lower and last.upper:
        moved = ast.Slice(*(ast.BinOp(end, ast.Add(), ast.Constant(1)) for end in (last.lower, last.upper)))
        yield "off by one", ast.unparse(ast.Subscript(node.value, ast.Tuple([*indices[:-1], moved])))
    elif len(indices) > 1:
        yield "wrong axis", ast.unparse(ast.Subscript(node.value, _swapped(ast.Tuple(indices))))


def _tilelang_calls(node: ast.Call, name: str) -> Variants:
    args = node.args
    if name == "if_then_else":
        yield "dropped mask", ast.unparse(args[1])
        yield from (("dropped mask", _call(node, [rest, *args[1:]])) for rest in _terms(args[0]))
        if not any(isinstance(each, ast.Subscript) for each in ast.walk(args[2])):
            padding = f"T.cast({ast.unparse(_other_than(args[2]))}, ({ast.unparse(args[1])}).dtype)"
            yield "wrong padding", _call(node, [*args[:2], ast.Name(padding)])
    elif name == "clear":
        yield "wrong padding", f"T.fill({ast.unparse(args[0])}, {_PADDING}1)"
    elif name == "fill":
        yield "wrong padding", _call(node, [args[0], _other_than(args[1])])
    elif name == "cast" and any(isinstance(each, ast.Name) for each in ast.walk(args[0])):
        yield "lost cast", ast.unparse(args[0])
    elif name == "StridedTensor":
        yield "wrong stride", _call(node, [args[0], ast.Name(f"(*{ast.unparse(args[1])}[:-1], 1)"), args[2]])
    elif name in ("Parallel", "serial"):
        yield "off by one", _call(node, [*args[:-1], ast.BinOp(args[-1], ast.Sub(), ast.Constant(1))])
    else:
        yield from _ascend_calls(node, name)


def _ascend_calls(node: ast.Call, name: str) -> Variants:
    keywords = {each.arg for each in node.keywords}
    if name in ("load_tile", "load_operand", "store_tile"):
        at, corner = next((at, each) for at, each in enumerate(node.args) if isinstance(each, ast.Tuple))
        corners = {"off by one": ast.Tuple([*corner.elts[:-1], ast.BinOp(corner.elts[-1], ast.Add(), ast.Constant(1))])}
        corners |= {"wrong axis": _swapped(corner)} if len(corner.elts) > 1 else {}
        yield from ((kind, _call(node, [*node.args[:at], new, *node.args[at + 1 :]])) for kind, new in corners.items())
    if name in ("load_operand", "move_operand") and "transpose" in keywords:
        yield "wrong axis", _call(node, transpose=None)
    elif name == "gemm" and "clear_accum" in keywords:
        yield from (("wrong start", _call(node, clear_accum=ast.Constant(each))) for each in (False, True))
    elif name == "MixedKernel":
        yield "wrong core", _call(node, sids=ast.Constant(2))
    elif name in ("nan_as_least", "nan_as_most"):
        yield "lost NaN", ast.unparse(node.args[0])
    elif name in ("max_of_numbers", "min_of_numbers"):
        yield "lost NaN", f"T.{name[:3]}({', '.join(map(ast.unparse, node.args))})"


def _cutile_calls(node: ast.Call, name: str) -> Variants:
    args = node.args
    if any(each.arg == "padding_mode" for each in node.keywords):
        yield "wrong padding", _call(node, padding_mode=None)
    if name in ("zeros", "full"):
        start = _other_than(args[1] if name == "full" else ast.Constant(0))
        full = ast.Call(ast.Name("ct.full"), args, node.keywords)
        yield "wrong padding", _call(full, [args[0], start, *args[1 + (name == "full") :]])
    elif name == "where":
        yield "dropped mask", ast.unparse(args[1])
    elif name in ("load", "store", "gather", "scatter", "load_box", "store_box", "add_to_box"):
        if len(args) > 1 and isinstance(args[1], ast.Tuple) and len(args[1].elts) > 1:
            yield "wrong axis", _call(node, [args[0], _swapped(args[1]), *args[2:]])
        if name in ("gather", "scatter"):
            yield "dropped mask", _call(node, check_bounds=ast.Constant(False))


_OWN_CALLS = {"tilelang": _tilelang_calls, "cutile": _cutile_calls}
