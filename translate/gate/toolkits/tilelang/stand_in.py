"""Stands in for `tilelang.compile` where there is no GPU, so that a launcher runs as it is written."""

import ast
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tilelang
from tilelang import tvm
from tilelang.language.eager import builder
from tilelang.language.eager.builder import Builder

from translate.core.failure import Failure
from translate.gate.toolkits.tilelang import compiler as tilelang_compiler
from translate.gate.toolkits.tilelang import simulator as tilelang_simulator
from translate.simulators.machine import Goal

# Layout inference may fail for one set of tiles and not another, and takes up to seconds for each.
_LOWERED_FOR_A_KERNEL = 3


@dataclass
class Compiled:
    """What a launcher gets in place of a compiled kernel."""

    function: Any
    settings: dict[str, Any]
    goals: set[Goal]  # every branch of the compile-time `if`s
    reached: set[Goal]  # the branches that this variant has
    on_call: Callable[["Compiled", tuple[Any, ...]], None]
    lowered: tilelang_compiler.Lowered | None = None

    def __call__(self, *arguments: Any) -> None:
        self.on_call(self, arguments)


class StandIn:
    def __init__(self, file: str, arch: str, on_call: Callable[[Compiled, tuple[Any, ...]], None]) -> None:
        self._file, self._arch, self._on_call = file, arch, on_call
        self._answers: set[tuple[int, bool]] = set()  # how each compile-time `if` went, since the last compilation
        self._verdicts: dict[str, Failure | None] = {}
        self._lowered = Counter[str]()
        self.purpose = "simulate"  # or: tune, which lowers nothing; fall back, which rejects a form; build
        nodes = ast.walk(ast.parse(Path(file).read_bytes()))
        self._tests = {node.lineno: node for node in nodes if isinstance(node, ast.If)}
        tilelang.compile, builder.mutate = self._compile, tilelang_compiler.rewritten
        tilelang_simulator.watch_lines(file)
        self._watch_branches()

    def begin(self, purpose: str) -> None:
        self.purpose = purpose
        self._answers = set()  # a build that failed may have left some

    def _compile(self, function: Any, pass_configs: dict[str, Any] | None = None, **options: Any) -> Compiled:
        answers, self._answers = self._answers, set()
        goals = {goal for line, _ in answers for holds in (True, False) for goal in self._branch(line, holds)}
        reached = {goal for answer in answers for goal in self._branch(*answer)}
        settings = {str(getattr(name, "value", name)): value for name, value in (pass_configs or {}).items()}
        compiled = Compiled(function, settings, goals, reached, self._on_call)
        tiles, threads = _on_chip(function)
        if self.purpose == "build":
            compiled.lowered = tilelang_compiler.lower(function, self._arch, settings, self._file)
        elif self.purpose == "fall back":
            self.purpose = "tune"
            raise Failure("rejected", "the usual form is passed over")
        elif self.purpose == "simulate":
            self._lower_sometimes(compiled, str([[(t.scope(), t.dtype, t.shape) for t in tiles], threads, reached]))
        return compiled

    def _lower_sometimes(self, compiled: Compiled, form: str) -> None:
        name = str(compiled.function.attrs["global_symbol"])
        key = f"{name} {form} {compiled.settings}"
        if key not in self._verdicts and self._lowered[name] < _LOWERED_FOR_A_KERNEL:
            try:
                # The gate's own tiles need not fit the card.
                tilelang_compiler.lower(compiled.function, self._arch, compiled.settings, self._file, must_fit=False)
                self._verdicts[key] = None
                self._lowered[name] += 1
            except Failure as failure:
                self._verdicts[key] = failure
        if known := self._verdicts.get(key):
            raise Failure(known.kind, known.message, known.line)

    def _branch(self, line: int, holds: bool) -> list[Goal]:
        if line not in self._tests:
            return []
        branch = self._tests[line].body if holds else self._tests[line].orelse
        is_refusal = any(isinstance(each, ast.Raise) or ast.unparse(each).startswith("assert False") for each in branch)
        return [("compile-time branch", branch[0].lineno)] if branch and not is_refusal else []

    def _watch_branches(self) -> None:
        """The function has only the branches that were taken, so the others have to be seen as it is built."""
        ask = Builder.ctx_if

        def watching(own: Any, condition: Any) -> Any:
            for answer in ask(own, condition):
                if own.current_file == self._file:
                    # A test that flags do not settle builds both of its branches.
                    ways = (True, False) if answer is own._has_if_frame else (bool(answer),)
                    self._answers |= {(own.current_line, way) for way in ways}
                yield answer

        Builder.ctx_if = watching


def _on_chip(function: Any) -> tuple[list[Any], list[Any]]:
    """Its buffers there, and its numbers of threads."""
    blocks: list[Any] = []
    tvm.tirx.stmt_functor.post_order_visit(
        function.body, lambda node: blocks.append(node) if isinstance(node, tvm.tirx.SBlock) else None
    )
    buffers = [buffer for block in blocks for buffer in block.alloc_buffers]
    return buffers, [block.annotations.get("tl.launch_threads") for block in blocks]
