"""Lowers the peak memory of a backward pass: a kernel writes its result over an array that nothing reads again."""

from collections.abc import Collection, Iterator, Sequence

from translate.compiler.graph.in_place import reads_only_what_it_writes
from translate.compiler.graph.plans import LoopPlan, Plan
from translate.compiler.graph.sizes import product
from translate.compiler.graph.terms import Buffer
from translate.compiler.ir import dtypes
from translate.compiler.ir.schedule import AUTO, Choice, Context

_LARGE = 2**24  # bytes
REUSE = Choice("reuse", (AUTO, False, True), default=AUTO)


def reuse_memory(
    plans: Sequence[Plan], callers: Collection[Buffer], kept: Collection[Buffer], context: Context
) -> None:
    """Fills in the plans' `replaced`. The buffers of `callers` may not change, and those `kept` are read afterwards."""
    last_reads = {buffer: n for n, plan in enumerate(plans) for buffer in plan.read() if buffer not in callers}
    last_reads |= dict.fromkeys(kept, len(plans))
    first_writes = {buffer: n for n, plan in reversed(list(enumerate(plans))) for buffer in plan.written()}

    def held(n: int) -> int:
        alive = (each for each, last in last_reads.items() if first_writes.get(each, 0) <= n <= last)
        return sum(_bytes(each) for each in alive if each not in plans[n].replaced)

    def pairs(n: int) -> Iterator[tuple[Buffer, Buffer]]:
        """The pass's own arrays come first, since one that was saved has to be copied if the graph is retained."""
        dying = [each for each in plans[n].read() if last_reads.get(each) == n and each not in plans[n].written()]
        for old in sorted(dying, key=lambda each: each not in first_writes):
            yield from ((new, old) for new in _may_replace(plans[n], old) if first_writes[new] == n)

    def replace_one(n: int, choice: object) -> bool:
        for new, old in pairs(n):
            is_worth_it = choice is True or _bytes(old) >= _LARGE
            if is_worth_it and context.choose(REUSE, plans[n].site) == choice:
                plans[n].replaced[new] = old
                return True
        return False

    for n in range(len(plans)):
        while replace_one(n, True):
            pass
    while plans and replace_one(max(range(len(plans)), key=held), AUTO):
        pass


def _may_replace(plan: Plan, old: Buffer) -> Iterator[Buffer]:
    if not isinstance(plan, LoopPlan) or plan.part or old in plan.replaced.values():
        return
    for store in plan.stores:
        new = store.buffer
        is_alike = (product(new.shape), new.dtype) == (product(old.shape), old.dtype) and not new.assertion
        is_whole = not (store.adds or store.is_partial or store.inside) and new not in plan.read()
        is_only = [each.buffer for each in plan.stores].count(new) == 1 and new not in plan.replaced
        if is_alike and is_whole and is_only and reads_only_what_it_writes(plan, old, store):
            yield new


def _bytes(buffer: Buffer) -> int:
    return product(buffer.shape).hint * dtypes.bits(buffer.dtype) // 8
