"""Counterparts of `triton.autotune` and `triton.heuristics`."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from translate.support.cutile.launching import PLANS  # each target has its own
from translate.support.from_triton.launching import Launchable, does_not_build
from translate.support.shared.graphs import is_tracing
from translate.support.shared.tuning import THIS_THREAD, card_name, checksum, may_tune, no_tuning
from translate.support.shared.winners import keep, recall


@dataclass(eq=False)
class Config:
    """Constants to try for a kernel. The rest only says which of the kernel's own settings to start from."""

    kwargs: dict[str, Any]
    num_warps: int = 4
    num_stages: int = 3
    num_ctas: int = 1
    maxnreg: int | None = None
    pre_hook: Callable[[dict[str, Any]], Any] | None = None
    ir_override: str | None = None

    def all_kwargs(self) -> dict[str, Any]:
        options = {"num_warps": self.num_warps, "num_ctas": self.num_ctas, "num_stages": self.num_stages}
        return self.kwargs | {name: value for name, value in options.items() if value is not None}

    def __eq__(self, other: object) -> bool:
        return vars(self) == getattr(other, "__dict__", None)

    def __hash__(self) -> int:
        return hash(tuple(sorted(self.all_kwargs())))


class Heuristics(Launchable):
    """Works out some of a kernel's arguments from the others."""

    def __init__(self, fn: Any, values: Mapping[str, Callable[[dict[str, Any]], Any]]) -> None:
        self.fn = fn
        self.arg_names = fn.arg_names
        self.values = values

    def run(self, *arguments: Any, **keywords: Any) -> Any:
        named = dict(zip(self.arg_names, arguments, strict=False), **keywords)
        for name, rule in self.values.items():
            named[name] = keywords[name] = rule(named)
        return self.fn.run(*arguments, **keywords)


def heuristics(values: Mapping[str, Callable[[dict[str, Any]], Any]]) -> Callable[[Any], Heuristics]:
    return functools.partial(Heuristics, values=values)


@contextlib.contextmanager
def timing_launches() -> Iterator[list[float]]:
    """Inside it, this thread's launches run on copies of what they write, and add their times to the list."""
    outer = getattr(THIS_THREAD, "trial_times", None)
    THIS_THREAD.trial_times = []
    try:
        yield THIS_THREAD.trial_times
    finally:
        THIS_THREAD.trial_times = outer


class Autotuner(Launchable):
    """Launches a kernel with the fastest of its configurations, for each value of `key` and each set of dtypes."""

    # Trials run on copies, so there is nothing for `restore_value` to do. `timing` has the options of Triton's timer.

    def __init__(
        self,
        fn: Any,
        configs: Sequence[Any],
        key: Sequence[str],
        prune_configs_by: Mapping[str, Any] | None = None,
        reset_to_zero: Sequence[str] | None = None,
        restore_value: Sequence[str] | None = None,
        pre_hook: Callable[..., Any] | None = None,
        post_hook: Callable[..., Any] | None = None,
        **timing: Any,
    ) -> None:
        self.fn = self.base_fn = fn
        while hasattr(self.base_fn, "fn"):
            self.base_fn = self.base_fn.fn
        self.arg_names = fn.arg_names
        self.configs = configs or [Config({})]
        self.best_config = self.configs[0]
        self.keys = key
        self.pruning = prune_configs_by or {}
        self.reset_to_zero = reset_to_zero or ()
        self.pre_hook = pre_hook or self.reset
        self.post_hook = post_hook
        self.cache: dict[tuple[Any, ...], Any] = {}

    def run(self, *arguments: Any, **keywords: Any) -> Any:
        named = dict(zip(self.arg_names, arguments, strict=False), **keywords)
        config = self.configs[0]
        if len(self.configs) > 1 and (is_tracing() or keywords["warmup"]):  # nothing can be timed
            config = self.pruned(arguments, keywords)[0] if self.pruning else self.best_config
        elif len(self.configs) > 1:
            key = tuple(named[name] for name in self.keys if name in named)
            key += tuple(named[name].dtype for name in self.arg_names if hasattr(named.get(name), "dtype"))
            config = self.best_config = self.cache.get(key) or self.choose(key, arguments, keywords)
        if config.pre_hook:
            config.pre_hook(named | config.all_kwargs())
        return self.fn.run(*arguments, **keywords, **config.all_kwargs())

    def reset(self, named: dict[str, Any], reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            if named[name] is not None:
                named[name].zero_()

    def pruned(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
        positional = dict(zip(self.arg_names, arguments, strict=False))
        configs = list(self.configs)
        if prune := self.pruning.get("early_config_prune"):
            configs = list(prune(self.configs, positional, **keywords))
        if not configs:
            raise ValueError(f"{self.base_fn.__name__}: `early_config_prune` left no configuration")
        if model := self.pruning.get("perf_model"):
            top = self.pruning.get("top_k", 1.0)
            count = max(int(len(self.configs) * top), 1) if isinstance(top, float) else top
            if len(configs) > count:
                configs = sorted(configs, key=lambda each: model(**positional, **keywords, **each.all_kwargs()))[:count]
        return configs

    def distinct(self, configs: list[Any]) -> list[Any]:
        """One of each group that differs only in options for Triton's compiler."""
        distinct: dict[Any, Any] = {}
        for config in configs:
            distinct.setdefault((self.constants_of(config), config.pre_hook), config)
        return list(distinct.values())

    def constants_of(self, config: Any) -> str:
        return str({name: value for name, value in config.all_kwargs().items() if name in self.arg_names})

    def choose(self, key: tuple[Any, ...], arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        configs = self.distinct(self.pruned(arguments, keywords))
        label = f"{self.base_fn.__name__} {checksum(self.base_fn)} | {card_name()} | {key}"
        label += f" | {list(map(self.constants_of, configs))}"
        position = recall(label).get("position", -1)
        if position not in range(len(configs)) and len(configs) > 1 and may_tune():
            with contextlib.suppress(torch.OutOfMemoryError):  # there is no room for copies
                position = configs.index(self.fastest(configs, arguments, keywords))
                keep(label, position=position)
        config = configs[position if position in range(len(configs)) else 0]
        named = dict(zip(self.arg_names, arguments, strict=False), **keywords)
        self.pre_hook(named | config.all_kwargs(), reset_only=True)
        self.cache[key] = config
        return config

    def fastest(self, configs: list[Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        """All are timed with the kernel's first settings. Only the best few have their settings searched."""
        with no_tuning():
            times = [self.time(config, arguments, keywords) for config in configs]
        PLANS.clear()  # or the kernel would keep those settings
        best = sorted(range(len(configs)), key=times.__getitem__)[:3]
        finalists = [configs[position] for position in best if times[position] < 1.3 * min(times)]
        if len(finalists) < 2:  # if none builds, the launch will say why
            return configs[best[0]]
        return min(finalists, key=lambda config: self.time(config, arguments, keywords))

    def time(self, config: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> float:
        """One that does not build takes for ever."""
        named = dict(zip(self.arg_names, arguments, strict=False), **keywords) | config.all_kwargs()
        if config.pre_hook:
            config.pre_hook(named)
        self.pre_hook(named)
        failure = None
        try:
            with timing_launches() as times:
                self.fn.run(*arguments, **keywords, **config.all_kwargs())
        except Exception as error:
            failure = error
        if self.post_hook:
            self.post_hook(named, exception=failure)
        if failure and not does_not_build(failure):
            raise failure
        return math.inf if failure else times[-1]


def autotune(configs: Sequence[Any], key: Sequence[str], *others: Any, **options: Any) -> Callable[[Any], Autotuner]:
    return lambda fn: Autotuner(fn, configs, key, *others, **options)
