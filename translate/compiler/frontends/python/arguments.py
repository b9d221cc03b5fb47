"""Evaluates a call's arguments, and matches them with the callee's parameters."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import libcst as cst

from translate.compiler.frontends.errors import Unsupported


def evaluate(
    nodes: Iterable[cst.Arg],
    value: Callable[[cst.BaseExpression], Any],
    starred: Callable[[cst.BaseExpression], Iterable[Any]],
) -> tuple[list[Any], dict[str, Any]]:
    """The positional arguments and the keyword arguments, evaluated in the order given."""
    args: list[Any] = []
    keywords: dict[str, Any] = {}
    for node in nodes:
        if node.star == "**":
            raise Unsupported("a call with `**` cannot be translated")
        if node.keyword:
            keywords[node.keyword.value] = value(node.value)
        elif node.star:
            args.extend(starred(node.value))
        else:
            args.append(value(node.value))
    return args, keywords


def named_parameters(params: cst.Parameters) -> list[cst.Param]:
    """All but `*args` and `**kwargs`, in order."""
    return [*params.posonly_params, *params.params, *params.kwonly_params]


@dataclass(frozen=True)
class Binding:
    """The caller evaluates the defaults, and refuses what is missing or left over."""

    values: dict[str, Any]  # of the named parameters that the call gives
    extra_args: tuple[Any, ...]  # those past the positional parameters, which `*args` takes
    extra_keywords: set[str]  # that name no parameter, or one that is given by position


def bind(params: cst.Parameters, args: Sequence[Any], keywords: Mapping[str, Any]) -> Binding:
    names = [parameter.name.value for parameter in named_parameters(params)]
    positional = len(params.posonly_params) + len(params.params)
    by_position = args[:positional] if isinstance(params.star_arg, cst.Param) else args
    values = dict(zip(names, by_position, strict=False))
    by_keyword = {name: keywords[name] for name in names if name in keywords and name not in values}
    return Binding(values | by_keyword, tuple(args[positional:]), keywords.keys() - by_keyword.keys())


def mismatch(handler: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> str:
    """Why the function that reads a library call cannot take these arguments. Empty if it can."""
    try:
        inspect.signature(handler).bind(*args, **keywords)
    except TypeError as error:
        return str(error)
    return ""
