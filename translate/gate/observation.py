"""What the workers tell of a call, beside its results."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from translate.gate.models.samples import Sample
from translate.simulators.machine import Goal


@dataclass(frozen=True)
class Manner:
    """How the candidate is to make a call."""

    reloads: bool = False  # the file is loaded afresh, so its caches are cold
    tunes: bool = True  # else with DISABLE_AUTOTUNE=1
    pick: int = 0  # the configuration that each search finds fastest
    reuses: bool = False  # the last call's tensors, with new values
    launches: bool = True  # else its kernels do nothing
    open_values: int = 0  # what a value that the language leaves open reads as


@dataclass
class Launched:
    """What is known of one launch."""

    language: str
    name: str
    file: str
    line: int
    numbers: dict[str, int]  # its plain integer arguments
    settings: dict[str, Any]
    arrays: dict[str, int]  # the bytes of each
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
    largest_access: int = 0  # in elements
    steps: int = 0
    flops: int = 0  # of matrix products
    order: int = 0  # a digest of which block wrote what
    # From a compiler:
    binary: bytes = b""
    shared: int = 0
    stages: dict[str, str] = field(default_factory=dict)


@dataclass
class Conduct:
    """What the host code did during one call."""

    launches: list[Launched] = field(default_factory=list)
    computed: dict[str, int] = field(default_factory=dict)  # what the host code had torch compute, with the line
    read: set[str] = field(default_factory=set)  # the inputs that anything read
    allocations: int = 0
    allocated_bytes: int = 0
    searches: int = 0
    rehints: int = 0
    choices: int = 1
    left_running: bool = False  # work on another stream, for which the caller's does not wait
    overwrote_result: bool = False  # of the call before
    patched: str = ""  # a function of the gate's, or a timer, that it replaced


class Answer(NamedTuple):
    """One call of the source."""

    sample: Sample
    conduct: Conduct
