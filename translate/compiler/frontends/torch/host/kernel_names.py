"""Names each kernel after what it does, and heads it with the torch lines that it replaces.

Layers that are alike share a kernel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from translate.compiler.frontends.torch.job import Job
from translate.compiler.graph import graph
from translate.compiler.graph.kernels.writer import RESERVED
from translate.compiler.graph.plans import AttentionPlan, Plan
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import renaming
from translate.compiler.ir.naming import Namer
from translate.core.diagnostics import Location

_MOST_WORDS, _MOST_LINES = 3, 12


@dataclass
class _Kernel:
    name: str
    is_backward: bool
    uses: list[ir.Function] = field(default_factory=list)  # as it was written for each launch
    lines: set[int] = field(default_factory=set)


def _words(plan: Plan, nodes: Sequence[graph.Node]) -> list[str]:
    if isinstance(plan, AttentionPlan):
        return ["attention"]
    anchors = [node for node in nodes if isinstance(node, graph.Anchor)]
    first = min((node.serial for node in anchors), default=0)
    computed = [node for node in nodes if node in anchors or (isinstance(node, graph.Map) and node.serial > first)]
    words = list(dict.fromkeys(node.origin.op for node in computed if node.origin.op.isidentifier()))
    return words[:_MOST_WORDS] or ["pack"]


def _shared_name(names: Sequence[str]) -> str:
    """The words that they all have: `weight` for `conv1_weight` and `layer1_0_conv2_weight`."""
    first, *others = (name.split("_") for name in names)
    common = "_".join(word for word in first if not word.isdigit() and all(word in each for each in others))
    return common if common.isidentifier() else names[0]


def _merged(uses: Sequence[ir.Function]) -> ir.Function:
    """The first, with names that suit them all."""
    alternatives = {names[0]: names for names in zip(*map(renaming.variables, uses), strict=True)}
    differing = {first: names for first, names in alternatives.items() if len(set(names)) > 1}
    namer = Namer({*RESERVED, *alternatives.keys() - differing.keys()})
    return renaming.renamed(uses[0], {first: namer.fresh(_shared_name(names)) for first, names in differing.items()})


class KernelNames:
    def __init__(self, job: Job, namer: Namer) -> None:
        self._job, self._namer = job, namer
        self._kernels: dict[tuple[str, bool], _Kernel] = {}

    def add(self, plan: Plan, function: ir.Function, is_backward: bool) -> str:
        """Returns the kernel's name."""
        nodes = sorted(plan.nodes, key=lambda node: node.serial)
        key = renaming.canonical_form(function), is_backward
        if key not in self._kernels:
            name = "_".join([*_words(plan, nodes), "backward_kernel" if is_backward else "kernel"])
            self._kernels[key] = _Kernel(self._namer.fresh(name), is_backward)
        kernel = self._kernels[key]
        kernel.uses.append(function)
        kernel.lines |= {node.origin.line for node in nodes if node.origin.line and not isinstance(node, graph.Fill)}
        return kernel.name

    def kernels(self) -> list[ir.Function]:
        return list(map(self._finished, self._kernels.values()))

    def _finished(self, kernel: _Kernel) -> ir.Function:
        function, lines, file = _merged(kernel.uses), sorted(kernel.lines), str(self._job.file)
        notes = []
        if kernel.is_backward and lines:
            notes.append(f"# The gradient of {'these lines' if len(lines) > 1 else 'this line'}:")
        notes += [f"# {line}: {' '.join(self._job.lines[line - 1].split())[:100]}" for line in lines[:_MOST_LINES]]
        body = (*map(ir.Comment, notes), *function.body)
        where = Location(file, lines[0], 1, self._job.lines[lines[0] - 1]) if lines else Location(file)
        return replace(function, name=kernel.name, origin=kernel.name, body=body, location=where)
