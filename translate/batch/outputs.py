"""Lists all that belongs in the output folder: the translations under their headers, and copies of the rest."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from translate.batch import leftovers
from translate.batch.imports import parse
from translate.batch.linking import Linked
from translate.batch.member import Member
from translate.batch.mirror import Entry
from translate.batch.renaming import Renaming
from translate.batch.sibling import Sibling
from translate.batch.style import Style
from translate.batch.tree import Tree
from translate.checking import emitted_tests, judging
from translate.core.diagnostics import Diagnostic
from translate.core.languages import LANGUAGES
from translate.core.options import Options
from translate.source import output, winners
from translate.workers.statements import only_defines

_TESTS_FOLDER = "translated_tests"  # it is no package, so a library that imports all its modules passes it by
PARTIAL = "PARTIAL: these kernels were not translated"


class Outputs:
    def __init__(
        self,
        tree: Tree,
        members: list[Member],
        linked: Linked,
        options: Options,
        renaming: Renaming | Sibling | None,
        style: Style,
    ) -> None:
        self.tree = tree
        self._members = members
        self._linked = linked
        self._options = options
        self._renaming = renaming
        self.entries: dict[str, Entry] = {}
        self.made_from: dict[str, list[str]] = {}
        self.tests: dict[Path, str] = {}  # by each source
        self._style = style
        self.folders = [self._renamed(name) for name in tree.empty_folders]
        self.support = [self.name_for(file) for file in linked.support_files]
        translated = {member.file: member for member in members if member.file in linked.texts}
        for name, digest in tree.files.items():
            file = tree.root / name
            data = self._translation(translated[file]) if file in translated else None
            if renaming and renaming.may_change(name):
                data = renaming.content(name, file.read_bytes() if data is None else data)
            if data is not None and file in translated:
                data = style.formatted(name, data)
            mode = output.mode_of(file)
            self.entries[self._renamed(name)] = (
                Entry(file, digest, mode) if data is None else Entry.of_bytes(data, mode)
            )
            helpers = linked.modules[file].read_files if file in translated else ()
            self.made_from[self._renamed(name)] = [name, *sorted(os.path.relpath(each, tree.root) for each in helpers)]
        for name, end in tree.links.items():
            self.entries[self._renamed(name)] = Entry.of_link(
                os.path.relpath(self._renamed(end), Path(self._renamed(name)).parent)
            )
            self.made_from[self._renamed(name)] = [name]
        for file in sorted(linked.texts.keys() - translated.keys()):
            text = output.with_header(self._with_winners(file), [output.OWN_FILE], "\n")
            self.entries[self.name_for(file)] = Entry.of_bytes(style.formatted(self.name_for(file), text.encode()))

    def add_tests(self, roots: Iterable[Path]) -> list[Diagnostic]:
        """A pytest file for each file whose kernels were translated. The source imports from `roots`."""
        found, top = [], self.tree.root
        inside = [root for root in roots if root.is_relative_to(top)]
        for member in sorted(self._members, key=lambda member: member.file):
            if member.refusal or not (kernels := member.verdict.get("tests")):
                continue
            tested = self.name_for(member.file)
            stem = re.sub(r"\W", "_", tested.removesuffix(".py"))
            while (name := f"{_TESTS_FOLDER}/test_{stem}.py") in self.entries:
                stem += "_"
            data = emitted_tests.file_for(kernels, top / name, top / tested, inside, self._options)
            self.entries[name] = Entry.of_bytes(self._style.formatted(name, data))
            self.tests[member.file] = name
            found += emitted_tests.warnings_for(kernels, member.file)
        return found

    def _with_winners(self, support: Path) -> str:
        """A support module's text, with what the gate's timed runs found for the files that use it."""
        folder = Path(self.name_for(support)).parent
        tables = []
        for member in self._members:
            if self._linked.support_of.get(member.file) == support:
                path = Path(self.name_for(member.file))
                path = path.relative_to(folder) if path.is_relative_to(folder) else path
                tables.append(winners.of_file(member.verdict.get("winners"), path.as_posix()))
        return winners.with_winners(self._linked.texts[support], winners.merged(*tables))

    def _renamed(self, name: str) -> str:
        return self._renaming.path(name) if self._renaming else name

    def name_for(self, file: Path) -> str:
        return self._renamed(file.relative_to(self.tree.root).as_posix())

    def _translation(self, member: Member) -> bytes:
        module = self._linked.modules[member.file]
        notes = member.verdict.get("summary") or [
            "No kernels here. Any helpers were checked with their callers.",
            judging.NOT_RUN,
        ]
        if member.is_partial:
            notes = [*notes, *self._what_is_left(member)]
        elif member.is_detached:
            notes = [
                "REFUSED: its kernels were not translated, and raise an error when launched.",
                judging.NOT_RUN,
            ]
        if not only_defines(parse(member.file)):  # the import check may run the rest
            notes = [note.replace(judging.NOT_RUN, judging.NOT_CHECKED) for note in notes]
        header = [judging.origin_line(member.file, self._options.source), *notes]
        return output.with_header(self._linked.texts[member.file], header, module.newline).encode(module.encoding)

    def _what_is_left(self, member: Member) -> list[str]:
        title = LANGUAGES[self._options.source].title
        fate = "raise an error when launched" if member.is_detached else f"still run on {title}"
        lines = [f"{PARTIAL}, and {fate}:"]
        for kernel in member.left_kernels:
            lines.append(f"  {'.'.join(kernel.route) or kernel.name} ({member.left[kernel.location.line]['code']})")
        return lines

    def leftovers(self, destination: Path, project_file: Path | None) -> Iterator[Diagnostic]:
        language = self._options.source
        if LANGUAGES[language].may_stay:
            return
        stay = {self.name_for(member.file) for member in self._members if member.needs_toolkit} | {*self.support}
        for name, entry in self.entries.items():
            if leftovers.is_searched(name) and name not in stay and not isinstance(entry.content, str):
                data = entry.content.read_bytes() if isinstance(entry.content, Path) else entry.content
                if not output.is_own_file(data):
                    yield from leftovers.leftovers(name, str(destination / name), data, language)
        if project_file and not self.tree.name_of(project_file):
            yield from leftovers.leftovers(project_file.name, str(project_file), project_file.read_bytes(), language)

    def diff(self, folder: Path, destination: Path) -> str:
        parts = []
        for name, entry in sorted(self.entries.items()):
            if not isinstance(entry.content, bytes):  # a copy or a link
                continue
            source = next(iter(self.made_from.get(name, ())), None)
            before = (self.tree.root / source).read_bytes() if source else b""
            if entry.content != before:
                texts = before.decode(errors="replace"), entry.content.decode(errors="replace")
                old_name = str(folder / source) if source else "/dev/null"
                parts.append(output.diff(*texts, old_name, str(destination / name)))
        return "".join(parts)
