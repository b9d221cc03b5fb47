"""The verifier rejects each kind of malformed program, and the tables of ops are complete."""

import typing

import pytest
import small_ir

from translate.compiler.ir import build, dtypes, ops, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.schedule import Context
from translate.compiler.ir.verify import InvalidIR, verify
from translate.compiler.passes import running
from translate.core.diagnostics import Location
from translate.core.languages import TARGETS
from translate.core.resources import rules, unmerged_rules

SCALAR = ir.Tile(dtypes.FLOAT32)
X = ir.Name("x", SCALAR)
ARRAY = ir.Name("array", ir.Array(dtypes.FLOAT32, frozenset(["array"])))
POINT = ir.Gather(ARRAY, (static.ZERO,), None, static.TRUE)


def holding(*statements):
    parameters = (ir.Parameter(X), ir.Parameter(ARRAY))
    return ir.Program((ir.Function("kernel", parameters, statements, Location("kernel.py"), "kernel"),))


def computing(name, *args, kind=SCALAR, **options):
    return holding(ir.Evaluate(build.op(name, args, kind, **options)))


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (computing("add"), "cannot take 0 operands"),
        (computing("exp", X, X), "cannot take 2 operands"),
        (computing("add", X, ARRAY), "operand 1 of `add` must be value"),
        (computing("cast", X, X), "operand 1 of `cast` must be dtype"),
        (computing("log", X, flush=True), "no option `flush`"),
        (computing("cumsum", X), "needs the option `axis`"),
        (computing("rank", ARRAY), "result of `rank` must be number"),
        (computing("div_rn", X, X), "not allowed in a front end's output"),
        (computing("no_such_op"), "not in rules/ops.toml"),
        (computing("exp", ir.Name("y", SCALAR)), "`y` is read before it has a value"),
        (computing("exp", X, kind=ir.Tile(dtypes.FLOAT32, (X,))), "not known at compile time"),
        (holding(ir.If(static.TRUE, (ir.Break(),))), "a jump outside a loop"),
        (holding(ir.Evaluate(ir.Call(ir.FunctionRef("later"), (), SCALAR))), "called before it is defined"),
        (holding(ir.Store(ir.View(ARRAY, (0,), (), (), static.TRUE), X)), "ranks differ"),
    ],
)
def test_a_malformed_program_is_rejected(program, message):
    with pytest.raises(InvalidIR, match=message):
        verify(program, ops.source_stage())


def test_a_lowered_op_belongs_to_its_own_target():
    program = computing("div_rn", X, X)
    verify(program, ops.lowering_stage("triton"))
    with pytest.raises(InvalidIR, match="not allowed"):
        verify(program, ops.lowering_stage("cutile"))


@pytest.mark.parametrize(
    ("program", "target"),
    [
        (holding(ir.Store(POINT, X)), "triton"),
        (computing("fma", X, X, X), "cutile"),
        (computing("full", static.pack(()), X, dtypes.FLOAT32), "cutile"),  # which takes its dtype as an option
        (computing("sum", X), "tilelang"),
    ],
)
def test_what_passes_have_to_lower_cannot_reach_the_back_end(program, target):
    verify(program, ops.lowering_stage(target))
    with pytest.raises(InvalidIR):
        verify(program, ops.final_stage(target))


def test_tests_name_the_pass_at_fault_and_users_do_not_pay_for_it(monkeypatch):
    def spoil(program):
        return computing("add")

    monkeypatch.setattr(running, "passes_for", lambda *_: (spoil,))
    with pytest.raises(InvalidIR, match="after spoil"):
        running.run_passes("triton", holding(), Context())
    monkeypatch.delenv(running.VERIFY_VARIABLE)
    assert small_ir.op_names(running.run_passes("triton", holding(), Context())) == ["add"]


@pytest.mark.parametrize("target", TARGETS)
def test_every_op_has_a_signature(target):
    table = rules(f"to_{target}")
    named = {*unmerged_rules("ops"), *table["ops"], *table["stages"]["lowered"]}
    assert named == ops.lowering_stage(target).signatures.keys()


def test_an_op_has_one_known_effect_in_every_table():
    effects = {}
    for table in (unmerged_rules("ops"), *(rules(f"to_{target}")["ops"] for target in TARGETS)):
        for name, row in table.items():
            if "signature" in row:
                assert effects.setdefault(name, row.get("effect")) == row.get("effect"), name
    assert set(effects.values()) == {None, *typing.get_args(ops.Effect)}


@pytest.mark.parametrize(
    ("name", "has_effects"),
    [("add", False), ("pointer_load", False), ("pointer_store", True), ("scatter", True), ("barrier", True)],
)
def test_effects_come_from_the_table(name, has_effects):
    assert walk.has_effects(ir.Op(name, (), SCALAR)) == has_effects
