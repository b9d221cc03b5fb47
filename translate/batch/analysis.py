"""Sizes up a migration without running anything: what would translate, and what holds the rest back."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from translate.batch import reading, threads, tree
from translate.batch.imports import Imports
from translate.batch.reading import Reading
from translate.checking import ranking
from translate.compiler.convert import check_direction
from translate.compiler.ir.module import Kernel, Surroundings
from translate.core import paths, results, user_environment
from translate.core.diagnostics import Diagnostic, Location, refuse
from translate.core.languages import KERNEL_SOURCES, LANGUAGES, TARGETS, TRACED
from translate.core.options import settings_for
from translate.core.results import Json
from translate.source.output import is_translation

_DEFINITION = re.compile(r"\s*def (\w+)")
_DECORATORS = {"cutile": re.compile(r"\s*@(\w+\.)*kernel\b"), "triton": re.compile(r"\s*@(\w+\.)*jit\b")}
_TRITON_LAUNCH = re.compile(r"(\w+)\[.*\]\(")
_TILELANG_LAUNCH = re.compile(r"\s*with (\w+\.)*(Mixed)?Kernel\(")


def analyze(
    path: str | os.PathLike[str],
    *,
    source: str | None = None,
    target: str | None = None,
    examples: Sequence[str] = (),
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    jobs: int | None = None,
    progress: Callable[[str, str], None] | None = None,
) -> dict[str, Any]:
    """Returns what `translate analyze --json` prints, for a file or a folder.

    With no `source`, it is the language that most files use. For torch, it runs the examples on tensors with no values.
    """
    root = Path(path)
    found: list[Diagnostic] = []
    files: list[Json] = []
    result = results.outline(root) | {"status": "analyzed"}
    if source == TRACED or examples:
        target = target or _usual_target(TRACED)
        result |= {"direction": f"{TRACED}-to-{target}", "submodules": []}
        with results.collecting(found, root):
            if source not in (None, TRACED):
                raise refuse("T004", "analyze takes an --example for torch alone")
            paths.check_input(root)
            options = settings_for(root, source=TRACED, target=target, examples=examples).for_file(root)
            user_environment.select(options.python)
            result["submodules"] = ranking.submodules(root, options.examples)
        return results.concluded(result, found)
    with results.collecting(found, root):
        paths.check_input(root)
        if not (root.is_dir() or root.is_file()):
            raise refuse("T001", "there is no such file or folder", Location(str(root)))
        listing = tree.scan(root) if root.is_dir() else tree.Tree(root.resolve().parent, {root.resolve().name: ""})
        imports = Imports(listing)
        source = source or _commonest_language(imports, target)
        target = target or _usual_target(source)
        check_direction(source, target)
        settings = settings_for(root, source=source, target=target, include=include, exclude=exclude, jobs=jobs)
        user_environment.select(settings.options.python)
        wanted = [root]
        around = {root: Surroundings()}
        if root.is_dir():
            wanted = reading.candidates(imports, source, lambda file: settings.selects(file, listing.root))
            called = imports.called()
            around = {file: Surroundings(imports.roots, called=called.get(file, frozenset())) for file in wanted}
            found += listing.diagnostics
        count = settings.options.jobs or threads.default_jobs()
        readings = reading.read_all(around.items(), settings.options, count, keeps_code=False)
        for done, (file, each) in enumerate(readings, 1):
            shown = file if file == root else root / file.relative_to(root.resolve())
            if progress:
                progress("convert", f"{done}/{len(wanted)} {shown}")
            if each.has_changes:
                files.append(_file(shown, each, source))
    files.sort(key=lambda file: file["source"])
    # A blocker is a finding here, and no failure of the command.
    source = source or KERNEL_SOURCES[0]
    result = results.concluded(result | {"direction": f"{source}-to-{target or _usual_target(source)}"}, found)
    return result | {"totals": _totals(files), "blockers": _blockers(files, os.path.isdir(root)), "files": files}


def _usual_target(source: str) -> str:
    return next(iter(LANGUAGES[source].targets if source in LANGUAGES else ()), TARGETS[0])


def _commonest_language(imports: Imports, target: str | None) -> str:
    """A file counts for the first language that it uses. Translations count for none."""
    counted: set[Path] = set()
    counts = {}
    for language in KERNEL_SOURCES:
        files = reading.candidates(imports, language, lambda file: not is_translation(file.read_bytes(), r"\w+"))
        counts[language] = len(set(files) - counted) if language != target else -1
        counted.update(files)
    return max(counts, key=counts.__getitem__)


def _kernels_in_text(path: Path, source: str) -> list[Kernel]:
    """The kernels of a file that could not be read to its end, as far as single lines show them."""
    try:
        lines = path.read_text("utf-8", errors="replace").splitlines()
    except OSError:
        return []
    found: dict[int, str] = {}  # by line
    around: list[tuple[int, int, str]] = []  # the functions that may be open: indentation, line and name
    is_marked = False
    for number, line in enumerate(lines, 1):
        indent = len(line) - len(line.lstrip())
        if definition := _DEFINITION.match(line):
            around = [*(each for each in around if each[0] < indent), (indent, number, definition[1])]
            if is_marked:
                found[number] = definition[1]
            is_marked = False
        elif source in _DECORATORS and _DECORATORS[source].match(line):
            is_marked = True
        elif source == "tilelang" and _TILELANG_LAUNCH.match(line):
            owners = [(start, name) for depth, start, name in around if depth < indent]
            found.update(owners[-1:])
    if source == "triton":  # the other jitted functions are helpers
        launched = {name for line in lines for name in _TRITON_LAUNCH.findall(line)}
        found = {number: name for number, name in found.items() if name in launched}
    return [Kernel(name, Location(str(path), number)) for number, name in found.items()]


def _file(path: Path, found: Reading, source: str) -> Json:
    of_kernels = {problem for kernel in found.kernels for problem in kernel.problems}
    of_host = [problem for problem in found.problems if problem not in of_kernels]
    kernels = [
        {
            "name": each.name,
            "line": each.location.line,
            "translates": not (each.problems or of_host),
            "tile_level": all(problem.code != "T109" for problem in each.problems),
            "diagnostics": results.as_json([*each.problems, *of_host]),
        }
        for each in found.kernels or (_kernels_in_text(path, source) if found.problems else ())
    ]
    return {
        "source": str(path),
        "translates": not found.problems,
        "kernels": kernels,
        "diagnostics": results.as_json(found.problems),
    }


def _totals(files: list[Json]) -> Json:
    kernels = [kernel for file in files for kernel in file["kernels"]]
    return {
        "kernels": len(kernels),
        "kernels_that_translate": sum(kernel["translates"] for kernel in kernels),
        "kernels_not_tile_level": sum(not kernel["tile_level"] for kernel in kernels),
        "kernel_files": sum(bool(file["kernels"]) for file in files),
        "kernel_files_that_translate": sum(bool(file["kernels"]) and file["translates"] for file in files),
        "other_files": sum(not file["kernels"] for file in files),
    }


def _with_cause(diagnostics: list[Json], code: str, message: str) -> list[Json]:
    return [each for each in diagnostics if (each["code"], each["message"]) == (code, message)]


def _blockers(files: list[Json], is_folder: bool) -> list[Json]:
    """In a folder, a blocker holds back the kernels that have it. A lone file is written whole or not at all."""
    causes: dict[tuple[str, str], Json] = {}
    for file in files:
        for code, message in dict.fromkeys((each["code"], each["message"]) for each in file["diagnostics"]):
            sites = _with_cause(file["diagnostics"], code, message)
            if (code, message) not in causes:
                blank = {"kernels": 0, "kernels_held_back": 0, "files": 0, "places": []}
                causes[code, message] = {"code": code, "message": message, "advice": sites[0]["advice"], **blank}
            cause = causes[code, message]
            affected = sum(bool(_with_cause(each["diagnostics"], code, message)) for each in file["kernels"])
            cause["kernels"] += affected
            cause["kernels_held_back"] += affected if is_folder else len(file["kernels"])
            cause["files"] += 1
            cause["places"] += [f"{each['file']}:{each['line'] or 1}" for each in sites]
    return sorted(
        causes.values(), key=lambda each: (-each["kernels_held_back"], -each["kernels"], each["code"], each["message"])
    )
