"""Configurations and hooks for `triton.autotune`."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

import torch
import triton

from translate.support.shared.tuning import THIS_THREAD, Choices, Search, Settings, next_power_of_two
from translate.support.triton.arguments import listed


def configs(**choices: list[Any]) -> list[triton.Config]:
    """Every combination of these values."""
    options = {"sanitize_overflow": False}  # integers wrap
    if not torch.version.hip:
        options["enable_reflect_ftz"] = False  # or the math functions would take subnormals for zero
    result = []
    for values in itertools.product(*choices.values()):
        settings = dict(zip(choices, values, strict=True))
        warps = settings.pop("num_warps")
        stages = settings.pop("num_stages", 1)
        result.append(triton.Config(settings | options, num_warps=warps, num_stages=stages))
    return result


def warp_size() -> int:
    """64 on AMD's Instinct cards."""
    if torch.version.hip and torch.cuda.is_available():
        return torch.cuda.get_device_properties(torch.cuda.current_device()).warp_size
    return 32


def for_tiles(elements: int, threads: int = 0, stages: int | None = None) -> Choices:
    """What is worth timing for tiles of so many elements. The source's own threads and stages come first."""
    warp = warp_size()
    warps = min(next_power_of_two(elements // (32 * warp)), 16)
    others = [count for count in (2 * warps, 4 * warps, warps // 2) if 1 <= count <= min(elements, 1024) // warp]
    hinted = [warps_for(max(threads, min(elements // 64, 512)))] if threads and others else []
    choices = {"num_warps": [*hinted, warps, *others]}
    return choices if stages is None else choices | {"num_stages": [stages or 1, 1, 3]}


def for_product(elements: int, threads: int = 0, stages: int | None = None) -> Choices:
    """What is worth timing for accumulators of so many elements. The source's own threads and stages come first."""
    usual = [2, 3] if torch.version.hip else [3, 4, 2]  # AMD's cards have less shared memory
    if elements >= 2**16:  # that spills anyway
        return {"num_warps": [8], "num_stages": usual[:1]}
    warps = [8, 4] if elements > 2**14 else [4, 8]
    hinted = [warps_for(max(threads, min(elements // 64, 256)))] if threads else []
    return {"num_warps": hinted + warps, "num_stages": usual if stages is None else [stages or 1, *usual]}


def warps_for(threads: int) -> int:
    return min(next_power_of_two(threads // 64 + 1), 16)


def has_tma() -> bool:
    return not (triton.knobs.runtime.interpret or torch.version.hip) and torch.cuda.get_device_capability()[0] >= 9


class ConfigSearch(Search):
    toolkit = "triton"
    rounds = 2
    errors = (RuntimeError, triton.TritonError)

    def __init__(self, kernel: Any, grid: Any, named: dict[str, Any], writes: Sequence[str], updates: Any) -> None:
        named = {name: getattr(value, "members", value) for name, value in named.items()}
        may_repeat = updates is not None and not triton.knobs.runtime.interpret  # the interpreter is not worth timing
        updated = [named[name] for name in updates] if may_repeat else None
        super().__init__(kernel.base_fn, list(named.values()), [named[name] for name in writes], updated)
        self.kernel = kernel
        self.grid = grid
        self.named = named
        self.options: list[tuple[Settings, triton.Config]] = []

    def winner(self, configs: list[triton.Config], prefer: Callable[[Any], Choices]) -> triton.Config:
        """Where the list holds every combination of its values, one setting is varied at a time. Else all are timed."""
        rows = [config.all_kwargs() for config in configs]
        choices = {name: list(dict.fromkeys(row.get(name) for row in rows)) for name in rows[0]}
        is_uniform = all(row.keys() == choices.keys() for row in rows)
        if is_uniform and math.prod(map(len, choices.values())) == len(set(map(str, rows))):
            self.options = list(zip(rows, configs, strict=True))
            preferred = prefer(SimpleNamespace(**rows[0] | self.named)) | ({} if has_tma() else {"USE_TMA": [False]})
            for name in preferred.keys() & choices.keys():
                values = [each for each in dict.fromkeys(preferred[name]) if each in choices[name]]
                choices[name] = values or choices[name]
        else:
            self.options = [({"config": str(config)}, config) for config in configs]
            choices = {"config": list(map(str, configs))}
        arrays = [each for each in self.arguments if isinstance(each, torch.Tensor | list)]
        keys = [self.named.get(name) for name in self.kernel.keys if name != "size_class"]
        return self.config_of(self.best(choices, arrays + keys))

    def config_of(self, settings: Settings) -> triton.Config:
        return next(config for row, config in self.options if row == settings)

    def simpler(self, settings: Settings) -> Iterator[Settings]:
        """Fewer stages first. Bulk copies each hold shared memory of their own."""
        rows = [row for row, _ in self.options]
        if "config" in settings:
            yield from [settings, *rows]
            return
        for form in [settings, settings | {"USE_TMA": False}]:
            trials = [form | {"num_stages": stages} for stages in range(settings["num_stages"], 0, -1)]
            yield from (each for each in trials if each in rows)

    def fit(self, settings: Settings) -> Settings:
        if triton.knobs.runtime.interpret:
            return settings
        for trial in self.simpler(settings):
            with contextlib.suppress(triton.OutOfResources):
                self.kernel.fn[(0,)](**self.keywords(trial, self.arguments))  # an empty grid only loads the kernel
                return trial
        raise RuntimeError(f"{self.function.__name__}: these tiles need more shared memory than the GPU has")

    def compile(self, trials: list[Settings]) -> None:
        device = triton.runtime.driver.active.get_current_device()  # the driver has to load before the threads start

        def warm_up(keywords: dict[str, Any]) -> None:
            with torch.cuda.device(device), contextlib.suppress(*self.errors):
                self.kernel.fn.warmup(grid=(1,), **keywords)

        with ThreadPoolExecutor() as pool:
            list(pool.map(warm_up, [self.keywords(each, self.arguments) for each in trials]))

    def launch(self, settings: Settings, arguments: Sequence[Any]) -> None:
        self.kernel.fn[self.grid](**self.keywords(settings, arguments))

    def keywords(self, settings: Settings, arguments: Sequence[Any]) -> dict[str, Any]:
        values = list(arguments)
        for position, value in enumerate(arguments):
            if isinstance(value, list):
                values[position : position + 3] = listed(value)
        config = self.config_of(settings)
        keywords = dict(zip(self.named, values, strict=True)) | config.all_kwargs()
        if config.pre_hook:
            config.pre_hook(keywords)
        return keywords


def search(
    kernel: Callable[[], Any],
    prefer: Callable[[Any], Choices],
    writes: Sequence[str] = (),
    updates: Sequence[str] | None = (),
) -> dict[str, Any]:
    """Hooks with which `triton.autotune` keeps its winners on disk, and repeats no update of the caller's arrays."""
    # `prefer` orders and narrows the configurations for a call. `updates` names the arrays that the kernel both reads
    # and writes, and is None for a kernel that must not run twice.

    def prune(configs: list[triton.Config], named: dict[str, Any], **keywords: Any) -> list[triton.Config]:
        if keywords.pop("warmup", True):
            return configs
        grid = keywords.pop("grid")
        return [ConfigSearch(kernel(), grid, named | keywords, writes, updates).winner(configs, prefer)]

    def skip_timing(launch: Callable[[], None], quantiles: Sequence[float]) -> list[float]:
        return [0.0] * len(quantiles)  # only the winner is left

    def skip_run(named: dict[str, Any], reset_only: bool = False) -> None:
        if not reset_only:  # another timer has taken that one's place, and would run on the caller's arrays
            raise triton.OutOfResources(0, 0, "timing")

    return {"prune_configs_by": {"early_config_prune": prune}, "do_bench": skip_timing, "pre_hook": skip_run}


def with_asked(choices: Choices) -> Choices:
    """Puts the launch's own `num_warps` and `num_stages` first."""
    options = getattr(THIS_THREAD, "options", {})
    return {name: [options[name], *values] if options.get(name) else values for name, values in choices.items()}
