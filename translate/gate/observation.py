"""What the workers tell of a case."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from translate.gate.case import Array, Case, same_bits
from translate.simulators.machine import Goal

_SOME_LINE = -1


@dataclass
class Launched:
    """What is known of one launch."""

    language: str
    name: str
    file: str = ""
    line: int = 0
    numbers: dict[str, int] = field(default_factory=dict)  # its plain integer arguments
    settings: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, int] = field(default_factory=dict)  # the bytes of each
    factory: str = ""  # the outermost function around a TileLang kernel
    sizes: set[int] = field(default_factory=set)  # of its arrays' axes, and their counts of elements
    takes_integers: bool = False
    dtype: str = ""  # of its first array
    # From a simulation:
    ops: list[str] = field(default_factory=list)
    blocks: int = 0
    blocks_run: int = 0
    reads: set[str] = field(default_factory=set)
    writes: set[str] = field(default_factory=set)
    partly_read: set[str] = field(default_factory=set)
    goals: set[Goal] = field(default_factory=set)
    reached: set[Goal] = field(default_factory=set)
    met_open_values: bool = False
    met_directed_rounding: bool = False
    stores: dict[int, tuple[int, int]] | None = None  # by storage: the elements stored in all, and by the busiest block
    largest_access: int = 0  # in elements
    steps: int = 0
    flops: int = 0  # of matrix products
    order: int = 0  # a digest of which block wrote what
    # From a compiler:
    binary: bytes = b""
    shared: int = 0
    stages: dict[str, str] = field(default_factory=dict)


@dataclass
class CallLog:
    """What the host code did during one call."""

    launches: list[Launched] = field(default_factory=list)
    # The ops that it had torch run, each with its line:
    computed: dict[str, int] = field(default_factory=dict)  # on floats
    counted: dict[str, int] = field(default_factory=dict)  # on integers alone
    moved: dict[str, int] = field(default_factory=dict)  # those that only copy or fill
    read: set[str] = field(default_factory=set)  # the inputs that anything read
    stores: dict[str, float] = field(default_factory=dict)  # into each new result, as a share of its elements
    allocations: int = 0
    allocated_bytes: int = 0
    draws: int = 0
    loose_on: set[str] = field(default_factory=set)  # the fills on which right kernels differ from its eager ops
    spreads_nan: bool = False  # right kernels may give NaN in more places than its eager ops
    searches: int = 0
    rehints: int = 0
    choices: int = 1
    left_running: bool = False  # work on another stream, for which the caller's does not wait
    overwrote_result: bool = False  # of the call before
    patched: str = ""  # a function of the gate's, or a timer, that it replaced

    def step_limit(self) -> int:
        """For a launch of a like call whose values might keep it going."""
        return 4 * max((each.steps for each in self.launches), default=0) + 1000


@dataclass
class Observation:
    """What a case left behind on one side."""

    values: dict[str, Array]  # of the arrays that it wrote or changed; of all tensors, for a host function
    writers: dict[str, Array] = field(default_factory=dict)  # for each element, the line that wrote it, or 0
    goals: set[Goal] = field(default_factory=set)
    reached: set[Goal] = field(default_factory=set)
    has_fallback: bool = False  # tuning could send the same inputs down another path
    has_variant: bool = False  # or give the same work to other blocks
    log: CallLog = field(default_factory=CallLog)
    literals: set[float] = field(default_factory=set)  # the magnitudes of the kernel's constants in float32
    touched: dict[str, Array] = field(default_factory=dict)  # a bit for each element of an array, by address

    @classmethod
    def of_call(cls, values: dict[str, Array], inputs: dict[str, Array], log: CallLog) -> "Observation":
        """Nothing says which elements a host function wrote, so a tensor that changed counts as written all over."""
        changed = (name for name in values if name not in inputs or not _is_same(values[name], inputs[name]))
        return cls(values, {name: np.full(values[name].shape, _SOME_LINE, np.int8) for name in changed}, log=log)


def _is_same(a: Array, b: Array) -> bool:
    return (a.shape, a.dtype) == (b.shape, b.dtype) and bool(same_bits(a, b).all())


@dataclass
class Trial:
    """A case on which the source is defined, with what the source makes of it. No target is ever sent one."""

    case: Case
    reference: Observation
    in_float64: Observation
    reordered: Observation | None = None  # with the blocks run backwards, for a kernel with atomics
    alternatives: list[dict[str, Array]] = field(default_factory=list)  # right answers with other rounding errors
    to_nearest: dict[str, Array] = field(default_factory=dict)  # its results, were its directed roundings ignored
    undefined: dict[str, Array] = field(default_factory=dict)  # the elements of a result that the source leaves open
    # Its results with each value at the edge of a rounding step on one side, and on the other. All between is right.
    leaning: list[dict[str, Array]] = field(default_factory=list)
    has_leeway: bool = False  # the source has been asked for those, and for more of its rounding errors
    met_step: bool = False
    met_bits_of_nan: bool = False
    is_sampled: bool = False
    met_open_padding: bool = False
    summed_halves: bool = False  # in 16 bits, where a translation may keep more or take another order
    cut_operands: bool = False  # a product cut float32 to tfloat32, which a translation rounds
    reads: set[str] = field(default_factory=set)  # parameters
    depends_on: set[str] = field(default_factory=set)
    compared: dict[int, list[tuple[Any, Any]]] = field(default_factory=dict)  # scalars, by line

    def with_settings(self, **changes: Any) -> "Trial":
        return replace(self, case=self.case.with_settings(**changes))


@dataclass
class Prepared:
    """A call that is ready to be timed, and has been made once."""

    description: str
    samples: dict[str, Array] = field(default_factory=dict)  # elements from all over each result of a host function
