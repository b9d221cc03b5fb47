"""Checks and times the configurations that a source lists for its tuner."""

import contextlib
import functools
import inspect
import threading
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import torch

from translate.support.from_tilelang.profiler import Profiler, do_bench
from translate.support.shared.graphs import is_tracing
from translate.support.shared.timing import with_copies
from translate.support.shared.tuning import IS_PINNED, Settings, may_tune, no_tuning, note_winner, written_winner
from translate.support.shared.winners import keep, recall

TUNING_INPUTS = threading.local()


class tuning_inputs:
    """While this thread is inside it, `autotune` times with these tensors."""

    def __init__(self, *tensors: Any) -> None:
        self.tensors = tensors[0] if isinstance(tensors[0], list | tuple) else tensors

    @staticmethod
    def current() -> Any:
        return getattr(TUNING_INPUTS, "tensors", None)

    def __enter__(self) -> None:
        self.outer = self.current()
        TUNING_INPUTS.tensors = self.tensors

    def __exit__(self, *error: object) -> None:
        TUNING_INPUTS.tensors = self.outer


def can_run_trials() -> bool:
    """Not where new tensors are fake, or launches are being captured."""
    if is_tracing() and type(torch.empty(0)) is not torch.Tensor:
        return False
    return not (torch.cuda.is_available() and torch.cuda.is_current_stream_capturing())


def winner_key(function: Any, call: str, configs: Sequence[Settings]) -> str:
    """An edit anywhere in the function's file starts a new search, since its kernels stand outside it."""
    bare = inspect.unwrap(getattr(function, "func", function))
    text = 0
    with contextlib.suppress(OSError, TypeError):  # it has no source
        text = zlib.crc32("".join(inspect.findsource(bare)[0]).encode())
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else "none"
    return f"{getattr(bare, '__qualname__', '')} {text} | {card} | torch {torch.__version__} | {call} | {configs}"


class Trials:
    """Checks and times the configurations of one search, on tensors of their own."""

    def __init__(
        self,
        warmup: float = 25,
        rep: float = 100,
        timeout: float = 30,
        supply_type: Any = None,
        ref_prog: Any = None,
        supply_prog: Any = None,
        rtol: float = 1e-2,
        atol: float = 1e-2,
        max_mismatched_ratio: float = 0.01,
        skip_check: bool = False,
        manual_check_prog: Any = None,
        *others: Any,
        **options: Any,
    ) -> None:
        self.supply_type = supply_type
        self.supply_prog = supply_prog
        self.given = tuning_inputs.current()
        self.reference = ref_prog
        self.manual_check = manual_check_prog
        self.tolerance = {"rtol": rtol, "atol": atol, "max_mismatched_ratio": max_mismatched_ratio}
        self.is_checked = ref_prog is not None and not skip_check
        self.ref_latency: float | None = None

    def inputs_for(self, program: Any) -> Sequence[Any]:
        if self.given is not None:
            return with_copies(self.given, self.given)
        if self.supply_prog:
            return self.supply_prog(program.parameters())
        return program.sample_inputs(self.supply_type)

    def check_reference(self, program: Any, inputs: Sequence[Any]) -> None:
        profiler = Profiler(program, lambda: inputs)
        if self.manual_check:
            profiler.manual_assert_close(self.reference, inputs, self.manual_check)
        else:
            profiler.assert_allclose(self.reference, inputs, **self.tolerance)

    def time(self, program: Any, is_timed: bool) -> float:
        """Milliseconds for one call. It raises if the program does not run, or fails the check."""
        inputs = self.inputs_for(program)
        if self.is_checked:
            self.check_reference(program, inputs)
        else:
            program(*inputs)
        if not is_timed:
            return 0.0
        if self.reference and self.ref_latency is None:
            self.ref_latency = do_bench(functools.partial(self.reference, *inputs), rep=10)
        return do_bench(functools.partial(program, *inputs), rep=10)

    def best(
        self, configs: list[Settings], build: Callable[[Settings], Any], function: Any, call: str
    ) -> tuple[Settings, Any]:
        """The fastest configuration that passes, and its time. With DISABLE_AUTOTUNE=1, the first that does."""
        if len(configs) == 1 and not self.is_checked:
            return configs[0], None
        key = winner_key(function, call, configs)
        kind = f"{len(configs)} configurations, call {zlib.crc32(f'{call} {configs}'.encode()):08x}"
        kept, is_known = written_winner(function, kind)
        if not (is_known or IS_PINNED):
            kept = recall(key)
        if kept.get("position") in range(len(configs)) and self.still_passes(configs[int(kept["position"])], build):
            self.ref_latency = kept.get("ref_latency")
            return configs[int(kept["position"])], kept.get("latency")
        if not can_run_trials():
            if self.is_checked:
                raise RuntimeError("the tuner cannot run its check while a graph is recorded: call this once before")
            return configs[0], None
        is_timed = may_tune()
        times = self.times(configs, build, is_timed)
        position = min(times, key=times.__getitem__, default=0)
        if times and is_timed:
            winner = {"position": position, "latency": times[position], "ref_latency": self.ref_latency}
            keep(key, **winner)
            note_winner(function, kind, winner)
        return configs[position], times.get(position)

    def still_passes(self, config: Settings, build: Callable[[Settings], Any]) -> bool:
        """A kept winner is run once, since the factory may read values that its key does not hold."""
        if not can_run_trials():
            return True
        with no_tuning(), contextlib.suppress(Exception):
            self.time(build(config), is_timed=False)
            return True
        return False

    def times(self, configs: list[Settings], build: Callable[[Settings], Any], is_timed: bool) -> dict[int, float]:
        """Of those that pass, by their positions."""
        times = {}
        errors = []
        with no_tuning():
            for position, config in enumerate(configs):
                try:
                    times[position] = self.time(build(config), is_timed)
                except Exception as error:  # it does not fit, or it is wrong
                    errors.append(error)
                if times and not is_timed:
                    break
        if not times and self.is_checked:
            raise RuntimeError("Auto-tuning failed: no configuration ran and passed the check") from errors[0]
        return times


def without_pass_configs(configs: Sequence[Settings]) -> list[Settings]:
    return [{name: value for name, value in each.items() if name != "pass_configs"} for each in configs]
