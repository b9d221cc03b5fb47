"""Prints a folder's lowered files, so that they share their helpers and their support code.

A helper that other files call is translated in the file that defines it. If that file stays as it was, is all
host code, or could not be imported without a cycle, the helper goes to the support module. One that is handed its
caller's own function stays with that.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path

from translate.batch.imports import Imports
from translate.batch.layout import Layout
from translate.compiler import convert
from translate.compiler.backends.host.splice import Backend, splice
from translate.compiler.convert import Lowered
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk
from translate.compiler.ir.module import Links, Module, Site, Span
from translate.compiler.passes.function_names import relink, text_of
from translate.core.resources import render


@dataclass
class _Variant:
    function: ir.Function  # it and its callees have names that are unique in the folder
    users: list[Path] = field(default_factory=list)
    host: Path | None = None  # the one file that defines it, if it is shared

    @property
    def callees(self) -> list[str]:
        return [reference.name for reference in walk.find(self.function.body, ir.FunctionRef)]


@dataclass
class Linked:
    texts: dict[Path, str] = field(default_factory=dict)
    modules: dict[Path, Module] = field(default_factory=dict)  # of the user's files
    support_files: list[Path] = field(default_factory=list)
    support_of: dict[Path, Path] = field(default_factory=dict)  # for each of the user's files


def link(files: dict[Path, Lowered], imports: Imports, layout: Layout, target: str, bridge: str) -> Linked:
    """`bridge` is the source language, if some kernels stay in it."""
    result, groups = Linked(), dict[Path, dict[Path, Lowered]]()
    for file, lowered in files.items():
        groups.setdefault(layout.support_for(file), {})[file] = lowered
    for support, members in groups.items():
        _Group(support, members, imports, layout, target).print(bridge, result)
    return result


class _Group:
    """The files that share one support module."""

    def __init__(
        self, support: Path, files: dict[Path, Lowered], imports: Imports, layout: Layout, target: str
    ) -> None:
        self.support, self.files, self.imports, self.layout, self.target = support, files, imports, layout, target
        self.variants = self._merge()
        self._choose_hosts()

    def _merge(self) -> dict[str, _Variant]:
        """Functions that came out alike in several files become one. Callees come before their callers."""
        known: dict[object, _Variant] = {}
        for file, lowered in self.files.items():
            names: dict[str, str] = {}
            for function in lowered.program.functions:
                unique = f"{function.name.partition('#')[0]}#{len(known)}"
                renamed = replace(function, name=unique, body=relink(function.body, names))
                key = function.origin, Path(function.location.file).resolve(), text_of(renamed)
                variant = known.setdefault(key, _Variant(renamed))
                variant.users.append(file)
                names[function.name] = variant.function.name
        return {variant.function.name: variant for variant in known.values()}

    def _choose_hosts(self) -> None:
        calls = (call for each in self.variants.values() for call in walk.find(each.function.body, ir.Call))
        handed_over = {self.variants[target.name].function.origin for call in calls for target in call.targets}
        for variant in self.variants.values():
            home = Path(variant.function.location.file).resolve()
            hosts = [self.variants[name].host for name in variant.callees]
            if set(variant.users) == {home} or variant.function.origin in handed_over or None in hosts:
                continue
            needs = [(user, home) for user in variant.users] + [(home, host) for host in hosts if host]
            has_device_code = home in self.files and (
                self.files[home].module.kernels or self.files[home].module.untranslated
            )
            has_place = has_device_code and variant.function.origin not in self.files[home].module.signatures
            variant.host = home if has_place and all(self._can_import(*pair) for pair in needs) else self.support
        for variant in reversed(self.variants.values()):  # the support module imports none of the user's
            if variant.host == self.support:
                for name in variant.callees:
                    self.variants[name].host = self.support

    def _can_import(self, importer: Path, module: Path) -> bool:
        if module in (importer, self.support):
            return True
        is_one_way = module in self.imports.closure(importer) and importer not in self.imports.closure(module)
        return is_one_way and self.layout.spell(importer, module) is not None

    def _program_of(self, file: Path) -> ir.Program:
        needed = {name for name, each in self.variants.items() if file in each.users or each.host == file}
        for name in reversed(self.variants):
            if name in needed:
                needed.update(self.variants[name].callees)
        return ir.Program(tuple(each.function for name, each in self.variants.items() if name in needed))

    def _with_guests(self, file: Path, module: Module) -> Module:
        """Gives a place to each helper that only other files call: its source's, or else the end of the file."""
        origins = dict.fromkeys(each.function.origin for each in self.variants.values() if each.host == file)
        sites, unused = list(module.sites), {each.origin: each for each in module.untranslated}
        for origin in [origin for origin in origins if all(site.origin != origin for site in sites)]:
            end, old = Span(len(module.text), len(module.text)), unused.pop(origin, None)
            sites.append(Site(origin, old.span, old.indent) if old else Site(origin, end, beside=True))
        return replace(module, sites=sites, untranslated=list(unused.values()))

    def print(self, bridge: str, result: Linked) -> None:
        preamble = '"""What the translated kernels share: their launcher, and the helpers that the toolkit lacks."""\n'
        language = next(iter(self.files.values())).module.language
        shared = Module(preamble, "utf-8", "\n", "    ", ir.Program(()), language, code_start=len(preamble))
        modules = {file: self._with_guests(file, each.module) for file, each in self.files.items()}
        modules[self.support] = self._with_guests(self.support, shared)
        named = {file: convert.name(module, self._program_of(file)) for file, module in modules.items()}
        support_module, support_program = modules[self.support], named[self.support][0]
        support_links = Links(bridge=bridge)
        provider: Backend = convert.backend_for(self.target, support_module, support_program, support_links)
        for file in self.files:
            program, names = named[file]
            borrowed = {
                names[name]: (str(self.layout.spell(file, host)), named[host][1][name])
                for name in names
                if (host := self.variants[name].host) and host != file
            }
            links = Links(str(self.layout.spell(file, self.support)), provider.provide, borrowed)
            backend = convert.backend_for(self.target, modules[file], program, links)
            result.texts[file], result.modules[file] = splice(modules[file], program, backend, links), modules[file]
        if provider.support() or support_program.functions:
            result.texts[self.support] = (
                splice(support_module, support_program, provider, support_links).rstrip() + "\n"
            )
            result.support_files.append(self.support)
            result.support_of |= dict.fromkeys(self.files, self.support)
            for post in {post for file in self.files for post in self.layout.signposts_for(file)}:
                depth = len(post.parents) - len(self.support.parents)
                result.texts[post] = render("signpost.py.jinja", depth=depth)
