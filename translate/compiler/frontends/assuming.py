"""Applies `--assume` to kernels: what their launch functions check, and what follows from that."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from translate.compiler.analysis.whole_boxes import mark_whole_boxes
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk
from translate.compiler.ir.conditions import Condition, read_conditions
from translate.compiler.ir.describe import describe
from translate.compiler.ir.module import HostReads, Module
from translate.core import assumptions
from translate.core.diagnostics import Diagnostic
from translate.core.facts import ParameterFacts


def with_layouts(kernel: ir.Function, assumed: Collection[str]) -> ir.Function:
    def change(parameter: ir.Parameter) -> ir.Parameter:
        if not isinstance(parameter.name.type, ir.Array | ir.ArrayList):
            return parameter
        return replace(
            parameter, is_contiguous=assumptions.CONTIGUOUS in assumed, is_aligned=assumptions.ALIGNED in assumed
        )

    return replace(kernel, parameters=tuple(map(change, kernel.parameters)))


def assume_of_parameters(module: Module, assumed: Collection[str]) -> None:
    """For kernels that the user launches, whose conditions are about their own parameters."""

    def change(kernel: ir.Function) -> ir.Function:
        facts = describe(module.program, kernel, module.host_reads.get(kernel.origin, HostReads()))
        computed = {each.name.id for each in kernel.parameters if each.computed}
        given = {each.name: each for each in facts.parameters if not each.captured and each.name not in computed}
        conditions = tuple(
            replace(each, optional=tuple(name for name in each.names if given[name].optional))
            for each in read_conditions(assumed)
            if _binds(each, given)
        )
        names = {name: name for each in conditions for name in each.names}
        parameters = tuple(replace(each, known_as=names.get(each.name.id, each.known_as)) for each in kernel.parameters)
        kernel = replace(kernel, parameters=parameters, conditions=conditions)
        return with_layouts(mark_whole_boxes(kernel, conditions, names), assumed)

    if assumed and not module.problems:
        module.program = walk.map_kernels(module.program, change)
        warn_of_unbound(module, assumed, (each for kernel in module.program.kernels for each in kernel.conditions))


def _binds(condition: Condition, given: dict[str, ParameterFacts]) -> bool:
    if not given.keys() >= set(condition.names):
        return False
    for name, axis in condition.axes():
        if given[name].ranks and not any(-rank <= axis < rank for rank in given[name].ranks):
            return False
    numbers = (given[name] for name in condition.integers)
    are_integers = all(each.kind in ("scalar", "constant") and each.number in ("int", "any") for each in numbers)
    return are_integers and all(given[name].kind == "array" for name in condition.arrays)


def warn_of_unbound(module: Module, assumed: Collection[str], bound: Iterable[Condition]) -> None:
    checked = {each.text for each in bound}
    for text in assumptions.Assumptions(tuple(assumed)).conditions if module.kernels else ():
        if not any(each.text in checked for each in read_conditions([text])):
            message = f"--assume {text!r} binds no kernel of this file, so nothing checks it or relies on it"
            module.warnings.append(Diagnostic("W421", message, module.kernels[0].location))
