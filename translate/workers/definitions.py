"""Runs only the imports, definitions and constants that a name needs.

A module starts empty, and each name is defined when it is first asked for. That is for a worker that has no sandbox,
and for the packages of `on_demand.py`.
"""

import ast
import copy
import functools
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from translate.workers.statements import DEFINITIONS, extends_path, is_main_guard, names_bound, names_read

_BLOCKS = (ast.If, ast.Try, ast.For, ast.With)
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign)
# Methods that finish a constant: those of containers, and those of torch's modules and tensors.
_COMPLETES = re.compile(
    r"add|append|clear|discard|extend|insert|pop|remove|reverse|setdefault|sort|update|"
    r"add_module|bfloat16|cuda|double|eval|float|half|load_state_dict|register\w*|to|train|\w*[a-z]_"
)
_TORCH_SETTING = re.compile(r"torch\.(\w+\.)*(set_\w+|manual_seed)")
_sought: list[set[str]] = []  # for each run that is under way, the names that a star import should bring


Execute = Callable[[ast.Module, ModuleType], None]


@dataclass(eq=False)
class Step:
    """A simple statement or a definition, which may stand inside blocks."""

    statement: ast.stmt
    binds: set[str]
    header_reads: set[str]  # of the blocks around it
    header_binds: set[str]  # a loop's own variables come with the loop

    @functools.cached_property
    def reads(self) -> set[str]:
        own = self.binds if isinstance(self.statement, ast.AugAssign) else set()
        return (self.header_reads | own | names_read(self.statement)) - self.header_binds


class Deferred:
    def __init__(self, tree: ast.Module, module: ModuleType, execute: Execute) -> None:
        self._tree, self._module, self._execute = tree, module, execute
        self._assigned = {
            name for each in _walk(tree.body) if isinstance(each, _ASSIGNMENTS) for name in names_bound(each)
        }
        self._functions = {each.name: each for each in tree.body if isinstance(each, ast.FunctionDef)}
        self._pending = list(self._steps(tree.body, set(), set()))
        # Star imports bring only what is sought at the time, and `__future__` holds for one compilation.
        self._repeated = [step for step in self._pending if "*" in step.binds and hasattr(step.statement, "module")]
        self._sought_before: set[str] = set()

    def _steps(self, block: list[ast.stmt], binds: set[str], reads: set[str]) -> Iterator[Step]:
        for statement in block:
            if isinstance(statement, _BLOCKS):
                header = _header(statement)
                if _jumps(statement):  # the tests that lead to them are kept too
                    header += [each.test for each in ast.walk(statement) if isinstance(each, ast.If)]
                inner_binds = binds | {name for part in header for name in names_bound(part)}
                inner_reads = reads | {name for part in header for name in names_read(part)}
                for inner in _blocks(statement):
                    yield from self._steps(inner, inner_binds, inner_reads)
            elif bound := self._bound_by(statement):
                yield Step(statement, bound, reads, binds)

    def _bound_by(self, statement: ast.stmt) -> set[str]:
        """The names whose values it makes or completes. "*" stands for a statement that every name needs."""
        if extends_path(statement) or getattr(statement, "module", "") == "__future__":
            return {"*"}
        if isinstance(statement, (*DEFINITIONS, *_ASSIGNMENTS)):
            return names_bound(statement) - {"__getattr__", "__all__"}  # `__call__` stands in for both
        if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)):
            return set()
        function = statement.value.func
        if _TORCH_SETTING.fullmatch(ast.unparse(function)):
            return {"torch"}
        if isinstance(function, ast.Attribute) and _COMPLETES.fullmatch(function.attr):
            return names_read(function.value) & self._assigned
        setter = self._functions.get(ast.unparse(function))
        return globals_set(setter) if setter else set()

    def definitions(self) -> set[str]:
        return {name for step in self._pending if isinstance(step.statement, DEFINITIONS) for name in step.binds}

    def _needs(self, step: Step) -> set[str]:
        """The names to define along with a step."""
        return step.reads

    def demand(self, names: Collection[str]) -> None:
        wanted = {*names, "*"}
        chosen: set[Step] = set()
        while more := [step for step in self._pending if step not in chosen and step.binds & wanted]:
            chosen.update(more)
            wanted.update(*map(self._needs, more))
        before = self._pending
        self._pending = [step for step in before if step not in chosen]
        sought = wanted - self._sought_before - vars(self._module).keys()
        self._sought_before |= sought
        if sought or chosen:
            chosen.update(self._repeated)
        if chosen:
            _sought.append(sought)
            try:
                kept = _pruned(self._tree.body, {step.statement for step in chosen})
                self._execute(ast.Module(kept, []), self._module)
            except BaseException:  # the next to ask meets the same error
                self._pending = before
                self._sought_before -= sought
                raise
            finally:
                _sought.pop()

    def __call__(self, name: str) -> Any:
        """As the module's `__getattr__`."""
        scope = vars(self._module)
        if name == "__all__":
            sought = _sought[-1] if _sought else set()
            self.demand(sought)
            return sorted(each for each in sought & scope.keys() if not each.startswith("_"))
        if not name.startswith("__") or any(name in step.binds for step in self._pending):
            self.demand([name])
        if name not in scope:
            raise AttributeError(f"module {self._module.__name__!r} has no attribute {name!r}")
        return scope[name]


def defer(tree: ast.Module, module: ModuleType, execute: Execute) -> None:
    """Runs nothing yet. `execute` is given each part of the tree that comes to be needed."""
    vars(module)["__getattr__"] = Deferred(tree, module, execute)


def demand(module: ModuleType, names: Collection[str]) -> None:
    """Defines these names, if the module's were deferred."""
    if names and isinstance(deferred := vars(module).get("__getattr__"), Deferred):
        deferred.demand(names)


def define_all(module: ModuleType) -> None:
    """Runs every import and definition, if the module's were deferred."""
    if isinstance(deferred := vars(module).get("__getattr__"), Deferred):
        deferred.demand(deferred.definitions())


def globals_set(function: ast.AST) -> set[str]:
    return {name for node in ast.walk(function) if isinstance(node, ast.Global) for name in node.names}


def _header(statement: ast.stmt) -> list[ast.AST]:
    """What a block's statement evaluates itself."""
    parts = [each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.expr | ast.withitem)]
    return [*parts, *(handler.type for handler in getattr(statement, "handlers", ()) if handler.type)]


def _blocks(statement: Any) -> list[list[ast.stmt]]:
    if is_main_guard(statement):
        return [statement.orelse]
    handlers = [handler.body for handler in getattr(statement, "handlers", ())]
    return [statement.body, *handlers, getattr(statement, "orelse", []), getattr(statement, "finalbody", [])]


def _walk(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The simple statements and definitions, in blocks too."""
    for statement in block:
        if isinstance(statement, _BLOCKS):
            for inner in _blocks(statement):
                yield from _walk(inner)
        else:
            yield statement


def _pruned(block: list[ast.stmt], chosen: set[ast.stmt]) -> list[ast.stmt]:
    """Copies of the chosen statements, inside the blocks that hold them."""
    kept = []
    for statement in block:
        if chosen.isdisjoint(_walk([statement])):
            continue
        new: Any = copy.copy(statement)  # a change inside a definition stays, which runs again only after an error
        if isinstance(statement, _BLOCKS):
            if isinstance(statement, ast.Try):
                new.handlers = [copy.copy(handler) for handler in statement.handlers]
            for owner in (new, *getattr(new, "handlers", ())):
                _prune_blocks(owner, chosen | _jumps(statement))
        kept.append(new)
    return kept


def _prune_blocks(owner: Any, chosen: set[ast.stmt]) -> None:
    for field in ("body", "orelse", "finalbody"):
        if getattr(owner, field, None):
            setattr(owner, field, _pruned(getattr(owner, field), chosen) or [ast.copy_location(ast.Pass(), owner)])


def _jumps(statement: ast.stmt) -> set[ast.stmt]:
    inside = _walk([statement]) if isinstance(statement, ast.For) else ()
    return {each for each in inside if isinstance(each, ast.Break | ast.Continue)}
