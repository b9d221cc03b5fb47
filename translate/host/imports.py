"""Adds imports where an import sorter would put them."""

import sys

from translate.ir.module import Import, Module, Span


def statement_for(name: str, path: str) -> tuple[str, Import]:
    """The statement that binds `name` to `path`, and what sorts it."""
    package, _, last = path.rpartition(".")
    if package and last == name:
        return f"from {package} import {name}", Import(Span(0, 0), package, plain=False)
    if package and last[0].isupper():
        return f"from {package} import {last} as {name}", Import(Span(0, 0), package, plain=False)
    return f"import {path}" + (f" as {name}" if name != path else ""), Import(Span(0, 0), path, plain=True)


def _section(module: str) -> int:
    top = module.split(".")[0]
    return 0 if top == "__future__" else 1 if top in sys.stdlib_module_names else 2 if top else 3


def _order(entry: Import) -> tuple[int, bool, str]:
    return _section(entry.module), not entry.plain, entry.module.lower()


def insertions(module: Module, wanted: dict[str, str]) -> list[tuple[int, str]]:
    """Offsets in the file, each with the lines to insert there."""
    new = sorted((statement_for(name, path) for name, path in wanted.items()), key=lambda pair: _order(pair[1]))
    result = []
    for position, (text, entry) in enumerate(new):
        section = _section(entry.module)
        group = _first_run(module.leading_imports, section)
        if group:
            earlier = [old for old in group if _order(old) <= _order(entry)]
            result.append((earlier[-1].span.end if earlier else group[0].span.start, text + "\n"))
            continue
        # A section of its own, set off by a blank line.
        later = [old for old in module.leading_imports if _section(old.module) > section]
        is_first = position == 0 or _section(new[position - 1][1].module) != section
        is_last = position + 1 == len(new) or _section(new[position + 1][1].module) != section
        if later:
            result.append((later[0].span.start, text + "\n" + "\n" * is_last))
        else:
            result.append((module.code_start, "\n" * is_first + text + "\n"))
    return result


def _first_run(imports: list[Import], section: int) -> list[Import]:
    """The section's first imports, up to a blank line or a comment."""
    run: list[Import] = []
    for entry in (entry for entry in imports if _section(entry.module) == section):
        if run and run[-1].span.end != entry.span.start:
            break
        run.append(entry)
    return run
