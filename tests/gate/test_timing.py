"""The time of a call leaves out the gaps in which the GPU waits for the host."""

import pytest
import torch

from translate.gate import timing


def test_a_trace_counts_overlaps_once_and_gaps_not_at_all():
    events = [{"ts": 100, "dur": 5}, {"ts": 0, "dur": 10}, {"ts": 2, "dur": 3}, {"ts": 8, "dur": 4}]
    assert timing.busy_us(events) == 17


@pytest.mark.gpu
def test_a_call_that_waits_for_the_gpu_is_timed_by_its_trace(monkeypatch):
    x = torch.ones(1024, device="cuda")
    monkeypatch.setattr(timing, "busy_us", len)
    times, _ = timing.measure(lambda: (x.add_(1), torch.cuda.synchronize(), x.add_(1)), (), 3)
    assert times == [2, 2, 2]
