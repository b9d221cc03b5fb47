"""Notes each call of torch's functions, and what the user's code asks of a tensor besides its sizes and dtype."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from translate.compiler.frontends.torch.tracing.leading_axes import LeadingAxes
from translate.compiler.frontends.torch.tracing.numbers import Numbers
from translate.compiler.frontends.torch.tracing.recorder import Recorder
from translate.compiler.frontends.torch.tracing.steps import Ref, TorchCall
from translate.workers import fake_cuda

# A trace is tried with the other answer too, and if that changes nothing, nothing is checked.
_QUESTIONS = ("is_contiguous", "requires_grad")
_UNKNOWABLE = (
    *("data_ptr", "storage_offset", "untyped_storage", "storage", "is_set_to", "is_inference", "_version", "_base"),
    *("_is_view", "grad", "grad_fn", "is_leaf", "tolist", "numpy", "__array__"),
)
_GPU = torch.device("cuda", 0)
_CHANGES_AUTOGRAD = ("requires_grad_", "detach_", "register_hook", "retain_grad", "register_post_accumulate_grad_hook")


def device_property() -> property:
    """Tells the user's code that a fake tensor is on a GPU, as the kernels' will be. For torch it stays on the CPU."""
    actual = FakeTensor.device.fget

    def device(tensor: FakeTensor) -> torch.device:
        is_torch = sys._getframe(1).f_globals.get("__name__", "").startswith(("torch.", "translate."))
        return actual(tensor) if is_torch else _GPU

    return property(device)


def _name(function: Any) -> str:
    """A property goes by its own name."""
    name = getattr(function, "__name__", "")
    if name not in ("__get__", "__set__"):
        return name
    descriptor = function.__self__
    return getattr(descriptor, "fget", descriptor).__name__


def _plain(argument: Any) -> Any:
    """A flag such as `length > 1` is tested here, where that counts as the user's own question."""
    return bool(argument) if isinstance(argument, torch.SymBool) else fake_cuda.on_cpu(argument)


class TensorCalls(TorchFunctionMode):
    def __init__(
        self, recorder: Recorder, numbers: Numbers, refuse: Callable[[str], None], contradicted: int | None
    ) -> None:
        """`contradicted` is the number of a question that is to get the other answer."""
        super().__init__()
        self.inputs: set[int] = set()  # by id
        self.used: set[int] = set()  # the ids of the tensors that any function was given
        self.calls: list[TorchCall] = []
        self.functions: dict[Any, None] = {}
        self.questions: list[tuple[str, torch.Tensor, bool]] = []  # each with its answer
        self.reads_strides = False
        self.packed: set[Ref] = set()
        self._recorder, self._refuse, self._contradicted = recorder, refuse, contradicted
        self.leading = LeadingAxes()
        self._numbers = numbers

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.device or _name(func).lstrip("_").startswith("sym_"):  # these take no tensor
            return func(*args, **kwargs or {})
        name = _name(func)
        args, kwargs = self._numbers.for_function(name, args, kwargs or {})
        args = tuple(map(_plain, args))
        kwargs = {key: _plain(each) for key, each in kwargs.items()}
        leaves = pytree.tree_leaves((args, kwargs))
        tensors = [each for each in leaves if isinstance(each, torch.Tensor)]
        self.used.update(map(id, tensors))
        self._refuse_effects(func, name, tensors)
        given, start = self._refs(tensors), len(self._recorder.steps)
        result = func(*args, **kwargs) if _may_run_users_code(func, leaves) else _unwatched(func, args, kwargs)
        if name == "cpu":  # of a tensor on a GPU it is a copy
            result = result.clone()
        if name == "to" and "memory_format" in kwargs and result.dtype == args[0].dtype:
            name = "contiguous"
        if name == "contiguous" and result is args[0]:  # another call may copy, so the two are kept apart
            result = torch.ops.aten.alias(result)
            self.packed.add(self._recorder.ref(result))
        if steps := range(start, len(self._recorder.steps)):
            names_dtype = any(isinstance(each, torch.dtype) for each in leaves)
            results = self._refs(pytree.tree_leaves(result))
            is_method = getattr(torch.Tensor, name, None) is func
            self.calls.append(TorchCall(name, given, results, steps, _is_differentiated(), names_dtype, is_method))
        self.functions[func] = None
        self.leading.note(name, args, kwargs, result)
        return result if not tensors or _is_called_by_torch() else self._answer(name, tensors[0], result)

    def _refs(self, values: list[Any]) -> list[Ref]:
        return [self._recorder.ref(each) for each in values if self._recorder.knows(each)]

    def _refuse_effects(self, func: Any, name: str, tensors: list[torch.Tensor]) -> None:
        is_input = bool(tensors) and id(tensors[0]) in self.inputs
        is_assignment = getattr(func, "__name__", "") == "__set__"
        if name == "backward":
            self._refuse("this runs a backward pass, whose gradients the kernels would not store")
        elif is_assignment and (is_input or name != "requires_grad"):
            self._refuse(f"this assigns a tensor's `{name}`; kernels can only change its elements in place")
        elif is_input and name in _CHANGES_AUTOGRAD:
            self._refuse(f"`{name}` changes an input, and kernels can only change its elements")

    def _answer(self, name: str, tensor: torch.Tensor, result: Any) -> Any:
        if name in _QUESTIONS and isinstance(result, bool):
            self.questions.append((name, tensor, result))
            return not result if len(self.questions) - 1 == self._contradicted else result
        if name in _UNKNOWABLE:
            self._refuse(f"this reads a tensor's `{name}`, which may be different on each call")
        self.reads_strides |= name in ("stride", "dim_order")
        return False if name == "is_cpu" else result


def _may_run_users_code(function: Any, arguments: list[Any]) -> bool:
    scope = getattr(function, "__globals__", vars(torch))
    is_torch = scope.get("__name__", "").partition(".")[0] == "torch"
    return not is_torch or _name(function) in ("grad", "backward") or any(map(callable, arguments))


def _unwatched(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Python runs torch's own code several times as fast with no trace function."""
    watching = sys.gettrace()
    sys.settrace(None)
    try:
        return function(*args, **kwargs)
    finally:
        sys.settrace(watching)


def _is_called_by_torch() -> bool:
    frame = sys._getframe(2)
    # A method that is written in Python comes here by way of these.
    while frame.f_back and frame.f_globals.get("__name__") in ("torch.overrides", "torch._tensor"):
        frame = frame.f_back
    return frame.f_globals.get("__name__", "").startswith(("torch.", "translate.workers."))


def _is_differentiated() -> bool:
    # An `autograd.Function` turns off both kinds of gradient while it runs, and has one all the same.
    is_in_function = not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
    return torch.is_grad_enabled() or is_in_function
