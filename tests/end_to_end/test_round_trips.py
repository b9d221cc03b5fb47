"""Random kernels keep their results on the way from each language to each other one, and back."""

import contextlib
import itertools
import random
from pathlib import Path

import pytest
from harness import Pair
from numpy.testing import assert_allclose

from translate.compiler.convert import convert

# A step changes the tile `x`, and may read the tile `y` and the row values `r`.
ELEMENTS = ("{a} + {b}", "{a} - {b}", "{a} * {b}", "{m}.tanh({a}) + {b}", "{a} / ({m}.abs({b}) + 1)", "{a} * 0.3 + n")
CUTILE = """
@ct.kernel
def kernel_{number}(a, b, out, n: int):
    x = ct.load(a, (ct.bid(0), 0), (4, 8), padding_mode=ct.PaddingMode.ZERO)
    y = ct.load(b, (ct.bid(0), 0), (4, 8), padding_mode=ct.PaddingMode.ZERO)
{body}
    ct.store(out, (ct.bid(0), 0), x)

def run_{number}(a, b, n):
    out = torch.empty_like(a)
    ct.launch(torch.cuda.current_stream(), (3,), kernel_{number}, (a, b, out, n))
    return out
"""
TILELANG = """
@tilelang.jit(out_idx=[2])
def kernel_{number}(M, N):
    @T.prim_func
    def main(A: T.Tensor((M, N)), B: T.Tensor((M, N)), Out: T.Tensor((M, N)), n: T.int32):
        with T.Kernel(3, threads=32) as bx:
            x, y = T.alloc_fragment((4, 8), "float32"), T.alloc_fragment((4, 8), "float32")
            r = T.alloc_fragment((4,), "float32")
            T.copy(A[bx * 4, 0], x)
            T.copy(B[bx * 4, 0], y)
{body}
            T.copy(x, Out[bx * 4, 0])
    return main

def run_{number}(a, b, n):
    return kernel_{number}(*a.shape)(a, b, n)
"""
TRITON_IMPORTS = "import torch, triton\nimport triton.language as tl\nfrom triton.language.extra import libdevice\n"
TRITON = """
@triton.jit
def kernel_{number}(a, b, out, M, N, n: tl.int32):
    rows, columns = tl.program_id(0) * 4 + tl.arange(0, 4)[:, None], tl.arange(0, 8)[None, :]
    mask = (rows < M) & (columns < N)
    x = tl.load(a + rows * N + columns, mask, other=0.0)
    y = tl.load(b + rows * N + columns, mask, other=0.0)
{body}
    tl.store(out + rows * N + columns, x, mask)

def run_{number}(a, b, n):
    out = torch.empty_like(a)
    kernel_{number}[(3,)](a, b, out, *a.shape, n)
    return out
"""


def in_cutile(kind, form):
    if kind == "each":
        return ["x = " + form.format(m="ct", a="x", b="y")]
    if kind == "choose":
        return [f"x = ct.where(y > 0.2, x, {form.format(m='ct', a='y', b='x')})"]
    if kind in ("sum", "max"):
        return [f"r = ct.{kind}(x, 1, keepdims=True)", "y = " + form.format(m="ct", a="y", b="r")]
    return {"if": ["if (ct.bid(0) + n) % 2 == 0:"], "for": ["for _ in range(ct.bid(0), 3):"]}[kind]


def in_tilelang(kind, form):
    each, x, y = "for i, j in T.Parallel(4, 8):", "x[i, j]", "y[i, j]"
    if kind == "each":
        return [each, f"    {x} = " + form.format(m="T", a=x, b=y)]
    if kind == "choose":
        return [each, f"    if {y} <= 0.2:", f"        {x} = " + form.format(m="T", a=y, b=x)]
    if kind in ("sum", "max"):
        return [f"T.reduce_{kind}(x, r, dim=1)", each, f"    {y} = " + form.format(m="T", a=y, b="r[i]")]
    return {"if": ["if (bx + n) % 2 == 0:"], "for": ["for _ in T.serial(bx, 3):"]}[kind]


def in_triton(kind, form):
    form = form.replace("{m}.tanh", "libdevice.tanh")
    if kind == "each":
        return ["x = " + form.format(m="tl", a="x", b="y")]
    if kind == "choose":
        return [f"x = tl.where(y > 0.2, x, {form.format(m='tl', a='y', b='x')})"]
    if kind in ("sum", "max"):
        return [f"r = tl.{kind}(x, 1, keep_dims=True)", "y = " + form.format(m="tl", a="y", b="r")]
    return {"if": ["if (tl.program_id(0) + n) % 2 == 0:"], "for": ["for _ in range(tl.program_id(0), 3):"]}[kind]


def block(dice, spell, depth):
    lines = []
    for kind in dice.choices(["each", "choose", "sum", "max", "if", "for"][: 6 if depth else 4], k=dice.randint(1, 3)):
        lines += spell(kind, dice.choice(ELEMENTS))
        lines += [f"    {line}" for line in block(dice, spell, depth - 1)] if kind in ("if", "for") else []
    return lines + spell("each", ELEMENTS[3])


LANGUAGES = {
    "cutile": ("import cuda.tile as ct\nimport torch\n", CUTILE, in_cutile, 4),
    "tilelang": ("import tilelang\nimport tilelang.language as T\n", TILELANG, in_tilelang, 12),
    "triton": (TRITON_IMPORTS, TRITON, in_triton, 4),
}


@pytest.mark.parametrize(("home", "away"), [*itertools.permutations(LANGUAGES, 2), ("triton", "triton")])
def test_a_round_trip_keeps_the_results(tmp_path_factory, home, away):
    (text, template, spell, indent), dice = LANGUAGES[home], random.Random(home)
    count = 2 if "triton" in (home, away) else 12
    for number in range(count):
        body = "\n".join(" " * indent + line for line in block(dice, spell, 2))
        text += template.format(number=number, body=body)
    calls = f"[{', '.join(f'run_{n}(f32[11, 7], f32[11, 7], {n - 2})' for n in range(count))}]"
    results = []
    for trip, (source, target) in enumerate(((home, away), (away, home))):
        (path := tmp_path_factory.mktemp(source) / "kernels.py").write_text(text)
        folder = tmp_path_factory.mktemp(target)
        with contextlib.closing(Pair(path, folder, target=target, source=source, examples=(calls,))) as pair:
            results += [pair.evaluate(calls, side) for side in ("source", "target")[trip:]]
            text = pair.text
    assert len(results[0]) == count
    for later in results[1:]:
        assert_allclose(later, results[0], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "first", "second", "tolerance"),
    [
        ("mma_fp32_exact", "tilelang", "triton", 2e-4),
        ("causal_gqa_attention", "tilelang", "triton", 1e-2),
        ("causal_gqa_attention", "triton", "cutile", 1e-2),
    ],
)
def test_our_matrix_kernels_translate_back(tmp_path, name, first, second, tolerance):
    original, calls = Path(__file__).parents[1] / "corpus" / "cutile" / f"{name}.py", "run(*cases(device)[0])"
    (path := tmp_path / "kernels.py").write_text(convert(original, "cutile", first).text)
    (folder := tmp_path / "back").mkdir()
    with contextlib.closing(Pair(path, folder, target=second, source=first, examples=(calls,))) as pair:
        want, got = (pair.evaluate(calls, side)[0].astype("float32") for side in ("source", "target"))
    assert_allclose(got, want, atol=tolerance * abs(want).max())
