"""A module with many layers, whose widths are written in its code."""

from dataclasses import replace

import pytest

from translate.checking import judging
from translate.compiler.convert import convert
from translate.core.options import Options

# One weight has more elements than the simulators take, and no number of the call gives a width.
MODEL = """
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Conv2d(3, 256, 1), nn.Conv2d(3, 768, 1)
        widths = [1024 * 16 * 16, 320, 384, 448, 576]
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in zip(widths, widths[1:]))

    def forward(self, x):
        x = torch.cat([self.left(x).relu(), self.right(x).relu()], 1).flatten(1)
        for layer in self.layers:
            x = torch.tanh(layer(x))
        return x


def get_inputs():
    return [torch.rand(4, 3, 16, 16)]
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    file = tmp_path_factory.mktemp("torch") / "model.py"
    file.write_text(MODEL)
    return file, convert(file, "torch", "triton")


def test_layers_that_are_alike_share_a_kernel(model):
    text = model[1].text
    assert text.count("def linear_tanh_kernel") < text.count("    linear_tanh_kernel") == 4


def test_it_is_checked_with_narrower_weights(model):
    verdict = judging.judge(*model, Options("torch", min_speed=0))
    assert not verdict["diagnostics"]


def test_a_fault_in_its_first_layer_shows(model):
    file, draft = model
    assert "tl.maximum(" in draft.text
    faulty = replace(draft, text=draft.text.replace(", 0.0, propagate_nan", ", -0.1, propagate_nan", 1))
    (found,) = judging.judge(file, faulty, Options("torch", min_speed=0))["diagnostics"]
    assert found["code"] == "G202"


SEPARABLE = """
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        pairs = ((3, 640), (640, 768))
        blocks = ((nn.Conv2d(a, b, 1), nn.Conv2d(b, b, 3, groups=b)) for a, b in pairs)
        self.layers = nn.Sequential(*(layer for block in blocks for layer in block))

    def forward(self, x):
        return self.layers(x)


def get_inputs():
    return [torch.rand(2, 3, 9, 9)]
"""


def test_depthwise_layers_of_any_width_share_a_kernel(write):
    file = write(SEPARABLE)
    draft = convert(file, "torch", "triton")
    assert "expect(layers_3.groups == layers_3.weight.shape[0], True)" in draft.text
    assert "768" not in draft.text.replace("(640, 768)", "")
    assert not judging.judge(file, draft, Options("torch", min_speed=0))["diagnostics"]


GROUPED = """
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.register_buffer("weight", torch.randint(-127, 128, (outputs, inputs), dtype=torch.int8))
        self.register_buffer("scale", torch.rand(outputs, inputs // 128))

    def forward(self, x):
        return x @ (self.weight.unflatten(1, (-1, 128)) * self.scale[..., None]).flatten(1).T
"""


def test_a_constructor_may_divide_a_width(write):
    file, example = write(GROUPED), "Model(8192, 28672)(f32[8, 8192])"
    draft = convert(file, "torch", "triton", examples=[example])
    assert not judging.judge(file, draft, Options("torch", examples=(example,), min_speed=0))["diagnostics"]
