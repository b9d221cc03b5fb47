"""Gets a verdict for each file with kernels: from an earlier run where nothing has changed, or else from the gate."""

import ast
import builtins
import contextlib
import json
import os
import shlex
import symtable
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from translate.batch import partial
from translate.batch.imports import Imports
from translate.batch.member import Member
from translate.batch.mirror import digest_at
from translate.batch.state import State
from translate.batch.tasks import Machines, Task
from translate.core import results, user_environment
from translate.core.diagnostics import Diagnostic, Location, Refusal, refuse
from translate.core.options import Options, Settings
from translate.core.results import Json
from translate.gate import recording
from translate.source.output import key_of
from translate.workers.examples_scope import GIVEN_NAMES

_AFFECT_A_VERDICT = ("source", "target", "examples", "run", "arch", "require_gpu", "min_speed", "tolerance", "assume")
_AFFECT_ITS_CONTENT = ("emit_tests",)
_ROOT = "<root>"  # stands for the input folder in a stored verdict, which then holds wherever the folder is


def is_lasting(diagnostics: list[Json]) -> bool:
    """A crash, a full disk or a broken toolchain may be gone by the next run."""
    accidents = (each for each in diagnostics if each["code"] == "G207" or "No space left" in each["message"])
    return results.exit_code_of(diagnostics) < 2 and not any(accidents)


def command_digest(settings: Settings) -> str:
    """Of the Python files that the --run command names, since other tests may reach what these did not."""
    files = []
    with contextlib.suppress(ValueError, OSError):
        for word in shlex.split(settings.options.run):
            path = settings.run_folder / word.partition("::")[0]
            if path.is_dir():
                files += sorted(path.rglob("*.py"))
            elif path.is_file():
                files.append(path)
    return key_of([digest_at(file) for file in files])


class Verdicts:
    def __init__(
        self, imports: Imports, settings: Settings, state: State, toolchain: Json, progress: Callable[[str, str], None]
    ) -> None:
        self.imports = imports
        self.settings = settings
        self.state = state
        self.toolchain = toolchain
        self.progress = progress
        self.root = imports.tree.root
        self.command = command_digest(settings)
        self.found: list[Diagnostic] = []
        self.inputs: set[Path] = set()  # every file that some verdict depends on
        self._launches: Mapping[str, Sequence[Path]] | None = None  # what --run recorded, by each file's digest

    def obtain(self, members: list[Member], machines: Machines, jobs: int) -> None:
        """Gives each selected member that has a draft its verdict. What remains after a refusal is checked anew."""
        partial.leave_out_refused(members, self.settings.options, jobs)
        unchecked = [each for each in members if each.checked.draft and each.is_selected]
        for example in self.settings.given.get("examples", ()):
            if not any(example in self._options(each).examples for each in unchecked):
                raise refuse("T004", f"no file with kernels defines the names that --example {example!r} uses")
        with tempfile.TemporaryDirectory(prefix="translate-") as folder:
            while unchecked:
                self._check(unchecked, members, machines, Path(folder))
                unchecked = partial.leave_out_refused(unchecked, self.settings.options, jobs)

    def _check(self, unchecked: list[Member], members: list[Member], machines: Machines, folder: Path) -> None:
        by_file = {each.file: each for each in unchecked}
        tasks = [
            Task(each.file, each.checked.draft, self._options(each), self.imports.roots)
            for each in unchecked
            if each.checked.draft
        ]
        keys = {task.file: self._key(task, by_file[task.file]) for task in tasks}
        pending = [task for task in tasks if not self._recall(by_file[task.file], keys[task.file])]
        kernels = sum(len(task.draft.kernels) for task in pending)
        finished = machines.check(self._with_launches(pending, members, folder))
        with contextlib.closing(finished):  # type: ignore[type-var]
            self.progress("check", f"{len(tasks) - len(pending)}/{len(tasks)} (kernels left: {kernels})")
            for done, (task, verdict) in enumerate(finished, len(tasks) - len(pending) + 1):
                self._accept(by_file[task.file], keys[task.file], verdict)
                kernels -= len(task.draft.kernels)
                name = task.file.relative_to(self.root)
                self.progress("check", f"{done}/{len(tasks)} {name} (kernels left: {kernels})")

    def _options(self, member: Member) -> Options:
        """An example on the command line is for the files that define its names."""
        assert member.checked.draft
        options, text = self.settings.for_file(member.file), member.checked.draft.source_text
        if not (given := self.settings.given.get("examples")):
            return options
        symbols = symtable.symtable(text, "", "exec").get_symbols()
        known = {each.get_name() for each in symbols if each.is_local()} | {*GIVEN_NAMES, *dir(builtins)}
        return replace(
            options, examples=[each for each in options.examples if each not in given or _free_names(each) <= known]
        )

    def _key(self, task: Task, member: Member) -> str:
        assert member.checked.lowered
        files = {
            *self.imports.closure(task.file, with_packages=bool(task.options.examples)),
            *member.checked.lowered.module.read_files,
        }
        self.inputs |= files
        names = sorted(os.path.relpath(file, self.root) for file in files)
        digests = {name: self.imports.tree.files.get(name) or digest_at(self.root / name) for name in names}
        options = {
            name: value
            for name, value in asdict(task.options).items()
            if name in (*_AFFECT_A_VERDICT, *_AFFECT_ITS_CONTENT)
        }
        options |= {name: float(options[name]) for name in ("min_speed", "tolerance")}
        return key_of(digests, task.draft.text, options, self.toolchain, user_environment.libraries())

    def _name_of(self, member: Member) -> str:
        """A file has one verdict for each draft of it."""
        name = f"verdict of {member.file.relative_to(self.root)}"
        return f"{name} without {len(member.left)} kernels" if member.left else name

    def _recall(self, member: Member, key: str) -> bool:
        stored = self.state.recall(self._name_of(member), key)
        # A pass stands when the --run command's tests change. A refusal may not.
        if stored and (stored["command"] == self.command or not results.exit_code_of(stored["diagnostics"])):
            member.verdict, member.is_cached = _moved(stored, _ROOT, str(self.root)), True
        return bool(member.verdict)

    def _accept(self, member: Member, key: str, verdict: Json) -> None:
        member.verdict, member.is_cached = verdict, False
        if broken := [each for each in verdict["diagnostics"] if results.exit_code_of([each]) == 3]:
            # It would refuse every other file too.
            raise Refusal(
                *(
                    Diagnostic(each["code"], each["message"], Location(str(member.file)), each["advice"])
                    for each in broken
                )
            )
        if is_lasting(verdict["diagnostics"]):
            value = _moved(verdict, str(self.root), _ROOT) | {"command": self.command}
            self.state.remember(self._name_of(member), key, value)

    def _with_launches(self, tasks: list[Task], members: list[Member], folder: Path) -> list[Task]:
        options, tree = self.settings.options, self.imports.tree
        if not (options.run and tasks):
            return tasks
        digests = {each.file: tree.files[str(tree.name_of(each.file))] for each in members if each.reading.kernels}
        if self._launches is None:
            self.progress("record", options.run)
            wanted = set(digests.values())
            found = recording.record(options, self.settings.run_folder, folder, wanted, self.imports.roots)
            self.found += found.diagnostics
            self._launches = found.cases
        return [replace(task, recorded=self._launches.get(digests[task.file], ())) for task in tasks]


def _free_names(expression: str) -> set[str]:
    names = [node for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.Name | ast.arg)]
    bound = {
        node.arg if isinstance(node, ast.arg) else node.id
        for node in names
        if not isinstance(getattr(node, "ctx", None), ast.Load)
    }
    return {node.id for node in names if isinstance(node, ast.Name)} - bound


def _moved(verdict: Json, old: str, new: str) -> Json:
    before, after = (json.dumps(f"{text}/")[:-1] for text in (old, new))
    return json.loads(json.dumps(verdict).replace(before, after))
