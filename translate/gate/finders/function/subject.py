"""One side's function or module: it makes the examples' calls again at other sizes, and gathers what they give."""

import contextlib
import copy
import inspect
import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from translate.core.failure import Failure, describe, line_in
from translate.gate.case import Array, DTypeInput, Scalar, Sizing
from translate.gate.finders.function.records import LAYER_OUTPUT, Place
from translate.gate.finders.function.scalars import OF_THE_MODULE, scalars_in, with_scalars
from translate.gate.finders.function.values import narrowed
from translate.gate.samples import CallOutline, TensorName
from translate.gate.tensors import copy_of
from translate.workers import autocast, calls, loading
from translate.workers.snapshots import Snapshot

Tensors = dict[str, torch.Tensor]
Maker = Callable[[str, tuple[int, ...], torch.Tensor], torch.Tensor]  # from a name, a shape and the example's tensor
_LARGEST_FLAG = 8  # an integer up to this is more likely an axis or a flag than a size
_WithState = tuple[Any, list[tuple[calls.Slot, torch.Tensor]]]  # a function or module, and what its constructor made


class _Uninitialised(TorchFunctionMode):
    """Layers leave their weights unfilled, which is quick. The rest of a constructor may need its values."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.init.kaiming_uniform_:
            return kwargs["tensor"]
        return func(*args, **kwargs or {})


class _BlankWeights(TorchFunctionMode):
    """Layers make their weights with `torch.empty`."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_empty = getattr(func, "__name__", "") == "empty"
        return func(*args, **(kwargs or {}) | ({"device": "meta"} if is_empty else {}))


def _is_learned(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, torch.nn.Parameter) and tensor.is_floating_point()


def arrays_of(found: Tensors) -> dict[str, Array]:
    return {name: copy_of(each) for name, each in found.items()}


def _with_integers(value: Any, change: Callable[[int], int]) -> Any:
    """A copy with each integer over 1 changed, also inside a configuration object."""

    def leaf(each: Any) -> Any:
        if hasattr(each, "__dict__") and not (callable(each) or isinstance(each, torch.Tensor)):
            fields = _with_integers({key: field for key, field in vars(each).items() if key[:1] != "_"}, change)
            each = copy.copy(each)
            vars(each).update(fields)
        return change(each) if type(each) is int and each > 1 else each

    return pytree.tree_map(leaf, value)


def _changed_sizes(tensors: list[torch.Tensor], shapes: dict[int, tuple[int, ...]]) -> dict[int, int]:
    """What each size and each count of elements becomes, given the new shapes by id. The first tensor wins."""
    sizes = {}
    for tensor in reversed(tensors):
        shape = shapes[id(tensor)]
        for old, new in zip((tensor.numel(), *tensor.shape), (math.prod(shape), *shape), strict=True):
            if old > _LARGEST_FLAG:
                sizes[old] = new
    return sizes


@dataclass
class Instance:
    """A call that is ready to be made."""

    function: Any
    arguments: calls.Arguments
    tensors: Tensors  # its arguments, and then its state
    learned: list[str]  # those that have a gradient
    is_grad_enabled: bool = False  # in the example; the function may ask
    autocast: torch.dtype | None = None

    def results(self, incoming: Maker | None = None) -> Tensors:
        """The outputs, what became of the inputs, and with `incoming`, the gradients."""
        for name in self.learned:
            self.tensors[name].requires_grad_(incoming is not None)
        has_containers = not all(map(pytree.tree_is_leaf, _flat(self.arguments)))
        # The call may store into them, so it gets copies.
        arguments = pytree.tree_map(lambda each: each, self.arguments) if has_containers else self.arguments
        model = self.function if isinstance(self.function, torch.nn.Module) else None
        before, snapshot = _state_by_name(model), Snapshot(model)
        is_on_gpu = any(each.device.type == "cuda" for each in self.tensors.values())
        with (
            torch.set_grad_enabled(incoming is not None or self.is_grad_enabled),
            contextlib.nullcontext() if is_on_gpu else autocast.as_on_gpu(),
            autocast.set_to(self.autocast),
        ):
            result = self.function(*arguments[0], **arguments[1])
        leaves = {f"the result{pytree.keystr(path)}": leaf for path, leaf in pytree.tree_leaves_with_path(result)}
        if has_containers:
            leaves |= self._stored(arguments)
        after = _state_by_name(model)
        leaves |= {
            f"what is stored in self.{name}": each for name, each in after.items() if before.get(name) is not each
        }
        snapshot.restore()
        found = {name: leaf for name, leaf in leaves.items() if isinstance(leaf, torch.Tensor)}
        if incoming:
            outputs = {name: each for name, each in found.items() if each.requires_grad}
            given = [incoming(f"the gradient of {name}", tuple(each.shape), each) for name, each in outputs.items()]
            gradients = torch.autograd.grad(
                [*outputs.values()], [self.tensors[n] for n in self.learned], given, allow_unused=True
            )
            found |= {
                f"the gradient of {name}": each
                for name, each in zip(self.learned, gradients, strict=True)
                if each is not None
            }
        return found | self.tensors

    def _stored(self, after: calls.Arguments) -> dict[str, Any]:
        """What a call has put into its arguments."""
        before = dict(pytree.tree_leaves_with_path(_flat(self.arguments)))
        return {
            f"what is stored in the arguments{pytree.keystr(path)}": leaf
            for path, leaf in pytree.tree_leaves_with_path(_flat(after))
            if before.get(path) is not leaf
        }


def _as_complex(parts: torch.Tensor) -> torch.Tensor:
    return torch.view_as_complex(parts.clone(memory_format=torch.contiguous_format))


def _regroup(model: torch.nn.Module, state: list[tuple[calls.Slot, torch.Tensor]]) -> None:
    """A depthwise convolution has as many groups as its narrowed weight has channels."""
    weights = {id(slot.table): tensor for slot, tensor in state if slot.key == "weight"}
    for layer in filter(calls.is_depthwise, model.modules()):
        if id(layer._parameters) in weights:
            layer.groups = len(weights[id(layer._parameters)])


def _state_by_name(model: torch.nn.Module | None) -> Tensors:
    return {slot.path: slot.tensor for slot in calls.state_of(model)}


def _flat(arguments: calls.Arguments) -> list[Any]:
    return [*arguments[0], *arguments[1].values()]


def _by_name(arguments: calls.Arguments) -> dict[str, Any]:
    """A constructor's. Two files may name their parameters differently, so a position stays one."""
    return {f"argument {position}": each for position, each in enumerate(arguments[0], 1)} | arguments[1]


def _outputs_of_layers(model: torch.nn.Module) -> Tensors:
    """It is filled as the model runs."""
    found: Tensors = {}

    def note(layer: torch.nn.Module, arguments: Any, output: Any) -> None:
        if isinstance(output, torch.Tensor):
            found[f"{LAYER_OUTPUT} {len(found)}"] = output

    for layer in model.modules():
        layer.register_forward_hook(note)
    return found


class Subject:
    def __init__(self, file: loading.Subject, follows_sizes: bool = False) -> None:
        """With `follows_sizes`, an integer argument that equals a tensor's size changes with it."""
        self.file, self.entry, self._follows_sizes = file, file.kernels[0], follows_sizes
        self.calls: list[calls.Call] = []
        self._narrowed: dict[Hashable, _WithState] = {}
        self._keeps_grad_mode = False  # only calls that both sides found for themselves have it
        try:
            self.module = loading.load(file, True, 0)
        except (Exception, SystemExit) as error:
            raise Failure("load", describe(error), line_in(error, file.path)) from None

    def find_calls(self, examples: tuple[str, ...]) -> None:
        self.calls, failure = calls.find(self.module, self.entry, examples, runs=bool(examples))
        needs_values = failure and examples and (not self.calls or failure.raised.startswith("DataDependent"))
        if needs_values or not all(call.is_as_built for call in self.calls):
            self.calls, failure = calls.find(self.module, self.entry, examples, is_real=True)
        if failure:
            raise failure
        self.calls = [call if call.is_as_built else replace(call, made_with=((), {})) for call in self.calls]
        self._keeps_grad_mode = True

    def portable_calls(self) -> list[tuple[Any, ...]]:
        """What another file needs to make the same calls. Floats lose their values."""

        def bare(tensor: torch.Tensor) -> torch.Tensor:
            if type(tensor) is torch.Tensor and not tensor.is_floating_point():
                return tensor
            return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")

        found = []
        for call in self.calls:
            call.restore()
            function = getattr(self.module, self.entry) if call.model is None else call.model.forward
            parameters = inspect.signature(function).parameters.values()
            plain = [
                each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else None)
                for each in parameters
            ]
            modes = call.model and {name: part.training for name, part in call.model.named_modules()}
            dtypes = {slot.path: slot.tensor.dtype for slot in calls.state_of(call.model)}
            arguments = pytree.tree_map_only(torch.Tensor, bare, call.arguments)
            found.append((arguments, inspect.Signature(plain), call.made_with, modes, dtypes, call.autocast))
        return found

    def adopt_calls(self, portable: list[tuple[Any, ...]]) -> None:
        self.calls = []
        for arguments, signature, made_with, modes, dtypes, narrow in portable:
            model = None
            if modes:
                with torch.device("meta"):
                    model = getattr(self.module, self.entry)(*made_with[0], **made_with[1])
                for name, part in model.named_modules():
                    part.training = modes.get(name, modes[""])
                for slot in calls.state_of(model):
                    slot.tensor.data = slot.tensor.to(dtypes.get(slot.path))
            self.calls.append(calls.Call(arguments, model, made_with, signature, autocast=narrow))

    def numbers(self, call: int) -> list[tuple[int, Place]]:
        """A call's constructor's integers, and then its tensors' sizes: the order of a `Sizing`."""
        found: list[tuple[int, Place]] = []

        def note(n: int) -> int:
            found.append((n, Place()))
            return n

        _with_integers(self.calls[call].made_with, note)
        names = self._argument_names(self.calls[call])
        for n, tensor in enumerate(self.calls[call].tensors()):
            found += [(size, Place(n, axis, tensor.dim(), names[id(tensor)])) for axis, size in enumerate(tensor.shape)]
        return found

    def _bound(self, call: calls.Call) -> inspect.BoundArguments:
        function = getattr(self.module, self.entry) if call.model is None else call.model.forward
        return (call.signature or inspect.signature(function)).bind(*call.arguments[0], **call.arguments[1])

    def _argument_names(self, call: calls.Call) -> dict[int, str]:
        """By id."""
        return {
            id(leaf): name + pytree.keystr(path)
            for name, value in self._bound(call).arguments.items()
            for path, leaf in pytree.tree_leaves_with_path(value)
        }

    def scalars(self, number: int) -> dict[str, Scalar]:
        """A call's numbers and flags, but for those that change with its sizes or are one of its strides."""
        call = self.calls[number]
        sizes = {n for each in call.tensors() for n in (*each.shape, *each.stride(), each.numel()) if n > _LARGEST_FLAG}
        given = scalars_in(self._bound(call).arguments)
        found = {name: each for name, each in given.items() if type(each) is not int or each not in sizes}
        built_with = scalars_in(_by_name(call.made_with), OF_THE_MODULE)
        return found | {name: each for name, each in built_with.items() if type(each) is not int or each <= 1}

    def named_sizes(self, sizing: Sizing) -> tuple[list[str], dict[str, Any]]:
        """The entry's parameters; and the shapes and integers among its arguments and its constructor's."""
        call, numbers = self.calls[sizing.call], iter(sizing.numbers)
        args, kwargs = _with_integers(call.made_with, lambda _: next(numbers))
        found: dict[str, Any] = {}
        if call.model is not None and call.is_as_built:
            built_with = inspect.signature(type(call.model)).bind(*args, **kwargs).arguments
            found |= {name: each for name, each in scalars_in(built_with).items() if type(each) is int}
        shapes = {id(each): tuple(next(numbers) for _ in each.shape) for each in call.tensors()}
        sizes = _changed_sizes(call.tensors(), shapes) if self._follows_sizes else {}
        arguments = self._bound(call).arguments
        for name, each in arguments.items():
            if isinstance(each, torch.Tensor):
                found[f"{name}.shape"] = shapes[id(each)]
            elif type(each) is int:
                found[name] = sizes.get(each, each)
        return list(arguments), found

    def instance(
        self,
        sizing: Sizing,
        make: Maker,
        keep: Callable[[str, torch.Tensor], torch.Tensor],
        scalars: Iterable[tuple[str, Scalar]] = (),
        has_values: bool = True,
    ) -> Instance:
        """`keep` is given each tensor of the state as the constructor made it."""
        call, numbers, changes = self.calls[sizing.call], iter(sizing.numbers), dict(scalars)
        call.restore()
        made_with = _with_integers(call.made_with, lambda _: next(numbers))
        function, state = self._function(sizing, made_with, changes, has_values)
        bound = self._bound(call)
        shapes = {id(each): tuple(next(numbers) for _ in each.shape) for each in call.tensors()}
        sizes = _changed_sizes(call.tensors(), shapes) if self._follows_sizes else {}
        tensors: Tensors = {}
        pairs = set()  # the names of complex tensors, for which `tensors` has their parts
        for name, value in bound.arguments.items():

            def leaf(path: Any, each: Any, name: str = name) -> Any:
                name += pytree.keystr(path)
                if isinstance(each, torch.Tensor) and each.is_complex():
                    pairs.add(name)
                    tensors[name] = make(name, (*shapes[id(each)], 2), torch.view_as_real(each))
                    return _as_complex(tensors[name])
                if isinstance(each, torch.Tensor):
                    return tensors.setdefault(name, make(name, shapes[id(each)], each))
                return sizes.get(each, each) if type(each) is int else each

            bound.arguments[name] = pytree.tree_map_with_path(leaf, value)
        bound.arguments.update(with_scalars(bound.arguments, changes))
        learned = [name for name, each in tensors.items() if each.is_floating_point() and name not in pairs]
        for (slot, made), like in zip(state, calls.state_of(call.model), strict=True):
            name = f"self.{slot.path}"
            if _is_learned(like.tensor):
                learned.append(name)
            tensors[name] = keep(name, torch.view_as_real(made) if made.is_complex() else made)
            slot.table[slot.key] = _as_complex(tensors[name]) if made.is_complex() else tensors[name]
        is_grad_enabled = self._keeps_grad_mode and call.is_grad_enabled
        return Instance(function, (bound.args, bound.kwargs), tensors, learned, is_grad_enabled, call.autocast)

    def _function(
        self, sizing: Sizing, made_with: calls.Arguments, changes: dict[str, Scalar], has_values: bool
    ) -> _WithState:
        call = self.calls[sizing.call]
        if call.model is None:
            return getattr(self.module, self.entry), []
        key = sizing, repr(changes)
        if has_values and key in self._narrowed:
            return self._narrowed[key]
        model = (self._model if has_values else self._blank_model)(call, made_with, changes)
        shapes, state = dict(sizing.state), []
        for slot, like in zip(calls.state_of(model), calls.state_of(call.model), strict=True):
            made = slot.tensor.detach() if has_values else slot.tensor.detach().to("meta")
            if slot.code in shapes:
                made = narrowed(made, shapes[slot.code], _is_learned(like.tensor))
            state.append((slot, made if made.dtype == like.tensor.dtype else made.to(like.tensor.dtype)))
        if shapes:
            _regroup(model, state)
        if shapes and has_values:  # its constructor has to fill the wide weights, which is slow
            self._narrowed[key] = model, state
        return model, state

    def _blank_model(self, call: calls.Call, made_with: calls.Arguments, changes: dict[str, Scalar]) -> torch.nn.Module:
        try:
            with _Uninitialised():
                return self._model(call, made_with, changes)
        except (RuntimeError, NotImplementedError):  # its constructor may read the values of small tensors
            with torch.device("cpu"), _BlankWeights():
                return self._model(call, made_with, changes)

    def _model(self, call: calls.Call, made_with: calls.Arguments, changes: dict[str, Scalar]) -> torch.nn.Module:
        assert call.model is not None
        if not call.is_as_built:
            return copy.deepcopy(call.model, {id(slot.tensor): slot.tensor for slot in calls.state_of(call.model)})
        args, kwargs = made_with
        given = list(with_scalars(_by_name((args, kwargs)), changes, OF_THE_MODULE).values())
        model = getattr(self.module, self.entry)(
            *given[: len(args)], **dict(zip(kwargs, given[len(args) :], strict=True))
        )
        for part, like in zip(model.modules(), call.model.modules(), strict=True):
            part.training = like.training
        return model

    def outline(self, sizing: Sizing) -> CallOutline:
        """Raises TypeError for a call that cannot be written down."""

        def make(name: str, shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
            return torch.empty(shape, dtype=like.dtype, device="meta")

        def plain(leaf: Any) -> Any:
            if isinstance(leaf, torch.dtype):
                return DTypeInput(str(leaf).removeprefix("torch."))
            if type(leaf) in (int, float, bool, str, type(None)):
                return leaf
            if id(leaf) not in names:
                raise TypeError(f"{type(leaf).__name__} has no literal")
            return TensorName(names[id(leaf)])

        call, numbers = self.calls[sizing.call], iter(sizing.numbers)
        with torch.device("meta"):
            instance = self.instance(sizing, make, lambda name, made: made, has_values=False)
        names = {id(tensor): name for name, tensor in instance.tensors.items()}
        modes = {part.training for part in call.model.modules()} if call.model is not None else set()
        if call.autocast or not call.is_as_built:
            raise TypeError("it runs under autocast, or its module has been changed")
        if len(modes) > 1:
            raise TypeError("only some of its layers are training")
        made_with = pytree.tree_map(plain, _with_integers(call.made_with, lambda _: next(numbers))) if modes else None
        arguments = pytree.tree_map(plain, instance.arguments)
        return CallOutline(arguments, made_with, any(modes), instance.is_grad_enabled, instance.learned)

    def meta_tensors(self, sizing: Sizing, with_gradients: bool = False, with_layers: bool = False) -> Tensors:
        """The results of a call on tensors that have no memory. `with_layers` adds those of a module's parts."""

        def make(name: str, shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
            return torch.empty_permuted(
                shape, calls.order_of(like) or [*range(len(shape))], dtype=like.dtype, device="meta"
            )

        with torch.device("meta"), calls.quick_recurrence():
            instance = self.instance(
                sizing, make, lambda name, made: make(name, tuple(made.shape), made), has_values=False
            )
            inner = _outputs_of_layers(instance.function) if with_layers else {}
            return instance.results(make if with_gradients else None) | inner
