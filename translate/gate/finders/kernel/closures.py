"""Makes up the variables that a kernel takes from the function around it, where nothing has called that."""

import dataclasses
from collections import defaultdict
from typing import Any

from translate.core.facts import KernelFacts
from translate.workers.inner_kernels import InnerKernel


def with_open_variables(facts: KernelFacts, kernel: InnerKernel) -> KernelFacts:
    """The facts, with those variables as further constants. What the kernel takes from elsewhere keeps its value."""
    wider = facts.with_captured or facts
    parameters = [each for each in wider.parameters if not each.captured or each.captured.split(".")[0] in kernel.open]
    return dataclasses.replace(wider, parameters=parameters, makes_closures=True)


def as_variables(closure: dict[str, Any]) -> dict[str, Any]:
    """Dotted names, such as `config.tile`, become the fields of objects."""
    variables = {name: value for name, value in closure.items() if "." not in name}
    fields = defaultdict[str, dict[str, Any]](dict)
    for name in closure.keys() - variables.keys():
        owner, _, field = name.partition(".")
        fields[owner][field] = closure[name]
    for owner, inner in fields.items():
        values = as_variables(inner)
        variables[owner] = dataclasses.make_dataclass(owner, sorted(values), frozen=True)(**values)
    return variables
