"""The Python evaluator, with a dialect that shares nothing with a real language."""

import textwrap

import libcst as cst
import pytest

from translate.compiler.frontends.python import arguments
from translate.compiler.frontends.python.evaluator import builtin_calls
from translate.compiler.frontends.python.evaluator.dialect import Dialect, LibraryFunction, LoopForm
from translate.compiler.frontends.python.evaluator.kernels import Evaluator
from translate.compiler.frontends.python.evaluator.operands import (
    as_array,
    as_condition,
    as_literal,
    as_operand,
    as_tile,
)
from translate.compiler.frontends.python.evaluator.parameters import array_type
from translate.compiler.frontends.python.evaluator.values import has_type
from translate.compiler.frontends.python.names import Resolver
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.printer import show
from translate.core.diagnostics import Refusal


def element(array, index):
    return ir.Gather(as_array(array), (as_operand(index),), None, static.TRUE)


def get(array, index):
    return ir.Load(element(array, index), None, ir.Tile(dtypes.of(array)))


def put(array, index, value):
    return ir.Store(element(array, index), as_operand(value))


FUNCTIONS = {
    **builtin_calls.FUNCTIONS,
    "toy.get": get,
    "toy.put": put,
    "toy.block": lambda: build.op("block_id", (static.ZERO,), ir.Tile(dtypes.INT32)),
    "toy.iota": lambda size: build.arange(as_operand(size)),
    "toy.literal": lambda value: static.const(as_literal(value)),
}


class Toy(Dialect):
    """Parameters in capitals are constants, `//` truncates, and `toy.unrolled` is a compile-time `range`."""

    def library_value(self, symbol):
        return dtypes.FLOAT32 if symbol.path == "toy.real" else symbol

    def library_function(self, symbol, caller):
        def fold(tile, function):
            args = tile, static.ZERO, caller.combiner(function, [dtypes.of(tile)])
            return build.op("reduce", args, ir.Tile(dtypes.of(tile)))

        handler = fold if symbol.path == "toy.fold" else FUNCTIONS.get(symbol.path)
        return handler and LibraryFunction(symbol.path, handler)

    def imports_toolkit(self, source):
        return False

    def apply_operator(self, name, *operands):
        return build.elementwise("trunc_div" if name == "floordiv" else name, *map(as_operand, operands))

    def logical_operand(self, value):
        return as_condition(value)

    def methods(self, owner):
        return {"at": get} if has_type(owner, ir.Array) else {}

    def attribute(self, owner, name):
        return build.shape_of(as_tile(owner)) if name == "sizes" else None

    def parameter_type(self, resolver, kernel, parameter, use):
        name = parameter.name.value
        if name.isupper():
            return ir.Number("int")
        return ir.Tile(dtypes.INT32) if use == "scalar" else array_type(name, dtypes.OF_ARRAYS, "int32")

    def loop_form(self, iterable, callee):
        function = callee(iterable)
        if function not in ("builtins.range", "toy.unrolled"):
            return LoopForm(iterable)
        return LoopForm(iterable, [arg.value for arg in iterable.args], is_unrolled=function == "toy.unrolled")


@pytest.fixture
def evaluate(write):
    """Reads `kernel(x, n, N)` with this body. `above` stands before it in the file, from line 2 on."""

    def evaluate(body, above=""):
        body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
        text = f"import toy\n{textwrap.dedent(above).lstrip()}\ndef kernel(x, n, N):\n{body}\n"
        source = SourceFile(write(text))
        node = source.module.body[-1]
        evaluator = Evaluator(Toy(), Resolver(source, "toy", {}, []), [node])
        evaluator.read_kernel(node)
        return evaluator

    return evaluate


def kernel_of(evaluator):
    (kernel,) = evaluator.program().kernels
    return kernel


def helpers_of(evaluator):
    return [function for function in evaluator.program().functions if not function.launch]


def stored(evaluator):
    return [show(store.value) for store in walk.find(kernel_of(evaluator).body, ir.Store)]


def parameters(evaluator):
    return {parameter.name.id: parameter for parameter in kernel_of(evaluator).parameters}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("n // 2", "trunc_div(n, 2)"),
        ("-n + +N", "add(neg(n), N)"),
        ("(1, *(n, 3), N)[1:][0]", "n"),
        ("len((1, 2) + (n,))", "3"),
        ("0 <= n < N", "logical_and(le(0, n), lt(n, N))"),
        ("n in (1, N)", "logical_or(eq(n, 1), eq(n, N))"),
        ("(1, 2) != (1, 2, 3)", "True"),
        ("1 if toy.real == toy.real else missing", "1"),
        ("False and missing", "False"),
        ("toy.iota(N)[None, :].sizes[1]", "N"),
    ],
)
def test_expressions(evaluate, expression, expected):
    assert stored(evaluate(f"toy.put(x, n, {expression})")) == [expected]


def test_a_method_is_given_its_owner(evaluate):
    assert stored(evaluate("toy.put(x, 0, x.at(index=1))")) == stored(evaluate("toy.put(x, 0, toy.get(x, 1))"))


def test_and_skips_a_load_that_python_would_skip(evaluate):
    eager, lazy = stored(evaluate("toy.put(x, 0, n > 0 and n < 9)\ntoy.put(x, 0, n > 0 and x.at(n) > 0)"))
    assert eager.startswith("logical_and(")
    assert lazy.startswith("select(")


def test_a_parameter_is_typed_by_its_use(evaluate):
    assert isinstance(parameters(evaluate("toy.put(x, 0, n.at(0))"))["n"].name.type, ir.Array)
    assert isinstance(parameters(evaluate("toy.put(x, 0, n + 1)"))["n"].name.type, ir.Tile)


def test_an_array_of_indices_holds_integers(evaluate):
    found = parameters(evaluate("toy.put(x, n.at(0), 1)"))
    assert dtypes.always(found["n"].name.type.dtype, *dtypes.INTEGERS)
    assert dtypes.may_be(found["x"].name.type.dtype, "float32")


@pytest.mark.parametrize(
    ("header", "kind"),
    [("if N > 0", ir.Number), ("if n > 0", ir.Tile), ("for i in range(n)", ir.Tile), ("while n > 0", ir.Tile)],
)
def test_only_run_time_control_flow_makes_a_constant_a_variable(evaluate, header, kind):
    evaluator = evaluate(f"a = 1\n{header}:\n    a = 2\ntoy.put(x, 0, a)")
    (store,) = walk.find(kernel_of(evaluator).body, ir.Store)
    assert isinstance(store.value.type, kind)


def test_what_follows_is_copied_into_branches_that_give_different_types(evaluate):
    evaluator = evaluate("""
        if N > 1:
            a = toy.iota(N)
        else:
            a = toy.block()
        toy.put(x, 0, len(a.sizes))
    """)
    assert stored(evaluator) == ["1", "0"]


@pytest.mark.parametrize(
    ("iterable", "values"),
    [("toy.unrolled(1, 7, 2)", ["1", "3", "5"]), ("reversed((N, 4))", ["4", "N"]), ("toy.unrolled(N)", ["i"])],
)
def test_a_loop_is_unrolled_where_the_file_shows_its_values(evaluate, iterable, values):
    assert stored(evaluate(f"for i in {iterable}:\n    toy.put(x, 0, i)")) == values


def test_calls_with_one_signature_share_a_helper(evaluate):
    above = "def twice(a):\n    return a + a"
    assert len(helpers_of(evaluate("toy.put(x, twice(n), twice(toy.block()))", above))) == 1
    assert len(helpers_of(evaluate("toy.put(x, twice(n), twice(toy.iota(N)))", above))) == 2


def test_a_helper_is_read_again_for_a_literal_that_it_needs(evaluate):
    above = "def pick(a, k):\n    return (a + 1, a + 2)[k]"
    (helper,) = helpers_of(evaluate("toy.put(x, 0, pick(n, k=1))", above))
    assert show(helper.body[-1].value) == "add(a, 2)"


def test_a_compile_time_helper_is_folded(evaluate):
    evaluator = evaluate("toy.put(x, 0, area(3))", "def area(a, b=5):\n    return a * b")
    assert stored(evaluator) == ["15"]
    assert not helpers_of(evaluator)


def test_a_closure_is_passed_the_variables_that_it_sees(evaluate):
    evaluator = evaluate("i = toy.block()\nshifted = lambda a: a + i\ntoy.put(x, 0, shifted(n))")
    (call,) = walk.find(kernel_of(evaluator).body, ir.Call)
    assert show(call.args) == "[n, i]"


def test_a_library_call_can_ask_for_a_combining_function(evaluate):
    (helper,) = helpers_of(evaluate("toy.put(x, 0, toy.fold(toy.iota(N), lambda a, b: a | b))"))
    assert [parameter.name.type for parameter in helper.parameters] == [ir.Tile(dtypes.INT32)] * 2
    assert show(helper.body[-1].value) == "or(a, b)"


def test_a_global_is_left_open_unless_it_decides_the_form(evaluate):
    evaluator = evaluate("toy.put(x, toy.literal(AXIS), SCALE)", "AXIS = 1\nSCALE = 2")
    assert [each.captured for each in parameters(evaluator).values() if each.captured] == ["SCALE"]
    assert evaluator.context.uses[kernel_of(evaluator).origin].assumed == {"AXIS": ("AXIS", "1")}


def test_comments_are_kept(evaluate):
    above, store = kernel_of(evaluate("# above\ntoy.put(x, 0, 1)  # beside")).body
    assert (above, store.comment) == (ir.Comment("# above"), "# beside")


@pytest.mark.parametrize("body", ["for i in toy.unrolled(2.5):\n    toy.put(x, 0, i)", "toy.put(x, 0, (1, 2)[::0][0])"])
def test_a_range_or_a_slice_that_python_rejects_is_refused(evaluate, body):
    with pytest.raises(Refusal, match="takes whole numbers"):
        evaluate(body)


def test_every_problem_is_reported_once_at_its_line(evaluate):
    with pytest.raises(Refusal) as refusal:
        evaluate("""
            a = toy.absent()
            toy.put(x, 0, a)
            toy.put(x)
            b = {1}
            c = x.absent
        """)
    assert [(each.code, each.location.line, each.message) for each in refusal.value.diagnostics] == [
        ("T103", 4, "`toy.absent` cannot be called here"),
        ("T104", 6, "wrong arguments for `toy.put`: missing a required argument: 'index'"),
        ("T103", 7, "this kind of expression (Set) cannot be translated"),
        ("T103", 8, "an array has no attribute `absent` that can be translated"),
    ]


@pytest.mark.parametrize(
    ("signature", "args", "keywords", "expected"),
    [
        ("a, b=0, *, c", [1], {"c": 3}, ({"a": 1, "c": 3}, (), set())),
        ("a, *rest, c", [1, 2, 3], {"c": 4}, ({"a": 1, "c": 4}, (2, 3), set())),
        ("a", [1, 2], {}, ({"a": 1}, (2,), set())),
        ("a", [1], {"a": 2, "z": 3}, ({"a": 1}, (), {"a", "z"})),
    ],
)
def test_binding_arguments(signature, args, keywords, expected):
    params = cst.parse_expression(f"lambda {signature}: 0").params
    assert arguments.bind(params, args, keywords) == arguments.Binding(*expected)
