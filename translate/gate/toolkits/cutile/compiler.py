"""Runs cuTile's compiler ahead of time, and simulates the Tile IR that its front end makes."""

import dataclasses
import functools
import inspect
import io
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

import cuda.tile as ct
import numpy as np
import torch
from cuda.tile import compilation

from translate.core import installed
from translate.core.failure import Failure, describe
from translate.gate.case import Array, DTypeInput, named_arrays
from translate.gate.toolkits import Mode, Outline, Run, execute
from translate.simulators.cutile import TileProgram
from translate.simulators.machine import Grid
from translate.simulators.memory import Memory

_TOOL_SECONDS = 120
_LACKS_DTYPE = re.compile(r"(float4_e2m1fn|float8_e8m0fnu) is not supported on")
_HAS_EVERY_DTYPE = "sm_100"


class CuTileCompiler:
    """Compiles and simulates the kernels of one file."""

    emulates_dtypes = False  # it simulates a kernel whose narrow floats the card lacks, as a card that has them runs it

    def __init__(self, file: str, arch: str) -> None:
        self._file, self._arch = file, arch
        self._disassembler = _find_tool("tileirdisasm")
        _find_tool("tileiras")
        self._programs: dict[tuple[Any, str], TileProgram | Failure] = {}
        _read_signatures_once()

    def parameters(self, kernel: Any) -> list[str]:
        return list(inspect.signature(kernel._pyfunc).parameters)

    def outline(self, kernel: Any, arguments: dict[str, Any]) -> Outline:
        program = self.program(kernel, arguments)
        return Outline(program.grid_axes, program.is_persistent, program.largest_tile)

    def simulate(
        self, kernel: Any, grid: Grid, arguments: dict[str, Any], mode: Mode, around: Mapping[str, Array] | None = None
    ) -> Run:
        """`around` are the arrays that a launcher was given, where it passes the kernel views of their storage."""
        program = self.program(kernel, arguments)
        arrays = dict(named_arrays(arguments, np.ndarray))
        lists = {name: value for name, value in arguments.items() if isinstance(value, list)}
        # cuTile passes a list of arrays as a table, with a row for each: its address, its shape and its strides.
        tables = {
            f"{name} (table)": np.zeros((len(value), 1 + 2 * value[0].ndim), np.int64) for name, value in lists.items()
        }
        memory = _memory(arrays | tables, around or {})

        def address(name: str) -> int:
            return (arrays | tables)[name].ctypes.data if around else memory.address_of(name)

        def flat(name: str) -> list[int]:
            array = arrays[name]
            return [address(name), *array.shape, *(stride // array.itemsize for stride in array.strides)]

        for name, value in lists.items():
            tables[f"{name} (table)"][:] = [flat(f"{name}[{n}]") for n in range(len(value))]
        values: list[Any] = []
        for name, value in _run_time(kernel, arguments):
            if isinstance(value, list):
                values += [address(f"{name} (table)"), len(value)]
            else:
                values += flat(name) if isinstance(value, np.ndarray) else [value]
        return execute(program, memory, grid, program.bind(values), mode)

    def build(self, kernel: Any, arguments: dict[str, Any]) -> bytes:
        return self._export(kernel, _constraints(kernel, arguments, exact=True), "cubin")

    def stages(self, kernel: Any, arguments: dict[str, Any]) -> dict[str, str]:
        bytecode = self._bytecode(kernel, _constraints(kernel, arguments, exact=True))
        return {"tileir": self._disassemble(bytecode)}

    def program(self, kernel: Any, arguments: dict[str, Any]) -> TileProgram:
        constraints = _constraints(kernel, arguments, exact=False)
        key = kernel._pyfunc, repr(constraints)
        if key not in self._programs:
            try:
                text = self._disassemble(self._bytecode(kernel, constraints))
                self._programs[key] = TileProgram(text, self._file, _stride_positions(kernel, arguments))
            except Failure as failure:
                self._programs[key] = failure
        if isinstance(program := self._programs[key], Failure):
            raise Failure(program.kind, program.message, program.line)
        return program

    def _bytecode(self, kernel: Any, constraints: list[Any]) -> bytes:
        try:
            return self._export(kernel, constraints, "tileir_bytecode")
        except Failure as failure:
            if not (self.emulates_dtypes and _LACKS_DTYPE.match(failure.message)):
                raise
        return self._export(kernel, constraints, "tileir_bytecode", _HAS_EVERY_DTYPE)

    def _export(self, kernel: Any, constraints: list[Any], form: str, arch: str = "") -> bytes:
        convention = getattr(
            compilation.CallingConvention, "cutile_python_v3", compilation.CallingConvention.cutile_python_v2
        )
        output = io.BytesIO()
        try:
            signature = compilation.KernelSignature(constraints, convention(), symbol="kernel")
            compilation.export_kernel(kernel, [signature], output, gpu_code=arch or self._arch, output_format=form)
        except (ct.TileError, TypeError, ValueError, ArithmeticError, AssertionError, NotImplementedError) as error:
            raise rejection(error, self._file) from None
        return output.getvalue()

    def _disassemble(self, bytecode: bytes) -> str:
        with tempfile.NamedTemporaryFile(suffix=".tilebc") as file:
            file.write(bytecode)
            file.flush()
            try:
                done = subprocess.run(
                    [self._disassembler, "-g", file.name], capture_output=True, text=True, timeout=_TOOL_SECONDS
                )
            except (OSError, subprocess.TimeoutExpired) as error:
                raise Failure("environment", f"tileirdisasm cannot run: {error}") from None
        if done.returncode:  # it checks the IR too, and says so with an `error:`
            kind = "rejected" if done.returncode > 0 and "error:" in done.stderr else "environment"
            raise Failure(kind, f"tileirdisasm failed: {done.stderr.strip()[:300] or f'exit status {done.returncode}'}")
        return done.stdout


@functools.cache  # once is enough
def _read_signatures_once() -> None:
    """cuTile inspects a function again for each call of it, and for each operator."""
    from cuda.tile._passes import hir2ir

    if hasattr(hir2ir, "get_signature"):
        hir2ir.get_signature = functools.cache(hir2ir.get_signature)


def answer_queries() -> None:
    """Has cuTile say of the card what torch does, which answers for one that is not there."""
    from cuda.tile import _cext, _compile

    def get_compute_capability(device_id: int = 0) -> tuple[int, int]:
        return torch.cuda.get_device_capability(device_id)

    _cext.get_compute_capability = _compile.get_compute_capability = get_compute_capability


def rejection(error: BaseException, file: str) -> Failure:
    """At the innermost line that is in the file."""
    where = getattr(error, "loc", None)
    while where and where.filename != file:
        where = where.call_site
    return Failure("rejected", getattr(error, "message", None) or describe(error), where.line if where else 0)


def _find_tool(name: str) -> str:
    if found := shutil.which(name) or installed.program(name, "nvidia-cuda-tileiras"):
        return found
    raise Failure("environment", f"cuTile's `{name}` is not installed; `translate doctor` says how to add it")


def native(value: Any) -> Any:
    return _dtype(value.name) if isinstance(value, DTypeInput) else value


def _dtype(name: str) -> Any:
    return getattr(ct, "bool_" if name == "bool" else name)


def _memory(arrays: dict[str, Array], around: Mapping[str, Array]) -> Memory:
    if not around:
        return Memory(arrays, virtual=True)
    known = Memory(dict(around), virtual=False)
    others = {f"the launcher's {name}": array for name, array in arrays.items() if not known.holds(array)}
    return Memory(known.arrays | others, virtual=False)


def _item_notes(note: Any, count: int) -> Any:
    """cuTile's annotation of each item of a tuple, from that of the tuple."""
    return getattr(note, "items", None) or [getattr(note, "each", note)] * count


def _leaves(name: str, value: Any, note: Any) -> list[tuple[str, Any, Any]]:
    if not isinstance(value, tuple):
        return [(name, value, note)]
    notes = _item_notes(note, len(value))
    return [leaf for at, item in enumerate(value) for leaf in _leaves(f"{name}[{at}]", item, notes[at])]


def _run_time(kernel: Any, arguments: dict[str, Any]) -> list[tuple[str, Any]]:
    """The values that a launch passes, tuples taken apart."""
    notes = kernel._annotated_function.parameter_annotations
    leaves = [
        leaf
        for (name, value), note in zip(arguments.items(), notes, strict=True)
        for leaf in _leaves(name, value, note)
    ]
    return [(name, value) for name, value, note in leaves if _is_run_time(value, note)]


def _is_run_time(value: Any, note: Any) -> bool:
    return isinstance(value, np.ndarray | list) or (isinstance(value, int | float) and not note.constant)


def _stride_positions(kernel: Any, arguments: dict[str, Any]) -> dict[int, tuple[str, int]]:
    """The array and axis of each stride, by its position among the values that a launch passes."""
    positions: dict[int, tuple[str, int]] = {}
    at = 0
    for name, value in _run_time(kernel, arguments):
        rank = value.ndim if isinstance(value, np.ndarray) else 0
        positions |= {at + 1 + rank + axis: (name, axis) for axis in range(rank)}
        at += 2 if isinstance(value, list) else 1 + 2 * rank
    return positions


def _constraints(kernel: Any, arguments: dict[str, Any], exact: bool) -> list[Any]:
    """`exact` adds what a real launch would notice of alignment. Without it, one program serves every layout."""
    notes = kernel._annotated_function.parameter_annotations
    return [_constraint(value, note, exact) for value, note in zip(arguments.values(), notes, strict=True)]


def _constraint(value: Any, note: Any, exact: bool) -> Any:
    if isinstance(value, tuple):
        items = zip(value, _item_notes(note, len(value)), strict=False)
        return compilation.TupleConstraint([_constraint(item, item_note, exact) for item, item_note in items])
    if isinstance(value, list):
        element = _array(value[0], note.list and note.list.element, exact=False)
        return compilation.ListConstraint(element, alias_groups=(), elements_may_alias=False)
    if isinstance(value, np.ndarray):
        return _array(value, getattr(note, "array", None), exact)
    if not _is_run_time(value, note):
        if dataclasses.is_dataclass(value) and not isinstance(value, DTypeInput):
            return value
        return compilation.ConstantConstraint(native(value))
    if isinstance(value, bool):
        return compilation.ScalarConstraint(ct.bool_)
    if isinstance(value, int):
        return compilation.ScalarConstraint(note.scalar.dtype if note.scalar else ct.int32)
    return compilation.ScalarConstraint(ct.float32)


def _array(array: Array, note: Any, exact: bool) -> Any:
    strides = [stride // array.itemsize for stride in array.strides]

    def fixed(values: Sequence[int], field: str) -> list[int | None]:
        axes = {axis % array.ndim for axis in getattr(note, field, ())}
        return [
            value if axis in axes or (exact and value == 1 and "stride" in field) else None
            for axis, value in enumerate(values)
        ]

    def divisors(values: Sequence[int], unit: int) -> list[int]:
        return [unit if exact and value % unit == 0 else 1 for value in values]

    return compilation.ArrayConstraint(
        _dtype(array.dtype.name),
        array.ndim,
        index_dtype=note.index_dtype if note else ct.int32,
        stride_lower_bound_incl=0,
        alias_groups=(),
        may_alias_internally=False,
        stride_constant=fixed(strides, "static_stride_dims"),
        shape_constant=fixed(array.shape, "static_shape_dims"),
        stride_divisible_by=divisors(strides, 16 // array.itemsize),
        shape_divisible_by=divisors(array.shape, 16),
        base_addr_divisible_by=divisors([array.ctypes.data], 16)[0],
    )
