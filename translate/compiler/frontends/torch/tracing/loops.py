"""Keeps a loop over a size as a loop. Its body is traced twice, with a symbol for its counter.

If the second round repeats the first one's ops, and leaves Python in the same state, so does every later round.
"""

import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from types import BuiltinFunctionType, FrameType, FunctionType, ModuleType
from typing import Any

import torch
from torch._dynamo.source import ConstantSource
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils import _pytree as pytree

from translate.compiler.frontends.torch.tracing import bytecode
from translate.compiler.frontends.torch.tracing.numbers import SYMBOLIC
from translate.compiler.frontends.torch.tracing.recorder import Recorder
from translate.compiler.frontends.torch.tracing.settings import PLAIN, Settings, contents
from translate.compiler.frontends.torch.tracing.sharing import refs_in
from translate.compiler.frontends.torch.tracing.steps import Loop, Ref, Step

_BY_VALUE = (*PLAIN, bytes, slice, torch.dtype, torch.device, torch.Size)


class NoLoop(Exception):
    """The rounds differ, or may, so the loop has to be unrolled."""


class Loops:
    def __init__(
        self, env: ShapeEnv, recorder: Recorder, settings: Settings, busy: Callable[[], AbstractContextManager[None]]
    ) -> None:
        """What is read while `busy` lasts is not checked."""
        self.found: list[Loop] = []
        self.begun = 0  # more than are found, if one was left early
        self._env, self._recorder, self._settings, self._busy = env, recorder, settings, busy
        self._stacks: set[int] = set()  # the ids of the tensors that each stand for all of a list's

    def range(self, *bounds: Any) -> Any:
        """Stands in for Python's. Only a `for` statement that is in no other such loop gets a symbol."""
        frame = sys._getframe(1)
        start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        place = bytecode.running(frame)
        is_statement = (place[1].name, place[2].name) == ("GET_ITER", "FOR_ITER")
        if not (is_statement and isinstance(stop, torch.SymInt)) or self.begun > len(self.found):
            return range(*bounds)
        step = int(step)
        count = (stop - start + step - 1) // step if step > 0 else 0
        if not isinstance(count, torch.SymInt) or count.node.hint < 2:
            return range(*bounds)
        self.begun += 1
        return self._rounds(frame, start, step, count)

    def _rounds(self, frame: FrameType, start: Any, step: int, count: torch.SymInt) -> Iterator[Any]:
        source = ConstantSource(f"counter_{self.begun}")
        symbol = self._env.create_unspecified_symbol(1, source, DimDynamic.DYNAMIC)
        counter = self._env.create_symintnode(symbol, hint=1, source=source)
        names = bytecode.lists_only_stacked(frame.f_code)
        lists = [each for name, each in frame.f_locals.items() if name in names and each == []]
        steps = self._recorder.steps
        marks, states = [len(steps)], []
        for _ in range(2):
            yield start + counter * step
            marks.append(len(steps))
            with self._busy():
                states.append(self._state(frame, lists))
        loop = Loop(symbol, count, range(marks[0], marks[1]), range(marks[1], marks[2]))
        repeats = self._match(loop, steps[marks[0] : marks[1]], steps[marks[1] :])
        with self._busy():
            self._compare(states[0], states[1], repeats)
        for each in filter(None, lists):
            self._stack(loop, each, repeats)
        self.found.append(loop)

    def _state(self, frame: FrameType, lists: list[list[Any]]) -> tuple[list[Any], Any]:
        """All that a round can change, but for tensors' elements."""
        settings = self._settings
        variables = {name: each for name, each in frame.f_locals.items() if not any(each is own for own in lists)}
        attributes = {key: getattr(each.owner, each.name) for key, each in settings.stored_attributes.items()}
        containers = {key: contents(each.value) for key, each in settings.containers.items() if each.has_changed()}
        return pytree.tree_flatten([variables, attributes, containers], lambda each: bool(settings.path_of(each)))

    def _match(self, loop: Loop, first: list[Step], second: list[Step]) -> dict[Ref, Ref]:
        """Finds what one round hands to the next. Returns what the second made for each tensor that the first did."""
        if [(step.name, step.kind) for step in first] != [(step.name, step.kind) for step in second]:
            raise NoLoop
        made = [refs_in([step.results for step in steps if step.kind != "write"]) for steps in (first, second)]
        repeats = dict(zip(*made, strict=True))
        initial: dict[Ref, Ref] = {}
        for earlier, later in _pairs(
            *(pytree.tree_flatten([(s.args, s.options) for s in each]) for each in (first, second))
        ):
            if isinstance(later, Ref) and later in repeats:
                if not isinstance(earlier, Ref) or earlier in repeats or initial.setdefault(later, earlier) != earlier:
                    raise NoLoop
            elif not self._is_same(earlier, later, repeats):
                raise NoLoop
        if not all(_is_alike(a, b) for a, b in (*repeats.items(), *initial.items())):
            raise NoLoop
        loop.carried = [(before, inside, repeats[inside]) for inside, before in initial.items()]
        return repeats

    def _compare(self, first: tuple[list[Any], Any], second: tuple[list[Any], Any], repeats: dict[Ref, Ref]) -> None:
        for earlier, later in _pairs(first, second):
            if isinstance(earlier, torch.Tensor) and isinstance(later, torch.Tensor):
                is_same = self._is_same(self._recorder.ref(earlier), self._recorder.ref(later), repeats)
            elif isinstance(earlier, _BY_VALUE + SYMBOLIC):
                is_same = self._is_same(earlier, later, repeats)
            else:
                is_same = earlier is later and self._is_accounted_for(earlier)
            if not is_same:
                raise NoLoop

    def _is_accounted_for(self, value: Any) -> bool:
        """Whether an object has no state, or none that can change unseen."""
        is_fixed = isinstance(value, type | ModuleType | BuiltinFunctionType)
        is_fixed &= not isinstance(getattr(value, "__self__", None), list | dict | set)
        is_plain_function = isinstance(value, FunctionType) and not value.__closure__
        return is_fixed or is_plain_function or value == self.range or bool(self._settings.path_of(value))

    def _is_same(self, earlier: Any, later: Any, repeats: dict[Ref, Ref]) -> bool:
        if isinstance(earlier, Ref):
            return repeats.get(earlier, earlier) == later
        return type(earlier) is type(later) and self._text(earlier) == self._text(later)

    def _text(self, value: Any) -> str:
        return repr(self._env.replace(value.node.expr) if isinstance(value, SYMBOLIC) else value)

    def _stack(self, loop: Loop, filled: list[Any], repeats: dict[Ref, Ref]) -> None:
        if len(filled) != 2 or not all(isinstance(each, torch.Tensor) for each in filled):
            raise NoLoop
        earlier, later = map(self._recorder.ref, filled)
        if repeats.get(earlier) != later:
            raise NoLoop
        stacked = self._recorder.like([loop.count, *later.shape], filled[1])
        loop.stacked.append((later, self._recorder.ref(stacked)))
        self._stacks.add(id(stacked))
        filled[:] = [stacked]

    def joining(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`torch.stack` or `torch.cat`, which may also be given a list that a loop has filled."""

        def join(tensors: Any, *args: Any, **options: Any) -> Any:
            if not any(id(each) in self._stacks for each in tensors):
                return function(tensors, *args, **options)
            if len(tensors) > 1 or options.keys() - {"dim"}:
                raise NoLoop
            (stacked,), dim = tensors, options.get("dim", args[0] if args else 0)
            if function.__name__ == "stack":
                return stacked.movedim(0, dim).clone(memory_format=torch.contiguous_format)
            dim %= stacked.dim() - 1
            return stacked.movedim(0, dim).clone(memory_format=torch.contiguous_format).flatten(dim, dim + 1)

        return join


def _is_alike(a: Ref, b: Ref) -> bool:
    """Sizes that are equal in the example are then required to be."""
    return (a.dtype, len(a.shape)) == (b.dtype, len(b.shape)) and all(map(operator.eq, a.shape, b.shape))


def _pairs(first: tuple[list[Any], Any], second: tuple[list[Any], Any]) -> Iterator[tuple[Any, Any]]:
    """Of the leaves of two flattened trees."""
    if first[1] != second[1]:
        raise NoLoop
    return zip(first[0], second[0], strict=True)
