"""Checks that neither autocast nor a mode would change the ops that the kernels stand for."""

import ast
import functools
import inspect
import re
import types
from typing import Any

import torch

from translate.support.from_torch.checks import Unsupported
from translate.support.from_torch.fingerprints import definition
from translate.support.shared.tracing import at_trace_time


@at_trace_time
def is_autocast_harmless(*harmless: torch.dtype) -> bool:
    """Dynamo guards the state of autocast in every graph."""
    for device in ("cuda", "cpu"):  # the CPU is where Triton's interpreter runs
        if torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) not in harmless:
            return False
    return True


def expect_autocast(*harmless: torch.dtype) -> None:
    """Autocast has to be off, or set to a dtype that leaves every op as it is."""
    if not is_autocast_harmless(*harmless):
        raise Unsupported("autocast would change the dtypes that the kernels were made for")


@at_trace_time
def is_autocast_to(dtype: torch.dtype) -> bool:
    return torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda") == dtype


def expect_autocast_to(dtype: torch.dtype) -> None:
    if not is_autocast_to(dtype):
        raise Unsupported(f"the kernels were made for autocast to {dtype}")


def expect_no_modes() -> None:
    """The kernels run none of the source's ops, so a mode cannot change them."""
    if torch._C._len_torch_function_stack():
        for mode in torch.overrides._get_current_function_mode_stack():
            expect_observer(mode, "__torch_function__")
    # Dynamo compiles nothing under a dispatch mode that is not torch's own.
    if not torch.compiler.is_dynamo_compiling() and torch._C._len_torch_dispatch_stack():
        for mode in torch.utils._python_dispatch._get_current_dispatch_mode_stack():
            expect_observer(mode, "__torch_dispatch__")


def expect_observer(mode: Any, handler: str) -> None:
    if not (getattr(mode, "only_observes", False) or is_observer(type(mode), handler)):
        raise Unsupported(
            f"{type(mode).__name__} may change torch's ops, which the kernels do not run "
            "(if it changes none, set its `only_observes` to True)"
        )


@at_trace_time
def is_observer(kind: type, handler: str) -> bool:
    return kind.__module__.startswith("torch.") or passes_ops_on(inspect.unwrap(getattr(kind, handler)).__code__)


@functools.lru_cache(maxsize=64)
def passes_ops_on(code: types.CodeType) -> bool:
    """Whether a mode's handler just returns the op's own result for the arguments that it was given."""
    handler = definition(code)
    if handler is None:
        return False
    op, _, args, kwargs = code.co_varnames[1:5]
    or_empty = kwargs + " or {}"
    results = {f"{op}(*{args}, **{kwargs})", f"{op}(*{args}, **{or_empty})"}
    assignments = [node for node in ast.walk(handler) if isinstance(node, ast.Assign)]
    harmless = {each.targets[0] for each in assignments if ast.unparse(each) == f"{kwargs} = {or_empty}"}
    for each in assignments:
        if ast.unparse(each.value) in results and isinstance(each.targets[0], ast.Name):
            harmless.add(each.targets[0])
            results.add(each.targets[0].id)
    for node in ast.walk(handler):
        if isinstance(node, ast.Return) and ast.unparse(node).removeprefix("return ") not in results:
            return False
        is_target = isinstance(getattr(node, "ctx", None), ast.Store) and node not in harmless
        is_in_place = isinstance(node, ast.Attribute) and re.search("[a-z]_$", node.attr)
        if (is_target or is_in_place) and re.split(r"\W", ast.unparse(node))[0] in (op, args, kwargs, *results):
            return False
    return True
