"""Writes the entry's first lines: they pick a variant, run its kernels, and store and return what the source would."""

import re
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from translate.compiler.frontends.torch.host.statements import Variant
from translate.compiler.frontends.torch.host.text import literal, statement
from translate.compiler.frontends.torch.job import Job
from translate.compiler.frontends.torch.tracing.checks import Code
from translate.compiler.frontends.torch.tracing.settings import attribute_code
from translate.compiler.frontends.torch.tracing.steps import Given, Ref, Store
from translate.compiler.ir.host_code import use
from translate.compiler.ir.module import MARK
from translate.compiler.ir.naming import Namer
from translate.core.failure import Failure


def dispatch(job: Job, checks: str, branches: dict[str, list[str]], checked: Iterable[str], namer: Namer) -> list[str]:
    """`checks` is code for a list of them, and `branches` are by their names. They take what is `checked`."""
    arguments = [checks, *(_own(job, each) for each in checked)]
    depth = 2 if job.first_parameter else 1
    if len(branches) == 1:
        lines = statement(f"if {use('choose_variant')}", arguments, job.indent, depth, ("(", "):"))
        return [*lines, *(job.indent + line for branch in branches.values() for line in branch)]
    chosen = namer.fresh("variant")
    lines = statement(f"{chosen} = {use('choose_variant')}", arguments, job.indent, depth)
    for check, branch in branches.items():
        lines += [f"if {chosen} is {check}:", *(job.indent + line for line in branch)]
    return lines


def _own(job: Job, code: str) -> str:
    """With the name that this method has for `self`."""
    return re.sub(r"(?<![\w.\"'])self\b", job.first_parameter or "self", code)


class Entry:
    def __init__(self, job: Job, variant: Variant, namer: Namer) -> None:
        trace, program = variant.trace, variant.program
        self._symbols = variant.symbols
        self._job, self._trace, self._program, self._namer = job, trace, program, namer
        self._lines: list[str] = []
        self._held: dict[str, str] = {}  # the local variable for each path
        # The source's own code follows, so these must hide nothing that it reads.
        own = Namer(job.entry_words)
        self._outputs = {ref: own.fresh(buffer.name, f"fused_{buffer.name}") for ref, buffer in program.outputs.items()}
        namer.taken.update(self._outputs.values())

    def branch(self, function: str, numbers: Iterable[str]) -> list[str]:
        """`function` launches the kernels. It takes the inputs, and then the numbers at these paths."""
        trace, program = self._trace, self._program
        self._check_layouts()
        arguments = [*self._codes(program.inputs), *(_own(self._job, path) for path in numbers)]
        returned = ", ".join(self._outputs.values())
        result = self._literal(trace.result, 0)
        stores = [self._store(store) for store in trace.stores]
        if result in (returned, f"({returned})") and not (stores or trace.changed_from):
            self._call(f"return {function}", arguments)
            return self._lines
        self._call(f"{returned} = {function}" if returned else function, arguments)
        for given, sources in trace.changed_from.items():
            self._call(use("mark_changed"), self._codes([given, *sources]))
        return [*self._lines, *stores, f"return {result}"]

    def _check_layouts(self) -> None:
        """A weight need not be aligned, since the caller does not choose its rows."""
        assumed, inputs = self._job.assumptions, self._program.inputs
        named = {given: f"{buffer.name}={_own(self._job, given.code)}" for given, buffer in inputs.items()}
        if assumed.is_contiguous:
            self._call(use("require_contiguous"), named.values())
        if assumed.is_aligned and (arguments := [named[given] for given in inputs if not given.is_state]):
            self._call(use("require_aligned"), arguments)

    def _call(self, before: str, arguments: Iterable[str]) -> None:
        self._lines += statement(before, list(arguments), self._job.indent, 3 if self._job.first_parameter else 2)

    def _codes(self, inputs: Iterable[Given]) -> list[str]:
        return [_own(self._job, given.code) for given in inputs]

    def _kept(self, path: str, word: str = "") -> str:
        """Code for what a path gives now, which stays right after the stores."""
        if path.isidentifier() or not self._trace.stores:
            return _own(self._job, path)
        if path not in self._held:
            self._held[path] = self._namer.fresh(word or re.sub(r"\W+", "_", path.replace(MARK, "")).strip("_"))
            self._lines.append(f"{self._held[path]} = {_own(self._job, path)}")
        return self._held[path]

    def _literal(self, value: Any, line: int) -> str:
        inputs = {given.ref: given for given in self._program.inputs}

        def code(leaf: Any) -> Any:
            if isinstance(leaf, Ref):
                return Code(self._outputs.get(leaf) or self._kept(inputs[leaf].code))
            if isinstance(leaf, torch.SymInt | torch.SymFloat):
                return Code(self._kept(self._symbols.in_entry(leaf), "number"))
            if isinstance(leaf, torch.dtype):
                return Code(use(str(leaf)))
            if isinstance(leaf, torch.device) and leaf.type == "cuda":
                return Code(self._kept(f"{next(iter(self._program.inputs)).code}.device"))
            return Code(self._kept(leaf.text)) if isinstance(leaf, Code) else leaf

        try:
            return literal(pytree.tree_map(code, value))
        except Failure as failure:
            raise Failure(failure.kind, failure.message, line) from None

    def _store(self, store: Store) -> str:
        container, value = self._kept(store.container), self._literal(store.value, store.line)
        if store.kind == "attribute":
            code = attribute_code(container, store.key)
            return (
                f"{code} = {value}"
                if code.startswith(f"{container}.")
                else f"setattr({container}, {literal(store.key)}, {value})"
            )
        if store.kind == "delete":
            return f"del {container}[{literal(store.key)}]"
        if store.kind == "extend":
            return f"{container}.extend({value})"
        return f"{container}[{':' if store.kind == 'refill' else literal(store.key)}] = {value}"
