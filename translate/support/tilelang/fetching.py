"""Orders the steps of a pipelined loop over pointers as Triton does: all fetches together, and then the work.

TileLang's own plan waits for each fetch apart, leaves masked gathers out, and has TMA only with warps of its own.
"""

from collections.abc import Sequence
from typing import Any

from tilelang import tvm

from translate.support.tilelang.building import nodes_in

PLAN = "software_pipeline_"  # the prefix of the notes that TileLang's planner leaves on a loop


def planned_steps(loop: Any) -> list[Any]:
    """The statements that a plan covers. TileLang repeats a scalar's definition wherever it is needed."""
    body = loop.body.seq if isinstance(loop.body, tvm.tirx.SeqStmt) else [loop.body]
    steps = [each for each in body if not isinstance(each, tvm.tirx.AllocBuffer | tvm.tirx.DeclBuffer)]
    repeated = loop.annotations.get(f"{PLAN}replayable_scalar_binds", [0] * len(steps))
    return [step for step, is_repeated in zip(steps, repeated, strict=True) if not int(is_repeated)]


def buffers_of(step: Any, *kinds: str) -> set[Any]:
    return {access.buffer for kind in kinds for access in nodes_in(step, kind)}


def copy_in(step: Any) -> Any:
    """The call, if the step is a T.copy."""
    call = step.value if isinstance(step, tvm.tirx.Evaluate) else None
    return call if isinstance(call, tvm.tirx.Call) and call.op.name == "tl.tileop.copy" else None


def may_be_bulk(step: Any) -> bool:
    copy = copy_in(step)
    return copy is not None and "disable_tma" not in copy.annotations


def free_gathers(steps: list[Any]) -> list[int]:
    """The loops that fill shared memory from an array, and read nothing on the chip that another step may write."""
    found = []
    for number, step in enumerate(steps):
        written = {buffer.scope() for buffer in buffers_of(step, "BufferStore")}
        read = {buffer.scope() for buffer in buffers_of(step, "BufferLoad")}
        if isinstance(step, tvm.tirx.For) and written == {"shared.dyn"} and "global" in read:
            found.append(number)
    changing = set().union(*(buffers_of(step, "BufferStore") for step in steps))
    changing.update(*(buffers_of(step, "BufferLoad") for step in steps if nodes_in(step, "Evaluate")))  # tile ops
    changing = {buffer for buffer in changing if buffer.scope() != "global"}
    return [number for number in found if not buffers_of(steps[number], "BufferLoad") & changing]


def fetching_first(loop: Any, uses_tma: bool) -> Any:
    """The loop with our plan in place of TileLang's. With one stage, a tile is fetched right after its last use."""
    depth = int(loop.annotations.get("tl_pipelined_num_stages", 0))
    if depth < 2:
        return loop
    steps = planned_steps(loop)
    numbers = range(len(steps))
    fetches = sorted({*free_gathers(steps), *(n for n in numbers if loop.annotations[f"{PLAN}stage"][n] == 0)})
    bulk = [n for n in fetches if uses_tma and may_be_bulk(steps[n])]
    by_threads = [n for n in fetches if n not in bulk]
    order = [*bulk, *by_threads, *(n for n in numbers if n not in fetches)]
    plan: dict[str, Sequence[int]] = {
        "order": [order.index(n) for n in numbers],
        "stage": [0 if n in fetches else depth - 1 for n in numbers],
        "tma_copies": [n in bulk for n in numbers],
        "async_producers": [n in by_threads for n in numbers],
        "async_producer_groups": [0 if n in by_threads else -1 for n in numbers],
        "async_stages": [0] if by_threads else [],
    }
    notes = dict(loop.annotations)
    for name, values in plan.items():
        notes[PLAN + name] = [tvm.tirx.IntImm("int32", int(value)) for value in values]
    return tvm.tirx.For(loop.loop_var, loop.min, loop.extent, loop.kind, loop.body, annotations=notes)


def with_fetches_first(kernel: Any, uses_tma: bool) -> Any:
    """A loop inside another takes no bulk copies, since their barriers serve only one run of it."""
    inner = {each.loop_var for loop in nodes_in(kernel.body, "For") for each in nodes_in(loop.body, "For")}

    def planned(loop: Any) -> Any:
        return fetching_first(loop, uses_tma and loop.loop_var not in inner)

    return kernel.with_body(tvm.tirx.stmt_functor.ir_transform(kernel.body, None, planned, ["tirx.For"]))
