"""The passes that only Triton needs."""

import pytest
from small_ir import body, kernel, op_names, through

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk
from translate.compiler.passes.triton.descriptors import use_descriptors
from translate.compiler.passes.triton.expand_arrays import expand_arrays
from translate.compiler.passes.triton.flushing import use_flushing_instructions
from translate.compiler.passes.triton.ops import lower_triton_ops
from translate.compiler.passes.triton.pipelining import pipeline_loops
from translate.compiler.passes.triton.pointers import lower_to_pointers
from translate.compiler.passes.triton.repeats import name_repeats
from translate.compiler.passes.triton.runs import hide_narrowed_runs
from translate.compiler.passes.triton.types import match_triton_types

SQUARE = """
    a = ct.load({}, (n, 0), (TILE, TILE))
    ct.store(y, (0, 0), ct.mma(a, a, ct.zeros((TILE, TILE), ct.float32)))
"""


@pytest.mark.parametrize(
    ("array", "options", "described"),
    [("x", {}, ["x"]), ("y", {}, []), ("x", {"tma": False}, []), ("x", {"arch": "gfx942"}, [])],
    ids=["read only", "also written", "by the schedule", "on AMD"],
)
def test_a_products_operand_gets_a_descriptor(array, options, described):
    after = through(use_descriptors, kernel(SQUARE.format(array)), **options)
    assert [descriptor.array for descriptor in after.kernels[0].launch.descriptors] == described
    assert op_names(after).count("load_tile") == len(described)
    assert len(walk.find(body(after), ir.Load)) == 1 - len(described)


@pytest.mark.parametrize(
    ("load", "options"),
    [
        ("(0, 0, 0), (1, TILE, TILE)", {}),
        ("(0, 0, 0), (TILE, 1, TILE)", {"axes": [-3, -1]}),
        ("(0, 0, 0), (1, TILE, TILE), order=(0, 2, 1)", {"axes": [-1, -2]}),
        ("(n - 1, 0, 0), (1, TILE, TILE), padding_mode=ct.PaddingMode.ZERO", {"guarded": [-3]}),
    ],
)
def test_one_call_loads_a_tile_along_any_axes(load, options):
    before = kernel(SQUARE.replace("{}, (n, 0), (TILE, TILE))", f"x, {load}).reshape((TILE, TILE))"))
    (call,) = walk.ops(body(through(use_descriptors, before)), "load_tile")
    assert {name: [axis.value for axis in axes.args] for name, axes in call.options} == options


@pytest.mark.parametrize(("arch", "expected"), [("sm_90", "add_ftz"), ("gfx942", "flushed")])
def test_only_nvidias_cards_flush_by_instruction(arch, expected):
    before = kernel("a = ct.gather(x, 0).astype(ct.float32)\nb = ct.add(a, a, flush_to_zero=True)")
    assert op_names(through(use_flushing_instructions, before, arch=arch))[-1] == expected


@pytest.mark.parametrize(("array", "is_pipelined"), [("x", True), ("y", False)])
def test_loads_run_ahead_unless_the_loop_writes_their_array(array, is_pipelined):
    before = kernel(f"""
        for i in range(n):
            ct.store(y, (i + 1,), ct.load({array}, (i,), (TILE,)))
    """)
    (loop,) = walk.find(body(through(pipeline_loops, before)), ir.For)
    assert bool(loop.stages) == is_pipelined


@pytest.mark.parametrize(
    ("load", "tests"),
    [
        ("ct.load(x, (n,), (TILE,))", ["lt"]),
        ("ct.gather(x, n)", ["ge", "lt"]),
        ("ct.gather(x, n, check_bounds=False)", []),
    ],
)
def test_a_load_is_masked_on_each_side_that_it_may_overrun(load, tests):
    (lowered,) = walk.ops(body(through(lower_to_pointers, kernel(f"value = {load}"))), "pointer_load")
    assert [op.name for op in walk.ops(lowered.option("mask"), "ge", "lt")] == tests


def test_an_array_becomes_a_pointer_a_shape_and_strides():
    after = through(expand_arrays, kernel("ct.scatter(y.slice(0, 2, n), 0, x.shape[0])"))
    assert [part.id for part in after.kernels[0].parameters[0].parts] == ["x_shape", "x_stride"]
    assert not {"shape", "stride", "slice", "pointer"} & set(op_names(after))


@pytest.mark.parametrize(("dtype", "expected"), [("float16", ["cast", "exp", "cast"]), ("float32", ["exp"])])
def test_a_function_of_halves_is_computed_in_float32(dtype, expected):
    before = kernel(f"a = ct.gather(x, 0).astype(ct.{dtype})\nb = ct.exp(a)")
    assert op_names(body(through(match_triton_types, before))[-1]) == expected


@pytest.mark.parametrize(
    ("call", "expected"),
    [("ct.prod(a, 0)", "reduce"), ("ct.argmax(a, 0)", "arg_extreme"), ("ct.permute(a, (1, 0))", "transpose")],
)
def test_an_op_that_triton_lacks_takes_one_that_it_has(call, expected):
    before = kernel(f"a = ct.load(x, (0, 0), (4, 8)).astype(ct.float32)\nb = {call}")
    assert body(through(lower_triton_ops, before))[-1].value.name == expected


@pytest.mark.parametrize(("dtype", "is_hidden"), [("int8", True), ("int64", False)])
def test_a_run_that_a_cast_may_wrap_is_hidden(dtype, is_hidden):
    before = kernel(f"run = n + ct.arange(TILE, dtype=ct.int32)\ncast = run.astype(ct.{dtype})")
    assert ("opaque" in op_names(hide_narrowed_runs(before))) == is_hidden


def assigned(block):
    return [each.target.id for each in block if isinstance(each, ir.Assign)]


@pytest.mark.parametrize(("start", "is_ahead"), [("n", True), ("i", False), ("7 // n", False)])
def test_an_index_that_a_loop_does_not_change_is_set_ahead_of_it(start, is_ahead):
    before = kernel(f"for i in range(n):\n    ct.store(y, (i, {start}), ct.zeros((1, TILE), y.dtype))")
    assert assigned(body(through(lower_to_pointers, before))) == ["offs"] * is_ahead


@pytest.mark.parametrize(("between", "names"), [("pass", ["y_ptrs", "y_mask"]), ("at = at + 1", [])])
def test_what_two_accesses_share_has_a_name(between, names):
    before = kernel(f"at = ct.arange(TILE, dtype=ct.int32)\na = ct.gather(y, at)\n{between}\nct.scatter(y, at, a + a)")
    assert [name for name in assigned(body(through(name_repeats, before))) if name.startswith("y_")] == names


def test_a_computed_dtype_is_spelled_once():
    before = kernel("a = ct.load(x, (0,), (TILE,))\nct.scatter(y, 0, ct.max(a) - ct.min(a))")
    assert op_names(through(name_repeats, before)).count("promote") == 1


def test_a_function_of_any_dtype_is_one_call():
    before = kernel("a = ct.gather(x, 0)\nb = ct.exp(a)")
    assert op_names(body(through(match_triton_types, before))[-1]) == ["exp_in_dtype"]


@pytest.mark.parametrize(("bound", "casts"), [(0, 1), (300, 2)])
def test_a_maximum_is_cast_once_where_that_is_exact(bound, casts):
    before = kernel(f"a = ct.gather(x, 0)\nb = ct.maximum(a, {bound}).astype(y.dtype)")
    value = body(through(match_triton_types, before))[-1].value
    assert [op.name for op in walk.ops(value, "cast", "max")] == ["max", *["cast"] * casts]
