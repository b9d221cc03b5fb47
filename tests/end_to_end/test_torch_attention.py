"""Attention stores no scores, forward or backward, however it is spelt. The gate compares each with eager torch."""

import re
from pathlib import Path

import pytest
from scheduled import allocations, checked, examples_of

FORMS = Path(__file__).with_name("torch_attention.py")
EXAMPLES = examples_of(FORMS)
SCHEDULES = {
    "in_documents": {"find_ends": True},
    "with_empty_rows": {"find_ends": True},
    "decoding": {"split": True},
    "drafting": {"split": True},
}
NEED_SCORES = ("biased", "with_its_weights")  # as the gradient of the bias, or as a result
ONE_QUERY = ("decoding", "one_query")


def has_scores(text):
    """Whether a tensor ends in the two lengths."""
    return any(re.search(r"(length|group), (key_)?length$", shape) for shape in allocations(text))


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in ("cleared", "looking_ahead")])
def test_results_and_gradients_agree_with_torch(name):
    text = checked(FORMS, "triton", EXAMPLES[name], SCHEDULES.get(name, {}), backward=name not in ONE_QUERY)
    assert "def attention_kernel(" in text
    assert has_scores(text) == (name in NEED_SCORES)
    assert ("key_heads" in text) == (name in ("decoding", "drafting"))
    assert ("first_seen" in text) == (name in ("causal", "capped_window", "both_ways", "by_einsum", "drafting"))
    assert ("row_starts" in text) == ("find_ends" in SCHEDULES.get(name, {}))


def test_a_bands_far_edge_has_to_fit_32_bits():
    text = checked(FORMS, "triton", EXAMPLES["looking_ahead"], {})
    (limited,) = re.findall(r"require\(max\(([^)]*)\) < 2\*\*31", text)
    assert re.search(r"length \+ 2 \* ahead|2 \* ahead \+ length", limited)


def test_a_row_with_no_key_may_be_cleared_after_the_softmax():
    assert "def attention_kernel(" not in checked(FORMS, "triton", EXAMPLES["cleared"], {})


@pytest.mark.parametrize(
    ("name", "target"),
    [("both_ways", "cutile"), ("in_documents", "cutile"), ("decoding", "cutile"), ("both_ways", "tilelang")],
)
def test_other_targets_agree(name, target):
    text = checked(FORMS, target, EXAMPLES[name], SCHEDULES.get(name, {}), backward=name == "both_ways")
    assert not has_scores(text)
