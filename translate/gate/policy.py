"""The rules in which the checks of different kinds of files differ."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from translate.gate.compare import ON_GPU, SIMULATED, Expectation, Strictness


@dataclass(frozen=True)
class Policy:
    strictness: Strictness = SIMULATED  # in the simulators
    evidence: Callable[[Expectation], dict[str, float]] = Expectation.shown_by_scale
    needs_each_result: bool = False  # to be shown by some case
    target_goals: tuple[str, ...] | None = None  # the kinds that cases have to reach; None for all
    ragged_tries: int = 6  # a mask's edge is out of reach once this many ragged cases ran its access and missed it
    cases_with_fallback: float = math.inf  # later ones take that path too only if they reach a new line
    tunes_once: bool = True  # the first case that the gate makes runs with tuning, from a cold cache
    host_may_copy: bool = False  # with torch, and compute with integers. It may never compute with floats.
    may_not_build: bool = False  # a made-up case that the source's back end rejects is not asked of the target's
    takes_pointers: bool = False  # so only the source's own accesses show how far an array goes
    keeps_literals: bool = False  # the target has no constant that is nearly one of the source's in its place
    is_trusted: bool = True  # else it may be trying to fool the gate


KERNELS = Policy()
# Every size of a ragged case is ragged at once, so a few cases show which edges can be met.
FACTORIES = Policy(ragged_tries=2)
# Such a kernel often stores one element a block.
POINTERS = Policy(
    replace(SIMULATED, fewest_flushed=2),
    ragged_tries=2,
    may_not_build=True,
    takes_pointers=True,
    keeps_literals=True,
    cases_with_fallback=4,
)
_CODE = ("load", "store", "descriptor load", "descriptor store", "atomic", "true branch", "false branch", "loop")
FROM_TORCH = Policy(evidence=Expectation.shown_by_spread, needs_each_result=True, target_goals=_CODE, tunes_once=False)
CANDIDATES = Policy(
    strictness=ON_GPU,  # two authors sum in different orders, as a GPU and a simulator do
    evidence=Expectation.shown_by_spread,
    needs_each_result=True,
    target_goals=_CODE,
    tunes_once=False,
    host_may_copy=True,
    is_trusted=False,
)
