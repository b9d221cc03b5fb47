"""What output from torch calls its kernels, arrays and sizes."""

import re

import pytest

from translate.compiler.convert import convert
from translate.compiler.frontends.torch.tracing.short_paths import short_paths

SOURCE = """
import torch
from torch import nn


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(64))

    def forward(self, x):
        return self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = Norm(), Norm()
        self.attention = nn.ModuleDict({"q_proj": nn.Linear(64, 64, bias=False), "o_proj": nn.Linear(64, 64)})

    def forward(self, x):
        B, T, C = x.shape
        q = self.attention.q_proj(self.first(x)).view(B, T, 2, -1).transpose(1, 2)
        y = nn.functional.scaled_dot_product_attention(q, q, q).transpose(1, 2).reshape(B, T, C)
        z = self.second(self.attention.o_proj(y))
        centred = z @ self.attention.q_proj.weight
        centred = centred - centred.mean(-1, keepdim=True)
        return centred / torch.sqrt(centred.square().mean(-1, keepdim=True) + 1e-5)


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(3, 40, 64)]
"""


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    path = tmp_path_factory.mktemp("names") / "model.py"
    path.write_text(SOURCE)
    return convert(path, "torch", "tilelang").text


@pytest.fixture(scope="module")
def kernels(text):
    """The parameters of each launch function."""
    found = re.findall(r"^def ([a-z]\w*_kernel\w*)\(\s*stream, grid, ([^)]*)\)", text, re.MULTILINE)
    return {name: re.findall(r"\w+", parameters) for name, parameters in found}


def test_norms_that_are_spelled_out_get_their_names_and_appear_once(kernels):
    assert [name for name in kernels if "norm" in name] == ["rms_norm_kernel", "layer_norm_kernel"]
    assert kernels["rms_norm_kernel"][:3] == ["x", "weight", "out"]


def test_a_name_says_how_a_kernel_differs_from_its_namesake(kernels):
    assert "linear_kernel" in kernels
    assert kernels["linear_with_bias_kernel"][:3] == ["y", "o_proj_weight", "o_proj_bias"]


def test_a_size_is_named_after_its_part_in_attention(text, kernels):
    assert re.search(r"^    head_size = \w+ // 2$", text, re.MULTILINE)
    assert "scale" in kernels["attention_kernel"]


def test_a_local_of_the_source_leaves_the_import_its_name(text):
    assert "import tilelang.language as T\n" in text


def test_paths_keep_what_tells_them_apart():
    paths = ["scale", "body.0.attn.q.weight", "body.1.attn.q.weight", "body.1.mlp.up.weight", "head.stack.2.bias"]
    assert list(short_paths(paths).values()) == ["scale", paths[1], paths[2], "up.weight", "stack.2.bias"]
