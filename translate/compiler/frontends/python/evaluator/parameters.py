"""A function's parameters, and the types that are left open for its callers to decide."""

from dataclasses import replace

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python import arguments, comments
from translate.compiler.frontends.python.evaluator import merging
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.frontends.python.source import descendants
from translate.compiler.ir import dtypes
from translate.compiler.ir import nodes as ir

OPEN_TUPLE = ir.Tuple((ir.Handle(),))  # of unknown length; `item_at` types its items


def declared_parameters(node: cst.FunctionDef | cst.Lambda) -> list[cst.Param]:
    if isinstance(node.params.star_arg, cst.Param) or node.params.star_kwarg:
        raise Unsupported("`*args` and `**kwargs` are not supported in device functions")
    return arguments.named_parameters(node.params)


def parameter_comments(node: cst.FunctionDef | cst.Lambda) -> dict[str, str]:
    """By name. A comment on a line of its own goes with the parameter after it."""
    result = {}
    above: list[str] = []
    declared = declared_parameters(node)
    for parameter in declared:
        texts = comments.within(parameter)
        below = comments.within(*(each for each in descendants(parameter) if isinstance(each, cst.EmptyLine)))
        below = [] if parameter is declared[-1] else below
        own = [*above, *texts[: len(texts) - len(below)]]
        result[parameter.name.value] = "  ".join(text for text in own if text != "#")
        above = below
    return result


def array_type(name: str, choices: tuple[str, ...], index_dtype: str) -> ir.Array:
    """The type of an array parameter that may have any of these dtypes."""
    plain = ir.Array(dtypes.INT32, frozenset({name}), index_dtype)
    return replace(plain, dtype=dtypes.symbol(ir.Name(name, plain), choices))


def initial_value(parameter: ir.Name) -> Value:
    return parameter if parameter.type == OPEN_TUPLE else merging.items_of(parameter)
