"""Finds the calls that examples make of a torch function or module, and the tensors that each call can reach."""

import contextlib
import functools
import inspect
import keyword
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import torch
from torch._subclasses.fake_tensor import (
    DataDependentOutputException,
    FakeTensor,
    FakeTensorMode,
    unset_fake_temporarily,
)
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from translate.core.failure import Failure, describe, line_in
from translate.workers import autocast, fake_cuda, holders, sandbox
from translate.workers.examples import evaluate
from translate.workers.snapshots import Snapshot

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Order = tuple[int, ...]  # a tensor's axes, from the outermost in memory. It is empty for the usual order.


def order_of(tensor: torch.Tensor) -> Order:
    """Such as that of `channels_last`. A tensor with gaps has none."""
    if tensor.layout != torch.strided or tensor.is_nested:
        return ()
    order = tuple(sorted(range(tensor.dim()), key=lambda axis: -tensor.stride(axis)))
    with torch._C.DisableTorchFunction():
        return order if not tensor.is_contiguous() and tensor.permute(order).is_contiguous() else ()


def has_gaps(tensor: torch.Tensor) -> bool:
    """Between rows that have none, as in a slice of a larger tensor."""
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_contiguous() or order_of(tensor):
        return False
    return tensor.stride(-1) == 1 and min(tensor.stride()) > 0


def is_depthwise(layer: Any) -> bool:
    """Whether it is one of torch's convolutions, with a group for each channel."""
    if type(layer) not in (torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Conv3d):
        return False
    return bool(layer.groups == layer.in_channels == layer.out_channels > 1)


@dataclass
class Call:
    arguments: Arguments
    model: torch.nn.Module | None = None
    made_with: Arguments = ((), {})  # the constructor's
    signature: inspect.Signature | None = None  # of another file's function, whose names the arguments go by
    is_grad_enabled: bool = False
    autocast: torch.dtype | None = None
    snapshot: Snapshot = field(default_factory=Snapshot)  # of the model
    result_orders: list[Order] = field(default_factory=list)  # of each tensor that it returned
    is_as_built: bool = True  # else its constructor would not give the model that the call met

    def restore(self) -> None:
        """Puts its model back as it was before the call. Later calls may have changed it, and so may this one."""
        self.snapshot.restore()

    @contextlib.contextmanager
    def surroundings(self) -> Iterator[None]:
        """For making it again on the CPU."""
        with autocast.as_on_gpu(), autocast.set_to(self.autocast):
            yield

    def is_empty_batch(self) -> bool:
        return any(not tensor.numel() for tensor in self.tensors()[:1])

    def tensors(self) -> list[torch.Tensor]:
        return [leaf for leaf in pytree.tree_leaves(self.arguments) if isinstance(leaf, torch.Tensor)]


def find(
    module: ModuleType, entry: str, examples: Sequence[str], is_real: bool = False, runs: bool = True
) -> tuple[list[Call], Failure | None]:
    """The calls, and what stopped the examples, if anything did. Unless `is_real`, tensors have no values.

    Unless it `runs`, the entry gives None, and what an example then fails to do with that is passed over.
    """
    search = functools.partial(_find, module, entry, examples, is_real, runs)
    return sandbox.with_users_rights(search) if examples else search()


def _find(
    module: ModuleType, entry: str, examples: Sequence[str], is_real: bool, runs: bool
) -> tuple[list[Call], Failure | None]:
    calls: list[Call] = []
    values = contextlib.nullcontext() if is_real else FakeTensorMode(allow_non_fake_inputs=True)
    try:
        with (
            _watching(module, entry, calls, is_real, runs),
            on_cpu(),
            autocast.as_on_gpu(),
            quick_recurrence(),
            values,
        ):
            for expression in examples or [default_example(module, entry)]:
                torch.manual_seed(zlib.crc32(expression.encode()))
                before = len(calls)
                try:
                    evaluate(module, expression, [])
                except (TypeError, AttributeError):
                    if runs or len(calls) == before:
                        raise
    except (Exception, SystemExit) as error:
        return calls, Failure("example", describe(error)[:600], line_in(error, module.__file__), type(error).__name__)
    return calls, None if calls else Failure("example", f"it never calls `{entry}`")


def default_example(module: ModuleType, entry: str) -> str:
    """The call of a file that has `get_inputs()`, as KernelBench's do."""
    if not isinstance(getattr(module, entry, None), type):
        return f"{entry}(*get_inputs())"
    arguments = "*get_init_inputs()" if hasattr(module, "get_init_inputs") else ""
    return f"{entry}({arguments})(*get_inputs())"


class _ToCpu(TorchFunctionMode):
    only_observes = True  # or else a translation would refuse to run under it

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") == "cuda":
            return args[0]
        return func(
            *map(fake_cuda.on_cpu, args), **{key: fake_cuda.on_cpu(each) for key, each in (kwargs or {}).items()}
        )


@contextlib.contextmanager
def on_cpu() -> Iterator[None]:
    """An example need not say where its tensors are, even on a machine with a GPU."""
    stream = patched(torch.cuda, "current_stream", lambda *_: fake_cuda.Stream())
    # `Module.to` swaps fake parameters, which torch refuses once a call has used them.
    swapping = patched(torch.utils, "swap_tensors", lambda old, new: setattr(old, "data", new.data))
    with _ToCpu(), stream, swapping, patched(torch.Tensor, "is_cuda", property(lambda _: True)):
        yield


@contextlib.contextmanager
def _watching(module: ModuleType, entry: str, calls: list[Call], copies: bool, runs: bool) -> Iterator[None]:
    """Adds the entry's calls to `calls`, except those that it makes of itself."""
    subject = getattr(module, entry)
    built: dict[int, tuple[Arguments, Snapshot]] = {}  # by the id of each model
    is_class = isinstance(subject, type)
    function, construct = (subject.forward, subject.__init__) if is_class else (subject, None)
    owner, name = (subject, "forward") if is_class else (module, entry)

    def constructing(model: Any, *args: Any, **kwargs: Any) -> None:
        assert construct
        try:
            construct(model, *args, **kwargs)
        except DataDependentOutputException:  # it needs values, though the example's large inputs need none
            with unset_fake_temporarily():
                construct(model, *args, **kwargs)
        built[id(model)] = (args, kwargs), Snapshot(model)

    @functools.wraps(function)
    def calling(*args: Any, **kwargs: Any) -> Any:
        arguments = (args[1:] if is_class else args), kwargs
        holders.look_into(arguments)
        # This also copies dicts, lists and objects, which the call may store into.
        arguments = pytree.tree_map_only(torch.Tensor, _copy if copies else lambda each: each, arguments)
        call = Call(arguments, is_grad_enabled=torch.is_grad_enabled(), autocast=autocast.setting())
        calls.append(call)
        if is_class:
            call.model, call.snapshot = args[0], Snapshot(args[0])
            call.made_with, when_built = built.get(id(call.model), (call.made_with, None))
            call.is_as_built = when_built is not None and when_built.is_like(call.snapshot)
        with patched(owner, name, function):
            result = function(*args, **kwargs) if runs else None
        call.result_orders = [order_of(each) for each in pytree.tree_leaves(result) if isinstance(each, torch.Tensor)]
        return result

    with contextlib.ExitStack() as undo:
        undo.enter_context(patched(owner, name, calling))
        if is_class:
            undo.enter_context(patched(subject, "__init__", constructing))
        yield


@contextlib.contextmanager
def quick_recurrence() -> Iterator[None]:
    """On tensors with no values, one step of a recurrent layer shows the shapes of all."""

    def shortened(run: Callable[..., Any]) -> Callable[..., Any]:
        def first_step(x: torch.Tensor, *rest: Any) -> Any:
            is_packed = not isinstance(rest[2], bool)  # there `has_biases` comes one place later
            if is_packed or not (x.is_meta or isinstance(x, FakeTensor)):
                return run(x, *rest)
            axis = int(rest[-1])  # `batch_first`
            output, *states = run(x.narrow(axis, 0, 1), *rest)
            return output.repeat_interleave(x.shape[axis], axis), *states

        return first_step

    with contextlib.ExitStack() as undo:
        for name in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
            undo.enter_context(patched(torch._VF, name, shortened(getattr(torch._VF, name))))
        yield


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    if has_gaps(tensor):
        return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor.detach())
    return tensor.detach().clone()


@contextlib.contextmanager
def patched(owner: Any, name: str, value: Any) -> Iterator[None]:
    was_own, old = name in vars(owner), vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if was_own:
            setattr(owner, name, old)
        else:
            delattr(owner, name)


@dataclass(frozen=True)
class Slot:
    """Where a model keeps a tensor."""

    path: str  # as `state_dict` spells it
    table: dict[str, Any]
    key: str
    code: str  # how a method of the model names it

    @property
    def tensor(self) -> torch.Tensor:
        return self.table[self.key]


def state_of(model: torch.nn.Module | None) -> list[Slot]:
    """Parameters, buffers and tensors that are plain attributes."""
    return [
        Slot(f"{prefix}.{key}".lstrip("."), table, key, _member(_code_of(model, prefix), part, key))
        for prefix, part in (model.named_modules() if model is not None else ())
        for table in (part._parameters, part._buffers, vars(part))
        for key, value in table.items()
        if isinstance(value, torch.Tensor)
    ]


def _code_of(model: Any, path: str) -> str:
    code = "self"
    for name in path.split(".") if path else ():
        code, model = _member(code, model, name), model._modules[name]
    return code


def _member(code: str, owner: torch.nn.Module, name: str) -> str:
    if name.isidentifier() and not keyword.iskeyword(name):
        return f"{code}.{name}"
    is_list = type(owner) in (torch.nn.Sequential, torch.nn.ModuleList) and name.isdigit()
    is_numbered = is_list and list(owner._modules)[int(name) :][:1] == [name]
    return f"{code}[{name}]" if is_numbered else f"getattr({code}, {name!r})"
