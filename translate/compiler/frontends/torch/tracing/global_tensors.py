"""Finds the file's variables that hold tensors. Those are inputs, so they are replaced before the call runs."""

import dis
import inspect
from types import CodeType, ModuleType
from typing import Any

import torch
from torch.utils import _pytree as pytree


def global_tensors(module: ModuleType, function: Any, model: torch.nn.Module | None) -> dict[str, Any]:
    """Those that the call's code names."""
    kinds = [kind for part in (model.modules() if model is not None else ()) for kind in type(part).__mro__]
    methods = (each for kind in dict.fromkeys(kinds) for name, each in vars(kind).items() if name != "__init__")
    pending = [function, *methods]
    seen, variables = set[CodeType](), dict[str, Any]()
    while pending:
        unwrapped = inspect.unwrap(pending.pop())
        code = getattr(unwrapped, "__code__", unwrapped)
        if isinstance(code, CodeType) and code.co_filename == module.__file__ and code not in seen:
            seen.add(code)
            names = (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
            values = {name: vars(module)[name] for name in names if name in vars(module)}
            pending += [*code.co_consts, *filter(inspect.isfunction, values.values())]
            variables |= {name: each for name, each in values.items() if _holds_tensor(each)}
    return variables


def _holds_tensor(value: Any) -> bool:
    return any(isinstance(each, torch.Tensor) for each in pytree.tree_leaves(value))
