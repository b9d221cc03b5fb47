"""The faults that can be planted in an emitted Triton file."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from translate.convert import SUPPORT_ENDS

# Each is a piece of the launcher, and what a careless one would say.
LAUNCHER_FAULTS = [
    ("tuple(arg.shape), arg.stride(),", "tuple(arg.shape), arg.stride()[::-1],"),
    ("tuple(arg.shape), arg.stride(),", "tuple(arg.shape), arg.contiguous().stride(),"),
    ("tuple(arg.shape), arg.stride(),", "tuple(n + 1 for n in arg.shape), arg.stride(),"),
    ("else arg, shape, stride)", "else arg.contiguous(), shape, stride)"),
    (">= 2**31", ">= 2**41"),
    (".clone().as_strided(", ".as_strided("),
    ("k.run(*grid,", "k.run(max(grid[0] - 1, 1), *grid[1:],"),
    ("n and n % 16 == 0", "n and n % 2 == 0"),
    (" and t.stride(-1) == 1", ""),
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

    def plant(self, text: str) -> str:
        data = text.encode()
        return (data[: self.start] + self.after.encode() + data[self.end :]).decode()


def faults_in(text: str) -> list[Fault]:
    data = text.encode()
    starts = [0, *(match.end() for match in re.finditer(b"\n", data))]
    support_ends, found = text[: text.index(SUPPORT_ENDS)].count("\n"), []
    for old, new in LAUNCHER_FAULTS:
        if (at := data.find(old.encode())) >= 0:
            found.append(Fault("launcher", "", data[:at].count(b"\n") + 1, old, new, at, at + len(old)))
    for function in ast.walk(ast.parse(text)):
        if isinstance(function, ast.FunctionDef) and function.lineno > support_ends and _is_jit(function):
            for node in _nodes(function):
                span = starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset
                for kind, after in _variants(node):
                    found.append(Fault(kind, function.name, node.lineno, ast.unparse(node), f"({after})", *span))
    return [fault for fault in found if fault.after != f"({fault.before})"]


def _is_jit(function: ast.FunctionDef) -> bool:
    return any(ast.unparse(each).endswith(".jit") for each in function.decorator_list)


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


def _variants(node: ast.expr) -> Iterator[tuple[str, str]]:
    text = ast.unparse(node)
    if isinstance(node, ast.Call):
        yield from _call_variants(node, text)
    elif isinstance(node, ast.Subscript) and (match := re.fullmatch(r"(\w+_stride)\[(\d)\]", text)):
        yield "wrong stride", f"{match[1]}[{int(match[2]) - 1}]" if match[2] != "0" else "1"
    elif isinstance(node, ast.Compare) and type(node.ops[0]) in (ast.Lt, ast.LtE, ast.Gt, ast.GtE):
        other = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}[type(node.ops[0])]
        yield "off by one", ast.unparse(ast.Compare(node.left, [other()], node.comparators))
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub | ast.Div | ast.FloorDiv | ast.Mod | ast.RShift):
        yield "swapped operand", ast.unparse(ast.BinOp(node.right, node.op, node.left))


def _call_variants(node: ast.Call, text: str) -> Iterator[tuple[str, str]]:
    name, keywords = ast.unparse(node.func).rpartition(".")[2], {each.arg: each.value for each in node.keywords}
    if mask := keywords.get("mask"):
        yield "dropped mask", _call(node, mask=None, other=None)
        if isinstance(mask, ast.BinOp) and isinstance(mask.op, ast.BitAnd):
            yield from (("dropped mask", _call(node, mask=side)) for side in (mask.left, mask.right))
    if other := keywords.get("other"):
        yield "wrong padding", _call(node, other=ast.Constant(0.0 if re.search("inf|1", ast.unparse(other)) else 1.0))
    if name == "to" and isinstance(node.func, ast.Attribute):
        yield "lost cast", ast.unparse(node.func.value)
    elif name in ("arange", "program_id"):
        yield "off by one", f"{text} + 1"
    elif name in ("cdiv", "ceil_div"):
        yield "off by one", f"{text} - 1"
    elif name == "where":
        yield "swapped operand", _call(node, [node.args[0], node.args[2], node.args[1]])
    elif name in ("floor_div", "floor_mod", "python_div", "python_mod"):
        yield "swapped operand", _call(node, node.args[::-1])
    elif name == "debug_barrier":
        yield "lost barrier", "None"
