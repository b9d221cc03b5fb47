"""torch as a source. The gate runs each output in a simulator, and compares it with eager torch."""

import ast
import re
from pathlib import Path

import pytest

from translate import translate_file

FORMS = Path(__file__).with_name("torch_forms.py")
EXAMPLES = {
    node.name: f"{node.name}({ast.get_docstring(node)})"
    for node in ast.parse(FORMS.read_text()).body
    if isinstance(node, ast.FunctionDef)
}
EXAMPLES |= {"Normed": "Normed(6)(f32[9, 6, 5])", "Block": "Block(32, 2)(f32[2, 20, 32])"}
CHECKED_BELOW = ("dropout", "Normed", "grouped_attention", "linear", "Block")
IMPORTS = "import torch\n\n\n"


def translated(tmp_path, name, target="triton", **options):
    result = translate_file(
        FORMS, source="torch", target=target, examples=[EXAMPLES[name]], output=tmp_path / "out.py", **options
    )
    assert not result["diagnostics"], result["diagnostics"][0]["message"]
    return result["text"] or (tmp_path / "out.py").read_text()


def kernels_in(text):
    return [
        name for name in re.findall(r"^def ([a-z]\w*_kernel(?:_\d+)?)\(", text, re.MULTILINE) if name != "copy_kernel"
    ]


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in CHECKED_BELOW])
def test_results_agree_with_torch(tmp_path, name):
    assert "Results compared with eager torch" in translated(tmp_path, name)


@pytest.mark.parametrize("name", ["dropout", "Normed"])
def test_gradients_agree_with_torch(tmp_path, name):
    assert "Results and gradients compared" in translated(tmp_path, name, backward=True)


@pytest.mark.parametrize(("name", "target"), [("grouped_attention", "cutile"), ("linear", "tilelang")])
def test_other_targets_agree_in_one_kernel(tmp_path, name, target):
    assert len(kernels_in(translated(tmp_path, name, target))) == 1


def test_later_rounds_of_a_loop_do_not_repeat_all_the_earlier_ones(write):
    file = write(FORMS.read_text().replace("range(5)", "range(12)"))
    text = translate_file(file, source="torch", examples=[EXAMPLES["balanced"]], draft=True)["text"]
    kernels = text.split("@triton.jit")
    assert len(kernels) > 24
    assert max(kernel.count("* 0.9") for kernel in kernels) < 30  # of 24 rounds, which a last kernel would do twice


def test_a_transformer_block_becomes_a_few_named_kernels(tmp_path):
    text = translated(tmp_path, "Block", draft=True)
    assert len(kernels_in(text)) == 7
    assert {"rms_norm_kernel", "attention_kernel", "linear_silu_mul_kernel"} <= set(kernels_in(text))
    assert re.search(r"# \d+: attended = F.scaled_dot_product_attention", text)


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("y = x * 2 if x.sum() > 0 else x", "T111"),
        ("y = x[x > 0]", "T111"),
        ("y = torch.linalg.inv(x)", "T102"),
        ("y = torch.poisson(x)", "T102"),
        ("y = x @ torch.ones(3, 3)", "G205"),
    ],
)
def test_what_cannot_be_fused_is_refused_at_its_line(write, line, code):
    file = write(f"{IMPORTS}def f(x):\n    {line}\n    return y\n")
    (found,) = translate_file(file, source="torch", examples=["f(f32[4, 4])"])["diagnostics"]
    assert (found["code"], found["line"]) == (code, 5)
    assert not file.with_name("kernels_triton.py").exists()


def test_with_no_shapes_it_shows_the_option_to_add(write):
    result = translate_file(write(f"{IMPORTS}def f(x, y):\n    return x + y\n"), source="torch")
    assert result["exit_code"] == 2
    assert "--example 'f(f32[128, 256], f32[128, 256])'" in result["diagnostics"][0]["advice"]


def test_torch_options_are_refused_for_other_sources(write):
    assert translate_file(write(""), backward=True)["exit_code"] == 2


@pytest.mark.parametrize("target", ["triton", "cutile", "tilelang"])
def test_functions_named_after_builtins(write, target):
    path = write(
        """
        from torch import max, min, sum

        def spread(x):
            return (max(x, -1).values - min(x, -1).values) / sum(x * x, -1)
        """
    )
    result = translate_file(path, source="torch", target=target, examples=["spread(f32[5, 300])"], min_speed=0)
    assert result["exit_code"] == 0, result["diagnostics"]
