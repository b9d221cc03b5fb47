"""Calls a program's factories, and then the program, as its user would."""

import ast
import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import torch

from translate.core.failure import Failure
from translate.gate.case import Call, Case, DTypeInput, Invocation, map_arrays
from translate.gate.finders.factory import objects
from translate.gate.tensors import dtype_name

Native = Callable[[str], Any]  # a side's dtype of that name


class _Defined(BaseException):
    """Ends a factory early."""


def natively(module: ModuleType, arguments: dict[str, Any], native: Native) -> dict[str, Any]:
    """The arguments, with this side's own dtypes and objects."""

    def convert(_: str, value: Any) -> Any:
        if isinstance(value, objects.ObjectInput):
            return objects.make(module, value, natively(module, value.fields, native))
        if isinstance(value, objects.MemberInput):
            return getattr(objects.find_class(module, value.module, value.kind), value.name)
        return native(value.name) if isinstance(value, DTypeInput) else value

    return map_arrays(arguments, object, convert)


def outermost(module: ModuleType, name: str, constants: dict[str, int]) -> Any:
    """A function of the module. It is defined anew to see other constants, or to shed decorators that hide it."""
    made, file = getattr(module, name), str(module.__file__)
    if not (constants or _is_hidden(made, name)):
        return made
    scope, statements = vars(module) | constants, ast.parse(Path(file).read_bytes()).body
    definition: Any = [each for each in statements if getattr(each, "name", None) == name][-1]
    while True:
        exec(compile(ast.Module([definition], []), file, "exec", dont_inherit=True), scope)
        if not (definition.decorator_list and _is_hidden(scope[name], name)):
            return scope[name]
        del definition.decorator_list[0]


def _is_hidden(made: Any, name: str) -> bool:
    """Whether a decorator of the user's has put something in its place that is called in another way."""
    bare = inspect.unwrap(made)
    is_toolkits = type(bare).__module__.startswith(("tilelang", "tvm")) or hasattr(bare, "specs")
    return not (is_toolkits or inspect.isclass(bare) or (inspect.isfunction(bare) and bare.__code__.co_name == name))


def call_factory(module: ModuleType, factory: Any, call: Call, native: Native) -> Any:
    arguments = natively(module, call.arguments, native)
    if not call.inner:
        return factory(**arguments)
    factory, before = inspect.unwrap(factory), sys.gettrace()

    def watch(frame: FrameType, event: str, value: Any) -> Any:
        if frame.f_code is not factory.__code__:
            return None
        if call.inner in frame.f_locals:
            raise _Defined(frame.f_locals[call.inner])
        return watch

    sys.settrace(watch)
    try:
        factory(**arguments)
    except _Defined as defined:
        return defined.args[0]
    finally:
        sys.settrace(before)
    raise Failure("rejected", f"`{call.function}` does not define `{call.inner}` for these arguments")


def translated(module: ModuleType, program: Invocation) -> Callable[[dict[str, Any]], Any]:
    """A translation's program, as a function of a case's arguments. Its dtypes are names."""
    made = outermost(module, program.route[0], program.constants)
    for call in program.calls:
        made = call_factory(module, made, call, str)
    keywords = natively(module, program.keywords or {}, str)

    def run(arguments: dict[str, Any]) -> Any:
        given = {name: value for name, value in arguments.items() if name not in program.returns}
        return made(*given.values()) if program.keywords is None else made(**given, **keywords)

    return run


@contextlib.contextmanager
def _allocating(outputs: list[torch.Tensor]) -> Iterator[None]:
    """Has `torch.empty` hand out these, which are poisoned and guarded."""
    empty = torch.empty

    def allocate(*args: Any, **kwargs: Any) -> torch.Tensor:
        fresh = empty(*args, **kwargs)
        for position, each in enumerate(outputs):
            if (each.shape, dtype_name(each), each.device) == (fresh.shape, dtype_name(fresh), fresh.device):
                return outputs.pop(position).view(fresh.dtype)
        return fresh

    torch.empty = allocate
    try:
        yield
    finally:
        torch.empty = empty


def call_into(run: Callable[[dict[str, Any]], Any], case: Case, arguments: dict[str, Any]) -> None:
    """Calls a program, and leaves what it returns in those of the arguments that stand for that."""
    assert case.program
    outputs = [arguments[name] for name in case.program.returns]
    with _allocating(list(outputs)):
        result = run(arguments)
    returned = [result] if len(outputs) == 1 or isinstance(result, torch.Tensor) else list(result or ())
    found, expected = (", ".join(map(_shown, values)) or "nothing" for values in (returned, outputs))
    if found != expected:
        raise Failure("fault", f"it returns {found}, where the source returns {expected}")
    # They may be the outputs themselves, in another order.
    copies = [value.view(output.dtype).clone() for output, value in zip(outputs, returned, strict=True)]
    for output, value in zip(outputs, copies, strict=True):
        output.copy_(value)


def _shown(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"torch.{dtype_name(value)}{list(value.shape)}"
    return f"a {type(value).__name__}"
