"""Finds which of the examples' calls a variant serves, by making the checks that the output will make."""

import contextlib
import functools
import importlib
import inspect
import re
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import torch

from translate.compiler.frontends.torch import host
from translate.compiler.frontends.torch.job import Job
from translate.compiler.ir.module import MARK
from translate.core.resources import rules, support_text
from translate.workers.calls import Call


def served_by(job: Job, module: ModuleType, variant: host.Variant, calls: Mapping[int, Call]) -> list[int]:
    """The keys of those calls. The source's own code serves an empty batch."""
    if not calls:
        return []
    scope: dict[str, Any] = vars(module) | {"__support__": _piece}
    exec(re.sub(rf"{MARK}(\w+)(.*?){MARK}", r'__support__("\1")\2', host.check_function(job, variant)), scope)
    served = []
    for key, call in calls.items():
        call.restore()
        function = getattr(module, job.entry) if call.model is None else call.model.forward
        with contextlib.suppress(Exception), call.surroundings(), torch.set_grad_enabled(call.is_grad_enabled):
            bound = inspect.signature(function).bind(*call.arguments[0], **call.arguments[1])
            bound.apply_defaults()
            if not call.is_empty_batch():
                scope["check"](**{"self": call.model} | bound.arguments)
            served.append(key)
    return served


@functools.cache
def _support() -> dict[str, Any]:
    names: dict[str, Any] = {"__name__": "checks"}
    for module in rules("torch")["support"]:
        exec(compile(support_text(module), __file__, "exec"), names)
    return names


def _piece(name: str) -> Any:
    """Of the support code, or else a module."""
    return _support()[name] if name in _support() else importlib.import_module(name)
