"""Fits a folder's translated files together with those that stay in the source language.

Each step can refuse another file, which changes what the rest must keep, so the steps repeat until nothing changes.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from translate.batch import linking, reading
from translate.batch.imports import Imports
from translate.batch.layout import Layout
from translate.batch.linking import Linked
from translate.batch.member import Member, reason_for
from translate.compiler import convert
from translate.compiler.convert import dialect_of
from translate.compiler.ir.module import Kernel
from translate.core.diagnostics import Diagnostic, Location
from translate.core.options import Options
from translate.gate.same_code import Fingerprints
from translate.source.packages import package_of


def settle(members: list[Member], imports: Imports, options: Options, jobs: int) -> Linked:
    by_file = {member.file: member for member in members}
    layout = Layout(imports, [member.file for member in members if member.reading.kernels], options.target)
    while True:
        before = [(member.is_rewritten, member.around, bool(member.refusal)) for member in members]
        _read_again(members, _needs_of_the_rest(by_file, imports, options), options, jobs)
        if before != [(member.is_rewritten, member.around, bool(member.refusal)) for member in members]:
            continue
        files = {each.file: each.latest.lowered for each in members if each.is_rewritten and each.latest.lowered}
        some_kernels_stay = any(each.needs_toolkit and each.reading.kernels for each in members)
        bridge = options.source if some_kernels_stay else ""
        linked = linking.link(files, imports, layout, dialect_of(options.target, options.arch), bridge)
        if _is_what_was_checked(members, linked, imports):
            break
    for file, module in linked.modules.items():
        by_file[file].found += [each for each in convert.warnings_of(module) if each.code != "W401"]
    return linked


def _needs_of_the_rest(members: dict[Path, Member], imports: Imports, options: Options) -> dict[Path, set[str]]:
    """The names that must stay in the source language. A file whose kernel is one of them is held back."""
    kept: dict[Path, set[str]] = {}
    for user in (each for each in members.values() if each.needs_toolkit):
        if options.detach and user.is_selected:
            continue
        staying = _outermost_names(user.left_kernels) if user.is_partial else user.kernel_names
        values, functions = imports.needed_unchanged(user.file, staying)
        for file, name in sorted(values | functions):
            home = members.get(file)
            if not (home and home.is_rewritten):
                continue
            if user.is_partial and (home is user or name in _outermost_names(home.reading.kernels)):
                continue  # its front end has kept what it needs of its own, and its launches serve either language
            if home.needs_toolkit and name in _outermost_names(home.left_kernels):
                continue
            if name in home.kernel_names and _serves_source(home) and name not in home.around.called:
                continue
            if name not in home.kernel_names:
                if (file, name) in values:
                    kept.setdefault(file, set()).add(name)
            elif user.is_selected:
                where = next(kernel.location for kernel in home.reading.kernels if kernel.name == name)
                home.found.append(
                    Diagnostic("T108", f"{user.file.name} was refused, and launches `{name}` itself", where)
                )
            else:
                message = f"this file is not translated, and imports `{name}` from {file.name}, which is"
                user.found.append(Diagnostic("W401", message, Location(str(user.file)), "Translate both, or neither."))
    return kept


def _serves_source(member: Member) -> bool:
    """Whether its translated kernels are launched just as their sources were."""
    return bool(member.latest.lowered and member.latest.lowered.module.signatures)


def _outermost_names(kernels: Iterable[Kernel]) -> set[str]:
    """A program goes by its factory."""
    return {kernel.route[0] if kernel.route else kernel.name for kernel in kernels}


def _read_again(members: list[Member], kept: dict[Path, set[str]], options: Options, jobs: int) -> None:
    changed = {}
    for member in members:
        refusal = member.refusal if member.is_selected else None
        reason = reason_for(refusal) if refusal and options.detach else ""
        around = replace(member.around, kept=frozenset(kept.get(member.file, ())), detached=reason)
        if member.left:
            around = replace(around, detaches=options.detach)
        if around != member.around and (reason or member.is_rewritten):
            member.around, changed[member.file] = around, member
    for file, found in reading.read_all([(file, each.around) for file, each in changed.items()], options, jobs):
        changed[file].latest = found
        if not changed[file].around.detached:
            changed[file].found += found.problems


def _is_what_was_checked(members: list[Member], linked: Linked, imports: Imports) -> bool:
    """Refuses each file whose linked kernels differ from those of the draft that the gate passed."""

    def locate(importer: Path, module: str, dots: int) -> Path | None:
        roots = [importer.parents[dots - 1]] if dots else [package_of(importer)[0], *imports.roots, *importer.parents]
        stems = (root.joinpath(*module.split(".")) for root in roots)
        files = (file for stem in stems for file in (stem / "__init__.py", stem.parent / f"{stem.name}.py"))
        return next((file for file in files if file in real), None)

    def direct(file: Path, text: str) -> str:
        """With imports that name the toolkit itself, where the file takes it from another of the user's modules."""
        module = linked.modules.get(file)
        if not (module and module.signatures):
            return text
        paths = {name: path for name, path in module.imported.items() if path.partition(".")[0] == module.language}
        return text + "".join(f"\nimport {path} as {name}" for name, path in paths.items())

    own = (file for file in linked.texts if file in linked.modules or file in linked.support_files)
    real = {file: direct(file, linked.texts[file]) for file in own}
    written, is_same = Fingerprints(real, locate, linked.support_files), True
    for member in members:
        if (draft := member.checked.draft) and member.is_rewritten and not member.refusal:
            names = member.device_kernel_names
            checked = Fingerprints({member.file: direct(member.file, draft.text)}).of_kernels(member.file, names)
            if (names and not checked) or checked != written.of_kernels(member.file, names):
                message = "tile-translate has a bug: once linked, the kernels are not those that were checked"
                member.found.append(Diagnostic("E401", message, Location(str(member.file))))
                is_same = False
    return is_same
