"""Output from torch inside a model: variants, run-time numbers, writes in place, loops, and torch's conventions."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import has_gpu

from translate import translate_file

FORMS = Path(__file__).with_name("torch_in_models.py")
USES = Path(__file__).with_name("served") / "uses.py"
EXAMPLES = {
    node.name: f"{node.name}({ast.get_docstring(node)})"
    for node in ast.parse(FORMS.read_text()).body
    if isinstance(node, ast.FunctionDef)
}
EXAMPLES["Cached"] = "(m := Cached(1), c := Cache(3), m(f32[2, 5, 8], c), m(f32[2, 1, 8], c))"
EXAMPLES["Gated"] = "(m := Gated(8), m(f32[9, 8]), m.eval()(f32[9, 8]), m.half()(f16[9, 8]))"
USED = ("adamw", "at_position", "scanned", "pooled", "halves", "Cached", "Gated")
CASES = [
    node.name
    for node in ast.parse(USES.read_text()).body
    if isinstance(node, ast.FunctionDef) and not node.args.args and not node.args.vararg
]


def translated(example, **options):
    result = translate_file(FORMS, source="torch", examples=[example], min_speed=0, **options)
    assert not result["diagnostics"], result["diagnostics"][0]["message"]
    return result


@pytest.mark.parametrize(
    "name", ["for_each", "at_indices", "shifted", "ordered", "rotated", "quantised", "noisy", "chunked", "Cached"]
)
def test_results_agree_with_torch(tmp_path, name):
    assert translated(EXAMPLES[name], output=tmp_path / "out.py")["kernels"][0]["passed"]


@pytest.mark.parametrize(
    ("example", "options"),
    [
        (EXAMPLES["routed"], {"backward": True}),
        (EXAMPLES["halves"], {"backward": True}),
        (EXAMPLES["at_position"], {"target": "cutile"}),
        (EXAMPLES["adamw"], {"target": "tilelang"}),
        ("Recurrent('LSTM', 6, batch_first=True, bidirectional=True, proj_size=3)(f32[3, 4, 6])", {}),
        ("Recurrent('GRU', 6, num_layers=2, dropout=0.2)(f32[4, 3, 6], f32[2, 3, 10])", {"target": "cutile"}),
        ("(m := Gated(24), m(f32[9, 24]), torch.autocast('cuda', torch.float16)(m.eval())(f32[2, 9, 24]))", {}),
    ],
    ids=["topk", "gaps", "position", "adamw", "lstm", "gru", "autocast"],
)
def test_gradients_other_targets_and_modules_agree(tmp_path, example, options):
    assert translated(example, output=tmp_path / "out.py", **options)["kernels"][0]["passed"]


def test_library_calls_are_asked_for_and_listed(tmp_path):
    (refusal,) = translate_file(FORMS, source="torch", examples=[EXAMPLES["left_to_torch"]], draft=True)["diagnostics"]
    assert "--library-calls" in refusal["message"]
    result = translated(EXAMPLES["left_to_torch"], output=tmp_path / "out.py", library_calls=True)
    assert [each["op"] for each in result["library_calls"]] == ["aten.convolution.default", "aten.cummax.default"]
    assert re.search(r"(?m)^# .* Left to torch: aten.convolution.default \(line", (tmp_path / "out.py").read_text())


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(
    ("name", "op"), [("attended_by_torch", "scaled_dot_product_attention"), ("convolved_by_torch", "convolution")]
)
def test_the_library_takes_its_arrays_where_they_lie(tmp_path, name, op, backward):
    result = translated(EXAMPLES[name], output=tmp_path / "out.py", library_calls=True, backward=backward)
    assert result["library_calls"][0]["op"] == f"aten.{op}.default"
    assert re.search(r"gpu\.call\(\s*[\w.]+,\s*window\(", (tmp_path / "out.py").read_text())


@pytest.mark.parametrize(
    "line",
    [
        "total = total + x[t] * (2 if t == 1 else 3)",
        "total, other = other, total + x[t]",
        "total = total + x[t] * len(seen); seen.append(total)",
        "total = total + x[t] * next(counter)",
        "total = total + x[: t + 1].sum(0)",
        "total = total + x[t]\n        if t > 2: break",
    ],
)
def test_a_loop_whose_rounds_differ_is_unrolled(write, line):
    start = "total, other, seen, counter = x[0] * 1, x[0] * 2, [], iter(range(9))"
    file = write(f"def f(x):\n    {start}\n    for t in range(x.shape[0]):\n        {line}\n    return total\n")
    text = translate_file(file, source="torch", examples=["f(f32[5, 4])"], draft=True)["text"]
    assert "def fused_f" in text
    assert "for step in" not in text


@pytest.mark.parametrize(
    "value",
    ["x * rate if isinstance(rate, float) and rate > 1 else x * rate * 2", "x * rate * len(str(rate))", "x**rate"],
)
def test_a_number_is_never_free_where_the_code_depends_on_it(write, value):
    file = write(f"def f(x, rate):\n    return {value}\n")
    text = translate_file(file, source="torch", examples=["f(f32[5, 4], 0.5)"], draft=True)["text"]
    assert "expect(rate, 0.5)" in text or "require(rate <= 1.0)" in text


@pytest.mark.parametrize("value", ["x.sum(1, keepdim=True) + x", "x * x.dim()", "x.softmax(1)", "x + x[0]", "x @ x.mT"])
def test_leading_axes_are_fixed_where_they_matter(write, value):
    file = write(f"def f(x):\n    return {value}\n")
    assert "expect_rows" not in translate_file(file, source="torch", examples=["f(f32[4, 4])"], draft=True)["text"]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    for entry in USED:
        text = translated(EXAMPLES[entry], draft=True, backward=entry == "Gated")["text"]
        (folder / f"{entry}_triton.py").write_text(text)
    shutil.copy(USES, folder)
    shutil.copy(FORMS, folder)
    environment = os.environ | {"TILE_TRANSLATE_STRICT": "1", "DISABLE_AUTOTUNE": "1", "GLOO_SOCKET_IFNAME": "lo"}
    environment |= {"TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"), "TRITON_INTERPRET": str(int(not has_gpu()))}
    done = subprocess.run(
        [sys.executable, "uses.py", *CASES], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads((folder / "outcomes.json").read_text())


@pytest.mark.parametrize("case", CASES)
def test_in_use(outcomes, case):
    assert outcomes[case] == "passed", outcomes[case]


def test_an_input_with_no_axes_goes_to_tilelang(write):
    file = write("def f(x, scale):\n    return x * scale\n")
    result = translate_file(file, source="torch", target="tilelang", examples=["f(f32[40], torch.tensor(1.5))"])
    assert not result["diagnostics"]
