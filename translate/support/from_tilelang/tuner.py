"""TileLang's tuner."""

import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any, Self

import torch

from translate.support.from_tilelang.builds import specialized, traceable
from translate.support.from_tilelang.eager import Compiled
from translate.support.from_tilelang.programs import jit
from translate.support.from_tilelang.trials import Trials, can_run_trials, without_pass_configs
from translate.support.shared.graphs import is_tracing
from translate.support.shared.tuning import Settings


def autotune(configs: Any, do_not_specialize: Any = None, **options: Any) -> Callable[[Any], Any]:
    """Searches once for each kind of call."""

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)
        is_eager = hasattr(function, "run_time")
        found: dict[str, tuple[Settings, Any, Any]] = {}  # each winner, with its time and the reference's

        def build(args: Sequence[Any], kwargs: dict[str, Any], config: Settings) -> Any:
            if is_eager:
                return Compiled(function, *args, **kwargs, **config)
            return function(*args, **kwargs, **config)

        def search(args: Sequence[Any], kwargs: dict[str, Any], call: str) -> tuple[Settings, Any, Any]:
            space = without_pass_configs(configs(*args, **kwargs) if callable(configs) else configs)
            if not space[0].keys().isdisjoint(signature.bind_partial(*args, **kwargs).arguments):
                return {}, None, None  # the caller has chosen
            trials = Trials(**options)
            config, latency = trials.best(space, functools.partial(build, args, kwargs), function, call)
            return config, latency, trials.ref_latency

        def result_for(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Settings, Any, Any]:
            given = signature.bind_partial(*args, **kwargs).arguments.items()
            kept = [(name, value) for name, value in given if name not in (do_not_specialize or ())]
            kinds = [(name, (a.shape, a.dtype) if torch.is_tensor(a) else a) for name, a in kept]
            call = str(specialized(kinds) if is_tracing() else kinds)
            if call in found:
                return found[call]
            result = search(args, kwargs, call)
            if can_run_trials():  # or else a later call may find a better one
                found[call] = result
            return result

        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            config, latency, ref_latency = result_for(args, kwargs)
            made = function(*args, **kwargs, **config)
            if hasattr(made, "specs"):
                made.config, made.latency, made.ref_latency = config, latency, ref_latency
            return made

        tuned = traceable(run, is_factory=not is_eager)
        tuned.compile = lambda *args, **kwargs: build(args, kwargs, result_for(args, kwargs)[0])
        return tuned

    return decorate


class AutoTuner:
    def __init__(self, kernel: Any, configs: Sequence[Settings]) -> None:
        self.factory = kernel
        self.configs = configs
        self.out_idx = None
        self.trials = Trials()

    def set_compile_args(self, out_idx: Any = None, *others: Any, **options: Any) -> Self:
        self.out_idx = out_idx
        return self

    def set_profile_args(self, *args: Any, **options: Any) -> Self:
        self.trials = Trials(*args, **options)
        return self

    def call_text(self) -> str:
        """Such a factory takes its sizes from the function around it."""
        try:
            around = inspect.getclosurevars(inspect.unwrap(self.factory))
        except (TypeError, ValueError):  # it is no plain function, or a variable has no value yet
            return repr(self.factory)
        plain = bool | int | float | str | tuple | list | torch.dtype
        values = {**around.globals, **around.nonlocals}
        return str({name: value for name, value in sorted(values.items()) if isinstance(value, plain)})

    def run(self, *args: Any, **options: Any) -> types.SimpleNamespace:
        build = jit(self.factory, self.out_idx)
        space = without_pass_configs(self.configs)
        config, latency = self.trials.best(space, lambda config: build(**config), self.factory, self.call_text())
        kernel = build(**config)
        kernel.config, kernel.latency, kernel.ref_latency = config, latency, self.trials.ref_latency
        return types.SimpleNamespace(kernel=kernel, config=config, latency=latency, ref_latency=kernel.ref_latency)

    __call__ = run
