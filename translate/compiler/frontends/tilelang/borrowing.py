"""Macros of other files that hold whole kernels. A launch is host code, so the file gets its own copy of each."""

import libcst as cst
from libcst.metadata import Assignment, GlobalScope, ImportAssignment

from translate.compiler.frontends.python.names import Definition, Resolver
from translate.compiler.frontends.python.source import SourceFile, descendants
from translate.compiler.frontends.tilelang import syntax
from translate.compiler.frontends.tilelang.values import toolkit_name
from translate.core.diagnostics import refuse


def with_borrowed_macros(resolver: Resolver) -> str | None:
    """The file's text, with those definitions in place of their imports. Its other lines keep their numbers."""
    source = resolver.main
    text, copies = source.text, list[str]()
    statements = (each for each in source.find(cst.ImportFrom) if isinstance(source.scope(each), GlobalScope))
    for statement in sorted(
        (cst.ensure_type(each, cst.ImportFrom) for each in statements), key=source.span, reverse=True
    ):
        aliases = () if isinstance(statement.names, cst.ImportStar) else statement.names
        borrowed = {alias: found for alias in aliases if (found := _launcher_behind(resolver, alias))}
        if not borrowed:
            continue
        module = "." * len(statement.relative) + (source.code(statement.module) if statement.module else "")
        names = [source.code(alias).strip().rstrip(",") for alias in aliases if alias not in borrowed]
        imports = []
        for definition in borrowed.values():
            needed, statements_needed = _needs(resolver, definition, statement)
            names += needed
            imports += statements_needed
            lines = definition.source.lines(definition.node)
            copies.append(definition.source.text[lines.start : lines.end])
        span = source.span(statement)
        line = "; ".join(
            dict.fromkeys([*imports, *([f"from {module} import {', '.join(dict.fromkeys(names))}"] * bool(names))])
        )
        text = text[: span.start] + (line or "pass") + "\n" * text.count("\n", span.start, span.end) + text[span.end :]
    if not copies:
        return None
    last = source.module.body[-1]
    is_script = isinstance(last, cst.If) and "__name__" in source.code(last.test)
    end = len(text) - (len(source.text) - source.lines_with_comments(last).start if is_script else 0)
    return (
        "\n\n\n".join(each.strip("\n") for each in (text[:end], *reversed(copies), text[end:]) if each.strip()) + "\n"
    )


def _launcher_behind(resolver: Resolver, alias: cst.ImportAlias) -> Definition | None:
    """The definition that an import names, if every launch in it is in a macro, and it has one."""
    source = resolver.main
    bindings = (each for each in source.scope(alias)[str(alias.evaluated_name)] if isinstance(each, Assignment))
    uses = [use.node for each in bindings for use in each.references if isinstance(use.node, cst.Name)]
    found = resolver.meaning(source, uses[0]) if uses and not alias.asname and _has_programs(resolver) else None
    if not isinstance(found, Definition) or "Kernel" not in found.source.code(found.node):
        return None
    launches = [each for each in descendants(found.node) if syntax.is_launch(resolver, found.source, each)]
    owners = [syntax.owner(found.source, each) for each in launches]
    is_whole = not any(name == "T.prim_func" for _, name in syntax.uses(resolver, found.source, found.node))
    return (
        found
        if owners and is_whole and all(each and syntax.is_macro(resolver, found.source, each) for each in owners)
        else None
    )


def _has_programs(resolver: Resolver) -> bool:
    return "prim_func" in resolver.main.text or "jit" in resolver.main.text


def _needs(resolver: Resolver, definition: Definition, at: cst.CSTNode) -> tuple[list[str], list[str]]:
    """The globals of its own module that it uses, and the statements that import the toolkit's names for it."""
    main, home = resolver.main, definition.source
    function = cst.ensure_type(definition.node, cst.FunctionDef)
    names, imports = [], []
    for name in sorted(_globals_in(home, function) - {function.name.value}):
        path = resolver.imported(home, name, home.scope(definition.node))
        if main.scope(at)[name]:
            if not path or path != resolver.imported(main, name, main.scope(at)):
                message = f"`{function.name.value}` launches a kernel, and its `{name}` is not this file's"
                raise refuse("T103", message, main.location(at))
        elif toolkit_name(path):
            imports.append(syntax.import_of(name, path))
        else:
            names.append(name)
    return names, imports


def _globals_in(source: SourceFile, function: cst.FunctionDef) -> set[str]:
    inside = set(descendants(function))
    return {
        each.name
        for each in source.scope(function).assignments
        if isinstance(each, Assignment | ImportAssignment) and any(use.node in inside for use in each.references)
    }
