"""Finds where a file names its source toolkit, whichever that is."""

from collections.abc import Callable, Collection, Iterator

import libcst as cst

from translate.compiler.frontends.python.names import Resolver, absolute_module, imports_of
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.ir.module import Reference

_IMPORT_PROBES = ("find_spec", "import_module", "importorskip", "__import__")
ToolkitName = Callable[[str], str | None]  # of a dotted path; None outside the toolkit


def is_read(source: SourceFile, name: cst.Name) -> bool:
    """Whether a name is used as a variable here, and not as an attribute, a keyword or something being bound."""
    parent = source.parents[name]
    if any(getattr(parent, field, None) is name for field in ("attr", "keyword", "name")):
        return False
    return not isinstance(parent, cst.AssignTarget) and not any(
        isinstance(ancestor, cst.Import | cst.ImportFrom) for ancestor in source.ancestors(name)
    )


def import_probes(source: SourceFile, toolkit_name: ToolkitName) -> Iterator[Reference]:
    for node in source.find(cst.Call):
        call = cst.ensure_type(node, cst.Call)
        name = call.func.attr if isinstance(call.func, cst.Attribute) else call.func
        text = call.args[0].value if call.args else None
        is_probe = isinstance(name, cst.Name) and name.value in _IMPORT_PROBES and isinstance(text, cst.SimpleString)
        if is_probe and text and toolkit_name(str(getattr(text, "evaluated_value", ""))) is not None:
            yield Reference(source.span(text), "module_name", source.location(text))


def imports(
    resolver: Resolver, toolkit_name: ToolkitName, unneeded: set[str], stay: Collection[str]
) -> Iterator[tuple[cst.CSTNode, str]]:
    """Each statement that imports the toolkit or an unneeded name, with the import of whatever else it brings in."""
    source = resolver.main
    for node in source.find(cst.Import, cst.ImportFrom):
        assert isinstance(node, cst.Import | cst.ImportFrom)
        if isinstance(node.names, cst.ImportStar):
            if toolkit_name(absolute_module(source, cst.ensure_type(node, cst.ImportFrom))) is not None and not stay:
                yield node, ""
            continue
        kept = []
        for alias, (name, path) in zip(node.names, imports_of(source, node), strict=True):
            origin = alias.evaluated_name if isinstance(node, cst.Import) else resolver.origin(path)
            is_kept = name not in unneeded if toolkit_name(origin) is None else name in stay
            if is_kept:
                kept.append(alias)
        if len(kept) < len(node.names):
            plain = [alias.with_changes(comma=cst.MaybeSentinel.DEFAULT) for alias in kept]
            yield node, source.code(node.with_changes(names=plain)).rstrip("; ") if kept else ""
