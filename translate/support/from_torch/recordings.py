"""Records the allocations and launches of one call of a host function, and repeats them for other tensors."""

import ast
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakTensorKeyDictionary

from translate.support.from_torch.fingerprints import definition
from translate.support.from_torch.tensors import Gpu
from translate.support.shared.launching import Launcher, current_handle, likeness
from translate.support.triton.shortcuts import PLANS

# What a host function may use and still depend on nothing but its arguments' layouts.
PLAIN_NAMES = {
    *("Gpu", "empty", "packed", "folded", "unfolded", "writable", "write_back", "stream", "resident"),
    *("Tiles", "fit", "product", "attention", "parts", "covering", "whole_rows"),
    *("torch", "device", "shape", "view", "permute", "detach", "window", "memory_of", "span_and_strides"),
    *("cdiv", "padded", "power_above", "float32_rest", "bool", "float", "min", "max", "range"),
    *("save_for_backward", "sizes", "mark_non_differentiable", "set_materialize_grads"),
    *("saved_tensors", "maybe_clear_saved_tensors", "gradient", "unsaved"),
}


@functools.cache
def is_plain(function: Callable[..., Any]) -> bool:
    """Whether it only allocates and launches. An edit of yours that does anything else runs on every call."""
    code = function.__code__
    tree = definition(code)
    if tree is None or any(isinstance(each, types.CodeType) for each in code.co_consts):
        return False
    statements = ast.FunctionDef, ast.Assign, ast.Delete, ast.For, ast.Expr, ast.Return
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt) and not isinstance(node, statements):
            return False
        is_change = isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load)
        if is_change and ast.unparse(node) not in ("ctx.sizes", "ctx.device"):
            return False
    others = [name for name in code.co_names if name.strip("_") not in PLAIN_NAMES]
    values = [function.__globals__.get(name, vars(torch).get(name)) for name in others]
    return all(isinstance(each, Launcher | torch.dtype) for each in values)


class Place(int):
    """Stands for a tensor, by its place in one list, which starts with the inputs."""


def filled_in(template: Any, tensors: Sequence[Any]) -> Any:
    kind = type(template)
    if kind is list or kind is tuple:
        return kind([filled_in(each, tensors) for each in template])
    return tensors[template] if kind is Place else template


class View(NamedTuple):
    base: int  # its place
    start: int  # how many elements into that
    shape: Sequence[int]
    strides: Sequence[int]

    def of(self, tensors: Sequence[Any]) -> torch.Tensor:
        return tensors[self.base].as_strided(self.shape, self.strides, tensors[self.base].storage_offset() + self.start)


class Step(NamedTuple):
    """One launch, with the places of its tensors."""

    allocations: list[tuple[int, Sequence[int], torch.dtype]]
    views: list[tuple[int, View]]
    launch: Callable[[int, Sequence[Any]], bool]
    arguments: list[int]
    last_uses: list[int]


class Recording(torch.overrides.TorchFunctionMode):
    """It keeps no tensor. A launch has its arrays' sizes and strides, so any tensor at the right address will do."""

    is_allowed = True  # a check that has to see every launch clears it

    def __init__(self, inputs: Sequence[Any]) -> None:
        self.is_whole = True  # whether it has all that the call did
        self.places = self.inputs = len(inputs)
        # For each tensor, the one that it is a view of: its place, its first element, its shape and its strides.
        self.bases = WeakTensorKeyDictionary()
        for place, each in enumerate(inputs):
            if isinstance(each, torch.Tensor):
                self.add_base(each, place)
        self.views: dict[View, int] = {}
        self.steps: list[Step] = []
        self.next: Any = [], []  # the allocations and the views since the last launch
        self.changed: list[int] = []
        self.result_views: dict[View, int] = {}
        self.kept: set[int] = set()
        self.results: Any = None

    def __torch_function__(self, function: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        self.is_whole &= name not in ("__bool__", "__float__", "__index__")  # these read a value
        result = function(*args, **kwargs or {})
        is_row = name == "__getitem__" and type(args[1]) is int
        if (is_row or name in ("view", "permute", "as_strided", "detach")) and args[0] in self.bases:
            self.bases[result] = self.bases[args[0]]
            self.is_whole &= result.dtype == args[0].dtype
        return result

    def take(self, function: Callable[..., Any], call: Callable[[Callable[..., Any]], Any]) -> Any:
        """Has `call` run a copy of the function, whose allocations and launches are seen."""
        self.is_whole &= is_plain.__wrapped__(function)  # a kernel may have been replaced since
        names = dict(function.__globals__)
        for name in function.__code__.co_names:
            if isinstance(names.get(name), Launcher):
                names[name] = functools.partial(self.launch, names[name])
            elif names.get(name) is Gpu:
                names[name] = functools.partial(RecordingGpu, self)
        with self:
            results = call(types.FunctionType(function.__code__, names))
        self.results = self.template(results)
        self.is_whole &= bool(self.steps) and not self.next[0]
        self.bases.clear()
        for _, views, _, arguments, last_uses in reversed(self.steps):
            used = {*arguments, *(view.base for _, view in views)}
            last_uses.extend(used - self.kept)
            self.kept |= used
        return results

    def add_base(self, tensor: torch.Tensor, place: int) -> None:
        self.is_whole &= tensor not in self.bases  # or a view would not show which argument it is of
        self.bases[tensor] = place, tensor.storage_offset(), tensor.shape, tensor.stride()
        self.device = tensor.device

    def new_place(self) -> int:
        self.places += 1
        return self.places - 1

    def as_view(self, tensor: torch.Tensor) -> View:
        self.is_whole &= tensor in self.bases
        place, start, *_ = self.bases.get(tensor, (0, 0))
        return View(place, tensor.storage_offset() - start, tensor.shape, tensor.stride())

    def place_of(self, tensor: torch.Tensor) -> int:
        view = self.as_view(tensor)
        if view.start and view not in self.views:
            self.views[view] = self.new_place()
            self.next[1].append((self.views[view], view))
        return self.views.get(view, view.base)

    def template(self, value: Any) -> Any:
        """The value, with places for its tensors."""
        if type(value) in (list, tuple):
            return type(value)(map(self.template, value))
        if not isinstance(value, torch.Tensor):
            return value
        view = self.as_view(value)
        self.kept.add(view.base)
        if self.bases.get(value) == (view.base, value.storage_offset(), view.shape, view.strides):
            return Place(view.base)
        return Place(self.result_views.setdefault(view, self.new_place()))

    def launch(self, kernel: Launcher, stream: Any, grid: Sequence[int], *arguments: Any) -> None:
        kernel(stream, grid, *arguments)
        repeat: Any = PLANS.get(kernel.function, {}).get(likeness(grid, arguments))
        self.is_whole &= bool(repeat)
        places = [self.place_of(each) if isinstance(each, torch.Tensor) else 0 for each in arguments]
        self.steps.append(Step(self.next[0], self.next[1], repeat, places, []))
        self.next = [], []

    def is_usable(self) -> bool:
        return self.is_whole and self.device.index in (None, torch.cuda.current_device())

    def repeat(self, tensors: list[Any]) -> Any:
        """The list has the inputs at first. It is the caller's, so that each tensor can go after its last use."""
        if self.changed:
            torch.autograd.graph.increment_version([tensors[place] for place in self.changed])
        tensors += [None] * (self.places - self.inputs)
        stream = current_handle(self.device.index)
        for allocations, views, launch, arguments, last_uses in self.steps:
            for place, shape, dtype in allocations:
                tensors[place] = torch.empty(shape, dtype=dtype, device=self.device)
            for place, view in views:
                tensors[place] = view.of(tensors)
            launch(stream, [tensors[place] for place in arguments])
            for place in last_uses:
                tensors[place] = None
        for view, place in self.result_views.items():
            tensors[place] = view.of(tensors).detach()
        return filled_in(self.results, tensors)


class RecordingGpu(Gpu):
    def __init__(self, recording: Recording, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.recording = recording

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        tensor, place = super().empty(shape, dtype), self.recording.new_place()
        self.recording.add_base(tensor, place)
        self.recording.next[0].append((place, shape, dtype))
        return tensor

    def write_back(self, tensor: torch.Tensor, values: torch.Tensor) -> None:
        super().write_back(tensor, values)
        self.recording.changed.append(self.recording.as_view(tensor).base)

    def copy(self, source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        self.recording.is_whole = False  # torch may be the one to make it
        return super().copy(source, target)
