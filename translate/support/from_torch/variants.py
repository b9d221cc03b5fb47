"""Picks the kernels that serve a call. Where none do, the source's own code runs."""

import ast
import os
import re
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch

from translate.support.from_torch.checks import Unsupported
from translate.support.from_torch.fingerprints import definition
from translate.support.shared.tracing import at_trace_time

HAVE_WARNED: set[str] = set()


class FallbackWarning(UserWarning):
    """A call ran in torch, since the kernels were not made for it."""


def choose_variant(checks: Sequence[Callable[..., None]], *arguments: Any) -> Any:
    """The first of the checks that the call passes, or None."""
    for check in checks:
        try:
            check(*arguments)
        except Exception:  # a check changes nothing, so whatever stops it only rules its variant out
            continue
        return check
    tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
    is_empty_batch = len(tensors) > 0 and not tensors[0].is_nested and tensors[0].numel() == 0
    if not is_empty_batch and has_to_report(checks[0].__name__):
        report_fallback(checks[0].__name__, "; ".join([objection(check, arguments) for check in checks]))
    return None


def objection(check: Callable[..., None], arguments: Sequence[Any]) -> str:
    """Why the call does not pass the check, or nothing if it does."""
    try:
        check(*arguments)
    except Exception as error:
        if torch.compiler.is_dynamo_compiling():
            return error.args[0] if isinstance(error, Unsupported) else "a check failed"
        return cause_of(error)
    return ""


def cause_of(error: Exception) -> str:
    """With the text of what was checked, and the values of the numbers in that."""
    problem = str(error) if isinstance(error, Unsupported) else f"`{{}}` fails with {error!r}"
    frame, line = list(traceback.walk_tb(error.__traceback__))[1]  # the check's own
    function = definition(frame.f_code)
    statement = next((each for each in function.body if each.lineno == line), None) if function else None
    given = getattr(getattr(statement, "value", None), "args", None)
    if not given or "{}" not in problem:
        return problem.replace("{}", "a setting", 1)
    names = dict.fromkeys(node.id for node in ast.walk(given[0]) if isinstance(node, ast.Name))
    numbers = [f"{name} = {frame.f_locals[name]}" for name in names if type(frame.f_locals.get(name)) in (int, float)]
    is_condition = numbers and not isinstance(given[0], ast.Name)
    values = f", and here {', '.join(numbers)}" if is_condition else ""
    return problem.replace("{}", full_path(given[0], function), 1) + values


def full_path(checked: ast.expr, check: Any) -> str:
    """With the paths of the layers that the check has named."""
    named = [node for node in ast.walk(check) if isinstance(node, ast.NamedExpr)]
    text = ast.unparse(checked.value if isinstance(checked, ast.NamedExpr) else checked)
    for node in reversed(named):
        text = re.sub(rf"(?<![\w.]){node.target.id}\b", ast.unparse(node.value), text)
    return text


def is_strict() -> bool:
    return os.environ.get("TILE_TRANSLATE_STRICT", "0") not in ("", "0")


@at_trace_time
def has_to_report(name: str) -> bool:
    return name not in HAVE_WARNED or is_strict()


@at_trace_time
def report_fallback(name: str, causes: str) -> bool:
    causes = causes.replace("{}", "an input or a setting")
    advice = "To support this call, translate the source again with it as one more --example."
    if is_strict():
        raise Unsupported(f"{causes}. {advice}")
    HAVE_WARNED.add(name)
    warnings.warn(f"the kernels do not serve this call, so torch runs it: {causes}. {advice}", FallbackWarning, 3)
    return True
