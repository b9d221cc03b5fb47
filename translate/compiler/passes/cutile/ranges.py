"""Has the launcher find out whether boxes start inside their arrays, where the front end could not prove it.

A box that may not has to be gathered, which is slow beside a matrix product. Most depend only on block indices, loop
counters and sizes, so the launcher bounds them with interval arithmetic, and tells the kernel in a constant.
"""

from dataclasses import dataclass, fields, replace
from functools import partial, reduce
from typing import Any

from translate.compiler.analysis.dataflow import rewrite_with_facts
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static, walk
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.cutile.spans import FLAG, Spans
from translate.compiler.passes.flattening import is_strided
from translate.compiler.passes.reserved_names import rename_imported, rename_reserved


@dataclass(frozen=True)
class FlaggedView(ir.View):
    inside: ir.Expr = static.FALSE  # a constant that says that it misses along no axis


def avoid_reserved_names(program: ir.Program) -> ir.Program:
    """The launch function's tests call the block's indices `bid`."""
    return rename_reserved(rename_imported(program, "cutile"), ["bid"])


def check_ranges_at_launch(program: ir.Program) -> ir.Program:
    def change(function: ir.Function) -> ir.Function:
        if function.launch and function.launch.dot and any(map(_is_worth_a_flag, walk.walk(function.body))):
            return _Kernel(function).flagged(Spans.at_entry(program, function))
        return function

    return ir.Program(tuple(map(change, program.functions)))


def _is_worth_a_flag(node: ir.Node) -> bool:
    if not isinstance(node, ir.View) or is_strided(node.array):
        return False
    return bool(node.may_miss) and len(static.squeezed(node.shape)) > 1


def _both(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return ir.Op("logical_and", (a, b), FLAG)


class _Kernel:
    def __init__(self, kernel: ir.Function) -> None:
        self.kernel = kernel
        self.namer = Namer.of(kernel)
        self.flags: dict[str, ir.Name] = {}  # by array
        self.tests: dict[ir.Name, list[ir.Expr]] = {}  # the host code that decides each flag

    def flagged(self, entry: Spans) -> ir.Function:
        assert self.kernel.launch
        body = rewrite_with_facts(self.kernel.body, entry, self._statement)
        hints = tuple((flag.id, reduce(_both, dict.fromkeys(tests))) for flag, tests in self.tests.items())
        added = (ir.Parameter(flag, default=static.FALSE) for flag in self.tests)
        launch = replace(self.kernel.launch, hints=(*self.kernel.launch.hints, *hints))
        return replace(self.kernel, body=body, parameters=(*self.kernel.parameters, *added), launch=launch)

    def _statement(self, header: ir.Stmt, spans: Spans) -> ir.Stmt:
        return walk.rewrite(header, partial(self._with_flag, spans=spans))

    def _with_flag(self, node: Any, spans: Spans) -> Any:
        if not _is_worth_a_flag(node):
            return node
        tests = [spans.starts_inside(node, axis) for axis in sorted(node.may_miss)]
        if not all(tests):
            return node
        array = node.array.id
        if array not in self.flags:
            self.flags[array] = ir.Name(self.namer.fresh(f"{array}_inside"), FLAG)
        flag = self.flags[array]
        self.tests.setdefault(flag, []).extend(filter(None, tests))
        return FlaggedView(**{field.name: getattr(node, field.name) for field in fields(node)}, inside=flag)
