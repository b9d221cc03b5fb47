"""Finds the current stream as Triton does, which is quicker than torch's way."""

import torch
import triton


def current_handle(device: int) -> int:
    if triton.knobs.runtime.interpret:  # that needs no driver
        return torch.cuda.current_stream(device).cuda_stream
    return triton.runtime.driver.active.get_current_stream(device)
