"""Repeats the allocations and launches of a whole call from torch, without working out its tiles and views again."""

import ast
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from translate.support.from_torch.fingerprints import definition
from translate.support.from_torch.tensors import Gpu
from translate.support.from_torch.tiles import Tiles
from translate.support.shared.graphs import is_tracing
from translate.support.shared.launching import Launcher, current_handle, likeness
from translate.support.triton.shortcuts import PLANS

# What a host function may use and still depend on nothing but its arguments' layouts.
PLAIN_NAMES = {
    *("Gpu", "empty", "packed", "folded", "unfolded", "writable", "write_back", "stream", "resident"),
    *("Tiles", "fit", "product", "attention", "parts", "covering", "whole_rows"),
    *("torch", "device", "shape", "view", "permute", "detach", "window", "memory_of", "span_and_strides"),
    *("cdiv", "padded", "float32_rest", "bool", "float", "min", "max", "range"),
}


def replayed(function: Callable[..., Any]) -> Callable[..., Any]:
    """The third call with the same numbers and layouts is recorded, and later ones repeat it."""

    @functools.wraps(function)
    def call(*inputs: Any) -> Any:
        if is_tracing() or not Recording.is_allowed:
            return function(*inputs)
        negated = [each.is_neg() for each in inputs if isinstance(each, torch.Tensor)]
        key = likeness([Tiles.is_checked, *negated], inputs)
        plans = PLANS.get(function) or PLANS.setdefault(function, {})
        plan = plans.get(key, 0)
        if type(plan) is Recording:
            return plan.repeat(inputs) if plan.is_usable() else function(*inputs)
        if len(plans) > 1000:  # as lengths that keep growing leave behind
            plans.clear()
        if plan < 2 or key is None:
            plans[key] = plan + 1
            return function(*inputs)
        recording = Recording(inputs)
        results = recording.take(function, inputs)
        plans[key] = recording
        return results

    return call


def is_plain(function: Callable[..., Any]) -> bool:
    """Whether it only allocates and launches. An edit of yours that does anything else runs on every call."""
    tree = definition(function.__code__)
    statements = ast.FunctionDef, ast.Assign, ast.Delete, ast.For, ast.Expr, ast.Return
    for node in ast.walk(tree) if tree else ():
        is_change = isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load)
        if is_change or (isinstance(node, ast.stmt) and not isinstance(node, statements)):
            return False
    others = [name for name in function.__code__.co_names if name.strip("_") not in PLAIN_NAMES]
    values = [function.__globals__.get(name, vars(torch).get(name)) for name in others]
    return tree is not None and all(isinstance(each, Launcher | torch.dtype) for each in values)


class Step(NamedTuple):
    """One launch. Tensors go by their places in one list, which starts with the inputs."""

    allocations: list[tuple[int, Sequence[int], torch.dtype]]
    views: list[tuple[int, int, int]]  # each has its place, its base's, and how many elements into that it starts
    launch: Callable[[int, Sequence[Any]], bool]
    arguments: list[int]
    last_uses: list[int]


class Recording:
    """It keeps no tensor. A launch has its arrays' sizes and strides, so any tensor at the right address will do."""

    is_allowed = True  # a check that has to see every launch clears it

    def __init__(self, inputs: Sequence[Any]) -> None:
        tensors = {place: each for place, each in enumerate(inputs) if isinstance(each, torch.Tensor)}
        self.device = tensors[0].device
        self.places = self.inputs = len(inputs)
        # By the address of its memory: a tensor's place, and the element of that memory at which it starts.
        self.bases = {memory_address(each): (place, each.storage_offset()) for place, each in tensors.items()}
        self.is_whole = len(self.bases) == len(tensors)  # or else a view does not show which input it is of
        self.views: dict[tuple[int, int], int] = {}
        self.steps: list[Step] = []
        self.next: Any = [], []  # the allocations and the views since the last launch
        self.changed: list[int] = []
        self.results: list[tuple[int, Any]] = []
        self.is_tuple = False

    def take(self, function: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        """Makes the call."""
        self.is_whole &= is_plain(function)
        if not self.is_whole:
            return function(*inputs)
        names = dict(function.__globals__)
        for name in function.__code__.co_names:
            if isinstance(names.get(name), Launcher):
                names[name] = functools.partial(self.launch, names[name])
            elif names.get(name) is Gpu:
                names[name] = functools.partial(RecordingGpu, self)
        results = types.FunctionType(function.__code__, names)(*inputs)
        self.is_tuple = isinstance(results, tuple)
        for each in results if self.is_tuple else [] if results is None else [results]:
            place, start = self.find(each)
            self.is_whole &= place >= self.inputs and not self.next[0]
            self.results.append((place, (each.shape, each.stride(), start)))
        kept = {*range(self.inputs), *(place for place, _ in self.results)}
        for step in reversed(self.steps):
            used = {*step.arguments, *(base for _, base, _ in step.views)}
            step.last_uses.extend(used - kept)
            kept |= used
        return results

    def find(self, tensor: Any) -> tuple[int, int]:
        """The place of the tensor that it is a view of, and how many elements into that it starts."""
        if not isinstance(tensor, torch.Tensor) or memory_address(tensor) not in self.bases:
            self.is_whole = False
            return 0, 0
        place, start = self.bases[memory_address(tensor)]
        return place, tensor.storage_offset() - start

    def place_of(self, tensor: torch.Tensor) -> int:
        base, start = self.find(tensor)
        if start and (base, start) not in self.views:
            self.views[base, start] = self.places
            self.next[1].append((self.places, base, start))
            self.places += 1
        return self.views.get((base, start), base)

    def launch(self, kernel: Launcher, stream: Any, grid: Sequence[int], *arguments: Any) -> None:
        kernel(stream, grid, *arguments)
        repeat: Any = PLANS.get(kernel.function, {}).get(likeness(grid, arguments))
        self.is_whole &= bool(repeat)
        places = [self.place_of(each) if isinstance(each, torch.Tensor) else 0 for each in arguments]
        self.steps.append(Step(self.next[0], self.next[1], repeat, places, []))
        self.next = [], []

    def is_usable(self) -> bool:
        return self.is_whole and self.device.index in (None, torch.cuda.current_device())

    def repeat(self, inputs: Sequence[Any]) -> Any:
        tensors: list[Any] = [*inputs, *[None] * (self.places - self.inputs)]
        stream = current_handle(self.device.index)
        for allocations, views, launch, arguments, last_uses in self.steps:
            for place, shape, dtype in allocations:
                tensors[place] = torch.empty(shape, dtype=dtype, device=self.device)
            for place, base, start in views:
                tensors[place] = tensors[base].as_strided([1], [1], tensors[base].storage_offset() + start)
            launch(stream, [tensors[place] for place in arguments])
            for place in last_uses:
                tensors[place] = None
        if self.changed:
            torch.autograd.graph.increment_version([inputs[place] for place in self.changed])
        results = [tensors[place].as_strided(*layout).detach() for place, layout in self.results]
        return tuple(results) if self.is_tuple else next(iter(results), None)


def memory_address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class RecordingGpu(Gpu):
    def __init__(self, recording: Recording, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.recording = recording

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        tensor, recording = super().empty(shape, dtype), self.recording
        recording.bases[memory_address(tensor)] = recording.places, 0
        recording.next[0].append((recording.places, shape, dtype))
        recording.places += 1
        return tensor

    def write_back(self, tensor: torch.Tensor, values: torch.Tensor) -> None:
        super().write_back(tensor, values)
        self.recording.changed.append(self.recording.find(tensor)[0])

    def copy(self, source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        self.recording.is_whole = False  # torch may be the one to make it
        return super().copy(source, target)
