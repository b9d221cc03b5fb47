"""Writes random kernels that copy tiles through pointers. Most are boxes, in the ways that people spell them."""

import textwrap

import numpy as np

PARAMETERS = "x, y, table, m, n, s, t, shift, FLAG: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr"
_ORIGIN = 2000  # where the boxes lie in their memory, which leaves room for negative starts and strides
_STARTS = (
    *("0", "pid * {size}", "pid * {size}", "(pid - 1) * {size}", "(pid // 2 + pid % 2) * {size}", "shift", "loaded"),
    *("loaded * {size}", "pid.to(tl.int64) * {size}", "chosen * {size}", "pid * {size} + shift", "{size}"),
)
_MOVING_STARTS = ("k * {size}", "(trips - 1 - k) * {size}", "carried", "shift + k * {size}", "k")
_BOUNDS = (
    *("{index} < {bound}", "{index} < {bound}", "{bound} > {index}", "{index} <= {bound} - 1", "~({index} >= {bound})"),
    *("({index} >= 0) & ({index} < {bound})", "({index} < {bound}) & ({index} < shift + 5)", "{index} >= shift"),
    "tl.where({index} < {bound}, 1, 0).to(tl.int1)",
    *("{index} + shift < {bound}", "{index} * 2 < {bound}", "{index} < tl.minimum({bound}, loaded)", "", ""),
)
_LOOPS = (
    ("for k in range(trips):", "trips = tl.cdiv(n, BN)"),
    ("for k in range(tl.cdiv(n, BN)):", "trips = tl.cdiv(n, BN)"),
    ("for at in range(0, n, BN):\n    k = at // BN", "trips = tl.cdiv(n, BN)"),
    ("for k in range(shift, trips):", "trips = 2"),
    ("for k in tl.static_range(2):", "trips = 2"),
)


def kernel(rng):
    pick = rng.choice
    loop, trips = pick(_LOOPS)
    rows = pick(_STARTS).format(size="BM") + " + tl.arange(0, BM)"
    columns = pick(_STARTS + _MOVING_STARTS * 3).format(size="BN") + " + tl.arange(0, BN)"
    first, second = pick([("s", "1"), ("s", "t"), ("1", "s"), ("(s * 2)", "t"), ("(BN * 3)", "1"), ("s", "-1")])
    address = f"x + {_ORIGIN} + base + rows[:, None] * {first} + columns[None, :] * {second}"
    bounds = [pick(_BOUNDS).format(index=index, bound=bound) for index, bound in (("rows", "m"), ("columns", "n"))]
    terms = [f"({test})[{axes}]" for test, axes in zip(bounds, (":, None", "None, :"), strict=True) if test]
    terms += pick([[]] * 6 + [["(pid < shift)"], ["(rows[:, None] >= columns[None, :])"]])
    mask = " & ".join(terms) or "None"
    other = pick(["0.0", "0.0", "1.5", "float('-inf')", "shift"]) if terms else "None"
    before, inside, after = [f"rows = {rows}"], [f"columns = {columns}"], []
    style = pick(["inline", "inline", "advancing", "advancing", "branches", "helper", "guarded", "moved"])
    load = f"tl.load(p, mask={mask}, other={other})"
    if style == "advancing":
        before += ["columns = tl.arange(0, BN)", f"p = {address}"]
        inside = pick([[], ["columns = k * BN + tl.arange(0, BN)"]])
        load = load.replace("columns < n", "columns < n - k * BN") if not inside else load
        step = f"p {pick(['+=', '+=', '-='])} BN * {second}"
        after = [pick([step, step, f"if FLAG:\n    {step}", f"if k == 1:\n    {step}"]), pick(["base += 3", "pass"])]
    elif style == "branches":
        inside += [
            f"if FLAG:\n    p = {address}\nelse:\n    p = {address.replace('base', 'shift * 2')} + rows[:, None]"
        ]
    else:
        inside += [f"p = {address}", *(["base += 1", "shift += 1"] if style == "moved" else [])]
    if style == "helper":
        inside += [f"tile = fetch(p, {mask if terms else 'rows[:, None] < m'}, BM, BN)"]
    else:
        inside += [f"tile = {load}"]
    inside += [
        "total += tile",
        f"tl.store(y + pid * 4000 + {address[4:]}, tile, mask={mask})" if first == "(BN * 3)" else "pass",
    ]
    if style == "guarded":
        inside = [f"if k * BN < n:\n{textwrap.indent(chr(10).join(inside), '    ')}"]
    body = [
        "pid = tl.program_id(0)",
        "loaded = tl.load(table + pid)",
        "if FLAG:\n    chosen = loaded\nelse:\n    chosen = pid",
        f"base = {pick(['0', 'pid * 7', 'loaded * s', '(pid * BM).to(tl.int64) * s'])}",
        "carried = shift",
        "total = tl.zeros((BM, BN), tl.float32)",
        trips,
        *before,
        loop,
        textwrap.indent("\n".join([*inside, *after, "carried += BN"]), "    "),
        *(["columns = tl.arange(0, BN)", "total += tl.load(p)"] if style == "advancing" else []),
        "tl.store(y + pid * 64 + tl.arange(0, BM)[:, None] * BN + tl.arange(0, BN)[None, :], total)",
    ]
    helper = (
        "@triton.jit\ndef fetch(p, mask, BM: tl.constexpr, BN: tl.constexpr):\n    return tl.load(p + 1, mask=mask)\n"
    )
    return f"{helper}\n@triton.jit\ndef kernel({PARAMETERS}):\n" + textwrap.indent("\n".join(body), "    ") + "\n"


def arguments(rng):
    """For a grid of three blocks."""
    return {
        "x": np.arange(1, 2 * _ORIGIN, dtype=np.float32),
        "y": np.zeros(3 * 4000, np.float32),
        "table": np.array([rng.randint(-2, 3) for _ in range(3)], np.int32),
        "m": rng.choice([-1, 0, 1, 5, 8, 16]),
        "n": rng.choice([-3, 0, 1, 7, 8, 11, 11]),
        "s": rng.choice([-13, 0, 1, 16, 16, 19]),
        "t": rng.choice([-1, 0, 1, 1, 2]),
        "shift": rng.choice([-5, -1, 0, 1, 2, 4]),
        "FLAG": rng.choice([False, True]),
        "BM": rng.choice([1, 2, 4]),
        "BN": rng.choice([2, 4]),
    }
