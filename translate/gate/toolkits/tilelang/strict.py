"""The checks that only emitted TileLang is held to.

Each would refuse some correct file of another's: one that never vectorizes a misaligned array, leaves junk in a scratch
array, or has a branch or a tile size that its examples never take.
"""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import tilelang
from tilelang import tvm

from translate.core.failure import Failure
from translate.core.vendors import is_ascend
from translate.gate.case import Array, named_arrays, same_bits
from translate.gate.toolkits import Mode, Run
from translate.gate.toolkits.tilelang import compiler as tilelang_compiler
from translate.gate.toolkits.tilelang import simulator as tilelang_simulator
from translate.gate.toolkits.tilelang.factories import Kernel
from translate.simulators.machine import Goal
from translate.simulators.memory import Fault
from translate.simulators.tilelang import ascend

# Layout inference may fail for one set of tiles and not another, and takes up to seconds for each.
_LOWERED_FOR_A_KERNEL = 3
# As the launcher finds on AMD's cards, and TileLang on Ascend.
_TOO_LARGE = re.compile(r"bytes of shared memory|capacity")


class StrictChecks:
    def __init__(self, file: str, arch: str) -> None:
        self._file, self._arch = file, arch
        self._verdicts: dict[str, Failure | None] = {}  # of layout inference, by the kernel's form
        self._lowered = Counter[str]()
        nodes = ast.walk(ast.parse(Path(file).read_bytes()))
        self._tests = {node.lineno: node for node in nodes if isinstance(node, ast.If)}
        tilelang_simulator.watch_lines(file)

    def infer_layouts(self, kernel: Kernel) -> None:
        """Raises what TileLang has against the first few forms of each kernel."""
        function = kernel.prim_func
        name = str(function.attrs["global_symbol"])
        key = f"{name} {_on_chip(function)} {sorted(self._goals(self._taken(kernel)))} {kernel.pass_configs}"
        if key not in self._verdicts and self._lowered[name] < _LOWERED_FOR_A_KERNEL:
            try:
                # The gate's own tiles need not fit the card.
                tilelang_compiler.lower(function, self._arch, kernel.pass_configs, self._file, must_fit=False)
                self._verdicts[key] = None
                self._lowered[name] += 1
            except Failure as failure:
                is_only_large = bool(_TOO_LARGE.search(failure.message))
                self._verdicts[key] = None if is_only_large else failure
                self._lowered[name] += is_only_large
        if known := self._verdicts.get(key):
            raise Failure(known.kind, known.message, known.line)

    def simulate(self, kernel: Kernel, arguments: dict[str, Any], mode: Mode, given: Mapping[str, Array]) -> Run:
        self._check_alignment(kernel, arguments)
        function = _simplified(kernel.prim_func, is_ascend(self._arch))
        program = tilelang_simulator.program_of(function, self._file)

        def run(**changes: Any) -> Run:
            return tilelang_simulator.simulate(function, arguments, replace(mode, **changes), self._file, given)

        if mode.checks_barriers and not mode.lenient:
            written = [each for each in map(arguments.get, program.written) if each is not None]
            found = _without_leaks(run, list(given.values()) if program.scope.pointers else _owners(written, given))
        else:
            found = run()
        taken = self._taken(kernel)
        found.goals |= self._goals((line, holds) for line, _ in taken for holds in (True, False))
        found.trace.reached |= self._goals(taken)
        return found

    def _check_alignment(self, kernel: Kernel, arguments: dict[str, Any]) -> None:
        settings = {str(getattr(name, "value", name)): value for name, value in kernel.pass_configs.items()}
        alignment = tilelang_compiler.alignment(self._arch, settings)
        for name, array in named_arrays(arguments, np.ndarray):
            if array.size and array.ctypes.data % alignment:
                raise Fault(f"the kernel was compiled for `{name}` aligned to {alignment} bytes, and it is not")

    def _taken(self, kernel: Kernel) -> set[tuple[int, bool]]:
        """How each of the file's `if`s went as the kernel was built. A test that flags do not settle went both ways."""
        notes = kernel.notes
        both_ways = {(file, line, holds) for file, line in notes.open_tests for holds in (True, False)}
        return {(line, holds) for file, line, holds in notes.branches | both_ways if file == self._file}

    def _goals(self, ways: Iterable[tuple[int, bool]]) -> set[Goal]:
        tests = ((self._tests[line], holds) for line, holds in ways if line in self._tests)
        branches = (test.body if holds else test.orelse for test, holds in tests)
        return {("compile-time branch", each[0].lineno) for each in branches if each and not any(map(_refuses, each))}


def _refuses(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assert):
        return isinstance(statement.test, ast.Constant) and statement.test.value is False
    return isinstance(statement, ast.Raise)


def _on_chip(function: Any) -> list[Any]:
    """Its buffers there, and its numbers of threads."""
    blocks: list[Any] = []
    tvm.tirx.stmt_functor.post_order_visit(
        function.body, lambda node: blocks.append(node) if isinstance(node, tvm.tirx.SBlock) else None
    )
    buffers = [(buffer.scope(), buffer.dtype, buffer.shape) for block in blocks for buffer in block.alloc_buffers]
    return [buffers, [block.annotations.get("tl.launch_threads") for block in blocks]]


@lru_cache(64)
def _simplified(function: Any, walks_grid: bool) -> Any:
    """TileLang's first rewrites treat floats as real numbers: `x - x` becomes 0 even for NaN."""
    if walks_grid:
        function = function.with_attr(ascend.WALKS_GRID, True)
    # Its proofs about integers are slow, and add nothing.
    with tvm.transform.PassContext(config={"arith.z3_rlimit": 1}):
        return tilelang.transform.Simplify()(tvm.IRModule({"main": function}))["main"]


def _owners(arrays: list[Array], given: Mapping[str, Array]) -> list[Array]:
    """The caller's arrays in place of views of their storage, which take in gaps that may be gigabytes wide."""
    found = []
    for array in arrays:
        found += [each for each in given.values() if np.may_share_memory(each, array)] or [array]
    return found


def _without_leaks(run: Callable[..., Run], changing: list[Array]) -> Run:
    """Where the kernel met undefined values, runs it again with others in their place."""
    before = [np.array(array) for array in changing]
    found = run()
    if not (changing and found.trace.met_unspecified):
        return found
    after = [np.array(array) for array in changing]
    for unspecified in (3, -3):
        for array, values in zip(changing, before, strict=True):
            array[...] = values
        run(unspecified=unspecified)
        if not all(same_bits(array, values).all() for array, values in zip(changing, after, strict=True)):
            raise Fault("a value that was never written, or that TileLang leaves open, reaches the output")
    return found
