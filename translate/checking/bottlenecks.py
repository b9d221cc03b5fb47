"""Sets a kernel's work and time against a card's limits, and names what probably holds it back."""

import math
from collections.abc import Iterator

from translate.core.results import Json

_NEAR_THE_LIMIT = 0.7
_SPILL_BYTES = 64
_LAUNCH_US = 5  # a shorter kernel costs less than its launch
_KEYS = ("symbol", "line", "class", "blocks", "dtype", "bytes", "flops", "compiled", "time_us", "nsight")


def judged(kernel: Json, card: Json, call: Json) -> Json:
    """The kernel's row in a profile: what is known of it, its rates, and its likely bottleneck."""
    row: Json = dict.fromkeys(_KEYS) | {key: value for key, value in kernel.items() if key != "written_bytes"}
    size, flops, time = row["bytes"] or 0, row["flops"] or 0, row["time_us"]
    memory_us = arithmetic_us = 0.0
    if card["bandwidth"]:  # an unlisted card's limits are unknown
        memory_us = size / card["bandwidth"] / 1e3
        arithmetic_us = flops / _peak(row, card) / 1e6
    row["least_us"] = least = max(memory_us, arithmetic_us) or None
    # The work of a library's kernel is unknown, which is not the same as none.
    row["gb_per_s"] = None if row["bytes"] is None else time and size / time / 1e3
    row["tflop_per_s"] = None if row["flops"] is None else time and flops / time / 1e6
    row["share_of_limit"] = time and least and least / time
    limit = "memory bandwidth" if memory_us >= arithmetic_us else "arithmetic"
    causes = _causes(row, card, call, limit) if size or flops else iter(())
    row["bottleneck"], row["advice"] = next(causes, (None, ""))
    return row


def _peak(kernel: Json, card: Json) -> float:
    """Tensor cores are half as fast on TF32 as on 16 bits, and twice as fast on 8."""
    dtype = kernel["dtype"] or ""
    uses_tensor_cores = (kernel["compiled"] or {}).get("tensor_cores")
    if uses_tensor_cores is False or (uses_tensor_cores is None and dtype == "float32"):
        return card["vector"]
    if dtype == "float32":
        return card["tensor"] * 0.5
    return card["tensor"] * (2 if "8" in dtype else 1)


def _causes(kernel: Json, card: Json, call: Json, limit: str) -> Iterator[tuple[str, str]]:
    """The likeliest first, each with what to do."""
    compiled, time = kernel["compiled"] or {}, kernel["time_us"]
    multiplies = kernel["flops"] and compiled
    if (kernel["share_of_limit"] or 0) >= _NEAR_THE_LIMIT:
        yield limit, "It is near the card's limit, so only less work will help."
    if (compiled.get("spilled_bytes") or 0) > _SPILL_BYTES:
        yield "register spills", "Use smaller tiles, or more warps."
    if multiplies and compiled["tensor_cores"] is False:
        yield "no tensor cores", "Multiply 16-bit or TF32 tiles of 16 x 16 or more."
    is_host_slower = call["time_us"] and call["host_us"] > call["time_us"]
    if is_host_slower or (time or kernel["least_us"] or math.inf) < _LAUNCH_US * kernel["launches"]:
        yield "launch overhead", "Fuse it with its neighbours, or use a CUDA graph."
    if kernel["blocks"] and kernel["blocks"] < card.get("processors", 0):
        yield "too few blocks", "Use smaller tiles, or split the longest loop among blocks."
    if multiplies and compiled["pipelined"] is False:
        yield "loads that do not overlap work", "Use more stages, and rows that are aligned to 16 bytes."
    if not kernel["least_us"]:
        return
    if time:
        yield f"{limit}, used poorly", "Try other tiles with `translate tune`."
    yield limit, "That follows from its sizes alone. A GPU shows how near it comes."
