"""Runs a user's files where some of what they import is not installed, or where any statement may fail."""

import ast
import builtins
import re
import socket
import subprocess
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from translate.core.failure import describe
from translate.workers.statements import only_defines

_LOOP_STEPS = 300  # statements that one run of a loop may take, with all that it calls
_TEMPLATE = "try:\n    pass\nexcept {errors}:\n    {names} = __absent__\n"
# A folder that could not be removed still exists, and a program says only that it failed.
_DENIAL_TYPES = (PermissionError, FileExistsError, socket.gaierror, subprocess.CalledProcessError)
_DENIAL_WORDS = re.compile(
    r"permission denied|not permitted|cross-device link|"  # from the C library
    r"cannot be opened|Parent directory .* does not exist|"  # torch
    r"unable to open|readonly database",  # SQLite
    re.IGNORECASE,
)
DENIALS: dict[str, str] = {}  # for each file, the first statement that the sandbox stopped, with its error
MISSING: list[str] = []  # the imports that `note_missing_imports` passed over, each with its error


class Absent:
    """Stands for a value that could not be had. Its members and calls are absent too, and all else fails."""

    def __getattr__(self, name: str) -> "Absent":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        is_decorator = len(args) == 1 and not kwargs and isinstance(args[0], types.FunctionType)
        return args[0] if is_decorator else self

    def __or__(self, other: Any) -> "Absent":
        """In an annotation."""
        return self

    __ror__ = __or__

    def __mro_entries__(self, bases: Any) -> tuple[type, ...]:
        """A class that extends it has only its own members."""
        return ()

    def __enter__(self) -> "Absent":
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "<a value that needs a missing library, or that the sandbox denied>"


class OutOfSteps(BaseException):
    """Passes through every handler of the user's."""


class Steps:
    """Counts statements, so that the same file always gets as far."""

    def __init__(self) -> None:
        self.taken, self.limit = 0, 0

    def take(self) -> None:
        self.taken += 1
        if self.taken > self.limit:
            raise OutOfSteps

    def loop(self, items: Iterable[Any]) -> Iterator[Any]:
        end = self.taken + _LOOP_STEPS
        for item in items:
            yield item
            if self.taken > end:
                return


STEPS = Steps()


def guarded(statement: ast.stmt, errors: str = "Exception") -> ast.stmt:
    """The statement, leaving what it binds absent if it raises one of these."""
    targets: list[Any] = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
    stored = (node for target in filter(None, targets) for node in ast.walk(target) if isinstance(node, ast.Name))
    names = [node.id for node in stored if isinstance(node.ctx, ast.Store)]
    if isinstance(statement, ast.Import | ast.ImportFrom):
        names = [(each.asname or each.name).split(".")[0] for each in statement.names if each.name != "*"]
    guard: Any = ast.parse(_TEMPLATE.format(errors=errors, names=" = ".join(names) or "__nothing__")).body[0]
    for node in ast.walk(guard):
        ast.copy_location(node, statement)
    guard.body = [statement]
    return guard


def optional(decorator: ast.expr) -> ast.expr:
    """The decorator, which is left out if it fails."""
    call: Any = ast.parse("__optional__(lambda: None)", mode="eval").body
    call.args[0].body = decorator
    return _located(call, decorator)


def _optional(make: Callable[[], Callable[[Any], Any]]) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        try:
            decorated = make()(function)
        except Exception:
            return function
        return function if isinstance(decorated, Absent) else decorated

    return decorate


def tolerate_imports(tree: ast.Module) -> None:
    """A name that cannot be imported is absent, so only code that uses it fails."""
    tree.body = [guarded(each, "ImportError") if _is_import(each) else each for each in tree.body]


def note_missing_imports(tree: ast.Module) -> None:
    """As `tolerate_imports`, and a later failure names the import."""
    tree.body = [guarded(each, "__missing__()") if _is_import(each) else each for each in tree.body]


def _missing() -> tuple[type[BaseException], ...]:
    """For an `except` clause: what catches the current error, if a library is not installed."""
    error = sys.exception()
    assert error and error.__traceback__
    if not isinstance(error, ModuleNotFoundError):
        return ()
    file = Path(error.__traceback__.tb_frame.f_code.co_filename)
    MISSING.append(f"{file.name}:{error.__traceback__.tb_lineno} ({describe(error)[:200]})")
    return (ModuleNotFoundError,)


def _is_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom) and getattr(statement, "module", "") != "__future__"


def tolerate_all(node: Any, is_spared: Callable[[ast.FunctionDef], bool]) -> None:
    """What a failing statement would have bound is absent, and the next one runs. Long loops are cut short."""
    if isinstance(node, ast.FunctionDef) and is_spared(node):
        return
    if isinstance(node, ast.For):
        node.iter = _located(ast.Call(ast.parse("__steps__.loop", mode="eval").body, [node.iter], []), node.iter)
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            tolerate_all(child, is_spared)
    for field in ("body", "orelse", "finalbody"):
        if not isinstance(node, ast.ClassDef) and not (field == "body" and isinstance(node, ast.Try)):
            block = getattr(node, field, [])
            block[:] = [each if getattr(each, "module", "") == "__future__" else _counted(each) for each in block]


def _counted(statement: ast.stmt) -> ast.stmt:
    guard: Any = guarded(statement)
    guard.body.insert(0, _located(ast.parse("__steps__.take()").body[0], statement))
    return guard


def _located(new: Any, old: ast.AST) -> Any:
    """Gives the new nodes the place of `old`. Those of `old` that `new` contains keep theirs."""
    old_nodes = set(ast.walk(old))
    for node in (each for each in ast.walk(new) if each not in old_nodes):
        ast.copy_location(node, old)
    return new


def tolerate_denials(block: list[ast.stmt]) -> list[ast.stmt]:
    """A top-level statement that the sandbox stops is passed over, and what it would have bound is absent."""
    for statement in block:
        if isinstance(statement, ast.If | ast.For | ast.With):
            statement.body = tolerate_denials(statement.body)
        if isinstance(statement, ast.If):
            statement.orelse = tolerate_denials(statement.orelse)
    return [each if only_defines(each) else guarded(each, "__denial__()") for each in block]


def _denial() -> tuple[type[BaseException], ...]:
    """For an `except` clause: what catches the current error, if the sandbox caused it."""
    error = sys.exception()
    assert error and error.__traceback__
    file = error.__traceback__.tb_frame.f_code.co_filename
    # It may miss a file that an earlier statement would have made, or a value that is absent.
    is_consequence = file in DENIALS and (isinstance(error, FileNotFoundError) or "Absent" in str(error))
    if not (is_consequence or any(map(_is_denial, _causes(error)))):
        return ()
    DENIALS.setdefault(file, f"{Path(file).name}:{error.__traceback__.tb_lineno} ({describe(error)[:200]})")
    return (Exception,)


def _causes(error: BaseException) -> list[BaseException]:
    """The error, and those that led to it."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return chain


def _is_denial(error: BaseException) -> bool:
    return isinstance(error, _DENIAL_TYPES) or bool(_DENIAL_WORDS.search(str(error)))


def install() -> None:
    """Defines the names that changed code uses."""
    vars(builtins).update(__absent__=Absent(), __steps__=STEPS, __denial__=_denial, __missing__=_missing)
    vars(builtins).update(__optional__=_optional)
