"""Random small kernels give the same results before and after translation."""

import contextlib

import numpy as np
from harness import Pair, bfloat16
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

KERNELS_PER_FILE = 12


@st.composite
def integers(draw, depth):
    """An int32 expression over the tile `i`, the scalar `n` and the constant `C`."""
    if depth == 0:
        return draw(st.sampled_from(["i", "(i - n)", "(lanes - 3)", "(lanes + ct.bid(0))"]))
    a, b, x = draw(integers(depth - 1)), draw(integers(depth - 1)), draw(floats(0))
    divisor = draw(st.sampled_from(["n", "C", "3", "-4", f"({b} | 1)"]))
    forms = [f"({a} {op} {b})" for op in "+-*^&"] + [
        f"({a} // {divisor})",
        f"({a} % {divisor})",
        f"ct.cdiv({a}, {divisor})",
    ]
    forms += [f"min({a}, {b})", f"({a} >> 1)", f"abs({a})", f"ct.cumsum({a}, 1)", f"ct.where({x} > 0, {a}, {b})"]
    forms += [f"({a} - ct.sum({b} > 0))", f"({a} + ct.argmax({x}, 1, keepdims=True))"]
    return draw(st.sampled_from(forms))


@st.composite
def floats(draw, depth):
    """An expression over the tiles `x` and `y`, whose dtype the kernel does not know."""
    if depth == 0:
        return draw(st.sampled_from(["x", "y", "(x * 0.3)", "(y + C)"]))
    a, b, whole = draw(floats(depth - 1)), draw(floats(depth - 1)), draw(integers(depth - 1))
    forms = [f"({a} {op} {b})" for op in "+-*"] + [
        f"({a} / (abs({b}) + 1))",
        f"({a} * n)",
        f"({a} + {whole})",
        f"(-{a})",
    ]
    forms += [
        f"ct.maximum({a}, {b})",
        f"ct.minimum({a}, 0.7)",
        f"ct.tanh({a})",
        f"ct.sqrt(abs({a}))",
        f"ct.exp(-abs({a}))",
    ]
    forms += [f"({a} - ct.max({b}, 1, keepdims=True))", f"({a} + ct.sum({b}, 0))", f"ct.where({whole} < 2, {a}, {b})"]
    forms += [
        f"ct.cumsum({a}, 1, reverse=True)",
        f"ct.transpose({a}).reshape((4, 8))",
        f"{a}.astype(ct.float16).astype(x.dtype)",
    ]
    return draw(st.sampled_from(forms))


@st.composite
def blocks(draw, depth, in_loop=False):
    lines = []
    for kind in draw(
        st.lists(st.sampled_from(["x", "y", "i", "if", "for", "jump"][: 6 if depth else 3]), min_size=1, max_size=3)
    ):
        test = draw(
            st.sampled_from(["n > 0", "ct.bid(0) == 1", "C < 0", "ct.sum(i) % 2 == 0", "n < 0 or ct.max(i) > 9"])
        )
        if kind in "xy":
            lines += [f"{kind} = x * 0 + {draw(floats(2))}"]
        elif kind == "i":
            lines += [f"i = i * 0 + {draw(integers(2))} % 50"]
        elif kind == "jump":
            lines += [f"if {test}:", f"    {draw(st.sampled_from(['break', 'continue'] if in_loop else ['pass']))}"]
        else:
            lines += [f"if {test}:" if kind == "if" else "for _ in range(ct.bid(0), 3):"]
            lines += [f"    {line}" for line in draw(blocks(depth - 1, in_loop or kind == "for"))]
    return lines


def kernel_text(number, body):
    lines = [
        "at, pad = (ct.bid(0), 0), ct.PaddingMode.ZERO",
        "lanes = ct.arange(32, dtype=ct.int32).reshape((4, 8))",
        "x, y = ct.load(a, at, (4, 8), padding_mode=pad), ct.load(b, at, (4, 8), padding_mode=pad).astype(a.dtype)",
        "i = ct.load(c, at, (4, 8), padding_mode=pad).astype(ct.int32)",
        *body,
        "ct.store(a, at, x)",
        "ct.store(b, at, y)",
        "ct.store(c, at, i)",
    ]
    return f"@ct.kernel\ndef kernel_{number}(a, b, c, n: int, C: ct.Constant[int]):\n" + "".join(
        f"    {line}\n" for line in lines
    )


@settings(
    max_examples=3,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=HealthCheck,
)
@given(bodies=st.lists(blocks(2), min_size=KERNELS_PER_FILE, max_size=KERNELS_PER_FILE), seed=st.integers(0, 1000))
def test_random_kernels_agree(tmp_path_factory, bodies, seed):
    folder, random = tmp_path_factory.mktemp("random"), np.random.default_rng(seed)
    (folder / "draft").mkdir()
    (folder / "kernels.py").write_text(
        "import cuda.tile as ct\n\n" + "\n".join(kernel_text(*each) for each in enumerate(bodies))
    )
    with contextlib.closing(Pair(folder / "kernels.py", folder / "draft")) as pair:
        for number in range(len(bodies)):
            dtype = (np.float32, np.float16, bfloat16)[number % 3]
            a, b = random.standard_normal((2, 11, 7)).astype(dtype)
            n, constant = random.choice([-5, -2, 1, 3, 7], 2).tolist()
            pair.run(f"kernel_{number}", 3, a, b, random.integers(-20, 20, (11, 7), np.int32), n, constant)
