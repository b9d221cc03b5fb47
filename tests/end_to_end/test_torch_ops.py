"""torch's ops keep torch's results over their whole range, and raise where it does."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from translate import translate_file

HERE = Path(__file__).parent
TARGETS = ["triton", "cutile", "tilelang"]
EDGES = [
    "attention_with_one_query",
    "one_value_in_two_kernels",
    "steps_see_rounded_values",
    "explicit_casts_round",
    "float8_overflows",
    "floor_division_goes_by_the_remainder",
    "nearest_keeps_equal_sizes",
    "pooling_overhangs_at_any_size",
    "sizes_that_torch_rejects",
    "sums_of_indices_pass_32_bits",
    "float64_keeps_the_hosts_numbers",
    "indices_in_range",
    "indices_out_of_range",  # last, since a GPU is of no more use after it
]
INTERPRETED = """
import torch

torch.cuda.current_stream = lambda device: None
torch.Tensor.is_cuda = property(lambda self: True)

from kernels_triton import look_up

table = torch.arange(12.0).view(4, 3)
print(look_up(table, torch.tensor([3, 0])).tolist(), flush=True)
look_up(table, torch.tensor([4, 0]))
"""


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def problems_of(target, names):
    done = python(HERE / "torch_edges.py", target, *names)
    lines = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    return dict.fromkeys(names, done.stderr or "it did not run") | {k: v for line in lines for k, v in line.items()}


@pytest.fixture(scope="module")
def problems():
    return problems_of("triton", EDGES)


@pytest.mark.parametrize("name", EDGES)
def test_edge(problems, name):
    assert not problems[name], problems[name]


@pytest.mark.gpu
@pytest.mark.parametrize("target", TARGETS[1:])
def test_edges_in_the_other_targets(target):
    assert not any(problems_of(target, EDGES).values())


@pytest.mark.gpu
@pytest.mark.parametrize("target", TARGETS)
def test_more_elements_than_32_bits_count(target):
    assert not any(problems_of(target, ["long_axes", "large_tensors"]).values())


def test_tritons_interpreter_rejects_an_index_too(write, tmp_path):
    file = write("def look_up(table, ids):\n    return table[ids]\n")
    draft = translate_file(file, source="torch", examples=["look_up(f32[4, 3], i64[2])"], draft=True)
    write(draft["text"], "kernels_triton.py")
    done = python("-c", INTERPRETED, cwd=tmp_path, env=os.environ | {"TRITON_INTERPRET": "1"})
    assert done.stdout == "[[9.0, 10.0, 11.0], [0.0, 1.0, 2.0]]\n", done.stderr
    assert "an index is out of range" in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["elementwise", "--dtypes", "float32", "int8", "--ops", "erfc$|expm1|mish|fmod|floor_|shift|gelu|300|\\*\\* 5"],
        ["elementwise", "--dtypes", "int8", "--targets", "tilelang", "--ops", "softsign|x \\* x"],
        ["general", "--samples", "1", "--ops", "log_softmax$|multi.*_margin_loss|binary_cross_entropy$|sampler_2d"],
    ],
    ids=["elementwise", "narrow integers", "general"],
)
def test_a_part_of_the_sweep_finds_no_difference(arguments):
    done = python(HERE.parents[1] / "benchmarks" / "torch_ops", *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "'right'" in done.stdout
