"""Calls the factories of TileLang programs, and sees the user's code call them. Nothing is compiled unless run."""

import contextlib
import enum
import importlib
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType, FrameType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import tilelang.language as T
import torch
from tilelang.autotuner import tuner
from tilelang.carver.arch.driver import cuda_driver
from tilelang.language.eager import builder

from translate.core.failure import Failure
from translate.gate.case import Call, DTypeInput, Invocation
from translate.gate.finders.factory import calling, objects
from translate.gate.finders.factory.flow import Flow
from translate.gate.finders.factory.outline import Outline, Seed, Setting
from translate.gate.toolkits.tilelang import compiler as tilelang_compiler
from translate.gate.toolkits.tilelang import outline as tilelang_outline
from translate.simulators.tilelang import scope

_jit: Any = importlib.import_module("tilelang.jit")  # the package's attribute of that name is the decorator
_compile = _jit.cached
_CHOICES_KEPT = 4
_DEEPEST_OBJECT = 3  # objects may refer to each other
OnCall = Callable[["Kernel", tuple[Any, ...]], Any]


@dataclass
class _Notes:
    """How a function came to be."""

    branches: set[tuple[str, int, bool]]  # each compile-time `if`: its file, its line, and how it went
    frames: list[tuple[CodeType, Setting]]
    exact: Setting  # a frame's arguments may have been rebound, and these have not
    choices: dict[str, list[Any]] = field(default_factory=dict)
    open_tests: set[tuple[str, int]] = field(default_factory=set)  # each `if` that is left to run time


class Kernel:
    """What the user's code gets in place of a compiled kernel."""

    def __init__(self, func: Any, out_idx: Any = None, on_call: OnCall | None = None, **options: Any) -> None:
        self.prim_func, self._on_call = func, on_call
        self._options = options | {"out_idx": out_idx}
        self.pass_configs = options.get("pass_configs") or {}
        self.names = list(scope.parameters(func))
        positions = [out_idx] if isinstance(out_idx, int) else out_idx
        self.returns = () if positions is None else tuple(self.names[int(position)] for position in positions)
        self.notes: _Notes = getattr(func, "notes", None) or _Notes(set(), [], {})
        self.code: CodeType | None = getattr(getattr(func, "orig_func", None), "__code__", None)

    @cached_property
    def real(self) -> Any:
        return _compile(func=self.prim_func, **self._options)

    def __call__(self, *arguments: Any) -> Any:
        return self._on_call(self, arguments) if self._on_call else self.real(*arguments)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "real" or not torch.cuda.is_initialized():
            raise AttributeError(f"without a GPU, a kernel can only be called, and has no `{name}`")
        return getattr(self.real, name)

    def is_defined_at(self, name: str, line: int) -> bool:
        """Whether it was made of the function whose `def` is on that line of its file."""
        last = self.code and max(each for _, _, each in self.code.co_lines() if each)
        return bool(self.code and last and self.code.co_name == name and self.code.co_firstlineno <= line <= last)

    def named(self, arguments: tuple[Any, ...]) -> dict[str, Any]:
        given = [name for name in self.names if name not in self.returns]
        if len(given) != len(arguments):
            raise TypeError(f"the kernel takes {len(given)} arguments, and got {len(arguments)}")
        return dict(zip(given, arguments, strict=True))

    def seed(self, arguments: dict[str, Any]) -> Seed:
        """What made it, and what these arguments of a call decide."""
        setting = Setting()
        inside = self.code.co_qualname if self.code else ""
        for code, values in self.notes.frames:
            if inside.startswith(f"{code.co_qualname}."):
                setting |= values
        for name, parameter in scope.parameters(self.prim_func).items():
            if isinstance(value := arguments.get(name), torch.Tensor) and hasattr(parameter, "shape"):
                sizes = zip(parameter.shape, value.shape, strict=False)
                setting |= {str(size.name): given for size, given in sizes if hasattr(size, "name")}
            elif name in arguments:
                setting |= portable({name: value})
        return Seed(setting | self.notes.exact, choices=self.notes.choices, is_called=bool(arguments))

    def outline(self, setting: Setting) -> Outline:
        return tilelang_outline.outline(self.prim_func, setting)

    def outputs(self, arguments: dict[str, Any], device: str = "cpu") -> dict[str, torch.Tensor]:
        """What a call with these arguments would allocate."""
        if not self.returns:
            return {}
        made = self.outline(self.seed(arguments).setting).parameters
        shapes = {name: (made[name].shape or (), getattr(torch, made[name].dtype)) for name in self.returns}
        return {name: torch.empty(shape, dtype=dtype, device=device) for name, (shape, dtype) in shapes.items()}


def returned(outputs: dict[str, torch.Tensor]) -> Any:
    """As TileLang returns them: None, a lone tensor, or a list."""
    values = list(outputs.values())
    if len(values) == 1:
        return values[0]
    return values or None


def trivial_kernel() -> Kernel:
    @T.prim_func  # type: ignore[untyped-decorator]
    def store_one(out: T.Tensor((1,), "float32")):  # type: ignore[no-untyped-def,valid-type]
        with T.Kernel(1, threads=32):
            out[0] = 1

    return Kernel(store_one)


def portable(values: dict[str, Any]) -> Setting:
    """Those that can be sent to the other side, in a form that it can take."""
    return objects.with_fields(_portable_items(values, 0))


def _portable_items(values: dict[str, Any], depth: int) -> Setting:
    found = {}
    for name, value in values.items():
        with contextlib.suppress(TypeError):
            found[name] = _portable(value, depth)
    return found


def _portable(value: Any, depth: int) -> Any:
    """Raises a TypeError for what has no such form. `depth` counts the objects around it."""
    kind = type(value)
    if isinstance(value, enum.Enum) and objects.is_users_class(kind) and value.name in type(value).__members__:
        return objects.as_member(value)
    if isinstance(value, T.dtype):
        return DTypeInput(str(value))
    if isinstance(value, np.generic) or (isinstance(value, torch.Tensor) and not (value.dim() or value.is_meta)):
        return value.item()
    if isinstance(value, int | float | str | torch.dtype | None):
        return value.value if isinstance(value, enum.Enum) else value
    if isinstance(value, list | tuple) and not objects.declared_fields(kind):
        return (list if isinstance(value, list) else tuple)(_portable(each, depth) for each in value)
    fields = objects.fields_of(value)
    if fields is None or depth >= _DEEPEST_OBJECT:
        raise TypeError
    return objects.ObjectInput(kind.__module__, kind.__qualname__, _portable_items(fields, depth + 1))


def _frames(frame: FrameType | None, file: str) -> list[tuple[CodeType, Setting]]:
    """The file's functions that are on the stack, innermost first, with their arguments and closures."""
    found = []
    while frame:
        if (code := frame.f_code).co_filename == file:
            names = (*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], *code.co_freevars)
            found.append((code, portable({name: frame.f_locals[name] for name in names if name in frame.f_locals})))
        frame = frame.f_back
    return found


def watch(on_call: OnCall, searches: bool, on_made: Callable[[Kernel], None] | None = None, spares: str = "") -> None:
    """Sends every call of a kernel to `on_call`. Unless it `searches`, tuning takes one configuration.

    The kernels of the file that it `spares` are made as they were before.
    """
    make_as_before = _jit.cached

    def make_kernel(**options: Any) -> Kernel:
        kernel = Kernel(on_call=on_call, **options)
        if kernel.code and kernel.code.co_filename == spares:
            return make_as_before(**options)
        if on_made:
            on_made(kernel)
        return kernel

    _take_notes(on_made)
    _jit.cached = make_kernel
    builder.mutate = tilelang_compiler.rewritten
    if not searches:
        _skip_searches(make_kernel)


def _take_notes(on_made: Callable[[Kernel], None] | None) -> None:
    """Has TileLang's builder attach `_Notes` to each function that it makes."""
    ask, finish, get_tir = builder.Builder.ctx_if, builder._patch_prim_func_attrs, builder.JITFunc.get_tir

    def noting_branch(self: Any, condition: Any) -> Any:
        for answer in ask(self, condition):
            if answer is not self._has_if_frame:
                vars(self).setdefault("branches", set()).add((self.current_file, self.current_line, bool(answer)))
            else:
                vars(self).setdefault("open_tests", set()).add((self.current_file, self.current_line))
            yield answer

    def noting_frames(function: Any, maker: Any) -> Any:
        made, caller = finish(function, maker), sys._getframe(1)
        written = caller.f_locals.get("func")  # an eager function's build has none
        frames = _frames(caller, written.__code__.co_filename) if written else []
        made.notes = _Notes(getattr(maker, "branches", set()), frames, portable(getattr(maker, "eager_jit_subs", {})))
        made.notes.open_tests = getattr(maker, "open_tests", set())
        return made

    def noting_arguments(self: Any, *args: Any, **kwargs: Any) -> Any:
        made = get_tir(self, *args, **kwargs)
        if notes := getattr(made, "notes", None):
            if self.mode == "eager":
                made.orig_func = self.orig_func
                notes.frames += _frames(sys._getframe(), self.orig_func.__code__.co_filename)
            given = _defaults(self.orig_func) | dict(zip(self.arg_names, args, strict=False)) | kwargs
            notes.exact |= portable({name: value for name, value in given.items() if name not in self.tensor_args})
            if on_made:
                on_made(Kernel(made))
        return made

    builder.Builder.ctx_if = noting_branch
    builder._patch_prim_func_attrs = noting_frames
    builder.JITFunc.get_tir = noting_arguments


def _skip_searches(make_kernel: Callable[..., Kernel]) -> None:
    """Has both of TileLang's tuners take the likeliest configuration, and time nothing."""

    def tuned(self: Any, *args: Any, **kwargs: Any) -> Any:
        only_makes = kwargs.pop("__return_kernel", False)
        configs = self.configs(*args, **kwargs) if callable(self.configs) else self.configs
        given = {*self.jit_impl.func.arg_names[: len(args)], *kwargs}
        kwargs |= {name: value for name, value in _likeliest(configs, self.jit_impl.func).items() if name not in given}
        kernel = self.jit_impl.compile(*args, **kwargs)
        kernel.notes.choices |= _choices(configs)
        is_eager = self.jit_impl.mode == "eager" and not only_makes
        return kernel(*self.jit_impl.func.parse_args(*args, **kwargs)[1].values()) if is_eager else kernel

    def searched(self: Any, *args: Any, **kwargs: Any) -> Any:
        config, options = _likeliest(self.configs, self.fn), self.compile_args
        function = self.fn(**config)
        function.notes.choices |= _choices(self.configs)
        kernel = make_kernel(func=function, out_idx=options.out_idx, pass_configs=options.pass_configs)
        return SimpleNamespace(kernel=kernel, config=config, func=function, latency=1.0, ref_latency=1.0, libcode="")

    cuda_driver.get_cuda_device_properties = lambda device_id=0: torch.cuda.get_device_properties(device_id)
    tuner.AutoTuneImpl.__call__ = tuned
    tuner.AutoTuner.run = searched


def watch_attempts(on_attempt: Callable[[CodeType, Setting], None]) -> None:
    """Reports the calls of jitted functions that fail, with those of their arguments that are known."""

    def reporting(call: Any) -> Any:
        def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                return call(self, *args, **kwargs)
            except Exception:
                given = dict(zip(inspect.signature(_bare(self)).parameters, args, strict=False)) | kwargs
                on_attempt(_bare(self).__code__, portable(given))
                raise

        return wrapper

    for kind in (_jit.JITImpl, tuner.AutoTuneImpl):
        kind.__call__ = reporting(kind.__call__)


def _defaults(function: Any) -> dict[str, Any]:
    parameters = inspect.signature(inspect.unwrap(function)).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def _likeliest(configs: list[dict[str, Any]], function: Any) -> dict[str, Any]:
    """The first of those that are nearest to the function's defaults."""
    defaults = _defaults(function)
    best = max(configs, key=lambda config: sum(defaults.get(name) == value for name, value in config.items()))
    return {name: value for name, value in best.items() if name != "pass_configs"}


def _choices(configs: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """The first few values that tuning tries for each argument."""
    choices: dict[str, list[Any]] = {}
    for config in configs:
        for name, value in portable(config).items():
            kept = choices.setdefault(name, [])
            if value not in kept and len(kept) < _CHOICES_KEPT:
                kept.append(value)
    return choices


def _untuned(made: Any) -> Any:
    """What is under `tilelang.autotune`, if that is there."""
    return made.jit_impl if isinstance(made, tuner.AutoTuneImpl) else made


def _bare(made: Any) -> Any:
    """The Python function under TileLang's decorators, or under a cache."""
    made = getattr(made, "jit_impl", made) if isinstance(made, tuner.AutoTuneImpl) else made
    return inspect.unwrap(made.func if isinstance(made, _jit.JITImpl) else made)


def tensor_parameters(made: Any) -> set[str]:
    inner = _untuned(made)
    return set(inner.func.tensor_args) if isinstance(inner, _jit.JITImpl) else set()


def _arguments_for(factory: Any, setting: Setting) -> Setting:
    """Defaults are left to each side, except that a tuned function would then search."""
    function = _bare(factory)
    defaults = portable(_defaults(function))
    known = defaults | setting
    names = [name for name in inspect.signature(function).parameters if name not in tensor_parameters(factory)]
    arguments = {name: objects.assembled(name, known[name], setting) for name in names if name in known}
    if isinstance(factory, tuner.AutoTuneImpl):
        return arguments
    return {
        name: value for name, value in arguments.items() if name not in defaults or repr(defaults[name]) != repr(value)
    }


def make(module: ModuleType, flow: Flow, setting: Setting, is_forced: bool) -> tuple[Kernel, Invocation]:
    """Calls the factories. `is_forced` takes each function from the one around it, whatever that would return."""
    route = tuple(each.name for each in flow.functions)
    constants = {each: setting[each] for each in flow.constants}
    made = calling.outermost(module, route[0], constants)
    calls: list[Call] = []
    keywords = None
    measured = {each: setting[each] for each in flow.measured if each in setting}
    for level, name in enumerate(route):
        if isinstance(made, Kernel | _jit.PrimFunc) or getattr(_bare(made), "__name__", "") != name:
            continue  # a factory may call the next one itself
        function, given = _bare(made), _arguments_for(made, setting)
        made = _untuned(made)
        if level == len(route) - 1:
            made = made.compile(**calling.natively(module, given | measured, T.dtype))
            keywords = given
        else:
            is_cut = is_forced or not flow.returns_next(level)
            calls.append(Call(name, given, route[level + 1] if is_cut else ""))
            made = calling.call_factory(module, function if is_cut else made, calls[-1], T.dtype)
    kernel = Kernel(made) if isinstance(made, _jit.PrimFunc) else made
    if not (isinstance(kernel, Kernel) and kernel.is_defined_at(route[-1], flow.functions[-1].lineno)):
        raise Failure("rejected", f"`{route[0]}` returns something else", flow.functions[-1].lineno)
    return kernel, Invocation(route, tuple(calls), keywords, measured, kernel.returns, constants=constants)


def remake(module: ModuleType, program: Invocation) -> Kernel:
    """The kernel that `make` found in another process."""
    made = calling.outermost(module, program.route[0], program.constants)
    for call in program.calls:
        factory = _bare(made) if call.inner else _untuned(made)
        made = calling.call_factory(module, factory, call, T.dtype)
    if program.keywords is not None:
        made = _untuned(made).compile(**calling.natively(module, program.keywords | program.measured, T.dtype))
    return made if isinstance(made, Kernel) else Kernel(made)
