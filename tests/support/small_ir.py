"""Makes small programs of the tile IR, and runs them with NumPy, so that a pass can be tested alone."""

import itertools
import tempfile
import textwrap
from pathlib import Path

import numpy as np

from translate.compiler import convert
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import ops, static, walk
from translate.compiler.ir.module import Surroundings
from translate.compiler.ir.schedule import Card, Context, Schedule
from translate.compiler.ir.verify import verify
from translate.compiler.passes.running import passes_for, run_pass


def program(text):
    """The IR of kernels that are written in cuTile, which is the closest language to it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernels.py")
        path.write_text("import cuda.tile as ct\n" + textwrap.dedent(text))
        module = convert.read(path, "cutile", Surroundings())
    assert not module.problems, module.problems[0].message
    verify(module.program, ops.source_stage())
    return module.program


def kernel(body, parameters="x, y, n: int, TILE: ct.Constant[int]"):
    return program(f"@ct.kernel\ndef kernel({parameters}):\n" + textwrap.indent(textwrap.dedent(body), "    "))


def through(last, before, target="triton", arch=None, **choices):
    """Runs a target's passes up to the first use of this one, and verifies the result."""
    passes = passes_for(target)
    context = Context(Card.of(arch), Schedule(choices))
    after = before
    for step in passes[: passes.index(last) + 1]:
        after = run_pass(step, after, context)
    verify(after, ops.lowering_stage(target))
    return after


def body(program):
    return program.kernels[0].body


def op_names(tree):
    """In the order of evaluation."""
    if isinstance(tree, ir.Program):
        tree = tuple(function.body for function in tree.functions)
    return [op.name for op in walk.find(tree, ir.Op)]


def run(program, grid=(1, 1, 1), **arguments):
    """Runs the first kernel on copies of the arrays, and returns the copies."""
    copies = {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in arguments.items()}
    for block in itertools.product(*map(range, grid)):
        _Frame(program, grid, block, dict(copies)).call(program.kernels[0])
    return {name: value for name, value in copies.items() if isinstance(value, np.ndarray)}


def assert_same_results(before, after, grid=(1, 1, 1), **arguments):
    """Both programs leave the same arrays, and write something."""
    expected, found = run(before, grid, **arguments), run(after, grid, **arguments)
    np.testing.assert_equal(found, expected)
    assert any(not np.array_equal(value, arguments[name]) for name, value in expected.items())


class _Jump(Exception):
    def __init__(self, statement, value=None):
        self.kind, self.value = type(statement), value


def _extract(tile, place, shape):
    return tile[tuple(slice(at * size, (at + 1) * size) for at, size in zip(place, shape, strict=True))]


def _assert(condition, message=""):
    assert np.all(condition), message


_OPS = static.FOLDERS | {
    "add_mask": lambda product, mask, is_masked: product + mask if is_masked else product,
    "arange": np.arange,
    "argmax": np.argmax,
    "assert": _assert,
    "broadcast": np.broadcast_to,
    "cast": lambda value, dtype, **_: np.asarray(value).astype(dtype),
    "cumprod": np.cumprod,
    "dot": lambda a, b, total: a @ b + total,
    "dtype_of": lambda value: value.dtype,
    "expand": lambda value, axes: np.expand_dims(value, axes),
    "extract": _extract,
    "full": np.full,
    "isnan": np.isnan,
    "item": lambda values, position: values[position],
    "log2_of": lambda size: (size - 1).bit_length(),
    "max": np.maximum,
    "min": np.minimum,
    "prod": np.prod,
    "promote": np.result_type,
    "reduce_max": np.max,
    "reduce_min": np.min,
    "reshape": np.reshape,
    "rolled": lambda value, shift, axis: np.roll(value, -shift, axis),
    "shape": lambda array, axis: array.shape[axis],
    "sum": np.sum,
    "tuple": lambda *items: items,
    "where": np.where,
}


class _Frame:
    def __init__(self, program, grid, block, variables):
        self.program, self.grid, self.block, self.variables = program, grid, block, variables

    def call(self, function):
        try:
            self.execute(function.body)
        except _Jump as jump:
            return jump.value

    def execute(self, block):
        for statement in block:
            match statement:
                case ir.Assign(target, value):
                    self.assign(target, self.value(value))
                case ir.Evaluate(value):
                    self.value(value)
                case ir.Store(access, value):
                    array, indices, inside = self.elements(access)
                    stored = np.asarray(self.value(value))
                    stored = stored.reshape(inside.shape) if stored.size == inside.size else stored
                    array[tuple(index[inside] for index in indices)] = np.broadcast_to(stored, inside.shape)[inside]
                case ir.If(condition, then, otherwise):
                    self.execute(then if self.value(condition) else otherwise)
                case ir.For() | ir.While():
                    self.loop(statement)
                case ir.Return(value):
                    raise _Jump(statement, value and self.value(value))
                case ir.Break() | ir.Continue():
                    raise _Jump(statement)

    def assign(self, target, value):
        if isinstance(target, ir.Name):
            self.variables[target.id] = value
            return
        for item, part in zip(target.args, value, strict=True):
            self.assign(item, part)

    def iterations(self, loop):
        if isinstance(loop, ir.While):
            while self.value(loop.condition):
                yield
            return
        for count in range(*map(self.value, (loop.start, loop.stop, loop.step))):
            self.assign(loop.counter, count)
            yield

    def loop(self, loop):
        for _ in self.iterations(loop):
            try:
                self.execute(loop.body)
            except _Jump as jump:
                if jump.kind is ir.Break:
                    return
                if jump.kind is ir.Return:
                    raise

    def elements(self, access):
        """The array, an index for each of its axes, and which of those points lie inside it."""
        array, mask = self.value(access.array), True
        if isinstance(access, ir.View):
            pairs = zip(access.offsets, access.shape, strict=True)
            box = np.ix_(*(self.value(offset) + np.arange(self.value(size)) for offset, size in pairs))
            indices = [box[access.order.index(axis)] for axis in range(array.ndim)]
        else:
            indices = [self.value(index) for index in access.indices]
            mask = self.value(access.mask or static.TRUE)
        *indices, inside = np.broadcast_arrays(*indices, mask)
        for index, size in zip(indices, array.shape, strict=True):
            inside = inside & (index >= 0) & (index < size)
        return array, indices, np.asarray(inside)

    def value(self, expr):
        match expr:
            case ir.Const():
                return expr.value
            case ir.Name():
                return self.variables[expr.id]
            case ir.Load(access, padding):
                array, indices, inside = self.elements(access)
                tile = np.full(inside.shape, self.value(padding or static.ZERO), array.dtype)
                tile[inside] = array[tuple(index[inside] for index in indices)]
                return tile.reshape([self.value(size) for size in expr.type.shape])
            case ir.Call(callee):
                function = self.program.function(callee.name)
                given = {name: self.value(value) for name, value in walk.arguments(expr, function).items()}
                return _Frame(self.program, self.grid, self.block, given).call(function)
            case ir.Op("select", (test, a, b)):
                return self.value(a if self.value(test) else b)
            case ir.Op("block_id" | "num_blocks", (axis,)):
                return (self.block if expr.name == "block_id" else self.grid)[self.value(axis)]
        options = {name: self.value(value) for name, value in expr.options}
        return _OPS[expr.name](*map(self.value, expr.args), **options)
