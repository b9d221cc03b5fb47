"""A whole folder, from its path to a mirror of it in the target language, or to its own files replaced."""

import contextlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from translate.batch import (
    cluster,
    import_check,
    in_place,
    mirror,
    reading,
    report,
    staleness,
    threads,
    tree,
    verdicts,
    work_tree,
)
from translate.batch.imports import Imports
from translate.batch.member import Member
from translate.batch.outputs import PARTIAL, Outputs
from translate.batch.renaming import Renaming
from translate.batch.resolving import settle
from translate.batch.sibling import Sibling, folder_beside
from translate.batch.state import State
from translate.batch.style import Style
from translate.batch.tasks import Machines, ThisMachine
from translate.compiler.convert import check_direction
from translate.compiler.ir.module import Surroundings
from translate.core import paths, results, user_environment
from translate.core.diagnostics import Diagnostic, Location, refuse
from translate.core.languages import LANGUAGES
from translate.core.options import Options, Settings, settings_for
from translate.core.results import Json
from translate.gate import toolchain
from translate.source.output import is_own_file, is_translation, key_of, private_folder


def translate_folder(
    path: str | os.PathLike[str],
    *,
    output: str | os.PathLike[str] | None = None,
    in_place: bool = False,
    beside: str | None = None,
    source: str = "cutile",
    target: str = "triton",
    examples: Sequence[str] = (),
    run: str | None = None,
    python: str | os.PathLike[str] | None = None,
    arch: str | None = None,
    require_gpu: bool = False,
    min_speed: float | None = None,
    tolerance: float | None = None,
    assume: Sequence[str] = (),
    timeout: float | None = None,
    jobs: int | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    detach: bool = False,
    rename_backend: str | None = None,
    emit_tests: bool = False,
    ray: str | None = None,
    diff: bool = False,
    check: bool = False,
    overwrite: bool = False,
    progress: Callable[[str, str], None] | None = None,
) -> dict[str, Any]:
    """Migrates a folder, and returns what `--json` prints. docs/reference.md describes the arguments."""
    folder, found = Path(path), list[Diagnostic]()
    result = report.blank(folder, f"{source}-to-{target}")
    given: Json = {"source": source, "target": target, "examples": examples, "run": run, "arch": arch, "jobs": jobs}
    given |= {"assume": assume, "python": python}
    given |= {"require_gpu": require_gpu, "min_speed": min_speed, "tolerance": tolerance, "timeout": timeout}
    given |= {"include": include, "exclude": exclude, "detach": detach, "rename_backend": rename_backend}
    given |= {"in_place": in_place, "emit_tests": emit_tests}
    with results.collecting(found, folder):
        check_direction(source, target)
        paths.check_input(folder)
        if not folder.is_dir():
            raise refuse("T001", "there is no such folder", Location(str(folder)))
        settings = settings_for(folder, **given)
        report_progress = progress or (lambda stage, detail: None)
        migration: _Migration
        if beside is not None:
            if output is not None or in_place or settings.options.rename_backend:
                raise refuse("T004", "--beside excludes -o, --in-place and --rename-backend")
            destination = folder_beside(folder, beside, source, target)
            _check_folders(folder, destination)
            migration = _Migration(folder, destination, State(destination), settings, report_progress)
            migration.sibling = Sibling(migration.tree.root, destination.name)
        elif output is None:
            _check_in_place(settings.options, check, overwrite)
            migration = _InPlace(folder, settings, report_progress)
        elif in_place:
            raise refuse("T004", "--in-place and -o exclude each other")
        else:
            _check_folders(folder, Path(output))
            migration = _Migration(folder, Path(output), State(Path(output)), settings, report_progress)
        user_environment.select(migration.options.python)
        if check:
            found += migration.stale_outputs()
            result["status"] = "up_to_date"
        else:
            result |= migration.run(ray, diff, overwrite)
    return results.concluded(result, found)


def _check_in_place(options: Options, check: bool, overwrite: bool) -> None:
    if not options.in_place:
        raise refuse("T004", "a folder needs -o FOLDER, --beside or --in-place")
    if check or overwrite or options.rename_backend:
        raise refuse("T004", "--check, --overwrite and --rename-backend need -o FOLDER, and not --in-place")


def _check_folders(folder: Path, destination: Path) -> None:
    paths.check_output(destination)
    inner, outer, where = Path(os.path.realpath(destination)), folder.resolve(), Location(str(destination))
    if inner.is_relative_to(outer):
        raise refuse("T003", f"the output folder {'is' if inner == outer else 'lies inside'} the input", where)
    if outer.is_relative_to(inner):
        raise refuse("T003", "the output folder holds the input", where)
    if os.path.lexists(destination) and not os.path.isdir(destination):
        raise refuse("T003", "the output is not a folder", where)


class _Migration:
    def __init__(
        self, folder: Path, destination: Path, state: State, settings: Settings, progress: Callable[[str, str], None]
    ) -> None:
        self.folder = folder
        self.destination = destination
        self.settings = settings
        self.options = settings.options
        self.progress = progress
        self.tree = tree.scan(folder)
        self.state = state
        self.style = Style(self.tree, destination)
        self.sibling: Sibling | None = None
        self.jobs = self.options.jobs or threads.default_jobs()

    def _settings_key(self) -> str:
        assumed = self.settings.given.get("assume")
        return key_of(self.settings.table, list(assumed)) if assumed else key_of(self.settings.table)

    def stale_outputs(self) -> list[Diagnostic]:
        return staleness.stale_outputs(self.tree, self.destination, self.state.manifest, self._settings_key())

    def run(self, ray: str | None, diff: bool, overwrite: bool) -> Json:
        if not ray:  # the nodes of a cluster have their own
            toolchain.require(self.options.source, self.options.target)
        imports = Imports(self.tree)
        files = self._candidates(imports)
        if not any(map(self._selects, files)):
            return self._with_nothing_to_do(files)
        renaming = Renaming(self.tree, self.options.rename_backend) if self.options.rename_backend else None
        if renaming:
            renaming.check()
        with self._machines(ray, imports, files) as machines, self.state.in_use():
            checking = verdicts.Verdicts(imports, self.settings, self.state, machines.toolchain(), self.progress)
            key = self._key(checking)
            if not diff and (earlier := self._unchanged(key)):
                return earlier
            members = self._read(files, imports)
            checking.obtain(members, machines, self.jobs)
            self.progress("link", "")
            linked = settle(members, imports, self.options, self.jobs)
            outputs = Outputs(self.tree, members, linked, self.options, renaming or self.sibling, self.style)
            untested = outputs.add_tests(imports.roots)
            changes = outputs.diff(self.folder, self.destination) if diff else None
            to_import = self._to_import(members, outputs)
            failing = self._failing_sources(to_import, imports)
            found = [
                *self.tree.diagnostics,
                *checking.found,
                *self.style.found,
                *untested,
                *self._write(outputs, overwrite),
                *outputs.leftovers(self.destination, self.settings.file),
            ]
            checked, problems = self._import(to_import, imports, failing)
            result = report.of(self.folder, self.destination, members, outputs, [*found, *problems], checked)
            is_lasting = all(verdicts.is_lasting(each.diagnostics) for each in members)
            if is_lasting and checked != "failed" and not self.style.found:
                outside = {str(file): mirror.digest_at(file) for file in checking.inputs if not self.tree.name_of(file)}
                self.state.remember("run", key, {"result": result, "outside": outside})
            return result | {"diff": changes}

    def _candidates(self, imports: Imports) -> list[Path]:
        return reading.candidates(imports, self.options.source)

    def _selects(self, file: Path) -> bool:
        return self.settings.selects(file, self.tree.root)

    def _with_nothing_to_do(self, files: list[Path]) -> Json:
        which = "that was selected" if files else "in this folder"
        raise refuse("T107", f"no file {which} uses {LANGUAGES[self.options.source].title}", Location(str(self.folder)))

    def _key(self, checking: verdicts.Verdicts) -> str:
        """A digest of all that decides a run's result, but for the files that it reads outside the tree."""
        given = {name: value for name, value in self.settings.given.items() if name not in ("jobs", "timeout")}
        formatter = self.style.formatter_for("__init__.py")
        return key_of(
            vars(self.tree),
            given,
            self.settings.table,
            checking.toolchain,
            checking.command,
            self.folder,
            self.destination,
            self.sibling and self.sibling.package,
            formatter and (formatter.tool, mirror.digest_at(formatter.settings.resolve())),
        )

    def _machines(
        self, ray: str | None, imports: Imports, files: list[Path]
    ) -> contextlib.AbstractContextManager[Machines]:
        if ray is None:
            return contextlib.nullcontext(ThisMachine(self.options))
        imported = {each for file in files for each in imports.closure(file, with_packages=True)}
        return cluster.connected(
            ray, self.options, sorted(imported | {self.tree.root / name for name in self.tree.files})
        )

    def _unchanged(self, key: str) -> Json | None:
        """The last run's result, if this one would be the same and its outputs are as it left them."""
        earlier = self.state.recall("run", key)
        if not earlier or self.stale_outputs():
            return None
        is_same = all(mirror.digest_at(Path(name)) == digest for name, digest in earlier["outside"].items())
        return report.as_cached(earlier["result"]) if is_same else None

    def _read(self, files: list[Path], imports: Imports) -> list[Member]:
        wanted: dict[Path, set[str]] = {}
        called = imports.called()
        for user in (self.tree.root / name for name in self.tree.python_files):
            for file, name in imports.taken_by(user):
                wanted.setdefault(file, set()).add(name)
        around = {
            file: Surroundings(
                imports.roots,
                frozenset(wanted.get(file, ())),
                called.get(file, frozenset()),
                is_excluded=not self._selects(file),
                calls=tuple(self.settings.for_file(file).examples),
                assume=tuple(self.settings.for_file(file).assume),
            )
            for file in files
        }
        readings = {}
        for file, found in reading.read_all(around.items(), self.options, self.jobs):
            readings[file] = found
            self.progress("convert", f"{len(readings)}/{len(files)} {file.relative_to(self.tree.root)}")
        return [
            Member(file, self._selects(file), around[file], first, first, first)
            for file in files
            if (first := readings[file]).has_changes
        ]

    def _write(self, outputs: Outputs, overwrite: bool) -> list[Diagnostic]:
        self.progress("write", str(self.destination))
        manifest = self.state.manifest
        manifest.sources = {}  # until the run is whole
        for name, entry in outputs.entries.items():
            if name.endswith((".py", ".pyi")) and not isinstance(entry.content, str):
                manifest.note_meaning(entry.digest, entry.content)
        found = mirror.apply(outputs.entries, outputs.folders, self.destination, self.state, overwrite)
        helpers = {name for names in outputs.made_from.values() for name in names[1:]}
        blocked = {each.location.file for each in found if each.exit_status and each.location}
        for name in (name for name in outputs.entries if str(self.destination / name) in blocked):
            manifest.outputs.setdefault(name, ["none written"])
        manifest.sources = staleness.source_digests(self.tree, helpers)
        manifest.made_from, manifest.settings = outputs.made_from, self._settings_key()
        for name, digest in manifest.sources.items():
            if name.endswith((".py", ".pyi")) and name not in self.tree.links:
                manifest.note_meaning(digest, self.tree.root / name)
        manifest.drop_unused_meanings()
        self.state.save()
        return found

    def _to_import(self, members: list[Member], outputs: Outputs) -> dict[str, str]:
        """Each output with its source. Nothing, while any file still needs the source toolkit."""
        needed = any(each.needs_toolkit and not (self.options.detach and each.is_selected) for each in members)
        if needed and not LANGUAGES[self.options.source].may_stay:
            return {}
        return {outputs.name_for(each.file): str(self.tree.name_of(each.file)) for each in members}

    def _failing_sources(self, names: dict[str, str], imports: Imports) -> set[str] | None:
        """None where the sources stay, and so can be tried when an output fails."""
        return None

    def _import(
        self, names: dict[str, str], imports: Imports, failing: set[str] | None
    ) -> tuple[str, list[Diagnostic]]:
        if not names:
            return "skipped", []
        self.progress("import", str(self.destination))
        package = self.sibling.package if self.sibling else ""
        found = import_check.failed_imports(names, self.destination.resolve(), imports, self.options, failing, package)
        return "failed" if any(each.exit_status for each in found) else "passed", found


class _InPlace(_Migration):
    """Git keeps the sources, headers mark what earlier runs wrote, and verdicts go to the user's cache."""

    def __init__(self, folder: Path, settings: Settings, progress: Callable[[str, str], None]) -> None:
        work_tree.require_clean(folder)
        state = State(private_folder() / "in-place" / key_of(folder.resolve())[:24])
        super().__init__(folder, folder, state, settings, progress)
        title = LANGUAGES[self.options.source].title
        files = (self.tree.root / name for name in self.tree.python_files)
        self._translated = {file for file in files if is_translation(file.read_bytes(), title)}

    def _candidates(self, imports: Imports) -> list[Path]:
        files = [file for file in super()._candidates(imports) if not is_own_file(file.read_bytes())]
        work_tree.require_tracked(self.tree.root, (str(self.tree.name_of(f)) for f in files if self._selects(f)))
        return files

    def _selects(self, file: Path) -> bool:
        return super()._selects(file) and file not in self._translated

    def _with_nothing_to_do(self, files: list[Path]) -> Json:
        if not self._translated:
            return super()._with_nothing_to_do(files)
        return {"status": "up_to_date", "diagnostics": results.as_json(self._unfinished())}

    def _unfinished(self) -> list[Diagnostic]:
        message = "an earlier run translated part of this file, and no output is translated again"
        return [
            Diagnostic("W432", message, Location(str(self.folder / file.relative_to(self.tree.root))))
            for file in sorted(self._translated)
            if f"# {PARTIAL}".encode() in file.read_bytes()
        ]

    def _unchanged(self, key: str) -> Json | None:
        return None

    def _failing_sources(self, names: dict[str, str], imports: Imports) -> set[str] | None:
        return import_check.failing_sources(names, imports, self.options)

    def _write(self, outputs: Outputs, overwrite: bool) -> list[Diagnostic]:
        self.progress("write", str(self.destination))
        in_place.apply(outputs.entries, self.tree)
        return self._unfinished()
