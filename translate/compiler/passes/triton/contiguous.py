"""Notes the accesses of a kernel's contiguous arrays, whose last index needs no stride."""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk


def mark_dense_rows(program: ir.Program) -> ir.Program:
    return walk.map_kernels(program, _mark)


def _mark(kernel: ir.Function) -> ir.Function:
    contiguous = {each.name.id for each in kernel.parameters if each.is_contiguous}

    def rule(node: Any) -> Any:
        # A slice has the strides of the array that it was cut from.
        if isinstance(node, ir.View | ir.Gather) and walk.roots(node.array) <= contiguous:
            return replace(node, has_dense_rows=True)
        return node

    return replace(kernel, body=walk.rewrite(kernel.body, rule)) if contiguous else kernel
