"""Runs one call on tensors that have sizes and no values. The sizes are symbols."""

import contextlib
import inspect
import itertools
import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import MethodType, ModuleType
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils import _pytree as pytree

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.torch.tracing import functions, recurrent, stores, tensor_calls
from translate.compiler.frontends.torch.tracing.checks import Code
from translate.compiler.frontends.torch.tracing.global_tensors import global_tensors
from translate.compiler.frontends.torch.tracing.loops import Loops, NoLoop
from translate.compiler.frontends.torch.tracing.numbers import SYMBOLIC, Numbers
from translate.compiler.frontends.torch.tracing.reads import Reads
from translate.compiler.frontends.torch.tracing.recorder import Recorder
from translate.compiler.frontends.torch.tracing.settings import Settings
from translate.compiler.frontends.torch.tracing.short_paths import short_paths
from translate.compiler.frontends.torch.tracing.size_conditions import SizeEnv
from translate.compiler.frontends.torch.tracing.steps import Given, Trace
from translate.compiler.frontends.torch.tracing.tensor_calls import TensorCalls
from translate.compiler.ir.host_code import use
from translate.core.failure import Failure
from translate.workers import holders
from translate.workers.calls import Call, has_gaps, order_of, patched, state_of


@dataclass(frozen=True)
class Run:
    """A call, and how it is to be traced."""

    module: ModuleType
    entry: str
    call: Call
    with_gradients: bool
    is_symbolic: bool
    is_grad_enabled: bool = True
    contradicted: int | None = None  # see `TensorCalls`
    plain_numbers: frozenset[str] | None = None  # see `Numbers`
    counters: frozenset[str] = frozenset()
    keeps_loops: bool = False
    library_calls: bool = False


class Tracer:
    def __init__(self, run: Run) -> None:
        module, model = run.module, run.call.model
        self.function = getattr(module, run.entry) if model is None else _own_forward(model)
        self.watcher = functions.Watcher(Path(str(module.__file__)), run.library_calls)
        self.env = SizeEnv(self.watcher)
        self.fake = FakeTensorMode(shape_env=self.env, allow_non_fake_inputs=True)
        self.numbers = Numbers(self.env, run.plain_numbers, run.counters)
        self.recorder = Recorder(self.watcher.origin, self.numbers, run.library_calls)
        self.inputs: list[tuple[Given, torch.Tensor]] = []
        self.asked: list[Any] = []  # what the user's own code tested of the sizes
        code = inspect.unwrap(self.function).__code__
        settings = Settings(module, code, self.recorder.knows, self.numbers)
        self.reads = Reads(module, code, settings, self.watcher)
        self.tensor_calls = TensorCalls(self.recorder, self.numbers, settings.refuse, run.contradicted)
        self.loops = Loops(self.env, self.recorder, settings, self.reads.busy)
        self.watcher.plainer |= {name: self._reshaping(name) for name in ("view", "reshape", "unflatten")}
        if run.keeps_loops:
            self.reads.builtins["range"] = self.loops.range
            self.watcher.plainer |= {"stack": self.loops.joining(torch.stack), "cat": self.loops.joining(torch.cat)}
        self.run = run

    def _reshaping(self, name: str) -> Callable[..., torch.Tensor]:
        def reshape(x: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
            sizes = [size for each in args for size in (each if isinstance(each, tuple | list) else [each])]
            if sizes and not kwargs and all(isinstance(size, int | torch.SymInt) for size in sizes):
                self.env.before_reshape(*(([x.shape[args[0]]], sizes[1:]) if name == "unflatten" else (x.shape, sizes)))
            return getattr(torch.Tensor, name)(x, *args, **kwargs)

        return reshape

    def given(self, like: torch.Tensor, code: str, word: str, is_state: bool = False) -> torch.Tensor:
        """A fake tensor that stands for an input. `code` is how the entry's body names it."""

        if like.is_complex():
            return self._complex(like, code, word)
        if not like.numel():
            raise Unsupported(f"`{code}` is empty in the example", "T112")
        with self.fake:
            tensor = torch.empty(
                [self.env.new_size(n) if n > 1 and self.run.is_symbolic else n for n in like.shape], dtype=like.dtype
            )
        is_learned = isinstance(like, torch.nn.Parameter) or like.requires_grad or not is_state
        tensor.requires_grad_(self.run.with_gradients and like.is_floating_point() and is_learned)
        tensor._is_param = isinstance(like, torch.nn.Parameter)  # which is what `isinstance` goes by
        self.tensor_calls.inputs.add(id(tensor))
        self.reads.settings.name(code, tensor)
        word = re.sub(r"\W+", "_", word).strip("_")
        if word[0].isdigit():
            word = f"layer_{word}"
        strides = like.stride() if has_gaps(like) and not is_state else ()
        self.inputs.append((Given(self.recorder.new(tensor), word, code, is_state, order_of(like), strides), tensor))
        return tensor

    def _complex(self, like: torch.Tensor, code: str, word: str) -> torch.Tensor:
        """The kernels take its parts, which have no gradient."""
        parts = self.given(torch.view_as_real(like.detach()), f"{use('torch')}.view_as_real({code})", word, True)
        with self.fake:
            torch._check(parts.shape[-1] == 2)
            tensor = torch.empty(parts.shape[:-1], dtype=like.dtype)
        self.recorder.pair(tensor, parts)
        self.reads.settings.name(code, tensor)
        return tensor

    def argument(self, name: str, word_for: str, value: Any, is_state: bool = False) -> Any:
        """The value, with a fake tensor for each tensor in it, and a symbol for each number."""

        def leaf(path: Any, each: Any) -> Any:
            code = name + pytree.keystr(path)
            if isinstance(each, torch.nn.Module):
                raise Unsupported(f"`{code}` is a module; translate a module that holds it")
            if isinstance(each, torch.Tensor):
                return self.given(each, code, word_for + pytree.keystr(path), is_state)
            # An object's own numbers get their symbols as they are read.
            is_attribute = any(isinstance(key, pytree.GetAttrKey) for key in path)
            return each if is_state or is_attribute else self.numbers.of_argument(code, each)

        return pytree.tree_map_with_path(leaf, value)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """While this lasts, ops run on fake tensors and are recorded."""
        test, root = torch.SymBool.__bool__, math.sqrt

        def tested(condition: Any) -> bool:
            expression = condition.node.expr  # read first: the test may simplify it
            holds = test(condition)
            # A norm in training raises if it has only one value to take statistics of.
            if not self.watcher.is_inside or sys._getframe(1).f_code.co_name.startswith("_verify_"):
                self.asked.append(expression if holds else ~expression)
            return holds

        def symbolic_root(number: Any) -> Any:
            return torch.sym_sqrt(number) if isinstance(number, torch.SymInt | torch.SymFloat) else root(number)

        def as_text(number: Any, form: str = "") -> str:
            self.numbers.are_inspected |= not self.watcher.is_inside and self.reads.is_by_call(sys._getframe(1))
            return format(number.node.hint, form) if form else str(number.node)

        def over_time(layer: torch.nn.Module, input: Any, hx: Any = None) -> Any:
            return recurrent.forward(layer, input, hx, self.reads.builtins.get("range", range))

        with (
            _all_patched(SYMBOLIC, ("__repr__", "__format__"), as_text),
            _all_patched((torch.nn.RNN, torch.nn.LSTM, torch.nn.GRU), ("forward",), over_time),
            patched(torch.SymInt, "__index__", lambda number: self.numbers.index(number)),
            patched(torch.SymBool, "__bool__", tested),
            patched(torch.SymBool, "__int__", lambda condition: int(tested(condition))),
            patched(FakeTensor, "device", tensor_calls.device_property()),
            patched(math, "sqrt", symbolic_root),
            patched(torch.nn.functional, "scaled_dot_product_attention", functions.attention(self.run.library_calls)),
            torch.set_grad_enabled(self.run.is_grad_enabled),
            enable_python_dispatcher(),
            self.fake,
            self.recorder,
        ):
            yield

    def differentiate(self, result: Any, traced: Trace) -> None:
        tensors = (each for each in pytree.tree_leaves(result) if isinstance(each, torch.Tensor))
        outputs = {id(each): each for each in tensors if each.requires_grad}
        inputs = [(given.ref, tensor) for given, tensor in self.inputs if tensor.requires_grad]
        if not outputs:
            raise Unsupported("no result has a gradient, so there is nothing for --backward to do", "T004")
        with self.fake:
            incoming = [torch.empty(each.shape, dtype=each.dtype) for each in outputs.values()]
        traced.output_gradients = {
            self.recorder.ref(a): self.recorder.new(b) for a, b in zip(outputs.values(), incoming, strict=True)
        }
        self.recorder.steps = traced.backward
        self.watcher.is_inside = True
        with self.running(), self.reads.watching():
            gradients = torch.autograd.grad(
                [*outputs.values()], [tensor for _, tensor in inputs], incoming, allow_unused=True
            )
        pairs = zip(inputs, gradients, strict=True)
        traced.input_gradients = {ref: self.recorder.ref(each) for (ref, _), each in pairs if each is not None}

    def trace(self) -> Trace:
        """The ops and the results. What else the call read is left in `reads` and `tensor_calls`."""
        run, settings = self.run, self.reads.settings
        run.call.restore()
        bound = inspect.signature(self.function).bind(*run.call.arguments[0], **run.call.arguments[1])
        bound.apply_defaults()
        for name, value in bound.arguments.items():
            bound.arguments[name] = self.argument(name, name, value)
        self.tensor_calls.leading.start([tensor for given, tensor in self.inputs if not given.is_state])
        self.reads.arguments = bound.arguments
        variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        self.reads.collected = [name for name, each in bound.signature.parameters.items() if each.kind in variadic]
        containers = settings.in_arguments = stores.containers_in(list(bound.arguments.values()))
        owners = {*containers, *map(id, run.call.model.modules() if run.call.model is not None else ())}
        with self._with_fake_state():
            with run.call.surroundings(), self.running(), self.watcher, self.tensor_calls, self.reads.watching():
                result = self.function(*bound.args, **bound.kwargs)
            self._check_effects()
            if self.loops.begun > len(self.loops.found):
                raise NoLoop
            made = stores.stores(settings, containers, owners)
            result, values = pytree.tree_map(
                self._named, (result, [each.value for each in made]), is_leaf=self._is_outer
            )
            traced = Trace([given for given, _ in self.inputs], self.recorder.steps, self._refs(result), [], self.env)
            seen = {*self.tensor_calls.used, *map(id, pytree.tree_leaves(result))}
            traced.batched = self.tensor_calls.leading.refs(self.recorder, seen)
            traced.parameters, traced.loops = list(bound.arguments), self.loops.found
            traced.stores = [replace(store, value=self._refs(each)) for store, each in zip(made, values, strict=True)]
            if run.with_gradients and run.is_grad_enabled:
                self.differentiate((result, values), traced)
                self._check_effects()
        return traced

    @contextlib.contextmanager
    def _with_fake_state(self) -> Iterator[None]:
        module, model = self.run.module, self.run.call.model
        with contextlib.ExitStack() as undo:
            undo.callback(self.run.call.restore)
            slots = state_of(model)
            words = short_paths([slot.path for slot in slots])
            for slot in slots:
                slot.table[slot.key] = self.given(slot.tensor, slot.code, words[slot.path], is_state=True)
            for name, value in global_tensors(module, self.function, model).items():
                code = self.reads.variable_code(name)
                undo.enter_context(patched(module, name, self.argument(code, name, value, is_state=True)))
            if model is not None:
                self.reads.settings.name("self", model)
            yield

    def _check_effects(self) -> None:
        if self.reads.settings.refusal:
            raise self.reads.settings.refusal
        for given, tensor in self.inputs:
            if self.recorder.ref(tensor) != given.ref:
                line = next(
                    step.origin.line for step in self.recorder.steps if step.results[0] == self.recorder.ref(tensor)
                )
                raise Failure("T103", f"this changes the shape of `{given.code}` in place; make a view of it", line)

    def _is_outer(self, value: Any) -> bool:
        """Whether it is an object from outside the call, which has to be handed on itself and not as a copy."""
        settings = self.reads.settings
        return id(value) in settings.containers or (holders.is_holder(value) and bool(settings.path_of(value)))

    def _named(self, value: Any) -> Any:
        return Code(self.reads.settings.path_of(value)) if self._is_outer(value) else value

    def _refs(self, value: Any) -> Any:
        return pytree.tree_map_only(torch.Tensor, self.recorder.ref, value)


def _own_forward(model: torch.nn.Module) -> Any:
    """A base class may have wrapped it. Such a wrapper runs around the kernels too, so it is not traced."""

    def is_torch(function: Any) -> bool:
        return function.__globals__.get("__name__", "").startswith("torch.")

    return MethodType(inspect.unwrap(type(model).forward, stop=is_torch), model)


@contextlib.contextmanager
def _all_patched(owners: Sequence[type], names: Sequence[str], value: Any) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for owner, name in itertools.product(owners, names):
            undo.enter_context(patched(owner, name, value))
        yield
