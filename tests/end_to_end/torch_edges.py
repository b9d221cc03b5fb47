"""Torch calls whose inputs are made to show one fault each. `python torch_edges.py TARGET NAME...` runs them.

They run on a GPU if there is one. The simulators change torch for good, so the tests give them a process of their own.
"""

import json
import math
import os
import sys
import tempfile
import traceback
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks" / "torch_ops"))

import running
from samples import written

TARGET = "triton"
FOLDER = tempfile.TemporaryDirectory()


class Translation:
    """Of an expression in `x`, `y` and `z`."""

    def __init__(self, text, *example, backward=False):
        self.source = running.Source([written(text, *example)], Path(FOLDER.name), backward)
        self.function = self.source.translated(self.source.read(), TARGET)

    def __call__(self, *tensors):
        return self.source.results(self.function, tensors or self.source.tensors, running.DEVICE)[0]

    def agrees(self, *tensors, **tolerances):
        expected = self.source.results(self.source.eager, tensors or self.source.tensors, "cpu")[0]
        torch.testing.assert_close(self(*tensors), expected, equal_nan=True, **tolerances)

    def is_exact(self, *tensors):
        self.agrees(*tensors, rtol=0, atol=0)

    def raises(self, *tensors):
        try:
            found = self(*tensors)
        except Exception as error:
            assert "assert" in str(error).lower() or "kernels need" in str(error), error
        else:
            raise AssertionError(f"{tensors} gave {found}")


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype)


def attention_with_one_query():
    """The scores are 65.875 and 64, which bfloat16 cannot hold. Then their product overflows float16."""
    for dtype, first in (torch.bfloat16, 8), (torch.float16, 2000):
        q, k, v = torch.zeros(1, 2, 1, 64), torch.zeros(1, 2, 8, 64), torch.zeros(1, 2, 8, 64)
        q[..., 0], q[..., 1], k[..., 0], k[:, :, 0, 1], v[:, :, 0] = first, 1, 64, 15, 1
        tensors = [each.to(dtype) for each in (q, k, v)]
        Translation("F.scaled_dot_product_attention(x, y, z)", *tensors).agrees(rtol=2e-2, atol=1e-3)


def one_value_in_two_kernels():
    x, y = normal(5, 40, dtype=torch.bfloat16), 9 * normal(40, 24, dtype=torch.bfloat16)
    shares, scores = Translation("((s := (x * 3).sum(1) * 7.3).softmax(0), s)", 9 * x)()
    torch.testing.assert_close(shares.float(), scores.float().softmax(0), rtol=1e-2, atol=1e-30)
    scores, centred = Translation("(s := x @ y * 1.1, s - s.amax(1, keepdim=True))", x, y)()
    assert (centred == scores - scores.amax(1, keepdim=True)).all()


def steps_see_rounded_values():
    for dtype in torch.float16, torch.bfloat16:
        x, y = 20 * normal(4, 200, dtype=dtype), normal(4, 200, dtype=dtype)
        steps = "(x * 3.7).floor(), (x * y + y).int(), x * y > x, (x / 64 + 9).argmax(1), (x * 6e3).isinf(), y == 0.1"
        y[0, 0] = 0.1
        Translation(f"({steps})", x, y).is_exact()


def a_step_in_a_later_kernel_sees_an_exact_quotient():
    divisors = torch.arange(1.0, 201)
    multiples = torch.arange(1.0, 41)[:, None] * divisors
    Translation("(q := (x @ y) / z, (q.flip(0) + q).floor())", multiples, torch.eye(200), divisors).is_exact()


def explicit_casts_round():
    x = normal(50)
    Translation("(x - x.half().float(), x - torch.empty_like(x, dtype=torch.bfloat16).copy_(x))", x).is_exact()
    Translation("torch.inference_mode()(lambda a: a - a.half().float())(x)", x).is_exact()


def float8_overflows():
    x = torch.tensor([1.0, 464.0, 465.0, 57344.0, 61439.0, 61440.0, 1e6, math.inf, math.nan])
    for dtype in "torch.float8_e5m2", "torch.float8_e4m3fn":
        translation = Translation(f"(x.to({dtype}), x.to({dtype}).float())", torch.cat([x, -x]))
        expected = torch.cat([x, -x]).to(eval(dtype)).float()
        for found in translation():
            torch.testing.assert_close(found.float(), expected, rtol=0, atol=0, equal_nan=True)


def floor_division_goes_by_the_remainder():
    Translation("x // y", torch.arange(-32.0, 32), torch.full((64,), 0.1)).is_exact()


def nearest_keeps_equal_sizes():
    translation = Translation("F.interpolate(x, scale_factor=1.2)", normal(2, 3, 20, 31))
    for shape in (20, 31), (4, 3), (4, 9):
        translation.is_exact(normal(2, 3, *shape))


def pooling_overhangs_at_any_size():
    for pool in "avg", "max":
        translation = Translation(f"F.{pool}_pool2d(x, 3, 2, 1, ceil_mode=True)", normal(2, 3, 10, 12), backward=True)
        for shape in (10, 12), (7, 11):
            translation.agrees(normal(2, 3, *shape))


def sizes_that_torch_rejects():
    Translation("F.batch_norm(x, None, None, training=True)", normal(4, 3)).raises(normal(1, 3))
    Translation('F.pad(x, (1, 1), mode="reflect")', normal(2, 3)).raises(normal(2, 1))
    Translation("x[:, [0, 3]]", normal(2, 5)).raises(normal(2, 3))


def sums_of_indices_pass_32_bits():
    Translation("x + (torch.arange(5, device=x.device) + 2**29 + 2**29 + 2**29 + 2**29)", torch.arange(5)).is_exact()


def float64_keeps_the_hosts_numbers():
    Translation("x * x.shape[0] ** -0.5", normal(7, dtype=torch.float64)).agrees(rtol=1e-13, atol=0)


# Each has a table of 4 by 5, and 4 indices. With it is the least index that torch takes, and the greatest.
LOOKUPS = {
    "F.embedding(y, x)[:1]": (0, 3),
    "x[y]": (-4, 3),
    "x.index_select(1, y - 1)": (1, 5),
    "F.cross_entropy(x, y)": (0, 4),
    "F.one_hot(y, 5) * x": (0, 4),
    "x.scatter(1, y[:, None], 1.0)": (0, 4),
    "x.index_add(0, y, x)": (0, 3),
}


def indices_in_range():
    for text, (least, greatest) in LOOKUPS.items():
        Translation(text, normal(4, 5), torch.tensor([1, 2, least, greatest])).agrees()
    Translation("x[torch.arange(x.shape[0], device=x.device) * 3 // 4]", normal(8, 3)).is_exact()


def indices_out_of_range():
    """On a GPU, only the first shows anything: an assertion ends the process's use of it."""
    for text, (least, greatest) in LOOKUPS.items():
        x = normal(4, 5)
        translation = Translation(text, x, torch.tensor([1, 2, 1, 2]))
        for index in least - 1, greatest + 1, 2**32 + 1:
            translation.raises(x, torch.tensor([1, 2, 1, index]))
            if running.ON_GPU:
                return


def _agrees_when_long(text, *shape):
    x = torch.randint(-100, 100, shape, dtype=torch.int8, device="cuda")
    x.view(-1)[-3] = 101
    translation = Translation(text, x)
    assert torch.equal(*translation.function(x), *translation.source.eager(x)), text


def long_axes():
    for text in "x + 1", "x.flip(0)", "x.argmax()", "x[5::2] * 2", "x.amax()":
        _agrees_when_long(text, 2**31 + 4099)
    _agrees_when_long("x + 1", 2**31 - 7)


def large_tensors():
    for text in (
        "x + 1",
        "x.flip(1)",
        "x.t().reshape(-1, 4099)[:, 1:] + 1",
        "x.argmax()",
        "x.amax(1)",
        "F.pad(x, (1, 2))",
    ):
        _agrees_when_long(text, 4099, 2**19 + 3)


if __name__ == "__main__":
    os.environ["DISABLE_AUTOTUNE"] = "1"
    TARGET, *names = sys.argv[1:]
    running.prepare()
    for name in names:
        torch.manual_seed(0)
        try:
            globals()[name]()
            problem = ""
        except Exception:
            problem = traceback.format_exc()[-1500:]
        print(json.dumps({name: problem}), flush=True)
