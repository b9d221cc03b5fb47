"""What is fused is in one kernel, and the gate finds eager torch's results."""

from pathlib import Path

import pytest
from scheduled import allocations, checked, examples_of, launches

FORMS = Path(__file__).with_name("torch_fusion.py")
EXAMPLES = examples_of(FORMS)


def run(name, target="triton", backward=False, **schedule):
    return checked(FORMS, target, EXAMPLES[name], schedule, backward)


@pytest.mark.parametrize("name", ["add_norm", "add_norm_in_place", "gated", "projected", "repeated", "dequantized"])
def test_one_kernel_does_it_all(name):
    assert len(launches(run(name))) == 1


@pytest.mark.parametrize(("name", "target"), [("add_norm", "triton"), ("layer_norm", "triton"), ("add_norm", "cutile")])
def test_a_norms_backward_pass_reads_its_inputs_in_one_kernel(name, target):
    text = run(name, target, backward=True)
    assert len(launches(text)) == 3  # the last adds up the blocks' shares of the weight's gradient
    assert "Tiles.whole_rows(" in text


def test_sums_that_each_wait_for_the_others_partner():
    assert "Tiles.whole_rows(" in run("crossed_sums")


@pytest.mark.parametrize("target", ["triton", "cutile", "tilelang"])
def test_a_persistent_product(target):
    assert "gpu.resident(" in run("activated", target, persistent=True)


@pytest.mark.parametrize("name", ["gated", "activated"])
def test_what_the_gradients_need_is_stored_in_the_narrow_dtype(name):
    text = run(name, backward=True)
    assert "], torch.float32)" not in text


def test_gelu_in_all_its_forms():
    assert len(launches(run("gelus", backward=True))) == 2


@pytest.mark.parametrize("name", ["Bottleneck", "Downsampling"])
def test_convolutions_pad_nothing_and_hand_on_their_images(name):
    text = run(name)
    assert not any("padded" in shape for shape in allocations(text))
    run(name, backward=True)


def test_cutile_gathers_patches_too():
    assert not any("padded" in shape for shape in allocations(run("Bottleneck", "cutile")))


@pytest.mark.parametrize(("target", "backward"), [("triton", True), ("cutile", False)])
def test_depthwise_convolutions_keep_their_channels_last(target, backward):
    text = run("Separable", target, backward)
    assert sum(shape.endswith("channels") for shape in allocations(text)) >= 3


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("rotated_halves", "triton"),
        ("rotated_halves", "tilelang"),
        ("rotated_parts", "cutile"),
        ("rotated_pairs", "triton"),
    ],
)
def test_a_rotation_joins_the_norm_before_it(name, target):
    assert len(launches(run(name, target))) == 1


@pytest.mark.parametrize("name", ["swapped_rows", "rotated_and_read_again"])
def test_other_rows_statistics_come_from_memory(name):
    assert len(launches(run(name, backward=True))) > 2


@pytest.mark.parametrize("name", ["classified", "spread"])
def test_a_gradient_replaces_what_it_comes_from(name):
    sparing, plain = (allocations(run(name, backward=True, reuse=each)) for each in (True, False))
    assert len(sparing) < len(plain)
