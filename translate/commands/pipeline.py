"""One file, from its path to a checked translation on disk."""

import contextlib
import importlib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from translate.checking import debugging, emitted_tests, judging, mismatches
from translate.commands import gaps, subclassing
from translate.compiler.convert import Draft, check_direction, convert
from translate.core import paths, results, user_environment
from translate.core.diagnostics import Diagnostic, Location, Refusal, refuse
from translate.core.languages import TRACED
from translate.core.options import Options, Settings, settings_for
from translate.gate import toolchain
from translate.source import formatting, meaning, output, winners
from translate.workers import fork_server

_AT_ONCE = 8  # how many of one file's kernels are checked side by side, without --jobs
_DRAFT = "UNVERIFIED DRAFT: nothing was compiled, run or timed."
_TRACED_DRAFT = "UNVERIFIED DRAFT: the source was run to trace it. Nothing of this file was compiled, run or timed."


def translate_file(
    path: str | os.PathLike[str] | None,
    *,
    source: str = "cutile",
    target: str = "triton",
    output: str | os.PathLike[str] | None = None,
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
    draft: bool = False,
    diff: bool = False,
    check: bool = False,
    overwrite: bool = False,
    emit_tests: bool = False,
    entry: str | None = None,
    backward: bool = False,
    library_calls: bool = False,
    precision: str | None = None,
    sanitize: bool = False,
    dump: str | os.PathLike[str] | None = None,
    progress: Callable[[str, str], None] | None = None,
) -> dict[str, Any]:
    """Translates one file, and returns what `--json` prints. A refusal is a result, and raises nothing.

    `path` is None for an `entry` such as `package.module:Class`. `progress` is called with the name of a stage and a
    detail. docs/reference.md describes the rest.
    """
    file = Path(path if path is not None else entry or "")
    result = results.outline(file) | {"output": None, "tests": None, "reproducer": None}
    result |= {"direction": f"{source}-to-{target}", "checked": None, "kernels": [], "text": None, "diff": None}
    result["library_calls"] = []
    given = {"examples": examples, "run": run, "arch": arch, "require_gpu": require_gpu, "min_speed": min_speed}
    given |= {"entry": entry, "backward": backward, "precision": precision, "assume": assume}
    given |= {"emit_tests": emit_tests, "library_calls": library_calls}
    found: list[Diagnostic] = []
    with results.collecting(found, file):
        check_direction(source, target, is_one_file=True)
        beside = file.parent
        stem = file.stem
        if source == TRACED and (path is None or subclassing.is_import_path(entry)):
            if path is not None or not (entry and subclassing.is_import_path(entry)):
                raise refuse("T004", "give either a file, or --entry package.module:Class")
            beside, given["entry"] = Path(), entry.partition(":")[2]
            stem = subclassing.stem_of(entry.partition(":")[2])
            user_environment.select(
                settings_for(Path(), source=source, python=python, examples=examples).options.python
            )
            file = subclassing.source_for(entry, examples)
            result["source"] = str(file)
        paths.check_input(file)
        if file.is_dir():
            raise refuse("T001", "this is a folder, which `translate_folder` takes", Location(str(file)))
        settings = settings_for(
            file, source=source, target=target, tolerance=tolerance, timeout=timeout, jobs=jobs, python=python, **given
        )
        user_environment.select(settings.options.python)
        destination = Path(output) if output else beside / f"{stem}_{target}.py"
        paths.check_output(destination)
        translation = _Translation(
            file=file,
            settings=settings,
            options=settings.for_file(file),
            destination=destination,
            dump=debugging.dump_folder(dump),
            progress=progress or (lambda stage, detail: None),
            result=result,
            diagnostics=found,
        )
        if draft:
            translation.give_draft(diff)
        elif check:
            translation.compare_with_output()
        else:
            translation.judge_and_write(diff, overwrite, sanitize)
    return results.concluded(result, found)


@dataclass
class _Translation:
    """Each public method is one mode of the command. It fills in `result`, and adds to `diagnostics`."""

    file: Path
    settings: Settings
    options: Options
    destination: Path
    dump: Path | None
    progress: Callable[[str, str], None]
    result: results.Json
    diagnostics: list[Diagnostic]

    def judge_and_write(self, diff: bool, overwrite: bool, sanitize: bool) -> None:
        output.check_destination(self.destination, self.file, overwrite)
        if self.options.emit_tests:
            output.check_destination(self._tests_path, self.file, overwrite)
        toolchain.require(self.options.source, self.options.target)
        fork_server.start_early(self.options.source, self.options.target)
        if self.options.source == TRACED:  # converting has to wait for those libraries, so this costs nothing now
            importlib.import_module("translate.gate.checker")
        draft = self._convert()
        verdict = self._judge(draft)
        if results.exit_code_of(verdict["diagnostics"]):
            return
        if sanitize:
            self._sanitize(draft, verdict["checked"]["gpu"])
            if any(each.exit_status for each in self.diagnostics):
                return
        if not str(self.destination.resolve()).isascii():
            where = Location(str(self.destination))
            self.diagnostics.append(Diagnostic("W405", "the output's path is not ASCII", where))
        text = winners.with_winners(self._final_text(draft, verdict["summary"]), verdict["winners"])
        data = text.encode(draft.encoding)
        data = formatting.for_file(data, self.destination, self.diagnostics)
        if diff:
            self._add_diff(draft, data.decode(draft.encoding))
        output.write(self.destination, data, output.mode_of(self.file), overwrite)
        self.result |= {"status": judging.status_of(verdict["kernels"]), "output": str(self.destination)}
        if self.options.emit_tests:
            self._write_tests(verdict["tests"], overwrite)

    @property
    def _tests_path(self) -> Path:
        return self.destination.with_name(f"test_{self.destination.stem.replace('.', '_')}.py")

    def _write_tests(self, kernels: list[results.Json], overwrite: bool) -> None:
        path = self._tests_path
        data = emitted_tests.file_for(kernels, path, self.destination, (), self.options)
        data = formatting.for_file(data, path, self.diagnostics)
        output.write(path, data, output.mode_of(self.file) & 0o666, overwrite)
        self.diagnostics += emitted_tests.warnings_for(kernels, self.file)
        self.result["tests"] = str(path)

    def give_draft(self, diff: bool) -> None:
        notes = [_TRACED_DRAFT if self.options.source == TRACED else _DRAFT]
        try:
            draft = self._convert()
        except Refusal as refusal:
            incomplete = self._draft_with_gaps(refusal.diagnostics)
            if not incomplete:
                raise
            self.diagnostics += refusal.diagnostics
            draft, unplaced_gaps = incomplete
            notes += ["INCOMPLETE: write each part that is marked GAP, and then verify.", *unplaced_gaps]
        self.result |= {"status": "draft", "text": self._final_text(draft, notes)}
        if diff:
            self._add_diff(draft, self.result["text"])

    def compare_with_output(self) -> None:
        draft = self._convert()
        where = Location(str(self.destination))
        if not self.destination.is_file():
            raise refuse("T008", "the output is missing", where)
        written = self.destination.read_bytes().decode(draft.encoding, errors="replace")
        texts = output.without_header(written), draft.text
        found, wanted = (meaning.of(text.encode(draft.encoding, errors="replace")) for text in texts)
        if not (texts[0] == texts[1] or (found and wanted and found.code == wanted.code)):
            raise refuse("T008", f"the output is not what {self.file.name} translates to", where)
        self.result["status"] = "up_to_date"

    def _convert(self, text: str | None = None) -> Draft:
        """`text` is read in place of the file's own."""
        self.progress("convert", self.file.name)
        options = self.options
        draft = convert(
            self.file,
            options.source,
            options.target,
            self.destination.resolve().parent != self.file.resolve().parent,  # then relative imports would break
            options.arch,
            dump=self.dump,
            text=text,
            examples=options.examples,
            entry=options.entry,
            backward=options.backward,
            library_calls=options.library_calls,
            precision=options.precision,
            assume=tuple(options.assume),
            changes_least=True,
        )
        self.diagnostics += draft.warnings
        self.result["library_calls"] = [asdict(call) for kernel in draft.kernels for call in kernel.library_calls]
        return draft

    def _judge(self, draft: Draft) -> results.Json:
        """Enters the verdict in the result too."""
        verdict = judging.judge(
            self.file,
            draft,
            self.options,
            self.dump,
            saves_mismatch=True,
            recorded=self._recorded(),
            at_once=self.options.jobs or _AT_ONCE,
            progress=self.progress,
        )
        self.result |= {key: verdict[key] for key in ("checked", "kernels", "diagnostics")}
        if mismatch := verdict.get("mismatch"):
            # A draft of torch depends on its examples, so it is kept. Any other is made again from its source.
            kept = draft.text if self.options.source == TRACED else None
            self.result["reproducer"] = mismatches.save(mismatch, self.file, kept, self.options, self.dump)
        return verdict

    def _sanitize(self, draft: Draft, gpu: str | None) -> None:
        entry = draft.kernels[0].name if self.options.source == TRACED else ""
        with self._on_disk(draft) as copy:
            self.diagnostics += debugging.sanitize(copy, self.file, self.options, entry, gpu)

    def _final_text(self, draft: Draft, notes: list[str]) -> str:
        """The draft under its header."""
        header = [judging.origin_line(self.file, self.options.source), *notes]
        if calls := [f"{each['op']} (line {each['line']})" for each in self.result["library_calls"]]:
            header[-1] += f" Left to torch: {', '.join(calls)}."
        return output.with_header(draft.text, header, draft.newline)

    def _add_diff(self, draft: Draft, text: str) -> None:
        self.result["diff"] = output.diff(draft.source_text, text, str(self.file), str(self.destination))

    def _draft_with_gaps(self, problems: Sequence[Diagnostic]) -> tuple[Draft, list[str]] | None:
        """Stand-ins help only with kernels that are valid Python (T101), and where the code itself was refused."""
        if self.options.source == TRACED or any(each.code == "T101" or each.exit_status != 1 for each in problems):
            return None
        return gaps.draft_with_gaps(self.file, problems, self._convert)

    @contextlib.contextmanager
    def _on_disk(self, draft: Draft) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="translate-") as folder:
            copy = Path(folder, "draft.py")
            copy.write_bytes(draft.text.encode(draft.encoding))
            yield copy

    def _recorded(self) -> object:
        """For each kernel, some of the launches that the --run command makes."""
        if not self.options.run:
            return {}
        from translate.gate import recording

        self.progress("record", self.options.run)
        digest = output.digest_of(self.file)
        with tempfile.TemporaryDirectory(prefix="translate-") as folder:
            launches = recording.record(self.options, self.settings.run_folder, Path(folder), [digest], ())
            self.diagnostics += launches.diagnostics
            return recording.choose(launches.cases[digest])
