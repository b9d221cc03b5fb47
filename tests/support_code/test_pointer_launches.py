"""The host's part of a launch whose kernel takes pointers."""

import torch

from translate.support.cutile.aliasing import aliases
from translate.support.cutile.memory import offset_bits
from translate.support.from_triton.arguments import flat_view
from translate.support.from_triton.timing import with_copies


def test_a_copy_for_timing_has_what_lies_before_its_tensor():
    storage, other = torch.arange(1024.0), torch.ones(4)
    late, early = flat_view(storage[1000:]), flat_view(storage[8:])
    copy, alias, same, number = with_copies([late, early, other, 3], updates=[late])
    before = copy.as_strided((1000,), (1,), copy.storage_offset() - 1000)
    assert torch.equal(before, storage[:1000]) and torch.equal(copy, late)
    before.zero_()
    assert not alias[:992].any() and storage[1] == 1
    assert same is other and number == 3


def test_views_with_storages_of_their_own_still_alias():
    x = torch.zeros(64)
    left, right, both = (torch.from_dlpack(part) for part in (x[:32], x[32:], x[16:48]))
    assert aliases([left, right], [None, torch.zeros(4)]) is None
    assert aliases([left, right], [None, both]) == (0, 0, 2, 0)
    assert aliases([torch.zeros(4)], [x, x]) is None


def test_the_end_of_a_large_storage_needs_wide_offsets():
    storage = torch.empty(2**31 + 64, dtype=torch.int8, device="meta")
    assert offset_bits(storage[-8:]) == 32
    assert offset_bits(storage[: 2**31 - 17]) == 31
