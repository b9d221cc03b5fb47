"""The statements that allocate and launch: kernels, loops around them, and calls of torch's library."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils import _pytree as pytree

from translate.compiler.frontends.torch.host.kernel_names import KernelNames
from translate.compiler.frontends.torch.host.text import literal, statement, targets
from translate.compiler.frontends.torch.job import Job
from translate.compiler.frontends.torch.tracing.checks import Code
from translate.compiler.graph import kernels
from translate.compiler.graph.graph import HostNumber
from translate.compiler.graph.host_plans import HostLoopPlan, LibraryPlan, Operand
from translate.compiler.graph.kernels.arrays import Window
from translate.compiler.graph.plans import KernelCall, Plan
from translate.compiler.graph.sizes import HostSizes, Shape, Size
from translate.compiler.graph.terms import Buffer
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.compiler.ir.schedule import Context


@dataclass(frozen=True)
class Launch:
    """A plan, with its kernel if it has one, or the launches of a loop's round."""

    plan: Plan
    kernel: KernelCall | None
    body: Sequence["Launch"]
    reads: list[Buffer]
    writes: list[Buffer]


def launches_for(plans: Sequence[Plan], sizes: HostSizes, context: Context) -> list[Launch]:
    found = []
    for plan in plans:
        if isinstance(plan, HostLoopPlan | LibraryPlan):
            body = launches_for(plan.body, sizes, context) if isinstance(plan, HostLoopPlan) else ()
            found.append(Launch(plan, None, body, plan.read(), plan.written()))
        else:
            writes = plan.written()
            for new, old in plan.replaced.items():
                plan.rename(new, old)
            kernel = kernels.write(plan, sizes, context)
            found.append(Launch(plan, kernel, (), [*kernel.reads, *plan.replaced.values()], writes))
    return found


def library_plans(launches: Sequence[Launch]) -> list[LibraryPlan]:
    own = [each.plan for each in launches if isinstance(each.plan, LibraryPlan)]
    return own + [plan for each in launches for plan in library_plans(each.body)]


@dataclass(frozen=True)
class LaunchLines:
    """Writes them for a body that is so many levels deep, without its indent."""

    job: Job
    sizes: HostSizes
    names: KernelNames
    depth: int
    is_backward: bool

    def lines(
        self,
        launches: Sequence[Launch],
        existing: Collection[Buffer],
        kept: Collection[Buffer],
        saved: Collection[Buffer] = (),
    ) -> list[str]:
        """Each buffer is allocated just before its first launch, and freed after its last unless it is `kept`.

        Those that the forward pass has `saved` are freed too.
        """
        lines: list[str] = []
        allocated = set(saved)
        last_uses = {buffer: n for n, each in enumerate(launches) for buffer in (*each.reads, *each.writes)}
        for n, launch in enumerate(launches):
            new = [buffer for buffer in launch.writes if buffer not in allocated and buffer not in existing]
            allocated.update(new)
            replaced = launch.plan.replaced
            lines += ["", *(f"{old.name} = gpu.unsaved({old.name})" for old in replaced.values() if old in saved)]
            lines += self._launch(launch, [each for each in new if each not in replaced], {*allocated, *existing})
            lines += [f"{each.name} = {self._viewed(old, each.shape)}" for each, old in replaced.items()]
            done = (each for each in launch.reads if each in allocated and last_uses[each] == n and each not in kept)
            if (freed := dict.fromkeys(each.name for each in done)) and n + 1 < len(launches):
                lines.append(f"del {', '.join(freed)}")
        return lines

    def _call(self, before: str, arguments: Sequence[str]) -> list[str]:
        return statement(before, arguments, self.job.indent, self.depth)

    def _shape(self, shape: Shape) -> str:
        return f"[{', '.join(map(self.sizes.text, shape))}]"

    def _viewed(self, buffer: Buffer, shape: Shape) -> str:
        return buffer.name if shape == buffer.shape else f"{buffer.name}.view({self._shape(shape)})"

    def _allocations(self, buffers: Sequence[Buffer]) -> list[str]:
        calls = (
            (f"{each.name} = gpu.empty", [self._shape(each.shape), use(f"torch.{each.dtype}")]) for each in buffers
        )
        return [line for each in calls for line in self._call(*each)]

    def _launch(self, launch: Launch, new: list[Buffer], existing: set[Buffer]) -> list[str]:
        plan, kernel = launch.plan, launch.kernel
        if isinstance(plan, LibraryPlan):
            return self._library_call(plan)
        if isinstance(plan, HostLoopPlan):
            return self._loop(plan, launch.body, existing - set(plan.kept))
        assert kernel
        lines = self._allocations(new)
        if kernel.tiles:
            lines.append(f"{targets(kernel.tiles)} = {kernel.choice}")
        name = self.names.add(plan, self._function(kernel), self.is_backward)
        return lines + self._call(name, ["gpu.stream", f"({kernel.blocks},)", *kernel.arguments])

    def _function(self, kernel: KernelCall) -> ir.Function:
        """Where the user has asked for no strides, it takes them only for views that have gaps."""
        packed = kernel.packed if self.job.assumptions.is_contiguous else ()
        parameters = (replace(each, is_contiguous=each.name.id in packed) for each in kernel.function.parameters)
        return replace(kernel.function, parameters=tuple(parameters))

    def _loop(self, plan: HostLoopPlan, body: Sequence[Launch], existing: set[Buffer]) -> list[str]:
        counter = plan.counter.name
        lines = replace(self, depth=self.depth + 1).lines(body, existing, [*plan.kept, *plan.following.values()])[1:]
        for state, value in plan.following.items():
            lines.append(
                f"{state.name} = {value.name}[{counter}]" if value in plan.stacks else f"{state.name} = {value.name}"
            )
        head = [*self._allocations(plan.stacks), f"for {counter} in range({self.sizes.text(plan.count)}):"]
        return head + [self.job.indent + line if line else "" for line in lines]

    def _library_call(self, plan: LibraryPlan) -> list[str]:
        args, options = pytree.tree_map(self._argument, plan.arguments)
        options |= {"has_backward": self.job.backward} if plan.function == "attend" else {}
        listed = [use(plan.function or f"torch.ops.{plan.op}"), *map(literal, args)]
        listed += [f"{name}={literal(each)}" for name, each in options.items()]
        lines = self._call(f"{targets([each.name if each else '_' for each in plan.results])} = gpu.call", listed)
        for result, order in zip(plan.results, plan.orders, strict=True):
            if result and order is not None:
                lines.append(f"{result.name} = gpu.packed({result.name}{f'.permute{order}' if order else ''})")
        return lines

    def _argument(self, value: Any) -> Any:
        if isinstance(value, Operand) and value.strides:
            return Code(Window(value.buffer, value.shape, value.strides, value.start).text(self.sizes))
        if isinstance(value, Operand):
            return Code(self._viewed(value.buffer, value.shape))
        if isinstance(value, Size | HostNumber):
            return Code(self.sizes.text(value) if isinstance(value, Size) else value.text)
        if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
            return Code(use(str(value)))
        return Code("gpu.device") if isinstance(value, torch.device) else value
