"""Reads kernels that take pointers into IR, and runs that with NumPy. Each box is held to all that it claims."""

import itertools
import tempfile
import textwrap
from pathlib import Path

import numpy as np
import small_ir

from translate.compiler import convert
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import ops, static, walk
from translate.compiler.ir.module import Surroundings
from translate.compiler.ir.verify import verify
from translate.compiler.passes.flattening import parts_of

HEADER = "import triton\nimport triton.language as tl\n"


class OutOfBounds(Exception):
    pass


def program(text):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernels.py")
        path.write_text(HEADER + textwrap.dedent(text))
        module = convert.read(path, "triton", Surroundings())
    assert not module.problems, module.problems[0].message
    verify(module.program, ops.source_stage())
    return module.program


def accesses(program, kind):
    """The accesses of tiles that are of this kind."""
    found = (access for function in program.functions for access, _ in walk.accesses(function.body))
    return [each for each in found if isinstance(each, kind) and (kind is ir.View or _is_of_tiles(each))]


def _is_of_tiles(gather):
    return bool(getattr(gather.indices[0].type, "shape", ()))


def run(program, grid, **arguments):
    """Runs the first kernel on copies of the arrays. Returns those, and the elements of its floats that it touched."""
    arrays = {name: value.copy() for name, value in arguments.items() if isinstance(value, np.ndarray)}
    touched = {id(array): set() for array in arrays.values()}
    kernel = program.kernels[0]
    values = {each.name.id: (arguments | arrays)[each.known_as] for each in kernel.parameters}
    for block in itertools.product(*map(range, grid)):
        _Frame(program, grid, block, dict(values), touched).call(kernel)
    return arrays, {name: touched[id(array)] for name, array in arrays.items() if array.dtype.kind == "f"}


def _truncated(a, b):
    return np.sign(a) * np.sign(b) * (np.abs(a) // np.abs(b))


class _Frame(small_ir._Frame):
    def __init__(self, program, grid, block, variables, touched):
        super().__init__(program, grid, block, variables)
        self.touched = touched

    def elements(self, access):
        array, offsets, mask = self._box(access) if isinstance(access, ir.View) else self._points(access)
        offsets, mask = np.broadcast_arrays(offsets, mask)
        if ((offsets[mask] < 0) | (offsets[mask] >= len(array))).any():
            raise OutOfBounds
        self.touched[id(array)].update(offsets[mask].tolist())
        return array, [offsets], mask

    def _points(self, gather):
        return self.value(gather.array), self.value(gather.indices[0]), self.value(gather.mask or static.TRUE)

    def _box(self, view):
        memory, offsets, shape, strides = map(self._values, parts_of(view.array))
        starts, sizes = self._values(view.offsets), self._values(view.shape)
        mask = True
        for at, index in enumerate(
            np.ix_(*(start + np.arange(size) for start, size in zip(starts, sizes, strict=True)))
        ):
            bound = shape[view.order[at]]
            assert at in view.may_miss or 0 <= starts[at] < bound
            assert at not in view.non_negative or starts[at] >= 0
            assert at not in view.whole or starts[at] + sizes[at] <= bound
            offsets = offsets + index * strides[view.order[at]]
            mask = mask & (index >= 0) & (index < bound)
        return memory, offsets, mask

    def _values(self, parts):
        return list(map(self.value, parts)) if isinstance(parts, tuple) else self.value(parts)

    def value(self, expr):
        match expr:
            case ir.Const("tfloat32"):
                return "float32"
            case ir.Call(callee):
                function = self.program.function(callee.name)
                given = {name: self.value(value) for name, value in walk.arguments(expr, function).items()}
                return _Frame(self.program, self.grid, self.block, given, self.touched).call(function)
            case ir.Op("trunc_div" | "trunc_mod" as name, operands):
                a, b = map(self.value, operands)
                return _truncated(a, b) if name == "trunc_div" else a - _truncated(a, b) * b
            case ir.Op("dtype_of", (scalar,)) if isinstance(self.value(scalar), int):
                return np.dtype("int32")
            case ir.Op("promote", operands):
                return np.result_type(*map(self.value, operands))
            case ir.Op("permute", (tile, order)):
                return np.transpose(self.value(tile), self.value(order))
            case ir.Op("static_assert", (condition, *_)):
                assert self.value(condition)
                return None
        return super().value(expr)
