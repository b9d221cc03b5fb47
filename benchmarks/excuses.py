"""Shows that a planted fault which survived can change no result. It shares no analysis with the translator."""

import contextlib
import importlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import proofs
import ssa_terms
import terms
import z3
from declared_shapes import declared_shapes
from faults import Fault
from fingerprints import Code, taken_from
from launch_sizes import launch_sizes
from signs import has_natural_operands

from translate.core.failure import Failure
from translate.gate.case import ArrayInput, Case, map_arrays, packed_strides
from translate.gate.machine_code import disassemble
from translate.simulators import ssa

_NOT_MODELLED = z3.Z3Exception, ssa.Unreadable, LookupError, ValueError, TypeError, AttributeError, RecursionError
_OF_INTEGERS = ("lost cast", "lost wrap or rounding", "truncating division")
_POISONS = ("30000", "-30000")  # finite, like the paddings that are planted


@dataclass(frozen=True)
class Survivor:
    fault: Fault
    text: str  # of the correct file
    code: list[Code]  # each kernel that was compiled, in order
    correct_code: list[Code]  # likewise, of the correct file on the same cases
    survives_padding: Callable[[str], bool]  # with another number as its padding
    builds_alike: Callable[[], bool]  # by `machine_code_of`
    is_repeatable: bool  # no kernel of the file reads what it writes
    is_whole_call: bool  # so its kernels get only what its host code gives them
    takes_pointers: bool


def excuse(survivor: Survivor) -> str:
    """The reason, or "" if none is found."""
    fault = survivor.fault
    if fault.kind == "launcher":
        return _excuse_of_launcher(survivor)
    if "index_dtype" in fault.before and fault.kind == "lost cast":
        return ""  # it matters to tensors with 2**31 elements along an axis, for which no kernel was compiled
    if {each.fingerprint for each in survivor.code} == {each.fingerprint for each in survivor.correct_code}:
        return "the compiler's IR is the same"
    if fault.kind == "truncating division" and has_natural_operands(survivor.text, fault.line, fault.before):
        return "its operands are negative only if a size is below 1"
    if fault.kind == "off by one" and _narrows_idle_guard(survivor):
        return "an idle block does its work, which the masks then drop"
    has_sizes = survivor.takes_pointers and fault.kind in _OF_INTEGERS
    if _is_proved_same(survivor, has_sizes):
        unless = ", unless a size is negative or nearly 2^31" if has_sizes else ""
        return f"z3 proves that the IR makes the same accesses and stores the same values{unless}"
    if fault.kind == "wrong padding" and all(map(survivor.survives_padding, _POISONS)):
        return "poison in place of this padding reaches no store"
    is_tir = not any(isinstance(each.ir, ssa.Op) for each in survivor.code)
    is_worth_building = is_tir and (not survivor.takes_pointers or fault.kind.startswith("lost"))  # it takes long
    return "the machine code is the same" if is_worth_building and survivor.builds_alike() else ""


def _narrows_idle_guard(survivor: Survivor) -> bool:
    """Whether it makes a return that the source does not have come less often."""
    fault = survivor.fault
    is_guard = survivor.text.splitlines()[fault.line - 1].endswith("# it would store nothing")
    return is_guard and fault.after in (f"({fault.before.replace(old, old[0], 1)})" for old in (">=", "<="))


def _excuse_of_launcher(survivor: Survivor) -> str:
    if "stand_ins" in survivor.fault.before and survivor.is_repeatable:
        return "no kernel reads what it writes, so tuning on the real arrays is harmless"
    ranks = {rank for each in survivor.correct_code for rank in each.ranks}
    needs_two_axes = "stride()[::-1]" in survivor.fault.after or "strides[outer]" in survivor.fault.before
    if needs_two_axes and ranks == {1}:
        return "every kernel takes arrays of one axis"
    if "array.detach().contiguous()" in survivor.fault.after or "contiguous().stride()" in survivor.fault.after:
        scripts = "".join(each.fingerprint for each in survivor.correct_code)
        if survivor.takes_pointers and set(re.findall(r"match_buffer\(.*strides=(\(.*?\))", scripts)) == {"(1,)"}:
            return "every array is contiguous by then"
    if "* waves" in survivor.fault.before and "grid if waves == 1 else" in survivor.text:
        return (
            "" if re.search(r'"waves": ', survivor.text) else "no kernel takes waves, so it only changes what is timed"
        )
    return ""


def code_for_any_sizes(side: Any, case: Case) -> list[str]:
    """The case's fingerprints. TileLang's launcher leaves open the sizes that have changed between calls."""

    def grown(name: str, array: ArrayInput) -> ArrayInput:
        shape = tuple(size + 16 for size in array.shape)
        return ArrayInput(array.dtype, shape, packed_strides(shape), None)

    with contextlib.suppress(Failure):
        side.run(replace(case, grid=(1, 1, 1), arguments=map_arrays(case.arguments, ArrayInput, grown)))
    taken_from(side)
    with contextlib.suppress(Failure):
        side.run(case)
    return [each.fingerprint for each in taken_from(side)]


def machine_code_of(side: Any, case: Case) -> str:
    """Empty if it does not build."""
    try:
        binaries = [launch.binary for launch in side.build(case).launches]
        # Where there is no compiler for the card, a build ends with the source.
        return "".join(each.decode() if each.startswith(b"#include") else disassemble(each) for each in binaries)
    except Failure:
        return ""


def _is_proved_same(survivor: Survivor, has_sizes: bool = False) -> bool:
    def are_same(correct: terms.Trace, faulty: terms.Trace) -> bool:
        # A table may hold -1 as a mark, which a division would tell from others.
        loaded = [] if survivor.fault.kind == "truncating division" else correct.loaded
        return proofs.are_same(correct, faulty, correct.integers + loaded if has_sizes else ())

    if len(survivor.correct_code) != len(survivor.code):
        return False
    pairs = zip(survivor.correct_code, survivor.code, strict=True)
    differing = {(a.fingerprint, b.fingerprint): (a, b) for a, b in pairs if a.fingerprint != b.fingerprint}
    try:
        return all(are_same(_trace(a, survivor), _trace(b, survivor)) for a, b in differing.values())
    except _NOT_MODELLED:
        return False


def _trace(code: Code, survivor: Survivor) -> terms.Trace:
    if not isinstance(code.ir, ssa.Op):
        return importlib.import_module("tir_terms").trace_of(code.ir)  # TileLang is slow to load
    kernel = code.launch["kernel"]
    shapes = {} if survivor.takes_pointers else declared_shapes(survivor.text, kernel, code.launch["integers"])
    if survivor.is_whole_call and not shapes and code.ir.name == "tt.func":
        shapes = launch_sizes(survivor.text, kernel)
    return ssa_terms.trace_of(code.ir, shapes, code.launch["arrays"], not survivor.takes_pointers)
