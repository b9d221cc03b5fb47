"""Which of a trace's tensors share memory, and what follows from that for a caller."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from torch.utils import _pytree as pytree

from translate.compiler.frontends.torch.tracing.steps import Given, Ref, SharedView, Step, TorchCall

# Whether these copy depends on the strides of what they are given.
_MAY_COPY = ("contiguous", "reshape", "reshape_as", "flatten", "ravel")


def refs_in(value: object) -> list[Ref]:
    return [each for each in pytree.tree_leaves(value) if isinstance(each, Ref)]


class Sharing:
    def __init__(self, inputs: Sequence[Given], steps: Sequence[Step], calls: Sequence[TorchCall]) -> None:
        self._inputs, self._steps, self._calls = {given.ref: given for given in inputs}, steps, calls
        self._views = {step.results[0]: step for step in steps if step.kind == "view"}

    def lineage(self, ref: Ref) -> list[Ref]:
        """The tensor, the one that it is a view of, and so on to the one that owns the memory."""
        found = [ref]
        while found[-1] in self._views:
            found.append(self._views[found[-1]].args[0])
        return found

    def shared_views(self, results: Iterable[Ref]) -> dict[Ref, SharedView]:
        """The results that are inputs, or views of an input or of a tensor that another result is a view of."""
        families = defaultdict(list)
        for ref in results:
            families[self.lineage(ref)[-1]].append(ref)
        found = {}
        for owner, family in families.items():
            lineages = [self.lineage(ref) for ref in family]
            common = next(ref for ref in lineages[0] if all(ref in each for each in lineages))
            base = owner if owner in self._inputs else common
            for ref, lineage in zip(family, lineages, strict=True):
                if ref != base or base in self._inputs:
                    path = reversed(lineage[: lineage.index(base)])
                    found[ref] = SharedView(base, [self._views[each] for each in path])
        return found

    def depends_on_copying(self, results: Sequence[Ref]) -> bool:
        """Whether a write would show in another tensor or not, depending on whether a `reshape` copied."""
        if not any(step.kind == "write" for step in self._steps):
            return False
        calls = (call for call in self._calls if call.name in _MAY_COPY and call.tensors and call.results)
        return any(self._shows_across(call, [*results, *self._inputs]) for call in calls)

    def _shows_across(self, call: TorchCall, seen_afterwards: Sequence[Ref]) -> bool:
        owner = self.lineage(call.tensors[0])[-1]

        def sides(refs: Iterable[Ref]) -> set[str]:
            lineages = [each for each in map(self.lineage, refs) if call.results[0] in each or each[-1] == owner]
            return {"result" if call.results[0] in each else "argument" for each in lineages}

        read_later = sides(seen_afterwards)
        for step in reversed(self._steps[call.steps.stop :]):
            written = sides(step.args[:1]) if step.kind == "write" else set()
            if written and read_later - written:
                return True
            if step.kind != "view":
                read_later |= sides(refs_in((step.args, step.options)))
        return False

    def gradients_of_changes(self) -> dict[Given, list[Given]]:
        """For each input whose change autograd would record, the other inputs that its gradient would reach."""
        sources: dict[Ref, set[Ref]] = defaultdict(set, {ref: {ref} for ref in self._inputs})  # by owner
        changed: set[Ref] = set()
        for call in self._calls:
            for step in self._steps[call.steps.start : call.steps.stop]:
                is_statistic = step.kind == "write" and call.name.endswith("_norm")
                if not call.is_differentiated or is_statistic or step.kind == "view":
                    continue
                owners = filter(None, map(self._differentiable_owner, refs_in((step.args, step.options))))
                reached = {source for owner in owners for source in sources[owner]}
                for owner in filter(None, map(self._differentiable_owner, refs_in(step.results))):
                    sources[owner] |= reached
                    changed |= {owner} & self._inputs.keys()
        return {
            given: [other for other in self._inputs.values() if other.ref in sources[ref] - {ref}]
            for ref, given in self._inputs.items()
            if ref in changed
        }

    def _differentiable_owner(self, ref: Ref) -> Ref | None:
        *views, owner = self.lineage(ref)
        is_detached = any(self._views[each].name == "detach" for each in views)
        return owner if "float" in ref.dtype and not is_detached else None
