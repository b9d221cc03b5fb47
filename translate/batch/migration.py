"""A whole folder, from its path to a mirror of it in the target language."""

import contextlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from translate.batch import cluster, import_check, mirror, reading, report, staleness, threads, tree, verdicts
from translate.batch.imports import Imports
from translate.batch.member import Member
from translate.batch.outputs import Outputs
from translate.batch.renaming import Renaming
from translate.batch.resolving import settle
from translate.batch.state import State
from translate.batch.tasks import Machines, ThisMachine
from translate.compiler.convert import check_direction
from translate.compiler.ir.module import Surroundings
from translate.core import paths, results
from translate.core.diagnostics import Diagnostic, Location, refuse
from translate.core.languages import LANGUAGES
from translate.core.options import Settings, settings_for
from translate.core.results import Json
from translate.source.output import key_of


def translate_folder(
    path: str | os.PathLike[str],
    *,
    output: str | os.PathLike[str],
    source: str = "cutile",
    target: str = "triton",
    examples: Sequence[str] = (),
    run: str | None = None,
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
    ray: str | None = None,
    diff: bool = False,
    check: bool = False,
    overwrite: bool = False,
    progress: Callable[[str, str], None] | None = None,
) -> dict[str, Any]:
    """Migrates a folder, and returns what `--json` prints. docs/reference.md describes the arguments."""
    folder, destination, found = Path(path), Path(output), list[Diagnostic]()
    result = report.blank(folder, f"{source}-to-{target}")
    given: Json = {"source": source, "target": target, "examples": examples, "run": run, "arch": arch, "jobs": jobs}
    given["assume"] = assume
    given |= {"require_gpu": require_gpu, "min_speed": min_speed, "tolerance": tolerance, "timeout": timeout}
    given |= {"include": include, "exclude": exclude, "detach": detach, "rename_backend": rename_backend}
    with results.collecting(found, folder):
        check_direction(source, target)
        _check_folders(folder, destination)
        migration = _Migration(
            folder, destination, settings_for(folder, **given), progress or (lambda stage, detail: None)
        )
        if check:
            found += migration.stale_outputs()
            result["status"] = "up_to_date"
        else:
            result |= migration.run(ray, diff, overwrite)
    return results.concluded(result, found)


def _check_folders(folder: Path, destination: Path) -> None:
    paths.check_input(folder)
    paths.check_output(destination)
    if not folder.is_dir():
        raise refuse("T001", "there is no such folder", Location(str(folder)))
    inner, outer, where = Path(os.path.realpath(destination)), folder.resolve(), Location(str(destination))
    if inner.is_relative_to(outer):
        raise refuse("T003", f"the output folder {'is' if inner == outer else 'lies inside'} the input", where)
    if outer.is_relative_to(inner):
        raise refuse("T003", "the output folder holds the input", where)
    if os.path.lexists(destination) and not os.path.isdir(destination):
        raise refuse("T003", "the output is not a folder", where)


class _Migration:
    def __init__(
        self, folder: Path, destination: Path, settings: Settings, progress: Callable[[str, str], None]
    ) -> None:
        self.folder = folder
        self.destination = destination
        self.settings = settings
        self.options = settings.options
        self.progress = progress
        self.tree = tree.scan(folder)
        self.state = State(destination)
        self.jobs = self.options.jobs or threads.default_jobs()

    def stale_outputs(self) -> list[Diagnostic]:
        return staleness.stale_outputs(self.tree, self.destination, self.state.manifest, key_of(self.settings.table))

    def run(self, ray: str | None, diff: bool, overwrite: bool) -> Json:
        imports = Imports(self.tree)
        files = reading.candidates(imports, self.options.source)
        if not any(self.settings.selects(file, self.tree.root) for file in files):
            which, title = "that was selected" if files else "in this folder", LANGUAGES[self.options.source].title
            raise refuse("T107", f"no file {which} uses {title}", Location(str(self.folder)))
        renaming = Renaming(self.tree, self.options.rename_backend) if self.options.rename_backend else None
        if renaming:
            renaming.check()
        with self._machines(ray, imports, files) as machines, self.state.in_use():
            checking = verdicts.Verdicts(imports, self.settings, self.state, machines.toolchain(), self.progress)
            key = self._key(checking)
            if not diff and (earlier := self._unchanged(key)):
                return earlier
            members = self._read(files, imports)
            checking.obtain(members, machines)
            self.progress("link", "")
            linked = settle(members, imports, self.options, self.jobs)
            outputs = Outputs(self.tree, members, linked, self.options, renaming)
            found = [
                *self.tree.diagnostics,
                *checking.found,
                *self._write(outputs, overwrite),
                *outputs.leftovers(self.destination, self.settings.file),
            ]
            checked, problems = self._import(members, outputs, imports)
            result = report.of(self.folder, self.destination, members, outputs, [*found, *problems], checked)
            if all(verdicts.is_lasting(each.diagnostics) for each in members) and checked != "failed":
                outside = {str(file): mirror.digest_at(file) for file in checking.inputs if not self.tree.name_of(file)}
                self.state.remember("run", key, {"result": result, "outside": outside})
            return result | {"diff": outputs.diff(self.folder, self.destination) if diff else None}

    def _key(self, checking: verdicts.Verdicts) -> str:
        """A digest of all that decides a run's result, but for the files that it reads outside the tree."""
        given = {name: value for name, value in self.settings.given.items() if name not in ("jobs", "timeout")}
        return key_of(
            vars(self.tree),
            given,
            self.settings.table,
            checking.toolchain,
            checking.command,
            self.folder,
            self.destination,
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
        for user in (self.tree.root / name for name in self.tree.python_files):
            for file, name in imports.taken_by(user):
                wanted.setdefault(file, set()).add(name)
        around = {
            file: Surroundings(
                imports.roots, frozenset(wanted.get(file, ())), calls=tuple(self.settings.for_file(file).examples)
            )
            for file in files
        }
        readings = {}
        for file, found in reading.read_all(around.items(), self.options, self.jobs):
            readings[file] = found
            self.progress("convert", f"{len(readings)}/{len(files)} {file.relative_to(self.tree.root)}")
        return [
            Member(file, self.settings.selects(file, self.tree.root), around[file], readings[file], readings[file])
            for file in files
            if readings[file].has_changes
        ]

    def _write(self, outputs: Outputs, overwrite: bool) -> list[Diagnostic]:
        self.progress("write", str(self.destination))
        manifest = self.state.manifest
        manifest.sources = {}  # until the run is whole
        found = mirror.apply(outputs.entries, outputs.folders, self.destination, self.state, overwrite)
        helpers = {name for names in outputs.made_from.values() for name in names[1:]}
        blocked = {each.location.file for each in found if each.exit_status and each.location}
        for name in (name for name in outputs.entries if str(self.destination / name) in blocked):
            manifest.outputs.setdefault(name, ["none written"])
        manifest.sources = staleness.source_digests(self.tree, helpers)
        manifest.made_from, manifest.settings = outputs.made_from, key_of(self.settings.table)
        self.state.save()
        return found

    def _import(self, members: list[Member], outputs: Outputs, imports: Imports) -> tuple[str, list[Diagnostic]]:
        if not all(each.is_rewritten or (self.options.detach and each.is_selected) for each in members):
            return "skipped", []
        self.progress("import", str(self.destination))
        names = {outputs.name_for(each.file): str(self.tree.name_of(each.file)) for each in members}
        found = import_check.failed_imports(names, self.destination.resolve(), imports, self.options)
        return "failed" if any(each.exit_status for each in found) else "passed", found
