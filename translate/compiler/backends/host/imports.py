"""Adds imports where an import sorter would put them."""

import sys
from collections.abc import Iterator, Mapping

from translate.compiler.ir.module import Import, Module, Span

Wanted = Mapping[str, tuple[str, str]]  # for each name: the module that it comes out of, if any, and its own name


def _statements(wanted: Wanted, indent: str) -> Iterator[tuple[str, Import]]:
    """The statements that bind the names, each with what sorts it."""
    members: dict[str, list[str]] = {}
    for name, (package, original) in wanted.items():
        text = original if original == name else f"{original} as {name}"
        if package:
            members.setdefault(package, []).append(text)
        else:
            yield f"import {text}", Import(Span(0, 0), original, plain=True)
    for package, names in members.items():
        line = f"from {package} import {', '.join(sorted(names))}"
        broken = f"from {package} import (\n" + "".join(f"{indent}{name},\n" for name in sorted(names)) + ")"
        yield line if len(line) <= 120 else broken, Import(Span(0, 0), package, plain=False)


def _section(module: str) -> int:
    """An import's section: `__future__`, the standard library, other packages, and then relative imports."""
    top = module.split(".")[0]
    if top == "__future__":
        return 0
    if top in sys.stdlib_module_names:
        return 1
    return 2 if top else 3


def _order(entry: Import) -> tuple[int, bool, str]:
    return _section(entry.module), not entry.plain, entry.module.lower()


def insertions(module: Module, wanted: Wanted) -> list[tuple[int, str]]:
    """Offsets in the file, each with the lines to insert there."""
    new = sorted(_statements(wanted, module.indent), key=lambda pair: _order(pair[1]))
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
            result.append((later[0].span.start, f"{text}\n\n" if is_last else f"{text}\n"))
        else:
            result.append((module.code_start, f"\n{text}\n" if is_first else f"{text}\n"))
    return result


def _first_run(imports: list[Import], section: int) -> list[Import]:
    """The section's first imports, up to a blank line or a comment."""
    run: list[Import] = []
    for entry in (entry for entry in imports if _section(entry.module) == section):
        if run and run[-1].span.end != entry.span.start:
            break
        run.append(entry)
    return run
