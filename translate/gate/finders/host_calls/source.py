"""Searches for calls of a source's host functions that launch its kernels."""

import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from translate.core.facts import KernelFacts
from translate.gate.case import ArrayInput, Case
from translate.gate.finders.factory.meta_tensors import MetaTensors
from translate.gate.finders.host_calls import guesses
from translate.gate.finders.host_calls.calls import FoundCalls, HostCall
from translate.gate.finders.host_calls.entries import entries_of
from translate.gate.finders.host_calls.hints import Entry
from translate.gate.finders.host_calls.repairs import Repairs, Stop
from translate.gate.finders.host_calls.side import Attempt, HostSide
from translate.gate.finders.host_calls.snapshots import is_plain
from translate.source import python_files
from translate.workers import sandbox

_FIRST_TRIES, _VARIED_TRIES = 120, 12  # calls, to make a first guess work, and a variation of it
_TRIES_A_KERNEL = 200
_SECONDS_A_KERNEL = 2  # of processor time, which only host code that is slow by itself runs out of
_TRIES_A_STOP = 40
_VARIATIONS = 8
_ENTRIES_A_KERNEL = 2  # the nearest gives its flags freely, and one further out gives truer shapes
_CASES_KEPT = 8  # of each kernel
_FEW_BLOCKS = 24
_MOST_UNROLLED = 16  # a guess may take a filter's width for a length, and would compile for minutes
_FRAMES_REPAIRED = 3


@dataclass
class _Goal:
    """One search for a call that launches a kernel."""

    entry: Entry
    kernel: str
    tries: int
    tried: set[str] = field(default_factory=set)
    second_best: Attempt | None = None


class HostSource(HostSide):
    def search(self, kernels: list[KernelFacts], seen: Sequence[HostCall]) -> FoundCalls:
        """`seen` are calls that the user's own code makes, at small sizes."""
        if sandbox.obstacle():  # nobody asked for the host code to run
            return FoundCalls()
        self._facts = {facts.name: facts for facts in kernels}
        self._budget = _TRIES_A_KERNEL * len(kernels)
        self._deadline = time.process_time() + _SECONDS_A_KERNEL * (1 + len(kernels))
        entries = entries_of(python_files.read(self._subject.path)[1], kernels)
        self._launching = self._functions = {entry.first_line: entry for entry in entries}
        by_name = {entry.name: entry for entry in entries if entry.is_callable}
        starts = [(by_name[call.entry], call) for call in seen if call.entry in by_name]
        starts += [(entry, guesses.first_call(entry)) for entry in by_name.values()]
        served = dict.fromkeys(self._facts, 0)
        worked: list[Attempt] = []
        for entry, call in starts:
            if wanted := [name for name in entry.reaches if served[name] < _ENTRIES_A_KERNEL]:
                attempts = self._attempts(entry, call, wanted)
                for name in _launched(attempts):
                    served[name] += 1
                worked += attempts
        launches = [case for attempt in worked for case in attempt.run.launches if self._is_usable(case)]
        cases = {name: _most_varied([case for case in launches if case.kernel == name]) for name in self._facts}
        return FoundCalls({name: found for name, found in cases.items() if found}, _to_compare(worked), bool(starts))

    def enlarged(self, calls: Sequence[HostCall]) -> dict[str, list[Case]]:
        """For each kernel, its first launch when these calls of `search` are made at full size."""
        launches: dict[str, list[Case]] = {}
        for call in calls:
            with MetaTensors():
                run = self.run(guesses.full_size(call))
            for case in run.launches:
                launches.setdefault(case.kernel, [case])
        return launches

    def _attempts(self, entry: Entry, call: HostCall, wanted: list[str]) -> list[Attempt]:
        """Those that launch something. One for each kernel that can be reached, and variations of it."""
        found: list[Attempt] = []
        for kernel in wanted:
            if kernel in _launched(found):
                continue
            start = found[0].call if found else call
            first = self._mended(entry, start, kernel, _TRIES_A_STOP if found else _FIRST_TRIES)
            found += [first] if first else []
            for number in range(_VARIATIONS if first else 2):  # a default may lead away from the kernel
                varied = guesses.varied(entry, first.call if first else start, number)
                found += filter(None, [self._mended(entry, varied, kernel, _VARIED_TRIES)])
            if not found:
                break
        return found

    def _mended(self, entry: Entry, call: HostCall, kernel: str, tries: int) -> Attempt | None:
        """The nearest call that launches the kernel and ends well; or else one that launches anything."""
        goal = _Goal(entry, kernel, tries)
        found = self._descend(goal, call, None)
        if found and (whole := self._with_whole_tiles(found)):
            found = self._descend(_Goal(entry, kernel, _VARIED_TRIES), whole, None) or found
        return found or goal.second_best

    def _descend(self, goal: _Goal, call: HostCall, before: tuple[Any, ...] | None) -> Attempt | None:
        """Goes on repairing for as long as each change gets further than the one `before`."""
        if not self._budget or len(goal.tried) >= goal.tries or repr(call) in goal.tried:
            return None
        goal.tried.add(repr(call))
        attempt = self.attempt(call)
        self._budget = 0 if attempt.run.is_late or time.process_time() > self._deadline else self._budget - 1
        if attempt.is_too_large:
            return self._descend(goal, guesses.smaller(call), before)
        is_launched = goal.kernel in _launched([attempt])
        if is_launched and not attempt.run.error:
            return attempt
        if attempt.run.launches and (is_launched or not goal.second_best):
            goal.second_best = attempt
        if attempt.cannot_load:
            return None
        stops = attempt.stops if attempt.run.error else self._turns_away(attempt, goal.kernel)
        progress = is_launched, [(each.line, each.instruction) for each in stops], [-len(e.unmet) for e in stops[-1:]]
        if before is not None and progress <= before:
            return None
        for stop in reversed(stops[-_FRAMES_REPAIRED:]):
            for changed in itertools.islice(Repairs(goal.entry, call, attempt.made, stop), _TRIES_A_STOP):
                if found := self._descend(goal, changed, progress):
                    return found
        return None

    def _turns_away(self, attempt: Attempt, kernel: str) -> list[Stop]:
        """Where each function on the way to the kernel left that way: by an early return, or in another branch."""
        stops = []
        for first_line, stop in reversed(attempt.returns.items()):
            if site := self._functions[first_line].sites.get(kernel):
                missed = replace(stop, line=site, instruction=0, is_missed=True)
                stops.append(missed if missed.unmet or stop.line >= site else stop)
        return stops

    def _odd_tiles(self, case: Case) -> set[int]:
        """The constants that Triton's compiler would reject, as it takes only powers of two for a tile's sides."""
        sides = (case.arguments.get(each.name) for each in self._facts[case.kernel].parameters if each.is_tile_side)
        return {side for side in sides if type(side) is int and side & (side - 1)}

    def _with_whole_tiles(self, attempt: Attempt) -> HostCall | None:
        call, odd = attempt.call, {side for case in attempt.run.launches for side in self._odd_tiles(case)}
        sizes = {name: 2 ** call.size(name).bit_length() for name in call.size_names() if call.size(name) in odd}
        return call.sized(sizes) if sizes else None

    def _is_usable(self, case: Case) -> bool:
        counts = (each for each in self._facts[case.kernel].parameters if each.unrolls and not each.tile_size)
        is_long = any(type(count := case.arguments.get(each.name)) is int and count > _MOST_UNROLLED for each in counts)
        return is_plain(case.arguments) and not self._odd_tiles(case) and not is_long


def _launched(attempts: list[Attempt]) -> set[str]:
    return {case.kernel for attempt in attempts for case in attempt.run.launches}


def _traits(case: Case) -> set[str]:
    def trait(value: object) -> object:
        if isinstance(value, ArrayInput):
            return value.dtype, "int" in value.dtype and value.values is not None and bool((value.values < 0).any())
        return (min(value, 2), value % 16 == 0) if type(value) is int else value

    return {f"{name} {trait(value)}" for name, value in case.arguments.items()}


def _most_varied(cases: list[Case]) -> list[Case]:
    """The first small one, and then each that adds most to those before it. Small ones win a tie."""
    rest = sorted(cases, key=lambda case: math.prod(case.grid) > _FEW_BLOCKS)
    chosen, seen = rest[:1], _traits(rest[0]) if rest else set()
    while rest and len(chosen) < _CASES_KEPT:
        best = max(rest, key=lambda case: len(_traits(case) - seen))
        if _traits(best) <= seen:
            break
        chosen.append(best)
        seen |= _traits(best)
    return chosen


def _to_compare(attempts: list[Attempt]) -> list[HostCall]:
    """For each function and each set of kernels, the first call that ended well."""
    calls: dict[tuple[str, frozenset[str]], HostCall] = {}
    for attempt in attempts:
        if not attempt.run.error and all(is_plain(case.arguments) for case in attempt.run.launches):
            calls.setdefault(
                (attempt.call.entry, frozenset(case.kernel for case in attempt.run.launches)), attempt.call
            )
    return list(calls.values())
