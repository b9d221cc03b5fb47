"""Writes the entry's new body: it checks the call, runs the kernels, and stores and returns what the source did."""

import re
from collections.abc import Iterable
from typing import Any

from torch.utils import _pytree as pytree

from translate.compiler.frontends.torch.host.statements import Program
from translate.compiler.frontends.torch.host.text import literal, statement
from translate.compiler.frontends.torch.job import Job
from translate.compiler.frontends.torch.tracing.checks import Code
from translate.compiler.frontends.torch.tracing.steps import Given, Ref, Store, Trace
from translate.compiler.ir.host_code import use
from translate.compiler.ir.naming import Namer
from translate.core.failure import Failure


class Entry:
    def __init__(self, job: Job, trace: Trace, program: Program, namer: Namer) -> None:
        self._job, self._trace, self._program, self._namer = job, trace, program, namer
        self._lines: list[str] = []
        self._held: dict[str, str] = {}  # the local variable for each path

    def body(self, check: str, checked: Iterable[str], function: str) -> list[str]:
        """`check` and `function` are the names of the two host functions."""
        trace, program = self._trace, self._program
        self._check_layouts()
        self._call(check, map(self._own, checked))
        arguments = self._codes(program.inputs)
        returned = ", ".join(buffer.name for buffer in program.outputs.values())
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
        named = {given: f"{buffer.name}={self._own(given.code)}" for given, buffer in inputs.items()}
        if assumed.is_contiguous:
            self._call(use("require_contiguous"), named.values())
        if assumed.is_aligned and (arguments := [named[given] for given in inputs if not given.is_state]):
            self._call(use("require_aligned"), arguments)

    def _call(self, before: str, arguments: Iterable[str]) -> None:
        self._lines += statement(before, list(arguments), self._job.indent, 2 if self._job.first_parameter else 1)

    def _own(self, code: str) -> str:
        """With the name that this method has for `self`."""
        return re.sub(r"\bself\b", self._job.first_parameter or "self", code, count=1)

    def _codes(self, inputs: Iterable[Given]) -> list[str]:
        return [self._own(given.code) for given in inputs]

    def _kept(self, path: str) -> str:
        """Code for what a path gives now, which stays right after the stores."""
        if path.isidentifier() or not self._trace.stores:
            return self._own(path)
        if path not in self._held:
            self._held[path] = self._namer.fresh(re.sub(r"\W+", "_", path).strip("_"))
            self._lines.append(f"{self._held[path]} = {self._own(path)}")
        return self._held[path]

    def _literal(self, value: Any, line: int) -> str:
        inputs = {given.ref: given for given in self._program.inputs}

        def code(leaf: Any) -> Any:
            if isinstance(leaf, Ref):
                output = self._program.outputs.get(leaf)
                return Code(output.name if output else self._kept(inputs[leaf].code))
            return Code(self._kept(leaf.text)) if isinstance(leaf, Code) else leaf

        try:
            return literal(pytree.tree_map(code, value))
        except Failure as failure:
            raise Failure(failure.kind, failure.message, line) from None

    def _store(self, store: Store) -> str:
        container, value = self._kept(store.container), self._literal(store.value, store.line)
        if store.kind == "delete":
            return f"del {container}[{literal(store.key)}]"
        if store.kind == "extend":
            return f"{container}.extend({value})"
        return f"{container}[{':' if store.kind == 'refill' else literal(store.key)}] = {value}"
