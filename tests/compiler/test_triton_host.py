"""Which functions of a Triton file are kernels, and what becomes of the code around them."""

import runpy
import textwrap

import pytest
import torch

from translate.compiler.convert import convert, read
from translate.compiler.ir.module import Surroundings
from translate.core.diagnostics import Refusal
from translate.source.emitted import without_support

HEAD = "import torch\nimport triton\nimport triton.language as tl\n"
FILL = """
@triton.jit
def fill(x, at, n):
    tl.store(x + tl.load(at) + tl.arange(0, 8) * n, 1)
"""


@pytest.fixture
def translated(write):
    return lambda text, target="cutile": convert(write(HEAD + textwrap.dedent(text)), "triton", target).text


def test_a_kernel_is_launched_or_else_writes_and_has_no_caller(write):
    text = """
        from triton import jit as compiled

        @compiled
        def put(x):
            tl.store(x, 1)

        @triton.jit(do_not_specialize=["x"])
        def through_a_helper(x):
            put(x)

        @triton.jit
        def only_reads(x):
            return tl.load(x)

        @triton.jit
        def launched(x):
            tl.device_print("x", tl.load(x))

        def wrapped_later(x):
            tl.atomic_add(x, 1)

        later = triton.jit(debug=True)(wrapped_later)
        launched[(1,)](None)
    """
    module = read(write(HEAD + textwrap.dedent(text)), "triton", Surroundings())
    assert [each.name for each in module.kernels] == ["through_a_helper", "launched", "wrapped_later"]


def test_a_kernel_may_be_a_helper_too(translated, tmp_path):
    text = translated(
        FILL + "@triton.jit\ndef outer(x, at):\n    fill(x, at, 2)\n\nstart = lambda x: fill[(1,)](x, x, 1)"
    )
    (tmp_path / "output.py").write_text(text)
    names = runpy.run_path(str(tmp_path / "output.py"))
    assert (names["fill"].arg_names, names["outer"].arg_names) == (["x", "at", "n"], ["x", "at"])


@pytest.mark.parametrize(
    ("code", "expected", "needs_triton"),
    [
        ("a = triton.cdiv(5, tl.constexpr(1 + 2)); b = tl.float16", "cdiv(5, (1 + 2)); b = torch.float16", False),
        ("a = triton.cdiv(5, 2), triton.testing.do_bench", "a = triton.cdiv(5, 2), triton.testing.do_bench", True),
        ("a = triton.Config({}), triton.__version__", "a = Config({}), triton.__version__", True),
        ("a = triton.Config({}), print(fill)", "a = triton.Config({}), print(fill)", True),
        ("a: tl.constexpr = tl.constexpr(-max(1, 2))", "\na = -max(1, 2)\n", False),
        ("a = tl.constexpr(tl.int1)", "a = (torch.bool)", False),
        ("a = lambda kind: kind in (tl.float16, tl.int8)", "kind in (tl.float16, tl.int8)", True),
        ("a = tl.float16\nb = a.primitive_bitwidth", "a = tl.float16", True),
        ("from other import k\nk[(1,)](tl.float16)", "k[(1,)](tl.float16)", True),
        ("@triton.jit\ndef f(v):\n    return v\n__all__ = ['f']", "@triton.jit\ndef f(v)", True),
        ("@triton.jit\ndef f(v):\n    return v", "# def f(v)", False),
    ],
)
def test_triton_stays_only_where_host_code_needs_it(translated, code, expected, needs_triton):
    text = translated(FILL + code + "\n")
    assert expected in without_support(text)
    assert ("\nimport triton" in text) == needs_triton


def test_a_decorator_under_jit_is_refused(translated):
    with pytest.raises(Refusal, match="a decorator under"):
        translated(FILL.replace("def fill", "@staticmethod\ndef fill"))


@pytest.mark.parametrize("target", ["cutile", "tilelang"])
def test_arguments_that_the_translation_does_not_cover_are_errors(translated, tmp_path, target):
    (tmp_path / "output.py").write_text(translated(FILL, target))
    launch = runpy.run_path(str(tmp_path / "output.py"))["fill"][(1,)]
    x = torch.zeros(8, dtype=torch.int32)
    with pytest.raises(TypeError, match="`n` was translated as int32, and is the float"):
        launch(x, x, 1.5)
    with pytest.raises(OverflowError, match="`n`"):
        launch(x, x, 2**31)
    with pytest.raises(TypeError, match="`at` was translated as an array of integers"):
        launch(x, x.float(), 1)
    with pytest.raises(ValueError, match="all its blocks run at once"):
        launch(x, x, 1, launch_cooperative_grid=True)


def test_triton_to_triton_rewrites_only_what_it_can_modernise(write):
    helper = "@triton.jit\ndef twice(v):\n    return v  +  v\n"
    plain = "@triton.jit\ndef plain(x):\n    tl.store(x, twice(tl.load(x, cache_modifier='.cg')))\n"
    unread = FILL.replace("1)", 'tl.inline_asm_elementwise("sad.s32 $0, 0, 1, 2;", "=r", [], tl.int32, True, 1))')
    head = "@triton.jit(debug=False)\ndef old(x,  # rows\n        n, BLOCK: tl.constexpr = 16):\n"
    body = "    p = tl.make_block_ptr(x, (n,), (1,), (0,), (BLOCK,), (0,))\n"
    body += "    tl.store(p, twice(tl.load(p, boundary_check=(0,))), boundary_check=(0,))\n"
    draft = convert(write(HEAD + helper + plain + unread + head + body), "triton", "triton", changes_least=True)
    assert all(text in draft.text for text in (helper, plain, unread, head))
    assert "make_block_ptr" not in draft.text and "launcher" not in draft.text
    assert ([each.name for each in draft.kernels], [each.code for each in draft.warnings]) == (
        ["plain", "old"],
        ["W434"],
    )


def test_a_kernel_that_keeps_its_text_keeps_the_imports_of_its_function(write):
    text = "def make():\n" + textwrap.indent(HEAD + FILL, "    ") + "    return fill\n"
    assert convert(write(text), "triton", "triton", changes_least=True).text == text


def test_a_definition_that_needs_a_global_is_translated_at_each_call(translated):
    text = translated("""
        IS_NVIDIA = torch.version.hip is None
        NEGATE = tl.constexpr("neg.f32 $0, $1;")
        if IS_NVIDIA:
            @triton.jit
            def opposite(x):
                return tl.inline_asm_elementwise(NEGATE, "=f,f", [x], dtype=tl.float32, is_pure=True, pack=1)
        else:
            @triton.jit
            def opposite(x):
                return 0 - x

        @triton.jit
        def kernel(x, n):
            total = 0.0
            tl.store(x, opposite(tl.load(x)))
            for i in range(n):
                total += opposite(tl.load(x + i))
            tl.store(x + 1, total)
    """)
    assert "was not translated" not in text
