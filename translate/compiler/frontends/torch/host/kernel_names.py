"""Names each kernel after what it does, and heads it with the torch lines that it replaces.

Layers that are alike share a kernel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from translate.compiler.frontends.torch.host.kernel_words import words_for
from translate.compiler.frontends.torch.job import Job
from translate.compiler.graph import graph
from translate.compiler.graph.kernels.writer import RESERVED
from translate.compiler.graph.plans import Plan
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import renaming, static, walk
from translate.compiler.ir.naming import Namer
from translate.core.diagnostics import Location

_MOST_WORDS, _MOST_LINES = 3, 12


@dataclass
class _Kernel:
    name: str
    is_backward: bool
    uses: list[ir.Function] = field(default_factory=list)  # as it was written for each launch
    lines: set[int] = field(default_factory=set)


def _takes(function: ir.Function, word: str) -> bool:
    return any(each.name.id.rpartition("_")[2] == word for each in function.parameters)


def _first_dtype(function: ir.Function) -> str:
    arrays = (each.name.type for each in function.parameters if isinstance(each.name.type, ir.Array))
    return next((str(static.literal(each.dtype)) for each in arrays), "")


def _shared_name(names: Sequence[str], role: str) -> str:
    """The words that they all have: `weight` for `conv1_weight` and `layer1_0_conv2_weight`. Failing that, the role."""
    first, *others = (name.split("_") for name in names)
    common = "_".join(word for word in first if not word.isdigit() and all(word in each for each in others))
    return common if common.isidentifier() and not (role and common.endswith("out")) else role or names[0]


def _merged(uses: Sequence[ir.Function]) -> ir.Function:
    """The first, with names that suit them all."""
    alternatives = {names[0]: names for names in zip(*map(renaming.variables, uses), strict=True)}
    differing = {first: names for first, names in alternatives.items() if len(set(names)) > 1}
    namer = Namer({*RESERVED, *alternatives.keys() - differing.keys()})
    stored = tuple(store.access.array for store in walk.find(uses[0].body, ir.Store))
    roles = {each.name.id: "x" for each in uses[0].parameters[:1]} | dict.fromkeys(walk.names(stored), "out")
    shared = {first: namer.fresh(_shared_name(names, roles.get(first, ""))) for first, names in differing.items()}
    return renaming.renamed(_with_sizes(uses[0], _shared_sizes(uses)), shared)


def _shared_sizes(uses: Sequence[ir.Function]) -> list[tuple[str, ...]]:
    """Each parameter's words for its sizes. Two axes have one word only if they do in every launch."""
    namer = Namer(RESERVED)

    @cache
    def shared(*words: str) -> str:
        if not all(words):
            return ""
        if all(map(str.isdigit, words)):
            return words[0] if len(set(words)) == 1 else ""
        names = [word for word in words if not word.isdigit()]
        return namer.fresh(names[0] if len(set(names)) == 1 else _shared_name(names, ""))

    alike = zip(*(function.parameters for function in uses), strict=True)
    return [tuple(map(shared, *(each.sizes for each in parameters))) for parameters in alike]


def _with_sizes(function: ir.Function, sizes: Sequence[tuple[str, ...]]) -> ir.Function:
    parameters = (replace(each, sizes=words) for each, words in zip(function.parameters, sizes, strict=True))
    return replace(function, parameters=tuple(parameters))


class KernelNames:
    def __init__(self, job: Job, namer: Namer) -> None:
        self._job, self._namer = job, namer
        self._kernels: dict[tuple[str, tuple[bool, ...], bool], _Kernel] = {}

    def add(self, plan: Plan, function: ir.Function, is_backward: bool) -> str:
        """Returns the kernel's name."""
        nodes = sorted(plan.nodes, key=lambda node: node.serial)
        layouts = tuple(each.is_contiguous for each in function.parameters)
        without_sizes = _with_sizes(function, [()] * len(function.parameters))
        key = renaming.canonical_form(without_sizes), layouts, is_backward
        if key not in self._kernels:
            self._kernels[key] = _Kernel(self._name(words_for(plan, nodes), function, is_backward), is_backward)
        kernel = self._kernels[key]
        kernel.uses.append(function)
        kernel.lines |= {node.origin.line for node in nodes if node.origin.line and not isinstance(node, graph.Fill)}
        return kernel.name

    def _name(self, words: list[str], function: ir.Function, is_backward: bool) -> str:
        """Where the usual name is taken, one that says how this kernel differs, and only then a number."""
        suffix = "backward_kernel" if is_backward else "kernel"
        short = words[:_MOST_WORDS]
        usual = "_".join([*short, suffix])
        candidates = [short, words[: _MOST_WORDS + 1], words[: _MOST_WORDS + 2]]
        namesake = next((each for each in self._kernels.values() if each.name == usual), None)
        if words == ["pack"]:
            candidates.append(["pack", "weight" if _takes(function, "weight") else "input"])
        elif namesake and _first_dtype(namesake.uses[0]) != _first_dtype(function):
            candidates.insert(1, [*short, _first_dtype(function)])
        elif namesake and _takes(namesake.uses[0], "bias") != _takes(function, "bias"):
            candidates.append([*short, "with_bias" if _takes(function, "bias") else "without_bias"])
        return self._namer.fresh(*("_".join([*each, suffix]) for each in candidates))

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
