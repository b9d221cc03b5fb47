"""A variable is joined with its numbered copy only where the two never hold different values."""

import pytest

from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.copies import join_copies
from translate.core.diagnostics import Location

N, START, COPY = (ir.Name(name, ir.Tile(dtypes.INT32)) for name in ("n", "start", "start_2"))
FLAG = ir.Name("FLAG", ir.Number("bool"))
NEXT = build.elementwise("add", N, static.ONE)


def joined(*body):
    function = ir.Function("f", (ir.Parameter(N), ir.Parameter(FLAG)), body, Location(""), "f")
    return join_copies(ir.Program((function,))).functions[0].body


def test_branches_assign_to_one_name():
    branches = (ir.Assign(START, NEXT), ir.Assign(COPY, START)), (ir.Assign(COPY, N),)
    expected = ir.If(FLAG, (ir.Assign(START, NEXT),), (ir.Assign(START, N),)), ir.Return(START)
    assert joined(ir.If(FLAG, *branches), ir.Return(COPY)) == expected


@pytest.mark.parametrize(
    "body",
    [
        (ir.Assign(START, NEXT), ir.Assign(COPY, START), ir.Assign(COPY, N), ir.Return(START)),
        (ir.Assign(COPY, N), ir.Assign(START, NEXT), ir.Assign(N, COPY), ir.Assign(COPY, START), ir.Return(N)),
        (ir.Assign(COPY, N), ir.Assign(START, NEXT), ir.If(FLAG, (ir.Assign(COPY, START),), ()), ir.Return(COPY)),
    ],
)
def test_two_values_that_are_both_needed_keep_their_names(body):
    assert joined(*body) == body
