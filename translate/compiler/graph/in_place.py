"""Has kernels write an input's new value where its old one lies, wherever nothing needs the old one afterwards."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from translate.compiler.graph.plans import LoopPlan, Plan, Store
from translate.compiler.graph.terms import Buffer, values_in


def in_place(plans: Sequence[Plan], changes: Mapping[Buffer, Buffer], kept: Collection[Buffer]) -> list[Plan]:
    """`changes` has the old buffer for each new one. Those that are `kept` are read after these plans."""
    plans = list(plans)
    for plan in plans[:]:  # several writes to one tensor each start with a copy of it
        source = _copied(plan.stores[0]) if isinstance(plan, LoopPlan) and len(plan.stores) == 1 else None
        at = _place_of(plan, plans) if source else 0
        writers = [each for each in plans[:at] if source in each.written()] if source else []
        is_temporary = writers and source not in (*kept, *changes) and all(each.stores for each in writers)
        if source and is_temporary and _is_free(source, plan.stores[0].buffer, plans[at + 1 :]):
            del plans[at]
            _rename(plans, source, plan.stores[0].buffer)
    for new, old in changes.items():
        at, plan = next((at, plan) for at, plan in enumerate(plans) if new in plan.written())
        stores = [store for store in plan.stores if store.buffer is new]
        is_looped_over = any(new in each.written() and not each.stores for each in plans)
        is_needed = old in kept or new in kept or is_looped_over or not _is_free(old, new, plans[at + 1 :])
        if is_needed or len(stores) != 1 or not reads_only_what_it_writes(plan, old, stores[0]):
            continue
        if _copied(stores[0]) is old:
            plans[at] = plan = replace(plan, stores=[store for store in plan.stores if store.buffer is not new])
        if not plan.stores:
            del plans[at]
        _rename(plans, new, old)
    return plans


def _place_of(plan: Plan, plans: Sequence[Plan]) -> int:
    return next(at for at, each in enumerate(plans) if each is plan)


def _copied(store: Store) -> Buffer | None:
    """The buffer that it copies as it is, if it does."""
    if store.value.op != "load" or store.adds or store.inside or store.is_partial:
        return None
    source, offset = store.value.data
    is_alike = (source.shape, source.dtype) == (store.buffer.shape, store.buffer.dtype)
    return source if is_alike and offset == store.offset else None


def _is_free(old: Buffer, new: Buffer, later: Sequence[Plan]) -> bool:
    """Whether nothing reads it later, but for the write that the copy was made for."""
    for n, plan in enumerate(later):
        is_that_write = n == 0 and [store.buffer for store in plan.stores] == [new]
        if old in plan.read() and not (is_that_write and reads_only_what_it_writes(plan, old, plan.stores[0])):
            return False
    return True


def reads_only_what_it_writes(plan: Plan, old: Buffer, store: Store) -> bool:
    """Then one block reads and writes each element. Indices from a tensor may name an element twice."""
    offsets = {load.data[1] for load in plan.loads if load.data[0] is old}
    return not offsets or (offsets == {store.offset} and not values_in(store.offset))


def _rename(plans: Sequence[Plan], old: Buffer, new: Buffer) -> None:
    for plan in plans:
        if old in plan.read() or old in plan.written():
            plan.rename(old, new)
