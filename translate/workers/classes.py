"""Describes an importable module class, so that a subclass can be written for it."""

import ast
import importlib
import inspect
import sys
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import torch

from translate.core.failure import Failure, describe


@dataclass(frozen=True)
class Forward:
    parameters: list[str]  # as its definition has them, with no annotations
    arguments: list[str]  # which hand them all on
    names: list[str]  # those of the wanted ones that its module has


def forward_of(folder: str, module_name: str, class_name: str, wanted: Collection[str]) -> Forward:
    """`folder` is searched for the module too."""
    sys.path.insert(0, folder)
    try:
        module = importlib.import_module(module_name)
        kind: Any = getattr(module, class_name)
    except (Exception, SystemExit) as error:
        raise Failure("T004", f"{module_name}:{class_name} cannot be imported: {describe(error)}") from None
    if torch.nn.Module not in getattr(kind, "__mro__", ()):
        raise Failure("T004", f"{module_name}:{class_name} is no subclass of torch.nn.Module")
    _, *given = inspect.signature(kind.forward).parameters.values()
    parameters: list[str] = []
    arguments = []
    for each in given:
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")  # type: ignore[call-overload]
        if each.kind == each.KEYWORD_ONLY and not any(text.startswith("*") for text in parameters):
            parameters.append("*")
        parameters.append(stars + each.name + _default(each, class_name))
        arguments.append(f"{each.name}={each.name}" if each.kind == each.KEYWORD_ONLY else stars + each.name)
    return Forward(parameters, arguments, sorted(name for name in wanted if name in vars(module)))


def _default(parameter: inspect.Parameter, class_name: str) -> str:
    if parameter.default is parameter.empty:
        return ""
    try:
        if type(ast.literal_eval(repr(parameter.default))) is type(parameter.default):
            return f"={parameter.default!r}"
    except (SyntaxError, ValueError):
        pass
    return f'=inspect.signature(original.{class_name}.forward).parameters["{parameter.name}"].default'
