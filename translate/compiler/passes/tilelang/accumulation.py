"""Has a product add to the total that it is meant for, which saves an accumulator of its own.

The front end does so where their dtypes and shapes are spelled alike. Here a product may also be of integers, if its
caller passes those: `gemm` then sums them apart.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.tilelang.pointers import is_given_pointers


def accumulate_products(program: ir.Program) -> ir.Program:
    def change(kernel: ir.Function) -> ir.Function:
        return replace(kernel, body=walk.rewrite(kernel.body, _rule)) if is_given_pointers(kernel) else kernel

    return walk.map_kernels(program, change)


def _rule(node: Any) -> Any:
    match node:
        case ir.Op("add", (a, b)):
            return _accumulated(a, b) or _accumulated(b, a) or node
    return node


def _accumulated(total: ir.Expr, product: ir.Expr) -> ir.Expr | None:
    match product:
        case ir.Op("dot", (a, b, ir.Op("full", (_, static.ZERO, _)))):
            is_single = dtypes.always(dtypes.of(total), "float32") and dtypes.may_be(dtypes.of(product), "float32")
            is_alike = static.same_shape(build.shape_of(total), build.shape_of(product))
            if is_single and is_alike and dtypes.always(dtypes.of(product), "float32", "int32"):
                return replace(product, args=(a, b, total), type=total.type)
    return None
