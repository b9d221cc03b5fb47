"""Names each kernel after what it does, and heads it with the torch lines that it replaces."""

from collections.abc import Sequence
from dataclasses import replace

from translate.compiler.frontends.torch.job import Job
from translate.compiler.graph import graph
from translate.compiler.graph.plans import AttentionPlan, Plan
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.core.diagnostics import Location

_MOST_WORDS, _MOST_LINES = 3, 12


def _words(plan: Plan, nodes: Sequence[graph.Node]) -> list[str]:
    if isinstance(plan, AttentionPlan):
        return ["attention"]
    anchors = [node for node in nodes if isinstance(node, graph.Anchor)]
    first = min((node.serial for node in anchors), default=0)
    computed = [node for node in nodes if node in anchors or (isinstance(node, graph.Map) and node.serial > first)]
    words = list(dict.fromkeys(node.origin.op for node in computed if node.origin.op.isidentifier()))
    return words[:_MOST_WORDS] or ["pack"]


class KernelNames:
    def __init__(self, job: Job, namer: Namer) -> None:
        self._job, self._namer = job, namer
        self.kernels: list[ir.Function] = []

    def add(self, plan: Plan, function: ir.Function, is_backward: bool) -> str:
        """Returns the kernel's name."""
        nodes = sorted(plan.nodes, key=lambda node: node.serial)
        lines = sorted({node.origin.line for node in nodes if node.origin.line and not isinstance(node, graph.Fill)})
        notes = []
        if is_backward and lines:
            notes.append(f"# The gradient of {'these lines' if len(lines) > 1 else 'this line'}:")
        notes += [f"# {line}: {' '.join(self._job.lines[line - 1].split())[:100]}" for line in lines[:_MOST_LINES]]
        body = (*map(ir.Comment, notes), *function.body)
        for known in self.kernels:  # layers that are alike share their kernels
            if (known.parameters, known.body) == (function.parameters, body):
                return known.name
        name = self._namer.fresh("_".join([*_words(plan, nodes), "backward_kernel" if is_backward else "kernel"]))
        file = str(self._job.file)
        where = Location(file, lines[0], 1, self._job.lines[lines[0] - 1]) if lines else Location(file)
        self.kernels.append(replace(function, name=name, origin=name, body=body, location=where))
        return name
