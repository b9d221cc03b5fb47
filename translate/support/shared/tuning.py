"""Finds a kernel's fastest settings, once for each card and kind of call."""

import contextlib
import functools
import inspect
import math
import os
import re
import sys
import threading
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from translate.support.shared.timing import span, tensors_in, time_launch, with_copies
from translate.support.shared.winners import REMEMBERED, keep, recall

Settings = dict[str, Any]
Choices = dict[str, list[Any]]  # the values of each setting, the likeliest first

# The settings that were fastest when this file was checked or tuned: by kernel, card and kind of call.
WINNERS: dict[str, dict[str, dict[str, Settings]]] = {}
IS_PINNED = False  # whether to search nothing, so that all processes agree

FAMILIES: dict[str, dict[Any, Settings]] = {}  # the winner of each kernel, among those that are alike
THIS_THREAD = threading.local()


@contextlib.contextmanager
def no_tuning() -> Iterator[None]:
    """Inside it, this thread's kernels take their first choices."""
    outer = getattr(THIS_THREAD, "is_paused", False)
    THIS_THREAD.is_paused = True
    try:
        yield
    finally:
        THIS_THREAD.is_paused = outer


def may_tune() -> bool:
    is_disabled = os.environ.get("DISABLE_AUTOTUNE", "0") not in ("", "0")
    if IS_PINNED or is_disabled or getattr(THIS_THREAD, "is_paused", False):
        return False
    return torch.cuda.is_available() and not torch.cuda.is_current_stream_capturing()


def call_kind(value: Any) -> str:
    """What tuning tells calls apart by. For a tensor that is its dtype, its rough size and its layout."""
    if isinstance(value, list | tuple):
        return f"({', '.join(dict.fromkeys(map(call_kind, value)))})"
    if not isinstance(value, torch.Tensor):
        return getattr(value, "__name__", None) or str(value)
    kind = f"{str(value.dtype).removeprefix('torch.')}[2^{value.numel().bit_length()}]"
    strides = [stride for stride, size in zip(value.stride(), value.shape, strict=True) if size > 1]
    if strides and strides[-1] != 1:
        kind += " strided"
    if value.data_ptr() % 16 or any(stride * value.itemsize % 16 for stride in strides if stride != 1):
        kind += " unaligned"
    return kind


@functools.cache
def checksum(code: Any) -> int:
    """Of a function's or a module's text."""
    return zlib.crc32(inspect.getsource(code).encode())


def card_name() -> str:
    return torch.cuda.get_device_name() if torch.cuda.is_available() else "none"


def written_winner(function: Any, kind: str) -> tuple[Settings, bool]:
    """What `WINNERS` has for the most similar kind of call on this card, and whether that is this very kind."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    path = Path(code.co_filename).parts if code else ()
    # Where files share this code, the end of a kernel's path comes before its name.
    names = ("/".join([*path[start:], getattr(function, "__name__", "")]) for start in range(len(path) + 1))
    kinds = next((WINNERS[name] for name in names if name in WINNERS), {}).get(card_name(), {})
    if kind in kinds or not kinds:
        return kinds.get(kind, {}), kind in kinds
    parts = set(enumerate(kind.split(", ")))
    return kinds[max(kinds, key=lambda other: len(parts.intersection(enumerate(other.split(", ")))))], False


def note_winner(function: Any, kind: str, settings: Settings) -> None:
    """For a search of the host code's own, so that a check of this file can write the winner into `WINNERS`."""
    name = getattr(function, "__name__", "")
    REMEMBERED[f"{name} | {kind}"] = {"kernel": name, "card": card_name(), "kind": kind, "settings": settings}


def is_at_memory_limit(size: int, time_us: float) -> bool:
    """Whether moving so many bytes explains the time. A launch that takes less does not move them all."""
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    bytes_per_us = getattr(card, "memory_clock_rate", 0) * getattr(card, "memory_bus_width", 0) / 4000
    least = size / bytes_per_us if bytes_per_us else math.inf
    return least <= time_us <= least / 0.87 + 3  # no kernel gets much nearer to the peak


class Search:
    """Chooses the settings for one call of a kernel. A toolkit's subclass says how to compile and launch."""

    toolkit = ""  # its module
    rounds = 1  # each times the settings that differ from the best in one thing
    errors: tuple[type[Exception], ...] = ()  # what settings raise if they defeat the compiler or do not fit

    def __init__(self, function: Any, arguments: Sequence[Any], writes: Sequence[Any], updates: Sequence[Any] | None):
        """`updates` are the arrays that it both reads and writes. None says that it must not run twice at all."""
        self.function = function
        self.arguments = arguments
        self.writes = writes
        self.updates = updates
        self.has_compared = False

    def fit(self, settings: Settings) -> Settings:
        """These settings, or simpler ones if these do not fit the GPU."""
        return settings

    def compile(self, trials: list[Settings]) -> None:
        """Compiles them side by side, if the toolkit can."""

    def launch(self, settings: Settings, arguments: Sequence[Any]) -> None:
        raise NotImplementedError

    def best(self, choices: Choices, described: Sequence[Any]) -> Settings:
        """`described` are the call's arrays and constants."""
        name = self.function.__name__
        kind = ", ".join(map(call_kind, described))
        version = getattr(sys.modules.get(self.toolkit), "__version__", "")
        text = checksum(inspect.unwrap(self.function).__code__)
        key = f"{name} {text} | {card_name()} | {self.toolkit} {version} | {kind} | {choices}"
        winner, is_known = written_winner(self.function, kind)
        if not (is_known or IS_PINNED) and isinstance(recall(key).get("settings"), dict):
            winner, is_known = recall(key)["settings"], True
        first = first_of(choices, winner)
        if is_known or self.updates is None or not may_tune():
            return self.fit(first)
        varied = {setting: values for setting, values in choices.items() if len(values) > 1}
        try:
            if len(varied) > 1 and self.size() >= 2**24:
                found = self.long_search(first, choices, described)
            else:
                found = self.fastest(self.fit(first), choices)
        except torch.OutOfMemoryError:  # there is no room for copies
            return self.fit(first)
        keep(key, kernel=name, card=card_name(), kind=kind, settings={each: found[each] for each in varied})
        return found

    def long_search(self, first: Settings, choices: Choices, described: Sequence[Any]) -> Settings:
        """Kernels with the same choices, dtypes and tiles tend to have one winner, as a model's matrix products do."""
        arrays = {re.sub(r"\[.*]", "", call_kind(each)) for each in tensors_in(described)}  # without their sizes
        constants = [call_kind(each) for each in described if not isinstance(each, torch.Tensor)]
        family = FAMILIES.setdefault(f"{card_name()} | {sorted(arrays)} | {constants} | {choices}", {})
        others = [] if self.function in family else list(family.values())  # at another size, it searches again
        if len(others) > 1 and all(each == others[0] for each in others):
            return self.fit(first_of(choices, others[0]))
        first = first_of(choices, others[-1]) if others else first
        self.compile([first, *neighbours(first, choices)])  # side by side, and not the first alone
        found = self.fastest(self.fit(first), choices)
        if self.has_compared:
            family[self.function] = found
        return found

    def size(self) -> int:
        """The bytes that a launch moves, if it reads or writes each element once."""
        once = {(each.data_ptr(), each.shape, each.stride()): each for each in tensors_in(self.arguments)}
        arrays = [*once.values(), *tensors_in(self.updates or ())]
        return sum(min(each.numel(), span(each)) * each.itemsize for each in arrays if each.numel())

    def fastest(self, best: Settings, choices: Choices) -> Settings:
        trials = [best]
        times = [self.time(best)]

        def try_all(candidates: list[Settings]) -> Settings:
            new = [each for each in candidates if each not in trials]
            self.compile(new)
            trials.extend(new)
            times.extend(self.time(each) * 1.01 for each in new)  # noise alone is no reason to change
            return trials[times.index(min(times))]

        if times[0] < 10:  # most of that is the launch's own
            return best
        if self.size() and is_at_memory_limit(self.size(), times[0]):
            return best
        self.has_compared = True
        for _ in range(self.rounds):
            start = best
            changes = [(name, value) for name, values in choices.items() for value in values]
            try_all(neighbours(start, choices))
            time_with = {(name, value): times[trials.index(start | {name: value})] for name, value in changes}
            gains = [change for change in changes if time_with[change] < times[trials.index(start)]]
            best = try_all([start | dict(sorted(gains, key=time_with.__getitem__, reverse=True))])
            if min(times) > 0.97 * times[trials.index(start)]:  # another round would compile much, and gain less
                break
        return best

    def measure(self, settings: Settings) -> float:
        copies = functools.partial(with_copies, self.arguments, self.updates or (), self.writes)
        return time_launch(functools.partial(self.launch, settings), copies)

    def time(self, settings: Settings) -> float:
        """Settings that fail take for ever."""
        try:
            return self.measure(settings)
        except torch.OutOfMemoryError:
            raise
        except self.errors:
            return math.inf


def neighbours(settings: Settings, choices: Choices) -> list[Settings]:
    """Those that differ in one thing."""
    return [settings | {name: each} for name, values in choices.items() for each in values if each != settings[name]]


def first_of(choices: Choices, winner: Any) -> Settings:
    """A winner's value counts only where it is among the choices, so a wrong one can only cost time."""
    first = {name: values[0] for name, values in choices.items()}
    for name, values in choices.items():
        if name in winner and winner[name] in values:
            first[name] = values[values.index(winner[name])]
    return first


def next_power_of_two(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


def row_parts(elements: int, rows: int) -> int:
    """Among how many blocks to split an accumulator's rows, so that each part fits the registers."""
    return max(min(next_power_of_two(elements >> 15), rows // 64), 1)


def split(grid: Sequence[int], parts: int) -> tuple[int, int, int]:
    """The grid's last axis counts the parts of each block."""
    x, y, _ = (*grid, 1, 1)[:3]
    return x, y, parts


def in_waves(grid: Sequence[int], waves: int) -> tuple[int, ...]:
    """A larger grid, for a kernel that computes the same on any."""
    return min(grid[0] * waves, max(grid[0], 2**20)), *grid[1:]
