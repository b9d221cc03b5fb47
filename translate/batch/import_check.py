"""The last check of a migration: the output imports with the source toolkit blocked, in a worker's sandbox."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from translate.batch.imports import Imports, parse
from translate.core.diagnostics import Diagnostic, Location
from translate.core.failure import Failure
from translate.core.languages import LANGUAGES
from translate.core.options import Options
from translate.gate import in_worker
from translate.gate.environment import DEFAULT_ARCH
from translate.gate.importing import Problem
from translate.source.packages import package_of
from translate.workers import remote
from translate.workers.worker import Worker


class _Importer:
    """Imports from one of the two trees, and starts afresh after a module that crashes or hangs."""

    def __init__(self, folder: Path, imports: Imports, options: Options, blocked: str, package: str = "") -> None:
        """`package` is the folder's dotted name, where that is not its source's."""
        self._source, self._folder, self._timeout = imports.tree.root, folder, options.timeout
        self._above, self._package = package_of(self._source / "_")
        self._package = package.split(".") if package and self._package else self._package
        inside = [
            folder / root.relative_to(self._source) for root in imports.roots if root.is_relative_to(self._source)
        ]
        roots = [*inside, self._above] if self._package else inside
        self._setting = folder, roots, ".".join(self._package), blocked, options.arch or DEFAULT_ARCH
        self._cleanup = contextlib.ExitStack()
        self._importer: in_worker.Importer | None = None

    def problem_with(self, name: str, source_name: str) -> Problem | None:
        depth = len(package_of(self._source / source_name)[1])
        parts = [*self._package, *name.removesuffix(".py").split("/")][-depth - 1 :]
        module = ".".join(parts).removesuffix(".__init__") if depth else ""
        try:
            self._importer = self._importer or self._start()
            return self._importer.problem_with(module, self._folder / name)
        except Failure as failure:
            self.close()
            return failure.message, str(self._folder / name), 0

    def _start(self) -> "in_worker.Importer":
        worker = self._cleanup.enter_context(contextlib.closing(Worker(self._timeout, "translate.gate.importing")))
        return remote.create(worker, in_worker.Importer, *self._setting).result()

    def close(self) -> None:
        self._cleanup.close()
        self._importer = None


def failing_sources(rewritten: dict[str, str], imports: Imports, options: Options) -> set[str]:
    """Those that do not import as they are."""
    with contextlib.closing(_Importer(imports.tree.root, imports, options, "")) as importer:
        names = (rewritten[name] for name in _worth_importing(rewritten, imports.tree.root))
        return {name for name in names if importer.problem_with(name, name)}


def failed_imports(
    rewritten: dict[str, str],
    destination: Path,
    imports: Imports,
    options: Options,
    failing: set[str] | None = None,
    package: str = "",
) -> list[Diagnostic]:
    """`rewritten` gives each output's source. Each is imported by name, since a package may hide a failure.

    Where the sources are gone, `failing` has what `failing_sources` found beforehand.
    """
    language = LANGUAGES[options.source]
    module = "" if options.source == options.target or language.may_stay else language.module
    found: dict[Problem, Diagnostic] = {}
    ours = _Importer(destination, imports, options, module, package)
    theirs = _Importer(imports.tree.root, imports, options, "")
    try:
        for name in _worth_importing(rewritten, imports.tree.root):
            if not (problem := ours.problem_with(name, rewritten[name])) or problem in found:
                continue
            message, file, line = problem
            where = Location(file, line, 1)
            source = rewritten[name]
            source_fails = theirs.problem_with(source, source) if failing is None else source in failing
            if source_fails and not (module and module in message):
                found[problem] = Diagnostic(
                    "W410", f"{name} does not import here, nor does its source: {message}", where
                )
            else:
                blocked = f" with {module} blocked" if module else ""
                found[problem] = Diagnostic("G208", f"{name} does not import{blocked}: {message}", where)
    finally:
        ours.close()
        theirs.close()
    return list(found.values())


def _worth_importing(rewritten: dict[str, str], root: Path) -> Iterable[str]:
    """Importing a test or a script would run it, or need its runner. A loose file counts if it only defines things."""
    for name, source in sorted(rewritten.items()):
        stem = Path(name).stem
        if stem.startswith("test_") or stem.endswith("_test") or stem in ("conftest", "setup", "__main__"):
            continue
        kinds = {type(node).__name__ for node in parse(root / source).body[1:]}
        if package_of(root / source)[1] or not kinds & {"Expr", "For", "While", "With"}:
            yield name
