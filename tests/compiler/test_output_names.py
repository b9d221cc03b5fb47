"""What the output calls things, and what it leaves out."""

import re
import textwrap

import pytest

from translate.compiler.convert import convert

COPY = """
@ct.kernel
def copy(x, out):
    ct.store(out, (0,), ct.load(x, (0,), (16,)))
"""


@pytest.fixture
def draft(tmp_path):
    """The output without its support code."""

    def draft(text, target="triton", **options):
        path = tmp_path / "source.py"
        path.write_text("import cuda.tile as ct\n" + textwrap.dedent(text))
        whole = convert(path, "cutile", target, **options).text
        return re.sub(r"(?s)# ---- Support code.*?# ---- End of [a-z ]+\. ----\n", "", whole)

    return draft


def test_a_product_is_one_call_in_tilelang(draft):
    text = draft(
        """
        @ct.kernel
        def product(a, b, out, N: ct.Constant[int]):
            total = ct.mma(ct.load(a, (0, 0), (N, N)), ct.load(b, (0, 0), (N, N)), ct.zeros((N, N), ct.float32))
            ct.store(out, (0, 0), total)
        """,
        "tilelang",
    )
    assert len(re.findall(r"gemm\(", text)) == 1


@pytest.mark.parametrize(("target", "name"), [("triton", "tl"), ("tilelang", "T")])
def test_a_variable_gives_way_to_an_import(draft, target, name):
    text = draft(
        f"""
        def double({name}):
            return {name} + {name}

        @ct.kernel
        def kernel(x, out, {name}: ct.Constant[int]):
            torch = double(ct.load(x, (0,), ({name},)))
            ct.store(out, (0,), torch)

        def host(x, {name}):
            ct.launch(None, (1,), kernel, (x, x, {name}))
        """,
        target,
    )
    assert f".language as {name}\n" in text
    assert f"def kernel(stream, grid, x, out, {name}_):" in text
    assert f"def host(x, {name}):" in text


def test_a_global_keeps_its_name(draft):
    text = draft("T = 4\n" + COPY, "tilelang")
    assert "\nT = 4\n" in text
    assert "@_T.prim_func" in text


def test_a_parameter_around_a_kernel_keeps_its_name(draft):
    text = draft("def make(T):" + textwrap.indent(COPY, "    ") + "    return copy\n", "tilelang")
    assert "def make(T):" in text
    assert "@_T.prim_func" in text


def test_a_local_that_would_hide_a_host_call_keeps_its_name(draft):
    text = draft(COPY + "def blocks(triton):\n    return ct.cdiv(triton, 16)\n")
    assert "return _triton.cdiv(triton, 16)" in text


def test_the_module_of_a_from_import_is_no_variable(draft):
    assert "import os\n" in draft("from os import getcwd\nprint(getcwd)\n" + COPY)


SIZED = """
# Type aliases
Size = ct.Constant[int]


@ct.kernel
def copy(x, out, N: Size):
    ct.store(out, (0,), ct.load(x, (0,), (N,)))
"""


def test_an_alias_goes_with_the_annotations_that_used_it(draft):
    text = draft(SIZED)
    assert "Size" not in text
    assert "Type aliases" not in text


@pytest.mark.parametrize(
    ("more", "around"),
    [("def host(n: Size): ...\n", {}), ('__all__ = ["Size"]\n', {}), ("", {"wanted": frozenset(["Size"])})],
)
def test_an_alias_that_can_be_seen_stays(draft, more, around):
    assert "# Type aliases\nSize = tl.constexpr\n" in draft(SIZED + more, **around)


def test_comments_about_dropped_hints_go(draft):
    text = draft(
        """
        @ct.kernel
        def copy(x, out):
            # Load a tile (with a latency hint)
            # The hint is worth 2%.
            tile = ct.load(
                x,
                (0,),  # the first
                (16,),
                latency=10,  # a long latency
            )
            # Here the hint of the tile's size
            # is in its shape.
            ct.store(out, (0,), tile, allow_tma=False)  # faster with this hint
            ct.store(out, (1,), tile)  # no hint here
        """
    )
    for kept in ("# Load a tile\n", "# the first", "# Here the hint", "# is in its shape.", "# no hint here"):
        assert kept in text
    for gone in ("latency", "worth", "faster with this"):
        assert gone not in text


def test_a_helper_for_any_dtype_serves_a_call_with_one(draft):
    text = draft(
        """
        def sigmoid(x):
            return 1 / (1 + ct.exp(-x))

        @ct.kernel
        def both(x, out):
            tile = ct.load(x, (0,), (16,))
            ct.store(out, (0,), sigmoid(tile).astype(out.dtype))
            ct.store(out, (1,), sigmoid(tile.astype(ct.float32)).astype(out.dtype))
        """
    )
    assert len(re.findall(r"def sigmoid", text)) == 1
