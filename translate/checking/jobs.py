"""Makes the gate's job for any two files, whose examples call a host function."""

import ast
from pathlib import Path
from typing import Any

from translate.checking import judging
from translate.core import user_environment
from translate.core.diagnostics import refuse
from translate.core.facts import KernelFacts
from translate.core.options import Options, settings_for
from translate.gate.job import Job
from translate.source import scanning
from translate.source.emitted import support_in
from translate.source.python_files import lines_of
from translate.workers.loading import Subject


def options_for(file: scanning.File, target: str, **given: Any) -> Options:
    """The settings of `pyproject.toml` apply, as they do to a translation."""
    # Any file is called as a torch source is, so it takes the same options.
    settings = settings_for(file.path, source="torch", target="triton" if target == "torch" else target, **given)
    user_environment.select(settings.options.python)
    return settings.for_file(file.path)


def entry_of(file: scanning.File, options: Options) -> str:
    """The host function or module that the examples call."""
    nodes = (node for example in options.examples for node in ast.walk(ast.parse(example)))
    called = [node.func.id for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)]
    bound = {
        *file.definitions,
        *(n.id for n in ast.walk(file.tree) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store),
    }
    name = options.entry.partition("=")[0] or next((each for each in called if each in bound), "Model")
    if options.entry and name not in bound:
        raise refuse("T004", f"--entry {name}: this file defines no such function or class", file.at(0))
    if name not in bound or not (options.examples or "get_inputs" in bound):
        advice = f"Add a call with your shapes, such as --example '{_likely_example(file)}'."
        raise refuse("T112", "no example calls a function or a module of this file", file.at(0), advice)
    return name


def _likely_example(file: scanning.File) -> str:
    """A call of the file's last host function."""
    kernels = {each.name for each in scanning.kernels(file.tree)}
    hosts = [each for each in file.tree.body if isinstance(each, ast.FunctionDef) and each.name not in kernels]
    if not hosts:
        return "my_function(f16[512, 512])"
    return f"{hosts[-1].name}({', '.join('f16[512, 512]' for _ in hosts[-1].args.args)})"


def job_for(
    source: scanning.File, candidate: scanning.File, options: Options, home: Path | None = None, **extra: Any
) -> Job:
    """`home` is the file in whose package the candidate is loaded, if that is not its own."""
    entry, lines = entry_of(source, options), lines_of(candidate.text)
    names = {*candidate.definitions, *scanning.names_in(candidate.tree)}
    names |= {each.asname or each.name for each in ast.walk(candidate.tree) if isinstance(each, ast.alias)}
    # KernelBench calls the port of `Model` `ModelNew`.
    renamed = options.entry.partition("=")[2] or (f"{entry}New" if f"{entry}New" in names and not home else entry)
    if renamed not in names:
        advice = f"Name its counterpart with --entry {entry}=NAME."
        raise refuse("T004", f"the candidate has no `{renamed}`", candidate.at(0), advice)
    line = next((each.lineno for each in source.tree.body if getattr(each, "name", "") == entry), 0)
    return Job(
        Subject(source.language, source.path.resolve(), source.path, (entry,)),
        Subject(candidate.language, candidate.path.resolve(), home or candidate.path, (renamed,)),
        [KernelFacts(entry, source.at(line), [])],
        lines_of(source.text),
        lines,
        str(candidate.path),
        support_in(lines),
        **judging.job_options(options) | extra,
    )
